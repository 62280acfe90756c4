"""Two linear layers with nothing but scales between them are one, whose weights are the product of theirs."""

from modelblaster.engine.model.changes.affine import affine_in, is_by_channel, scaled_weights
from modelblaster.engine.model.changes.editor import Editor, Operand, Substitution
from modelblaster.engine.model.graph import Node, Ref


class ChainProducts(Substitution):
    name = "chain-products"
    summary = "successive linear layers become one"
    is_collapse = True

    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        second = affine_in(edit, Ref(node.name)) if node.kind in ("mm", "addmm") else None
        first = second and affine_in(edit, second.operands[0])
        if not first or not second or first.product.kind == "convolution" or 0 in (first.scale, second.scale):
            return None
        (inputs, middle), (_, outputs) = (edit.shape(each.operands[1]) for each in (first, second))
        is_smaller = inputs * outputs < middle * (inputs + outputs)
        if not is_smaller or not is_by_channel(edit, first, first.shift):
            return None
        if not all(edit.is_constant(each.operands[1]) for each in (first, second)):
            return None
        last = scaled_weights(edit, second)
        if max(edit.shape(first.shift), default=1) > 1:
            carried: Operand = edit.product(edit.view(first.shift, (1, middle)), last)
        else:
            carried = edit.times(edit.total(last, [0]), first.shift)
        both = edit.product(scaled_weights(edit, first), last)
        return edit.plus(edit.product(first.operands[0], both), edit.plus(carried, second.shift))


CHANGE = ChainProducts()
