"""Source as projects have it: what stands round a kernel must not stop it."""

from dataclasses import replace

import pytest

from modelblaster.engine.episode.results import Options, Status
from modelblaster.engine.episode.session import optimize_text
from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.effects import has_opaque
from modelblaster.engine.ir.printer import Printer
from modelblaster.engine.ir.statements import Barrier
from modelblaster.engine.ir.walk import find
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import language_of
from modelblaster.engine.verify.sources import source_of
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.cuda.spellings import CUDA
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError
from modelblaster.targets.language import Language
from tests.project.workspaces import GPU, scheduled, subject_in
from tests.workload.subjects import sizes

SCALE = "__global__ void scale(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= FACTOR; }\n"
BUILDS = {
    "beside a kernel that does not compile": {
        "k.cu": "#define FACTOR 2\n" + SCALE + "texture<float, 1> old;\n"
        "__device__ float fetch(int i) { return tex1Dfetch(old, i); }\n"
        "template <int N> __global__ void other(float *x) { x[0] = fetch(N); }\n"
        "template __global__ void other<1>(float *);"
    },
    "with a constant made from another": {
        "k.cu": "const float PI = 3.14f;\nstatic const double TURN = 2 * PI;\n"
        "#define FACTOR std::min(PI, 9.f) * TURN\n" + SCALE
    },
    "with host code that only the compiler sees": {
        "k.cu": '#include "help.h"\n' + SCALE,
        "help.h": "#ifdef __CUDACC_RTC__\nstatic void check() { cudaGetErrorName(missing); }\n#endif\n"
        "using namespace Direct;\n#define FACTOR 2\n"
        "#if !defined(__linux__) || CUDART_VERSION < 11000\n#error\n#endif\n",
    },
    "beside a variable of a template's type": {"k.cu": "#define FACTOR 2\nstd::map<int, float> cache;\n" + SCALE},
    "in an older dialect": {"k.cu": "__extension__ enum { FACTOR = 2 };\n" + SCALE.replace("if", "register int i; if")},
    "with a class that has methods for the host": {
        "k.cu": """class Gain {
            float by = float(2), spare{0};
        public:
            Gain() = default;
            explicit Gain(std::string text) : by{std::stof(text)}, spare(1) { cudaDeviceSynchronize(); }
            __host__ void save(int);
            __host__ static constexpr int one() { return 1; }
            template <class T = int> void show() const { std::cout << by; }
            __host__ __device__ float get() const { return by; }
        };
        #define FACTOR Gain().get() * Gain::one()\n"""
        + SCALE
    },
    "with a header that is called kernel.cu": {
        "k.cu": '#include "kernel.cu"\n' + SCALE,
        "kernel.cu": "#define FACTOR 2\n",
    },
    "with a table of macros in a header": {
        "k.cu": '#include "table.h"\n' + SCALE,
        "table.h": "#define A(x) x + x + x + x + x + x + x + x\n#define B(x) A(A(A(A(x))))\n"
        + "int table[] = {"
        + "B(1), " * 40
        + "};\n#define FACTOR 2\n",
    },
    "inside its includer's extern C": {
        "k.cu": SCALE,
        "main.cu": 'extern "C" {\n#include "types.h"\n#include "k.cu"\n'
        "void go(float *x) { scale<<<1, 32>>>(x, 32); }\n}",
        "types.h": "typedef float (*pick)(int);\nenum { FACTOR = sizeof(pick) };\n",
    },
}
OPTIONAL = """#if VERSION == 1
kernel void first(global float *x) { x[get_global_id(0)] = 1; }
#elif VERSION > 1 && defined(TILED)
kernel void second(global float *x) { x[get_global_id(0)] = 2; }
#ifdef MORE
kernel void third(global float *x) { x[get_global_id(0)] = 3; }
#endif
#endif
#if 0
kernel void retired(global float *x) {}
#endif
"""


