"""OpenCL has no atomic sum of floats, so authors build one from a loop round `atomic_cmpxchg`. This reads it as one.

A loop is such a sum if it ends just when an exchange succeeds, and each exchange offers what it expects plus one term.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import count

from modelblaster.engine.forms.normalise.dead import drop_dead
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.effects import assigned, is_pure, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Unary
from modelblaster.engine.ir.logic import negate
from modelblaster.engine.ir.scope import Scope, split_pointer
from modelblaster.engine.ir.statements import Assign, Body, Break, Declare, Evaluate, For, If, Stmt
from modelblaster.engine.ir.types import FLOAT, Scalar, Space
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, transform
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.case import Subject

_FIELD = r"\s*(float|int|uint|unsigned|unsigned\s+int)\s+(\w+)\s*;"
_UNION = re.compile(rf"\bunion\s*{{{_FIELD}{_FIELD}\s*}}\s*(\w+(?:\s*,\s*\w+)*)\s*;")
_RESULT = "#exchanged"


def with_float_atomics(subject: Subject) -> Subject:
    """Only its kernel's body changes, and only if every exchange in it is part of such a sum."""
    if "_cmpxchg" not in subject.unit.text:
        return subject
    unit, kernel = subject.unit, subject.kernel
    if (text := _without_unions(unit.text)) != unit.text:
        unit = read_unit(text, unit.language, unit.path)
        kernel = next((each for each in unit.kernels if each.name == kernel.name), kernel)
    body = inline_helpers(unit, kernel, set(unit.identifiers))
    summed = _summed(body, scope_for(body), ())
    if summed == body or kernel.params != subject.kernel.params or any(map(_is_exchange, find(summed, Call))):
        return subject
    return replace(subject, kernel=replace(subject.kernel, body=drop_unused(drop_dead(summed))))


def _without_unions(text: str) -> str:
    """A union of a float and its bits, which the reader does not follow, as an integer and `as_float`."""
    while union := _UNION.search(text):
        fields = {union[1] == "float": union.group(1, 2), union[3] == "float": union.group(3, 4)}
        if len(fields) < 2:
            break
        (bits, whole), (_, real), names = fields[False], fields[True], "|".join(re.findall(r"\w+", union[5]))
        bits = "int" if bits == "int" else "uint"
        rest = re.sub(rf"\b({names})\.{real}\s*=(?!=)([^;]*);", rf"\1 = as_{bits}((float)(\2));", text[union.end() :])
        rest = re.sub(rf"\b({names})\.{real}\b", r"as_float(\1)", rest)
        text = text[: union.start()] + f"{bits} {union[5]};" + re.sub(rf"\b({names})\.{whole}\b", r"\1", rest)
    return text


def _is_exchange(call: Call) -> bool:
    return call.op == "atomic_cmpxchg"


def _summed(body: Body, scope: Scope, later: Body) -> Body:
    done: list[Stmt] = []
    for at, statement in enumerate(body):
        after = (*body[at + 1 :], *later)
        found = _sum(statement, body[:at], scope) if isinstance(statement, For) else None
        if found and not assigned(statement) & names_in(after):
            done.append(Evaluate(found))
            continue
        again = (replace(statement, body=()),) if isinstance(statement, For) else ()
        done.append(map_bodies(statement, lambda inner: _summed(inner, scope, (*again, *after))))  # noqa: B023
        scope = scope.declaring(statement) if isinstance(statement, Declare) else scope
    return tuple(done)


def _sum(loop: For, before: Body, scope: Scope) -> Call | None:
    if loop.init or loop.step or sum(map(_is_exchange, find(loop, Call))) != 1:
        return None
    changing = assigned(loop)
    if until := _until(loop):
        tries = [until]
    else:  # the first try is made with what was worked out before the loop
        first = tuple(each for each in before if names_in(each) & changing)
        tries = [(loop.body, loop.condition), (first, loop.condition)]
    exchange = next(filter(_is_exchange, find(loop, Call)))
    if (element := _float_element(scope.inline(exchange.args[0]))) is None:
        return None
    found = {_Try(scope, element.base).addend(*each) for each in tries}
    if len(found) != 1 or (only := found.pop()) is None:
        return None
    pointer, op, term = only
    if any(name in changing or name.startswith("#") for name in names_in((pointer, term))):
        return None
    if len(tries) > 1 and names_in((pointer, term)) & assigned(before):
        return None
    name = "atomic_add" if op == "+" else "atomic_sub"
    return Call(name, (Unary("&", element), term), name, of=FLOAT)


