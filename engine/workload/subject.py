"""Subjects: a kernel with the cases to run it on."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from modelblaster.engine.capture.finding import captured_for
from modelblaster.engine.errors import RECORD, InputError, NeedsInputError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.annotations import Annotations, read_annotations
from modelblaster.engine.workload.builds import builds_besides
from modelblaster.engine.workload.candidate import with_cases_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.cases import CaseMaker
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.files import Folders
from modelblaster.engine.workload.flags import defines_of, flags_for
from modelblaster.engine.workload.macros import ask_for_macros, asleep
from modelblaster.engine.workload.runs import Run, runs_of
from modelblaster.engine.workload.spelling import spell_launch
from modelblaster.engine.workload.textures import refuse_references
from modelblaster.engine.workload.variants import original_of
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language


def make_subject(
    unit: Unit, kernel: Kernel, kind: DeviceKind, workspace: Path | None = None, build_flags: Iterable[str] = ()
) -> Subject:
    """Raises `InputError` for a malformed annotation or an exceeded limit, and else may raise `NeedsInputError`."""
    if kernel.needs:
        raise asleep(kernel)
    folders = Folders.of(unit.path, workspace)
    flags = flags_for(unit.text, unit.language, folders, build_flags)
    annotations = read_annotations(unit, kernel, kind, folders, defines_of(flags))
    original = original_of(unit, kernel)
    if original and not original_of(unit, original) and original.params == kernel.params:
        # What has to be guessed is far easier to read from the plain kernel than from its tiled variant.
        plain = make_subject(unit, original, kind, workspace, build_flags)
        if (plain.guesses or plain.captured) and annotations.launch:
            return with_cases_of(plain, unit, kernel, flags)
    evidence = Evidence(unit, kernel, folders.workspace, flags)
    refuse_references(unit, kernel)
    ask_for_macros(evidence)
    infer = partial(_inferred, evidence, kind, annotations)
    if found := captured_for(unit, kernel):
        from modelblaster.engine.capture.subjects import with_capture  # it loads numpy

        return with_capture(found, evidence, kind, annotations, infer)
    return infer(runs_of(unit, kernel, annotations.launch))


def _inferred(evidence: Evidence, kind: DeviceKind, annotations: Annotations, runs: Sequence[Run]) -> Subject:
    unit, kernel, flags = evidence.unit, evidence.kernel, tuple(evidence.flags)
    maker = CaseMaker(unit, kernel, kind, annotations, evidence=evidence)
    runs = [each for run in runs for each in _instantiated(run, evidence, maker.guesses)]
    if not annotations.workloads[0].line:
        runs = [each for run in runs for each in _as_the_host_has_it(run, evidence, maker.guesses)]
    cases = [maker.make(workload, run) for workload in annotations.workloads for run in runs]
    distinct = tuple(case for at, case in enumerate(cases) if case not in cases[:at])
    requires = (*(each.expr for each in annotations.requires), *dict.fromkeys(maker.limits))
    guesses, others = tuple(dict.fromkeys(maker.guesses)), builds_besides(unit, kernel, evidence.workspace, flags)
    return Subject(unit, kernel, distinct, requires, flags, guesses, evidence.workspace, other_builds=others)


def make_candidate(original: Subject, text: str, entry: str | None = None) -> Subject:
    """The kernel `entry` of `text`, to be run on the original's cases. Raises `InputError` if it cannot be."""
    unit, flags = read_beside(original, text, entry)
    name = (entry or original.kernel.name).partition("<")[0]
    named = [each for each in unit.kernels if name in (each.name, each.qualified_name)]
    if not named:
        raise InputError(f"the candidate has no complete kernel called `{name}`")
    kernel = next((each for each in named if each.qualified_name == original.kernel.qualified_name), named[0])
    return with_cases_of(original, unit, kernel, flags)


def read_beside(original: Subject, text: str, entry: str | None = None) -> tuple[Unit, tuple[str, ...]]:
    """Reads another text as if it stood in the original's file. Also gives the flags to build it with."""
    language, path = original.unit.language, original.unit.path
    flags = flags_for(text, language, Folders.of(path, original.workspace), original.build_flags)
    entries = [entry or original.kernel.name]
    return read_unit(text, language, path, defines_of(flags), flags, entries, original.unit.launchers), flags


def launch_text(subject: Subject) -> str:
    """What follows `@launch` for this subject: "global=(N,M) local=(16,16)"."""
    return spell_launch(subject.cases[0].launch, subject.unit.language)


def _instantiated(run: Run, evidence: Evidence, guesses: list[str]) -> list[Run]:
    kernel = evidence.kernel
    is_typed = all(each.type.stored_bytes for each in run.params if each.type.spelling in kernel.template_params)
    is_settled = run.sites and not evidence.unit.sites_of(kernel)[run.sites[0]].is_generic
    if not kernel.template_params or (is_settled and (is_typed or not evidence.instantiated(run))):
        return [run]
    if seen := evidence.instantiated(run):
        guesses.append(f"the template is used as {', '.join(each.entry for each in seen)}")
        return seen
    if evidence.unit.language is Language.RVV:
        raise NeedsInputError(
            f"`{kernel.name}` is a template, which RVV devices cannot run; "
            f"optimise a copy with {', '.join(kernel.template_params)} written out"
        )
    raise NeedsInputError(
        f"no host code in reach says what {', '.join(kernel.template_params)} of `{kernel.name}` should be; "
        f"add a host function that launches it: {kernel.name}<..><<<grid, block>>>(..)"
    )


def _as_the_host_has_it(run: Run, evidence: Evidence, guesses: list[str]) -> list[Run]:
    """What no choice of sizes would try: a global offset, and one buffer that is passed twice."""
    if run.launch is None and (where := evidence.offset_at(run)):
        raise NeedsInputError(f"{where} gives `{evidence.kernel.name}` a global offset, which is not guessed; {RECORD}")
    runs = evidence.aliased(run)
    groups = (group for each in runs for group in each.aliases if group not in run.aliases)
    guesses += (f"the host passes one buffer as {' and '.join(group)}" for group in groups)
    return runs
