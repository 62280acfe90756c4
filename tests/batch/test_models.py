"""`model DIR`. The search is a stand-in, which writes a folder as the real one does."""

import asyncio
import signal
from pathlib import Path

import pytest

from modelblaster.engine.episode.results import Status
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.loop.results import ModelResult
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.batch.model_footprints import footprint_of
from modelblaster.server.cli import model_orders
from tests.batch.conftest import apply
from tests.project.workspaces import GPU, lay_out

MODEL = "from blocks.act import act\nclass Model: weights = 'w.bin'\ndef get_inputs(): return []\n"
FILES = {
    "nets/a.py": MODEL,
    "nets/deep/b.py": MODEL,
    "nets/w.bin": b"\0",
    "nets/blocks/__init__.py": "",
    "nets/blocks/act.py": "from . import maths\nimport torch\n",
    "nets/blocks/maths.py": "",
    "nets/train.py": "from a import Model\n",
}


@pytest.fixture
def searched(monkeypatch, tmp_path, home):
    """The models' names. The first search for `b` is interrupted, after a gain that no later one reaches."""
    names = []

    async def optimize_model(problem, device, _options, out, _on_progress, _on_cancel, on_gain):
        names.append(problem.name)
        speedup = 3.0 if problem.name == "b" and names.count("b") == 1 else 2.0
        lay_out(out, {"model_new.py": f"GAIN = {speedup}\n", "original/__init__.py": "", "original/w": b"\xff\0"})
        comparison = Comparison(speedup, 1.0, speedup, (1.5, 9.0))
        result = ModelResult(problem.name, Status.IMPROVED, device, comparison=comparison, folder=out)
        if speedup == 3:
            on_gain(result)
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(60)
        return result

    async def device(*_):
        return GPU

    monkeypatch.setattr(model_orders, "optimize_model", optimize_model)
    monkeypatch.setattr(model_orders, "choose_model_device", device)
    lay_out(tmp_path, FILES)
    return names


def test_models_resume_and_end_as_folders_and_one_patch(cli, searched):
    assert cli("model", "nets", "--out", "out").status == 130
    ran = cli("model", "nets", "--out", "out", "--json")
    assert (ran.status, searched) == (0, ["a", "b", "b"])
    found = [(each["written"], each["speedup"], each["interrupted"]) for each in ran.json["files"]]
    assert found == [("out/a", 2, False), ("out/deep/b", 3, False)]
    apply(Path(ran.json["patch_file"]).read_bytes())
    for name in ("model_new.py", "original/__init__.py", "original/w"):
        assert Path("nets/deep/b_new", name).read_bytes() == Path("out/deep/b", name).read_bytes()
    assert "2 models in 2 files: 2 improved." in cli("model", "nets").out


def test_a_model_travels_with_what_it_imports_and_opens(searched, tmp_path):
    reads = footprint_of(read_problem(tmp_path / "nets/a.py"), tmp_path).reads
    assert reads == {tmp_path / name for name in FILES.keys() - {"nets/deep/b.py", "nets/train.py"}}


def test_a_folder_without_models_is_refused(cli, searched):
    assert cli("model", "nets/blocks").is_refusal("holds no model")
