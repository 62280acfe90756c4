"""Decides comparisons of indices for all but a margin at each end of an axis, and keeps track of those margins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, has_minus
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.types import LONG
from modelblaster.engine.ir.walk import find, substitute
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.limits import wide

_WIDEST = 8  # a margin is at most this fraction of the axis


@dataclass(frozen=True)
class Where:
    scope: Scope
    loops: tuple[Range, ...] = ()  # outermost first


@dataclass
class Margins:
    layout: Layout
    axis: Range
    starts: list[Poly] = field(default_factory=list)  # the interior begins at or after each
    stops: list[Poly] = field(default_factory=list)
    natural: list[Poly] = field(default_factory=list)  # there is an interior only if none of these is negative

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(self._expr(each) >= 0 for each in dict.fromkeys(self.natural))

    def decide(self, test: Binary, where: Where) -> bool | None:
        """What a comparison comes to in the interior, which shrinks until that is so. None if there is no saying."""
        if not all(each.type.is_integer and not each.type.depth for each in (test.left, test.right)):
            return None
        left, right = where.scope.poly(test.left), where.scope.poly(test.right)
        unsigned = test.left.type.is_unsigned or test.right.type.is_unsigned
        sides = ((test.left, left), (test.right, right)) if unsigned else ()
        unwrapped = [poly for side, poly in sides if has_minus(poly) or _has_signed(where.scope.inline(side))]
        for sign, gap in ((1, left - right), (-1, right - left)):
            strict = test.op in ("==", "!=") or (test.op in (">", "<=")) == (sign > 0)
            if self.hold([gap - int(strict), *unwrapped], where):
                return test.op == "!=" or (test.op != "==" and (">" in test.op) == (sign > 0))
        return None

    def hold(self, gaps: Sequence[Poly], where: Where) -> bool:
        """Whether narrow margins keep all of `gaps` from being negative. The first must move along the axis."""
        if not gaps[0].coefficient(self.axis.name):
            return False
        found = [self._limit(each, where) for gap in gaps for each in _extremes(gap, where)]
        if None in found:
            return False
        for limits, limit in filter(None, found):
            limits.append(limit)
        return True

    def middle(self, value: Expr, where: Where) -> int | None:
        """Half way along the axis, at the first turn of each loop."""
        poly = where.scope.poly(value)
        for span in reversed(where.loops):
            poly = poly.substitute({span.name.id: where.scope.poly(span.start).expr()})
        return poly.value({**self.layout.scalars, self.axis.name.id: self.layout.extent(self.axis) // 2})

    def _limit(self, gap: Poly | None, where: Where) -> tuple[list[Poly], Poly] | None:
        slope = gap.coefficient(self.axis.name) if gap is not None else None
        if gap is None or slope is None or slope.constant is None:
            return None
        layout, step = self.layout, slope.constant
        rest = gap - slope * self.axis.name
        varying = declared(layout.nest.body) | {each.name.id for each in layout.nest.axes} | where.scope.changing
        size, start = layout.size(rest), layout.size(self.axis.start)
        if rest.names & varying or reads_memory(rest.atoms) or size is None or start is None:
            return None
        extent = layout.extent(self.axis)
        if min(step * at + size for at in (start + extent // _WIDEST, start + extent - 1 - extent // _WIDEST)) < 0:
            return None
        if not step:
            return self.natural, rest
        # Division rounds towards zero, and below zero it does not matter how far an end is outside the axis.
        end = rest * -1 + (step - 1) if step > 0 else rest - step
        end = end if abs(step) == 1 else Poly.of(self._expr(end) // abs(step))
        return (self.starts if step > 0 else self.stops), end

    def limit(self, op: str) -> Expr:
        """The interior's start, for "max", or its stop, for "min"."""
        own, others, sign = (self.axis.start, self.starts, 1) if op == "max" else (self.axis.stop, self.stops, -1)
        polys = list(dict.fromkeys((self.layout.nest.scope.poly(own), *others)))
        first, *rest = (a for a in polys if not any(((b - a).constant or 0) * sign > 0 for b in polys))
        whole = self._expr(first)
        for each in rest:
            whole = Call(op, (wide(whole), wide(self._expr(each))), op, pure=True, of=LONG)
        return whole

    def _expr(self, poly: Poly) -> Expr:
        """In signed arithmetic."""
        params = self.layout.context.subject.kernel.params
        known = (*params, *(each.name for each in self.layout.nest.uniform))
        return substitute(
            poly.expr(), {each.id: Cast(each, of=LONG) if each.type.is_unsigned else each for each in known}
        )


def _has_signed(value: Expr) -> bool:
    return any(not name.type.is_unsigned for name in find(value, Name))


def _extremes(gap: Poly, where: Where) -> list[Poly | None]:
    """Values at the ends of the loops, among which is the least. None stands for one that is not known."""
    found = [gap]
    for span in reversed(where.loops):
        ends = where.scope.poly(span.start) - span.name, where.scope.poly(span.stop) - 1 - span.name
        moved = []
        for each in found:
            if (slope := each.coefficient(span.name)) is None:
                return [None]
            rises = [0, 1] if slope.constant is None else [int(slope.constant < 0)]
            moved += [each + slope * ends[at] for at in rises]
        found = moved
    return list(found)
