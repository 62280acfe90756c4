"""Buffers that are laid out by strides, and pointers that do not say what they point to."""

import random
from types import SimpleNamespace

import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.access import accesses
from modelblaster.engine.ir.expressions import Binary
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.cpu.byte_steps import in_elements
from modelblaster.engine.verify.arguments import arrays_for
from modelblaster.engine.verify.ground import _refusal
from modelblaster.engine.verify.shapes import PRIMES, Shapes
from modelblaster.engine.verify.values import SIGNED
from modelblaster.targets.opencl.extensions import lacking
from tests.workload.subjects import sizes, subject_of

PLANES = """
kernel void planes(global const void *in, ulong skip, global char *out, int w, int h, int d,
                   ulong in_plane, ulong in_row, ulong in_step, ulong out_plane, ulong out_row)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x >= w || y >= h || z >= d) return;
    global const char *from = (global const char *)in + skip + z * in_plane + y * in_row;
    ((global float *)(out + z * out_plane + y * out_row))[x] = *(global const short *)(from + x * in_step);
}
"""


def kernel(params, body, header=""):
    return subject_of(f"{header}\nkernel void k({params}, int n)\n{{\nint i = get_global_id(0);\n{body}\n}}\n")


def test_strides_in_bytes_are_guessed_to_leave_no_gaps():
    (case,) = subject_of(PLANES).cases
    w, h, d = (case.scalars[name] for name in "whd")
    steps = [case.scalars[name] for name in ("skip", "in_step", "in_row", "in_plane", "out_row", "out_plane")]
    assert steps == [0, 2, 2 * w, 2 * w * h, 4 * w, 4 * w * h]
    assert sizes(case) == {"in": 2 * w * h * d, "out": 4 * w * h * d}
    assert d < w
    assert case.counts_bytes


def test_trials_vary_the_layout_but_keep_it_aligned_and_outputs_apart():
    subject = subject_of(PLANES)
    shapes = Shapes(subject, 0, random.Random(0), 1e6)
    drawn = [shapes.draw(PRIMES) for _ in range(40)]
    assert all(each["skip"] % 2 == each["in_row"] % 2 == each["out_row"] % 4 == 0 for each in drawn)
    assert all(each["out_plane"] >= each["h"] * each["out_row"] >= each["h"] * 4 * each["w"] for each in drawn)
    assert {each["in_step"] for each in drawn} > {0, 2}
    assert any(each["skip"] and each["out_row"] > 4 * each["w"] for each in drawn)
    arrays = arrays_for(subject, 0, drawn[0], {"in": SIGNED, "out": SIGNED}, random.Random(0))
    assert [each.scalar for each in arrays] == ["i16", "f32"]
    assert arrays[1].count * 4 == sizes(subject.cases[0], **drawn[0])["out"]


def test_strides_follow_a_size_that_is_fitted_to_a_block():
    shapes = Shapes(subject_of(PLANES), 0, random.Random(0), 1e6)
    before = shapes.draw(PRIMES)
    after = shapes.with_gaps_kept(before, {**before, "w": before["w"] + 9})
    assert after["out_row"] == before["out_row"] + 36
    assert after["out_plane"] >= after["h"] * after["out_row"]


def test_strides_in_elements_nest():
    body = "if (i < n) for (int r = 0; r < m; r++) for (int c = 0; c < w; c++) y[r * outer + c * inner + i] = c;"
    (case,) = kernel("global float *y, long outer, long inner, int m, int w", body).cases
    assert (case.scalars["inner"], case.scalars["outer"]) == (case.scalars["n"], case.scalars["n"] * case.scalars["w"])


@pytest.mark.parametrize(
    ("params", "body", "size"),
    [
        ("global float *y, int at", "y = (global float *)((global char *)y + at); if (i < n) y[i] = 1;", 10 + 2),
        ("global void *y, int at", "global double *p = y; if (i < n) p[i + at] = 1;", 8 * (10 + 8)),
        ("global void *y, int at", "if (i < n) ((global pair *)y)[i].parts[at] = 1;", 12 * 10),
        ("global char *y, int at", "if (i < n) vstore4((float4)(1), i, (global float *)(y + at));", 160 + 8),
        ("global int *y, int at", "global int *p; if (at) p = y + at; else p = y; if (i < n) p[i] = 1;", 18),
        ("global char *y, int at", "if (i < n) *(global int *)(y + mad24(i, 4, at)) = 1;", 40 + 8),
        ("global int *y, int at", "if (i < n) y[i - i / at * at] = 1;", 8),
    ],
)
def test_sizes_are_followed_through_casts(params, body, size):
    (case,) = kernel(params, body, "typedef struct { int key; float parts[2]; } pair;").cases
    assert sizes(case, n=10, at=8) == {"y": size}