def _until(loop: For) -> tuple[Body, Expr] | None:
    """What an endless loop does before its one way out, and when it goes on. The rest only sets the next guess."""
    for at, statement in enumerate(loop.body if try_evaluate(loop.condition) else ()):
        if isinstance(statement, If) and statement.then == (Break(),):
            rest = (*statement.otherwise, *loop.body[at + 1 :])
            guesses = all(isinstance(each, Assign) and isinstance(each.target, Name) for each in rest)
            return (loop.body[:at], negate(statement.condition)) if guesses and is_pure(rest) else None
    return None


@dataclass
class _Try:
    """One round, run on symbols. Each read of the buffer, or of what may be it, gives a new one."""

    scope: Scope
    buffer: Expr
    values: dict[str, Expr] = field(default_factory=dict)
    exchanges: list[tuple[Expr, ...]] = field(default_factory=list)
    reads: "count[int]" = field(default_factory=count)

    def addend(self, body: Body, goes_on: Expr) -> tuple[Expr, str, Expr] | None:
        """The place, the sign and the term."""
        for statement in body:
            match statement:
                case Declare(_, None):
                    continue
                case Declare(name, Expr() as value) | Assign(Name() as name, value, "") if _same_bits(name, value):
                    self.values[name.id] = self._value(value)
                case _:
                    return None
        test = expand(self._value(goes_on))
        if len(self.exchanges) != 1 or not isinstance(test, Binary) or test.op != "!=" or not test.left.type.is_integer:
            return None
        pointer, expected, offered = self.exchanges[0]
        old, total = _bits(expected), _bits(offered)
        if not all(
            each.type.is_integer and each.type.bytes == 4 for each in (expected, offered, test.left, test.right)
        ):
            return None
        if {_bits(test.left), _bits(test.right)} != {old, Name(_RESULT)} or not isinstance(total, Binary):
            return None
        for own, term in [(total.left, total.right), *[(total.right, total.left)] * (total.op == "+")]:
            if total.op in "+-" and _bits(own) == old and own.type.scalar is total.type.scalar is Scalar.F32:
                return (pointer, total.op, term) if is_pure(term) else None
        return None

    def _value(self, expr: Expr) -> Expr:
        def rule(part: Expr) -> Expr | None:
            if isinstance(part, Call) and _is_exchange(part):
                self.exchanges.append((part.args[0], *map(self._value, part.args[1:])))
                return Name(_RESULT, of=part.args[1].type.value)
            if isinstance(part, Index) and not self._is_elsewhere(part):
                return Name(f"#{next(self.reads)}", of=part.type.value)
            return self.values.get(part.id) if isinstance(part, Name) else None

        return transform(expr, rule)

    def _is_elsewhere(self, element: Index) -> bool:
        root = root_of(self.scope.inline(element))
        return root is not None and root.type.const and root != self.buffer


def _same_bits(name: Name, value: Expr) -> bool:
    return name.type.bytes == value.type.bytes and name.type.is_float == value.type.is_float and not name.type.depth


def _bits(expr: Expr) -> Expr:
    """Without what only gives the same 32 bits another type."""
    match expr := expand(expr):
        case Call(_, (inner,), "as_float" | "as_int" | "as_uint"):
            return _bits(inner)
        case Cast(inner) if inner.type.bytes == expr.type.bytes and inner.type.is_float == expr.type.is_float:
            return _bits(inner)
    return Name(expr.id) if isinstance(expr, Name) else expr


def _float_element(pointer: Expr) -> Index | None:
    """What a pointer to 32 bits points at, if that is in a buffer of floats."""
    if pointer.type.bytes != 4:
        return None
    if isinstance(cast := expand(pointer), Cast):
        return _float_element(cast.operand)
    base, offset = split_pointer(pointer)
    if isinstance(base, Name):
        return base[offset] if base.type.scalar is Scalar.F32 and base.type.space is Space.GLOBAL else None
    inner = _float_element(base) if base is not pointer and isinstance(expand(base), Cast) else None
    return inner and inner.base[inner.index + offset]
