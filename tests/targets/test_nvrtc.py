"""CUDA compiles without a GPU."""

import asyncio
from dataclasses import replace

import pytest
import pytest_asyncio

from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import BuildError
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from modelblaster.targets.portable import portable_source
from tests.targets.kernels import SOURCE

pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
pytestmark = pytest.mark.asyncio(loop_scope="module")

SNIPPETS = {
    "sized constants": "__global__ void k(uint64_t *x, __const__ int n) { *x = UINT64_C(1) << (INT32_C(40) + n); }",
    "host constants": "#include <cfloat>\n#include <math.h>\n#include <cuda_runtime.h>\n"
    "constexpr float LOW = -INFINITY;\n"
    "__global__ void k(float *x, int64_t n) { x[(uintptr_t)x % 16] = LOW + FLT_MAX * M_PI + NAN + INT_MAX + uint(n); }",
    "standard names": "#include <limits>\n__global__ void k(float *x) {"
    " static_assert(std::is_same<int, int32_t>::value);"
    " x[0] = std::max(std::exp(x[1]), std::numeric_limits<float>::lowest()); assert(x[0] > 0); }",
    "own definitions": "typedef long long int64_t; typedef int uint; const float M_PI = 3; const float FLT_MAX = 9;\n"
    "#define INFINITY 1e30f\n__global__ void k(int64_t *x) { x[0] = M_PI * FLT_MAX * INFINITY; }",
    "unmarked helper": "inline float twice(float x) { return 2 * x; }\n__global__ void k(float *x) { *x = twice(*x); }",
    "tensor cores": "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <mma.h>\nusing namespace nvcuda::wmma;\n"
    "__global__ void k(half *x, __nv_bfloat16 *y) { fragment<matrix_a, 16, 16, 16, __nv_bfloat16, row_major> a;"
    " load_matrix_sync(a, y, 16); x[0] = __float2half(__bfloat162float(a.x[0])); }",
    "groups": "#include <cooperative_groups.h>\n#include <cuda_pipeline.h>\n"
    "__global__ void k(int *x) { x[0] = cooperative_groups::this_thread_block().thread_rank(); }",
    "cub": "#include <cub/cub.cuh>\n__global__ void k(int *x) { using R = cub::BlockReduce<int, 64>;"
    " __shared__ R::TempStorage t; x[0] = R(t).Sum(x[threadIdx.x]); }",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def compiler():
    async with Compiler(Device("cuda:0", "card", Language.CUDA, DeviceKind.GPU, architecture="sm_90")) as compiler:
        yield compiler


@pytest.mark.parametrize("name", SNIPPETS)
async def test_what_builds_with_nvcc_builds_here(compiler, name):
    assert (await compiler.build(Source(SNIPPETS[name], ("k",)))).binary.startswith(b"\x7fELF")


async def test_our_own_kernels_build(compiler):
    probes = portable_source("probes.cl", ("stream", "arithmetic"), ("-DWIDE=float4", "-DLANES=float"))
    for source in (portable_source("support.cl", ("fill", "digest")), probes, SOURCE):
        assert set((await compiler.build(source)).symbols) == set(source.entries)


async def test_each_instantiation_has_its_own_report(compiler):
    text = """namespace ops { template <class T, int N> static __global__ void k(T *x) {
        __shared__ T s[N]; s[threadIdx.x] = x[0]; __syncthreads(); x[1] = s[threadIdx.y]; } }"""
    program = await compiler.build(Source(text, ("ops::k<float, 32>", "ops::k<double, 100>")))
    assert [report["local_bytes"] for report in program.reports.values()] == [128, 800]
    assert all(report["registers"] > 0 and report["spill_bytes"] == 0 for report in program.reports.values())


async def test_flags_apply_and_spills_are_reported(compiler):
    text = """__global__ void k(volatile float *x) { float r[N];
        _Pragma("unroll") for (int i = 0; i < N; i++) r[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < N; i++) x[i] = r[N - 1 - i]; }"""
    flags = ("-DN=64", "-maxrregcount=24", "-std=c++14", "--use_fast_math", "-O3")
    assert (await compiler.build(Source(text, ("k",), flags))).reports["k"]["spill_bytes"] > 0


async def test_errors_name_the_line_or_the_entry(compiler):
    with pytest.raises(BuildError, match=r'^line 2: identifier "y" is undefined'):
        await compiler.build(Source("__global__ void k() {\ny = 1; }", ("k",)))
    with pytest.raises(BuildError, match=r"no such kernel.*other"):
        await compiler.build(Source("__global__ void k() {}", ("other",)))


async def test_equal_sources_are_compiled_once(compiler):
    source = Source("__global__ void k(int *x) { *x = N; }", ("k",), ("-DN=1",))
    first, again, other = await asyncio.gather(
        *map(compiler.build, (source, replace(source), replace(source, flags=("-DN=2",))))
    )
    assert first is again and first.binary != other.binary


async def test_a_compile_that_outlasts_its_time_costs_only_itself(compiler):
    with pytest.raises(BuildError, match="no answer"):
        await compiler.build(Source(SNIPPETS["cub"] + "\n", ("k",)), timeout=0.001)
    assert (await compiler.build(Source("__global__ void k() {} // after", ("k",)))).binary
