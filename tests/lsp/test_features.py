"""What needs no episode. Each line has wide characters before the place that matters."""

import re

import pytest

from modelblaster.engine.capture import format as capture
from modelblaster.engine.capture.fitting import fingerprint, parameters_of
from modelblaster.engine.capture.store import keep, spool
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.targets.language import Language
from tests.lsp.client import FULL, PLUGIN, WORKLOAD
from tests.lsp.test_typing import check_hints_follow_the_typing

SOURCE = """#define WIDTH 64
/* 😀 */ __kernel void rows(/* é😀 */ __global const float *x, __global float *y, int cols)
{
    int r = get_global_id(0);
    float sum = 0.0f;
    for (int j = 0; j < cols; j++)
        /* é😀 */ sum += x[r * cols + j];
    /* é😀 */ y[r] = sum * 0.7;
}

// @workload n=8 y[n] // é😀
__kernel void fill(__global float *y, int n, float value) { if (get_global_id(0) < n) y[get_global_id(0)] = value; }
"""
GATHER = """// @workload n=8 at[n] x[n]
__kernel void gather(__global const int *at, __global float *x, int n) { x[at[get_global_id(0)]] = n; }
"""
ORDINARY = """#include <stddef.h>
// @workload n=
void scale(float *y, size_t n) { for (size_t i = 0; i < n; i++) y[i * n] *= 0.7; }
"""


async def found(buffer, since=0):
    return [(each["code"], buffer.text_at(each["range"])) for each in await buffer.diagnostics(since)]


@pytest.mark.parametrize(("capabilities", "line_end"), [(FULL, "\n"), ({}, "\r\n")], ids=["utf-8", "utf-16-crlf"])
async def test_each_feature_is_in_its_place(editor, capabilities, line_end):
    await editor.start(capabilities)
    buffer = editor.open("rows.cl", SOURCE.replace("\n", line_end))
    assert await buffer.lenses() == [("rows", "Optimise"), ("fill", "Optimise")]
    strides = [(before.rpartition("😀")[2], label) for before, label in await buffer.inlays()]
    assert strides[:2] == [(" */ sum += x[r * cols + j]", "stride cols"), (" */ y[r]", "stride 1")]

    name, text = await buffer.hover("rows")
    assert (name, "not timed" in text, "strided-global-access" in text) == ("rows", True, True)
    assert "Slow:" in (await buffer.hover("+ j]"))[1]
    assert await buffer.hover("get_global_id") is await buffer.hover("WIDTH") is None

    await check_hints_follow_the_typing(editor, line_end)
    await check_annotations(buffer, line_end)
    await check_fixes(buffer, line_end)

    gather = editor.open("gather.cl", GATHER)
    gather.apply((await gather.actions("gather"))[WORKLOAD]["edit"])
    assert gather.text.startswith("// @workload n=8 at[n]=ints(0,n) x[n]\n")

    ordinary = editor.open("ordinary.c", ORDINARY)
    assert await ordinary.diagnostics() == await ordinary.lenses() == await ordinary.inlays() == []
    assert (await ordinary.hover("scale"), await ordinary.completions("// @")) == (None, None)
    assert await ordinary.actions("scale") == {}
    assert "Traceback" not in editor.log.read_text()


async def check_annotations(buffer, line_end):
    assert list(await buffer.completions("// @")) == ["workload", "launch", "require", "build"]
    assert list(await buffer.completions("y[n] ")) == ["value"]
    assert {"n", "WIDTH", "cdiv"} <= set(await buffer.completions("n=8 y["))
    assert await buffer.completions("x[r") is None
    buffer.replace("n=8", "n=8 valeu=1")
    assert ("bad-annotation", "valeu") in await found(buffer)
    assert buffer.text_at((await buffer.completions("n=8 val"))["value"]["range"]) == "val"
    buffer.replace("n=8 valeu=1", "n=0")
    assert "bad-annotation" in dict(await found(buffer))
    buffer.replace("n=0", "n=8")

    for kernel in ("fill", "rows"):
        buffer.apply((await buffer.actions(kernel))[WORKLOAD]["edit"])
        assert "bad-annotation" not in dict(await found(buffer))
        assert WORKLOAD not in await buffer.actions(kernel)
    assert "// @workload n=8 y[n] value=" in buffer.text
    assert "// @workload cols=" in buffer.text
    assert buffer.text.count("\n") == buffer.text.count(line_end)


async def check_fixes(buffer, line_end):
    fixes = await buffer.listed("0.7", ["quickfix"])
    buffer.apply(next(each for each in fixes if each.get("isPreferred"))["edit"])
    assert "sum * 0.7f;" in buffer.text
    assert "accidental-double" not in dict(await found(buffer))

    fixes = {each["title"]: each for each in await buffer.listed("+ j]", ["quickfix"])}
    buffer.apply(fixes["Ignore strided-global-access here"]["edit"])
    assert f"ignore[strided-global-access]{line_end}        /* é" in buffer.text
    assert "strided-global-access" not in dict(await found(buffer))
    assert "strided-global-access" in await buffer.completions("ignore[str")


