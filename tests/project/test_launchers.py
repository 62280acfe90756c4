"""Launches in other files of the workspace."""

import pytest

from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.workload.case import Origin
from modelblaster.engine.workload.subject import launch_text
from tests.edit.rewrites import relaunch, replacing
from tests.project.workspaces import DECLARED, ROW_SUM, RUN, subject_in

INCLUDING = '#include "sum.cuh"\n' + RUN

FOLLOWED = {
    "included": {"sum.cuh": ROW_SUM, "main.cu": INCLUDING},
    "through another header": {
        "src/k/sum.cuh": ROW_SUM,
        "src/all.cuh": '#pragma once\n#include "k/sum.cuh"\n',
        "app/main.cu": '#include "all.cuh"\n' + RUN,
    },
    "declared in a header": {"sum.cu": ROW_SUM, "sum.h": DECLARED, "app/main.cu": '#include "../sum.h"\n' + RUN},
    "declared in place": {"sum.cu": ROW_SUM, "main.cu": "extern " + DECLARED + RUN},
    "declared by the includer of both": {
        "sum.cu": ROW_SUM,
        "run.cu": RUN,
        "main.cu": '#include "sum.cu"\n#include "run.cu"\n',
    },
    "here and there": {"sum.cu": ROW_SUM + RUN.replace("run", "go"), "main.cu": DECLARED + RUN},
    "beside a namesake's": {
        "a/sum.cuh": ROW_SUM,
        "a/main.cu": INCLUDING,
        "b/sum.cuh": ROW_SUM,
        "b/main.cu": INCLUDING,
        "c.cu": ROW_SUM + RUN,
        "cpu.cpp": "void row_sum(float *x) {}\nvoid f() { row_sum(0); }  // row_sum<<<1, 1>>>()\n",
    },
    "linked beside a namesake": {
        "a/sum.cu": ROW_SUM,
        "a/main.cu": DECLARED + RUN,
        "b/sum.cu": ROW_SUM,
        "b/main.cu": DECLARED + RUN,
    },
}


def edited(subject):
    return apply_rewrite(subject, relaunch(subject, "cdiv(rows,256)", "256"))


@pytest.mark.parametrize("layout", FOLLOWED)
def test_every_launch_changes_with_the_kernel(tmp_path, layout):
    subject = subject_in(tmp_path, FOLLOWED[layout])
    assert (launch_text(subject), subject.cases[0].launch_origin) == ("grid=(cdiv(rows,64)) block=(64)", Origin.SITE)
    new = edited(subject)
    assert (new.added, launch_text(new)) == (False, "grid=(cdiv(rows,256)) block=(256)")
    assert new.unit.texts == tuple(text.replace("= 64", "= 256") for text in subject.unit.texts)
    assert sum("<<<" in each.text for each in new.unit.launchers) == 1


ESCAPING = {
    "its address is taken": {"x.cu": DECLARED + "void *f() { return (void *)row_sum; }\n"},
    "in a branch that is not taken": {"x.cu": DECLARED + f"#ifdef OLD\n{RUN}#endif\n"},
    "by a macro": {"x.h": "#define SUM(n) row_sum<<<n, 1>>>(a, b, n, n)\n"},
    "by its name": {"x.py": 'module = load("sum.cu")\nmodule.get_function("row_sum")\n'},
    "or another kernel is": {"x.cu": DECLARED + RUN, "sum_old.cu": ROW_SUM},
    "under other macros": {
        "x.cu": '#define float double\n#include "sum.cu"\n' + RUN,
        "a.cu": '#include "sum.cu"\n' + RUN,
    },
}


@pytest.mark.parametrize("how", ESCAPING)
def test_a_launch_that_cannot_be_followed_keeps_the_kernel(tmp_path, how):
    subject = subject_in(tmp_path, {"sum.cu": ROW_SUM + RUN.replace("run", "go"), **ESCAPING[how]})
    new = edited(subject)
    assert (new.kernel.name, new.unit.launchers) == ("row_sum_fast", subject.unit.launchers)
    assert ROW_SUM in new.unit.text


def test_a_file_that_may_not_be_edited_still_tells_the_launch(tmp_path):
    subject = subject_in(tmp_path, FOLLOWED["included"], may_edit=lambda path: False)
    assert (subject.cases[0].launch_origin, edited(subject).kernel.name) == (Origin.SITE, "row_sum_fast")


