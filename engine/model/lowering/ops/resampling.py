"""`interpolate`, by the nearest element or linearly."""

from collections.abc import Sequence
from typing import Any

from modelblaster.engine.model.lowering.index import Index, Lookup, Point
from modelblaster.engine.model.lowering.ops.shapes import rearranged, with_dim
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Position, Term, apply, cast, is_float
from modelblaster.engine.model.lowering.values import Read, UnsupportedError, Value, working_type


def _steps(site: Site, x: Value, scales: Sequence[float] | None) -> list[float]:
    """How far the input moves for each output, along each dimension after the channels."""
    sizes = zip(x.shape[2:], site.result.shape[2:], strict=True)
    return [1 / each for each in scales] if scales else [old / new for old, new in sizes]


def _within(place: Term, extent: int) -> Term:
    return apply("min", cast(place, "int32"), extent - 1)


@lowers("upsample_nearest1d.vec", "upsample_nearest2d.vec", "upsample_nearest3d.vec")
def _nearest(site: Site, x: Value, _size: Any, scales: Sequence[float] | None) -> Value:
    steps = _steps(site, x, scales)

    def place(index: Index, old: int, new: int, step: float) -> Index:
        if new % old == 0 and step == old / new:
            return index // (new // old)
        return Index.of(Lookup(_within(cast(Position("int64", index), "float32") * step, old)))

    def where(point: Point) -> list[Index]:
        return [*point[:2], *map(place, point[2:], x.shape[2:], site.result.shape[2:], steps)]

    return rearranged(site.memory.hold(x), site.result.shape, where)


@lowers("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def _linear(site: Site, x: Value, _size: Any, aligns_corners: bool, scales: Sequence[float] | None) -> Value:
    if not is_float(x.dtype):
        raise UnsupportedError("it is generated only for floating point")
    steps, real = _steps(site, x, scales), working_type(x.dtype)

    def blended(read: Read, point: Point, dim: int) -> Term:
        if dim == x.rank:
            return read(x, point)
        old, new, at = x.shape[dim], site.result.shape[dim], cast(Position("int64", point[dim]), real)
        if old == new:
            return blended(read, point, dim + 1)
        if aligns_corners:
            place = at * ((old - 1) / max(new - 1, 1))
        else:
            place = apply("fmax", (at + 0.5) * steps[dim - 2] - 0.5, 0)
        first = _within(place, old)
        ends = (with_dim(point, dim, Index.of(Lookup(each))) for each in (first, _within(first + 1, old)))
        low, high = (blended(read, each, dim + 1) for each in ends)
        share = place - cast(first, real)
        return (1 - share) * low + share * high

    return Value(site.result.shape, x.dtype, (site.memory.hold(x),), lambda read, point: blended(read, point, 2))
