"""Looking through nodes that leave every element where it is."""

from modelblaster.engine.model.changes.editor import Editor
from modelblaster.engine.model.graph import Ref

_RESHAPES = ("view", "_unsafe_view", "reshape", "clone", "alias", "squeeze", "unsqueeze", "expand")


def behind_reshapes(edit: Editor, x: Ref) -> tuple[Ref, list[str]]:
    """The earliest tensor with the same elements in the same order, and the nodes between."""
    passed, tensors = [], edit.graph.tensors
    while (node := edit.maker(x)) and node.kind in _RESHAPES:
        inner = tensors[node.args["self"].name]
        if (inner.size, inner.dtype) != (tensors[x.name].size, tensors[x.name].dtype):
            break
        passed.append(node.name)
        x = node.args["self"]
    return x, passed
