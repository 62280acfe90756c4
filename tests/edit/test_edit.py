from dataclasses import replace

import pytest

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.rewrite import design
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context, Rewrite, Stage
from modelblaster.engine.workload.subject import launch_text
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.edit.rewrites import relaunch, replacing
from tests.workload.subjects import awkward, subject_of

OPENCL = """// Doubles x.
// @workload n=100 x[n]
// @launch global=(n) local=(64)
__kernel void twice(__global float *x,
                    int n)
{
\tint i = get_global_id(0);
\tif (i<n)   x[i] = x[i] * 2.0;
}  // twice

/* Odd   spacing stays. */
"""

BESIDE = """
// A faster twice that needs its own launch:
//     size_t global_size[] = {(size_t)((n + 511) / 512) * 128};
//     size_t local_size[] = {128};
//     clEnqueueNDRangeKernel(queue, kernel, 1, NULL, global_size, local_size, 0, NULL, NULL);
// @workload n=100 x[n]
// @launch global=(cdiv(n,512)*128) local=(128)
__attribute__((reqd_work_group_size(128, 1, 1)))
__kernel void twice_fast(__global float *x,
                         int n)
{
\tint i = get_global_id(0);
\tif (i<n)   x[i] = x[i] * 2.0f;
}
"""


def test_a_new_body_is_printed_in_the_authors_style_and_nothing_else_moves():
    subject = subject_of(OPENCL)
    text = apply_rewrite(subject, Rewrite("", body=subject.kernel.body)).unit.text
    assert text == OPENCL.replace("if (i<n)   x", "if (i<n)\n\t\tx")


def test_includes_join_the_others_and_the_rest_goes_above_the_comment_once():
    head, kernel = (
        "#include <math.h>\n#ifdef X\n#include <x.h>\n#endif\n",
        "// Does k.\n__global__ void k(int *x) { *x = 1; }\n",
    )
    helper = "__device__ int one()\n{\n    return 1;\n}"
    rewrite = Rewrite(
        "", constants={"TILE": 4}, preamble=("#include <cuda_fp16.h>", "#include <math.h>", helper, helper)
    )
    once = apply_rewrite(subject_of(head + kernel), rewrite)
    included = head.replace("h>\n", "h>\n#include <cuda_fp16.h>\n", 1)
    assert once.unit.text == f"{included}\nconstexpr int TILE = 4;\n\n{helper}\n\n{kernel}"
    with pytest.raises(DeclinedError, match="changes nothing"):
        apply_rewrite(once, rewrite)


def test_a_long_signature_breaks_after_its_bound():
    params = ", ".join(f"int *buffer_number_{at}" for at in range(4))
    subject = subject_of(f"// @launch grid=1 block=64\n__global__ void k({params}) {{}}\n")
    text = apply_rewrite(subject, Rewrite("", bound_block=True, min_blocks=2)).unit.text
    assert text.endswith(f"__global__ void __launch_bounds__(64, 2)\nk({params}) {{}}\n")


def test_an_opencl_variant_with_a_new_launch_goes_beside_the_original():
    subject = subject_of(OPENCL)
    rewrite = relaunch(subject, "cdiv(n,512)", "128", bound_block=True, patches=replacing(subject, "2.0", "2.0f"))
    result = apply_rewrite(subject, rewrite)
    assert result.unit.text == OPENCL.replace("// twice\n", "// twice\n" + BESIDE)
    assert (result.cases[0].entry, launch_text(result)) == ("twice_fast", "global=(cdiv(n,512)*128) local=(128)")


def test_the_launch_that_it_already_has_is_no_new_launch():
    subject = subject_of(OPENCL)
    rewrite = Rewrite("", patches=replacing(subject, "2.0", "2.0f"), launch=subject.cases[0].launch)
    assert apply_rewrite(subject, rewrite).unit.text == OPENCL.replace("2.0", "2.0f")


@pytest.mark.parametrize("text", [OPENCL, OPENCL.replace("@", "")], ids=["annotated", "guessed"])
def test_a_second_run_reads_the_variant_and_leaves_its_launch_alone(text):
    subject = subject_of(text)
    written = apply_rewrite(subject, relaunch(subject, "cdiv(n,512)", "128"))
    original, variant = (subject_of(written.unit.text, index=index) for index in (0, 1))
    assert (original.cases, variant.cases) == (subject.cases, written.cases)
    for again in (original, variant):
        with pytest.raises(DeclinedError, match="to search again"):
            apply_rewrite(again, relaunch(again, "n", "32"))


