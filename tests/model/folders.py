"""Takes a model's text to a written folder and loads it, all in this process."""

import importlib.util
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from modelblaster.engine.model.lowering.lower import library_nodes, lower
from modelblaster.engine.model.output.folder import write
from modelblaster.engine.model.output.runtime.structure import describe
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.program import Strategy
from modelblaster.engine.model.pytorch.exporting import export
from modelblaster.engine.model.pytorch.subject import Subject
from modelblaster.targets.language import Language

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"

CONVOLUTIONAL = """
class Model(nn.Module):
    def __init__(self, channels, slope=0.1):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU())
        self.head = nn.Linear(channels, 5)
        self.offsets = [1.0]
        self.gate = lambda x: x * slope

    def forward(self, x, scale=2.0):
        x = self.head(self.features(x).mean((2, 3)))
        return self.gate(x) * scale * self.head.bias.exp() + self.offsets[0]

def get_inputs(): return [torch.randn(2, 3, 6, 6)]
def get_init_inputs(): return [4]
"""

STATEFUL = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.refresh = nn.BatchNorm1d(6), nn.Identity()
        self.register_buffer("last", torch.zeros(4, 6))
        self.register_buffer("total", torch.zeros(4, 6))
        self.tables = [torch.arange(24.0).view(4, 6) / 8]

    def forward(self, x, states):
        before = self.last.clone()
        self.last.copy_(self.refresh(self.norm(x)))
        self.total = self.total + x
        states[1].add_(torch.tensor([1.0, 2, 3, 4, 5, 6], device=x.device))
        values, positions = (self.last + states[0] * self.tables[0].to(x.device)).sort(dim=1)
        return {"sorted": (values * 2, positions), "before": before, "same": x.t(), "count": 3}

def get_inputs(): return [torch.randn(4, 6), [torch.randn(4, 6), torch.randn(4, 6)]]
"""


@dataclass
class Folder:
    path: Path
    module: object
    subject: Subject

    def pair(self):
        """The original and the new one, with the same weights."""
        return self.subject.build(self.subject.module.Model), self.subject.build(self.module.ModelNew)

    def inputs(self, seed=1):
        return self.subject.inputs(seed).args

    def last_kernel(self):
        return self.path / "kernels" / self.module.PLAN.kernels[-1].path.name

    def reloaded(self):
        return replace(self, module=load(self.path))


def load(folder):
    spec = importlib.util.spec_from_file_location("model_new", folder / "model_new.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def exported(text, evaluating, where):
    problem = Problem(Path("/nowhere/net.py"), IMPORTS + text, evaluating=evaluating)
    subject = Subject(problem, torch.device(where))
    structure = describe(subject.model)
    graph, interface = export(subject)
    return subject, graph, replace(interface, structure=structure)


def written(path, text, device, *, evaluating=False, library=False, where=None, **options):
    where = where or ("cuda" if device.language is Language.CUDA else "cpu")
    subject, graph, interface = exported(text, evaluating, where)
    strategy = Strategy(fuse=True, fold=True, library=library_nodes(graph) if library else frozenset())
    write(path, lower(graph, device.language, strategy), subject.problem, interface, device, **options)
    return Folder(path, load(path), subject)


def assert_same(original, new, inputs, *, fast=True, tolerance=1e-4):
    """In what they return, in what they do to their inputs, and in their state afterwards."""
    results = []
    with torch.no_grad():
        assert (new.why_fallback(*inputs) is None) == fast, new.why_fallback(*inputs)
        for model in (original, new):
            own = pytree.tree_map_only(torch.Tensor, torch.clone, inputs)
            torch.manual_seed(0)
            # Not `state_dict`, which would tell the model that its weights may change.
            results.append((model(*own), own, [each._buffers for each in model._modules.values()], model._buffers))
    torch.testing.assert_close(results[1], results[0], atol=tolerance, rtol=tolerance)
