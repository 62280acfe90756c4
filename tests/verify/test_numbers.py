"""Right reorderings pass, and lost digits do not."""

import pytest

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.judge import RELAXED
from tests.verify.judging import court_for, edited

pytestmark = pytest.mark.harmless

ROW_SUM = """
    // @workload rows=64 cols=3000 x[rows*cols] y[rows]
    // @launch global=(rows) local=(8)
    kernel void row_sum(global const float *x, global float *y, int rows, int cols)
    {
        int r = get_global_id(0);
        if (r >= rows) return;
        float s = 0.0f;
        for (int c = 0; c < cols; c++) s += x[r * cols + c];
        y[r] = s;
    }
"""
IN_HALF = edited(ROW_SUM, "s += x[r * cols + c]", "s += as_float((as_uint(x[r * cols + c]) + 0x1000u) & 0xffffe000u)")

ARGMAX = """
    // @workload rows=64 cols=300 x[rows*cols] at[rows]
    // @launch global=(rows) local=(8)
    kernel void argmax(global const float *x, global int *at, int rows, int cols)
    {
        int r = get_global_id(0);
        if (r >= rows) return;
        int best = 0;
        for (int c = 1; c < cols; c++)
            if (2.0f * x[r * cols + c] > 2.0f * x[r * cols + best]) best = c;
        at[r] = best;
    }
"""

ATOMIC_SUM = """
    // @workload n=100000 x[n] total[1]
    // @launch global=(n) local=(64)
    kernel void sum(global const float *x, global float *total, int n)
    {
        int i = get_global_id(0);
        if (i >= n) return;
        float v = x[i];
        volatile global uint *cell = (volatile global uint *)total;
        uint seen = atomic_add(cell, 0), before;
        do {
            before = seen;
            seen = atomic_cmpxchg(cell, before, as_uint(as_float(before) + v));
        } while (seen != before);
    }
"""

HALF_DOT = """
    // @workload rows=64 cols=1000 a[rows*cols] b[cols] y[rows]
    // @launch global=(rows) local=(8)
    kernel void dots(global const half *a, global const half *b, global half *y, int rows, int cols)
    {
        int r = get_global_id(0);
        if (r >= rows) return;
        float s = 0.0f;
        for (int c = 0; c < cols; c++) s += vload_half(r * cols + c, a) * vload_half(c, b);
        vstore_half(s, r, y);
    }
"""

TENSOR_GEMM = """
    #include <cuda_bf16.h>
    #include <mma.h>
    // @workload M=512 N=512 K=4096 A[M*K] B[K*N] C[M*N]
    // @require M%16==0
    // @require N%16==0
    // @require K%16==0
    // @launch grid=(N/16,M/16) block=(32,1)
    __global__ void gemm(const __nv_bfloat16 *A, const __nv_bfloat16 *B, float *C, int M, int N, int K)
    {
        // FAST
        for (int e = threadIdx.x; e < 256; e += 32) {
            int row = blockIdx.y * 16 + e / 16, col = blockIdx.x * 16 + e % 16;
            float s = 0.0f;
            for (int k = 0; k < K; k++) s += __bfloat162float(A[row * K + k]) * __bfloat162float(B[k * N + col]);
            C[row * N + col] = s;
        }
    }
"""
ON_TENSOR_CORES = """
        if (((size_t)A | (size_t)B | (size_t)C) % 32 == 0) {
            using namespace nvcuda::wmma;
            fragment<matrix_a, 16, 16, 16, __nv_bfloat16, row_major> a;
            fragment<matrix_b, 16, 16, 16, __nv_bfloat16, row_major> b;
            fragment<accumulator, 16, 16, 16, float> c;
            fill_fragment(c, 0.0f);
            for (int k = 0; k < K; k += 16) {
                load_matrix_sync(a, A + blockIdx.y * 16 * K + k, K);
                load_matrix_sync(b, B + k * N + blockIdx.x * 16, N);
                mma_sync(c, a, b, c);
            }
            store_matrix_sync(C + blockIdx.y * 16 * N + blockIdx.x * 16, c, N, mem_row_major);
            return;
        }
"""
BACKWARDS = ("int c = 0; c < cols; c++", "int c = cols - 1; c >= 0; c--")


async def test_relaxed_precision_admits_half_and_says_so():
    async with court_for(ROW_SUM, Precision.RELAXED) as court:
        assert RELAXED in (await court.accepts(IN_HALF)).assumptions
        await court.refuses(edited(IN_HALF, "c = 0", "c = 1"))


async def test_a_double_kernel_may_be_reordered_but_not_summed_in_float():
    original = ROW_SUM.replace("float", "double").replace("0.0f", "0.0")
    async with court_for(original) as court:
        await court.accepts(edited(original, *BACKWARDS))
        await court.refuses(edited(original, "double s", "float s"))


async def test_ties_must_fall_the_same_way_and_nan_is_an_assumption():
    async with court_for(ARGMAX) as court:
        assert (await court.refuses(edited(ARGMAX, "] > 2", "] >= 2"))).startswith("at[")
        negated = edited(
            ARGMAX,
            "if (2.0f * x[r * cols + c] > 2.0f * x[r * cols + best])",
            "if (!(x[r * cols + c] <= x[r * cols + best]))",
        )
        assert (await court.accepts(negated)).assumptions == ("no input is NaN",)


async def test_atomic_additions_may_come_in_any_order():
    async with court_for(ATOMIC_SUM) as court:
        await court.accepts(edited(ATOMIC_SUM, "x[i];", "x[n - 1 - i];"))
        await court.refuses(edited(ATOMIC_SUM, "i >= n", "i >= n / 64 * 64"))


async def test_half_storage_does_not_excuse_a_half_accumulator():
    rounding = "{ s += vload_half(r * cols + c, a) * vload_half(c, b); vstore_half(s, r, y); s = vload_half(r, y); }"
    async with court_for(HALF_DOT) as court:
        await court.accepts(edited(HALF_DOT, *BACKWARDS))
        await court.refuses(edited(HALF_DOT, "s += vload_half(r * cols + c, a) * vload_half(c, b);", rounding))


async def test_tensor_cores_may_accumulate_bf16_products():
    async with court_for(TENSOR_GEMM) as court:
        await court.accepts(edited(TENSOR_GEMM, "// FAST", ON_TENSOR_CORES))
        await court.refuses(edited(TENSOR_GEMM, "k++) s +=", "k++) s = __bfloat162float(__float2bfloat16(s)) +"))
