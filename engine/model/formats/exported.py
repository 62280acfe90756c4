"""A program that `torch.export.save` has written."""

import zipfile
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.problem import Problem

_TEXT = '''\
"""An exported program as a module with the same `state_dict`, which runs on any device."""

import copy
from pathlib import Path

import torch

EXPORTED = torch.export.load(Path(__file__).with_name({name!r}))
if not EXPORTED.example_inputs:
    raise ValueError("it was saved without its example inputs")


def portable(module):
    """Whatever the graph makes, it makes where its first input is."""
    graph = module.graph
    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    tensors = [node for node in inputs if isinstance(node.meta.get("val"), torch.Tensor)]
    for node in list(graph.nodes):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            graph.erase_node(node)
        elif tensors and any(isinstance(each, torch.device) for each in (*node.args, *node.kwargs.values())):
            with graph.inserting_before(node):
                device = graph.call_function(getattr, (tensors[0], "device"))
            node.args, node.kwargs = torch.fx.node.map_aggregate(
                (node.args, node.kwargs), lambda each: device if isinstance(each, torch.device) else each
            )
    module.recompile()
    return module


MODULE = portable(EXPORTED.module())


class Model(torch.nn.Module):
    forward = type(MODULE).forward
    _in_spec, _out_spec = MODULE._in_spec, MODULE._out_spec

    def __init__(self):
        super().__init__()
        tables = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
        held = {{name: each for name, each in vars(MODULE).items() if name in tables or torch.is_tensor(each)}}
        vars(self).update(copy.deepcopy(held))

    def _apply(self, change, *others):
        """So that `to` moves the constants too."""
        for module in self.modules():
            vars(module).update({{name: change(each) for name, each in vars(module).items() if torch.is_tensor(each)}})
        return super()._apply(change, *others)


def get_inputs():
    return list(copy.deepcopy(EXPORTED.example_inputs[0]))


def get_keyword_inputs():
    return copy.deepcopy(EXPORTED.example_inputs[1])
'''


def read_exported(path: Path) -> Problem:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError(f"{path} is not an archive that torch.export.save has written")
    return Problem(path, _TEXT.format(name=path.name), attachments=(path,))
