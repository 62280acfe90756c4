import pytest

from modelblaster.engine.ir.expressions import Call, Literal, Name, ThreadId, VectorAt
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Barrier, Declare, For
from modelblaster.engine.ir.types import Scalar, Space
from modelblaster.engine.ir.walk import find
from modelblaster.targets.language import Language
from tests.syntax.reading import cuda, opaque, opencl, printed, read


@pytest.mark.parametrize(
    ("written", "means"),
    [
        ("int p = 1, *q = k;", "int p = 1; int *q = k;"),
        ("x[0] = y[1] = 0.0f;", "x[0] = 0.0f; y[1] = 0.0f;"),
        ("x[0] = k[1] = a;", "k[1] = a; x[0] = k[1];"),
        ("float v = x[i] = x[i] * a;", "x[i] = x[i] * a; float v = x[i];"),
        ("*y++ = *x++ * a;", "y[0] = x[0] * a; y++; x++;"),
        ("float v = x[--i];", "i--; float v = x[i];"),
        ("*(x + i) = __ldg(&y[j]);", "x[i] = y[j];"),
        ("i++, j -= 2;", "i += 1; j -= 2;"),
        ("while (i < n) i++;", "for (; i < n;) { i++; }"),
        ("do { i++; } while (0);", "{ i++; }"),
        ("x[0] = static_cast<float>(i) + float(j);", "x[0] = (float)i + (float)j;"),
        ("x[0] = (x[1]) * (a) - (i) - 1;", "x[0] = x[1] * a - i - 1;"),
        ("k[0] = i < n || j > (n);", "k[0] = (i < n) || (j > n);"),
        ("auto p = x + i; auto v = p[0];", "float *p = x + i; float v = p[0];"),
        ("enum { P = 4, Q };", "constexpr int P = 4; constexpr int Q = 5;"),
        (
            "switch (i) { case 0: case 2: x[0] = 1; break; default: return; case 1: { int t = j; x[t] = 2; break; } }",
            "if (i == 0 || i == 2) x[0] = 1; else if (i == 1) { int t = j; x[t] = 2; } else return;",
        ),
        (
            "while (j) switch (k[i]) { case 3: continue; case 4: j--; }",
            "while (j) { if (k[i] == 3) continue; else if (k[i] == 4) j--; }",
        ),
    ],
)
def test_spellings_of_one_thing_read_alike(written, means):
    assert not opaque(cuda(written))
    assert cuda(written).body == cuda(means).body


@pytest.mark.parametrize(
    "statement",
    [
        "x[i] = i = 0;",
        "k[k[0]] = k[0] = 1;",
        "x[i++] = y[i];",
        "int v = k[k[0]] = 1;",
        "x[0] = j ? y[i++] : 0;",
        "x[i++] = unknown(a);",
        "while (n-- && i--) x[n] = 0;",
        "if ((i = k[0]) > 0) x[i] = 0;",
        "do { if (j) continue; i++; } while (i < n);",
        "do { if (i) break; j++; } while (0);",
        "switch (i) { case 0: x[0] = 1; case 1: x[1] = 1; }",
        "switch (i) { case 0: if (j) break; x[0] = 1; break; }",
        "switch (i) { case 0: int t; break; case 1: t = 2; x[t] = 1; }",
        "switch (i++) { case 0: x[0] = 1; break; case 1: x[1] = 1; }",
        "switch (i) { case 0: if (j) { case 1: x[0] = 1; } break; }",
        "float &r = x[0];",
        "static int calls = 0;",
        "extern __shared__ float room[], more[];",
        "swap(i, j);",
        "a = __merge(a, {x[0], 1.0f});",
        'asm volatile("add.f32 %0, %1, %1;" : "=f"(a) : "f"(x[0]));',
        "wmma::fragment<wmma::accumulator, 16, 16, 16, float> c[2];",
        "auto g = [&](int t) { x[t] = 0; };",
        "x[0] = (unknown_t)-a;",
        "x[0] = a +* / 2;",
    ],
)
def test_what_is_not_understood_is_kept_as_text(statement):
    kernel = cuda(f"y[0] = 1;\n{statement}\ny[1] = 2;")
    assert opaque(kernel)
    assert cuda(printed(kernel)).body == kernel.body
    assert kernel.body[0] == cuda("y[0] = 1;").body[0] and kernel.body[-1] == cuda("y[1] = 2;").body[0]


def test_a_reference_is_never_taken_for_a_variable():
    assert opaque(cuda("float &r = x[0]; r = 1; y[0] = r;")) == ["float &r = x[0];", "r = 1;", "r"]


@pytest.mark.parametrize(
    ("text", "scalar"),
    [
        ("1.0 * a", Scalar.F64),
        ("1e3f * i", Scalar.F32),
        ("0xffffffff", Scalar.U32),
        ("3000000000", Scalar.I64),
        ("threadIdx.x", Scalar.U32),
        ("exp(a)", Scalar.F32),
        ("sqrt(n)", Scalar.F64),
        ("pow(a, 2.0)", Scalar.F64),
        ("__float2half(a)", Scalar.F16),
        ("sizeof(float4)", Scalar.U64),
        ("make_float2(a, a).y", Scalar.F32),
        ("__shfl_down_sync(0xffffffff, a, 1)", Scalar.F32),
        ("((real *)x)[0]", Scalar.F64),
        ("((cell *)x)->count", Scalar.I16),
    ],
)
def test_types(text, scalar):
    kernel = cuda(f"x[0] = {text};", "using real = double; struct cell { float v[2]; short count; };")
    assert kernel.body[0].value.type.scalar is scalar


