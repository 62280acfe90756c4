"""What needs no device: sizes, constants, the double-precision text and the interval."""

import random
from pathlib import Path

import pytest

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify import interval
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.grid import grid_limits
from modelblaster.engine.verify.roles import roles_of
from modelblaster.engine.verify.subscripts import overruns
from modelblaster.engine.verify.widen import widen
from modelblaster.engine.workload.subject import make_candidate
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from tests.verify.judging import edited, subject_of

EXAMPLES = Path(__file__).parents[2] / "examples"
CPU = Device("opencl:0.0", "any", Language.OPENCL, DeviceKind.CPU)
GEMM = (EXAMPLES / "opencl/gemm.cl").read_text()


def trials_of(text, seed=0):
    return Battery(subject_of(text), 0, CPU, seed, Precision.STRICT).full()


def test_every_size_is_tried_at_one_and_long_and_the_seed_decides():
    trials = trials_of(GEMM)
    for name in "MNK":
        sizes = {trial.scalars[name] for trial in trials}
        assert 1 in sizes
        assert max(sizes) > 16384
    assert {0, 1, -1} <= {trial.scalars["beta"] for trial in trials}
    assert [each.arrays for each in trials] == [each.arrays for each in trials_of(GEMM)]
    assert [each.arrays for each in trials] != [each.arrays for each in trials_of(GEMM, seed=1)]


@pytest.mark.parametrize(
    ("require", "holds"),
    [
        ("K%4==0", lambda M, N, K: K % 4 == 0),
        ("M==N", lambda M, N, K: M == N),
        ("K<=600 && N>=100", lambda M, N, K: K <= 600 and N >= 100),
        ("(K&(K-1))==0", lambda M, N, K: K & (K - 1) == 0),
        ("M%128==0 && N%128==0 && K%8==0", lambda M, N, K: M % 128 == N % 128 == K % 8 == 0),
    ],
)
def test_requirements_hold_and_leave_variety(require, holds):
    trials = trials_of(edited(GEMM, "// @launch", f"// @require {require}\n// @launch"))
    shapes = {tuple(trial.scalars[name] for name in "MNK") for trial in trials}
    assert all(holds(*shape) for shape in shapes)
    assert len(shapes) > 10


@pytest.mark.parametrize("seed", range(3))
def test_every_axis_has_every_tail(seed):
    trials = trials_of(GEMM, seed)
    for name in "MNK":
        assert {trial.scalars[name] % 8 for trial in trials if trial.scalars[name] > 8} == set(range(8))


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_filter_meets_an_interior(seed):
    text = """// @workload n=4096 k=2 x[n] y[n]
    __kernel void blur(__global const float *x, __global float *y, int k, int n) {
        int i = get_global_id(0);
        if (i < n) for (int j = -k; j <= k; j++) y[i] += x[clamp(i + j, 0, n - 1)];
    }"""
    assert any(each.scalars["n"] > 2 * each.scalars["k"] > 32 for each in trials_of(text, seed))


def test_a_border_is_never_all_there_is():
    trials = trials_of((EXAMPLES / "opencl/conv2d.cl").read_text())
    assert min(trial.scalars["W"] for trial in trials) == 3
    assert max(trial.elements for trial in trials) < 600_000


def test_two_negative_factors_are_no_shape():
    text = (
        (EXAMPLES / "opencl/conv2d.cl")
        .read_text()
        .replace("global=(W-2,H-2,batch*cout) local=(8,8,1)", "global=(batch*cout*(H-2)*(W-2))")
    )
    shapes = Battery(subject_of(text), 0, CPU, 0, Precision.STRICT).shapes
    sizes = {"batch": 1, "cin": 1, "cout": 1}
    assert shapes.is_runnable(sizes | {"H": 3, "W": 3})
    assert not shapes.is_runnable(sizes | {"H": 1, "W": 1})


def test_roles():
    text = edited(
        GEMM, "int K,", "int K, int lda, int mode,", "row * K", "row * lda", "A[M*K]", "lda=520 mode=1 A[M*lda]"
    )
    roles = roles_of(subject_of(edited(text, "acc = 0.0f", "acc = mode == 1 ? 0.0f : 1.0f")), 0)
    assert (set(roles.sizes), set(roles.strides), set(roles.others)) == (set("MNK"), {"lda"}, {"alpha", "beta", "mode"})


def test_a_grid_that_runs_out_sooner_is_an_assumption():
    text = (EXAMPLES / "cuda/gemv.cu").read_text()
    original = subject_of(text, DeviceKind.GPU)
    turned = make_candidate(
        original, edited(text, "<<<blocks, threads>>>", "<<<dim3(1, (rows + 1) / 2), dim3(1, 2)>>>")
    )
    assert grid_limits(original, original) == []
    assert grid_limits(original, turned) == ["rows is at most 131,070, the most that its grid can cover"]


@pytest.mark.parametrize(
    ("loop", "found"),
    [
        ("for (int e = 0; e <= VEC; e++) part[e] = 0;", ["it uses subscript 4 of `part`, which has 4 there"]),
        ("for (int e = 0; e < VEC; e++) part[e] = 0;", []),
        ("for (int e = 0; e < VEC; e++) part[e] = e < VEC - 1 ? part[e + 1] : 0;", []),
        ("for (int e = 0; e < 9; e++) { const int left = K - e; if (left > 0) part[e] = 0; }", []),
        ("for (int e = 0; e < 9; e++) { if (e == K) break; part[e] = 0; }", []),
        ("if (VEC > 4) part[4] = 0;", []),
    ],
)
def test_a_loop_that_plainly_overruns_a_fixed_array(loop, found):
    text = edited(GEMM, "float acc = 0.0f;", f"enum {{ VEC = 4 }}; float part[VEC]; {loop} float acc = 0.0f;")
    assert overruns(subject_of(text)) == found


def test_widening_rewrites_tokens_alone():
    text = 'float4 floaty = make_float4(1.f, 2e-3F, 0x1f, 0x1p-2f); /* float */ fmaxf(__expf(x), myf(sqrtf)); "1.f"'
    wide = widen(Source(text, ("k<float>",)), Language.CUDA)
    assert wide.text.endswith(
        'double4 floaty = make_double4(1., 2e-3, 0x1f, 0x1p-2); /* float */ fmax(rough_exp(x), myf(sqrtf)); "1.f"'
    )
    assert wide.entries == ("k<double>",)
    assert widen(Source("as_uint(x)", ("k",)), Language.OPENCL) is None


@pytest.mark.parametrize("count", [3, 5, 8, 20, 60])
def test_the_interval_covers_the_truth(count):
    rng = random.Random(count)

    def noisy(seconds):
        return seconds * rng.lognormvariate(0, 0.2) * (3 if rng.random() < 0.1 else 1)

    results = [interval.compare([(noisy(2), noisy(1)) for _ in range(count)]) for _ in range(1000)]
    assert sum(each.interval[0] <= 2 <= each.interval[1] for each in results) >= 980


def test_two_local_arguments_are_never_given_one_buffer():
    text = """// @workload n=64 x[n] a[8] b[8]
    // @launch global=(n) local=(8)
    kernel void both(global float *x, local float *a, local float *b, int n) {
        int i = get_local_id(0);
        a[i] = b[i] = x[get_global_id(0)];
        x[get_global_id(0)] = a[i] + b[i];
    }"""
    trials = Battery(subject_of(text), 0, CPU, 0, Precision.STRICT).full()
    assert {array.params for trial in trials for array in trial.arrays} == {("x",)}