def test_an_unsaved_text_wins(tmp_path):
    opened = {tmp_path / "main.cu": INCLUDING.replace("64", "96")}
    assert launch_text(subject_in(tmp_path, FOLLOWED["included"], opened=opened)).endswith("block=(96)")


def test_one_buffer_twice_elsewhere_is_known(tmp_path):
    subject = subject_in(tmp_path, {"sum.cuh": ROW_SUM, "main.cu": INCLUDING.replace("(a, b,", "(b, b,")})
    assert subject.cases[0].aliases == (("in", "out"),)


@pytest.mark.parametrize(("layout", "block"), [("included", "WIDE"), ("declared in place", "256")])
def test_a_new_constant_is_named_only_where_it_can_be_seen(tmp_path, layout, block):
    subject = subject_in(tmp_path, FOLLOWED[layout])
    new = apply_rewrite(subject, relaunch(subject, "rows", "WIDE", constants={"WIDE": 256}))
    assert f"threads = {block};" in new.unit.launchers[0].text


def test_each_instantiation_elsewhere_is_a_case(tmp_path, compiles):
    kernel = "template <typename T, int STEP>\n" + ROW_SUM.replace("const float", "const T").replace("c++", "c += STEP")
    host = """#include "sum.cuh"
typedef double real;
const int EVERY = 2;
void run(float *a, real *d, float *b, int m, int n)
{
    row_sum<float, 1><<<(m + 63) / 64, 64>>>(a, b, m, n);
    row_sum<real, EVERY><<<(m + 63) / 64, 64>>>(d, b, m, n);
}
"""
    new = edited(subject_in(tmp_path, {"sum.cuh": kernel, "main.cu": host}))
    assert list(compiles(new).symbols) == ["row_sum<float, 1>", "row_sum<double, 2>"]
    assert new.unit.launchers[0].text.count("<<<(m + 255) / 256, 256>>>") == 2


def test_a_file_that_needs_its_includer_is_read_after_it(tmp_path, compiles):
    kernel = ROW_SUM.replace("float", "real").replace("in[r * cols + c]", "twice(in[r * cols + c]) * SCALE")
    files = {
        "sum.cu": kernel,
        "all.h": '#ifndef ALL\n#define ALL\ntypedef double real;\n#include "sum.cu"\n#define SCALE 5\n#endif\n',
        "main.cu": "#include <nowhere.h>\n#define SCALE 3\n__device__ double twice(double x) { return 2 * x; }\n"
        'void broken() { nonsense(); }\n#include "all.h"\n' + RUN.replace("float", "double"),
    }
    subject = subject_in(tmp_path, files)
    assert (subject.kernel.params[0].type.bytes, subject.kernel.undefined) == (8, ())
    new = apply_rewrite(subject, relaunch(subject, "rows", "32", patches=replacing(subject, "s = 0", "s = 0.0")))
    assert compiles(new).binary
    assert (new.added, launch_text(new)) == (False, "grid=(rows) block=(32)")


FILL = "__kernel void fill(__global float *y) { y[get_global_id(0)] = 1; }\n"
CALLING = "__kernel void both(__global float *y) { fill(y); y[get_global_id(0)] += 1; }\n"


@pytest.mark.parametrize(
    ("name", "text", "is_called"),
    [
        ("b.cl", '#include "a.cl"\n' + CALLING, True),
        ("joined.cl", CALLING, True),
        ("b.cl", '#include "a.cl"\n// fill(y)\n', False),
        ("namesake.cl", FILL + CALLING, False),
        ("host.cpp", "int main() { fill(0); }\n", False),
    ],
)
def test_an_opencl_kernel_may_be_called_from_another_file(tmp_path, name, text, is_called):
    subject = subject_in(tmp_path, {"a.cl": FILL, name: text})
    assert ("fill" in subject.unit.escaping) == is_called


def test_a_host_that_includes_it_as_a_string_does_not_call_it(tmp_path):
    host = 'const char *source =\n#include "a.cl"\n;\nint main() { fill(0); }\n'
    assert not subject_in(tmp_path, {"a.cl": f'R"(\n{FILL})"\n', "host.cpp": host}).unit.escaping