@pytest.mark.parametrize(
    ("dialect", "text", "op", "pure"),
    [
        (cuda, "fmaxf(a, 0.f)", "fmax", True),
        (cuda, "std::exp(a)", "exp", True),
        (cuda, "__expf(a)", "fast_exp", True),
        (cuda, "atomicInc((unsigned *)k, 9)", "atomic_inc_wrap", False),
        (opencl, "native_exp(a)", "fast_exp", True),
        (opencl, "atom_add(k, 1)", "atomic_add", False),
    ],
)
def test_built_ins(dialect, text, op, pure):
    call = dialect(f"x[0] = {text};").body[0].value
    assert (type(call), call.op, call.pure) == (Call, op, pure)


@pytest.mark.parametrize(
    ("dialect", "statement", "first", "aligned"),
    [
        (cuda, "float4 v = reinterpret_cast<const float4 *>(x)[i];", "x[i * 4]", True),
        (cuda, "*(float4 *)&x[i + 4] = make_float4(a, a, a, a);", "x[i + 4]", True),
        (cuda, "float4 v = *((float4 *)(x + j) + i);", "x[j + i * 4]", True),
        (opencl, "float4 v = vload4(i, x + j);", "x[j + i * 4]", False),
        (opencl, "vstore4((float4)(a, a, a, 1.f), 0, &y[i]);", "y[i]", False),
        (opencl, "loose v = *(__global loose *)(x + i);", "x[i]", False),
    ],
)
def test_vector_accesses(dialect, statement, first, aligned):
    (vector,) = find(dialect(statement, "typedef float4 __attribute__((aligned(4))) loose;").body, VectorAt)
    assert (show(vector.first), vector.lanes, vector.aligned) == (first, 4, aligned)


def test_memory_spaces_and_barriers():
    kernel = opencl(
        "local float t[4][8] __attribute__((aligned(16))); __local float *row = t[get_local_id(1)];"
        "barrier(CLK_LOCAL_MEM_FENCE); barrier(CLK_GLOBAL_MEM_FENCE);"
    )
    tile, row, usual, other = kernel.body
    assert (tile.name.type.space, tile.name.type.depth, tile.align) == (Space.LOCAL, 2, 16)
    assert row.name.type.space is Space.LOCAL and next(find(row, ThreadId)).dim == 1
    assert (usual, other) == (Barrier(), Barrier("barrier(CLK_GLOBAL_MEM_FENCE)"))
    tile, row = cuda("__shared__ __align__(8) float t[4]; float *row = t + 1;").body
    assert (tile.align, row.name.type.space) == (8, Space.LOCAL)


def test_comments_blank_lines_and_pragmas_survive_printing():
    body = """\
// Two lines
// of comment.
const real scale = (a + 1) * 2;  // why

#pragma unroll 4
for (int t = 0; t < n; t++) {  // each
    if (t > i) break;  // enough
    /* block */
    x[t] *= scale;
    // last words
}"""
    assert printed(cuda(body, "typedef float real;")) == body
    assert next(find(opencl("__attribute__((opencl_unroll_hint(2))) while (i) i--;").body, For)).pragma == "unroll 2"


def test_spans_count_code_points():
    text = "// 😀 é\n// @workload n=4\n__kernel void größe(__global float *α, int n) { /* ü */ α[n] = 1.5f; }"  # noqa: RUF001
    (kernel,) = read(text).kernels
    assert text[slice(*kernel.name_span)] == "größe"
    assert text[slice(*kernel.header)] == "// 😀 é\n// @workload n=4"
    assert text[slice(*next(find(kernel.body, Literal)).span)] == "1.5f"
    assert text[slice(*kernel.params[0].span)].startswith("__global float *")


def test_opencl_may_use_the_keywords_of_cpp_as_names():
    kernel = opencl("int new = 1, class = 2; k[new] = class;")
    assert not opaque(kernel) and "k[new] = class;" in printed(kernel, Language.OPENCL)


def test_a_variable_hides_a_type_and_a_constant():
    kernel = cuda("int half = n / 2, N = 3; x[half] = N;", "constexpr int N = 4;")
    assert isinstance(kernel.body[-1].value, Name) and len(list(find(kernel.body, Declare))) == 2


@pytest.mark.parametrize(
    ("call", "scalar"),
    [
        ("__float2uint_rd(a)", Scalar.U32),
        ("__ushort_as_half(n)", Scalar.F16),
        ("__dp4a(i, j, n)", Scalar.I32),
        ("__vmaxs4(i, j)", Scalar.U32),
        ("__hgt(__float2half(a), __float2half(a))", Scalar.BOOL),
        ("lrintf(a)", Scalar.I64),
    ],
)
def test_cuda_intrinsics_are_pure_and_typed(call, scalar):
    found = next(find(cuda(f"x[0] = {call};").body, Call))
    assert found.pure and found.type.scalar is scalar
