"""Exported programs and SOL-ExecBench problems, brought to KernelBench's form."""

import json

import pytest
import torch
from torch import nn

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.graph import Symbol, Tensor
from modelblaster.engine.model.pytorch.exporting import export
from modelblaster.engine.model.pytorch.reference import Original, Reference
from modelblaster.engine.model.pytorch.subject import Subject

DEFINITION = {
    "axes": {
        "rows": {"type": "var"},
        "heads": {"type": "const", "value": 6},
        "width": {"type": "expr", "expression": "heads ** 2 // 4"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "picks": {"shape": ["2"], "dtype": "int64"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "custom_inputs_entrypoint": "get_inputs",
    "reference": "import torch\n"
    "def get_inputs(axes, device): return {'picks': torch.randint(axes['rows'], (2,), device=device)}\n"
    "@torch.no_grad()\ndef run(x, picks, scale): return x[picks] * scale",
}
INPUTS = {"x": {"type": "random"}, "picks": {"type": "custom"}, "scale": {"type": "scalar", "value": 0.5}}


def sol(folder, axes=None, inputs=INPUTS, **changes):
    (folder / "definition.json").write_text(json.dumps(DEFINITION | changes))
    workloads = [{"axes": each, "inputs": inputs} for each in ({"rows": 3} if axes is None else axes, {"rows": 5})]
    (folder / "workload.jsonl").write_text("\n".join(map(json.dumps, workloads)) + "\n\n")
    return folder


def loaded(path, **options):
    return Subject(read_problem(path, **options), torch.device("cpu"))


@torch.no_grad()
def test_a_sol_problem_takes_its_sizes_from_a_workload(tmp_path):
    subject = loaded(sol(tmp_path), workload=1)
    _, interface = export(subject)
    assert interface.tensors == {"x": Tensor((5, 9), "bfloat16"), "picks": Tensor((2,), "int64")}
    assert (interface.values, subject.problem.name) == ({"scale": "0.5"}, tmp_path.name)
    assert read_problem(tmp_path / "workload.jsonl") == read_problem(tmp_path / "definition.json")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axes": {}}, "no value for the axis `rows`"),
        ({"reference": None}, "`reference`: Input should be a valid string"),
        ({"custom_inputs_entrypoint": None}, "no `custom_inputs_entrypoint`"),
        ({"inputs": {"x": {"type": "safetensors", "path": "blob/absent", "tensor_key": "x"}}}, "blob/absent, is not"),
    ],
)
def test_a_faulty_sol_problem_gets_one_line(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_problem(sol(tmp_path, **changes))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.py", None, "No such file"),
        ("net.pt2", b"text", "not an archive"),
        ("net.pt", b"\x80\x02\xff", "not Python text"),
        ("definition.json", b"{", "Invalid JSON"),
        ("", None, "a folder without a definition.json"),
    ],
)
def test_an_unreadable_file_gets_one_line(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_problem(tmp_path / name)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.table = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), torch.rand(4)

    def forward(self, x, *, mask):
        return {"y": self.layers(x).float() * mask + self.table + torch.arange(4, device=x.device)}


@torch.no_grad()
def test_an_exported_program_keeps_its_state_dict_and_has_a_float64_form(tmp_path):
    net, x, mask = Net().eval(), torch.randn(3, 4), torch.rand(3, 4) > 0.5
    torch.export.save(torch.export.export(net, (x,), {"mask": mask}), tmp_path / "net.pt2")
    subject = loaded(tmp_path / "net.pt2", evaluating=True)
    assert list(subject.model.state_dict()) == list(net.state_dict())
    torch.testing.assert_close(subject.model(-x, mask=mask), net(-x, mask=mask))
    graph, interface = export(subject)
    assert (list(interface.tensors), interface.any_mode) == (["x", "mask"], True)
    assert {"table", "layers.1.running_var"} <= {each.path for each in graph.sources}
    assert any(Symbol("device") in each.args.values() for each in graph.nodes)
    original = Original(subject, 0)
    reference = Reference(original, original.state, subject.inputs(0), 0)
    assert reference.expected["output['y']"].exact.dtype is torch.float64
    elsewhere = subject.build(subject.module.Model).to("meta")
    assert elsewhere(x.to("meta"), mask=mask.to("meta"))["y"].is_meta
