"""What every lane of a team holds, as the lanes go through a kernel in step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby
from typing import NoReturn

from modelblaster.engine.forms.cooperation.lanes import SIZE, Team, is_shared
from modelblaster.engine.forms.cooperation.parts import Part, Value, merged, merging
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Cast, Expr, Index, Name, Node, Select, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Barrier
from modelblaster.engine.ir.types import BOOL, INT, Scalar, Type
from modelblaster.engine.ir.walk import Tree, children, expand, names_in, rebuild, transform, walk

Lanes = Sequence[int]
Cell = tuple[Value, ...]  # an array's name and its subscripts

_SHUFFLES: dict[str | None, Callable[[int, int, int], int]] = {
    "__shfl_sync": lambda at, by, width: by % width,
    "__shfl_down_sync": lambda at, by, width: at + by,
    "__shfl_up_sync": lambda at, by, width: at - by,
    "__shfl_xor_sync": lambda at, by, width: at ^ by,
}
_OPERATORS = {"add": "+", "max": "max", "min": "min"}
_WARP_TOTALS: dict[str | None, str] = {f"__reduce_{name}_sync": op for name, op in _OPERATORS.items()}
_TEAM_TOTALS: dict[str | None, str] = {f"work_group_reduce_{name}": op for name, op in _OPERATORS.items()}


def is_collective(node: Node) -> bool:
    return isinstance(node, Call) and any(node.op in each for each in (_SHUFFLES, _WARP_TOTALS, _TEAM_TOTALS))


def cooperates(tree: Tree) -> bool:
    return any(
        isinstance(node, Barrier) or is_collective(node) or (isinstance(node, Name) and is_shared(node))
        for node in walk(tree)
    )


@dataclass
class Table:
    team: Team
    total_of: Callable[[Name, str], Name | None]  # the serial variable that merges all lanes of a source
    private: dict[str, list[Value]] = field(default_factory=dict)
    shared: dict[Cell, Value] = field(default_factory=dict)
    blank: Value = 0  # in shared memory that nothing has written; any value will do

    def __post_init__(self) -> None:
        self.private |= {self.team.lane.id: [*self.everyone], SIZE.id: [self.team.size] * self.team.size}

    @property
    def everyone(self) -> Lanes:
        return range(self.team.size)

    def copy(self) -> "Table":
        return replace(self, private=dict(self.private), shared=dict(self.shared))

    def holds(self, place: Expr) -> bool:
        place = expand(place)
        return (isinstance(place, Name) and place.id in self.private) or (is_shared(place) and not place.type.depth)

    def write(self, place: Expr, lanes: Lanes, values: Iterable[Value]) -> None:
        if isinstance(place, Name) and not is_shared(place):
            self.private[place.id] = row = list(self.private.get(place.id) or [None] * self.team.size)
            for lane, value in zip(lanes, values, strict=True):
                row[lane] = value
            return
        written: dict[Cell, Value] = {}
        for cell, value in zip(self._cells(place, lanes), values, strict=True):
            written[cell] = value if written.get(cell, value) == value else None
        self.shared |= written

    def values(self, expr: Expr, lanes: Lanes) -> list[Value]:
        if not self._varies(expr):
            known = try_evaluate(expr) if _is_whole(expr.type) else None
            return [known if isinstance(known, int) else expr] * len(lanes)
        match expr := expand(expr):
            case Name() | Index() if is_shared(expr):
                return [self.shared.get(cell, self.blank) for cell in self._cells(expr, lanes)]
            case Name(name):
                return [self.private[name][lane] for lane in lanes]
            case Call() if is_collective(expr):
                return self._collective(expr, lanes)
        parts = [each for each in children(expr) if isinstance(each, Expr)]
        rows = zip(*(self.values(each, lanes) for each in parts), strict=True)
        return [value for row, run in groupby(rows) for value in [self._combined(expr, parts, row)] * len([*run])]

    def code(self, expr: Expr, lanes: Lanes) -> Expr:
        """`expr` in the serial code's terms. Where lanes differ, that names the lane or a variable of its own."""
        return transform(expr, lambda each: self._code(each, lanes))

    def settled(self, value: Value, of: Type) -> Expr | None:
        """A value as an expression, unless it is only part of a total."""
        if isinstance(value, Part):
            total = value.op and value.lanes.bit_count() == self.team.size and self.total_of(value.source, value.op)
            if not total or not value.op:
                return None
            value = total if value.floor is None else Reduction(total, value.op).combine(total, value.floor)
        if isinstance(value, int):
            return number(value, of if of.is_float else INT)
        if value is None or value.type.scalar is of.scalar or of.depth or of == BOOL:
            return value
        return Cast(value, of=of.value)

    def _code(self, expr: Expr, lanes: Lanes) -> Expr | None:
        if not self._varies(expr):
            return expr
        if expr == SIZE:
            if self.team.count is None:
                raise DeclinedError("what it computes depends on a block size that is not known")
            return self.team.count
        is_leaf = self.holds(expr) or is_collective(expr)
        if not is_leaf and not merging(expr):
            return None
        first, *rest = values = self.values(expr, lanes)
        same = all(each == first for each in rest) and (is_leaf or isinstance(first, Part))
        if same and (code := self.settled(first, expr.type)) is not None:
            return code
        if not is_leaf or expr == self.team.lane:
            return None
        if isinstance(first, Part) and values == [Part(first.source, 1 << lane, None) for lane in lanes]:
            return first.source
        return _lost(expr)

    def _varies(self, expr: Expr) -> bool:
        return cooperates(expr) or bool(names_in(expr) & self.private.keys())

    def _cells(self, place: Expr, lanes: Lanes) -> list[Cell]:
        match place := expand(place):
            case Name():
                return [(Name(place.id),)] * len(lanes)
            case Index(base, index):
                at = self.values(index, lanes)
                if all(isinstance(each, int) for each in at):
                    return [(*cell, each) for cell, each in zip(self._cells(base, lanes), at, strict=True)]
        return _lost(place)

    def _combined(self, expr: Expr, parts: list[Expr], row: tuple[Value, ...]) -> Value:
        if isinstance(expr, Select) and isinstance(row[0], int):
            return row[1 if row[0] else 2]
        if all(isinstance(each, int) for each in row) and _is_whole(expr.type):
            known = try_evaluate(_with(expr, [as_expr(each) for each in row if isinstance(each, int)]))
            return None if known is None or (known < 0 and expr.type.is_unsigned) else int(known)
        if isinstance(expr, Cast) and isinstance(row[0], Part) and keeps(parts[0].type, expr.type):
            return row[0]
        if (found := merging(expr)) and (value := merged(found[0], *row[-2:])) is not None:
            return value
        codes = [code for each, part in zip(row, parts, strict=True) if (code := self.settled(each, part.type))]
        return _with(expr, codes) if len(codes) == len(parts) else None

    def _collective(self, call: Call, lanes: Lanes) -> list[Value]:
        held = dict(zip(lanes, self.values(call.args[call.op not in _TEAM_TOTALS], lanes), strict=True))
        if op := _WARP_TOTALS.get(call.op) or _TEAM_TOTALS.get(call.op):
            size = WARP if call.op in _WARP_TOTALS else self.team.size
            totals = [total(op, map(held.get, range(at, at + size))) for at in range(0, self.team.size, size)]
            return [totals[lane // size] for lane in lanes]
        found: list[Value] = []
        distances, widths = (self.values(each, lanes) for each in (*call.args[2:], as_expr(WARP))[:2])
        for lane, by, width in zip(lanes, distances, widths, strict=True):
            if not isinstance(by, int) or not isinstance(width, int) or width < 1:
                return _lost(call)
            at = _SHUFFLES[call.op](lane % width, by, width)
            found.append(held.get(lane - lane % width + at if 0 <= at < width else lane))
        return found


def total(op: str, values: Iterable[Value]) -> Value:
    return reduce(lambda left, right: merged(op, left, right), values)


def keeps(old: Type, new: Type) -> bool:
    """Whether converting a partial result changes no more than its rounding."""
    return old.scalar is new.scalar or {old.scalar, new.scalar} in ({Scalar.F32, Scalar.F64}, {INT.scalar, Scalar.U32})


def _is_whole(of: Type) -> bool:
    return of.lanes == 1 and (of.is_integer or of == BOOL)


def _with(expr: Expr, parts: list[Expr]) -> Expr:
    todo = iter(parts)
    return rebuild(expr, lambda _: next(todo))


def _lost(expr: Expr) -> NoReturn:
    raise DeclinedError(f"what its threads pass one another in `{show(expr)}` could not be followed")
