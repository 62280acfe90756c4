import psutil
import pytest

from tests.lsp.client import FULL, OPTIMIZE, ServerError

ROWS = """// é \f \u2028 😀
__kernel void rows(__global const float *x, __global float *y, int cols)
{
    int r = get_global_id(0);
    float sum = 0.0f;
    for (int j = 0; j < cols; j++) /* é😀 */ sum += x[r * cols + j];
    y[r] = sum;
}
"""


async def strided(buffer, since=0):
    return [each for each in await buffer.diagnostics(since) if each["code"] == "strided-global-access"]


async def check_hints_follow_the_typing(editor, line_end):
    """`test_features` runs it in each encoding."""
    buffer = editor.open("typed.cl", ROWS.replace("\n", line_end))
    (hint,) = await strided(buffer)
    assert hint["source"] == "modelblaster"
    assert "measured" in hint["message"].lower()
    assert buffer.text_at(hint["range"]) == "x[r * cols + j]"

    buffer.replace("// é", "__kernel void half_typed(__global float *a, int" + line_end + "// é")
    assert [buffer.text_at(each["range"]) for each in await strided(buffer)] == ["x[r * cols + j]"]
    buffer.replace("r * cols + j", "j * cols + r")
    assert await strided(buffer) == []

    assert list(await buffer.actions("y[r]", only=[OPTIMIZE])) == [OPTIMIZE]
    assert OPTIMIZE in await buffer.actions("y[r]", only=["refactor"])
    assert await buffer.actions("y[r]", only=["quickfix"]) == await buffer.actions("half_typed") == {}


async def test_the_device_comes_from_the_editor_then_the_user(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text('[devices]\nopencl = "opencl:cpu"')
    await editor.start(FULL)
    buffer = editor.open("rows.cl", ROWS)
    assert await strided(buffer) == []

    seen = len(editor.events)
    settings = {"modelblaster": {"devices": {"opencl": "opencl:gpu"}}}
    editor.notify("workspace/didChangeConfiguration", {"settings": settings})
    assert len(await strided(buffer, seen)) == 1

    seen, editor.settings = len(editor.events), {"devices": {"opencl": "opencl:cpu"}}
    editor.notify("workspace/didChangeConfiguration", {"settings": None})
    assert await strided(buffer, seen) == []


async def test_nothing_takes_it_down_and_opening_runs_nothing(editor, tmp_path):
    (tmp_path / "modelblaster.toml").write_text("[devices")
    (tmp_path / "pygls.py").write_text("raise SystemExit")
    await editor.start({}, initializationOptions={"budget": "soon"})
    await editor.message("`budget`")
    for name, text in {"empty.cl": "", "binary.cu": "\0\ud800\x7f" * 99, "plain.c": "int main() {}"}.items():
        assert await editor.open(name, text).diagnostics() == []
    deep = editor.open("deep.cl", "__kernel void k(__global int *x) { x[0] = " + "(" * 9999 + "1" + ")" * 9999 + "; }")
    assert [each["code"] for each in await deep.diagnostics()] == ["not-read"]
    editor.process.stdin.write(b"Content-Length: 5\r\n\r\n{nope")

    buffer = editor.open("rows.cl", ROWS)
    assert len(await strided(buffer)) == 1
    await editor.message("not valid TOML")
    for argument, error in [({"budget": -1}, "`budget`"), ({"uri": "file:///other.cl"}, "not open")]:
        with pytest.raises(ServerError, match=error):
            await buffer.optimize(**argument)
    await buffer.optimize(kernel="[x](command:y)\x1b")
    assert (await editor.message("no complete kernel"))["message"].endswith("`[x] (command:y) `")

    server = psutil.Process(editor.process.pid)
    assert server.children() == []
    assert not [each.path for each in server.memory_maps() if "OpenCL" in each.path or "numpy" in each.path]

    await editor.request("shutdown", None)
    editor.notify("exit", None)
    assert await editor.process.wait() == 0
