"""The scalars that lay a buffer out: the strides of a tensor's axes, and strides and offsets that count bytes.

Any values will not do for these. An element must stay aligned, and the axes of an output must not overlap.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, Thread, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.types import INT, Scalar
from modelblaster.engine.ir.walk import names_in, transform
from modelblaster.engine.workload.bounds import Bounds, larger, with_remainders
from modelblaster.engine.workload.case import Spacing
from modelblaster.engine.workload.reach import Reach
from modelblaster.engine.workload.spelling import ceiling

_SAMPLE = 4  # for every size, while the axes are put in order
_LEAPS = tuple(_SAMPLE**power for power in range(6))
_LONG_AXES = 2


@dataclass(frozen=True)
class _Axis:
    stride: str
    size: int  # the bytes that the stride counts in
    place: Poly  # along the axis


@dataclass(frozen=True)
class _Layout:
    """Of one access."""

    reach: Reach
    axes: tuple[_Axis, ...]  # the fastest first
    offsets: Mapping[str, int]  # each with the bytes that it counts in
    rest: Poly  # in bytes: what varies, and has none of these strides


class Strides:
    def __init__(self, reaches: Sequence[Reach], bounds: Bounds, names: Collection[str], in_elements: bool) -> None:
        """Finds them among `names`. Unless `in_elements`, only those that count bytes."""
        self._bounds = bounds
        addresses = [(each, _undivided(with_remainders(each.address))) for each in reaches if each.address is not None]
        limiting = _computed_from(atom for each in reaches for fact in each.facts for atom in fact.atoms)
        inside = _computed_from(atom for _, poly in addresses for atom in poly.atoms if not isinstance(atom, Name))
        free = set(names) - limiting - inside
        used = ((poly, name) for _, poly in addresses for name in free if _name(name) in poly.atoms)
        free = free - {name for poly, name in used if not self._spaces(poly, name)}
        layouts = [self._layout(reach, poly, free) for reach, poly in addresses]
        self._units: dict[str, int] = {}
        for each in layouts:
            for name, size in [*each.offsets.items(), *((axis.stride, axis.size) for axis in each.axes)]:
                unit = each.reach.alignment // math.gcd(each.reach.alignment, size)
                self._units[name] = math.lcm(self._units.get(name, 1), unit)
        several = {axis.stride for each in layouts if len(each.axes) > 1 and in_elements for axis in each.axes}
        self._units = {name: unit for name, unit in self._units.items() if unit > 1 or name in several}
        self._layouts = [self._layout(reach, poly, self._units) for reach, poly in addresses if self._units]

    def spacings(self, sizing: Collection[str]) -> dict[str, Spacing]:
        """Each stride is the least at which its axis clears the faster ones, and names only strides before it.

        `sizing` are the scalars that the buffers' sizes follow.
        """
        ranks = zip_longest(*(each.axes for each in self._layouts))
        order = list(dict.fromkeys(axis.stride for rank in ranks for axis in rank if axis))
        written = {axis.stride for each in self._layouts if each.reach.access.changes for axis in each.axes}
        found = {name: Spacing(as_expr(0), unit) for name, unit in self._units.items() if name not in order}
        for at, name in enumerate(order):
            found[name] = Spacing(self._least(name, order[:at]), self._units[name], name in written)
        found = {name: replace(each, growth=self._growth(name)) for name, each in found.items()}
        kept = {name: each for name, each in found.items() if name in sizing or each.unit > 1}
        return {name: each if name in sizing else replace(each, least=None) for name, each in kept.items()}

    def outer_sizes(self) -> set[str]:
        """The lengths of a tensor's slow axes, which are short if the fast ones are to be long."""
        inner, outer = set[str](), set[str]()
        for layout in self._layouts:
            places = [*filter(None, [layout.rest]), *(axis.place for axis in layout.axes)]
            for at, place in enumerate(places if layout.axes else ()):
                last = self._upper(layout, place) or Poly()
                adding = Poly(frozenset(term for term in last.terms if term[1] > 0))
                (inner if at < _LONG_AXES else outer).update(adding.names)
        return outer - inner

    def _growth(self, name: str) -> int | None:
        if self._units[name] == 1:
            return 1
        own = [each.reach for each in self._layouts if name in each.offsets or any(a.stride == name for a in each.axes)]
        is_divided = any(each.address and _name(name) not in with_remainders(each.address).atoms for each in own)
        factors = {2 if each.view.scalar is Scalar.F32 else 1 if each.view.bytes else None for each in own}
        return factors.pop() if len(factors) == 1 and not is_divided else None

    def _least(self, stride: str, earlier: Collection[str]) -> Expr:
        unit = self._units[stride]
        least = reduce(larger, (each for layout in self._layouts for each in self._spans(layout, stride, earlier)))
        in_units = least.substitute({each: _name(each) * self._units[each] for each in earlier})
        return least.expr() if in_units.divided_by(Poly.of(unit)) else ceiling(least.expr(), as_expr(unit)) * unit

    def _spans(self, layout: _Layout, stride: str, earlier: Collection[str]) -> Iterator[Poly]:
        """What one step of the stride has to clear, in its own units."""
        span = (self._upper(layout, layout.rest) or Poly()) + layout.reach.width
        for axis in layout.axes:
            if axis.stride == stride:
                exact = span.divided_by(Poly.of(axis.size))
                yield exact or Poly.of(ceiling(span.expr(), as_expr(axis.size)))
            elif axis.stride in earlier and (last := self._upper(layout, axis.place)) is not None:
                span = (last + 1) * _name(axis.stride) * axis.size

    def _upper(self, layout: _Layout, poly: Poly) -> Poly | None:
        return self._bounds.upper(poly, layout.reach.facts)

    def _spaces(self, address: Poly, name: str) -> bool:
        """Whether it is added or steps along an axis, and is not one factor of a size."""
        factor = _factor(address, name)
        is_alone = any(each.constant for each in self._bounds.split(factor).values())
        return is_alone and _name(name) not in factor.atoms and (factor.constant or 1) > 0

    def _layout(self, reach: Reach, address: Poly, names: Collection[str]) -> _Layout:
        axes, offsets, rest = [], {}, address
        for name in (each for each in self._bounds.scalars if each in names and _name(each) in address.atoms):
            factor = _factor(address, name)
            rest -= factor * _name(name)
            size = math.gcd(*(each for _, each in factor.terms)) or 1
            if any(self._bounds.split(factor)):
                axes.append(_Axis(name, size, factor.divided_by(Poly.of(size)) or factor))
            else:
                offsets[name] = size
        axes.sort(key=lambda axis: self._slowness(axis.place, reach))
        return _Layout(reach, tuple(axes), offsets, rest - self._bounds.split(rest).get((), Poly()))

    def _slowness(self, place: Poly, reach: Reach) -> float:
        """The next thread may change it, or a loop, or only later threads. One that never does starts a row."""
        counters = [span.name.id for loop in reversed(reach.access.loops) if (span := counted(loop))]
        ids = [f"{kind}.{dim}" for dim in range(3) for kind in (Thread.LOCAL, Thread.GROUP)]
        sizes = [f"{kind}.{dim}" for dim in range(3) for kind in (Thread.LOCAL_SIZE, Thread.GROUP_COUNT)]
        start = dict.fromkeys([*place.names, *ids], 0) | dict.fromkeys([*self._bounds.scalars, *sizes], _SAMPLE)
        if (first := try_evaluate(expr := place.expr(), start)) is None:
            return len(counters) * len(_LEAPS) + 0.5  # from a buffer, so most likely a row's number
        moves = [{ids[0]: 1}, *({name: leap} for name in (*counters, *ids) for leap in _LEAPS)]
        return next((at for at, move in enumerate(moves) if try_evaluate(expr, start | move) != first), -1)


