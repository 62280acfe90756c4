"""Reading only what changed gives what reading all of it does, and half-typed code spoils only itself."""

import json
import random
import re
from pathlib import Path

import pytest
from pygls.workspace import PositionCodec

from modelblaster.engine.hints.check import check_unit, review
from modelblaster.server.lsp import reader as reader_module
from modelblaster.server.lsp.analysis import analyse
from modelblaster.server.lsp.footprint import name_of
from modelblaster.server.lsp.preferences import Preferences
from modelblaster.server.lsp.reader import Reader, UnfinishedError
from modelblaster.server.lsp.reading import Setup
from modelblaster.server.lsp.text import Text
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

ROOT = Path(__file__).parents[2]
OPENCL = """#ifndef ONCE
#define ONCE
#define WIDTH 64
#define PASTE(a, b) a##b
#define STEP_1 96
typedef float real;
enum { FAR = 128 };

/* Sums each row. */
__kernel void rows(__global const real *x, __global real *y, int cols)
{
    int r = get_global_id(0);
    real sum = 0.0f;
    for (int j = 0; j < cols; j++) sum += x[r * cols + j]; /* slow */
    y[r] = sum;
}

int place(int i) { return i * FAR; }

// @workload n=64
#ifdef WIDE
__kernel void spread(__global double *y, int n) {
#else
__kernel void spread(__global real *y, int n) {
#endif
    y[place(get_global_id(0))] = n;
}

__kernel
// __attribute__((reqd_work_group_size(64, 1, 1)))
void pasted(__global real *y) { y[get_global_id(0) * PASTE(STEP_, 1)] = 0.7 * y[0]; }

__kernel void wide(__global real *y) { y[get_global_id(0) * WIDTH] = 1; }
#endif
"""
CUDA = """#include "steps.h"
#define LAUNCH(n) scale<float><<<n, 20>>>(y)

namespace ops {
    struct Pair { float a, b; };

    template <typename T>
    __global__ void scale(T *y) { y[(blockIdx.x * blockDim.x + threadIdx.x) * STEP] *= 0.7; }

    extern "C" KERNEL void fill(float *y, int cols) { y[threadIdx.x * cols] = 1; }
}

void run(float *y) { using namespace ops; LAUNCH(4); fill<<<1, 48>>>(y, 100); }
"""
RVV = """#include <riscv_vector.h>
#define LOAD __riscv_vle32_v_f32m1

static void strip(const float *x, float *y, size_t n)
{
    for (size_t i = 0; i < n; i++) y[i] = 0.7 * x[i];
}

/* Twice. */
void both(const float *x, float *y, size_t n) { strip(x, y, n); strip(y, y, n); }

void
damp(float *y, size_t n)
{
    for (size_t i = 0; i < n; i++) y[i] = 0.3 * y[i]; /* double */
}
"""
SOURCES = {"k.cl": OPENCL, "k.cu": CUDA, "k.c": RVV}
BODY = "\n{\n#if 0\n    printf(\"}\\n\", '{'); /* so */\n#endif\n    for (;;) { a[0] = (1); }\n}\n"
TYPED = {
    "k.cl": "/* New. */\n__kernel void fresh(__global int *a)" + BODY,
    "k.cu": '#if 0\n#endif\ntemplate <int N>\n__global__ void fresh(int *a) { puts(R"(a)"); }\nstruct S { int a; };\n',
    "k.c": "// New.\nvoid fresh(int *a)" + BODY,
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "steps.h").write_text("#define KERNEL __global__\n#define STEP (2 * HALF)\nconstexpr int HALF = 32;\n")
    reader = Reader()
    return lambda name, text: analyse(Text(text, PositionCodec()), 1, tmp_path / name, "", Preferences(), reader)


def assert_as_if_read_whole(analysis):
    setup, text = analysis.setup, analysis.text.source
    unit = setup.read(text)
    assert [(each.name, each.span) for each in analysis.kernels] == [(name_of(k), k.span) for k in unit.kernels]
    assert [each.reading.kernel.body for each in analysis.kernels] == [each.body for each in unit.kernels]
    assert analysis.hints == review(check_unit(unit, setup.kind), text, setup.language, setup.kind)


