"""From a module to a graph and an interface, in this process."""

import json
from pathlib import Path

import pytest
import torch

from modelblaster.engine.model import wire
from modelblaster.engine.model.changes.change import Context, Plan
from modelblaster.engine.model.changes.cuda_graph import CudaGraph
from modelblaster.engine.model.graph import Role, Tensor
from modelblaster.engine.model.lowering.lower import library_nodes, lower
from modelblaster.engine.model.problem import NotExportableError, Problem
from modelblaster.engine.model.program import Strategy
from modelblaster.engine.model.pytorch.exporting import export
from modelblaster.engine.model.pytorch.subject import Subject
from modelblaster.engine.model.pytorch.watching import Watch
from modelblaster.targets.language import Language
from tests.model.interpreter import run_graph
from tests.model.simulation import GPU

MODEL = """
import collections, random, torch
from torch import nn
Pair = collections.namedtuple("Pair", "first second")

class Model(nn.Module):
    def __init__(s, width, slope=0.5):
        super().__init__()
        s.fc, s.drop, s.hidden, s.calls, s.cache = nn.Linear(4, width), nn.Dropout(0), torch.ones(2, 4), 0, None
        s.kept = {{'pair': (torch.ones(4), 0), 'queue': collections.deque([0], 1)}}
    def forward(s, {parameters}):
        {body}

def get_init_inputs(): return [4]
def get_inputs(): return [torch.rand(2, 4), {more}]
"""


def exported(body, parameters="x", more=""):
    text = MODEL.format(parameters=parameters, body=body.replace("\n", "\n        "), more=more)
    with torch.no_grad():
        return export(Subject(Problem(Path("/nowhere/net.py"), text), torch.device("cpu")))


def paths(graph, role):
    return [each.path for each in graph.sources if each.role is role]


def test_nested_inputs_and_outputs_are_described():
    graph, interface = exported(
        "y = s.drop(s.fc(x)) * scale + torch.tensor([1.0, 2, 3, float('-inf')])\n"
        "return {'{a}': Pair(y, more['k'][1].add_(y)), 'b': [y.max(1), None]}",
        "x: torch.Tensor, more, *, scale: float = 2.0",
        "{'z': 3, 'k': (None, torch.rand(2, 4))}",
    )
    assert (interface.parameters, interface.arguments) == ("x, more, *, scale=2.0", "x, more, scale=scale")
    assert interface.tensors == dict.fromkeys(["x", "more['k'][1]"], Tensor((2, 4), "float32"))
    assert list(interface.values.values()) == ["['z', 'k']", "3", "2", "None", "2.0"]
    assert interface.constructor == {"width": "4", "slope": "0.5"}
    assert interface.result.format(*"abcde") == "{'{a}': original.Pair(a, b), 'b': [torch.return_types.max((c, d)), e]}"
    assert (paths(graph, Role.INPUT), paths(graph, Role.PARAMETER)) == (
        list(interface.tensors),
        ["fc.weight", "fc.bias"],
    )
    assert [each.values for each in graph.sources if each.role is Role.LITERAL] == [(1, 2, 3, float("-inf"))]
    assert [source for source, _ in graph.updates] == [graph.sources[-1].name]
    assert {(each.origin, each.module) for each in graph.nodes if each.kind == "addmm"} == {("linear", "fc")}
    assert wire.decode(json.loads(json.dumps(wire.encode((graph, interface))))) == (graph, interface)


def test_common_refusals_are_got_past():
    graph, interface = exported(
        "s.aside = x, x + 1\n"
        "with torch.enable_grad(), torch.autocast('cpu', enabled=False): y = x.data * x.max().item()\n"
        "s.cache = torch.arange(4) if s.cache is None else s.cache\n"
        "s.hidden.mul_(2)\n"
        "s.hidden = (s.hidden + y + s.cache).tanh()\n"
        "return y"
    )
    assert paths(graph, Role.ATTRIBUTE) == list(interface.assigned) == ["hidden"]
    ((_, new),) = graph.updates
    while graph.makers[new].kind in ("copy", "clone"):
        new = graph.makers[new].operands[-1]
    assert graph.makers[new].kind == "tanh"


