from pathlib import Path

import pytest

from modelblaster.engine.hints.rule import Severity
from modelblaster.engine.syntax.source import language_of
from modelblaster.targets.language import Language
from tests.hints.hinting import CPU, GPU, cuda, found, hints, opencl

EXAMPLES = Path(__file__).parents[2] / "examples"
STRIDED, REUSE, ROW, PASSES = "strided-global-access", "missed-reuse", "serial-row", "repeated-passes"
DOT = "__device__ float dot(const float *p, int n) { float s = 0; while (n--) s += *p++; return s; }"
BODY = "typedef struct { float x, y, z; float vx, vy, vz; } Body;"


def of_file(path, kind=GPU):
    return hints(path.read_text(), language_of(path, ""), kind)


@pytest.mark.parametrize("pattern", ["cuda/{}.cu", "opencl/{}.cl"])
@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "attn_scores": {STRIDED, REUSE},
        "bias_gelu": {"accidental-double"},
        "conv2d": {REUSE},
        "gemm": {REUSE},
        "gemv": {STRIDED, ROW, "global-accumulation"},
        "histogram": {"contended-atomic"},
        "jacobi": {STRIDED, "swapped-thread-axes"},
        "layernorm": {STRIDED, ROW, PASSES},
        "nbody": {"costly-pow", "global-accumulation", REUSE},
        "saxpy": set(),
        "softmax": {STRIDED, ROW, PASSES},
        "transpose": {STRIDED},
    }.items(),
)
def test_the_drafts_on_a_gpu(pattern, name, expected):
    assert {hint.rule for hint in of_file(EXAMPLES / pattern.format(name))} == expected


@pytest.mark.parametrize(("pattern", "kind"), [("cuda/*.cu", GPU), ("opencl/*.cl", GPU), ("opencl/*.cl", CPU)])
def test_most_drafts_get_a_hint(pattern, kind):
    paths = list(EXAMPLES.glob(pattern))
    assert sum(bool(of_file(path, kind)) for path in paths) >= 0.85 * len(paths) > 0


def test_stride_advice_reverses_between_gpus_and_cpus():
    along, across = (opencl(f"for (int j = 0; j < n; j++) b[{at}] = 0.0f;") for at in ("i * n + j", "j * n + i"))
    assert (found(along, GPU), found(along, CPU)) == ([(STRIDED, "b[i * n + j]")], [])
    assert (found(across, GPU), found(across, CPU)) == ([], [(STRIDED, "b[j * n + i]")])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ((EXAMPLES / "cuda/softmax.cu").read_text(), "Neighbouring threads read `x` `cols` floats apart"),
        (cuda("int width = n / 3; if (i < width) b[i] = a[i * width];"), "read `a` `width` floats apart"),
        (cuda("b[i] = dot(a + i * n, n);", DOT), "One thread folds `n` elements of `a`"),
        (cuda("b[i] = powf(a[i], 2);"), "`a[i] * a[i]`"),
        (cuda("b[i] = 0;", block="dim3(10, 10)"), "A block of 100 threads takes up 128 lanes, so 22% of them idle"),
        (cuda("__shared__ float t[16][16]; b[i] = t[me][threadIdx.y];"), "8 of them queue for each bank"),
        (cuda("for (int at = s[i]; at < n; at++) b[i] += at;", "__device__ int s[9];"), "`n - s[i]` iterations"),
    ],
    ids=range(7),
)
def test_a_cost_is_told_in_the_kernels_terms(text, words):
    assert any(words in hint.message for hint in hints(text, Language.CUDA))