def test_what_would_be_wrong_is_declined():
    aliased = subject_of(awkward("in_place.cu"))
    guessed = subject_of(OPENCL.replace("@launch", ""))
    branched = subject_of(OPENCL.replace("\tif", "#ifdef FAST\n\treturn;\n#endif\n\tif"))
    shared = subject_of("""
        float half_of(float v) { return v * 0.5; }
        __kernel void a(__global float *x) { x[get_global_id(0)] = half_of(1); }
        __kernel void b(__global float *x) { x[get_global_id(0)] = half_of(2); }
    """)
    for subject, rewrite, reason in [
        (aliased, Rewrite("", body=aliased.kernel.body, assumptions=(DISTINCT_BUFFERS,)), "both `in` and `out`"),
        (aliased, Rewrite("", constants={"rows": 4}), "`rows` is taken"),
        (guessed, Rewrite("", bound_block=True), "one block size"),
        (branched, Rewrite("", body=branched.kernel.body), "#ifdef on line 8"),
        (shared, Rewrite("", patches=replacing(shared, "0.5", "0.5f", 0)), "`b` uses too"),
        (guessed, Rewrite("", patches=replacing(guessed, "{", "{{")), "cannot be read back"),
    ]:
        with pytest.raises(DeclinedError, match=reason):
            apply_rewrite(subject, rewrite)


class Stub:
    def __init__(self, stage, make):
        self.stage, self._make = stage, make

    def apply(self, context, params):
        return replace(self._make(context.subject, **params), note=self.stage.name, assumptions=("one",))


def test_a_design_that_goes_beside_takes_all_its_steps_along(monkeypatch):
    stubs = {
        "literal": Stub(Stage.LOCAL, lambda subject: Rewrite("", patches=replacing(subject, "2.0", "2.0f"))),
        "schedule": Stub(Stage.SCHEDULE, lambda subject: relaunch(subject, "n", "32", bound_block=True)),
        "resize": Stub(Stage.FINISH, lambda subject, to: relaunch(subject, "cdiv(n,512)", str(to))),
    }
    monkeypatch.setattr(design, "techniques", lambda: stubs)
    context = Context(subject_of(OPENCL), Device("opencl:0.0", "any", Language.OPENCL, DeviceKind.GPU))
    variant = realise(context, [Step("resize", (("to", 128),)), Step("schedule"), Step("literal")])
    assert variant.subject.unit.text == OPENCL.replace("// twice\n", "// twice\n" + BESIDE)
    assert (variant.notes, variant.assumptions) == (("LOCAL", "SCHEDULE", "FINISH"), ("one",))
    for steps in ([Step("schedule")] * 2, [Step("retired")]):
        with pytest.raises(DeclinedError):
            realise(context, steps)


def test_each_technique_is_found_under_its_files_name():
    assert techniques()
    for name, technique in techniques().items():
        assert type(technique).__module__.endswith("." + name.replace("-", "_"))


def test_a_helper_that_a_later_kernel_already_has_moves_up():
    helper = "__device__ int one() { return 1; }"
    first, second = (f"// @launch grid=1 block=1\n__global__ void {name}(int *x) {{ *x = one(); }}\n" for name in "ab")
    edited = apply_rewrite(subject_of(f"{first}\n{helper}\n\n{second}"), Rewrite("", preamble=(helper,)))
    assert edited.unit.text == f"{helper}\n\n{first}\n{second}"


@pytest.mark.parametrize(
    ("above", "value", "expected"),
    [
        ("// e is a word here\n", "n", "e"),
        ("void host() { int e; }\n", "n", "e"),
        ("#define e 3\n", "n", "e2"),
        ("#define e 3\n#undef e\n", "n", "e2"),
        ("__device__ int e;\n", "e", "e2"),
        ("__device__ int e;\n#define FIRST e\n", "FIRST", "e2"),
    ],
)
def test_a_new_local_is_numbered_only_if_the_kernel_can_see_its_name(above, value, expected):
    head = "// @workload n=4 x[1]\n// @launch grid=(1) block=(1)\n"
    subject = subject_of(f"{above}{head}__global__ void put(int *x, int n)\n{{\n    x[0] = {value};\n}}\n")
    code = Builder.for_unit(subject.unit)
    with code.loop("e", 0, 2):
        code.add(*subject.kernel.body)
    assert f"for (int {expected} = 0;" in apply_rewrite(subject, Rewrite("Twice.", code.body)).unit.text
