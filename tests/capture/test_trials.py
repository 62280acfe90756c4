"""A captured case gets every trial that a guessed one does, and others for what one real launch cannot show."""

import asyncio
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from modelblaster.engine.capture.format import Argument
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.arguments import contents
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.rebuilding import in_other_builds
from modelblaster.engine.verify.results import Confirmation, Verdict
from modelblaster.engine.verify.rig import rigged
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.spelling import spell
from modelblaster.engine.workload.subject import make_candidate
from modelblaster.targets.client import Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import DeviceKind
from tests.capture.made_up import subject_of
from tests.targets.kernels import device_or_skip

N = 640
ONES = np.ones(N, "f4")
KERNELS = """
kernel void climb(global const int *parent, global int *root, int n) {
    int i = get_global_id(0), at = i;
    if (i >= n) return;
    while (parent[at] != at) at = parent[at];
    root[i] = at;
}

kernel void inner(global const float *x, global const float *bias, global float *y) {
    int i = get_global_id(0);
    y[i] = x[i - 1] + (bias ? bias[i] : 0.0f);
}

kernel void halve(global REAL *x) { x[get_global_id(0)] /= 2; }
"""


@pytest.fixture(scope="module")
def device():
    return asyncio.run(device_or_skip("opencl:cpu"))


@pytest.fixture
def battery(device):
    return lambda subject: Battery(subject, 0, device, 1, Precision.STRICT)


@pytest.fixture
def launch(recorder):
    """Arrays stand for buffers of their own."""
    Path("own.cl").write_text(KERNELS)

    def record(name, *arguments, threads=N, flags=("-DREAL=float", "-DGAIN=2"), **details):
        given = (recorder.buffer(at, e) if isinstance(e, np.ndarray) else e for at, e in enumerate(arguments))
        recorder.launch(name, [threads // 32], [32], *given, language="opencl", flags=flags, **details)

    return record


def held(trial):
    return {array.name: contents(array) for array in trial.arrays}


def test_indices_stay_valid_while_sizes_and_values_vary(recorder, launch, battery):
    starts, columns = np.arange(N + 1, dtype="i4") * 3, np.arange(3 * N, dtype="i4") * 7 % N
    launch("multiply", starts, columns, np.zeros(3 * N, "f4"), ONES, ONES, N)
    recorder.keep()
    trials = battery(subject_of("multiply", "sparse.cl"))
    real, drawn, full = held(trials.captured()), held(trials.workload()), trials.full()
    assert not real["weights"].any() and drawn["weights"].any()
    assert list(real["columns"]) == list(drawn["columns"]) == list(columns)
    plain = [held(each) for each in full if not (each.assumption or re.search("among (starts|columns)", str(each)))]
    assert len({each["y"].size for each in plain}) > 30
    assert all(0 <= each["columns"].min() <= each["columns"].max() < each["x"].size for each in plain)
    assert all(each["starts"].max() <= each["weights"].size for each in plain if each["starts"].max() > 1)
    assert any(-1 in held(each)["columns"] for each in full if "-1 among columns" in each.remarks)


def test_scalars_that_would_hide_mistakes_are_only_some_of_those_tried(recorder, launch, battery):
    launch("blend", ONES, ONES, 0.0, N)
    recorder.keep()
    trials = battery(subject_of("blend", "sparse.cl"))
    tried = [each.scalars["kept"] for each in trials.full()]
    assert trials.captured().scalars["kept"] == 0
    assert 4 <= tried.count(0) < len(tried) / 4


def test_timed_launches_do_not_see_the_same_real_values_twice(recorder, launch, battery):
    launch("blend", np.arange(N, dtype="f4"), ONES, 0.5, N)
    recorder.keep()
    x = battery(subject_of("blend", "sparse.cl")).captured().arrays[0]
    again = contents(replace(x, seed=x.seed + 5))
    assert list(contents(x)[:3]) == [0, 1, 2]
    assert again[0] == 0 and 0.7 <= again[1] < 0.95 and again[2] == 2 * again[1]


def test_links_that_must_not_go_round_in_circles_are_borrowed(recorder, launch, battery):
    launch("climb", np.arange(N, dtype="i4") // 3, np.zeros(N, "i4"), N)
    recorder.keep()
    trials = battery(subject_of("climb", "own.cl"))
    assert trials.borrow_indices()
    parents = [held(each)["parent"] for each in trials.quick()]
    assert len({each.size for each in parents}) > 3
    assert all((each <= np.arange(each.size)).all() for each in parents)


async def test_a_global_offset_and_a_null_pointer_are_repeated(recorder, launch, battery, device):
    launch("inner", ONES, Argument("local", 8), 0 * ONES, threads=N - 32, offset=(1,))
    recorder.keep()
    subject = subject_of("inner", "own.cl")
    assert spell(subject.cases[0].buffers["y"].elements) == "32*cdiv(threads_x,32)+1"
    assert subject.captured[1].endswith("offset=(1) bias=NULL, with its real data")
    assert {each.nulls for each in battery(subject).full()} == {frozenset(), frozenset({"bias"})}
    trial = battery(subject).captured()
    async with Compiler(device) as compiler, Worker(device) as worker:
        build = Build(subject, await worker.load(await compiler.build(source_of(subject))), subject)
        async with rigged(worker, trial) as rig:
            await rig.fill()
            await rig.run(build, 60)
            assert list((await rig.read(trial.arrays[-1]))[:3]) == [0, 1, 1]


def test_workloads_count_by_how_often_they_are_launched(recorder, launch):
    launch("halve", ONES, launches=2)
    launch("halve", ONES[:64], threads=64, launches=100)
    recorder.keep()
    assert [each.weight for each in subject_of("halve", "own.cl").cases] == [0.02, 1]


def test_a_launch_that_is_too_long_to_repeat_is_scaled_down_once(recorder, launch, device):
    launch("blend", ONES, ONES, 0.5, N, seconds=2.0)
    recorder.keep()
    subject = affordable(subject_of("blend", "sparse.cl"), device)
    assert subject.cases[0].scalars["n"] <= N / 4 and "too long to repeat often" in subject.captured[-1]
    assert affordable(subject, device) == subject


async def test_a_variant_has_to_pass_in_each_build_of_the_program(recorder, launch):
    launch("halve", ONES, flags=("-DREAL=float",))
    launch("halve", ONES.astype("f8"), flags=("-DREAL=double",))
    recorder.keep()
    subject = subject_of("halve", "own.cl")
    assert subject.other_builds == subject_of("inner", "own.cl").other_builds == (("-DREAL=double",),)

    async def confirm(original, candidate):
        assert [each.kernel.params[0].type.scalar for each in (original, candidate)] == ["f64", "f64"]
        assert original.cases[0].recording.counts == {"x": N}
        return Confirmation(Verdict.DIFFERS, "x[0] is wrong")

    candidate = make_candidate(subject, KERNELS.replace("/= 2", "*= 0.5f"))
    found = await in_other_builds(Confirmation(Verdict.SAME), subject, candidate, DeviceKind.CPU, confirm)
    assert found == Confirmation(Verdict.DIFFERS, "built with -DREAL=double, as the file may also be: x[0] is wrong")