@pytest.mark.parametrize(
    ("body", "any_mode"),
    [
        ("return s.drop(x) + 1", True),
        ("return x + s.training", False),
        ("return x + (not s.training and random.random() < 1e-9)", False),
    ],
)
def test_it_is_found_out_whether_the_mode_matters(body, any_mode):
    assert exported(body)[1].any_mode is any_mode


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("s.calls += 1\nreturn x * (s.calls < 100)", "for the next call in `self.calls`"),
        ("s.cache = x if s.cache is None else s.cache + x\nreturn s.cache * 2", "for the next call in `self.cache`"),
        ("s.cache = (x + (s.cache or [0])[0],)\nreturn s.cache[0] * 2", "for the next call in `self.cache.0`"),
        ("old, s.cache = s.cache or [x], [x]\nreturn old[0] + x", "for the next call in `self.cache`"),
        ("s.kept['pair'][0].add_(x[0])\nreturn x + 1", "for the next call in `self.kept.'pair'.0`"),
        ("s.kept['queue'].append(x)\nreturn x + 1", "for the next call in `self.kept.'queue'.0`"),
        ("Model.calls = getattr(Model, 'calls', 0) + 1\nreturn x + 1", "for the next call in `Model.calls`"),
        ("return x if random.random() < 1e-9 else x + 1", "Python's or NumPy's random numbers"),
        ("s.hidden = torch.cat([s.hidden, x])\nreturn x + 1", "another shape"),
        ("s.fc.bias.add_(1)\nreturn s.fc(x)", "changes the parameter `fc.bias`"),
        ("s.fc.bias.data.clamp_(-9, 9)\nreturn s.fc(x)", "changes the parameter `fc.bias`"),
        ("s.fc.bias.data = x[0]\nreturn x + 1", "assigns to a tensor's `.data`"),
        ("return x[x > 0.5]", "depends on the values"),
        ("return x.sum().item()", "a Python number"),
        ("return torch.from_numpy(x.numpy())", "torch.export refuses /nowhere/net.py:12"),
        ("return object()", "an instance of object"),
    ],
)
def test_what_a_graph_would_get_wrong_is_refused(body, reason):
    with pytest.raises(NotExportableError, match=reason) as refused:
        exported(body)
    assert refused.value.interface.parameters == "x"


@pytest.mark.parametrize("change", ["more['k'].append(x)", "more['k'][0] = more['k'][0] + x"])
def test_a_cache_that_the_caller_holds_is_refused(change):
    with pytest.raises(NotExportableError, match="a list or a dict that it is given"):
        exported(f"{change}\nreturn x + 1", "x, more", "{'k': [torch.rand(2, 4)]}")


RECURRENT = """
import torch
from torch import nn
class Model(nn.Module):
    def __init__(s):
        super().__init__()
        s.lstm = nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True, proj_size=2)
        s.gru, s.rnn = nn.GRU(4, 6, bias=False), nn.RNN(6, 2, nonlinearity="relu", bidirectional=True)
    def forward(s, x):
        y, (h, c) = s.lstm(x)
        z, last = s.rnn(s.gru(y)[0][0])
        return y.transpose(0, 1).view(-1), h, c, z, last
def get_inputs(): return [torch.rand(2, 7, 3)]
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_beside_a_library_recurrent_layers_stay_whole():
    subject = Subject(Problem(Path("/nowhere/net.py"), RECURRENT), torch.device("cpu"))
    subject.has_libraries = True
    with torch.no_grad():
        graph, _ = export(subject)
        (x,) = subject.inputs(0).args
        known, wanted = subject.model.state_dict() | {"x": x}, subject.model(x)
        found = run_graph(graph, {each.name: known[each.path] for each in graph.sources})
    layers = [each for each in graph.nodes if each.op.endswith(".input")]
    assert [each.op for each in layers] == ["aten.lstm.input", "aten.gru.input", "aten.rnn_relu.input"]
    assert not any(each.is_random for each in layers)
    plan = Plan(graph, Strategy(library=library_nodes(graph)))
    assert CudaGraph().opens(Context(plan, lower(graph, Language.CUDA, plan.strategy), GPU))
    assert [graph.tensors[each.name].shape for each in graph.outputs] == [each.shape for each in wanted]
    torch.testing.assert_close(found, wanted)


def test_a_storage_is_not_spelt_out():
    weights = torch.ones(100)
    with Watch() as watch:
        weights.new_empty(0).set_(weights.untyped_storage())
    assert watch.story[-1] == "aten.set_.source_Storage(('%2', 'storage'), {}, '%2')"
