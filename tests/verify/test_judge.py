"""Timing, deadlines and faults."""

import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest

from modelblaster.engine.verify import timing
from modelblaster.engine.verify.results import Failure, Verdict
from modelblaster.engine.verify.rig import Rig
from modelblaster.targets import compiler
from tests.targets.processes import descendants, survivors
from tests.verify.judging import court_for, edited

SLOW = """
    // @workload n=20000 x[n] y[n]
    // @launch global=(n) local=(64)
    kernel void twice(global const int *x, global int *y, int n)
    {
        int i = get_global_id(0);
        if (i >= n) return;
        int v = 0;
        for (int again = 0; again < 1000; again++) v = ((volatile global const int *)x)[i];
        y[i] = v ^ 5;
    }
"""
FAST = edited(SLOW, "again < 1000", "again < 1")
HANGS = edited(SLOW, "again++", "again += 0")


async def test_a_confirmation_has_an_interval_and_lists_its_checks():
    async with court_for(SLOW, sanitized=True) as court:
        broken = await court.judge.confirm(court.candidate(edited(FAST, "v ^ 5", "nothing(v)")))
        late = await court.judge.confirm(court.candidate(FAST), deadline=time.monotonic() + 0.05)
        result = await court.judge.confirm(court.candidate(FAST))
    assert (broken.verdict, broken.failure) == (Verdict.UNKNOWN, Failure.COMPILE_ERROR)
    assert (late.verdict, late.comparison) == (Verdict.UNKNOWN, None)
    low, high = result.comparison.interval
    assert low <= result.comparison.speedup <= high
    assert any("timed pairs" in check for check in result.checks)


async def test_a_candidate_that_stops_working_once_it_is_timed_differs(monkeypatch):
    """OpenCL 1.2 has no variable that outlives a launch, so the cheat is played by swapping the program."""
    async with court_for(SLOW) as court:
        await court.judge.baseline()
        honest = timing.timed

        async def tired(rig, build, timeout, reseed=0):
            if build.subject is court.subject or not reseed:
                return await honest(rig, build, timeout, reseed)
            await rig.fill(reseed=reseed)
            return 1e-9

        monkeypatch.setattr(timing, "timed", tired)
        result = await court.judge.confirm(court.candidate(FAST))
    assert (result.verdict, "on a later launch" in result.reason) == (Verdict.DIFFERS, True)


@pytest.mark.harmless
async def test_a_candidate_that_is_slow_to_compile_is_not_taken_to_hang(monkeypatch):
    """PoCL compiles it once more as it is launched."""
    allowed, run = [], Rig.run
    monkeypatch.setattr(compiler.Compiler, "build", compiler.Compiler.compile)  # whatever the runtime

    async def watched(rig, build, timeout):
        allowed.append(timeout)
        return await run(rig, build, timeout)

    async with court_for(FAST) as court:
        await court.judge.baseline()
        monkeypatch.setattr(compiler, "time", SimpleNamespace(monotonic=itertools.count(step=7).__next__))
        monkeypatch.setattr(Rig, "run", watched)
        assert (await court.judge.screen(court.candidate(edited(FAST, "v ^ 5", "5 ^ v")))).failure is None
    assert allowed[-1] > 7


@pytest.mark.unshared
async def test_cancelling_leaves_no_process(monkeypatch):
    monkeypatch.setattr("modelblaster.engine.verify.examiner.Examiner.timeout", lambda *_, **__: 9999)
    before = descendants()
    launched = asyncio.Event()

    async def confirm():
        async with court_for(SLOW) as court:
            await court.judge.baseline()
            launched.set()
            await court.judge.confirm(court.candidate(HANGS))

    task = asyncio.create_task(confirm())
    await launched.wait()
    await asyncio.sleep(1)
    started = descendants() - before
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert started and not survivors(started)
