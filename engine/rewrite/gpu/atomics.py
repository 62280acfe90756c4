"""Atomics whose results nobody reads: they can be gathered somewhere nearer, and applied once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Literal, Name, Unary, as_expr
from modelblaster.engine.ir.statements import Assign, Body, Evaluate, For, Stmt
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in
from modelblaster.engine.rewrite.gpu.layout import Layout

_OPERATORS = {"add": "+", "sub": "+", "inc": "+", "dec": "+", "min": "min", "max": "max", "or": "|", "xor": "^"}
_FUNCTIONS = {"+": "atomic_add", "min": "atomic_min", "max": "atomic_max", "|": "atomic_or", "^": "atomic_xor"}
_TYPES = (Scalar.I32, Scalar.U32, Scalar.U64, Scalar.F32, Scalar.F64)
_LIMITS = {
    ("max", Scalar.I32): (-(2**31), "(-0x7fffffff - 1)"),
    ("min", Scalar.I32): (2**31 - 1, "0x7fffffff"),
    ("min", Scalar.U32): (2**32 - 1, "0xffffffffu"),
}


@dataclass(frozen=True)
class Updates:
    """Atomics on one buffer, all with one operator."""

    buffer: Name
    op: str
    accesses: tuple[Access, ...]

    @property
    def type(self) -> Type:
        return self.buffer.type.value

    @property
    def identity(self) -> Expr:
        limit = _LIMITS.get((self.op, self.type.scalar))
        return Literal(*limit, of=Type(self.type.scalar)) if limit else number(0, self.type)

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (REORDERED_SUMS,) if self.type.is_float else ()

    def depends_on(self, nest: Nest) -> set[str] | None:
        """The axes that decide the one element updated. None if anything else does, or there are several."""
        first = self.accesses[0]
        names = names_in(first.element) - {self.buffer.id}
        if len({each.index for each in self.accesses}) > 1 or names & (declared(nest.body) | first.scope.changing):
            return None
        if any(each.buffer.id in names for each in nest.accesses):
            return None
        return names & {axis.name.id for axis in nest.axes}

    def reduction(self, code: Builder, variable: Name) -> Reduction:
        return Reduction(variable, self.op, code.call(self.op, variable, variable) if self.op.isalpha() else None)

    def into(self, code: Builder, variable: Expr) -> dict[int, Callable[[Stmt], Body]]:
        """For `redirected`: gathers the updates in a variable."""

        def update(statement: Stmt) -> Body:
            call = call_of(statement)
            amount = call.args[1] if len(call.args) > 1 else as_expr(1)
            if amount.type.scalar is not self.type.scalar and (self.op != "+" or not isinstance(amount, Literal)):
                amount = Cast(amount, of=self.type)
            if self.op.isalpha():
                return (Assign(variable, code.call(self.op, variable, amount)),)
            return (Assign(variable, amount, "-" if call.op in ("atomic_sub", "atomic_dec") else self.op),)

        return {id(each.statement): update for each in self.accesses}

    def apply(self, code: Builder, element: Expr, amount: Expr, also: Expr | None = None) -> None:
        """An element that nothing updated may not exist, so it is left alone."""
        function = _FUNCTIONS[self.op]
        changed = Binary("!=", amount, self.identity)
        with code.when(changed if also is None else Binary("&&", also, changed)):
            name = code.dialect.functions.get(function, function)
            code.add(Evaluate(Call(name, (Unary("&", element), amount), function, of=self.type)))


def call_of(statement: Stmt) -> Call:
    assert isinstance(statement, Evaluate)
    call = expand(statement.call)
    assert isinstance(call, Call)
    return call


def find_updates(nest: Nest) -> list[Updates]:
    found = []
    for buffer in dict.fromkeys(each.buffer for each in nest.accesses if each.use is Use.ATOMIC):
        uses = tuple(each for each in nest.accesses if each.buffer == buffer)
        operators = {_operator(each) for each in uses}
        if len(operators) == 1 and (op := operators.pop()) and buffer.type.space is Space.GLOBAL:
            found.append(Updates(buffer, op, uses))
    return found


def _operator(access: Access) -> str | None:
    call, of = access.node, access.buffer.type
    if (
        not isinstance(access.statement, Evaluate)
        or not isinstance(call, Call)
        or expand(access.statement.call) != call
    ):
        return None
    op = _OPERATORS.get((call.op or "").removeprefix("atomic_"))
    if access.index is None or not isinstance(expand(access.element), Index) or of.scalar not in _TYPES or of.lanes > 1:
        return None
    is_plain = call.name.startswith("atomic") and not call.name.endswith(("_block", "_system", "_explicit"))
    return op if is_plain and (op == "+" or of.bytes == 4) else None


def redirected(body: Body, changes: Mapping[int, Callable[[Stmt], Body]]) -> Body:
    """`body` with some statements, known by identity, replaced. Their comments stay."""
    done: list[Stmt] = []
    for statement in body:
        if id(statement) in changes:
            first, *rest = changes[id(statement)](statement)
            done += [replace(first, comments=statement.comments, trailing=statement.trailing), *rest]
        else:
            done.append(map_bodies(statement, lambda part: redirected(part, changes)))
    return tuple(done)


def gathered(layout: Layout) -> Nest:
    """If all the points along an axis update one element, that axis becomes a loop with one atomic after it."""
    nest, updates = layout.nest, find_updates(layout.nest)
    used = [each.depends_on(nest) for each in updates]
    if not used or None in used or any(find(nest.body, For)):
        return nest
    free = [axis for axis in layout.axes if not any(axis.name.id in each for each in used if each)]
    if not free or len(free) == len(nest.axes):
        return nest
    code = Builder(layout.context.subject.unit.language, nest.names)
    totals = [code.var(f"{each.buffer.id}_part", each.type, each.identity) for each in updates]
    changes = {
        key: change
        for pair in zip(updates, totals, strict=True)
        for key, change in Updates.into(pair[0], code, pair[1]).items()
    }
    body = redirected(nest.body, changes)
    for axis in free:
        body = (axis.loop(body),)
    code.add(*body)
    for each, total in zip(updates, totals, strict=True):
        each.apply(code, each.accesses[0].element, total)
    return replace(
        nest,
        axes=tuple(axis for axis in nest.axes if axis not in free),
        body=code.body,
        names=nest.names | {total.id for total in totals},
    )
