"""Whole episodes on real CUDA source. They need a GPU."""

import re
import shutil
import subprocess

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
SHARED_HELPER = """#include <cmath>
__device__ float length(const float *row, int n) {
    float total = 0;
    for (int j = 0; j < n; j++) total += row[j] * row[j];
    return sqrtf(total);
}
__global__ void lengths(const float *x, float *y, int m, int n) {
    const int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r < m) y[r] = length(x + r * n, n);
}
__global__ void to_unit(const float *x, float *z, int m, int n) {
    const int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= m) return;
    const float size = length(x + r * n, n);
    for (int j = 0; j < n; j++) z[r * n + j] = x[r * n + j] / size;
}
int main() {
    const int m = 2000, n = 1024;
    float *x, *y, *z;
    cudaMallocManaged(&x, m * n * sizeof(float));
    cudaMallocManaged(&y, m * sizeof(float));
    cudaMallocManaged(&z, m * n * sizeof(float));
    for (int i = 0; i < m * n; i++) x[i] = i / n + 1;
    to_unit<<<(m + 127) / 128, 128>>>(x, z, m, n);
    lengths<<<(m + 127) / 128, 128>>>(z, y, m, n);
    int wrong = cudaDeviceSynchronize() != cudaSuccess;
    for (int r = 0; r < m; r++) wrong |= !(fabsf(y[r] - 1) < 1e-4f);
    return wrong;
}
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


def test_two_kernels_that_share_a_helper_are_both_edited_and_the_program_still_works(optimized, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    _, edited = optimized(SHARED_HELPER, "--max-evals", 2)
    assert "(m + 127) / 128, 128" not in edited
    subprocess.run(["nvcc", "-arch=native", "k.cu", "--run"], cwd=tmp_path, check=True)
