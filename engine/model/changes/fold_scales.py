"""Constant factors after a product, as in `y * 0.5 + y - 2`, go into its weights, and offsets with them."""

from modelblaster.engine.model.changes.affine import affine_in, folded
from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.graph import Node, Ref


class FoldScales(Substitution):
    name = "fold-scales"
    summary = "constant factors and offsets go into the weights before them"

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        affine = affine_in(edit, Ref(node.name)) if node.kind in ("add", "sub", "mul", "div", "neg") else None
        return folded(edit, affine) if affine and affine.scale != 1 else None


CHANGE = FoldScales()
