"""With fixed statistics, a batch norm only scales and shifts each channel, which the weights before it can do."""

from modelblaster.engine.model.changes.affine import BATCH_NORM, affine_in, folded
from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.graph import Node, Ref


class FoldBatchNorm(Substitution):
    name = "fold-batch-norm"
    summary = "batch norm goes into the weights before it"

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        affine = affine_in(edit, Ref(node.name)) if node.kind == BATCH_NORM else None
        return folded(edit, affine) if affine else None


CHANGE = FoldBatchNorm()
