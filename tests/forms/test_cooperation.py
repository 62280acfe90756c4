"""Kernels with barriers and shuffles that get a schedule all the same, and near misses that must not."""

from pathlib import Path

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.walk import find
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.results import Verdict
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from tests.forms.reading import subject_of
from tests.rewrite.streaming import on_gpu
from tests.rewrite.test_cpu import CPU, rewritten
from tests.workload.subjects import awkward


def source(name, *swaps):
    text = (Path(__file__).parent / "cooperating" / name).read_text()
    for old, new in swaps:
        assert old in text
        text = text.replace(old, new)
    return text


def scheduled(text, technique):
    context = on_gpu(text, Language.CUDA if "__global__" in text else Language.OPENCL)
    device = CPU if technique.startswith("cpu") else context.device
    return context.subject, rewritten(context.subject, technique, device)


@pytest.mark.parametrize(
    ("name", "technique"),
    [
        ("tree_softmax.cl", "share-rows"),
        ("column_stats.cl", "split-columns"),
        ("partial_dots.cl", "cpu-vector-passes"),
        ("tiled_product.cl", "cpu-packed-blocks"),
        ("tiled_density.cl", "all-pairs"),
    ],
)
async def test_opencl_passes_screening(name, technique):
    original, variant = scheduled(source(name), technique)
    async with Judge(original, await choose_device(Language.OPENCL, None), seed=1) as judge:
        found = await judge.screen(variant)
    assert found.failure is None, f"{found.reason}\n{variant.unit.text}"


@pytest.mark.parametrize(
    ("name", "technique"),
    [
        ("two_level_norm.cu", "share-rows"),
        ("warp_rows.cu", "share-rows"),
        ("walking_tiles.cu", "register-tiles"),
        ("grid_sum.cu", "private-atomics"),
    ],
)
async def test_cuda_computes_the_same(name, technique):
    try:
        device = await choose_device(Language.CUDA, None)
    except DeviceError as error:
        pytest.skip(str(error))
    original, variant = scheduled(source(name), technique)
    async with Judge(original, device, seed=1) as judge:
        found = await judge.confirm(variant, timed=False)
    assert found.verdict is Verdict.SAME, f"{found.reason}\n{variant.unit.text}"


@pytest.mark.parametrize(
    ("name", "axes", "loops"),
    [
        ("two_level_norm.cu", ["rows"], ["i < cols", "i < cols"]),
        ("warp_rows.cu", ["rows"], ["j < cols"]),
        ("tiled_product.cl", ["N", "M"], ["k < K"]),
    ],
)
def test_only_the_work_is_left(name, axes, loops):
    nest = find_nest(subject_of(source(name)))
    assert [show(each.stop) for each in nest.axes] == axes
    assert [show(each.condition) for each in find(nest.body, For)] == loops


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("warp_rows.cu", "mask = 16", "mask = 8"),  # half of the lanes
        ("warp_rows.cu", "mask; mask >>= 1", "mask > -16; mask -= 4"),  # some lanes twice
        ("warp_rows.cu", "dot = 0.0f", "dot = 1.0f"),  # each lane's 1 is in the total
        ("warp_rows.cu", "j += 32", "j += 64"),
        ("warp_rows.cu", "if (lane == 0) y[row] =", "y[row] +="),
        ("two_level_norm.cu", "threadIdx.x == 0", "threadIdx.x == 1"),  # only the first lane has the total
        ("two_level_norm.cu", "threadIdx.x < blockDim.x / warpSize", "threadIdx.x < 4"),
        ("tree_softmax.cl", "scratch[at] +=", "scratch[at] *="),
        ("tree_softmax.cl", "top = scratch[0]", "top = scratch[1]"),
        ("column_stats.cl", "s += v;", "s += v * lid;"),
        ("tiled_product.cl", "left[ty][tx] = A", "left[0][tx] = A"),
        ("tiled_product.cl", "left[ty][tx] = 0.0f;", "right[ty][tx] = 0.0f;"),
        ("tiled_product.cl", "sum += left[ty][k]", "left[ty][tx] += left[ty][k]"),
        ("tiled_product.cl", "A[row * K + t", "C[row * K + t"),
        ("tiled_density.cl", "min(8, n - first)", "8"),  # the last tile ends in what the one before left
        ("walking_tiles.cu", "a[r * SIDE + k]", "a[r * SIDE + k + 1]"),
    ],
)
def test_a_near_miss_gets_no_schedule(name, old, new):
    with pytest.raises(DeclinedError):
        find_nest(subject_of(source(name, (old, new))))


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("tree_softmax.cl", "scratch[at] +=", "scratch[at] *=", "pass one another in `scratch"),
        ("warp_rows.cu", "if (lane == 0) y[row] =", "y[row] +=", "could not be followed, under `row < rows`"),
        ("tiled_product.cl", "left[ty][tx] = A", "left[0][tx] = A", "it fills `left` in more than one place"),
    ],
)
def test_the_reason_says_what_could_not_be_followed(name, old, new, reason):
    with pytest.raises(DeclinedError, match=reason):
        find_nest(subject_of(source(name, (old, new))))


def test_a_sum_over_the_grid_needs_no_particular_grid():
    assert "units," not in scheduled(source("grid_sum.cu"), "private-atomics")[1].unit.text.partition("<<<")[2]
    for old, new in [("(total, w", "(total + blockIdx.x, w"), ("fabsf(x[i])", "x[i] / gridDim.x")]:
        with pytest.raises(DeclinedError):
            scheduled(source("grid_sum.cu", (old, new)), "private-atomics")


def test_padding_that_adds_something_stays():
    nest = find_nest(subject_of(source("tiled_product.cl", ("left[ty][k] * right", "1.0f + left[ty][k] * right"))))
    assert [show(each.condition) for each in find(nest.body, For)] == ["k < (K + TILE - 1) / TILE * TILE"]


def test_a_fast_path_is_for_the_block_size_that_was_read():
    _, variant = scheduled(source("partial_dots.cl"), "cpu-vector-passes")
    assert "get_local_size(0) == 64" in variant.unit.text


def test_comments_on_the_old_merge_go_with_it():
    text = source("tree_softmax.cl", ("    for (int gap", "    // Add up the pairs.\n    for (int gap"))
    edited = scheduled(text, "share-rows")[1].unit.text
    assert [edited.count(each) for each in ("The largest of the row.", "Add up the pairs.")] == [2, 1]


def test_a_tiled_transpose_is_left_to_local_rewrites_on_a_gpu():
    with pytest.raises(DeclinedError, match="already share `tile`"):
        find_nest(subject_of(awkward("already_tiled.cu")))
