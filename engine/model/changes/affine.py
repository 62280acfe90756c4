"""Tensors that are a product or a convolution, scaled by channel and shifted by constants."""

from dataclasses import dataclass, replace

from modelblaster.engine.model.changes.editor import Editor, Operand
from modelblaster.engine.model.graph import Argument, Node, Ref

BATCH_NORM = "_native_batch_norm_legit_no_training"
_LONGEST = 12  # operations between the product and the tensor


@dataclass(frozen=True)
class Affine:
    """`scale * product + shift`, where the product is without its bias. Both broadcast to its shape."""

    product: Node
    scale: Operand = 1
    shift: Operand = 0

    @property
    def operands(self) -> tuple[Ref, Ref]:
        """The input and the weights."""
        args = self.product.args
        if self.product.kind == "convolution":
            return args["input"], args["weight"]
        return args.get("mat1") or args["self"], args["mat2"]


def affine_in(edit: Editor, x: Argument, depth: int = 0) -> Affine | None:
    """Notes the nodes on the way as replaced."""
    node = edit.maker(x)
    if node is None or depth > _LONGEST or not isinstance(x, Ref):
        return None
    found = _product(edit, node) if node.kind in ("mm", "addmm", "convolution") else _step(edit, node, depth + 1)
    if not found or edit.graph.tensors[x.name] != edit.graph.tensors[found.product.name]:
        return None
    edit.replaced.add(node.name)
    return found if is_by_channel(edit, found, found.scale) else None


def is_by_channel(edit: Editor, affine: Affine, x: Operand) -> bool:
    rank, shape = len(edit.shape(Ref(affine.product.name))), edit.shape(x)
    return all(extent == 1 or dim == 1 for dim, extent in enumerate(shape, rank - len(shape)))


def _product(edit: Editor, node: Node) -> Affine | None:
    affine = Affine(node)
    bias = node.args["self"] if node.kind == "addmm" else node.args.get("bias")
    if not edit.is_constant(bias) or node.args.get("beta", 1) != 1:
        return None
    if bias and node.kind == "convolution":
        bias = _along_channels(edit, bias, node)
    return replace(affine, scale=node.args.get("alpha", 1), shift=bias or 0)


def _along_channels(edit: Editor, x: Operand, node: Node) -> Operand:
    return edit.view(x, edit.shape(x) + (1,) * (len(edit.shape(Ref(node.name))) - 2))


def _step(edit: Editor, node: Node, depth: int) -> Affine | None:
    args = list(node.args.values())
    if node.kind not in ("add", "sub", "mul", "div", "neg", "clone", "alias", BATCH_NORM):
        return None
    if node.kind in ("add", "sub"):
        return _sum(edit, args[0], args[1], args[2] if node.kind == "add" else -args[2], depth)
    if node.kind == "mul" and edit.is_constant(args[0]):
        args.reverse()
    others = args[1:] if node.kind in ("mul", "div", BATCH_NORM) else []
    if not all(map(edit.is_constant, others)) or not (inner := affine_in(edit, args[0], depth)):
        return None
    if node.kind == BATCH_NORM:
        gain, bias, mean, variance = (each and _along_channels(edit, each, node) for each in args[1:5])
        factor = edit.times(edit.unary("rsqrt", edit.plus(variance, node.args["eps"])), gain or 1)
        normal = _scaled(edit, replace(inner, shift=edit.plus(inner.shift, edit.times(mean, -1))), factor)
        return replace(normal, shift=edit.plus(normal.shift, bias or 0))
    if node.kind == "div":
        if len(args) > 2 or args[1] == 0:
            return None
        return _scaled(edit, inner, edit.unary("reciprocal", args[1]) if isinstance(args[1], Ref) else 1 / args[1])
    return _scaled(edit, inner, args[1] if node.kind == "mul" else -1 if node.kind == "neg" else 1)


def _scaled(edit: Editor, affine: Affine, factor: Operand) -> Affine:
    return replace(affine, scale=edit.times(affine.scale, factor), shift=edit.times(affine.shift, factor))


def _sum(edit: Editor, x: Ref, y: Operand, weight: float, depth: int) -> Affine | None:
    first, second = (None if edit.is_constant(each) else affine_in(edit, each, depth) for each in (x, y))
    second = second and _scaled(edit, second, weight)
    if first and second and first.product is second.product:
        return Affine(first.product, edit.plus(first.scale, second.scale), edit.plus(first.shift, second.shift))
    if first and edit.is_constant(y):
        return replace(first, shift=edit.plus(first.shift, edit.times(y, weight)))
    return replace(second, shift=edit.plus(second.shift, x)) if second and edit.is_constant(x) else None


def scaled_weights(edit: Editor, affine: Affine) -> Operand:
    """With which the product needs no scale."""
    weights, node = affine.operands[1], affine.product
    shape, scale = edit.shape(weights), affine.scale
    if node.kind != "convolution" or max(edit.shape(scale), default=1) == 1:
        return edit.times(weights, edit.view(scale, ()) if node.kind == "convolution" and edit.shape(scale) else scale)
    taps, groups = (1,) * (len(shape) - 2), node.args["groups"]
    if not node.args["transposed"]:
        return edit.times(weights, edit.view(scale, (shape[0], 1, *taps)))
    grouped = edit.view(weights, (groups, shape[0] // groups, *shape[1:]))
    return edit.view(edit.times(grouped, edit.view(scale, (groups, 1, shape[1], *taps))), shape)


def folded(edit: Editor, affine: Affine) -> Operand | None:
    """As one product with other weights and another bias."""
    node, (x, weights), shift = affine.product, affine.operands, affine.shift
    if not edit.is_constant(weights) or affine.scale == 0:
        return None
    shape, scaled = edit.shape(Ref(node.name)), scaled_weights(edit, affine)
    is_bias = is_by_channel(edit, affine, shift) and max(edit.shape(shift), default=0) == shape[1]
    bias = edit.view(shift, shape[1:2]) if is_bias else None
    if node.kind == "convolution":
        result = edit.like(node, shape, weight=scaled, bias=bias)
    elif bias:
        args: dict[str, Argument] = {"self": bias, "mat1": x, "mat2": scaled, "beta": 1, "alpha": 1}
        result = edit.add("addmm.default", shape, args, ("beta", "alpha"))
    else:
        result = edit.product(x, scaled)
    return result if is_bias else edit.plus(result, shift)
