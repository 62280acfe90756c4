"""Kernels that are given one block for each row, and never told how many rows there are."""

from dataclasses import replace

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.results import Verdict
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from tests.forms.interpreter import arguments, run_kernel
from tests.rewrite.streaming import on_gpu

EACH = "for (int j = threadIdx.x; j < n; j += blockDim.x)"
SCALED = f"{EACH} y[blockIdx.x * n + j] = x[blockIdx.x * n + j] * j;"
COUNTED = f"int r = blockIdx.y * gridDim.x + blockIdx.x; {EACH} y[r * n + j] = x[r * n + j] + blockIdx.y;"
SUMMED = "float s = 0; for (int j = 0; j < n; j++) s += x[blockIdx.x * n + j]; y[blockIdx.x] = s;"
TILES = "((n - 1) / ROWS_THREADS + 1)"


def context_of(body, host, above=""):
    kernel = f"{above}__global__ void rows(const float *x, float *y, int n)\n{{\n    {body}\n}}\n"
    return on_gpu(f"{kernel}void run(float *x, float *y, int m, int n)\n{{\n{host}\n}}\n", Language.CUDA)


def scheduled(context, name="coalesce", **changes):
    technique = techniques()[name]
    return apply_rewrite(context.subject, technique.apply(context, {**technique.space(context)[0], **changes}))


@pytest.mark.parametrize(
    ("body", "host", "expected"),
    [
        (SCALED, "rows<<<m, min(n, 64)>>>(x, y, n);", f"rows<<<{TILES} * m, ROWS_THREADS>>>"),
        (SCALED, "dim3 grid(m);\nrows<<<grid, 4>>>(x, y, n);", f"dim3 grid({TILES} * m);\nrows<<<grid,"),
        (SCALED, "dim3 grid(m);\nm = 0;\nrows<<<grid, 4>>>(x, y, n);", f"m = 0;\nrows<<<{TILES} * grid.x,"),
        (COUNTED, "rows<<<dim3(m, 2), 4>>>(x, y, n);", f"rows<<<{TILES} * m * 2,"),
    ],
)
def test_the_new_grid_is_a_multiple_of_the_old(body, host, expected):
    context = context_of(body, host)
    variant = scheduled(context, vector=1, threads=4)
    assert expected in variant.unit.text and not variant.added
    results = [arguments(context.subject, {"m": 3, "n": 9}) for _ in range(2)]
    run_kernel(context.subject, results[0])
    run_kernel(variant, results[1])
    assert results[0]["y"] == results[1]["y"]


@pytest.mark.parametrize(
    ("host", "side"),
    [
        ("int was = m;\nm = 2;\nrows<<<dim3(was, m), 4>>>(x, y, n);", "dim3(was, m).x"),
        ("dim3 grid(m, 2);\nshrink();\nrows<<<grid, 4>>>(x, y, n);", "grid.x"),
    ],
)
def test_a_count_that_may_have_changed_is_read_from_the_grid(host, side):
    assert side in scheduled(context_of(COUNTED, host)).unit.text


def test_a_count_does_not_hide_a_constant_of_its_name():
    with pytest.raises(DeclinedError, match="`m`, which only its launch knows"):
        scheduled(context_of(COUNTED.replace("x[r", "m * x[r"), "rows<<<m, 4>>>(x, y, n);", "const int m = 3;\n"))


@pytest.mark.parametrize(
    ("above", "host", "factor"),
    [
        ("template <int W>\n", "rows<3><<<m, 4>>>(x, y, n);", "3"),
        ("const int K = 3;\ntemplate <int W>\n", "rows<K><<<m, 4>>>(x, y, n);", "K"),
        ("const int W = 3;\n", "int W = 1;\nrows<<<m, 4>>>(x, y, n);", "3"),
        ("#define W 3\nnamespace a {\n", "rows<<<m, 4>>>(x, y, n);", "W"),
    ],
)
def test_a_constant_of_the_kernel_means_the_same_at_the_launch(above, host, factor):
    body = SCALED.replace("< n", "< n * W").replace("* n", "* n * W") + "}" * ("namespace" in above)
    host = "using namespace a;\n" * ("namespace" in above) + host
    assert f"<<<((n * {factor} - 1) /" in scheduled(context_of(body, host, above)).unit.text


def test_a_grid_that_still_serves_is_left_as_written():
    variant = scheduled(context_of(SUMMED, "rows<<<dim3(m), 1>>>(x, y, n);"), "share-rows")
    assert "rows<<<dim3(m), ROWS_THREADS>>>" in variant.unit.text


def test_a_size_that_only_caps_the_block_is_guessed_large():
    assert context_of(SCALED, "rows<<<m, min(n, 1024)>>>(x, y, n);").subject.cases[0].scalars["n"] > 1024


def test_several_rows_to_a_block_would_lose_the_count():
    with pytest.raises(DeclinedError, match="`m`, which only its launch knows"):
        scheduled(context_of(SUMMED, "rows<<<m, 1>>>(x, y, n);"), "share-rows", threads=32, rows=4)


def test_a_count_that_follows_the_block_size_is_not_edited():
    pick = "constexpr int pick(int t) { int k = 0; while (k * t < 99) k++; return k; }\n"
    with pytest.raises(DeclinedError, match="`blocks`, which is not a parameter"):
        scheduled(context_of(SCALED, "int t = 64;\nint blocks = pick(t);\nrows<<<blocks, t>>>(x, y, n);", pick))


@pytest.mark.parametrize(
    ("body", "launch", "technique"),
    [(SCALED, "m, 64", "coalesce"), (COUNTED, "dim3(m, 2), 64", "coalesce"), (SUMMED, "m, 1", "share-rows")],
)
async def test_a_gpu_computes_the_same(body, launch, technique):
    try:
        device = await choose_device(Language.CUDA, None)
    except DeviceError as error:
        pytest.skip(str(error))
    context = replace(context_of(body, f"rows<<<{launch}>>>(x, y, n);"), device=device)
    async with Judge(context.subject, device, seed=1) as judge:
        found = await judge.confirm(scheduled(context, technique), timed=False)
    assert found.verdict is Verdict.SAME, found.reason
