"""Tells the compiler how many work-items to run in step."""

import re
from collections.abc import Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.rewrite.splice import insertion, realigned
from modelblaster.engine.rewrite.technique import Context, Params, Patch, Rewrite, Stage, Technique
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.variants import original_of
from modelblaster.targets.device import DeviceKind

_QUALCOMM, _INTEL = "cl_qcom_reqd_sub_group_size", "cl_intel_required_subgroup_size"
_HALVES = {1: "half", 2: "full"}
_RELIANT = re.compile(r"\w*sub_group\w*|\bvolatile\b")


class WaveSize(Technique):
    """Any OpenCL kernel that does not depend on the size. A wider wave hides more latency but has fewer registers.

    On an Adreno it takes `halves` of the largest wave, 1 or 2. On Intel's GPUs it takes a `size` that they report.
    """

    name = "wave-size"
    summary = "Chooses how many work-items run in step, where the device offers a choice"
    stage = Stage.FINISH
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        device = context.device
        if _QUALCOMM not in device.features and len(device.subgroup_sizes) < 2:
            raise DeclinedError("the device offers no choice of wave size")
        _check_indifferent(context.subject)
        if _QUALCOMM in device.features:
            return [{"halves": each} for each in _HALVES]
        return [{"size": each} for each in sorted(device.subgroup_sizes, key=lambda size: abs(size - 20))]

    def apply(self, context: Context, params: Params) -> Rewrite:
        if dict(params) not in self.space(context):
            raise DeclinedError("the device does not offer that wave size")
        if word := _HALVES.get(params.get("halves", 0)):
            macro, extension, attribute = f"{word.upper()}_WAVE", _QUALCOMM, f'qcom_reqd_sub_group_size("{word}")'
        else:
            word = f"{params['size']}-wide"
            macro, extension, attribute = (
                f"WAVE_{params['size']}",
                _INTEL,
                f"intel_reqd_sub_group_size({params['size']})",
            )
        pragma = [f"#pragma OPENCL EXTENSION {extension} : enable"] * (extension == _QUALCOMM)
        define = f"#define {macro}"
        guard = "\n".join([f"#ifdef {extension}", *pragma, f"{define} __attribute__(({attribute}))", "#else", define])
        unit = context.subject.unit
        if macro in unit.identifiers and guard not in unit.text:
            raise DeclinedError(f"the name `{macro}` is taken")
        note = f"It runs in {word} waves, in place of the size that the compiler would choose."
        return Rewrite(note, patches=_marked(context.subject, macro), preamble=(f"{guard}\n#endif",))


def _check_indifferent(subject: Subject) -> None:
    """The author's own subgroup calls, or their exchanges without a barrier, may count on the size. Ours never do."""
    unit = subject.unit
    kernel = (subject.added and original_of(unit, subject.kernel)) or subject.kernel
    spans: tuple[Span, ...] = (kernel.span, *kernel.depends)
    texts = [*(unit.text[start:end] for start, end in spans), *(text for _, text in unit.headers)]
    if found := _RELIANT.search(code_only("\n".join(texts))):
        raise DeclinedError(f"it uses `{found[0]}`, so it may count on the wave size that it has now")


def _marked(subject: Subject, macro: str) -> tuple[Patch, ...]:
    """After the `kernel` keyword: above it, a macro that may be empty would cut the kernel off from its comments."""
    text, kernel = subject.unit.text, subject.kernel
    head = code_only(text[kernel.span.start : kernel.name_span.start])
    if not (keyword := re.search(r"\b(__)?kernel\b", head)):
        raise DeclinedError("a macro declares it")
    shift = (len(macro) + 1) * ("\n" not in head[keyword.end() :])
    return insertion(kernel.span.start + keyword.end(), f" {macro}"), *realigned(text, kernel, shift)


TECHNIQUE = WaveSize()