def _name(name: str) -> Name:
    return Name(name, of=INT)


def _factor(address: Poly, name: str) -> Poly:
    """What it is multiplied by. It may also help to find an index in another buffer."""
    own = Poly(frozenset(term for term in address.terms if _name(name) in term[0]))
    return own.divided_by(Poly.of(_name(name))) or Poly()


def _computed_from(atoms: Iterable[Expr]) -> set[str]:
    """Not counting the names that only say where a value is read."""
    return names_in(transform(each, lambda e: as_expr(0) if isinstance(e, Index) else None) for each in atoms)


def _is_product(poly: Poly) -> bool:
    return any(all(atom in monomial for monomial, _ in poly.terms) for atom in poly.atoms if isinstance(atom, Name))


def _undivided(address: Poly) -> Poly:
    """`4 * (i * stride / 4)`, from an index in floats and a stride in bytes, as `i * stride`."""
    total = Poly()
    for monomial, factor in address.terms:
        term = Poly.of(1)
        for atom in monomial:
            is_quotient = isinstance(atom, Binary) and atom.op == "/" and _is_product(Poly.of(atom.left))
            divisor = Poly.of(atom.right).constant if isinstance(atom, Binary) and is_quotient else None
            if isinstance(atom, Binary) and divisor and factor == divisor:
                term, factor = term * atom.left, 1
            else:
                term *= atom
        total += term * factor
    return total