@pytest.mark.parametrize("layout", BUILDS)
def test_a_kernel_builds(tmp_path, compiles, layout):
    assert "scale" in compiles(subject_in(tmp_path, BUILDS[layout])).symbols


def test_a_build_keeps_what_the_kernel_calls_and_every_directive(tmp_path):
    text = """float used(float x) { return x; }
        kernel void unused(global float *x) {
        #define LATER 2 /* a comment
           of two lines */
            x[0] = broken; }
        kernel void called(global float *x) { x[1] = used(1); }
        // @workload x[2]
        // @launch global=(1)
        kernel void k(global float *x) { x[0] = LATER; called(x); }"""
    built = source_of(subject_in(tmp_path, {"k.cl": text}, index=2)).text
    assert [word in built for word in ("float used", "LATER 2", "void called", "broken", "*/")] == [1, 1, 1, 0, 0]
    assert built.count("\n") == text.count("\n")


def test_kernels_that_need_a_macro_of_the_hosts_are_found():
    unit = with_dormant(read_unit(OPTIONAL, Language.OPENCL))
    assert {each.name: " ".join(each.needs) for each in unit.kernels} == {
        "first": "-DVERSION=1",
        "second": "-DVERSION=2 -DTILED=1",
        "third": "-DVERSION=2 -DTILED=1 -DMORE=1",
    }


async def test_such_a_kernel_asks_for_its_macro(tmp_path):
    (result,) = (await optimize_text(OPTIONAL, tmp_path / "k.cl", kernel="first", options=Options())).results
    assert (result.status, result.lines_to_add) == (Status.NEEDS_INPUT, ("// @build -DVERSION=1",))


def test_part_of_a_program_asks_for_the_files_that_come_before_it(tmp_path):
    body = "kernel void k(global real *x) { x[get_global_id(0)] = twice(x[get_global_id(0)]) + STEP; }\n"
    files = {
        "cl/level 1/k.opencl": f'R"(\n{body})"',
        "cl/level 1/steps.opencl": 'R"(\n#define STEP 4\nreal twice(real x) { return x + x; }\n)"',
        "cl/base.opencl": 'R"(\ntypedef float real;\n)"',
        "elsewhere/steps.cl": "#define STEP 8\n",
    }
    with pytest.raises(NeedsInputError) as raised:
        subject_in(tmp_path, files)
    assert raised.value.lines == ("// @build -include ../base.opencl -include steps.opencl",)
    files["cl/level 1/k.opencl"] = f'R"(\n{raised.value.lines[0]}\n{body})"'
    assert subject_in(tmp_path, files).kernel.params[0].type.bytes == 4


async def test_vectors_for_a_named_type_stop_a_build_with_another(tmp_path):
    text = """typedef float real;
        kernel void k(global const real *m, global real *y, int rows, int cols) {
            int c = get_global_id(0);
            if (c >= cols) return;
            real s = 0;
            for (int r = 0; r < rows; r++) s += m[r * cols + c];
            y[c] = s;
        }"""
    device = await choose_device(Language.OPENCL, "opencl:cpu")
    source = source_of(scheduled(subject_in(tmp_path, {"k.cl": text}, kind=device.kind), "cpu-vector-lanes", device))
    async with Compiler(device) as compiler:
        with pytest.raises(BuildError, match="real_has_4_bytes"):
            await compiler.compile(replace(source, text=source.text.replace("float real", "double real")))


def test_a_cooperative_group_synchronises_as_a_barrier(tmp_path):
    text = """#include <cooperative_groups.h>
        __global__ void flip(const float *in, float *out) {
            namespace cg = cooperative_groups;
            cg::thread_block block = cg::this_thread_block();
            __shared__ float tile[32][32];
            tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
            cg::sync(block);
            out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
            block.sync();
        }
        void run(float *a, float *b) { flip<<<1, dim3(32, 32)>>>(a, b); }"""
    subject = subject_in(tmp_path, {"k.cu": text})
    assert not has_opaque(subject.kernel.body)
    assert [each.text for each in find(subject.kernel.body, Barrier)] == ["cg::sync(block)", "block.sync()"]


