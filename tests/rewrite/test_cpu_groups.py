"""Kernels whose work-items wait for each other, or whose text hides their form, on a CPU."""

from itertools import accumulate

import numpy as np
import pyopencl as cl
import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.targets.device import DeviceKind
from tests.forms.reading import subject_of
from tests.rewrite.test_cpu import CPU, LANES, PACKED, PASSES, TESTS, queue, rewritten  # noqa: F401

GROUPS = "cpu-whole-groups"
X = np.random.default_rng(0).integers(0, 1000, 240).astype(np.uint32)

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


def fixture(name):
    return subject_of((TESTS / f"fixtures/groups/{name}.cl").read_text(), DeviceKind.CPU)


def kernel(body, above="", launch="// @launch global=(64) local=(32)"):
    head = f"{above}\n// @workload n=64 x[240] y[240]\n{launch}\n"
    text = (
        f"__kernel void f(__global const uint *x, __global uint *y, int n)\n{{\nint t = get_local_id(0);\n{body}\n}}\n"
    )
    return subject_of(head + text, DeviceKind.CPU)


def runner(queue, subject, size, block, options=""):  # noqa: F811
    compiled = cl.Kernel(cl.Program(queue.context, subject.unit.text).build(options), subject.kernel.name)

    def run(n):
        y = np.zeros_like(X)
        buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (X, y)]
        compiled(queue, size, block, *buffers, np.int32(n))
        cl.enqueue_copy(queue, y, buffers[1])
        return y

    return run


def test_a_scan_carries_its_total_from_window_to_window(queue):  # noqa: F811
    variant = rewritten(fixture("running_totals"), GROUPS, lanes=8)
    assert variant.unit.text.count("atomic_inc") == 1
    run = runner(queue, variant, (48,), (24,))
    for n in (100, 5):
        for row, found in zip(X[: 2 * n].reshape(2, n), run(n)[: 2 * n].reshape(2, n), strict=True):
            kinds = np.bincount(row & 3, minlength=4)
            assert list(found) == [total + kinds[at & 3] for at, total in enumerate(accumulate(row))]


def test_guards_become_limits_unless_they_wrap_round(queue):  # noqa: F811
    original = fixture("shrinking_tile")
    variant = rewritten(original, GROUPS, lanes=8)
    assert "column_start" in variant.unit.text
    before, after = (runner(queue, each, (40, 6), (20, 6)) for each in (original, variant))
    for n in (3, 1, -1, 30):
        assert np.array_equal(before(n), after(n))


def test_groups_of_another_shape_run_the_authors_code_once(queue):  # noqa: F811
    body = """__local uint edge[64]; int row = get_local_id(1), i = get_global_id(1) * 16 + get_global_id(0);
        y[i] += 1;
        if (row == 0) edge[t] = x[i];
        if (t == get_local_size(0) - 1) edge[32 + row] = x[i + 1];
        if (t == 0) edge[48 + row] = x[i + 2];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[i] += edge[t] + edge[32 + row] + edge[48 + row];"""
    original = kernel(body, launch="// @launch global=(16,8) local=(16,8)")
    variant = rewritten(original, GROUPS, lanes=1)
    assert "get_local_size(0) == 1)" not in variant.unit.text
    assert np.array_equal(*(runner(queue, each, (16, 8), (1, 4))(0) for each in (original, variant)))


def test_local_memory_that_is_cast_to_vectors_stays_aligned():
    body = "__local uint s[256]; ((__local uint8 *)s)[t] = 1; barrier(CLK_LOCAL_MEM_FENCE); y[t] = s[t];"
    own = rewritten(kernel(body), GROUPS).unit.text.partition("__kernel")[0]
    assert "aligned(32))) uint s[256]" in own
    assert "__local" not in own


def test_an_atomic_in_a_condition_is_made_by_every_work_item():
    text = rewritten(kernel("barrier(CLK_LOCAL_MEM_FENCE); if (atomic_inc(y) < n) y[t + 1] = 1;"), GROUPS).unit.text
    assert "LANES" not in text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if (t >= n) return; barrier(CLK_LOCAL_MEM_FENCE); y[t] = 1;", "may part at `t < n`"),
        ("y[t + 1] = atomic_xchg(y, 1); barrier(CLK_LOCAL_MEM_FENCE);", "may be a lock"),
        ("while (atomic_add(y, 0) < t) {} atomic_inc(y); barrier(CLK_LOCAL_MEM_FENCE);", "may wait"),
        ("volatile __local uint s[32]; s[t] = x[t]; y[t] = s[t ^ 1];", "`s` is volatile"),
        (
            "__local uint s[64]; __local uint *p = s; if (n) p += 32; p[t] = 1; barrier(CLK_LOCAL_MEM_FENCE);",
            "followed",
        ),
        ("__global uint *p = y + (x[t] & 3); barrier(CLK_LOCAL_MEM_FENCE); *p = 1;", "keeps its own `p`"),
        ("Pair p; p.of[0] = t; barrier(CLK_LOCAL_MEM_FENCE); y[t] = p.of[0];", "`p.of` is passed on"),
        ("y[get_global_id(0)] = x[t];", "independent"),
    ],
)
def test_declines_with_a_reason(body, reason):
    with pytest.raises(DeclinedError, match=reason):
        rewritten(kernel(body, "typedef struct { int of[2]; } Pair;"), GROUPS)


