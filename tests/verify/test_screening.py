"""Legality rules, the device's limits and hardware counters, as an episode meets them."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from modelblaster.engine.verify import counting, judge
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.legality import IllegalError, Legality
from modelblaster.engine.verify.results import Failure
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.subject import make_candidate
from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.facts import counters
from modelblaster.targets.facts.counters import REFUSAL, NoCountersError
from modelblaster.targets.facts.rules import RULES, Rule, rules_for
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Program, Source
from tests.targets import ncu
from tests.targets.kernels import device_or_skip
from tests.verify.judging import edited, subject_of

OPENCL = """// @workload n=4096 x[n] y[n]
// @launch global=(n) local=(64)
kernel void flip(global const int *x, global int *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = x[i] ^ 5;
}
"""
CUDA = """// @workload n=1048576 x[32*n] y[n]
// @launch grid=(cdiv(n,512)) block=(512) shared=1024
__global__ void pick(const int *x, int *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[32 * i];
}
"""
GPU = Device("cuda:0", "A GPU", Language.CUDA, DeviceKind.GPU, max_block=1024, dynamic_local_memory=100_000)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    monkeypatch.setattr(judge, "sanitizers_for", lambda device: [])


def use_ncu(monkeypatch, path):
    async def found(device):
        return path

    monkeypatch.setattr(counting, "ncu_for", found)


async def test_counters_join_the_report_and_illegal_candidates_never_run(tmp_path, monkeypatch):
    device, original = await device_or_skip("opencl:cpu"), subject_of(OPENCL)
    use_ncu(monkeypatch, ncu.install(tmp_path / "tool", ncu.table(dram="91")))
    async with Judge(original, device, seed=1, counter_seconds=600) as court:
        assert (await court.baseline()).report["memory_busy"] == 0.91
        monkeypatch.setattr(Worker, "_run", None)  # from here on, any launch would be an error

        async def screen(*edits):
            return await court.screen(make_candidate(original, edited(OPENCL, *edits)))

        first = await screen("x[i] ^ 5", "intel_rotate_lanes(x[i]) ^ fiv")
        assert (first.failure, len(first.log.splitlines())) == (Failure.COMPILE_ERROR, 2)
        second = await screen("x[i] ^ 5", "5 ^ intel_rotate_lanes(x[i])")
        assert second.failure is Failure.ILLEGAL
        assert "line 5: this compiler has no `intel_rotate_lanes` (a compile probe gave: " in second.reason
        count = device.local_memory
        tile = f"local int t[{count}]; t[i] = x[0]; barrier(CLK_LOCAL_MEM_FENCE); if (i < t[n])"
        assert f"needs {4 * count:,} bytes of local memory" in (await screen("if (i < n)", tile)).reason
    assert [each.name for each in rules_for(device)] == ["intel_rotate_lanes"]


def legality_of(original, report, build=None):
    legality = Legality(SimpleNamespace(device=GPU, build=build))
    legality.calibrate(original, Program(source_of(original), reports={"pick": report}))
    return legality


@pytest.mark.parametrize(
    ("edits", "report", "reason"),
    [
        (("block=(512)", "block=(2048)"), {}, "2048 threads, and the driver reports a limit of 1024"),
        ((), {"max_block": 384, "registers": 168}, "limit of 384 for this kernel, which takes 168 registers"),
        (("shared=1024", "shared=60000"), {"local_bytes": 48_000}, "108,000 bytes of shared memory"),
    ],
)
def test_a_limit_screens_a_candidate_unless_the_original_runs_past_it(edits, report, reason):
    original, candidate = subject_of(CUDA, GPU.kind), subject_of(edited(CUDA, *edits), GPU.kind)
    program = Program(source_of(candidate), reports={"pick": report})
    legality_of(original, {}).check(original, replace(program, reports={"pick": {"max_block": 512}}))
    with pytest.raises(IllegalError, match=reason):
        legality_of(original, {}).check(candidate, program)
    legality_of(candidate, report).check(candidate, program)


def test_a_rule_that_the_original_breaks_is_dropped():
    wrong, other = (Rule("name", name, "undefined", "failed build") for name in ("threadIdx", "__shfl"))
    RULES.write(GPU, [wrong, other])
    legality_of(subject_of(CUDA, GPU.kind), {})
    assert rules_for(GPU) == [other]


async def test_a_rule_lapses_after_a_day_and_a_build_that_works_then_ends_it():
    async def build(source):
        return Program(source)

    original, candidate = (subject_of(each, GPU.kind) for each in (CUDA, edited(CUDA, "x[32 * i]", "__ldg(x + i)")))
    wrong = Rule("name", "__ldg", "undefined", "failed build", at=time.time())
    RULES.write(GPU, [wrong])
    with pytest.raises(IllegalError, match="has no `__ldg`"):
        await legality_of(original, {}, build).build(candidate)
    RULES.write(GPU, [replace(wrong, at=time.time() - 25 * 3600)])
    legality = legality_of(original, {}, build)
    legality.check(candidate, await legality.build(candidate))
    assert rules_for(GPU) == []


class Counter:
    """Stands in for a run under ncu, and gives or raises each of `answers` in turn."""

    def __init__(self, monkeypatch, *answers):
        self.answers = list(answers)
        use_ncu(monkeypatch, "ncu")
        monkeypatch.setattr(counting, "count", self.count)

    async def count(self, *_):
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer

    async def episode(self, allowance=600, kernel_seconds=0.001, kernels=2):
        meter, subject = counting.Counting(GPU, allowance), subject_of(CUDA, GPU.kind)
        builds = [SimpleNamespace(subject=subject, program=Program(Source(str(at), ()))) for at in range(kernels)]
        return [await meter.read(each, SimpleNamespace(case=0), kernel_seconds) for each in builds], meter.warnings


async def test_a_refusal_is_explained_once_and_tried_again_a_day_later(monkeypatch):
    counter = Counter(monkeypatch, NoCountersError("not allowed"), NoCountersError("not allowed"), {"lmul": 1})
    read, (warning,) = await counter.episode()
    assert read == [{}, {}]
    assert "not allowed" in warning
    assert (await counter.episode(), len(counter.answers)) == (([{}, {}], []), 2)
    for expected in ({}, {"lmul": 1}):
        REFUSAL.write(GPU, replace(REFUSAL.read(GPU), at=time.time() - 25 * 3600))
        assert await counter.episode(kernels=1) == ([expected], [])
    assert not REFUSAL.read(GPU).reason


async def test_counters_keep_to_their_share_of_the_budget(monkeypatch):
    counter = Counter(monkeypatch, TimeoutError(), {"lmul": 1}, NoCountersError("that kernel only"))
    assert await counter.episode(allowance=1) == await counter.episode(kernel_seconds=60) == ([{}, {}], [])
    assert "its share of the budget" in (await counter.episode(allowance=300))[1][0]
    assert await counter.episode(allowance=300) == ([{}, {}], [])
    assert await counter.episode(allowance=600, kernels=3) == ([{"lmul": 1}, {}, {}], [])
    assert not REFUSAL.read(GPU).reason


async def test_counters_can_be_switched_off(monkeypatch):
    counter = Counter(monkeypatch, {"lmul": 1})
    monkeypatch.setenv("MODELBLASTER_COUNTERS", "off")
    assert (await counter.episode(), len(counter.answers)) == (([{}, {}], []), 1)


async def test_an_ncu_that_starts_nothing_is_quoted(tmp_path):
    tool = ncu.install(tmp_path, "==ERROR== No driver.\n==ERROR== The application returned 1.", starts=False)
    assert await counters.trial(await device_or_skip("opencl:cpu"), tool) == "ncu says: No driver"


async def test_a_gpus_counters_show_a_strided_read():
    device = await device_or_skip("cuda:0")
    tool = await counters.ncu_for(device)
    if refusal := await counters.trial(device, tool) if tool else "ncu is not installed":
        pytest.skip(f"no counters: {refusal}"[:120])
    async with asyncio.timeout(120), Judge(subject_of(CUDA, device.kind), device, seed=1, counter_seconds=60) as court:
        report = (await court.baseline()).report
    assert court.warnings == []
    assert report["wasted_sectors"] == pytest.approx(1 - 8 / 36, abs=0.02)  # a warp reads 32 sectors and writes 4
    assert report["active_lanes"] > 0.9 > report["intensity"]
