import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.unbuilt import not_built
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language
from tests.workload.subjects import sizes, subject_of

FILL = "__global__ void k(float *x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = WIDTH; }"
INCLUDING = f'#include "own.h"\n{FILL}'


def in_project(folder, text, files):
    for name, contents in ({"own.h": ""} | files).items():
        (folder / name).write_text(contents)
    return subject_of(text, path=folder / "k.cu", workspace=folder)


@pytest.mark.parametrize(
    ("text", "files", "flags"),
    [
        (INCLUDING, {"own.h": "#ifdef ON_CARD\n#define WIDTH 64\n#endif\n"}, "-DON_CARD"),
        (INCLUDING, {"Makefile": "# -DWIDTH=1\nW ?= 48\nFLAGS += -O2 -DWIDTH=$(W)\n"}, "-DWIDTH=48"),
        (INCLUDING, {"CMakeLists.txt": "target_compile_definitions(k PRIVATE WIDTH=32)"}, "-DWIDTH=32"),
        (FILL, {"rules.mk": "FLAGS = -DWIDTH=$(shell nproc)"}, "-DWIDTH=VALUE"),
        (f"#if !defined(A) && !defined(B)\n#error choose\n#endif\n#define WIDTH 1\n{FILL}", {}, "-DA"),
    ],
)
def test_a_macro_of_the_build_is_asked_for_with_its_line(tmp_path, text, files, flags):
    with pytest.raises(NeedsInputError) as raised:
        in_project(tmp_path, text, files)
    assert raised.value.lines == (f"// @build {flags}",)
    assert in_project(tmp_path, f"{raised.value.lines[0].replace('VALUE', '8')}\n{text}", files).cases


def test_a_macro_that_only_the_compiler_misses_is_asked_for_too(tmp_path):
    subject = in_project(tmp_path, INCLUDING, {})
    assert not_built(subject, 'line 2: identifier "WIDTH" is undefined').lines == ("// @build -DWIDTH=VALUE",)
    assert "`twice`, which another file" in str(not_built(subject, "Unresolved extern function '_Z5twicef'"))


def test_a_texture_reference_stops_only_the_kernels_that_read_it():
    text = "texture<float, 1> table;\n" + FILL.replace("WIDTH", "tex1Dfetch(table, i)")
    text += FILL.replace("WIDTH", "1").replace("void k", "void other")
    with pytest.raises(NeedsInputError, match="texture reference `table`"):
        subject_of(text)
    assert subject_of(text, index=1).cases


def test_a_kernel_for_other_gpus_is_found_and_not_run():
    unit = with_dormant(read_unit(f"#if __CUDA_ARCH__ >= 600\n#else\n{FILL}\n#endif\n", Language.CUDA))
    with pytest.raises(NeedsInputError, match="for other GPUs") as raised:
        make_subject(unit, unit.kernels[0], DeviceKind.GPU)
    assert not raised.value.lines


def test_gnu_spells_const_with_underscores():
    subject = subject_of("__kernel void k(__global int *x, __const unsigned int n) { x[get_global_id(0)] = n; }")
    assert subject.kernel.params[1].type.const


def test_a_pointer_with_no_type_is_to_int():
    subject = subject_of("__kernel void k(__global *x, int n) { if (get_global_id(0) < n) x[get_global_id(0)] = 1; }")
    assert subject.kernel.params[0].type.subscripted().is_integer and sizes(subject.cases[0], n=9) == {"x": 9}
