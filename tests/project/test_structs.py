"""Structs and the file's device variables, from reading to verdict."""

import re

import numpy as np
import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.printer import Printer, dialect_of, show
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.arguments import contents
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.workload.case import Fill
from modelblaster.engine.workload.subject import launch_text
from modelblaster.server.cli.inputs import open_input
from modelblaster.targets.device import DeviceKind
from tests.project.workspaces import GPU, lay_out, scheduled, subject_in
from tests.verify.judging import court_for, edited, subject_of

LAYOUTS = {
    "A": "struct A { float x, y, z; };",
    "B": "typedef struct { char tag; double value; short pair[3]; } B;",
    "C": "struct __align__(16) C { float3 at; };",
    "D": "struct D { int id; float4 at; A inner[2]; bool on; static const int N = 3; __device__ void f() {} };",
    "E": "typedef struct alignas(64) E_ { uchar4 colour; double2 z; half h; } E;",
}
UNSURE = [
    "struct S { int a : 3; int b : 5; };",
    "union S { int a; float b; };",
    "struct R { int r; }; struct S : R { int a; };",
    "struct S { int a; union { int b; float c; }; };",
    "#pragma pack(1)\nstruct S { char a; int b; };",
    "struct S { char a; int b; } __attribute__((packed));",
    "struct S { int a; float *elsewhere; };",
]
MIXED = """
    typedef struct { int id; float4 at; uchar alive; float w[3]; } Particle;
    typedef struct { int n; float drag; float2 wind; } Step;
    // @workload s.n=3000
    kernel void advance(global Particle *p, const Step s, float4 scale) {
        int i = get_global_id(0);
        if (i >= s.n || !(p[i].alive & 1)) return;
        p[i].id += 1;
        p[i].at *= scale;
        p[i].w[1] = p[i].w[0] * s.drag + p[i].w[2] * s.wind.y;
    }
"""
FILTER = """
    struct Shape { int rows, cols; };
    struct View { const float *in; float *out; Shape shape; };
    __constant__ float taps[8];
    namespace gain { static __constant__ float2 level; }
    __constant__ float fixed[2] = {1, 2};
    __device__ unsigned clipped = 0;
    __global__ void smooth(View v, int width) {
        int r = blockIdx.x * blockDim.x + threadIdx.x;
        if (r >= v.shape.rows) return;
        float s = 0;
        for (int c = 0; c < v.shape.cols; c++)
            for (int k = 0; k < width; k++) s += v.in[r * v.shape.cols + c] * taps[k];
        v.out[r] = s * gain::level.y * fixed[1];
        if (s > 1) atomicAdd(&clipped, 1);
    }
    void run(const float *a, float *b, int m, int n, int w) {
        View view = {a, b};
        view.shape.rows = m;
        view.shape.cols = n;
        smooth<<<(m + 63) / 64, 64>>>(view, w);
    }
"""
ROW_SUM = """struct Shape { int rows, cols; };
__global__ void row_sum(const float *in, float *out, Shape shape)
{
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= shape.rows) return;
    float s = 0;
    for (int c = 0; c < shape.cols; c++) s += in[r * shape.cols + c];
    out[r] = s;
}
void run(const float *a, float *b, const Shape &size) { row_sum<<<(size.rows + 63) / 64, 64>>>(a, b, size); }
"""


def test_a_struct_is_laid_out_as_the_compiler_does(tmp_path, compiles):
    params = ", ".join(f"{name} *p{name}" for name in LAYOUTS)
    text = "#include <cuda_fp16.h>\n" + "\n".join(LAYOUTS.values()) + f"\n__global__ void k({params}) {{ CHECKS }}\n"
    checks = []
    for param in subject_in(tmp_path, {"k.cu": text.replace("CHECKS", "")}).kernel.params:
        layout, name = param.type.record.layout(), param.type.spelling
        checks.append(f"static_assert(sizeof({name}) == {layout.size} && alignof({name}) == {layout.align});")
        for leaf in layout.leaves:
            member = re.sub(r"\.(\d+)", r"[\1]", leaf.path)
            checks.append(f"static_assert((size_t)__INTADDR__(&(*({name} *)0){member}) == {leaf.offset});")
    compiles(subject_in(tmp_path, {"k.cu": text.replace("CHECKS", " ".join(checks))}))


