"""Makes a kernel's extents into parameters, so that layers share it and the verifier can try it at other sizes.

Each dimension of a buffer grows with the axes that index it. So the kernel stays inside its buffers at any size.
"""

from dataclasses import dataclass, field

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.model.lowering.index import Axis, Dim, Index
from modelblaster.engine.model.lowering.loops import Loops
from modelblaster.engine.model.lowering.terms import Guarded, Load


@dataclass(frozen=True)
class Level:
    """A dimension, in terms of the parameters."""

    extent: Poly
    place: Index
    skip: Poly = field(default_factory=Poly)  # added to `place`


class Sizes:
    def __init__(self, loops: Loops, code: Builder) -> None:
        self.values: dict[Name, int] = {}
        self._code = code
        self._accesses = [*loops.loads, *(target for target, _ in loops.stores)]
        self._margins: dict[tuple[str, int, int], tuple[Poly, Poly]] = {}
        guards = [dim for term in loops.terms if isinstance(term, Guarded) for dim in term.bounds]
        places = [dim.place for dim in (*guards, *(dim for load in self._accesses for dim in load.dims))]
        literal = {axis for index in places if not index.is_affine for axis in _own_axes(index)}
        literal |= {atom for index in places for atom, factor in index.steps if factor < 0 and isinstance(atom, Axis)}
        self._extents: dict[Axis, Poly] = {}
        for axis in dict.fromkeys([*loops.axes, *(axis for fold in loops.folds for axis in fold.over)]):
            is_literal = axis.is_fixed or axis in literal
            self._extents[axis] = (
                Poly.of(axis.extent) if is_literal else self._parameter(axis.name.upper(), axis.extent)
            )
        self._levels = {load: self._levels_of(load) for load in self._accesses}
        self.grown = {self.grown_extent(dim): dim.place for dim in guards} | {
            level.extent: level.place for levels in self._levels.values() for level in levels[1:]
        }

    def extent(self, axis: Axis) -> Poly:
        return self._extents[axis]

    def levels(self, load: Load) -> list[Level]:
        return self._levels[load]

    def elements(self, load: Load) -> Poly:
        total = Poly.of(1)
        for level in self.levels(load):
            total *= level.extent
        return total

    def grown_extent(self, dim: Dim) -> Poly:
        total = Poly.of(dim.extent)
        for atom, factor in dim.place.steps:
            if isinstance(atom, Axis):
                total += (self.extent(atom) - atom.extent) * factor
        return total

    def _parameter(self, wanted: str, value: int) -> Poly:
        self.values[name := self._code.name(wanted)] = value
        return Poly.of(name)

    def _levels_of(self, load: Load) -> list[Level]:
        levels = []
        for at, dim in enumerate(load.dims):
            dim, inner = _peeled(dim)
            if self._is_box(load, at, dim):
                levels.append(self._box(load.storage, at, dim))
            elif dim.extent > 1 or dim.place != Index():
                levels.append(Level(self.grown_extent(dim), dim.place))
            levels += (Level(self.extent(axis), Index.of(axis)) for axis in inner)
        return levels

    def _is_box(self, load: Load, at: int, dim: Dim) -> bool:
        """Whether the kernel takes one run of a longer dimension, such as a time step or a concatenation's piece."""
        low, high = dim.place.bounds
        is_run = dim.place.is_affine and [factor for _, factor in dim.place.steps] in ([], [1])
        others = (each for each in self._accesses if each.storage == load.storage)
        is_only = all(each.dims[at : at + 1] == load.dims[at : at + 1] for each in others)
        return is_run and is_only and low >= 0 and high < dim.extent and high - low + 1 < dim.extent

    def _box(self, storage: str, at: int, dim: Dim) -> Level:
        low, high = dim.place.bounds
        if (key := (storage, at, low)) not in self._margins:
            self._margins[key] = self._parameter("before", low), self._parameter("after", dim.extent - 1 - high)
        before, after = self._margins[key]
        return Level(before + self.grown_extent(Dim(high - low + 1, dim.place)) + after, dim.place - low, before)


def _own_axes(index: Index) -> list[Axis]:
    return [atom for atom in index.atoms if isinstance(atom, Axis)]


def _peeled(dim: Dim) -> tuple[Dim, list[Axis]]:
    """Less the axes that count through its innermost parts, which are dimensions in their own right."""
    inner: list[Axis] = []
    while dim.place.is_affine and dim.place.steps and 0 <= dim.place.bounds[0] <= dim.place.bounds[1] < dim.extent:
        *others, (axis, step) = dim.place.steps
        assert isinstance(axis, Axis)
        if step != 1 or any(each % axis.extent for each in (dim.extent, dim.place.offset, *(k for _, k in others))):
            break
        if not others and dim.extent > axis.extent:
            break
        dim, inner = Dim(dim.extent // axis.extent, dim.place // axis.extent), [axis, *inner]
    return dim, inner
