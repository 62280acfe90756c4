"""`softmax(Q K) V`, written out, stores every score. PyTorch's attention kernels store none."""

import math
from collections.abc import Sequence

from modelblaster.engine.model.changes.change import Context, Site
from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.changes.views import behind_reshapes
from modelblaster.engine.model.graph import Argument, Node, Ref, Tensor


class Attention(Substitution):
    name = "attention"
    summary = "attention that is written out becomes one library call"
    dtypes = ("float16", "bfloat16", "float32")

    def sites(self, context: Context) -> Sequence[Site]:
        return super().sites(context) if context.has_library else []

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        softmax = _behind(edit, node.args["self"]) if node.kind == "bmm" else None
        if not softmax or softmax.kind != "_softmax":
            return None
        shape, own = edit.shape(Ref(softmax.name)), edit.shape(node.args["self"])
        if len(shape) not in (3, 4) or softmax.args["dim"] % len(shape) != len(shape) - 1 or shape[-2:] != own[1:]:
            return None
        scores, scale, mask = _scores(edit, _behind(edit, softmax.args["self"]), shape)
        if not scores or scores.kind != "bmm" or edit.shape(Ref(scores.name)) != own or scale <= 0:
            return None
        heads = (1, *shape)[-4:-2]
        operands = scores.args["self"], edit.permute(scores.args["mat2"], 0, 2, 1), node.args["mat2"]
        query, key, value = (edit.view(each, (*heads, *edit.shape(each)[1:])) for each in operands)
        args: dict[str, Argument] = {"query": query, "key": key, "value": value, "attn_mask": mask, "dropout_p": 0.0}
        args |= {"is_causal": False, "scale": scale, "enable_gqa": False}
        result = (*heads, *edit.shape(Ref(node.name))[1:])
        return edit.add("scaled_dot_product_attention.default", result, args, ("scale", "enable_gqa"))


def _behind(edit: Editor, x: Ref) -> Node | None:
    x, passed = behind_reshapes(edit, x)
    if node := edit.maker(x):
        edit.replaced.update((*passed, node.name))
    return node


def _scores(edit: Editor, node: Node | None, shape: Sequence[int]) -> tuple[Node | None, float, Ref | None]:
    """Less a constant mask and constant factors. A mask from the input might hide a whole row, which gives NaN."""
    mask, scale = None, 1.0
    if node and node.kind == "where" and edit.shape(Ref(node.name)) == shape:
        fill, hidden = edit.maker(node.args["self"]), node.args["condition"]
        if fill and fill.args.get("s") == -math.inf and edit.is_constant(hidden) and len(edit.shape(hidden)) > 1:
            mask = edit.unary("logical_not", hidden)
            edit.tensors[mask.name] = Tensor(edit.shape(hidden), "bool")
            node = _behind(edit, node.args["other"])
    while node and node.kind in ("mul", "div") and len(node.args) == 2 and isinstance(node.args["other"], int | float):
        factor = node.args["other"]
        scale *= factor if node.kind == "mul" or not factor else 1 / factor
        node = _behind(edit, node.args["self"])
    return node, scale, mask


CHANGE = Attention()
