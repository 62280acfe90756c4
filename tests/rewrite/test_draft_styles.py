"""Ways of writing a kernel that must not hide its form, and near misses that must stay as they are."""

from pathlib import Path

import pytest

from modelblaster.engine.forms.contraction import find_contraction
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.rewrite.gpu.strided import summing_nest, unstrided
from modelblaster.engine.verify.judge import Judge
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from tests.forms.reading import subject_of
from tests.rewrite.streaming import AT, CASES, ROW, SWAP, Case, loop, on_gpu
from tests.rewrite.test_cpu import PACKED, rewritten

STRIDED = CASES["strided partial sums"].body


def nest_of(body, threads="M"):
    return find_nest(on_gpu(Case("", body, threads=(threads,)).text(Language.CUDA), Language.CUDA).subject)


@pytest.mark.parametrize(
    ("body", "axes"),
    [
        (CASES["two halves of a row"].body, 2),
        (CASES["pairs in a row"].body, 2),
        (f"{ROW} {loop(SWAP, stop='N / 2 + 1')}", 1),
        (f"{ROW} for (int j = 0; j < N - 2; j += 2) {{ y{AT} = 1; y[r * N + j + 2] = 2; }}", 1),
    ],
)
def test_a_loop_is_an_axis_only_if_its_turns_never_meet(body, axes):
    assert len(with_inner_axes(nest_of(body)).axes) == axes


@pytest.mark.parametrize(
    ("body", "axis"),
    [
        (STRIDED, "i"),
        (STRIDED.replace("+= 64", "+= 128"), "index_x"),
        (STRIDED.replace("n = 0", "n = 1"), "index_x"),
        (STRIDED.replace("(k, n)", "(k, n / 2)"), "index_x"),
        (STRIDED.replace("(k, n)", "(k + (ID0), n)"), "index_x"),
    ],
)
def test_only_plain_partial_sums_are_spread_over_more_threads(body, axis):
    assert [each.name.id for each in unstrided(nest_of(body, "64")).axes] == [axis]


def test_partial_sums_over_the_whole_grid_need_no_known_launch():
    subject = subject_of("""__global__ void total(const int *x, int *out, int n) {
        int sum = 0;
        for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
        atomicAdd(out, sum);
    }""")
    assert [each.name.id for each in summing_nest(subject).axes] == ["i"]


def test_a_short_array_of_differences_does_not_hide_all_pairs():
    three = "for (int c = 0; c < 3; c++)"
    step = f"float d[3]; {three} d[c] = x[3 * j + c] - w[3 * r + c]; {three} s += d[c] * d[c];"
    form = find_contraction(nest_of(f"{ROW} float s = 0; {loop(step)} y[r] = s;"))
    assert len(form.operands) == 3


@pytest.mark.parametrize("name", ["causal_scores", "conv_nhwc"])
async def test_a_cpu_packs_masked_and_channels_last_products(name):
    original = subject_of((Path(__file__).parent / f"contractions/{name}.cl").read_text(), DeviceKind.CPU)
    variant = rewritten(original, PACKED, rows=2, vectors=1)
    async with Judge(original, await choose_device(Language.OPENCL, "opencl:cpu"), seed=1) as judge:
        found = await judge.screen(variant)
    assert found.failure is None, f"{found.reason}\n{variant.unit.text}"
