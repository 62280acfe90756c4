"""Python files that hold a model."""

import ast
import json
from pathlib import Path

import psutil
import pytest

from modelblaster.server.lsp.models.finding import find_model
from tests.lsp.client import CANCEL, OPTIMIZE, PLUGIN, Editor, ServerError

MODEL = '''"""Scales, with é and 😀."""
import pathlib, torch
pathlib.Path(__file__).with_name("ran").touch()

@(lambda kind: kind)
class Model(torch.nn.Module):
    def forward(self, x):
        return (x * 2 + 1).relu()

def get_inputs(): return [torch.randn(64, 512)]
def get_init_inputs(): return []
'''
ON_CPU = {"initializationOptions": {"devices": {"pytorch": "opencl:cpu"}, "modelBudget": 1000}}


@pytest.mark.parametrize(
    ("text", "is_model"),
    [
        (MODEL, True),
        (MODEL.replace("(x * 2", "((x * 2"), True),
        ("try:\n from a import Net as Model\nexcept E: pass\nget_inputs = get_init_inputs = list", True),
        (MODEL.replace("def get_inputs", "# def get_inputs"), False),
        (MODEL.replace("class Model", "class ModelNew"), False),
        (f"TEXT = '''\n{MODEL}'''", False),
        (f"TEXT = '''\n{MODEL}'''\nhalf(typed", False),
        ("def f():\n class Model: pass\n def get_inputs(): pass\n def get_init_inputs(): pass", False),
        ("Model, get_inputs, get_init_inputs\0" + "(" * 9999, False),
    ],
    ids=range(9),
)
def test_a_model_is_known_by_what_its_file_defines(text, is_model):
    found = find_model(text)
    assert (found and text[slice(*found.name_span)]) == ("Model" if is_model else None)


async def test_opening_runs_nothing_and_other_python_gets_nothing(editor):
    await editor.start(PLUGIN, **ON_CPU)
    model = editor.open("net.py", MODEL.replace("\n", "\r\n"))
    assert await model.lenses() == [("Model", "Optimise")]
    assert OPTIMIZE in await model.actions("get_inputs")
    assert await model.listed("get_inputs", triggerKind=2) == []
    assert (await model.hover("Model"), await model.completions("@"), await model.diagnostics()) == (None, None, [])
    with pytest.raises(ServerError, match="has not been optimised"):
        await model.command("openModel")

    other = editor.open("inline.py", 'SOURCE = """__global__ void k(float *x) { x[0] = 1; }"""\n')
    assert (await other.lenses(), await other.listed("SOURCE"), await other.diagnostics()) == ([], [], [])
    await other.optimize()
    await editor.message("inline.py is not a Python file with `Model`")
    assert not (editor.folder / "ran").exists()


async def test_a_comment_lets_an_episode_go_on_and_an_edit_stops_it(editor):
    await editor.start(PLUGIN, **ON_CPU)
    buffer = editor.open("net.py", MODEL)
    await buffer.optimize()
    buffer.replace("import pathlib", "# Unsaved.\nimport pathlib")
    assert CANCEL in await buffer.actions("class Model")
    buffer.replace("x * 2", "x * 3")
    await editor.message("Stopped optimising Model: it was edited")
    assert await buffer.lenses() == [("Model", "Optimise")]


async def test_an_unsaved_model_becomes_a_folder_that_outlasts_the_server(editor):
    pytest.importorskip("torch")
    await editor.start(PLUGIN, **ON_CPU)
    buffer = editor.open("net.py", MODEL)
    await buffer.optimize(budget=1)  # too short for episodes, which have tests of their own
    assert (await editor.progress("begin"))["value"]["cancellable"]
    await editor.message("net(: a verified ModelNew| is unchanged)")
    report = await buffer.command("report")
    assert {each["implementation"] for each in report["partitions"]} == {"generated"}
    assert "relu" in json.dumps(report["table"]) and report["folder"] in report["markdown"]
    assert await buffer.offered() == ["Model"] * (report["status"] == "improved")
    assert not [each for each in psutil.Process(editor.process.pid).memory_maps() if "libtorch" in each.path]

    kernel = report["partitions"][0]["file"]
    await buffer.command("openModel", file=kernel)
    await editor.until(lambda event: event.get("params", {}).get("uri") == Path(report["folder"], kernel).as_uri())
    with pytest.raises(ServerError, match="not one of the model's kernels"):
        await buffer.command("openModel", file="../../net.py")
    saved = editor.folder / "net_optimized"
    assert await buffer.command("saveModel") == {"folder": str(saved)}
    assert "ModelNew" in ast.dump(ast.parse((saved / "model_new.py").read_text()))
    await editor.stop()

    later = Editor(editor.folder)
    try:
        await later.start(PLUGIN)
        buffer = later.open("net.py", MODEL)
        assert (await buffer.command("report"))["folder"] == str(saved)
        buffer.replace("x * 2", "x * 3")
        assert await buffer.lenses() == [("Model", "Optimise")]
    finally:
        await later.stop()
