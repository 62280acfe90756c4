"""A variant is verified in one build. With other macros it must still be right, or stop the build."""

from textwrap import dedent

import numpy as np
import pyopencl as cl
import pytest

from modelblaster.engine.rewrite.definitions import given_by_flags, switches_of
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language
from tests.forms.reading import subject_of
from tests.rewrite.test_cpu import CPU, LANES, queue, rewritten  # noqa: F401
from tests.rewrite.test_rvv_schedules import over, variant, written
from tests.rvv_local.editing import looping, step, subject_in

BLUR = """
    #ifndef RADIUS
    #define RADIUS 1
    #endif
    #ifdef NEGATIVE
    #define SIGNED(v) (-(v))
    #else
    #define SIGNED(v) (v)
    #endif
    // @workload n=4096 x[n] y[n]
    __kernel void f(__global const float *x, __global float *y, int n) {
        int i = get_global_id(0);
        if (i < n) y[i] = SIGNED(x[max(i - RADIUS, 0)]);
    }"""


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_a_fast_path_leaves_other_builds_to_the_authors_code(queue):  # noqa: F811
    text = rewritten(subject_of(dedent(BLUR), DeviceKind.CPU), LANES, interior=1).unit.text
    assert "RADIUS == 1 && F_AS_BUILT" in " ".join(text.split())
    x, y = np.arange(1, 101, dtype=np.float32), np.zeros(100, np.float32)
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (x, y)]
    kernel = cl.Kernel(cl.Program(queue.context, text).build("-DNEGATIVE"), "f")
    kernel(queue, (100,), (4,), *buffers, np.int32(100))
    cl.enqueue_copy(queue, y, buffers[1])
    assert np.array_equal(y, -np.maximum(x - 1, 1))


@pytest.mark.parametrize(
    ("above", "conditions"),
    [
        ("#if MODE == 2\n#define G(v) v\n#elif SLOW\n#else\n#define G(v) -v\n#endif", ["MODE == 1", "!defined(SLOW)"]),
        ("float G(float v) {\n#ifdef SLOW\n v = -v;\n#endif\n return v; }", ["!defined(SLOW)"]),
        (
            "#ifdef SLOW\nfloat G(float v) { return v; }\n#else\nfloat G(float v) { return -v; }\n#endif",
            ["!defined(SLOW)"],
        ),
        ("#ifndef ONCE\n#define ONCE\n#define G(v) v\n#endif", []),
        ("#define G(v) v\n#ifdef SLOW\n#define UNUSED(v) v\n#else\n#define UNUSED(v) -v\n#endif", []),
        ("#ifdef cl_khr_fp64\n#define G(v) v\n#else\n#define G(v) -v\n#endif", []),
    ],
)
def test_the_switches_that_choose_a_helper_are_found(above, conditions):
    unit = read_unit(f"#define MODE 1\n{above}\n__kernel void f(__global float *y) {{ *y = G(*y); }}", Language.OPENCL)
    assert [each.holds for each in switches_of(unit, unit.kernels[0])] == conditions


def test_a_macro_of_the_hosts_that_cannot_be_tested_is_an_assumption():
    defines = {"PICK": "fmax", "N": "4"}
    text = "// @workload y[N]\n__kernel void f(__global float *y) { y[get_global_id(0) % N] = PICK(*y, 1.0f); }"
    unit = read_unit(f"// @launch global=(1)\n{text}", Language.OPENCL, defines=defines)
    subject = make_subject(unit, unit.kernels[0], DeviceKind.CPU, build_flags=["-DPICK=fmax", "-DN=4"])
    assert given_by_flags(subject) == ["`PICK` is `fmax`, as it is built now"]


def with_macros(macros, body):
    return over(body).replace("// @", f"{macros}\n// @")


def test_vector_code_stops_the_build_for_just_the_constants_that_it_rests_on():
    body = (
        "for (int i = 0; i < COUNT; i++) { float s = 0; for (int k = 0; k < TAPS; k++) s += x[i + k]; y[i] = s * A; }"
    )
    found = variant(with_macros("#define TAPS 3\n#define COUNT 60\n#define A 0.3f", body))
    assert "\n#if TAPS != 3\n#error" in found.subject.unit.text
    assert found.assumptions[-1] == "`TAPS == 3`, as it is built now"


def test_vector_code_says_what_the_preprocessor_cannot_test():
    text = written(with_macros("enum { STEP = 2 };", "for (int i = 0; i < n; i++) y[i] = x[STEP * i];"))
    assert "// Right only while `STEP == 2`." in text and "#error" not in text


def test_vector_code_stops_a_build_that_chooses_another_macro():
    macros = "#ifdef HARD\n#define G(v) fabsf(v)\n#else\n#define G(v) (-(v))\n#endif"
    assert "#if defined(HARD)\n#error" in written(with_macros(macros, "for (int i = 0; i < n; i++) y[i] = G(x[i]);"))


def test_a_segment_stops_a_build_with_another_stride():
    body = (
        "V a = @vlse32_v_f32m1(y, step, vl); V b = @vlse32_v_f32m1(y + 1, step, vl); @vse32(x, @vfadd(a, b, vl), vl);"
    )
    text = looping(body, before="const long step = FIELDS * 4;").replace("// @", "#define FIELDS 2\n// @")
    assert "#if FIELDS != 2\n#error" in step(subject_in(text), "rvv-segments").unit.text
