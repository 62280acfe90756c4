"""The C program that a model becomes on RVV, from a program that is written out here."""

import subprocess
from itertools import pairwise

import numpy as np
import pytest

from modelblaster.engine.model.graph import Node, Ref, Role, Source
from modelblaster.engine.model.output import c_program_cycles
from modelblaster.engine.model.output.c_program import write_c_program
from modelblaster.engine.model.output.c_program_stages import place, stages_of
from modelblaster.engine.model.program import Call, Implementation, Kernel, Launch, Program, Storage, View
from modelblaster.targets.device import CYCLE
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from modelblaster.targets.rvv.runner import emulator

N = 40
SCALE = """#include <riscv_vector.h>
// @workload n=40 x[n] w[n] y[n]
void scale(const float *x, const float *w, float *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i] * w[i] + 1; }
"""


def node(result, *operands, op="aten.mul.Tensor"):
    return Node(op, {each: Ref(each) for each in operands}, (result,), module="a\nb\\")


def launch(y, x, w="folded"):
    return Launch("scale", (x, w), (y,), (("n", N),), (node(y, x, w),))


def program_of(*steps):
    setup = (launch("folded", "w", "w"),)
    made = [each.writes[0] if isinstance(each, Launch) else each.node.name for each in (*setup, *steps)]
    storages = dict.fromkeys(["x", "w", *made], Storage((N,), "float32", (0,)))
    views = {name: View(name, (N,), (1,)) for name in storages}
    sources = (Source("x", Role.INPUT, "x"), Source("w", Role.PARAMETER, "w"))
    return Program(
        Language.RVV, sources, storages, views, {"scale": Kernel("scale", SCALE)}, setup, steps, (Ref("y"),), ()
    )


# The names are a keyword, the kernel's, a parameter's and no identifier at all.
CHAIN = program_of(*(launch(y, x) for x, y in pairwise(["x", "float", "scale", "t", "1.a", "y"])))


@pytest.fixture
async def device():
    return await choose_device(Language.RVV, "rvv:spacemit-x60")


def test_a_call_splits_the_stages_and_only_what_crosses_it_leaves_the_arena():
    call = Call(node("sorted", "b", op="aten.sort.default"), Implementation.FALLBACK)
    steps = launch("a", "x"), launch("b", "a"), launch("y", "a"), call, launch("c", "sorted"), launch("y", "c")
    (setup,), (first, middle, last) = stages_of(program_of(*steps))
    assert (setup.name, setup.takes, setup.gives, middle) == ("setup", ("w",), ("folded",), call)
    assert (first.name, first.takes, first.gives, first.own) == ("forward_1", ("x", "folded"), ("b", "y"), ["a"])
    assert (last.takes, last.gives, last.own) == (("sorted", "folded", "y"), ("y",), ["c"])  # `y` is filled in parts


def test_the_arena_reuses_what_is_no_longer_needed():
    _, (stage,) = stages_of(CHAIN)
    sizes = {"float": 100, "scale": 64, "t": 10, "1.a": 200}
    assert place(stage, sizes, reuse=True) == ({"1.a": 0, "float": 0, "scale": 128, "t": 256}, 320)
    assert place(stage, sizes, reuse=False)[1] == 128 + 64 + 64 + 256


async def test_the_makefile_builds_a_program_that_reads_and_writes_files(tmp_path, device):
    def run(*arguments):
        return subprocess.run([*emulator(512, True), "model", *arguments], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/scale.c").write_text(SCALE)
    write_c_program(tmp_path, CHAIN, device, reuse_buffers=True)
    built = subprocess.run(["make", "CPPFLAGS=-Wall -Wextra -Werror"], cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    x, w = np.random.default_rng(0).random((2, N), np.float32)
    w.tofile(tmp_path / "w.bin")
    assert run(".").stderr == "model: ./x.bin: No such file or directory\n"
    x[1:].tofile(tmp_path / "x.bin")
    assert run(".").stderr == "model: x.bin: its size is not that in model.h\n"
    assert run(".", "backward").stderr == "model: usage: model DIRECTORY [setup | forward]\n"
    x.tofile(tmp_path / "x.bin")
    assert run(".").returncode == 0
    for _ in CHAIN.steps:
        x = x * (w * w + 1) + 1
    np.testing.assert_allclose(np.fromfile(tmp_path / "output.bin", np.float32), x, rtol=1e-5)


async def test_a_launch_is_estimated_once_and_a_long_one_in_proportion(device, monkeypatch, tmp_path):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    monkeypatch.setattr("modelblaster.engine.model.output.c_program_sizes.MOST", 5000)
    runs = [("scale", SCALE, {"n": n}) for n in (4096, 4096 * 256, 4096)]
    short, long, again = await c_program_cycles.seconds_of(runs, device)
    assert short == again > 4096 / 8 * CYCLE and long / short == pytest.approx(256, rel=0.01)
    monkeypatch.delattr(c_program_cycles, "traceable")
    assert await c_program_cycles.seconds_of(runs[:1], device) == [short]
