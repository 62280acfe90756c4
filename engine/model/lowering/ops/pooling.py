"""Maxima and means over windows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from modelblaster.engine.model.lowering.index import Axis, Dim, Index, Point
from modelblaster.engine.model.lowering.ops.reductions import as_type, reduced
from modelblaster.engine.model.lowering.ops.shapes import reshaped
from modelblaster.engine.model.lowering.ops.table import Site, lowers, per_dim
from modelblaster.engine.model.lowering.terms import Fold, Kind, Term, constant, guarded, identity, is_float
from modelblaster.engine.model.lowering.values import Read, UnsupportedError, Value, point_of

_LARGEST_WINDOW = 128  # one that covers a whole plane and is larger than this is a row


def _windows(site: Site, x: Value, sizes: Sequence[int], element: Callable[..., Term], hint: str) -> Value:
    """`element` is given a function that folds a term over the window, the outputs' point and the window's."""
    if not is_float(x.dtype):
        raise UnsupportedError("it is generated only for floating point")
    over = [Axis("k" + name, size, is_fixed=True) for name, size in zip("dhw"[-len(sizes) :], sizes, strict=True)]
    axes = tuple(axis for axis in over if axis.extent > 1)

    def fold(op: str, body: Term) -> Term:
        return Fold(body.dtype, op, axes, body, Kind.WINDOW, value, Index()) if axes else body

    def formula(read: Read, point: Point) -> Term:
        return element(
            lambda places: read(x, (*point[: -len(sizes)], *places)), fold, point[-len(sizes) :], point_of(over)
        )

    value = Value(site.result.shape, x.dtype, (x,), formula, hint=hint)
    return value


def _sliding(site: Site, x: Value, rank: int, *settings: Any) -> tuple[Sequence[int], Callable[..., list[Dim]]]:
    """A window's size, and where each of its elements is. What windows share is worked out only once."""
    sizes, strides, paddings, dilations = (per_dim(each or settings[0], rank) for each in settings)
    if any(stride < size for stride, size in zip(strides, sizes, strict=True)):
        site.memory.hold(x)
    elif any(paddings) or any(
        n * s > m for n, s, m in zip(site.result.shape[::-1], strides[::-1], x.shape[::-1], strict=False)
    ):
        site.memory.without_folds(x)

    def places(outputs: Point, taps: Point) -> list[Dim]:
        every = zip(x.shape[-rank:], outputs, taps, strides, dilations, paddings, strict=True)
        return [Dim(extent, o * stride + k * dilation - padding) for extent, o, k, stride, dilation, padding in every]

    return sizes, places


def _max_pool(
    rank: int, site: Site, x: Value, size: Any, stride: Any, padding: Any, dilation: Any, *_: Any
) -> list[Value]:
    if any(site.used[1:]):
        raise UnsupportedError("the places of the maxima are used")
    sizes, places = _sliding(site, x, rank, size, stride, per_dim(padding, rank), dilation)

    def element(at: Callable[..., Term], fold: Callable[..., Term], outputs: Point, taps: Point) -> Term:
        dims = places(outputs, taps)
        value = at(each.place for each in dims)
        return fold("max", guarded(dims, value, identity("max", value.dtype)))

    return [_windows(site, x, sizes, element, "peak")]


def _mean_pool(rank: int, site: Site, x: Value, size: Any, stride: Any, padding: Any, *settings: Any) -> Value:
    _ceil, counts_padding, divisor = settings
    margins = per_dim(padding, rank)
    if per_dim(size, rank) == x.shape[-rank:] and not (any(margins) or divisor):
        return _adaptive("mean", rank, site, x)[0]
    sizes, places = _sliding(site, x, rank, size, stride, margins, 1)

    def element(at: Callable[..., Term], fold: Callable[..., Term], outputs: Point, taps: Point) -> Term:
        dims = places(outputs, taps)
        value = at(each.place for each in dims)
        counted = [Dim(d.extent + 2 * m, d.place + m) for d, m in zip(dims, margins, strict=True)]
        one = guarded(counted if counts_padding else dims, constant(1, value.dtype), 0)
        return fold("sum", guarded(dims, value, 0)) / (divisor or (fold("sum", one) if one.parts else math.prod(sizes)))

    return _windows(site, x, sizes, element, "sum")


def _adaptive(op: str, rank: int, site: Site, x: Value, *_: Any) -> list[Value]:
    if any(site.used[1:]):
        raise UnsupportedError("the places of the maxima are used")
    old, new = x.shape[-rank:], site.result.shape[-rank:]
    sizes = [max(-(-(o + 1) * m // n) - o * m // n for o in range(n)) for m, n in zip(old, new, strict=True)]
    is_even = all(m % n == 0 for m, n in zip(old, new, strict=True))
    if is_even and (math.prod(new) == 1 or math.prod(sizes) > _LARGEST_WINDOW):
        tiles = reshaped(x, [*x.shape[:-rank], *(extent for pair in zip(new, sizes, strict=True) for extent in pair)])
        result = reduced(site.memory, op, tiles, range(x.rank - rank + 1, tiles.rank, 2))
        return [reshaped(as_type(result, x.dtype), site.result.shape)]

    def element(at: Callable[..., Term], fold: Callable[..., Term], outputs: Point, taps: Point) -> Term:
        every = list(zip(outputs, taps, old, new, strict=True))
        places = [o * m // n + k for o, k, m, n in every]
        # A window takes each element that starts before the output's share of the length ends.
        ends = [Dim(2 * m * n, (o + 1) * m - 1 - place * n) for (o, _, m, n), place in zip(every, places, strict=True)]
        value, ends = at(places), [] if is_even else ends
        if op == "max":
            return fold(op, guarded(ends, value, identity(op, value.dtype)))
        count = math.prod(sizes) if is_even else fold("sum", guarded(ends, constant(1, value.dtype), 0))
        return fold("sum", guarded(ends, value, 0)) / count

    return [_windows(site, x if is_even else site.memory.hold(x), sizes, element, op)]


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    lowers(f"avg_pool{_rank}d")(partial(_mean_pool, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d")(partial(_adaptive, "mean", _rank))
    lowers(f"adaptive_max_pool{_rank}d")(partial(_adaptive, "max", _rank))
