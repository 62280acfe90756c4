"""A sum or a mean of a product's results is a smaller product of sums: of its weights, or of its input."""

import math
from typing import Any

from modelblaster.engine.model.changes.affine import Affine, affine_in, scaled_weights
from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.graph import Node, Ref

_LARGEST_TABLE = 1 << 14


class SumFirst(Substitution):
    name = "sum-first"
    summary = "a sum is taken before the product that it followed"
    is_collapse = True

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        if (
            node.kind not in ("sum", "mean")
            or node.args.get("dtype")
            or not (affine := affine_in(edit, node.args["self"]))
        ):
            return None
        shape = edit.shape(node.args["self"])
        dims = sorted({dim % len(shape) for dim in node.args.get("dim") or range(len(shape)) if shape[dim] > 1})
        if not dims or affine.scale == 0 or (result := _summed(edit, affine, dims)) is None:
            return None
        result = edit.plus(result, edit.total(affine.shift, dims, shape))
        return edit.times(result, 1 / math.prod(shape[dim] for dim in dims) if node.kind == "mean" else 1)


def _summed(edit: Editor, affine: Affine, dims: list[int]) -> Operand | None:
    node, weights = affine.product, scaled_weights(edit, affine)
    x = edit.total(affine.operands[0], [0] if 0 in dims else [])
    if node.kind != "convolution":
        return edit.product(x, edit.total(weights, [1] if 1 in dims else []))
    shape, is_transposed = edit.shape(Ref(node.name)), node.args["transposed"]
    if 1 in dims:
        if node.args["groups"] > 1:
            return None
        weights = edit.total(weights, [int(is_transposed)])
    rank = len(shape) - 2
    names = ("stride", "padding", "dilation", "output_padding")
    settings: dict[str, Any] = {name: list(node.args[name] * rank)[:rank] for name in names}
    for dim in (each for each in dims if each > 1):
        taps, length = edit.shape(weights)[dim], edit.shape(x)[dim]
        if taps * length > _LARGEST_TABLE or taps >= shape[dim]:
            return None
        stride, padding, dilation = (settings[name][dim - 2] for name in names[:3])
        x = _through(edit, x, dim, _reach(taps, length, shape[dim], stride, padding, dilation, is_transposed))
        for name, value in zip(names, (1, taps - 1 if is_transposed else 0, 1, 0), strict=True):
            settings[name][dim - 2] = value
    changed = {name: tuple(values) for name, values in settings.items()}
    kept = [1 if dim in dims else extent for dim, extent in enumerate(shape)]
    return edit.like(node, kept, input=x, weight=weights, bias=None, **changed)


def _reach(
    taps: int, inputs: int, outputs: int, stride: int, padding: int, dilation: int, is_transposed: bool
) -> list[list[float]]:
    """For each tap, 1 at every input that it meets. A transposed convolution meets its taps in reverse."""
    shifts = [tap * dilation - padding for tap in range(taps)]
    if is_transposed:
        return [[float(0 <= i * stride + shift < outputs) for i in range(inputs)] for shift in reversed(shifts)]
    return [[float(i in range(shift, shift + outputs * stride, stride)) for i in range(inputs)] for shift in shifts]


def _through(edit: Editor, x: Operand, dim: int, rows: list[list[float]]) -> Operand:
    """That dimension, multiplied by the matrix."""
    shape, table = edit.shape(x), edit.literal(rows)
    outer, inner = math.prod(shape[:dim]), math.prod(shape[dim + 1 :])
    if inner == 1:
        result = edit.product(edit.view(x, (outer, shape[dim])), edit.permute(table, 1, 0))
    else:
        result = edit.product(edit.expand(table, (outer, *edit.shape(table))), edit.view(x, (outer, shape[dim], inner)))
    return edit.view(result, (*shape[:dim], len(rows), *shape[dim + 1 :]))


CHANGE = SumFirst()
