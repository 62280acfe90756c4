"""A board with no Python, for which qemu stands in behind a real sshd."""

import random

import numpy as np
import pytest

from modelblaster.engine.precision import Precision
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.remote.choosing import judge_for
from modelblaster.engine.verify.results import Failure
from modelblaster.engine.workload.subject import make_candidate, make_subject
from modelblaster.targets.client import Worker
from modelblaster.targets.errors import FaultError, WorkerTimeoutError
from modelblaster.targets.generator import Distribution, digest, generate
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Launch, Program, Source
from modelblaster.targets.remote.adding import add_host
from modelblaster.targets.remote.board.delta import delta
from modelblaster.targets.remote.transport import Setup
from modelblaster.targets.rvv.compiler import for_hardware
from modelblaster.targets.scalars import STORAGE, value
from tests.remote.sshd import BOARD_VLEN, URL
from tests.targets.processes import survivors

TRIES = """void poke(volatile int *x, long at) { x[at] = 7; }
void spin(volatile int *x, long at) { for (;;) x[at]++; }
void cut(const float *x, int *y, long n) { for (long i = 0; i < n; i++) y[i] = (int)x[i]; }
"""
POKE, SPIN, CUT = "poke(*, long)", "spin(*, long)", "cut(*, *, long)"
DOUBLE = """#include <riscv_vector.h>
// @workload x[60000] y[60000]
void twice(const int *x, int *y) { for (int i = 0; i < 60000; i++) y[i] = x[i] + x[i]; }
"""


async def board_of(start_sshd):
    sshd = start_sshd(board=True)
    host, missing = await add_host("k1", URL, Setup(print))
    assert [(each.id, each.timing, each.vector_bytes) for each in host.devices] == [
        ("k1/rvv:native", "measured", BOARD_VLEN // 8)
    ]
    assert set(missing) == {Language.CUDA, Language.OPENCL}
    return sshd, host.devices[0]


async def test_timed_launches_run_there_on_inputs_that_are_made_there(start_sshd):
    sshd, device = await board_of(start_sshd)
    async with Worker(device) as worker:
        program = await worker.build(Source(TRIES, (POKE, SPIN, CUT)))
        x, other = await worker.allocate(80_000), await worker.allocate(4)

        async def time(entry, at, buffer=x, **options):
            return await worker.time(
                [[Launch(program, entry, (buffer, value("i64", at)), (1,))]], flush=False, **options
            )

        await time(POKE, 0, other)
        before = sshd.relay.bytes
        odd = Distribution(-7e4, 7e4, octaves=40, specials=(float("inf"),), rate=0.1)
        for scalar in ("f16", "bf16", "f32", "f64", "i8", "u64"):
            drawn = odd if "f" in scalar else Distribution(0, 100)
            await worker.fill(x, scalar, drawn, seed=5)
            assert min(await time(POKE, 3)) > 0
            expected = generate(scalar, x.size // STORAGE[scalar].itemsize, drawn, 5)
            expected.view(np.int32)[3] = 7
            assert await worker.digest(x) == digest(expected), scalar
        assert sshd.relay.bytes - before < x.size / 4
        assert (await worker.read(x)).tobytes() == expected.tobytes()

        await time(POKE, -2)
        assert [await worker.overrun(x), await worker.overrun(x)] == [-5, None]
        with pytest.raises(FaultError, match="segmentation fault"):
            await time(POKE, 1 << 40)
        with pytest.raises(WorkerTimeoutError):
            await time(SPIN, 0, timeout=0.2)
    far = sshd.processes()
    sshd.relay.cut()
    assert far and not survivors(far) and not list(sshd.tmp.iterdir())


async def test_a_judge_screens_there_in_kilobytes_and_after_a_cut(start_sshd):
    sshd, device = await board_of(start_sshd)
    unit = read_unit(DOUBLE, Language.RVV)
    original = make_subject(unit, unit.kernels[0], device.kind)
    right, wrong = (
        make_candidate(original, DOUBLE.replace("x[i] + x[i]", each), "twice") for each in ("2u * x[i]", "x[i]")
    )
    async with judge_for(original, device, seed=1, precision=Precision.STRICT) as judge:
        baseline = await judge.baseline()
        sshd.relay.cut()
        assert (await judge.screen(original, baseline.seconds / 100)).speedup
        before = sshd.relay.bytes
        assert (await judge.screen(right, baseline.seconds / 100)).speedup
        assert sshd.relay.bytes - before < 30_000  # where a program and its buffers are a megabyte
        assert (await judge.screen(wrong)).failure is Failure.WRONG
        assert "dropped" in judge.warnings[0] and sshd.relay.connections == 2


def test_a_board_gets_the_program_without_the_emulator_s_detour():
    assert for_hardware(Program(Source("", ()), b"ours" + b"its", {"for hardware": "4"})) == b"its"
    assert for_hardware(Program(Source("", ()), b"both")) == b"both"


@pytest.mark.parametrize("inserted", [0, 2, 5000])
def test_a_program_is_rebuilt_from_the_last_one_and_little_else(inserted):
    rng = random.Random(inserted)
    old = rng.randbytes(50_001)
    new = bytearray(old[:9000] + rng.randbytes(inserted) + old[9000:])
    new[::211] = rng.randbytes(len(new[::211]))
    copies, difference = delta(old, bytes(new))
    rebuilt = np.zeros(len(new), np.uint8)
    for start, size, source in copies:
        rebuilt[start : start + size] = np.frombuffer(old, np.uint8)[source : source + size]
    assert (rebuilt ^ np.frombuffer(difference, np.uint8)).tobytes() == new
    assert len(new) - difference.count(0) < inserted + 2500