NEEDY = """\ufeff// @workload n=8 x=zeros
\t__kernel void needy(__global const int *at, __global float *x, int n) { x[at[n] * WIDTH] = 1; }"""
SNIPPETS = PLUGIN | {"workspace": {"workspaceEdit": {"documentChanges": True, "snippetEditSupport": True}}}


async def test_a_missing_fact_is_named_and_the_cursor_goes_to_its_blank(editor):
    async def selected():
        shown = await editor.until(lambda event: event.get("method") == "window/showDocument")
        editor.events.remove(shown)
        return buffer.text_at(shown["params"]["selection"])

    await editor.start(PLUGIN)
    buffer = editor.open("déjà vu.CL", NEEDY)
    assert "needs input: WIDTH comes from the host" in (await buffer.hover("needy"))[1]
    action = (await buffer.actions("needy"))[WORKLOAD]
    assert action["title"] == "Add what needy needs to run, to fill in"
    buffer.apply(action["edit"])
    assert buffer.text == NEEDY.replace("\t", "\t// @build -DWIDTH=VALUE\n\t")
    assert ("bad-annotation", "VALUE") in await found(buffer)
    await editor.request("workspace/executeCommand", action["command"])
    assert await selected() == "VALUE"

    buffer.replace("VALUE", "2")
    await buffer.command("annotate")
    assert await selected() in ("ELEMENTS", "LIMIT")
    assert buffer.text.startswith("\ufeff// @workload n=8 x")
    assert [text for code, text in await found(buffer) if code == "bad-annotation"] in (["ELEMENTS"], ["LIMIT"])


async def test_guesses_are_shown_and_written_as_tab_stops_only_when_asked_for(editor):
    await editor.start(SNIPPETS)
    buffer = editor.open("rows.opencl", SOURCE)
    _, hover = await buffer.hover("rows")
    assert re.search(r"Would be guessed for a CPU:\n(\n- .*)+cols=\d+.*\n.* `x\[\S+\]` y", hover)
    (action,) = await buffer.listed("rows", [WORKLOAD], triggerKind=2)
    assert not action.keys() & {"edit", "command"}
    (edit,) = (await editor.request("codeAction/resolve", action))["edit"]["documentChanges"][0]["edits"]
    assert re.search(r"// @workload cols=\$\{1:\d+\} ", edit["snippet"]["value"])


def record_capture(path, **seconds):
    unit = read_unit(SOURCE, Language.OPENCL, path)

    def recorded(kernel):
        definition = capture.Definition(str(path), fingerprint(unit, kernel), parameters_of(kernel))
        return capture.Kernel(kernel.name, "opencl", 12, seconds[kernel.name], (), definitions=(definition,))

    kernels = tuple(map(recorded, unit.kernels))
    with spool() as folder:
        keep(capture.Capture(capture.FORMAT, ("./solve", "big"), str(path.parent), "2026-01-01", 0, kernels), folder)


async def test_a_new_capture_shows_each_kernel_s_share_of_time(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path / "home"))
    await editor.start(PLUGIN)
    buffer = editor.open("rows.cl", SOURCE)
    await buffer.diagnostics()
    seen = len(editor.events)
    record_capture(tmp_path / "rows.cl", rows=3.0, fill=1.0)
    await editor.until(lambda event: event.get("method") == "workspace/codeLens/refresh", seen)
    assert dict(await buffer.lenses())["rows"] == "Optimise (75% of captured time)"
    assert "Captured: 25% of kernel time in `./solve big`, 12 launches" in (await buffer.hover("fill"))[1]
    buffer.replace("int cols)", "int cols, int more)")
    assert dict(await buffer.lenses())["rows"] == "Optimise"
    assert "is set aside" in (await buffer.hover("rows"))[1]


async def test_settings_take_effect_without_an_edit(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    await editor.start(FULL)
    buffer = editor.open("rows.cl", SOURCE)
    assert set(dict(await found(buffer))) >= {"strided-global-access", "accidental-double"}

    async def until_gone(rule, since):
        def lacks_it(event):
            listed = (event.get("params") or {}).get("diagnostics")
            return listed is not None and rule not in [each["code"] for each in listed]

        await editor.until(lacks_it, since)

    for name, rule in [("modelblaster.toml", "accidental-double"), ("config.toml", "strided-global-access")]:
        seen = len(editor.events)
        (tmp_path / name).write_text(f'[hints]\ndisable = ["{rule}"]\n')
        await until_gone(rule, seen)

    off = {"codeLens": False, "inlayHints": {"strides": False}, "hover": False, "devices": {"rvv": "rvv:sifive-x280"}}
    editor.notify("workspace/didChangeConfiguration", {"settings": off | {"hints": {"disable": ["strided"]}}})
    assert (await buffer.lenses(), await buffer.inlays(), await buffer.hover("rows")) == ([], [], None)
    await editor.message("no rule `strided`")
    state = await editor.open("v.c", "#include <riscv_vector.h>\n" + ORDINARY).command("state")
    assert (state["language"], state["device"]) == ("rvv", "rvv:sifive-x280")
