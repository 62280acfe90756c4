"""Whole episodes on a server, behind a real sshd."""

import asyncio
import json
import subprocess
import sys

import numpy as np
import pytest

from modelblaster.targets import lock
from modelblaster.targets.client import Worker
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError, LinkLostError
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Launch, Source
from modelblaster.targets.remote.adding import add_host
from modelblaster.targets.remote.transport import Setup
from tests.lsp.client import APPLY, FULL
from tests.remote.sshd import URL
from tests.targets.processes import survivors

# Fixed sizes keep the trials few.
POWERS = """#include "gain.h"
// @workload x[32768]=load("x.npy") y[32768]
// @launch global=(32768) local=(64)
__kernel void powers(__global const float *x, __global float *y)
{
    int i = get_global_id(0);
    y[i] = GAIN * pow(x[i], 2.0f) + pow(x[i], 3.0f);
}
"""
SPIN = "__kernel void spin(volatile __global int *x) { while (x[0]) x[1]++; x[1] = 7; }"


@pytest.fixture
def draft(tmp_path):
    (tmp_path / "gain.h").write_text("#define GAIN 0.7\n")
    np.save(tmp_path / "x.npy", np.resize(np.arange(1, 100, dtype=np.float32), 32768))
    (path := tmp_path / "it's a $(draft).cl").write_text(POWERS)
    return path


async def add(start_sshd):
    sshd = start_sshd()
    await add_host("lab", URL, Setup(print, python=sys.executable))
    return sshd


def test_an_episode_goes_on_after_a_cut_and_counts_each_outcome_once(start_sshd, cli, executable, draft):
    sshd = start_sshd()
    added = cli("devices", "add", "lab", URL, "--python", sys.executable, "--json").json
    assert {each["host"] for each in added["devices"]} == {"lab"} and sshd.relay.connections == 1
    (damaged,) = sshd.root.glob("code/*/modelblaster/targets/protocol.py")
    damaged.write_text("raise SystemExit('another version')")

    command = [executable, "optimize", draft, "--device=lab/opencl:cpu", "--max-evals=1", "--budget=900", "--json"]
    with subprocess.Popen(
        [*command, "--in-place", "--technique=cheaper-maths"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert any("so far" in line for line in run.stderr)
        first, connections, before = sshd.processes(), sshd.relay.connections, sshd.relay.bytes
        sshd.relay.cut()
        assert first and not survivors(first)
        found, complaints = json.loads(run.stdout.read()), run.stderr.read()
    (kernel,) = found["kernels"]
    assert (run.returncode, kernel["status"], found["device"]["id"][:11]) == (0, "improved", "lab/opencl:")
    assert "the connection to lab dropped" in json.dumps(kernel) + complaints and "pow(" not in draft.read_text()
    assert (connections, sshd.relay.connections) == (2, 3)
    assert sshd.relay.bytes - before < 30_000  # where one buffer is 131,072
    assert len(kernel["history"]) == 1 and len(list(sshd.root.glob("data/*"))) == 1
    assert cli("kb", "show", "--json").json["outcomes"] == 2  # the evaluation, and its confirmation
    assert not survivors(sshd.processes()) and not list(sshd.tmp.iterdir())

    assert cli("devices", "remove", "lab").status == 0
    assert not sshd.root.exists() and cli("check", draft, "--device=lab").is_refusal("unknown device 'lab'")


async def test_the_editor_keeps_the_verified_variant_when_the_host_dies(start_sshd, editor, draft):
    sshd = await add(start_sshd)
    await editor.start(FULL, initializationOptions={"devices": {"opencl": "lab"}})
    buffer = editor.open(draft.name, POWERS)
    assert any(each["id"].startswith("lab/") for each in (await editor.command("devices"))["devices"])
    await buffer.optimize(budget=900)
    await editor.progress("verified")
    far, connections = sshd.processes(), sshd.relay.connections
    sshd.relay.is_shut = True
    sshd.relay.cut()

    assert "faster" in (await editor.progress('"end"'))["value"]["message"]
    assert "tried 3 times" in (await editor.message("the search ended early: cannot reach lab"))["message"]
    assert sshd.relay.connections == connections + 3 and not survivors(far)
    assert (await buffer.command("report"))["device"]["id"].startswith("lab/")
    buffer.apply((await editor.request("codeAction/resolve", (await buffer.actions("GAIN *"))[APPLY]))["edit"])
    assert buffer.text != POWERS


async def test_a_far_worker_holds_the_far_lock_and_ends_with_the_connection_though_it_spins(start_sshd):
    sshd = await add(start_sshd)
    device = await choose_device(Language.OPENCL, "lab/opencl:cpu")
    async with Worker(device) as worker:
        with pytest.raises(BuildError, match="undeclared") as refusal:
            await worker.build(Source("__kernel void k() { nothing = 1; }", ("k",)))
        assert "nothing" in refusal.value.log
        x = await worker.allocate(8)
        launch = Launch(await worker.build(Source(SPIN, ("spin",))), "spin", (x,), (1,), (1,))
        await worker.write(x, np.zeros(2, np.int32))
        async with worker.exclusive():
            await worker.time([[launch]], flush=False)
            with pytest.raises(TimeoutError):  # the far end is this machine, so it is the lock of our own cores
                async with asyncio.timeout(0.05), lock.exclusive(device.at_home):
                    pass
        assert (await worker.read(x)).view(np.int32).tolist() == [0, 7] and await worker.overrun(x) is None

        await worker.write(x, np.ones(2, np.int32))
        spinning = asyncio.create_task(worker.run([launch]))
        await asyncio.sleep(0.1)
        far = sshd.processes()
        sshd.relay.cut()
        with pytest.raises(LinkLostError, match="the connection to lab dropped"):
            await spinning
    assert len(far) > 2 and not survivors(far)
