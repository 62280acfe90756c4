import asyncio
import contextlib
import sys

import numpy as np
import psutil
import pyopencl as cl
import pytest

from modelblaster.server.lsp import store
from tests.lsp.client import APPLY, CANCEL, FULL, OPTIMIZE, PATIENCE, ServerError

PRODUCT = """// C = A B, with é and 😀 in a comment.
// @workload n=192 A[n*n] B[n*n] C[n*n]
// @launch global=(n,n) local=(8,8)
__kernel void product(int n, __global const float *A, __global const float *B, __global float *C)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= n || y >= n) return;
    float sum = 0.0f;
    for (int k = 0; k < n; k++)
        sum += A[y * n + k] * B[k * n + x];
    C[y * n + x] = sum;
}
"""
ENDLESS = """// @workload n=64 x[n]
// @launch global=(n)
__kernel void endless(volatile __global int *x, int n) { for (;;) x[get_global_id(0)] += 1; }
"""
ON_CPU = {"initializationOptions": {"devices": {"opencl": "opencl:cpu"}}}


def run_product(source, a, b):
    """With pyopencl alone, under the draft's own launch."""
    devices = (each for platform in cl.get_platforms() for each in platform.get_devices())
    context = cl.Context([next(each for each in devices if each.type & cl.device_type.CPU)])
    queue, c, n = cl.CommandQueue(context), np.zeros_like(a), len(a)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (a, b, c)]
    cl.Kernel(cl.Program(context, source).build(), "product")(
        queue, (-(-n // 8) * 8,) * 2, (8, 8), np.int32(n), *buffers
    )
    cl.enqueue_copy(queue, c, buffers[2])
    return c


async def test_a_draft_becomes_a_faster_edit_with_the_same_results(editor):
    await editor.start(FULL, **ON_CPU)
    buffer = editor.open("product.cl", PRODUCT.replace("\n", "\r\n"))
    command = (await buffer.actions("sum +="))[OPTIMIZE]["command"]
    command["arguments"][0] |= {"max_evals": 1, "budget": 1000}
    await editor.request("workspace/executeCommand", command)
    assert (await editor.progress("begin"))["value"]["cancellable"]
    buffer.replace("// C = A B", "#define UNRELATED 1\r\n\r\n// Typed meanwhile.\r\n// C = A B")
    assert APPLY not in await buffer.actions("sum +=")

    assert "faster" in (await editor.progress('"end"'))["value"]["message"]
    assert await buffer.offered() == ["product"]
    action = (await buffer.actions("sum +="))[APPLY]
    report = await buffer.command("report")
    assert [(each["parent"], each["chosen"]) for each in report["tree"]] == [(None, False), (0, True)]
    assert [each["role"] for each in report["roofline"]["points"]] == ["original", "chosen"]

    assert [each.id for each in store.load(editor.folder / "product.cl")] == [report["offer"]]

    buffer.replace("sum = 0.0f", "sum = 1.0f")
    assert (await buffer.offered(), await buffer.actions("sum +=", [APPLY])) == ([], {})
    with pytest.raises(ServerError, match="has changed"):
        await editor.request("codeAction/resolve", action)
    buffer.replace("sum = 1.0f", "sum = 0.0f")

    before = buffer.text
    buffer.apply((await editor.request("codeAction/resolve", action))["edit"])
    assert await buffer.offered() == []
    assert buffer.text != before
    assert buffer.text.startswith("#define UNRELATED 1\r\n")
    assert buffer.text.count("\n") == buffer.text.count("\r\n")
    a, b = np.random.default_rng(1).normal(size=(2, 77, 77)).astype(np.float32)
    np.testing.assert_allclose(run_product(buffer.text, a, b), run_product(before, a, b), atol=1e-4)
    np.testing.assert_allclose(run_product(buffer.text, a, b), a @ b, atol=1e-4)


async def descendants(editor, are_stuck):
    """The server's, once there are any, or once one of them is stuck in the kernel."""
    await editor.progress("timing the original" if are_stuck else "starting")
    while True:
        family = psutil.Process(editor.process.pid).children(recursive=True)
        if family and not are_stuck and "child" in family[0].cmdline()[-1]:
            return family
        with contextlib.suppress(psutil.NoSuchProcess):
            if any("endless.so" in mapped.path for each in family for mapped in each.memory_maps()):
                return family
        await asyncio.sleep(0.25)  # reading memory maps is slow work


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextlib.asynccontextmanager
async def doomed_episode(buffer, is_stuck=False):
    """What is done inside must end all its processes. The kernel never ends by itself."""
    buffer.editor.events.clear()
    await buffer.optimize(budget=1000)
    family = await asyncio.wait_for(descendants(buffer.editor, is_stuck), PATIENCE)
    yield family
    async with asyncio.timeout(PATIENCE):
        while any(map(is_alive, family)):
            await asyncio.sleep(0.05)


async def test_no_process_outlives_its_episode(editor, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_API_KEY", "not-for-children")
    await editor.start(FULL, **ON_CPU)
    buffer = editor.open("endless.cl", ENDLESS)

    async def is_idle():
        return list(await buffer.actions("for (", [OPTIMIZE, CANCEL])) == [OPTIMIZE]

    async with doomed_episode(buffer, is_stuck=True) as family:
        assert "MODELBLASTER_API_KEY" not in family[0].environ()
        editor.notify("window/workDoneProgress/cancel", {"token": (await editor.progress("begin"))["token"]})
        await editor.progress("cancelled")
    assert await is_idle()
    async with doomed_episode(buffer, is_stuck=True) as family:
        family[0].kill()
        await editor.message("ended unexpectedly")
    assert await is_idle()
    async with doomed_episode(buffer):
        buffer.replace("n=64", "n=32")
        await editor.message("Stopped optimising endless: it was edited")
    assert await is_idle()
    async with doomed_episode(buffer):
        await editor.request("shutdown", None)


async def test_nor_does_one_outlive_the_editor(editor):
    """The server then exits with no tidying up, as if it were killed."""
    stand_in = await asyncio.create_subprocess_exec(sys.executable, "-c", "input()", stdin=asyncio.subprocess.PIPE)
    await editor.start(FULL, processId=stand_in.pid, **ON_CPU)
    async with doomed_episode(editor.open("endless.cl", ENDLESS)):
        stand_in.kill()
        await stand_in.wait()
    assert await editor.process.wait() == 1
