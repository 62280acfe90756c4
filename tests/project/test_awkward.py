"""Whole episodes on real CUDA source. They need a GPU."""

import re

import pytest

from tests.project.test_pytorch import EXTENSION
from tests.project.test_structs import ROW_SUM
from tests.project.workspaces import lay_out
from tests.verify.judging import device_for
from tests.workload.subjects import awkward

DYNAMIC = """__global__ void total(const double *x, double *sums, long n) {
    extern __shared__ double parts[];
    const long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    parts[threadIdx.x] = i < n ? pow(x[i], 4.0) : 0;
    __syncthreads();
    for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
        if (threadIdx.x < gap) parts[threadIdx.x] += parts[threadIdx.x + gap];
        __syncthreads();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}
void run(const double *x, double *sums, long n) { total<<<(n + 255) / 256, 256, 256 * sizeof(double)>>>(x, sums, n); }
"""


@pytest.fixture
async def optimized(cli, tmp_path):
    await device_for("__global__")

    def run(text, *options):
        path = lay_out(tmp_path, {"k.cu": text})
        ran = cli("optimize", path, "--in-place", "--json", "--max-evals", 8, *options)
        assert ran.status == 0, ran.out + ran.err
        return ran.json["kernels"][0], path.read_text()

    return run


def test_padding_is_the_edit_to_a_tiled_kernel(optimized):
    result, text = optimized(awkward("already_tiled.cu"))
    assert (result["status"], "tile[TILE][TILE + 1]" in text) == ("improved", True)


def test_no_variant_takes_one_buffer_for_two(optimized):
    result, text = optimized(awkward("in_place.cu"))
    assert "restrict" not in text
    assert not any("overlap" in each for each in result["assumptions"])


def test_both_instantiations_are_edited_and_the_shared_block_stays(optimized):
    result, text = optimized(awkward("templated.cu"), "--kernel", "row_sum")
    assert result["status"] == "improved"
    assert not re.search(r"row_sum<.*CEIL_DIV\(rows, block\.x\), block", text)
    assert "const dim3 block(128);" in text


@pytest.mark.parametrize("text", [EXTENSION, ROW_SUM, DYNAMIC], ids=["PyTorch", "structs", "dynamic shared memory"])
def test_it_gets_faster(optimized, text):
    result, edited = optimized(text)
    assert (result["status"], edited != text) == ("improved", True), result
