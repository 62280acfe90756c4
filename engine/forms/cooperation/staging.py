"""Shared arrays that only hold copies are read as what they are copies of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.forms.cooperation.lanes import is_shared
from modelblaster.engine.forms.cooperation.output import rereads
from modelblaster.engine.forms.cooperation.paths import conditions_of, follows, is_past_barriers, stage_of, visible
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.access import Access, accesses_in
from modelblaster.engine.ir.effects import assigned, declared, is_pure
from modelblaster.engine.ir.expressions import (
    COMPARISONS,
    Binary,
    Call,
    Cast,
    Expr,
    Name,
    Select,
    Thread,
    ThreadId,
    as_expr,
)
from modelblaster.engine.ir.logic import all_of, conjuncts, negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Barrier, Body, Declare, Stmt
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import Rule, find, map_bodies, names_in, transform, transform_body, walk

UNWRITTEN = Name("#unwritten")  # what an element holds if its guard failed and nothing else was put there

Block = Sequence[int | None]


def unstaged(body: Body, block: Block) -> Body:
    """Without barriers and shared memory. Each array must be filled in one place, before a barrier and its readers."""
    if any(not call.pure and not call.is_atomic for call in find(body, Call)):
        raise DeclinedError("its threads do more than copy to shared memory")
    found = accesses_in(body)
    shared_out = {each for each in rereads(body) if each.type.space is not Space.PRIVATE}
    if any(each.buffer in shared_out and not is_past_barriers(body, each.statement) for each in found):
        raise DeclinedError("its barriers may order what it does to global memory")
    changes: dict[int, Expr] = {}
    for array in dict.fromkeys(each.buffer for each in found if is_shared(each.buffer)):
        own = [each for each in found if each.buffer == array]
        copy = _Copy.of([each for each in own if each.changes], body, block)
        for read in (each for each in own if not each.changes):
            if not follows(body, copy.write.statement, read.statement):
                raise _not_a_copy(read)
            changes[id(read.node)] = copy.at(read)
    plain = _without_staging(transform_body(body, lambda each: changes.get(id(each))))
    if any(map(is_shared, find(plain, Name))):
        raise DeclinedError("what its threads share is not only arrays of copies")
    return plain


@dataclass(frozen=True)
class _Copy:
    """An array's element at `write`'s subscripts is `value`, for whichever thread and trip those subscripts name."""

    write: Access
    value: Expr
    locals: Mapping[str, Expr]
    counters: frozenset[str]  # of the loops in which a thread copies several elements
    block: Block

    @staticmethod
    def of(writes: list[Access], body: Body, block: Block) -> "_Copy":
        stores = [each.statement for each in writes if isinstance(each.statement, Assign) and not each.statement.op]
        if not writes or len(stores) < len(writes):
            raise DeclinedError("its threads do more than copy to shared memory")
        if len(writes) > 2 or any(each.node != writes[0].node for each in writes):
            raise DeclinedError(f"it fills `{writes[0].buffer.id}` in more than one place")
        write, stage = writes[0], stage_of(body, stores[0])
        inside = {id(node) for node in walk(stage)}
        if stores[0].target != write.node or write.element.type.value != write.node.type.value or not write.subscripts:
            raise _not_a_copy(write)
        conditions = conditions_of(stage, stores[0])
        rest = UNWRITTEN if len(stores) == 1 else _stored(stores[1])
        if len(stores) == 2 and conditions_of(stage, stores[1]) != [*conditions[:-1], *map(negate, conditions[-1:])]:
            raise _not_a_copy(write)
        value = _stored(stores[0])
        for condition in reversed(conditions):
            if (guard := all_of(each for each in conjuncts(condition) if not _picks_first(each, write))) is not None:
                value = Select(guard, value, rest)
            rest = UNWRITTEN
        spans = [counted(loop) for loop in write.loops if id(loop) in inside]
        counters = frozenset(span.name.id for span in spans if span)
        changing = assigned(body)
        steady = (each for each in visible(body, stores[0]) if each.name.id not in changing and is_pure(each))
        locals_ = {each.name.id: _stored(each) for each in steady if each.value is not None and not each.shape}
        outer = {span.name.id for loop in write.loops if (span := counted(loop))}
        copy = _Copy(write, value, locals_, counters, block)
        whole = copy._inlined(value, None)
        if len(counters) < len(spans) or names_in(whole) & changing - outer or any(map(is_shared, find(whole, Name))):
            raise _not_a_copy(write)
        return replace(copy, value=transform(value, lambda each: copy._local(each, declared(stage))))

    def at(self, read: Access) -> Expr:
        """What `read` gives."""
        if len(read.subscripts) != len(self.write.subscripts):
            raise _not_a_copy(read)
        answers = []
        for order in (1, -1):  # where two digits are added, as in `ty + j`, it must not matter which takes the sum
            digits: dict[Expr, Poly] = {}
            for written, wanted in zip(self.write.subscripts, read.subscripts, strict=True):
                digits |= self._solved(written, wanted, read, order)
            unnamed = transform(self._inlined(self.value, None), _replacing(dict.fromkeys(digits, Poly())))
            if any(map(self._is_own, find(unnamed, Expr))):
                raise _not_a_copy(read)
            moved = {digit: value for digit, value in digits.items() if value != Poly.of(digit)}
            answers.append(transform(self._inlined(self.value, set(moved)), _replacing(moved)))
        if len({in_polynomials(self._inlined(each, None)) for each in answers}) > 1:
            raise _not_a_copy(read)
        return answers[0]

    def _solved(self, written: Poly, wanted: Poly, read: Access, order: int) -> dict[Expr, Poly]:
        """The thread indices and counters for which `written` is `wanted`."""
        digits = sorted((each for each in written.atoms if any(map(self._is_own, find(each, Expr)))), key=repr)[::order]
        units = [(written.coefficient(each) or Poly()).constant or 0 for each in digits]
        for digit, unit in zip(digits, units, strict=True):
            written -= Poly.of(digit) * unit
        solved, rest = {}, wanted - written
        for digit, unit in sorted(zip(digits, units, strict=True), key=lambda each: -each[1]):
            own = Poly(frozenset(term for term in rest.terms if unit > 0 and term[1] % unit == 0))
            solved[digit], rest = own.divided_by(Poly.of(unit)) or Poly(), rest - own
            if unit < 1 or not 0 <= self._largest(rest, read) < unit:
                raise _not_a_copy(read)
        if rest:
            raise _not_a_copy(read)
        return solved

    def _largest(self, index: Poly, read: Access) -> int:
        """Of a sum of counters and thread indices, or -1 if that is not known."""
        spans = {span.name.id: span for loop in read.loops if (span := counted(loop)) and not Poly.of(span.start)}
        values: dict[Expr, Poly] = {}
        for atom in index.atoms:
            match atom:
                case Name(name) if name in spans:
                    values[atom] = read.scope.poly(spans[name].stop)
                case ThreadId(Thread.LOCAL, dim):
                    values[atom] = Poly.of(self.block[dim] or 0)
                case Binary("%", _, size):
                    values[atom] = Poly.of(size)
        last = {atom: size - 1 for atom, size in values.items()}
        if len(last) < len(index.atoms) or any(factor < 0 for _, factor in index.terms):
            return -1
        return -1 if (most := Poly.of(transform(index.expr(), _replacing(last))).constant) is None else most

    def _is_own(self, expr: Expr) -> bool:
        is_counter = isinstance(expr, Name) and expr.id in self.counters
        return is_counter or (isinstance(expr, ThreadId) and expr.kind in (Thread.LOCAL, Thread.GLOBAL))

    def _local(self, expr: Expr, names: set[str]) -> Expr | None:
        if not isinstance(expr, Name) or expr.id not in names & self.locals.keys():
            return None
        return transform(self.locals[expr.id], lambda each: self._local(each, names))

    def _inlined(self, expr: Expr, digits: set[Expr] | None) -> Expr:
        """With the locals and global indices that depend on `digits` written out, or all of them."""

        def rule(each: Expr) -> Expr | None:
            if isinstance(each, ThreadId) and each.kind is Thread.GLOBAL:
                part = {kind: replace(each, kind=kind) for kind in Thread}
                meaning = part[Thread.GROUP] * part[Thread.LOCAL_SIZE] + part[Thread.LOCAL]
            elif isinstance(each, Name) and each.id in self.locals:
                meaning = self.locals[each.id]
            else:
                return None
            whole = self._inlined(meaning, None)
            if digits is None:
                return whole
            depends = transform(whole, _replacing(dict.fromkeys(digits, Poly()))) != whole
            return self._inlined(meaning, digits) if depends else each

        return transform(expr, rule)


def in_polynomials(expr: Expr) -> Expr:
    """Equal for expressions that differ only in how their indices are summed."""

    def rule(each: Expr) -> Expr | None:
        if isinstance(each, Binary) and each.op in COMPARISONS and (each.left - each.right).type.is_integer:
            return Binary(each.op, (Poly.of(each.left) - each.right).expr(), as_expr(0))
        return Poly.of(each).expr() if each.type.is_integer else None

    return transform(expr, rule)


def _replacing(digits: Mapping[Expr, Poly]) -> Rule:
    known = {Poly.of(digit): value for digit, value in digits.items()}

    def rule(expr: Expr) -> Expr | None:
        is_index = isinstance(expr, Name | ThreadId | Binary) and expr.type.is_integer
        return known[Poly.of(expr)].expr() if is_index and Poly.of(expr) in known else None

    return rule


def _stored(statement: Assign | Declare) -> Expr:
    of = (statement.target if isinstance(statement, Assign) else statement.name).type
    value = statement.value or as_expr(0)
    is_index = of.depth or (of.is_integer and value.type.is_integer and of.bytes >= 4)
    return value if is_index or value.type.scalar is of.scalar else Cast(value, of=of.value)


def _picks_first(condition: Expr, write: Access) -> bool:
    """`threadIdx.y == 0`, which only chooses who copies."""
    if not isinstance(condition, Binary) or condition.op != "==" or Poly.of(condition.right):
        return False
    index = write.scope.poly(condition.left)
    is_index = index in (Poly.of(ThreadId(Thread.LOCAL, dim)) for dim in range(3))
    return is_index and not any(index.atoms & each.atoms for each in write.subscripts)


def _without_staging(body: Body) -> Body:
    def is_staging(statement: Stmt) -> bool:
        place = getattr(statement, "target", getattr(statement, "name", None))
        return isinstance(statement, Barrier) or (place is not None and is_shared(place))

    return tuple(map_bodies(each, _without_staging) for each in body if not is_staging(each))


def _not_a_copy(access: Access) -> DeclinedError:
    return DeclinedError(f"`{show(access.node)}` is not plainly a copy")