def test_a_buffer_of_row_numbers_has_a_stride_of_its_own():
    body = """int row = *(global int *)(rows + i * step);
        if (i < n) for (int c = 0; c < w; c++) y[i * w + c] = ((global float *)(x + row * pitch))[c];"""
    params = "global char *x, global char *rows, global float *y, long step, long pitch, int w"
    (case,) = kernel(params, body, "// @workload rows=ints(0,50)").cases
    assert (case.scalars["step"], case.scalars["pitch"]) == (4, 4 * case.scalars["w"])
    assert sizes(case)["x"] == 50 * case.scalars["pitch"]


def test_borders_leave_something_of_each_axis():
    body = """for (int r = top; r < h; r++) if (i >= left && i < n)
        *(global float *)(y + (r - top) * pitch + (i - left) * step) = 1;"""
    (case,) = kernel("global char *y, long step, long pitch, int left, int top, int h", body).cases
    assert case.scalars["pitch"] == 4 * (case.scalars["n"] - case.scalars["left"]) > 0


def test_bytes_that_are_never_cast_stay_bytes():
    (case,) = kernel("global uchar *y, global void *unused", "if (i < n) y[i] += 1;").cases
    assert case.buffers["y"].holds is None
    assert case.buffers["unused"].holds.scalar is Scalar.U8


def test_a_void_pointer_with_two_meanings_is_refused():
    body = "if (i < n) ((global float *)y)[i] = ((global int *)y)[i];"
    with pytest.raises(NeedsInputError, match="`y` is a `void \\*` that the kernel takes as `int` and as `float`"):
        kernel("global void *y", body)


def test_a_block_for_each_row_is_launched_once_for_each():
    body = """int row = get_group_id(1) * m + get_group_id(0);
        for (int c = get_local_id(0); c < n; c += get_local_size(0)) y[row * n + c] = c;"""
    (case,) = kernel("global float *y, int m", body).cases
    assert case.launch.threads({**case.scalars, "m": 7})[0] == 7 * case.launch.block_shape(case.scalars)[0]


def test_only_steps_through_floats_grow_in_the_double_precision_build():
    spacings = subject_of(PLANES).cases[0].spacings
    assert (spacings["in_row"].growth, spacings["out_row"].growth) == (1, 2)
    (divided,) = kernel("global float *y, int step", "if (i < n) y[i * step / 4] = 1;").cases
    assert divided.spacings["step"].growth is None


def test_a_cpu_schedule_tests_the_strides_that_it_counts_on():
    subject, conditions = in_elements(subject_of(PLANES))
    assert {show(each) for each in conditions} == {
        "in_step == 2",
        *(f"{name} % 2 == 0" for name in ("skip", "in_row", "in_plane")),
        *(f"{name} % 4 == 0" for name in ("out_row", "out_plane")),
    }
    read, written = accesses(subject.kernel)
    scalars = {"skip": 6, "in_row": 20, "in_plane": 200, "out_row": 48, "out_plane": 480}
    scalars |= {f"local.{dim}": dim + 1 for dim in range(3)} | {f"group.{dim}": 0 for dim in range(3)}
    scalars |= {f"local_size.{dim}": 4 for dim in range(3)}
    assert (read.index.value(scalars), written.index.value(scalars)) == (3 + 300 + 20 + 1, 360 + 24 + 1)


def test_a_cpu_schedule_leaves_a_stride_that_wraps_round_to_the_original():
    body = "if (i < n) for (int c = 0; c < w; c++) *(global float *)(y + (at + i * pitch + c * 4)) = c;"
    _, conditions = in_elements(kernel("global char *y, uint at, uint pitch, int w", body))
    assert {"at <= 2147483647", "pitch <= 2147483647"} <= set(map(show, conditions))


def test_a_divided_stride_keeps_its_type():
    body = "if (i < n) for (int c = 0; c < w; c++) ((global int *)(y + i * pitch))[c] = c - w < pitch / sizeof(int);"
    subject, conditions = in_elements(kernel("global char *y, int pitch, int w", body))
    (test,) = (each for each in find(subject.kernel.body, Binary) if each.op == "<" and show(each.left) == "c - w")
    assert conditions and test.right.type.is_unsigned


def test_a_failed_build_names_the_extension_that_the_device_lacks():
    text, error = "kernel void k(global half *x) { x[0] = exp(x[0]); }", "call to 'exp' is ambiguous"
    assert lacking(text, error, ["cl_khr_fp64"]) == "cl_khr_fp16"
    assert lacking(text, error, ["cl_khr_fp16"]) is None
    assert lacking(text, "expected ';'", []) is None


def test_a_race_at_guessed_sizes_offers_a_line_for_real_ones():
    oracle = SimpleNamespace(build=SimpleNamespace(subject=kernel("global int *y, int m", "if (i < n) y[i % m] = i;")))
    assert str(_refusal(oracle, 0, "races", "with m=3")).endswith("// @workload m=VALUE n=VALUE")
