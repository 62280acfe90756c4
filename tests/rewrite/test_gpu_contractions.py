"""The GPU schedules for the Contraction form. Their OpenCL runs on any device; their CUDA needs a GPU."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.precision import Precision
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.rewrite.gpu.cluster import has_clusters
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.results import Verdict
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from tests.forms.reading import subject_of

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
PLAIN = {"rows": 16, "cols": 16, "depth": 8, "each_rows": 4, "each_cols": 4, "slices": 1, "buffers": 2, "order": 0}
SLICED = {**PLAIN, "depth": 32, "slices": 4}


def source(name):
    own = HERE / "contractions" / name
    return (own if own.exists() else EXAMPLES / ("cuda" if name.endswith(".cu") else "opencl") / name).read_text()


def on_gpu(text, precision=Precision.STRICT, architecture="sm_90"):
    subject = subject_of(text)
    limits = {"compute_units": 132, "max_block": 1024, "local_memory": 49152, "warp": 32}
    device = Device("gpu", "", subject.unit.language, DeviceKind.GPU, "nvidia", architecture, **limits)
    return Context(subject, device, precision)


def rewrite_of(context, name, **changes):
    technique = techniques()[name]
    return technique.apply(context, {**technique.space(context)[0], **changes})


async def assert_same(context, name, device, **changes):
    candidate = apply_rewrite(context.subject, rewrite_of(context, name, **changes))
    async with Judge(context.subject, device, seed=1, precision=context.precision) as judge:
        found = await judge.confirm(candidate, timed=False)
    assert found.verdict is Verdict.SAME, f"{found.reason}\n{candidate.unit.text}"


@pytest.mark.parametrize(
    ("kernel", "technique", "changes"),
    [
        ("banded.cl", "register-tiles", SLICED),
        ("nearest_point.cl", "all-pairs", {"width": 8, "each": 2, "slices": 4, "depth": 16}),
    ],
)
async def test_opencl_computes_the_same(kernel, technique, changes):
    device = await choose_device(Language.OPENCL, None)
    context = replace(on_gpu(source(kernel)), subject=subject_of(source(kernel), DeviceKind.CPU))
    await assert_same(context, technique, device, **changes)


@pytest.mark.parametrize(
    ("kernel", "technique", "changes"),
    [
        ("causal_scores.cl", "register-tiles", {**PLAIN, "cols": 32, "each_cols": 8, "order": 1}),
        ("causal_values.cl", "register-tiles", PLAIN),
        ("conv_nhwc.cl", "register-tiles", PLAIN),
        ("cosine.cl", "register-tiles", PLAIN),
        ("dilate.cl", "register-tiles", SLICED),
        ("min_plus.cl", "register-tiles", {**PLAIN, "buffers": 1, "order": 2}),
        ("quantised.cl", "register-tiles", SLICED),
        ("bodies.cl", "all-pairs", {"width": 8, "each": 2, "slices": 1, "depth": 16}),
        ("charges.cl", "all-pairs", {"width": 8, "each": 2, "slices": 4, "depth": 16}),
    ],
)
async def test_opencl_passes_screening(kernel, technique, changes):
    context = on_gpu(source(kernel))
    candidate = apply_rewrite(context.subject, rewrite_of(context, technique, **changes))
    async with Judge(context.subject, await choose_device(Language.OPENCL, None), seed=1) as judge:
        found = await judge.screen(candidate)
    assert found.failure is None, f"{found.reason}\n{candidate.unit.text}"


def small(name, *swaps):
    text = source(name).replace("M=4096 N=4096 K=4096", "M=200 N=264 K=136").replace("n=32768", "n=1000")
    for old, new in swaps:
        assert old in text
        text = text.replace(old, new)
    return text


A_TRANSPOSED = ("A[row * K + k]", "A[k * M + row]")
B_TRANSPOSED = ("B[k * N + col]", "B[col * K + k]")
FLOAT_RESULT = (("__nv_bfloat16 *C", "float *C"), ("__float2bfloat16(sum)", "sum"))
BIG = {"rows": 128, "cols": 128, "warp_rows": 64, "warp_cols": 64, "slices": 2, "stages": 3}


@pytest.mark.parametrize(
    ("kernel", "swaps", "technique", "precision", "changes"),
    [
        ("gemm.cu", (), "register-tiles", Precision.STRICT, {}),
        ("gemm.cu", (), "register-tiles", Precision.STRICT, {**SLICED, "cluster": 3}),
        ("recurrent.cu", (), "register-tiles", Precision.STRICT, PLAIN),
        ("recurrent.cu", (), "register-tiles", Precision.STRICT, {**SLICED, "cluster": 2}),
        ("nbody.cu", (), "all-pairs", Precision.STRICT, {}),
        ("gemm_bf16.cu", (), "tensor-cores", Precision.STRICT, BIG),
        ("gemm_bf16.cu", (A_TRANSPOSED, B_TRANSPOSED, *FLOAT_RESULT), "tensor-cores", Precision.STRICT, {}),
        ("gemm.cu", (), "tensor-cores", Precision.RELAXED, BIG),
    ],
)
async def test_cuda_computes_the_same(kernel, swaps, technique, precision, changes):
    try:
        device = await choose_device(Language.CUDA, None)
    except DeviceError as error:
        pytest.skip(str(error))
    context = Context(subject_of(small(kernel, *swaps)), device, precision)
    if "cluster" in changes and not has_clusters(context):
        pytest.skip(f"{device.name} has no clusters")
    await assert_same(context, technique, device, **changes)


def test_blocks_share_a_long_sum_only_where_there_are_clusters():
    new, old = (on_gpu(source("weight_grad.cu"), architecture=each) for each in ("sm_90", "sm_80"))
    assert not any("cluster" in each for each in techniques()["register-tiles"].space(old))
    rewrite = rewrite_of(new, "register-tiles")
    assert "cluster_read(" in apply_rewrite(new.subject, rewrite).unit.text
    assert "sums are reordered" in rewrite.assumptions


@pytest.mark.parametrize(
    ("kernel", "technique"),
    [("conv2d.cu", "register-tiles"), ("nearest_point.cl", "all-pairs"), ("gemm_bf16.cu", "tensor-cores")],
)
def test_reads_as_it_should(kernel, technique):
    context, golden = on_gpu(source(kernel)), HERE / "golden" / f"{technique}.{kernel}"
    text = apply_rewrite(context.subject, rewrite_of(context, technique)).unit.text
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [("M=4096 N=4096 K=4096", {"rows": 128, "cols": 128, "slices": 1}), ("M=16 N=4096 K=4096", {"rows": 16})],
)
def test_the_first_setting_suits_the_sizes(sizes, wanted):
    first = techniques()["register-tiles"].space(on_gpu(source("gemm.cu").replace("M=4096 N=4096 K=4096", sizes)))[0]
    assert {name: first[name] for name in wanted} == wanted


def test_sums_are_said_to_be_reordered_only_if_they_are():
    context = on_gpu(source("gemm.cu"))
    assert REORDERED_SUMS not in rewrite_of(context, "register-tiles", **PLAIN).assumptions
    assert REORDERED_SUMS in rewrite_of(context, "register-tiles", **SLICED).assumptions


def test_a_float_result_never_takes_the_tensor_cores_own_rounding():
    assert all(
        each["rounded"] for each in techniques()["tensor-cores"].space(on_gpu(small("gemm_bf16.cu", *FLOAT_RESULT)))
    )


def test_a_macro_is_not_baked_into_an_index():
    context = on_gpu(source("conv_nhwc.cl"))
    added = apply_rewrite(context.subject, rewrite_of(context, "register-tiles")).unit.text.split("conv_nhwc_fast(")[1]
    assert "RADIUS" in added
    assert not re.search(r"\b[39]\b", added)


@pytest.mark.parametrize(
    ("kernel", "swaps", "technique", "reason"),
    [
        ("gemv.cu", (), "register-tiles", "no two outputs use the same"),
        ("nbody.cu", (), "register-tiles", "one side only"),
        ("gemm.cu", (), "all-pairs", "it is a product"),
        ("gemm.cu", [("k < K", "k < row + col")], "register-tiles", "differs from one output to the next"),
        ("gemm.cu", [("acc +=", "if (k < row + col) acc +=")], "register-tiles", "differs along both sides"),
        ("banded.cl", [("x - y < band &&", "x < band * y % 7 && a[x] > 0 &&")], "register-tiles", "may exist only"),
        ("nbody.cu", [("j++) {", "j++) if (j < i) {")], "all-pairs", "depends on `j < i`"),
        ("gemm.cu", (), "tensor-cores", "needs relaxed precision"),
        ("gemm.cl", (), "tensor-cores", "needs CUDA"),
        ("gemm_bf16.cu", [("a * b", "fabsf(a - b)")], "tensor-cores", "not one product"),
    ],
)
def test_declines_with_the_reason(kernel, swaps, technique, reason):
    with pytest.raises(DeclinedError, match=reason):
        techniques()[technique].space(on_gpu(small(kernel, *swaps)))


def test_the_lanes_of_a_float3_are_reductions():
    lanes = [(f"acc[3 * i{at}] +=", f"sum.{lane} +=") for at, lane in (("", "x"), (" + 1", "y"), (" + 2", "z"))]
    start = ("acc[3 * i] = acc[3 * i + 1] = acc[3 * i + 2] = 0.0f;", "float3 sum = make_float3(0, 0, 1);")
    end = ("dz * pull;\n    }", "dz * pull;\n    }\n    acc[i] = sum.x + sum.y + sum.z;")
    context = on_gpu(small("nbody.cu", start, *lanes, end))
    text = apply_rewrite(context.subject, rewrite_of(context, "all-pairs")).unit.text
    assert "float sum_z = 1;" in text
    assert "acc[i] = sum_x + sum_y + sum_z;" in text


def test_a_later_equal_extreme_keeps_its_loop_in_one_thread():
    context = on_gpu(small("nearest_point.cu", ("d2 < best", "d2 <= best")))
    assert {each["slices"] for each in techniques()["all-pairs"].space(context)} == {1}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gate = 1.0f", "gate = pre"),
        ("* column[j * H]", "* column[j * H] * pre"),
        ("pre += h[sample * H + k] * Wh[unit * H + k]", "pre = fmax(pre, h[sample * H + k] * Wh[unit * H + k])"),
        ("float gate", "pre = tanh(pre); float gate"),
    ],
)
def test_a_sum_that_needs_the_one_before_is_not_tiled_with_it(old, new):
    with pytest.raises(DeclinedError):
        rewrite_of(on_gpu(small("recurrent.cu", (old, new))), "register-tiles")


def test_sums_in_a_row_take_turns_in_the_tiles_that_suit_them():
    context = on_gpu(source("recurrent.cu"))
    text = apply_rewrite(context.subject, rewrite_of(context, "register-tiles", **PLAIN)).unit.text
    assert re.findall(r"__shared__ .* (\w+)_tile", text) == ["x", "Wx", "Wg"]
    assert re.findall(r"(\w+)\[ti\]\[tj\] \+= (\w+)_part", text) == [("pre", "x"), ("pre", "h"), ("gate", "h")]