@pytest.mark.parametrize("name", SOURCES)
def test_edits_give_what_a_whole_reading_does(read, name):
    text, choose = SOURCES[name], random.Random(1)
    assert read(name, text).hints
    for _ in range(25):
        number = choose.choice(list(re.finditer(r"(?<![\w.])[1-9]\d+\b|(?<=\n)(?=\n)", text)))
        new = str(choose.choice([10, 32, 40, 256])) if number[0] else choose.choice(["// A note.\n", "int unused;\n"])
        text = text[: number.start()] + new + text[number.end() :]
        assert_as_if_read_whole(read(name, text))


def test_awkward_files_are_read_as_they_are_whole(read):
    files = sorted(each for each in (ROOT / "tests/fixtures/awkward").iterdir() if each.suffix in (".cl", ".cu"))
    assert files
    for file in files:
        assert_as_if_read_whole(read(file.name, file.read_text("utf-8-sig", "replace")))


@pytest.mark.parametrize(
    ("name", "above"),
    [("k.cl", "#ifndef ONCE"), ("k.cl", "/* Sums"), ("k.cl", "int place"), ("k.cu", "namespace"), ("k.c", "#define")],
)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_typing_above_kernels_never_clears_their_hints(read, name, above, gap):
    def hints(text):
        found = read(name, text).hints
        return [(each.kernel, each.rule, text[slice(*each.span)]) for each in found if each.kernel != "fresh"]

    source = SOURCES[name]
    at, expected = source.index(above), hints(source)
    assert expected
    for length in range(len(TYPED[name]) + 1):
        typed = TYPED[name][:length]
        assert set(expected) <= set(hints(source[:at] + typed + gap + source[at:])), typed


def test_an_edit_reads_only_the_kernels_that_it_touches(read, monkeypatch):
    read("k.cl", OPENCL)
    checked = []
    monkeypatch.setattr(reader_module, "check_kernel", lambda unit, kernel, kind: checked.append(kernel.name) or [])
    read("k.cl", "\n" + OPENCL.replace("sum = 0.0f", "sum = 1.0f"))
    assert checked == ["rows"]
    read("k.cl", OPENCL.replace("sum = 0.0f", "sum = 1.0f").replace("WIDTH 64", "WIDTH (1)"))
    assert checked == ["rows", "pasted", "wide"]  # a pasted name could be any


NUMBERS = """#define SIDE 32
#define AREA (SIDE * SIDE)
#define RATE 0.5f
__kernel void plain(__global float *y) { __local float t[AREA]; y[get_global_id(0) * SIDE] = t[0] * RATE; }
// @launch global=(64) local=(SIDE)
__kernel void launched(__global float *y) { y[get_global_id(0) * AREA] = 1; }
__kernel void folded(__global float *y) { float t[2] __attribute__((aligned(SIDE))); y[0] = t[0]; }
"""


@pytest.mark.parametrize(
    ("old", "new", "parsed"),
    [
        ("SIDE 32", "SIDE 1", ["launched", "folded"]),
        ("0.5f", "0.25f // A quarter.", []),
        ("0.5f", "0.7", ["plain"]),
        ("SIDE 32", "SIDE 3000000000", ["plain", "launched", "folded"]),
    ],
)
def test_a_new_number_in_a_define_needs_no_parsing_where_only_bodies_use_it(read, old, new, parsed):
    before = read("k.cl", NUMBERS).kernels[0].reading.unit.text
    after = read("k.cl", NUMBERS.replace(old, new))
    assert_as_if_read_whole(after)
    assert [each.name for each in after.kernels if each.reading.unit.text != before] == parsed
    afresh = Reader().read(after.text.source, after.setup)
    assert [each.reading.footprint for each in after.kernels] == [each.reading.footprint for each in afresh]


BRANCHES = """#define FAST 0
#if FAST
#define STEP 1
#elif 1
#if 2
#define STEP 64
#endif
#endif
__kernel void stepped(__global float *y) { y[get_global_id(0) * STEP] = 1; }
#if 3
__kernel void inside(__global float *y) { y[get_global_id(0) * 64] = 1; }
#endif
__kernel void outside(__global float *y) { y[get_global_id(0) * 32] = 1; }
"""