@pytest.mark.parametrize("definition", UNSURE)
def test_a_struct_that_cannot_be_filled_is_named(definition):
    with pytest.raises(NeedsInputError, match="`p` is of type `S`"):
        subject_of(f"{definition}\n__global__ void k(S *p) {{ p[threadIdx.x].a = 1; }}")


async def test_every_field_is_set_and_compared():
    async with court_for(MIXED) as court:
        await court.accepts(
            edited(MIXED, "p[i].w[0] * s.drag + p[i].w[2] * s.wind.y", "fma(p[i].w[2], s.wind.y, p[i].w[0] * s.drag)")
        )
        assert "].id is" in await court.refuses(edited(MIXED, "id += 1", "id += 2"))
        assert "].at.z is" in await court.refuses(edited(MIXED, "*= scale", "*= scale.xyyw"))


def test_records_are_loaded_field_by_field(tmp_path):
    edges = np.array([(2, 0.5), (0, 1.5), (1, 2.5)], np.dtype([("to", "i2"), ("weight", "f4")], align=True))
    np.save(tmp_path / "edges.npy", edges)
    text = """typedef struct { short to; float weight; } Edge;
        // @workload n=3 e=load("edges.npy")
        kernel void k(global const Edge *e, global const float *x, global float *y, int n) {
            int i = get_global_id(0);
            if (i < n) y[i] = x[e[i].to] * e[i].weight;
        }"""
    subject = subject_in(tmp_path, {"k.cl": text}, kind=DeviceKind.CPU)
    arrays = {each.name: each for each in Battery(subject, 0, GPU, 0, Precision.STRICT).workload().arrays}
    assert (list(contents(arrays["e.to"])), list(contents(arrays["e.weight"]))) == ([2, 0, 1], [0.5, 1.5, 2.5])
    assert arrays["x"].count == 3


def test_device_variables_and_fields_are_inputs(compiles):
    subject = subject_of(FILTER, DeviceKind.GPU)
    (case,) = subject.cases
    assert launch_text(subject) == "grid=(cdiv(v.shape.rows,64)) block=(64)"
    assert {name: show(each.elements) for name, each in case.buffers.items() if name != "v.in"} == {
        "v.out": "v.shape.rows",
        "taps": "8",
        "clipped": "1",
    }
    assert (case.buffers["taps"].fill, case.buffers["clipped"].fill) == (Fill.ANY, Fill.ZEROS)
    assert {"level.x", "level.y"} <= case.scalars.keys()
    assert [show(each) for each in subject.requires] == ["width <= 8"]
    assert {"&taps", "&gain::level", "&clipped"} < compiles(subject).symbols.keys()


def test_two_fields_that_hold_one_buffer_are_known():
    assert subject_of(edited(FILTER, "{a, b}", "{b, b}"), DeviceKind.GPU).cases[0].aliases == (("v.in", "v.out"),)


async def test_device_variables_decide_the_verdict():
    async with court_for(FILTER) as court:
        await court.accepts(edited(FILTER, "s * gain::level.y", "gain::level.y * s"))
        await court.refuses(edited(FILTER, "taps[k]", "taps[0]"))
        await court.refuses(edited(FILTER, "level.y", "level.x"))
        assert "clipped[0]" in await court.refuses(edited(FILTER, "if (s > 1) atomicAdd(&clipped, 1);", ""))


def test_a_new_launch_names_the_fields_of_the_argument(tmp_path, compiles):
    variant = scheduled(subject_in(tmp_path, {"k.cu": ROW_SUM}), "share-rows")
    launch = variant.unit.text.splitlines()[-1]
    assert "size.rows" in launch
    assert "(size.rows + 63) / 64, 64" not in launch
    compiles(variant)


@pytest.mark.parametrize(("name", "head", "made"), [("k.cu", "__global__", "Pair{"), ("k.cl", "kernel", "(Pair){")])
def test_a_struct_in_braces_is_read_and_printed(tmp_path, name, head, made):
    space, index = ("", "threadIdx.x") if name == "k.cu" else ("global ", "get_global_id(0)")
    body = f"Pair zero = {{0, 1}}; p[{index}] = {made}zero.b, 2}};"
    text = f"typedef struct {{ int a, b; }} Pair; {head} void k({space}Pair *p) {{ {body} }}"
    unit = open_input(lay_out(tmp_path, {name: text})).read()
    lines = Printer(dialect_of(unit.language)).body(unit.kernels[0].body, 0)
    assert lines == [f"Pair zero = {made}0, 1}};", f"p[{index}] = {made}zero.b, 2}};"]
