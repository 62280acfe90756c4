"""The process that runs the user's Python. Starting one takes seconds, so each test tells a whole story."""

import asyncio
import shutil

import pytest

from modelblaster.engine.errors import InputError
from modelblaster.engine.model import client
from modelblaster.engine.model.client import ModelWorker, reusing_workers
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.lowering.lower import lower
from modelblaster.engine.model.output.folder import write
from modelblaster.engine.model.problem import NotExportableError
from modelblaster.engine.model.program import Strategy
from modelblaster.engine.verify.results import Failure, Verdict
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError
from modelblaster.targets.language import Language
from tests.targets.processes import descendants, survivors

MODEL = """
import os, torch
from layers import SLOPE
print("noise")
os.write(1, b"more noise")
assert "SOME_API_KEY" not in os.environ

class Model(torch.nn.Module):
    def forward(self, x):
        return {}

def get_inputs(): return [torch.rand(5, 37)]
"""
FAULTY = {
    "import torch\ndef f(:": r"net.py:2: SyntaxError: invalid syntax$",
    "import nothing_of_the_kind": r"net.py:1: ModuleNotFoundError: No module named 'nothing_of_the_kind'$",
    "import sys\nsys.exit(3)": r"net.py:2: SystemExit: 3$",
    "x = 1": "does not define `Model`",
    MODEL.format("x @ x"): r"net.py:10: RuntimeError: mat1 and mat2 shapes cannot be multiplied \(5x37 and 5x37\)$",
    MODEL.format("x").replace("[torch.rand(5, 37)]", "torch.rand(5)"): "`get_inputs` must return a list, not Tensor",
    MODEL.format("torch.empty(1 << 45).zero_()"): "can't allocate memory",
}


@pytest.fixture
def problem(tmp_path):
    def make(text):
        (tmp_path / "layers.py").write_text("SLOPE = 0.375")
        (tmp_path / "net.py").write_text(text)
        return read_problem(tmp_path / "net.py")

    return make


def edited(folder, name, old, new):
    shutil.copytree(folder, copy := folder.with_name(name))
    (kernel,) = copy.glob("kernels/*")
    assert old in kernel.read_text()
    kernel.write_text(kernel.read_text().replace(old, new))
    return copy


async def test_each_fault_costs_one_request(problem, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    device, before, folder = await choose_device(Language.OPENCL, "opencl:cpu"), descendants(), tmp_path / "right"
    async with reusing_workers():
        with pytest.raises(NotExportableError, match=r"net.py:10: what it does.* depends on the values") as refused:
            async with ModelWorker(problem(MODEL.format("x if x.sum() > 0 else -x")), device) as worker:
                await worker.export()
        assert refused.value.interface.local_files == ("layers.py",)
        for text, message in FAULTY.items():
            with pytest.raises(InputError, match=message):
                async with ModelWorker(problem(text), device) as worker:
                    await worker.export()

        async with ModelWorker(problem(MODEL.format("x.tanh() * SLOPE")), device) as worker:
            graph, interface = await worker.export()
            write(folder, lower(graph, device.language, Strategy(fuse=True)), worker.problem, interface, device)
            assert (await worker.check(folder)).checks[-1] == "KernelBench's allclose passes"
            assert (await worker.check(edited(folder, "wrong", "0.375", "0.3751"), False)).failure is Failure.WRONG
            broken = edited(folder, "broken", "0.375", "undeclared + 0.375")
            assert (await worker.check(broken)).failure is Failure.COMPILE_ERROR
            with pytest.raises(BuildError, match=r"kernels/\w+\.cl.*undeclared"):
                await worker.time(broken)
            comparison = await worker.time(folder, seconds=0.01)
            assert 0 < comparison.interval[0] <= comparison.speedup <= comparison.interval[1]
            assert len(await worker.profile(folder, seconds=0)) == 1

            shutil.copytree(folder, crashing := tmp_path / "crashing")
            (crashing / "model_new.py").write_text("import os; os.abort()")
            assert (await worker.check(crashing)).failure is Failure.CRASH
            assert (await worker.check(folder, False)).verdict is Verdict.SAME
            (crashing / "model_new.py").write_text("while True: pass")
            started = descendants() - before
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(worker.check(crashing), 0.2)
    assert started
    assert not survivors(started)
    assert "noise" not in "".join(capfd.readouterr())


async def test_without_torch_the_command_to_install_it_is_named(problem, monkeypatch):
    monkeypatch.setattr(client, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install torch"):
        await ModelWorker(problem("x = 1"), None).__aenter__()
