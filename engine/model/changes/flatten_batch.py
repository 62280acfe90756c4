"""A batch of products that share their second matrix is one tall product."""

from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.changes.views import behind_reshapes
from modelblaster.engine.model.graph import Node


class FlattenBatch(Substitution):
    name = "flatten-batch"
    summary = "a batch of products with one matrix becomes one product"
    dtypes = ("float16", "bfloat16", "float32", "float64")

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        spread = edit.maker(behind_reshapes(edit, node.args["mat2"])[0]) if node.kind == "bmm" else None
        if not spread or spread.kind != "expand":
            return None
        matrix, (batch, rows, depth) = spread.args["self"], edit.shape(node.args["self"])
        if batch == 1 or edit.shape(matrix) != edit.shape(node.args["mat2"])[1:]:
            return None
        return edit.product(edit.view(node.args["self"], (batch * rows, depth)), matrix)


CHANGE = FlattenBatch()