@pytest.mark.parametrize(
    ("text", "rule", "source"),
    [
        (opencl("if (i < n) b[i] = AT(i, 0);"), STRIDED, "AT(i, 0)"),
        (opencl("b[i] = a[(i % n) * n + i / n];"), STRIDED, "a[(i % n) * n + i / n]"),
        (opencl("for (int r = i; r < n; r += get_global_size(0)) b[r] = a[r * n];"), STRIDED, "a[r * n]"),
        (opencl("__global float *row = a + i * n; if (i < n) b[i] = row[1];"), STRIDED, "row[1]"),
        (opencl("int j; b += i * n; for (j = n - 1; j >= 0; j--) *b++ = 0.0f;"), STRIDED, "*b++"),
        (opencl("for (int j = 0; j < 64; j++) b[i] = fmax(b[i], a[j * n + i]);"), "global-accumulation", "b[i]"),
        (opencl("b[i] *= 0.7;"), "accidental-double", "0.7"),
        (opencl("b[i] = 0.7 * a[i];"), "accidental-double", "0.7 * a[i]"),
        (opencl("b[i] = f(a[i]);", "float f(float x) { x *= 0.7; return x; }"), "accidental-double", "f(a[i])"),
        (opencl("b[i] = 0.5 + 3.0 * i / n;"), "accidental-double", "0.5 + 3.0 * i / n"),
        (opencl("atomic_inc(count + i % n);"), "contended-atomic", "atomic_inc(count + i % n)"),
        (opencl("float c = a[i]; for (int d = 0; d < 5; d++) c *= a[i + d]; b[i] = c;"), "stencil-rereads", "a[i + d]"),
        (opencl("float w[9]; for (int d=0; d<9; d++) w[d] = a[i + d]; b[i] = w[4];"), "stencil-rereads", "a[i + d]"),
        (opencl("b[i] = pow(a[i], -1.5f);"), "costly-pow", "pow(a[i], -1.5f)"),
        (opencl("if (a[i] > 0.0f) atomic_inc(count);"), "contended-atomic", "atomic_inc(count)"),
        (opencl("atomic_inc(count + i / n);"), "contended-atomic", "atomic_inc(count + i / n)"),
        (opencl("__local float t[1024]; t[me * 32] = a[i];"), "bank-conflict", "t[me * 32]"),
        (opencl("b[i] = a[i % n] + a[i / inc];"), "divided-index", "i % n"),
        (opencl("b[i] = a[4 * i + 3];"), "array-of-structs", "a[4 * i + 3]"),
        (opencl("for (int j = 0; j < 32; j++) b[i * 32 + j] = 1.0f;"), "chunk-per-thread", "b[i * 32 + j]"),
        (opencl("float t[512]; t[0] = a[i]; b[i] = t[0];"), "spilled-array", "t"),
        (opencl("b[i] = 0;", "__attribute__((reqd_work_group_size(6, 1, 1)))"), "partial-warp", None),
        (opencl("float s = 0; for (int j = count[i]; j < n; j++) s += a[j]; b[i] = s;"), ROW, "j < n"),
        (cuda("for (int j = i; j < n; j += gridDim.x * blockDim.x) atomicAdd(b, a[j]);"), "atomic-in-loop", None),
        (cuda("if (a[i] > 0) b[i] = expf(a[i]); else b[i] = logf(-a[i]);"), "divergent-branch", "a[i] > 0"),
        (cuda("for (int s = 1; s < n; s *= 2) if (me % (2 * s) == 0) b[i] += s;"), "divergent-branch", None),
        (BODY + "__global__ void k(Body *p) { p[threadIdx.x].x += p[threadIdx.x].vx; }", "array-of-structs", None),
        ("__global__ void k(float *a, int n) { for (int j = 0; j < n; j++) a[j] = 0; }", "too-few-blocks", "j < n"),
        (
            "__global__ void k(float *a, int n) { for (int j = 0; j < n; j++) a[blockIdx.x * n + j] = 0; }",
            "single-thread-loop",
            "j < n",
        ),
        (
            cuda("float s = 0; for (int j = 0; j < n; j++) s += a[i / n * n + j]; b[i] = a[i] / s;"),
            "redundant-loop",
            "s += a[i / n * n + j];",
        ),
    ],
    ids=lambda value: value if value and len(value) < 25 else "",
)
def test_a_hint_sits_on_the_expression_at_fault(text, rule, source):
    sources = [each for name, each in found(text) if name == rule]
    assert len(sources) == 1 and source in (None, sources[0]), found(text)