def test_a_guessed_group_size_is_tested_and_then_relied_on():
    subject = kernel("int i = get_group_id(0) * 256 + t; if (i < n) y[i] = x[i];", launch="")
    text = rewritten(subject, LANES).unit.text
    assert "get_local_size(0) == 256" in text
    assert "store_where" not in text


def test_a_small_modulus_leaves_the_index_whole_and_both_arms_store_one_record(queue):  # noqa: F811
    arms = "if (i % 20 == 0) { y[2 * i] = v; y[2 * i + 1] = 1; } else { y[2 * i] = 2; y[2 * i + 1] = v; }"
    variant = rewritten(kernel(f"int i = get_global_id(0); uint v = x[i]; {arms}"), LANES, interior=0)
    assert "_where" not in variant.unit.text
    expected = [each for at in range(64) for each in ((2, X[at]) if at % 20 else (X[at], 1))]
    assert list(runner(queue, variant, (64,), (32,))(64)[:128]) == expected


def test_an_update_that_the_data_keeps_apart_runs_in_lanes_only(queue):  # noqa: F811
    body = "int i = get_global_id(0); if (x[i] > 500 && x[i + 1] <= 500) y[i] = y[i + 1] + x[i];"
    subject = kernel(body, launch="// @launch global=(64)")
    found = runner(queue, rewritten(subject, LANES), (61,), None)(1)
    assert list(found) == [X[at] * (at < 61 and X[at] > 500 >= X[at + 1]) for at in range(X.size)]
    with pytest.raises(DeclinedError, match="another thread may write"):
        rewritten(subject, PASSES)


def test_the_size_of_a_variable_stays_that_of_one_lane():
    text = rewritten(kernel("int i = get_global_id(0); uint v = x[i]; y[i] = v << sizeof(v);"), LANES).unit.text
    assert text.count("sizeof(v)") == 1
    assert "<< 4" in text


def test_a_branch_of_the_preprocessor_keeps_the_fast_path_to_its_build(queue):  # noqa: F811
    body = "int i = get_global_id(0);\n#ifdef BIAS\ny[i] = x[i] + BIAS;\n#else\ny[i] = x[i];\n#endif"
    variant = rewritten(kernel(body, "#ifndef PLAIN\n#define BIAS 3\n#endif"), LANES)
    assert "f_share(" in variant.unit.text
    assert np.array_equal(runner(queue, variant, (64,), (32,), "-DPLAIN")(64)[:64], X[:64])


def test_so_does_one_in_a_helper():
    helper = "void put(__global uint *y, int i) {\n#ifdef TWICE\ni *= 2;\n#endif\ny[i] = 1; }"
    text = rewritten(kernel("put(y, get_global_id(0));", helper), LANES).unit.text
    assert "#if !defined(TWICE)" in text
    assert text.count("#if F_AS_BUILT") == 2


def test_a_default_that_no_code_can_test_is_an_assumption():
    above = "#ifndef OP\n#define OP(a) ((a) + STEP)\n#endif\n#ifndef STEP\n#define STEP 2\n#endif"
    context, technique = Context(kernel("y[get_global_id(0)] = OP(n);", above), CPU), techniques()[LANES]
    assumed = technique.apply(context, technique.space(context)[0]).assumptions
    assert [each for each in assumed if "default" in each] == ["`OP` has its default, as it is built now"]


@pytest.mark.parametrize("directives", ["#ifdef cl_khr_fp64\nn++;\n#endif", "#define ONE 1"])
def test_a_directive_that_cannot_be_tested_is_declined(directives):
    with pytest.raises(DeclinedError, match="its body has a #"):
        rewritten(kernel(f"{directives}\ny[get_global_id(0)] = n;"), LANES)


def test_helpers_that_take_structs_and_vectors_are_taken_apart(queue):  # noqa: F811
    helpers = """typedef struct { uint low, high; } Span;
        void widen(Span *span, uint by) { span->low -= by; span->high += by; }
        uint length_of(Span span) { uint length = span.high - span.low; return length; }
        uint2 ordered(uint2 pair) { if (pair.x > pair.y) pair = pair.yx; return pair; }"""
    body = """int i = get_global_id(0); uint2 ends = ordered((uint2)(x[i], x[i + 1]));
        Span span; span.low = ends.x; span.high = ends.y; widen(&span, n); y[i] = length_of(span);"""
    found = runner(queue, rewritten(kernel(body, helpers), LANES), (64,), (32,))(3)
    assert np.array_equal(found[:64], abs(np.diff(X[:65].astype(int))) + 6)
