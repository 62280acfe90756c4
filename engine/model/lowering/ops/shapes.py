"""Operations that only rearrange elements, or add to a tensor's edges."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from modelblaster.engine.model.graph import Shape
from modelblaster.engine.model.lowering.index import Dim, Index, Point, flat_index, unflattened
from modelblaster.engine.model.lowering.ops.pointwise import broadcast, choose, convert, elementwise
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Term, guarded
from modelblaster.engine.model.lowering.values import Read, UnsupportedError, Value


def rearranged(x: Value, shape: Sequence[int], where: Callable[[Point], Sequence[Index]]) -> Value:
    def formula(read: Read, point: Point) -> Term:
        return read(x, tuple(where(point)))

    return Value(tuple(shape), x.dtype, (x,), formula, is_view=True, hint=x.hint)


def with_dim(items: Sequence[Any], dim: int, item: Any) -> tuple[Any, ...]:
    return (*items[:dim], item, *items[dim + 1 :])


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    """Dimensions are taken apart only within the groups that the two shapes have in common."""
    ends = sorted({1, *accumulate(x.shape, mul)} & {1, *accumulate(shape, mul)})

    def where(point: Point) -> list[Index]:
        found = [Index()] * x.rank
        for old, new in zip(_groups(x.shape, ends), _groups(shape, ends), strict=True):
            flat = flat_index([shape[dim] for dim in new], (point[dim] for dim in new))
            for dim, index in zip(old, unflattened([x.shape[dim] for dim in old], flat), strict=True):
                found[dim] = index
        return found

    return x if tuple(shape) == x.shape else rearranged(x, shape, where)


def _groups(shape: Sequence[int], ends: Sequence[int]) -> list[list[int]]:
    sizes = list(accumulate(shape, mul))
    varying = [dim for dim, extent in enumerate(shape) if extent > 1]
    return [[dim for dim in varying if low < sizes[dim] <= high] for low, high in pairwise(ends)]


def permuted(x: Value, order: Sequence[int]) -> Value:
    dims = [dim % x.rank for dim in order]
    return rearranged(x, [x.shape[dim] for dim in dims], lambda at: [at[dims.index(dim)] for dim in range(x.rank)])


def sliced(x: Value, dim: int, start: int, length: int, step: int = 1) -> Value:
    return rearranged(x, with_dim(x.shape, dim, length), lambda at: with_dim(at, dim, at[dim] * step + start))


def padded(x: Value, before: Sequence[int], shape: Shape, fill: float) -> Value:
    def formula(read: Read, point: Point) -> Term:
        inner = tuple(index - margin for index, margin in zip(point, before, strict=True))
        return guarded(map(Dim, x.shape, inner), read(x, inner), fill)

    return Value(shape, x.dtype, (x,), formula, hint=x.hint)


@lowers(
    "view.default", "_unsafe_view", "reshape", "squeeze", "unsqueeze", "alias", "clone", "detach", "lift_fresh_copy"
)
def _reshape(site: Site, x: Value, *_: Any) -> Value:
    return site.memory.copy(x) if site.result.shape == x.shape else reshaped(x, site.result.shape)


@lowers("permute")
def _permute(site: Site, x: Value, order: Sequence[int]) -> Value:
    return permuted(x, order)


@lowers("expand")
def _expand(site: Site, x: Value, *_: Any) -> Value:
    return rearranged(x, site.result.shape, lambda point: broadcast(point, x.shape))


@lowers("copy.default")
def _copy(site: Site, _old: Value, x: Value, *_: Any) -> Value:
    return _expand(site, x if x.dtype == site.result.dtype else convert(site, x))


@lowers("slice.Tensor")
def _slice(site: Site, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    taken = range(x.shape[dim])[start:end:step]
    return sliced(x, dim % x.rank, taken.start, len(taken), step)


@lowers("select.int")
def _select(site: Site, x: Value, dim: int, at: int) -> Value:
    return reshaped(sliced(x, dim % x.rank, at % x.shape[dim], 1), site.result.shape)


@lowers("split_with_sizes")
def _split(site: Site, x: Value, lengths: Sequence[int], dim: int) -> list[Value]:
    starts = accumulate((0, *lengths))
    return [sliced(x, dim % x.rank, start, length) for start, length in zip(starts, lengths, strict=False)]


@lowers("flip")
def _flip(site: Site, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.rank else ():
        x = sliced(x, dim % x.rank, x.shape[dim] - 1, x.shape[dim], -1)
    return site.memory.copy(x)


@lowers("repeat")
def _repeat(site: Site, x: Value, _times: Any) -> Value:
    return rearranged(
        x, site.result.shape, lambda at: [i % n for i, n in zip(at[len(at) - x.rank :], x.shape, strict=True)]
    )


@lowers("diagonal")
def _diagonal(site: Site, x: Value, offset: int, first: int, second: int) -> Value:
    def where(point: Point) -> list[Index]:
        others = iter(point)
        on = {first % x.rank: point[-1] + max(-offset, 0), second % x.rank: point[-1] + max(offset, 0)}
        return [on[dim] if dim in on else next(others) for dim in range(x.rank)]

    return rearranged(x, site.result.shape, where)


@lowers("unfold")
def _unfold(site: Site, x: Value, dim: int, _size: int, step: int) -> Value:
    dim %= max(x.rank, 1)
    return rearranged(x, site.result.shape, lambda at: with_dim(at[:-1], dim, at[dim] * step + at[-1])[: x.rank])


@lowers("as_strided")
def _as_strided(site: Site, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Value:
    """The graph does not say how `x` lies in memory. If that is not in order, the check of the model fails."""
    if (offset or 0) + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)) >= x.size:
        raise UnsupportedError("it reaches outside its operand")
    flat = reshaped(x, [x.size])
    return rearranged(flat, shape, lambda at: [sum(map(Index.__mul__, at, strides), Index.of(offset or 0))])


@lowers("constant_pad_nd")
def _pad(site: Site, x: Value, margins: Sequence[int], fill: float) -> Value:
    before = [0] * (x.rank - len(margins) // 2) + list(margins[::2][::-1])
    return padded(site.memory.without_folds(x), before, site.result.shape, fill)


@lowers("slice_scatter")
def _overwrite(site: Site, x: Value, part: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    if part.dtype != x.dtype:
        raise UnsupportedError("an assignment of another type is not generated")
    dim, first = dim % x.rank, range(x.shape[dim])[start:end].start

    def formula(read: Read, point: Point) -> Term:
        place = point[dim] - first
        bounds = Dim(part.shape[dim] * step, place), Dim(1, place % step)
        return guarded(bounds, read(part, with_dim(point, dim, place // step)), read(x, point))

    return Value(x.shape, x.dtype, tuple(map(site.memory.without_folds, (x, part))), formula)


@lowers("select_scatter")
def _overwrite_one(site: Site, x: Value, part: Value, dim: int, at: int) -> Value:
    at %= x.shape[dim]
    return _overwrite(site, x, reshaped(part, with_dim(x.shape, dim % x.rank, 1)), dim, at, at + 1, 1)


@lowers("index_put")
def _overwrite_masked(site: Site, x: Value, lists: Sequence[Value | None], new: Value, accumulates: bool) -> Value:
    *before, mask = lists
    if accumulates or any(before) or not mask or mask.dtype != "bool" or new.size > 1:
        raise UnsupportedError("it is generated only for one number where a mask is true")
    return choose(site, reshaped(mask, mask.shape + (1,) * (x.rank - len(before) - mask.rank)), reshaped(new, ()), x)


@lowers("cat")
def _concatenate(site: Site, pieces: Sequence[Value], dim: int) -> Value:
    """Each piece is computed straight into its place. A list that only grows takes what it was as one piece."""
    memory, dim, result = site.memory, dim % len(site.result.shape), site.result
    given = tuple(each for each in pieces if each.size)
    known = next((n for n in range(len(given) - 1, 1, -1) if (dim, given[:n]) in memory.joined), 0)
    pieces = (memory.joined[dim, given[:known]], *given[known:]) if known else given
    converted = (x if x.dtype == result.dtype else elementwise(lambda t: t, x, dtype=result.dtype) for x in pieces)
    copies = tuple(map(memory.copy, converted))
    whole = memory.joined[dim, given] = Value(result.shape, result.dtype, copies)
    home = memory.place(whole, order=None if site.is_kept else memory.natural_order(max(copies, key=lambda x: x.size)))
    for copy, start in zip(copies, accumulate((0, *(each.shape[dim] for each in copies))), strict=False):
        memory.settle(copy)
        memory.homes[copy] = replace(home, corner=with_dim(home.corner, dim, start))
    return whole
