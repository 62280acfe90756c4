"""Matrix products and convolutions. Their operands are in memory, as each element is read many times."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from modelblaster.engine.model.lowering.index import Axis, Dim, Index, Point
from modelblaster.engine.model.lowering.memory import Memory
from modelblaster.engine.model.lowering.ops.pointwise import elementwise
from modelblaster.engine.model.lowering.ops.shapes import padded, permuted, reshaped, sliced, with_dim
from modelblaster.engine.model.lowering.ops.table import Site, lowers, per_dim
from modelblaster.engine.model.lowering.terms import Fold, Kind, Term, guarded
from modelblaster.engine.model.lowering.values import Read, Value, point_of


def _summed(
    shape: Sequence[int],
    operands: tuple[Value, Value],
    over: Sequence[Axis],
    step: Callable[..., Term],
    letters: str = "",
) -> Value:
    def formula(read: Read, point: Point) -> Term:
        body, axes = step(read, point, point_of(over)), tuple(axis for axis in over if axis.extent > 1)
        return Fold(body.dtype, "sum", axes, body, Kind.PRODUCT, value, Index()) if axes else body

    value = Value(tuple(shape), operands[0].dtype, operands, formula, letters=letters)
    return value


@lowers("mm.default", "bmm.default")
def _product(site: Site, a: Value, b: Value) -> Value:
    def step(read: Read, point: Point, k: Point) -> Term:
        return read(a, (*point[:-1], *k)) * read(b, (*point[:-2], *k, point[-1]))

    return _summed(site.result.shape, (site.memory.hold(a), site.memory.hold(b)), [Axis("k", a.shape[-1])], step)


@lowers("addmm.default", "baddbmm.default")
def _product_plus(site: Site, bias: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    return elementwise(lambda p, c: p * alpha + (c * beta if beta else 0), _product(site, a, b), bias)


@dataclass(frozen=True)
class _Slide:
    """Along one dimension, output `o` and tap `k` read the input at `o * stride + k * dilation - padding`."""

    outputs: int
    taps: int
    stride: int
    dilation: int
    padding: int


def _taps(slides: Sequence[_Slide]) -> list[Axis]:
    return [
        Axis("k" + name, each.taps, is_fixed=True) for name, each in zip("dhw"[-len(slides) :], slides, strict=True)
    ]


def _reached(slides: Sequence[_Slide], outputs: Point, taps: Point) -> Point:
    return tuple(o * s.stride + k * s.dilation - s.padding for s, o, k in zip(slides, outputs, taps, strict=True))


def _direct(x: Value, weight: Value, slides: Sequence[_Slide], groups: int) -> Value:
    filters, depth = weight.shape[0] // groups, weight.shape[1]

    def step(read: Read, point: Point, inner: Point) -> Term:
        (n, group, f, *outputs), (c, *taps) = point, inner
        places = _reached(slides, (*outputs,), (*taps,))
        product = read(x, (n, group * depth + c, *places)) * read(weight, (group * filters + f, *inner))
        return guarded(map(Dim, x.shape[2:], places), product, 0)

    shape = [x.shape[0], groups, filters, *(each.outputs for each in slides)]
    grouped = _summed(shape, (x, weight), [Axis("ci", depth), *_taps(slides)], step, "ngf" + "dhw"[-len(slides) :])
    return reshaped(grouped, [x.shape[0], groups * filters, *shape[3:]])


def _transposed(memory: Memory, x: Value, weight: Value, slides: Sequence[_Slide], groups: int) -> Value:
    """Every `stride`th output uses the same taps. So it is a direct convolution with a filter for each such phase."""
    rank = len(slides)
    filters, direct = _by_output(weight, groups), []
    for at, slide in enumerate(slides):
        if slide.stride == 1:
            direct.append(_Slide(slide.outputs, slide.taps, 1, -slide.dilation, -slide.padding))
            filters = reshaped(filters, (*filters.shape[: 3 + 2 * at], 1, *filters.shape[3 + 2 * at :]))
            continue
        filters = _in_phases(filters, 2 + 2 * at, slide)
        first = slide.padding // slide.stride
        steps = (slide.outputs - 1 + slide.padding) // slide.stride - first + 1
        direct.append(_Slide(steps, filters.shape[2 + 2 * at], 1, -1, -first))
    phases = [each.stride for each in slides]
    filters = permuted(filters, [0, *range(3, 3 + 2 * rank, 2), 1, *range(2, 2 + 2 * rank, 2)])
    filters = reshaped(filters, [math.prod(filters.shape[: rank + 1]), *filters.shape[rank + 1 :]])
    if max(phases) == 1:
        return _direct(x, memory.hold(filters), direct, groups)
    memory.store(filters, range(filters.rank))
    memory.hold(result := _direct(x, filters, direct, groups))
    result = reshaped(result, [x.shape[0], groups * weight.shape[1], *phases, *result.shape[2:]])
    result = permuted(result, [0, 1, *(dim for at in range(rank) for dim in (2 + rank + at, 2 + at))])
    result = reshaped(result, [*result.shape[:2], *(each.outputs * n for each, n in zip(direct, phases, strict=True))])
    for at, slide in enumerate(slides):
        result = sliced(result, 2 + at, slide.padding % slide.stride, slide.outputs)
    return result


def _by_output(weight: Value, groups: int) -> Value:
    """A transposed convolution keeps its filters by input channel."""
    inputs, outputs, *taps = weight.shape
    swapped = permuted(
        reshaped(weight, [groups, inputs // groups, outputs, *taps]), [0, 2, 1, *range(3, weight.rank + 1)]
    )
    return reshaped(swapped, [groups * outputs, inputs // groups, *taps])


def _in_phases(filters: Value, dim: int, slide: _Slide) -> Value:
    """That dimension as taps by phases, with zeros where a dilated or short filter has no tap."""

    def parted(x: Value, *extents: int, dims: int = 1) -> Value:
        return reshaped(x, [*x.shape[:dim], *extents, *x.shape[dim + dims :]])

    span = (slide.taps - 1) * slide.dilation + 1
    if slide.dilation > 1:
        filters = parted(filters, slide.taps, 1)
        filters = padded(filters, [0] * filters.rank, with_dim(filters.shape, dim + 1, slide.dilation), 0)
        filters = sliced(parted(filters, slide.taps * slide.dilation, dims=2), dim, 0, span)
    taps = -(-span // slide.stride)
    whole = padded(filters, [0] * filters.rank, with_dim(filters.shape, dim, taps * slide.stride), 0)
    return parted(whole, taps, slide.stride)


@lowers("convolution")
def _convolution(site: Site, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, paddings, dilations, is_transposed, _extra, groups = settings
    memory, rank = site.memory, weight.rank - 2
    listed = (per_dim(each, rank) for each in (strides, dilations, paddings))
    slides = list(map(_Slide, site.result.shape[2:], weight.shape[2:], *listed))
    if is_transposed:
        result = _transposed(memory, memory.hold(x), memory.hold(weight), slides, groups)
    else:
        result = _direct(memory.hold(x), memory.hold(weight), slides, groups)
    return with_bias(result, bias)


def with_bias(x: Value, bias: Value | None) -> Value:
    return elementwise(lambda a, b: a + b, x, reshaped(bias, [bias.size] + [1] * (x.rank - 2))) if bias else x