@pytest.mark.parametrize(
    ("old", "new", "touched"),
    [
        ("FAST 0", "FAST 1", ["stepped"]),
        ("elif 1", "elif 0", ["stepped"]),
        ("if 2", "if 0", ["stepped"]),
        ("if 3", "if 4", ["inside"]),
        ("if 3", "if 0", []),
    ],
)
def test_an_if_bears_only_on_what_it_encloses(read, old, new, touched):
    before = {each.reading for each in read("k.cl", BRANCHES).kernels}
    after = read("k.cl", BRANCHES.replace(old, new))
    assert_as_if_read_whole(after)
    assert [each.name for each in after.kernels if each.reading not in before] == touched


HOSTED = """__global__ void one(float *y, int n) { y[threadIdx.x * n] = 1; }
template <int STEP> __global__ void two(float *y) { y[threadIdx.x * STEP] = 1; }
int main() {
    int threads = 48, unused = 0;
    one<<<1, threads>>>(0, 64);
    two<64><<<1, 64>>>(0);
}
"""


@pytest.mark.parametrize(
    ("old", "new", "touched"),
    [
        ("unused = 0", "unused = 12345", []),
        ("threads = 48", "threads = 64", ["one"]),
        ("two<64>", "two<1>", ["two"]),
        ("unused = 0", "*unused = (int *)one", ["one"]),
    ],
)
def test_an_edit_to_the_host_reads_only_the_kernels_whose_launches_change(read, old, new, touched):
    before = [each.reading.kernel for each in read("k.cu", HOSTED).kernels]
    after = read("k.cu", HOSTED.replace(old, new))
    assert_as_if_read_whole(after)
    assert [e.name for e, was in zip(after.kernels, before, strict=True) if e.reading.kernel is not was] == touched
    afresh = Reader().read(after.text.source, after.setup)
    assert [each.reading.footprint for each in after.kernels] == [each.reading.footprint for each in afresh]


def test_a_long_reading_gives_way_and_goes_on(monkeypatch, tmp_path):
    monkeypatch.setattr(reader_module, "BATCH", 1)
    text = "".join(f'// @workload y=load("no.npy")\n__kernel void k{n}(__global int *y) {{}}\n' for n in range(3))
    reader, setup = Reader(), Setup(tmp_path / "k.cl", tmp_path, Language.OPENCL, DeviceKind.GPU, ())
    reader.must_give_way = lambda: True
    for _ in range(2):
        with pytest.raises(UnfinishedError):
            reader.read(text, setup)
    assert [each.name for each in reader.read(text, setup)] == ["k0", "k1", "k2"]


def test_each_annotation_gets_its_own_fault_and_no_other_line_s(read):
    lines = "// @workload side=4 Q[3]\n// @require n%%4\n// @launch global=(side)\n// @worklaod n=1\n"
    analysis = read("k.cl", lines + "__kernel void k(__global int *y, int n) { y[0] = n; }")
    assert [analysis.text.position(each.span.start).line for each in analysis.faults] == [0, 1, 3]


def test_a_changed_header_is_read_again(read, tmp_path):
    before = read("k.cu", CUDA)
    assert not before.is_outdated()
    (tmp_path / "steps.h").write_text("#define KERNEL __global__\n#define STEP 1\n")
    assert before.is_outdated()
    after = read("k.cu", CUDA)
    assert_as_if_read_whole(after)
    assert len(after.hints) < len(before.hints)


def test_flags_come_from_the_compilation_database(read, tmp_path):
    entry = {"directory": str(tmp_path), "file": "k.cu", "command": "nvcc -DSTEP=96 -c k.cu"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    assert "96" in read("k.cu", "__global__ void k(float *y) { y[threadIdx.x * STEP] = 1; }").hints[0].message


def test_code_that_is_commented_out_has_no_kernels(read):
    kernel = "__kernel void old(__global float *y) { y[get_global_id(0) * 64] = 1; }\n"
    assert not read("k.cl", f"/*\n{kernel}*/\n#if 0\n{kernel}#endif\n").kernels


@pytest.mark.parametrize(("name", "before"), [("k.opencl", ""), ("main.cpp", "int n;\nconst char *source = ")])
def test_a_kernel_in_a_raw_string_is_read(read, name, before):
    text = before + 'R"(\n#ifdef OPTIONAL\nkernel void k(global float *x) { x[0] = 1; }\n#endif\n)";\n'
    (kernel,) = read(name, text).kernels
    assert text[slice(*kernel.name_span)] == "k"
