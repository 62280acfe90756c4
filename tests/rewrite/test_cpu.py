"""The CPU schedules, run against kernels that are meant to trip a vectoriser."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from tests.forms.reading import subject_of

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples/opencl"
CPU = Device("opencl:0.0", "", Language.OPENCL, DeviceKind.CPU, compute_units=2, vector_bytes=64)
LANES, PASSES, PACKED = "cpu-vector-lanes", "cpu-vector-passes", "cpu-packed-blocks"
TRANSPOSED, ATOMICS = "cpu-transposed-blocks", "cpu-private-atomics"

# Vectors of any width are right on any CPU, so one machine checks them all.
CASES = {
    "mixed_types": [(LANES, 64, {})],
    "branching_helper": [(LANES, 32, {})],
    "ragged_flat": [(LANES, 64, {})],
    "borders": [(LANES, 64, {"stream": 1, "interior": 0}), (LANES, 32, {"stream": 1, "interior": 1})],
    "edge_rules": [(LANES, 32, {"vectors": 2, "interior": 1})],
    "running_rows": [(LANES, 32, {"turn": 1})],
    "escape_time": [(LANES, 32, {})],
    "looked_up": [(LANES, 64, {"vectors": 2})],
    "half_launch": [(LANES, 16, {"stream": 1})],
    "column_pass": [(LANES, 64, {"vectors": 4})],
    "nested_structs": [(LANES, 32, {"vectors": 1})],
    "short_vectors": [(LANES, 64, {"vectors": 2}), (PASSES, 32, {"vectors": 1})],
    "many_reductions": [(PASSES, 64, {"vectors": 2})],
    "masked_softmax": [(PASSES, 64, {"vectors": 2, "fetch": 1})],
    "padded_convolution": [
        (PACKED, 64, {"depth": 20, "rows": 2, "vectors": 2}),
        (LANES, 32, {"rows": 2, "vectors": 2, "interior": 0}),
    ],
    "byte_product": [(PACKED, 32, {"height": 6})],
    "shortest_hop": [(PACKED, 64, {"depth": 16, "rows": 2, "vectors": 2})],
    "transposed_update": [(TRANSPOSED, 32, {})],
    "flat_product": [(PACKED, 32, {"rows": 2, "vectors": 2})],
    "row_product": [(PACKED, 32, {"rows": 2, "vectors": 2})],
    "repeated_sum": [(PASSES, 32, {})],
    "tallies": [(ATOMICS, 64, {})],
    "atomic_count": [(ATOMICS, 64, {})],
    "float_sums": [(ATOMICS, 32, {"batch": 16})],
    "pixel_records": [(LANES, 32, {"vectors": 1})],
    "mirrored_triangle": [(PASSES, 32, {"vectors": 2})],
    "flagged_product": [(PACKED, 32, {"rows": 2, "vectors": 2})],
}
MATHS = {  # each with its exact value, and the ulps that it may be off by
    "exp(v)": (np.exp, 1.5),
    "expm1(v)": (np.expm1, 2.5),
    "tanh(v)": (np.tanh, 3),
    "log(v)": (np.log, 1.5),
    "log1p(v)": (np.log1p, 2),
    "erf(v)": (np.vectorize(math.erf), 2),
    "sin(v)": (np.sin, 2),
    "cos(v)": (np.cos, 2),
    "pow(v, 2.25f)": (lambda v: v**2.25, 1),
    "pow(1.375f, v)": (lambda v: 1.375**v, 1),
}


def rewritten(subject, technique, device=CPU, **changes):
    context = Context(subject, device)
    params = {**techniques()[technique].space(context)[0], **changes}
    return realise(context, [Step(technique, tuple(params.items()))]).subject


def example(name):
    return subject_of((EXAMPLES / f"{name}.cl").read_text(), DeviceKind.CPU)


def over(body, params="__global const float *x, __global float *y, int n", buffers="x[n*n] y[n*n]"):
    head = f"// @workload n=64 {buffers}\n// @launch global=(n) local=(8)\n__kernel void f({params})\n"
    text = head + f"{{\n    int i = get_global_id(0);\n    if (i >= n) return;\n    {body}\n}}\n"
    return subject_of(text, DeviceKind.CPU)


@pytest.fixture
async def queue():
    device = await choose_device(Language.OPENCL, "opencl:cpu")
    platform, number = map(int, device.id.partition(":")[2].split("."))
    return cl.CommandQueue(cl.Context([cl.get_platforms()[platform].get_devices()[number]]))


def launcher(queue, subject, outputs=1):
    """Runs a kernel of `x`, `y` and `n` under launches that the verifier has no words for."""
    kernel = cl.Kernel(cl.Program(queue.context, subject.unit.text).build(), subject.kernel.name)

    def launch(x, size, block, offset=None):
        y = np.zeros(x.size * outputs, x.dtype)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(queue.context, flags, hostbuf=each) for each in (x, y)]
        kernel(queue, (size,), block and (block,), *buffers, np.int32(x.size), global_offset=offset and (offset,))
        cl.enqueue_copy(queue, y, buffers[1])
        return y

    return launch


@pytest.mark.parametrize("name", CASES)
async def test_variants_compute_what_the_original_does(name):
    original = subject_of((TESTS / f"fixtures/cpu/{name}.cl").read_text(), DeviceKind.CPU)
    async with Judge(original, await choose_device(Language.OPENCL, "opencl:cpu"), seed=1) as judge:
        await judge.baseline()
        for technique, width, changes in CASES[name]:
            variant = rewritten(original, technique, replace(CPU, vector_bytes=width), **changes)
            screening = await judge.screen(variant)
            assert screening.failure is None, f"{screening.reason}\n{variant.unit.text}"


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_any_launch_computes_just_the_range_that_it_covers(queue):
    launch = launcher(queue, rewritten(over("y[i] += x[i];"), LANES))
    x = np.arange(1, 1001, dtype=np.float32)
    for size, block, offset in [(1000, 1, 0), (1024, 1024, 0), (1000, None, 0), (600, 1, 0), (1000, 1, 300)]:
        covered = (np.arange(1000) >= offset) & (np.arange(1000) < offset + size)
        assert np.array_equal(launch(x, size, block, offset or None), x * covered)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_groups_that_are_one_work_item_wide_update_each_element_once(queue):
    subject = subject_of(
        """// @workload n=64 y[n*n]
        // @launch global=(n,n) local=(8,8)
        __kernel void f(__global float *y, int n) {
            int j = get_global_id(0), i = get_global_id(1);
            if (i < n && j < n) y[i * n + j] += 1;
        }""",
        DeviceKind.CPU,
    )
    kernel = cl.Kernel(cl.Program(queue.context, rewritten(subject, LANES).unit.text).build(), "f")
    for n in (4, 20):  # too small for a vector, and large enough
        y = np.zeros(n * n, np.float32)
        buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=y)
        kernel(queue, (n, n), (1, 4), buffer, np.int32(n))
        cl.enqueue_copy(queue, y, buffer)
        assert np.array_equal(y, np.ones(n * n))


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_our_own_maths_is_as_accurate_as_opencl_asks(queue):
    everywhere = np.arange(0, 1 << 32, 4099, dtype=np.uint64).astype(np.uint32).view(np.float32)
    x = np.concatenate([np.array([np.inf, -np.inf, 0, -0.0, 88.72, 88.73, -103.9], np.float32), everywhere])
    x = x[: x.size // 64 * 64]
    body = " ".join(f"y[{at} * n + i] = {call};" for at, call in enumerate(MATHS))
    subject = rewritten(over(f"float v = x[i]; {body}"), LANES, replace(CPU, features=frozenset({"fp64"})))
    results = launcher(queue, subject, len(MATHS))(x, x.size, 64).reshape(len(MATHS), -1)
    for (call, (function, ulps)), found in zip(MATHS.items(), results, strict=True):
        assert f"{call.partition('(')[0]}_float16(" in subject.unit.text
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.float64))
            rounded = exact.astype(np.float32)
            errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
        finite = np.isfinite(rounded)
        assert np.array_equal(found[~finite], rounded[~finite], equal_nan=True), call
        assert np.max(errors[finite]) <= ulps, call


@pytest.mark.parametrize(("name", "technique"), [("gemm", PACKED), ("softmax", PASSES)])
def test_edit_reads_as_it_did(name, technique):
    golden = TESTS / f"fixtures/cpu/golden/{name}.cl"
    assert rewritten(example(name), technique).unit.text == golden.read_text()


def test_the_interior_of_a_row_needs_no_masks_or_gathers():
    subject = subject_of((TESTS / "fixtures/cpu/edge_rules.cl").read_text(), DeviceKind.CPU)
    text = rewritten(subject, LANES).unit.text
    assert "load_int16(&x[" in text
    assert "gather" not in text and "_where" not in text


def test_a_second_kernel_shares_the_helpers_of_the_first():
    text = (EXAMPLES / "saxpy.cl").read_text()
    unit = rewritten(subject_of(text + "\n" + text.replace("saxpy", "again"), DeviceKind.CPU), LANES).unit
    both = rewritten(make_subject(unit, unit.kernels[1], DeviceKind.CPU), LANES).unit.text
    assert "again_share(" in both
    assert both.count("static inline float16 load_float16") == 1


def test_a_helper_avoids_the_authors_names():
    subject = over("float load_float16 = x[i]; y[i] = load_float16;")
    assert "load_float16 = load_float16_2(&x[i])" in rewritten(subject, LANES).unit.text


WORDS = {"params": "__global const long *x, __global long *y, int n", "buffers": "x[n] y[n]"}


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_integers_wrap_round_where_the_authors_do(queue):
    body = "uint seed = 4294967290u + i; ulong wide = seed; int age = x[i]; y[i] = age > 0 ? wide : 0;"
    launch = launcher(queue, rewritten(over(f"{body} y[i] += 1;", **WORDS), LANES))
    x = np.array([5, 1 << 31, (1 << 32) + 1] * 7)  # a vector, and a tail
    wide = (4294967290 + np.arange(x.size)) % (1 << 32)
    assert np.array_equal(launch(x, x.size, 1), np.where(x.astype(np.int32) > 0, wide, 0) + 1)


def test_an_unsigned_index_that_is_widened_still_runs_on():
    text = rewritten(over("size_t row = (uint)i + n; size_t at = row + 1; y[i] = x[at];"), LANES).unit.text
    assert "load_float16(&x[at])" in text


def with_helpers(helpers, call):
    subject = over(f"y[i] = x[i] > 0 ? {call} : -1;", **WORDS)
    text = subject.unit.text.replace("// @", f"{helpers}\n// @", 1)
    return rewritten(subject_of(text, DeviceKind.CPU), LANES)


def test_a_helper_does_not_loop_or_divide_in_the_lanes_that_do_not_call_it():
    halvings = "long halvings(long v) { long k = 0; while (v != 1) { v >>= 1; k++; } return k; }"
    assert "running = holds;" in with_helpers(halvings, "halvings(x[i])").unit.text
    inner = "long inner(long v) { long q = 9 / v; return q + 1; }"
    with pytest.raises(DeclinedError, match="`inner` may fault"):
        with_helpers(inner + " long outer(long v) { long r = inner(v); return r * r; }", "outer(x[i])")


def test_no_element_is_repeated_if_the_host_passes_one_buffer_twice():
    apart = over("y[i] = 2 * x[i];")
    same = replace(apart, cases=(replace(apart.cases[0], aliases=(("x", "y"),)),))
    assert ["steps back" in rewritten(each, LANES).unit.text for each in (apart, same)] == [True, False]


STEP = {"params": "__global float *y, int k, int n", "buffers": "k=3 y[n*n]"}


@pytest.mark.parametrize(
    ("body", "condition"),
    [
        ("y[k * n + i] -= y[(k - 1) * n + i];", "n >= 16)"),
        ("if (i > k) for (int j = k + 1; j < n; j++) y[i * n + j] -= y[i * n + k] * y[k * n + j];", "k >= 0"),
        ("y[2 * i] = y[2 * i + 1];", "n >= 16)"),
    ],
)
def test_a_buffer_may_be_read_where_no_work_item_writes(body, condition):
    assert condition in rewritten(over(body, **STEP), LANES).unit.text


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = y[i + 1];",
        "y[k * n + i] /= y[k * n + k];",
        "y[k * n + i] -= y[(k - 1) * n + i + 1];",
        "for (int j = k; j < n; j++) y[i * n + j] -= y[k * n + j];",
        "for (int j = 0; j < n; j++) y[i * n + j] = y[j * n + i];",
        "for (int j = 1; j < n; j++) y[i * n + j] += y[i * n + j - 2];",
    ],
)
def test_a_read_that_may_meet_another_work_items_write_is_declined(body):
    with pytest.raises(DeclinedError, match="another thread may write"):
        rewritten(over(body, **STEP), LANES)


@pytest.mark.parametrize(
    ("offered", "goes_on"),
    [("as_float(old) * x[i]", "!= old"), ("y[0] + x[i]", "!= old"), ("as_float(old) + x[i]", "== old")],
)
def test_an_exchange_that_is_no_sum_is_left_alone(offered, goes_on):
    exchange = f"atomic_cmpxchg((volatile __global int *)y, old, as_int({offered}))"
    with pytest.raises(DeclinedError):
        rewritten(over(f"int old; do old = as_int(y[0]); while ({exchange} {goes_on});"), ATOMICS)


COUNTS = {"params": "__global int *x, __global int *y, int n", "buffers": "x[n]=ints(0,n) y[n]"}


@pytest.mark.parametrize(
    ("technique", "body", "options", "reason"),
    [
        (LANES, "atomic_inc(y + x[i]);", COUNTS, "must run once for each element"),
        (LANES, "float own[4] = {0}; own[(int)x[i] & 3] = 1; y[i] = own[0];", {}, "different elements of `own`"),
        (PASSES, "y[i] = x[i];", {}, "no loop"),
        (PASSES, "float s = 0; for (int j = 0; j < n; j++) s = s / 2 + x[i * n + j]; y[i] = s;", {}, "carries a value"),
        (PASSES, "float s = 0; for (int j = 0; j < n; j++) s += x[j * n + i]; y[i] = s;", {}, "stride through memory"),
        (PACKED, "float s = 0; for (int j = 0; j < n; j++) s += x[j]; y[i] = s;", {}, "no two operands"),
        (TRANSPOSED, "for (int j = 0; j < n; j++) y[i * n + j] = x[i * n + j];", {}, "along another"),
        (ATOMICS, "x[i] = atomic_inc(y);", COUNTS, "is used"),
        (ATOMICS, "atomic_xchg(y, x[i]);", COUNTS, "order"),
    ],
)
def test_declines_with_a_reason(technique, body, options, reason):
    with pytest.raises(DeclinedError, match=reason):
        rewritten(over(body, **options), technique)


def test_leaves_gpus_alone():
    with pytest.raises(DeclinedError, match="on a CPU"):
        rewritten(example("saxpy"), LANES, replace(CPU, kind=DeviceKind.GPU))