def test_a_sum_by_warps_and_dynamic_shared_memory_is_read_in_full(tmp_path):
    text = """namespace cg = cooperative_groups;
        __global__ void total(const float *x, float *out, int cols) {
            extern __shared__ float parts[];
            auto warp = cg::tiled_partition<32>(cg::this_thread_block());
            float s = 0;
            for (int c = warp.thread_rank(); c < cols; c += warp.size()) s += x[warp.meta_group_rank() * cols + c];
            parts[threadIdx.x] = cg::reduce(warp, s, cg::plus<float>{});
            out[threadIdx.x] = parts[threadIdx.x];
        }
        void total(float *a, float *b) { total<<<1, BLOCK, 512>>>(a, b, 100); }
        int main() { total(0, 0); }"""
    subject = subject_in(tmp_path, {"k.cu": text.replace("BLOCK", "128")})
    assert not has_opaque(subject.kernel.body)
    assert not subject.unit.escaping
    assert sizes(subject.cases[0]) == {"x": 400, "out": 128}
    assert Printer(CUDA).body(subject.kernel.body[:1], 0) == ["extern __shared__ float parts[];"]
    unit = read_unit(text.replace("BLOCK", "dim3(32, 4)"), Language.CUDA)
    assert has_opaque(unit.kernels[0].body)  # a thread's rank is then not its index


def test_a_program_in_the_hosts_raw_string_is_edited_there(tmp_path):
    before = '#include <CL/cl.h>\nconst char *usage = R"(run N)";\nstatic const char *source = R"CL(\n'
    after = ')CL";\nint main() { return build(source); }\n'
    program = """kernel void k(global const float *in, global float *out, int rows, int cols) {
        int r = get_global_id(0);
        for (int c = 0; c < cols; c++) out[r] += in[r * cols + c];
    }\n"""
    gpu = replace(GPU, language=Language.OPENCL)
    variant = scheduled(subject_in(tmp_path, {"main.cpp": before + program + after}), "register-accumulator", gpu)
    edited = variant.unit.text.removeprefix(before).removesuffix(after)
    assert (source_of(variant).text.strip(), "out[r] += in" in edited) == (edited.strip(), False)
    assert language_of("main.cpp", (before + program + after) * 2) is None


def test_an_operator_of_a_class_that_only_the_host_uses_is_left_out(tmp_path, compiles):
    text = """template <class T> struct Named { std::string name; T value; };
    template <class T> constexpr bool operator<(const Named<T> &a, const Named<T> &b) { return a.value < b.value; }
    struct Two { float a, b; };
    constexpr Two operator+(Two p, Two q) { return {p.a + q.a, p.b + q.b}; }
    __managed__ __device__ int calls;
    __global__ void twice(Two *x, int n) {
        int i = blockIdx.x * 64 + threadIdx.x;
        if (i < n) x[i] = x[i] + x[i];
        calls = 1;
    }
    void run(Two *x, int n) { twice<<<(n + 63) / 64, 64>>>(x, n); }\n"""
    assert "&calls" in compiles(subject_in(tmp_path, {"twice.cu": text})).symbols


def test_a_header_of_kernels_gets_only_the_toolkits_headers_that_its_includers_bring(tmp_path, compiles):
    kernel = "__global__ void turn(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= CUDART_PI_F; }\n"
    host = '#include "turn.cuh"\nvoid run(float *x, int n) { turn<<<1, 64>>>(x, n); }\n'
    files = {"turn.cuh": kernel, "main.cu": "#include <math_constants.h>\n" + host}
    assert compiles(subject_in(tmp_path / "brought", files)).binary
    assert "math_constants" not in source_of(subject_in(tmp_path / "not", files | {"other.cu": host})).text
