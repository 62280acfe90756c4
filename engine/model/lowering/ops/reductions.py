"""Sums, extremes, moments and scans along dimensions. A long or scattered one is done in two stages."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from modelblaster.engine.model.lowering.index import Axis, Index, Point
from modelblaster.engine.model.lowering.loops import by_stride, runs
from modelblaster.engine.model.lowering.memory import Memory
from modelblaster.engine.model.lowering.ops.pointwise import elementwise
from modelblaster.engine.model.lowering.ops.shapes import permuted, reshaped, with_dim
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Fold, Kind, Term, apply, cast, is_float, select
from modelblaster.engine.model.lowering.values import Read, Reader, UnsupportedError, Value, point_of, working_type

Dims = Sequence[int]

LONGEST_ROW = 65536  # one accumulator loses digits beyond this, and a GPU's registers cannot hold the row
SHORTEST_PART = 64
FEW = 32  # elements that are not worth a second kernel
# The threads, or groups of them, that keep a GPU busy: where they lie across a row, and where they lie along it.
_BUSY = {True: 1 << 16, False: 1 << 10}


def dims_of(x: Value, dims: Dims | int | None) -> tuple[int, ...]:
    """No dimensions stand for all."""
    listed = (dims,) if isinstance(dims, int) else dims or range(x.rank)
    return tuple(sorted({dim % x.rank for dim in listed} if x.rank else ()))


def folded(op: str, x: Value, dims: Dims, hint: str = "") -> Value:
    """In one pass. The dimensions stay, with one element."""
    over = {dim: Axis("k", x.shape[dim]) for dim in dims if x.shape[dim] > 1}
    dtype = "int64" if op.startswith("arg") else x.dtype

    def formula(read: Read, point: Point) -> Term:
        body = read(x, tuple(Index.of(over[dim]) if dim in over else index for dim, index in enumerate(point)))
        if not over:
            return cast(0, dtype) if op.startswith("arg") else body
        position = Index.of(next(iter(over.values()))) if op.startswith("arg") else Index()
        return Fold(working_type(dtype), op, (*by_stride(body, [*over.values()]),), body, Kind.ROW, value, position)

    shape = tuple(1 if dim in dims else extent for dim, extent in enumerate(x.shape))
    value = Value(shape, dtype, (x,), formula, hint=hint or op)
    return value


class _Stages(NamedTuple):
    tensor: Value  # perhaps reshaped
    first: Dims
    second: Dims
    is_across: bool  # neighbours in memory belong to different results


def _stages(memory: Memory, x: Value, dims: Dims) -> _Stages | None:
    if memory.term(x).folds:
        memory.settle(folded("sum", x, dims))  # what cannot be inside this loop is stored, before its layout is asked
    axes = x.axes()
    varying = [axes[dim] for dim in dims if x.shape[dim] > 1]
    if math.prod(axis.extent for axis in varying) <= FEW:
        return None
    term = Reader(memory.homes).read(x, point_of(axes))
    run = max(runs(term, varying), key=lambda each: min(math.prod(axis.extent for axis in each), FEW + 1))
    first = [axes.index(axis) for axis in run]
    length = math.prod(x.shape[dim] for dim in first)
    is_across = by_stride(term, [axis for axis in axes if axis.extent > 1])[-1] not in run
    idle = _BUSY[is_across] * length // x.size if memory.is_gpu and x.size > LONGEST_ROW else 1
    parts = max(4 * length // LONGEST_ROW if length > LONGEST_ROW else 1, min(idle, length // SHORTEST_PART // 4))
    divisors = [n for n in range(parts, min(8 * parts, length // SHORTEST_PART)) if length % n == 0]
    parts = min(divisors, key=lambda n: n > 1 and length // n % 4 != 0, default=1)  # whole vectors, if it can
    rest = [dim for dim in range(x.rank) if dim not in first]
    if parts == 1:
        return _Stages(x, first, [dim for dim in dims if dim in rest], is_across) if len(first) < len(varying) else None
    split = reshaped(permuted(x, [*rest, *first]), [*(x.shape[dim] for dim in rest), parts, length // parts])
    return _Stages(split, [len(rest) + 1], [*(at for at, dim in enumerate(rest) if dim in dims), len(rest)], is_across)


def _kept(x: Value, dims: Dims) -> list[int]:
    return [1 if dim in dims else extent for dim, extent in enumerate(x.shape)]


def _widened(x: Value) -> Value:
    """Partial results are not rounded to a narrow type."""
    return x if working_type(x.dtype) == x.dtype else elementwise(lambda term: term, x, dtype=working_type(x.dtype))


def _stored(memory: Memory, parts: Value, stages: _Stages) -> Value:
    """Laid out so that the second stage runs through its dimensions in one loop."""
    rest = [dim for dim in range(parts.rank) if dim not in stages.second]
    memory.store(parts, [*stages.second, *rest] if stages.is_across else [*rest, *stages.second])
    return parts


def reduced(memory: Memory, op: str, x: Value, dims: Dims, hint: str = "") -> Value:
    if (stages := _stages(memory, x := _widened(x), dims)) is None:
        return folded(op, x, dims, hint)
    parts = _stored(memory, folded(op, stages.tensor, stages.first), stages)
    return reshaped(folded(op, parts, stages.second, hint), _kept(x, dims))


def exponentials(memory: Memory, x: Value, dims: Dims) -> tuple[Value, Value]:
    """The maximum, and the sum of the exponentials of the distance from it."""

    def summed(x: Value, peak: Value, dims: Dims, weight: Value | int = 1) -> Value:
        return folded("sum", elementwise(lambda a, top, w: apply("exp", a - top) * w, x, peak, weight), dims)

    if (stages := _stages(memory, x := _widened(x), dims)) is None:
        peak = folded("max", x, dims, "peak")
        return peak, summed(x, peak, dims)
    peaks = _stored(memory, folded("max", stages.tensor, stages.first, "peak"), stages)
    finite = elementwise(lambda top: select(apply("==", top, -math.inf), 0, top), peaks)  # a part may be all masked
    totals = _stored(memory, summed(stages.tensor, finite, stages.first), stages)
    peak = folded("max", peaks, stages.second, "peak")
    return reshaped(peak, _kept(x, dims)), reshaped(summed(peaks, peak, stages.second, totals), _kept(x, dims))


def moments(memory: Memory, x: Value, dims: Dims) -> tuple[Value, Value]:
    """The mean, and the mean square of the distance from it."""

    def spread(x: Value, dims: Dims, within: Value | int = 0) -> tuple[Value, Value]:
        mean = folded("mean", x, dims)
        squares = elementwise(lambda a, m, inner: (a - m) * (a - m) + inner, x, mean, within)
        return mean, folded("mean", squares, dims, "variance")

    if (stages := _stages(memory, x := _widened(x), dims)) is None:
        return spread(x, dims)
    means, variances = (_stored(memory, each, stages) for each in spread(stages.tensor, stages.first))
    mean, variance = spread(means, stages.second, variances)
    return reshaped(mean, _kept(x, dims)), reshaped(variance, _kept(x, dims))


def as_type(x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else elementwise(lambda term: term, x, dtype=dtype, within=x.dtype, hint=x.hint)


def _result(site: Site, x: Value) -> Value:
    return reshaped(as_type(x, site.result.dtype), site.result.shape)


def _reduce(op: str, site: Site, x: Value, dims: Dims | int | None = None, *_: Any) -> Value:
    x = as_type(x, working_type(site.result.dtype))
    return _result(site, reduced(site.memory, op, x, dims_of(x, dims)))


def _reduce_all(op: str, site: Site, x: Value, *_: Any) -> Value:
    return _reduce(op, site, x)


def _count(site: Site, x: Value, dims: Dims | int | None = None, *_: Any) -> Value:
    flags = as_type(as_type(x, "bool"), "int32")
    return _result(site, reduced(site.memory, "max", flags, dims_of(x, dims), "any"))


def _find(op: str, site: Site, x: Value, dim: int | None, *_: Any) -> Value:
    x, dim = (reshaped(x, [x.size]), 0) if dim is None or not x.rank else (x, dim % x.rank)
    return reshaped(folded(op, _widened(x), [dim], "where"), site.result.shape)


def _extreme(op: str, site: Site, x: Value, dim: int, *_: Any) -> tuple[Value, Value]:
    found = as_type(reduced(site.memory, op, x, dims_of(x, dim)), x.dtype)
    return reshaped(found, site.result.shape), _find("arg" + op, site, x, dim)


@lowers("var.correction", "var_mean.correction")
def _variance(site: Site, x: Value, dims: Dims | None, correction: float | None, *_: Any) -> list[Value]:
    mean, variance = moments(site.memory, x, dims_of(x, dims))
    count = x.size // mean.size
    if (freedom := count - (1 if correction is None else correction)) <= 0:
        raise UnsupportedError("it has no degree of freedom")
    unbiased = elementwise(lambda term: term * (count / freedom), variance, hint="variance")
    return [_result(site, each) for each in (unbiased, mean)[: len(site.used)]]


@lowers("linalg_vector_norm")
def _norm(site: Site, x: Value, order: float, dims: Dims | None, *_: Any) -> Value:
    def size(term: Term) -> Term:
        magnitude = apply("fabs", term)
        cheap: dict[float, Term] = {2: term * term, 0: cast(apply("!=", term, 0), term.dtype), 1: magnitude}
        return magnitude if math.isinf(order) else cheap.get(order) or apply("pow", magnitude, order)

    def root(term: Term) -> Term:
        return (
            apply("sqrt", term)
            if order == 2
            else term
            if op != "sum" or order in (0, 1)
            else apply("pow", term, 1 / order)
        )

    op = "sum" if math.isfinite(order) else "max" if order > 0 else "min"
    sizes = elementwise(size, x, dtype=working_type(site.result.dtype))
    return _result(site, elementwise(root, reduced(site.memory, op, sizes, dims_of(x, dims)), hint="norm"))


@lowers("dist")
def _distance(site: Site, x: Value, y: Value, order: float) -> Value:
    return _norm(site, _difference(site, x, y), order, None)


@lowers("_cdist_forward")
def _distances(site: Site, x: Value, y: Value, order: float, *_: Any) -> Value:
    """From each row of `x` to each of `y`."""
    rows = reshaped(site.memory.hold(x), [*x.shape[:-1], 1, x.shape[-1]])
    columns = reshaped(site.memory.hold(y), [*y.shape[:-2], 1, *y.shape[-2:]])
    return _norm(site, _difference(site, rows, columns), order, [-1])


def _difference(site: Site, x: Value, y: Value) -> Value:
    return elementwise(lambda a, b: a - b, x, y, dtype=working_type(site.result.dtype))


def _scan(op: str, site: Site, x: Value, dim: int, *_: Any) -> Value:
    x = as_type(site.memory.without_folds(x), site.result.dtype)
    if not x.rank or x.shape[dim] == 1:
        return site.memory.copy(x)
    if not is_float(x.dtype) and working_type(x.dtype) != x.dtype:
        raise UnsupportedError(f"arithmetic in {x.dtype} is not generated")
    axis, dim = Axis("k", x.shape[dim]), dim % x.rank

    def formula(read: Read, point: Point) -> Term:
        body = read(x, with_dim(point, dim, Index.of(axis)))
        return Fold(body.dtype, op, (axis,), body, Kind.SCAN, value, point[dim])

    value = Value(x.shape, x.dtype, (x,), formula, hint="running")
    site.memory.store(value)
    return value


for _op, _names in {
    "sum": "sum.dim_IntList",
    "mean": "mean.dim",
    "prod": "prod.dim_int",
    "max": "amax",
    "min": "amin",
}.items():
    lowers(_names)(partial(_reduce, _op))
    lowers(f"{_op}.default")(partial(_reduce_all, _op))
for _op in ("max", "min"):
    lowers(f"{_op}.dim")(partial(_extreme, _op))
    lowers(f"arg{_op}")(partial(_find, f"arg{_op}"))
for _op in ("sum", "prod"):
    lowers(f"cum{_op}")(partial(_scan, _op))
lowers("any")(_count)
