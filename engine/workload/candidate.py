"""Puts another kernel through the original's cases. Only the launch is the candidate's own."""

from collections.abc import Mapping
from dataclasses import replace

from modelblaster.engine.errors import InputError, SignatureError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.unit import Kernel, LaunchSite, Unit
from modelblaster.engine.ir.walk import substitute
from modelblaster.engine.workload.annotations import known_names, parts_of, read_launch
from modelblaster.engine.workload.case import Case, Origin, Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.lines import Line, lines_of
from modelblaster.engine.workload.runs import entry_of
from modelblaster.engine.workload.validation import check_launch


def with_cases_of(
    original: Subject, unit: Unit, kernel: Kernel, flags: tuple[str, ...], written: Launch | None = None
) -> Subject:
    """`written` is what an edit wrote at the launch sites, for those that cannot be read back."""
    names = _original_names(original.kernel, kernel)
    annotated, line = read_launch(unit, kernel, known_names(unit, kernel, defines_of(flags)))
    cases = []
    for case in original.cases:
        numbers = _sites_for(case, original, unit, kernel)
        site = unit.sites_of(kernel)[numbers[0]] if numbers else None
        launch, origin = case.launch, case.launch_origin
        if site and (own := site.launch or written):
            launch, origin = _renamed(own, names), Origin.SITE
        elif annotated and line and not _is_overruled(case, line, original):
            launch, origin = _renamed(annotated, names), Origin.ANNOTATION
            with line.blamed():
                check_launch(launch, case.scalars)
        elif site and _moved(site, unit, original):
            raise InputError(f"the candidate's launch of `{kernel.name}` cannot be read; add an @launch line above it")
        arguments = "".join(case.entry.partition("<")[1:]) if kernel.template_params else ""
        entry = entry_of(kernel, site) if site and not site.is_generic else entry_of(kernel) + arguments
        cases.append(replace(case, launch=launch, launch_origin=origin, entry=entry, sites=numbers))
    return replace(original, unit=unit, kernel=kernel, cases=tuple(cases), build_flags=flags, added=False)


def _is_overruled(case: Case, line: Line, original: Subject) -> bool:
    """The program was seen to launch otherwise than an `@launch` line says, which the candidate only keeps."""
    kept = any(each.text == line.text for each in lines_of(original.unit, original.kernel))
    return kept and case.recording is not None and case.launch_origin is Origin.GUESS


def _original_names(original: Kernel, kernel: Kernel) -> dict[str, Expr]:
    """The original's name for each parameter. They pair by name if the names are the same, and else by position."""
    by_name = {each.id: each for each in original.params}
    if len(kernel.params) != len(original.params):
        raise SignatureError(
            f"the candidate `{kernel.name}` takes {len(kernel.params)} arguments and the original {len(by_name)}"
        )
    same = set(by_name) == {each.id for each in kernel.params}
    twins = [by_name[each.id] for each in kernel.params] if same else original.params
    for param, twin in zip(kernel.params, twins, strict=True):
        if not _compatible(param, twin) and not kernel.template_params:
            raise SignatureError(
                f"the candidate's parameter `{param.id}` has another type than the original's `{twin.id}`"
            )
    return {param.id: twin for param, twin in zip(kernel.params, twins, strict=True) if param.id != twin.id}


def _compatible(a: Name, b: Name) -> bool:
    """A buffer may be taken as vectors of its elements."""
    return (a.type.scalar, a.type.depth) == (b.type.scalar, b.type.depth) and bool(
        a.type.depth or a.type.lanes == b.type.lanes
    )


def _sites_for(case: Case, original: Subject, unit: Unit, kernel: Kernel) -> tuple[int, ...]:
    """Which of the candidate's launch sites stand where the case's did."""
    sites, numbers = unit.sites_of(kernel), case.sites
    if len(sites) != len(original.unit.sites_of(original.kernel)):
        arguments = case.entry.partition("<")[2]
        alike = [at for at, site in enumerate(sites) if entry_of(kernel, site).partition("<")[2] == arguments]
        numbers = tuple(alike or range(len(sites)))
    if len({_behaviour(sites[at], kernel, original, case) for at in numbers}) > 1:
        raise InputError(f"the candidate launches `{kernel.name}` in several ways where the original has one")
    return numbers


def _behaviour(site: LaunchSite, kernel: Kernel, original: Subject, case: Case) -> tuple[object, ...]:
    """What tells two sites apart, however they are spelled."""
    launch = site.launch and _renamed(site.launch, _original_names(original.kernel, kernel))
    samples = [case.scalars, *({name: size + at for at, name in enumerate(case.scalars)} for size in (3, 1009))]
    return site.template_args, *(try_evaluate(each, sample) for each in parts_of(launch) for sample in samples)


def _moved(site: LaunchSite, unit: Unit, original: Subject) -> bool:
    """Whether the host code that leads up to a launch is not the original's."""

    def host_code(within: Unit, at: LaunchSite) -> str:
        ends = (each.span.end for each in within.kernels if each.span.end <= at.span.start and not at.file)
        return within.text_of(at)[max(ends, default=0) : at.span.end]

    before = original.unit
    return all(host_code(unit, site) != host_code(before, old) for old in before.sites_of(original.kernel))


def _renamed(launch: Launch, names: Mapping[str, Expr]) -> Launch:
    size = tuple(substitute(each, names) for each in launch.size)
    block = launch.block and tuple(substitute(each, names) for each in launch.block)
    return replace(launch, size=size, block=block, shared=launch.shared and substitute(launch.shared, names))
