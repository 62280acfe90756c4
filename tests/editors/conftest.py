import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from modelblaster.engine.episode.results import Status
from modelblaster.engine.model.loop.publishing import ENTRY, publish
from modelblaster.engine.model.loop.results import ModelResult, Partition
from modelblaster.engine.model.program import Implementation
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.lsp import store
from modelblaster.server.lsp.models.finding import find_model
from modelblaster.server.lsp.models.record import ModelRecord, stamp_of
from modelblaster.targets.home import cache_dir
from tests.lsp.launched import offer_in

PRODUCT = """// C = A B
// @workload n=192 A[n*n] B[n*n] C[n*n]
// @launch global=(n,n) local=(8,8)
__kernel void product(int n, __global const float *A, __global const float *B, __global float *C)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= n || y >= n) return;
    C[y * n + x] = 0.0f;
    for (int k = 0; k < n; k++)
        C[y * n + x] += A[y * n + k] * B[k * n + x];
}
"""
GATHER = """__kernel void gather(__global const int *at, __global float *x, int n)
{
	x[at[get_global_id(0)] * WIDTH] = n * DEPTH; // Décalé.
}"""
MODEL = """import torch

class Model(torch.nn.ReLU): pass
def get_inputs(): return [torch.randn(4)]
def get_init_inputs(): return []
"""


def optimised_model_in(folder):
    (folder / "net.py").write_text(MODEL)
    written = folder.with_name("written")
    written.mkdir()
    (written / ENTRY).write_text("class ModelNew: pass\n")
    cached, _ = publish(written, folder.with_name("cached"))
    step = Partition(("relu",), Implementation.GENERATED, kernel="relu", file="kernels/relu.cl", seconds=1e-3, share=1)
    times = Comparison(2e-3, 1e-3, 2.0, (1.9, 2.1))
    result = ModelResult("net", Status.IMPROVED, comparison=times, partitions=(step,), folder=cached)
    return folder / "net.py", ModelRecord(find_model(MODEL).footprint, result, False, stamp_of(cached))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """With a stored offer for `sum.cuh`, whose launches are in two other files, and a result for `net.py`."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/cache").symlink_to(cache_dir())  # so that the device's limits are measured only once
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path / "home"))
    folder = tmp_path / "kernels"
    store.save(*offer_in(folder))
    store.save(*optimised_model_in(folder))
    (folder / "product.cl").write_text(PRODUCT)
    (folder / "à remplir.CL").write_text(GATHER, "utf-16", newline="\r\n")
    return folder


@pytest.fixture
def run(workspace, tmp_path):
    """Runs a program in the workspace, with our server on the PATH and none of the developer's editor files."""
    private = {f"XDG_{kind}_HOME": tmp_path / kind.lower() for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    private |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(*words, **variables):
        process = subprocess.Popen(
            words, cwd=workspace, env=os.environ | private | variables, stdin=subprocess.DEVNULL, process_group=0
        )
        try:
            assert process.wait(600) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    return run
