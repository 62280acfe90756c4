"""Kernels that are launched through the program's own functions, and templates that only those instantiate."""

import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.types import Scalar
from tests.workload.subjects import sizes, subject_of

FILL = """
__device__ float twice(float v) { return 2 * v; }
template <typename T, int WIDTH> __device__ float padded(float v) { return v + WIDTH; }

template <typename T, float (*map)(float), int STEP = 2>
__global__ void fill(const char *x, T *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    auto *from = reinterpret_cast<const T *>(x);
    if (i < n) y[i * STEP] = map((float)from[i]);
}
struct Plan {
    dim3 blocks, threads;
    Plan(dim3 b, dim3 t) : threads(t), blocks(b) {}
};
template <typename K, typename... Rest> void go(K kernel, const Plan &plan, Rest &&...rest) {
    kernel<<<plan.blocks, plan.threads>>>(std::forward<Rest>(rest)...);
}
"""


def test_a_launch_is_followed_through_a_variadic_function():
    host = """void run(const char *x, double *y, short *z, int n) {
        go(fill<double, twice>, Plan((n + 95) / 96, 96), x, y, n);
        go(fill<short, padded<short, 4>>, Plan{(n + 95) / 96, 96}, x, z, n);
    }"""
    wide, narrow = subject_of(FILL + host).cases
    assert (wide.entry, narrow.entry) == ("fill<double, twice, 2>", "fill<short, padded<short, 4>, 2>")
    assert wide.launch.block_shape(wide.scalars) == (96,)
    assert (sizes(wide, n=10), sizes(narrow, n=10)) == ({"x": 80, "y": 19}, {"x": 20, "y": 19})
    assert (wide.buffers["x"].holds.scalar, narrow.buffers["x"].holds.scalar) == (Scalar.F64, Scalar.I16)


def test_a_returned_function_is_instantiated_by_the_type_of_the_pointer():
    host = """template <typename T> using Filler = void (*)(const char *, T *y, int count);
    typedef Filler<double> WideFiller;
    template <typename T> void run(const char *x, T *y, int n) { fill<T, twice><<<(n + 63) / 64, 64>>>(x, y, n); }
    WideFiller choose() { return run; }"""
    assert [case.entry for case in subject_of(FILL + host).cases] == ["fill<double, twice, 2>"]


def test_a_constant_is_followed_through_a_generic_lambda():
    host = """void run(const char *x, float *y, int n, int wide) {
        auto with = [&](auto step) { go(fill<float, twice, decltype(step)::value>, Plan(n, 32), x, y, n); };
        if (wide) with(std::integral_constant<int, 8>{}); else with(std::integral_constant<int, 1>{});
    }"""
    assert {case.entry for case in subject_of(FILL + host).cases} == {"fill<float, twice, 8>", "fill<float, twice, 1>"}


def test_each_launch_site_is_sized_with_its_own_constants():
    host = """void run(const char *x, float *y, int n, bool wide) {
        if (wide) fill<float, twice, 8><<<(n + 63) / 64, 64>>>(x, y, n);
        else fill<float, twice, 1><<<(n + 63) / 64, 64>>>(x, y, n);
    }"""
    assert [sizes(case, n=10)["y"] for case in subject_of(FILL + host).cases] == [73, 10]


def test_sizes_are_followed_into_a_headers_helper(tmp_path):
    (tmp_path / "rows.cuh").write_text("__device__ void clear(void *p, int row) { ((int2 *)p)[3 * row].y = 0; }")
    text = """#include "rows.cuh"
    __global__ void k(void *p, int n) {
        int row = blockIdx.x * blockDim.x + threadIdx.x;
        if (row < n) clear(p, row);
    }"""
    assert sizes(subject_of(text, path=tmp_path / "k.cu").cases[0], n=10) == {"p": 28 * 8}


def test_local_memory_has_room_for_the_most_sub_groups():
    (case,) = subject_of("""
        // @launch global=(n) local=(64)
        kernel void k(global float *y, local float *part, int n) {
            part[get_sub_group_id()] = 1;
            y[get_global_id(0)] = part[0];
        }""").cases
    assert sizes(case)["part"] == 8


def test_a_macro_that_only_some_branches_define_is_not_blamed_on_the_host():
    text = """
        #if defined(WIDE)
        #define LANES 64
        #endif
        kernel void k(global float *y) { y[get_global_id(0)] = LANES; }"""
    with pytest.raises(NeedsInputError) as refusal:
        subject_of(text)
    assert refusal.value.lines == ("// @build -DWIDE",)