def test_a_reduction_that_an_outer_loop_repeats():
    inner = "float s = 0; for (int j = 0; j < n; j++) s += a[j * n + i]{};"
    loops = "for (int c = 0; c < n; c++) {{ {} b[c * n + i] = s; }}"
    assert "redundant-loop" in dict(found(cuda(loops.format(inner.format("")))))
    assert "redundant-loop" not in dict(found(cuda(loops.format(inner.format(" * c")))))


@pytest.mark.parametrize(
    "body",
    [
        "float s = 0.0; b[i] = a[i] * 0.5; if (a[i] > 0.1) b[i] = s + (float)(1.0 / 3.0);",
        "double s = 0.7 * a[i]; b[i] = s * 0.3;",
        "b[i] = pow(a[i], b[i]) + pow(a[i], 2.4f) + pow(2.0f, 3.0f);",
        "b[i] = a[3 * i] + a[3 * i + 1] + a[(i / n) * n + i % n];",
        "for (int j = me; j < n; j += get_local_size(0)) b[get_group_id(0) * n + j] *= 2.0f;",
        "if (me == 0) { atomic_inc(count); b[i * n] = 0.0f; }",
        "if (me) return; atomic_inc(count);",
        "if (get_sub_group_local_id() == 0) atomic_inc(count);",
        "for (int j = i; j < n * n; j += get_global_size(0)) b[j] += a[j % n];",
        "atomic_inc(&count[i]);",
        "b[atomic_inc(count)] = a[i];",
        "b[i] = a[count[i]];",
        "if (i < n) b[i * inc] = a[i * inc];",
        "int x = i * inc - 1; if (x >= 0 && x < n) b[i] = a[get_global_id(1) + x];",
        "float t[8]; for (int j = 0; j < 8; j++) t[j] = a[j * n + i]; b[i] = t[0] * t[7];",
        "const float t[6] = {1, 2, 3, 5, 8, 13}; b[i] = t[count[i]];",
        "b[i] = i % 2 ? a[i] : -a[i];",
        "__local float t[64]; if (me == 0) for (int j = 1; j < get_local_size(0) / 32; j++) b[0] += t[j];"
        "barrier(CLK_LOCAL_MEM_FENCE);",
    ],
    ids=lambda body: body[:30],
)
def test_good_code_gets_no_hint(body):
    assert found(opencl(body)) == []


def test_an_array_in_a_struct_is_no_invariant_load():
    text = """typedef struct { uchar q[16]; } Block;
    __kernel void k(__global Block *b, __global uchar *q) { for (int j = 0; j < 16; j++) q[j] = b->q[j]; }"""
    assert found(text) == []


def test_a_stride_in_tuned_code_is_only_information():
    body = "float s = 0; if (i < n) s = a[i * n]; {} b[i] = s;"
    (plain,), (tuned,) = (hints(cuda(body.format(each)), Language.CUDA) for each in ("", "s = __shfl_sync(~0, s, 0);"))
    assert (plain.rule, plain.severity, tuned.severity) == (STRIDED, Severity.WARNING, Severity.INFORMATION)


def test_variables_that_are_defined_by_one_another_do_not_blow_up():
    steps = "x = x > n ? x / 9 + x % 9 : x * x + 1; if (x < inc) x += i;" * 60
    assert found(opencl(f"int x = i; {steps} b[x] = 0.7 * a[x]; if (x) barrier(CLK_LOCAL_MEM_FENCE);")) == [
        ("accidental-double", "0.7 * a[x]")
    ]


def test_a_double_outside_the_loops_of_a_tuned_kernel_is_no_warning():
    def severity(body):
        return next(each.severity for each in hints(cuda(body), Language.CUDA) if each.rule == "accidental-double")

    summed = "float s = __shfl_xor_sync(~0u, a[i], 1);"
    assert severity(summed + "b[i] = s + 1e-6;") is Severity.INFORMATION
    assert severity(summed + "for (int j = 0; j < n; j++) s += a[j] * 0.3; b[i] = s;") is Severity.WARNING
