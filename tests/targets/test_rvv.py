"""The RISC-V vector back end. The toolchain is required, so nothing here skips."""

import subprocess

import numpy as np
import pytest

from modelblaster.targets import sandbox
from modelblaster.targets.client import Worker
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError, DeviceError
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Launch, Source
from modelblaster.targets.rvv import devices, toolchain, truncation
from modelblaster.targets.rvv.replay import Replay
from modelblaster.targets.rvv.trace import Trace
from modelblaster.targets.scalars import value
from tests.targets.processes import descendants, survivors

OLD_AND_AWKWARD = """#include <riscv_vector.h>
#include "of/the/program.h"
#define PASTED(op, ...) v##op##_f32m1(__VA_ARGS__)
static void pairs(const float32_t *in, int *out, _Float16 *halves, size_t n) {
    size_t vl = vsetvl_e32m1(n);
    vfloat32m1_t a, b;
    vlseg2e32_v_f32m1(&a, &b, in, vl);
    vbool32_t less = vmflt_vv_f32m1_b32(a, b, vl);
    vfloat32m1_t larger = vmerge_vvm_f32m1(less, a, b, vl);
    vfloat32m1_t scaled = vfmul_vf_f32m1_m(less, larger, larger, 10, vl);
    scaled = vfadd_vf_f32m1_m(less, PASTED(fadd_vf, scaled, 0, vl), 0.75f, vl);  // today's arguments
    vse32_v_i32m1(out, vfcvt_rtz_x_f_v_i32m1(vfmerge_vfm_f32m1(vmnot_m_b32(less, vl), scaled, -2.5f, vl), vl), vl);
    vse16_v_f16mf2(halves, vfncvt_f_f_w_f16mf2(larger, vl), vl);
}
"""
PAIRS = "pairs(*, *, *, unsigned long)"


@pytest.fixture(scope="module")
def llvm():
    return next(toolchain.installed_llvms())


async def test_old_names_halves_and_truncation_run_and_are_estimated():
    async with Worker(await choose_device(Language.RVV, "rvv:sifive-x280")) as worker:
        program = await worker.build(Source(OLD_AND_AWKWARD, (PAIRS,)))
        given, out, halves = [await worker.allocate(size) for size in (24, 12, 6)]
        await worker.write(given, np.array([1, 2, 7.5, 3, -4, -0.5], np.float32))
        launch = Launch(program, PAIRS, (given, out, halves, value("u64", 3)), (1,))
        assert 10 < (await worker.estimate(launch)).cycles == (await worker.estimate(launch)).cycles
        assert (await worker.read(out)).view(np.int32).tolist() == [20, -2, -4]
        assert (await worker.read(halves)).view(np.float16).tolist() == [2, 7.5, -0.5]
        with pytest.raises(BuildError, match="it needs `elsewhere`, which neither"):
            await worker.build(Source("void elsewhere(void); void f(void) { elsewhere(); }", ("f()",)))
        with pytest.raises(BuildError, match=r"^it returns a complex number"):
            await worker.build(Source("float _Complex f(void) { return 1; }", ("f() -> float",)))
        assert await worker.build(Source("void on_panic(void); void f(void) { on_panic(); }", ("f()",)))


async def test_an_emulator_that_spins_ends_with_its_worker(monkeypatch):
    """With no sandbox, and no time for the worker to end its own children."""
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: None)
    device, before = await choose_device(Language.RVV, "rvv:spacemit-x60"), descendants()
    async with Worker(device) as worker:
        await worker.run([Launch(await worker.build(Source("void f(void) {}", ("f()",))), "f()", (), (1,))])
        (emulator,) = (each for each in descendants() - before if "qemu" in each.name())
        emulator.suspend()  # as deaf as one that spins
        emulator.parent().kill()
        assert not survivors([emulator])


def trace_of(llvm, blocks, path):
    """Each block is assembly."""
    assembled, address = [], 0
    for block in blocks:
        command = [llvm.mc, "-triple=riscv64", "-mattr=+v", "-show-encoding"]
        lines = subprocess.run(command, input=block, capture_output=True, text=True, check=True).stdout.splitlines()
        listed = [line.partition("[")[2].rstrip("]").split(",") for line in lines if "encoding" in line]
        assembled.append(tuple((address + 4 * at, bytes(int(b, 16) for b in each)) for at, each in enumerate(listed)))
        address += 4 * len(listed)
    return Trace(assembled, np.array(path, np.int32))


def test_a_long_trace_is_sampled_by_phase_with_the_lmul_in_force(llvm):
    blocks = ["vsetvli a0, a1, e32, m1, ta, ma", "vsetvli a0, a1, e32, m4, ta, ma", "vfadd.vv v8, v8, v16\nnop", "nop"]
    replay = Replay(llvm, "spacemit-x60")
    phases = [([0, 2], [2], 9), ([3], [3], 3), ([1, 2], [2], 1)]
    each = [replay.cycles(trace_of(llvm, blocks, first + rest * 999)) for first, rest, _ in phases]
    assert each[1] < each[0] < each[2]
    path = [block for first, rest, times in phases for block in first + rest * (5000 * times)]
    whole = sum(5 * cycles * times for cycles, (*_, times) in zip(each, phases, strict=True))
    assert replay.cycles(trace_of(llvm, blocks, path)) == pytest.approx(whole, rel=0.05)


def test_a_trace_has_the_truncating_conversion_and_not_its_stand_in(llvm):
    compiled = "vsetvli a0, a1, e32, m2, ta, ma\nvfcvt.rtz.x.f.v v8, v10\nvadd.vv v8, v8, v8"
    emulated, replay = truncation.for_emulator(compiled), Replay(llvm, "spacemit-x60")
    assert "rtz" not in emulated
    assert replay.cycles(trace_of(llvm, [emulated], [0] * 9)) == replay.cycles(trace_of(llvm, [compiled], [0] * 9))


def test_a_missing_tool_is_named_with_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(devices, "find_qemu", lambda: None)
    monkeypatch.setattr(devices, "is_riscv_host", lambda: False)
    with pytest.raises(DeviceError, match=r"no qemu-riscv64 .*apt install clang-22 lld-22 llvm-22 qemu-user"):
        devices.find_devices()


async def test_an_unknown_core_is_refused_with_those_that_there_are():
    with pytest.raises(DeviceError, match=r"no device rvv:c906.*rvv:spacemit-x60.*rvv:sifive-x280"):
        await choose_device(Language.RVV, "rvv:c906")
