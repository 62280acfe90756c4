"""From recorded CUDA launches to cases. Nothing runs."""

import struct
from pathlib import Path

import numpy as np
import pytest

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.workload.case import Origin
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.targets.language import Language
from tests.capture.made_up import subject_of

N = 5000
POOL = np.arange(3 * 8192, dtype="f4")
SHIFT = """
%s
__global__ void shift(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + 1.0f;
}
"""


def sizes(case):
    return {name: spell(each.elements) for name, each in case.buffers.items()}


def test_pointers_into_one_allocation_become_buffers_of_their_own(recorder):
    starts, columns = np.arange(N + 1, dtype="i4") * 3, np.arange(3 * N, dtype="i4") % N
    own = [recorder.buffer(at, each) for at, each in enumerate((starts, columns, np.ones(3 * N, "f4")))]
    recorder.launch(
        "sparse::multiply", [40], [128], *own, recorder.buffer(3, POOL, 8192), recorder.buffer(3, POOL, 16384), N
    )
    recorder.keep()
    (case,) = subject_of("multiply").cases
    assert (case.launch_origin, case.aliases, case.scalars["rows"]) == (Origin.SITE, (), N)
    assert [spell(each) for each in case.buffers["columns"].bounds] == ["0", "rows"]
    assert np.fromfile(case.recording.files["x"], "f4")[0] == 8192
    assert N <= case.recording.counts["x"] <= 8192


def test_each_instantiation_gets_its_own_types_and_launch(recorder):
    recorder.launch("raise_by<int, 2>", [20], [256], recorder.buffer(0, np.ones(N, "i4")), N)
    recorder.launch("raise_by<double, 3>", [20], [256], recorder.buffer(0, np.ones(N, "f8")), N)
    recorder.keep()
    subject = subject_of("raise_by")
    found = {e.entry: ((e.params or subject.kernel.params)[0].type.scalar, e.launch_origin) for e in subject.cases}
    assert found == {"raise_by<int, 2>": ("i32", Origin.SITE), "raise_by<double, 3>": ("f64", Origin.GUESS)}
    assert [each.recording.counts for each in subject.cases] == [{"x": N}] * 2


def test_constants_shared_memory_and_structs_are_taken(recorder):
    x, y = recorder.buffer(0, POOL), recorder.buffer(0, POOL, 16384)
    taps = recorder.variable("taps", np.array([0.25, 0.5, 0.25], "f4"))
    recorder.launch("smooth", [79], [64], x, y, N, variables=(taps,))
    recorder.launch("block_sums", [40], [128], x, y, N, shared=512)
    inner = recorder.buffer(2, np.arange(N, dtype="i4")[::-1], inside=(0, 8)), recorder.buffer(1, POOL, 16384, (0, 16))
    recorder.launch("gather", [20], [256], struct.pack("iPP", N, 1, 1), recorder.buffer(1, POOL), *inner)
    recorder.keep()
    (smooth,), (sums,), (gather,) = (subject_of(name).cases for name in ("smooth", "block_sums", "gather"))
    assert list(np.fromfile(smooth.recording.files["taps"], "f4")) == [0.25, 0.5, 0.25]
    assert spell_launch(sums.launch, Language.CUDA) == "grid=(cdiv(n,128)) block=(128) shared=512"
    assert gather.scalars["view.count"] == N
    assert set(gather.recording.files) == {"view.from", "view.values", "table"}
    assert sizes(gather)["table"] == "view.count"


def test_one_buffer_for_two_arguments_stays_one(recorder):
    Path("shift.cu").write_text(SHIFT % "")
    recorder.launch("shift", [20], [256], recorder.buffer(0, POOL), recorder.buffer(0, POOL), N)
    recorder.keep()
    assert subject_of("shift", "shift.cu").cases[0].aliases == (("x", "y"),)


def test_arguments_that_overlap_in_part_stop_the_kernel(recorder):
    Path("shift.cu").write_text(SHIFT % "")
    recorder.launch("shift", [20], [256], recorder.buffer(0, POOL, 1), recorder.buffer(0, POOL), N)
    stored = recorder.keep()
    with pytest.raises(NeedsInputError, match=f"overlapping parts of one buffer as `x` and `y`.*--forget {stored.id}"):
        subject_of("shift", "shift.cu")


def test_a_requirement_that_the_program_breaks_is_an_error(recorder):
    Path("shift.cu").write_text(SHIFT % "// @require n%16==0")
    recorder.launch("shift", [20], [256], recorder.buffer(0, POOL), recorder.buffer(1, POOL), N)
    recorder.keep()
    with pytest.raises(InputError, match=r"`n%16==0` does not hold for n=5000, with which `./program` launches"):
        subject_of("shift", "shift.cu")


def test_workload_lines_and_sites_that_never_ran_keep_their_cases(recorder):
    hosts = "void a(float *x, float *y, int n) { shift<<<(n + 63) / 64, 64>>>(x, y, n); }\n"
    hosts += "void b(float *x, float *y, int n) { shift<<<(n + 255) / 256, 256>>>(x, y, n); }\n"
    Path("shift.cu").write_text(SHIFT % "" + hosts)
    recorder.launch("shift", [20], [256], recorder.buffer(0, POOL), recorder.buffer(1, POOL), N)
    recorder.keep()
    assert [(each.sites, bool(each.recording)) for each in subject_of("shift", "shift.cu").cases] == [
        ((1,), True),
        ((0,), False),
    ]
    Path("shift.cu").write_text(SHIFT % "// @workload n=777" + hosts)
    assert [each.scalars["n"] for each in subject_of("shift", "shift.cu").cases] == [N, 777, 777]
