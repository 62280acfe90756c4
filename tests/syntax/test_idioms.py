"""Spellings from real programs that mean something plain."""

import pytest

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.syntax.isolation import isolated
from modelblaster.engine.workload.spelling import spell_launch
from modelblaster.targets.cuda.nvrtc import Nvrtc
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from tests.syntax.reading import cuda, opaque, printed, read
from tests.syntax.test_sites import site_of


@pytest.mark.parametrize(
    ("param", "element"),
    [
        ("float a[4][8]", "((float *)a)[i * 8 + 2]"),
        ("const float a[][8]", "((const float *)a)[i * 8 + 2]"),
        ("float (*__restrict__ a)[8]", "((float *)a)[i * 8 + 2]"),
        ("Row *a", "((float *)a)[i * 8 + 2]"),
        ("const Row a[]", "((const float *)a)[i * 8 + 2]"),
        ("Table a", "((float *)a)[i * 8 + 2]"),
        ("float a[][65536]", "((float *)a)[(long long)i * 65536 + 2]"),
        ("float *a[8]", None),
        ("float *(a)[8]", None),
        ("Row **a", None),
    ],
)
def test_a_pointer_to_arrays_is_one_buffer(param, element):
    types = "typedef float Row[8]; typedef float Table[4][8];"
    kernel = read(f"{types} __global__ void f({param}, float *y, int i) {{ y[0] = a[i][2]; }}").kernels[0]
    assert (kernel.params[0].type.depth == 1) == bool(element)
    assert element is None or printed(kernel) == f"y[0] = {element};"


def test_an_array_goes_whole_to_a_helper_that_takes_its_like():
    helper = "__device__ float twice(float t[][8], int i) { float v = t[i][1]; return v + v; }"
    kernel = read(f"{helper} __global__ void f(float a[][8]) {{ a[0][0] = twice(a, 3); }}").kernels[0]
    assert printed(kernel) == "((float *)a)[0] = twice(a, 3);"
    local = read(f"{helper} __global__ void f(float a[][8]) {{ float b[4][8]; a[0][0] = twice(b, 3); }}").kernels[0]
    assert opaque(local) == ["twice(b, 3)"]


def test_an_element_that_looks_like_a_cast():
    assert not opaque(read("__global__ void f(float a[][8]) { a[0][0] = 2 * (a[1][1] - 1) + 1; }").kernels[0])


def test_an_opencl_array_keeps_its_address_space():
    kernel = read("__kernel void f(__global float (*a)[8], int i) { a[i][2] = 0; }").kernels[0]
    assert printed(kernel, Language.OPENCL) == "((__global float *)a)[i * 8 + 2] = 0;"


@pytest.mark.parametrize(
    ("host", "is_ceiling"),
    [
        ("int grid = rows / 8; if (rows % 8 != 0) { grid = grid + 1; }", True),
        ("dim3 grid(rows / block); if (rows % block) grid.x++;", True),
        ("int grid; if (rows % 8 == 0) grid = rows / 8; else grid = rows / 8 + 1;", True),
        ("int grid = rows / 8 + (rows % 8 ? 1 : 0);", True),
        ("int grid = rows / 8 + !!(rows % 8);", True),
        ("int grid = rows / 8; if (rows % 8 == 0) grid++;", False),
        ("int grid = rows / 8; if (cols % 8) grid++;", False),
        ("int grid = rows / 8; if (rows % 4) grid++;", False),
        ("int grid = rows / 8; if (rows % 8) grid += 2;", False),
        ("int grid = rows / 8; if (rows % 8) { grid++; rows++; }", False),
        ("int grid = rows / 8; if (rows % 8 > 1) grid++;", False),
    ],
)
def test_a_quotient_that_is_rounded_up(host, is_ceiling):
    launch = site_of(f"int block = 8; {host}").launch
    assert (launch and spell_launch(launch, Language.CUDA)) == ("grid=(cdiv(m,8)) block=(8)" if is_ceiling else None)


@pytest.mark.parametrize(
    ("args", "aliases"),
    [("flag ? a : b, flag ? b : a", ()), ("flag ? a : b, rows ? b : a", (("in", "out"),))],
)
def test_buffers_that_take_turns(args, aliases):
    assert site_of(f"f<<<1, 1>>>({args}, rows, cols);").aliases == aliases


def test_a_host_template_keeps_its_launch():
    (site,) = read("""
        template <class T> __global__ void f(T *x, int n) { x[n] = 0; }
        template <class T> void check(T *x, int n) {}
        template <class T> void run(T *x, int n) { int grid = n / 4; check<T>(x, n); f<<<grid, 4>>>(x, n); }
    """).sites
    assert site.is_generic
    assert evaluate(site.launch.size[0], {"n": 40}) == 10


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        ("float2 v; v = {a, 1.0f};", "v = make_float2(a, 1.0f);"),
        ("if (i == 0) found = 1;", "found = 1;"),
        ("half h(a);", "half h = a;"),
        ("((void)i, (void)j);", "(void)j;"),
        ("ignore(i, j);", "(void)j;"),
        ("(void)atomicAdd(k, 1);", "atomicAdd(k, 1);"),
        ("int low = (n /= 4) % 3;", "n /= 4;\nint low = n % 3;"),
    ],
)
def test_statements(body, meaning):
    kernel = cuda(body, "__device__ int found; template <class... A> __device__ void ignore(A &&...) {}")
    assert not opaque(kernel)
    assert printed(kernel).rstrip("}\n").endswith(meaning)


@pytest.mark.parametrize("body", ["j = i && (n /= 2);", "j = (n /= 2) + n;"])
def test_a_step_that_cannot_be_moved_stays_text(body):
    assert opaque(cuda(body))


def test_a_template_whose_type_is_not_known():
    body = "auto *row = x + 4 * i; auto first = row[0]; T twice(first); row[1] = T(2) * twice;"
    assert not opaque(read(f"template <class T> __global__ void f(T *x, int i) {{ {body} }}").kernels[0])


@pytest.mark.parametrize(("last", "pure"), [("v * v", True), ("v * threadIdx.x", False)])
def test_a_call_is_pure_if_every_specialisation_is(last, pure):
    above = f"""
        template <int N> __device__ float power(float v);
        template <> __device__ float power<1>(float v) {{ return v; }}
        template <> __device__ float power<2>(float v) {{ return {last}; }}
        template <class To, class From> __device__ To as(From v) {{
            if constexpr (std::is_same_v<To, float2>) {{ return {{v, v}}; }} else {{ return float(v); }}
        }}"""
    assert is_pure(cuda("x[i] = as<float>(power<2>(a));", above).body) == pure


def test_what_nvrtc_lacks_does_not_stop_a_kernel():
    unit = read("""
        #include <cuComplex.h>
        struct Later { __device__ bool operator()(thrust::pair<int, int> p) const { return p.first; } };
        template <class K> using Set = Table<sizeof(K) <= 8, K, void, std::hash<K>>;
        __device__ bool unused(int i) { return sizeof(Later); }
        __global__ void f(cuFloatComplex *z) { z[0] = cuConjf(z[1]); }
    """)
    assert "thrust" not in unit.device_text
    assert "Table" not in unit.device_text
    assert "f" in Nvrtc("sm_80").compile(Source(isolated(unit.device_text, unit.parts, (), "f"), ("f",))).reports
