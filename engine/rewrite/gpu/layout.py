"""Which way the data lies in memory, and how much of it there is. These guide choices; nothing relies on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from modelblaster.engine.forms.launches import Launches
from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.ir.access import Access
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.rewrite.technique import Context, Params

_SECTOR = 32  # bytes that memory delivers at a time
_UNKNOWN_EXTENT = 64


def distinct(settings: Iterable[Params]) -> list[Params]:
    return list({tuple(each.items()): each for each in settings}.values())


def power_of_two(at_least: float, low: int = 1, high: int = 1 << 30) -> int:
    size = low
    while size < at_least and size * 2 <= high:
        size *= 2
    return size


@dataclass(frozen=True)
class Layout:
    context: Context
    nest: Nest
    order: tuple[Range, ...] = ()  # fixes `axes`

    def with_body(self, body: Body) -> "Layout":
        return Layout(self.context, replace(self.nest, body=body), self.axes)

    def values(self, expr: Expr | Poly) -> list[int | None]:
        """Its value in each case of the workload."""
        poly = self.nest.scope.poly(expr.expr() if isinstance(expr, Poly) else expr)
        return [poly.value(case.scalars) for case in self.context.subject.cases]

    def size(self, expr: Expr | Poly) -> int | None:
        return max((value for value in self.values(expr) if value is not None), default=None)

    def extent(self, span: Range) -> int:
        """The longest that it gets, or a guess if that depends on data."""
        last = {axis.name.id: axis.stop - 1 for axis in self.nest.axes}
        found = self.size(Poly.of(span.extent).substitute(last))
        return _UNKNOWN_EXTENT if found is None else max(found, 1)

    def is_of_blocks(self, axis: Range) -> bool:
        """Whether only the grid tells how long it is, so that a block cannot take several of its points."""
        return not self.nest.scope.poly(axis.stop).names.isdisjoint(Launches(self.context.subject).grid_counts)

    @property
    def points(self) -> int:
        return prod(self.extent(axis) for axis in self.nest.axes)

    def step(self, access: Access, along: Name) -> int | None:
        found = stride(access, along)
        size = None if found is None else self.size(found)
        return None if size is None else abs(size)

    def footprint(self, access: Access) -> int:
        """About how many elements it touches in all."""
        spans = [*self.nest.axes, *filter(None, map(counted, access.loops))]
        return prod(self.extent(span) for span in spans if self.step(access, span.name) != 0)

    def waste(self, along: Name, accesses: Iterable[Access]) -> float:
        """The bytes moved if neighbouring threads lie along it. Writes count double: part of a sector costs a read."""
        total = 0.0
        for access in accesses:
            step, size = self.step(access, along), access.element.type.bytes or 4
            moved = _SECTOR if step is None else min(max(step, 1) * size, _SECTOR)
            total += moved * self.footprint(access) * (2 if access.changes else 1)
        return total

    @cached_property
    def axes(self) -> tuple[Range, ...]:
        """The best axis for neighbouring threads first, then the others from the nearest in memory outwards."""
        if self.order:
            return self.order
        accesses = self.nest.accesses

        def reach(axis: Range) -> int:
            return max((self.step(access, axis.name) or 0 for access in accesses), default=0)

        inner = min(self.nest.axes, key=lambda axis: (self.waste(axis.name, accesses), reach(axis)))
        return (inner, *sorted((axis for axis in self.nest.axes if axis is not inner), key=reach))
