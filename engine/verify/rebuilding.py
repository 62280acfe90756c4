"""An edit is to the file, so it has to be right in every way that the file is built."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.verify.results import Confirmation, UnverifiableError, Verdict
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.subject import make_candidate, make_subject, read_beside
from modelblaster.targets.device import DeviceKind

MOST_BUILDS = 3  # besides the one that is timed

Confirm = Callable[[Subject, Subject], Awaitable[Confirmation]]


async def in_other_builds(
    passed: Confirmation, original: Subject, candidate: Subject, kind: DeviceKind, confirm: Confirm
) -> Confirmation:
    for number, flags in enumerate(original.other_builds):
        build = " ".join(flags)
        try:
            pair = _rebuilt(original, candidate, flags, kind) if number < MOST_BUILDS else None
            found = await confirm(*pair) if pair else None
        except (InputError, NeedsInputError, UnverifiableError):
            found = None
        if found is None:
            untried = f"it is right when built with {build}, as the file may also be: that was not checked"
            passed = replace(passed, assumptions=(*passed.assumptions, untried))
        elif found.verdict is not Verdict.SAME:
            return replace(found, reason=f"built with {build}, as the file may also be: {found.reason}")
        else:
            assumptions = tuple(dict.fromkeys((*passed.assumptions, *found.assumptions)))
            passed = replace(passed, assumptions=assumptions, checks=(*passed.checks, f"the same, built with {build}"))
    return passed


def _rebuilt(
    original: Subject, candidate: Subject, flags: tuple[str, ...], kind: DeviceKind
) -> tuple[Subject, Subject] | None:
    """None if the kernel is not in that build, or a `@build` line overrules it."""
    unit, effective = read_beside(replace(original, build_flags=(*original.build_flags, *flags)), original.unit.text)
    own = original.kernel
    same = (each for each in unit.kernels if each.qualified_name == own.qualified_name or each.span == own.span)
    kernel = next(same, None)  # a macro may give it another name there
    if kernel is None or defines_of(effective) == defines_of(original.build_flags):
        return None
    subject = replace(make_subject(unit, kernel, kind, original.workspace, effective), other_builds=())
    entry = kernel.name if candidate.kernel.name == own.name else candidate.kernel.name
    return subject, make_candidate(subject, candidate.unit.text, entry)
