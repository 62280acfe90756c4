"""Small models for tests, as graphs."""

import torch
from torch import nn

from modelblaster.engine.model.pytorch.translate import translate


class Formula(nn.Module):
    def __init__(self, formula, **parts):
        super().__init__()
        self.formula, self.parts = formula, nn.ModuleDict(parts)

    def forward(self, *inputs):
        return self.formula(*inputs, **self.parts)


def exported(formula, *inputs, **parts):
    """The graph, and a tensor for each of its sources. A shape stands for a random input."""
    torch.manual_seed(0)
    inputs = tuple(each if torch.is_tensor(each) else torch.randn(each) for each in inputs)
    with torch.no_grad():
        program = torch.export.export(module := Formula(formula, **parts), inputs)
    graph = translate(program, [str(at) for at in range(len(inputs))], (), has_libraries=False)
    known = module.state_dict() | {str(at): each for at, each in enumerate(inputs)}
    return graph, literals(graph) | {each.name: known[each.path] for each in graph.sources if not each.values}


def literals(graph):
    written = (each for each in graph.sources if each.values)
    return {each.name: torch.tensor(each.values).reshape(graph.tensors[each.name].shape) for each in written}
