"""A kernel's cases, given the launches that were captured of it."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from modelblaster.engine.capture import format as recorded
from modelblaster.engine.capture.arguments import Arguments
from modelblaster.engine.capture.builds import build_of, differences
from modelblaster.engine.capture.cases import NOT_KEPT, CapturedCase
from modelblaster.engine.capture.finding import Found
from modelblaster.engine.capture.fitting import formals_of, misfit
from modelblaster.engine.capture.hazards import hazard
from modelblaster.engine.capture.instances import as_recorded
from modelblaster.engine.capture.trimming import chosen, lacks_contents
from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.workload.annotations import Annotations
from modelblaster.engine.workload.case import Case, Origin, Subject
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.runs import Run, entry_of, runs_of
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.targets.device import DeviceKind

Infer = Callable[[Sequence[Run]], Subject]  # from annotations and guesses alone


def with_capture(found: Found, evidence: Evidence, kind: DeviceKind, annotations: Annotations, infer: Infer) -> Subject:
    """Captured cases come first. `@workload` lines keep theirs, and so does a launch site that never ran."""
    reading = _Reading(found, evidence, kind, annotations)
    if not found.objection:
        reading.read()
    if not reading.cases:
        why = found.objection or reading.objections[0]
        again = "; run `modelblaster capture` again" * bool(found.objection or why == NOT_KEPT)
        note = f"the capture of {found.program} is set aside, as {why}{again}"
        try:
            return replace(infer(reading.runs), captured=(note,))
        except NeedsInputError as error:
            if why in str(error):
                raise
            raise NeedsInputError(f"{note}. Without it, {error}", *error.lines) from None
    rest = _besides(reading, infer)
    left_out = (f"some launches are left out, as {why}" for why in reading.objections)
    most = max(each.weight for each in reading.cases)
    return replace(
        rest,
        cases=(*(replace(each, weight=each.weight / most) for each in reading.cases), *rest.cases),
        requires=tuple(dict.fromkeys((*rest.requires, *reading.limits))),
        captured=tuple(dict.fromkeys((found.summary, *reading.notes, *left_out))),
    )


def _besides(reading: "_Reading", infer: Infer) -> Subject:
    """A launch site that never ran is checked, but its time does not count."""
    if reading.annotations.workloads[0].line:
        with suppress(NeedsInputError):
            return infer(reading.runs)
    try:
        rest = infer([run for run in reading.runs if run.sites and run not in reading.covered])
    except NeedsInputError as error:
        where = f"{reading.found.program} did not reach every launch of `{reading.evidence.kernel.name}`"
        raise NeedsInputError(f"{where}, and at the others {error}", *error.lines) from None
    return replace(rest, cases=tuple(replace(each, weight=0.0) for each in rest.cases))


@dataclass
class _Reading:
    found: Found
    evidence: Evidence
    kind: DeviceKind
    annotations: Annotations
    cases: list[Case] = field(default_factory=list)
    limits: list[Expr] = field(default_factory=list)
    covered: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)

    @cached_property
    def runs(self) -> list[Run]:
        return runs_of(self.evidence.unit, self.evidence.kernel, self.annotations.launch)

    def read(self) -> None:
        """Sizes that suit one build need not suit another, so only the present one's launches are taken."""
        every = [(kernel, each) for kernel in self.found.kernels for each in kernel.workloads]
        apart = differences([build_of(*each, self.found.file) for each in every], self.evidence.flags)
        for kernel in self.found.kernels:
            workloads = [each for (own, each), flags in zip(every, apart, strict=True) if own is kernel and not flags]
            for workload in chosen(workloads):
                self._add(kernel, workload)
            self._check(kernel, workloads)
        if not self.cases:
            others = (f"the program built it with {' '.join(each)}" for each in apart if each)
            self.objections += [*others, "its arguments could not be seen"]

    def _options(self, kernel: recorded.Kernel) -> dict[int, Run]:
        """The runs that it can have been, by number. The last stands for a launch that is not in view."""
        own = self.evidence.kernel
        runs = [*self.runs, Run(entry_of(own), None, Origin.GUESS, own.params)]
        return {at: run for at, each in enumerate(runs) if (run := as_recorded(each, own, kernel.name))}

    def _check(self, kernel: recorded.Kernel, workloads: Sequence[recorded.Workload]) -> None:
        launches = list(self._arguments(kernel, workloads))
        for given, seen in itertools.product(self.annotations.requires, launches):
            if try_evaluate(given.expr, seen.scalars) == 0:
                values = " ".join(f"{name}={seen.scalars[name]}" for name in sorted(names_in(given.expr)))
                broken = (
                    f"`{spell(given.expr)}` does not hold for {values}, with which {self.found.program} launches it"
                )
                raise InputError(f"line {given.line.number}: @require: {broken}")
        if why := hazard(self.evidence.kernel, self.cases, launches):
            forget = f"`modelblaster capture --forget {self.found.stored.id}` deletes the capture"
            raise NeedsInputError(f"{self.found.program} {why}, and no variant can be checked for that; {forget}")

    def _add(self, kernel: recorded.Kernel, workload: recorded.Workload) -> None:
        options = self._options(kernel)
        if why := misfit(formals_of(self.evidence.kernel, options[len(self.runs)].params), workload.call):
            self.objections.append(why)
            return
        seen = list(self._arguments(kernel, [workload]))
        maker = CapturedCase(self.evidence, self.kind, self.annotations, seen)
        try:
            at, case = self._case(maker, options)
        except (InputError, NeedsInputError) as error:
            why = re.sub(r"^line \d+: @\w+: |;.*", "", str(error))
            self.objections.append(NOT_KEPT if lacks_contents(workload.call) and "decide what" in why else why)
            return
        assert case.recording
        recording = replace(case.recording, seconds=workload.seconds / max(workload.launches, 1), device=kernel.device)
        self.cases.append(replace(case, recording=recording, weight=max(workload.launches, 1)))
        self.limits += maker.limits
        self.covered += self.runs[at : at + 1]
        self.notes.append(self._describe(case, seen[0], workload))

    def _arguments(self, kernel: recorded.Kernel, workloads: Sequence[recorded.Workload]) -> Iterator[Arguments]:
        own, params = self.evidence.kernel, self._options(kernel)[len(self.runs)].params
        for workload in workloads:
            for each in (workload.call, *workload.others):
                if not misfit(formals_of(own, params), each):
                    call = replace(each, variables=workload.call.variables)
                    yield Arguments(self.found.stored, call, own, params, kernel.language == "opencl")

    def _case(self, maker: CapturedCase, options: dict[int, Run]) -> tuple[int, Case]:
        """With the number of the run that it stands for."""
        in_view = {at: run for at, run in options.items() if at < len(self.runs)}
        for at in sorted(in_view, key=lambda at: in_view[at] in self.covered):
            if case := maker.at(in_view[at]):
                return at, case
        at = next((at for at, run in in_view.items() if not run.launch), len(self.runs))
        return at, maker.guessed(options[at])

    def _describe(self, case: Case, seen: Arguments, workload: recorded.Workload) -> str:
        scalars = " ".join(
            f"{name}={value if isinstance(value, int) else f'{value:g}'}" for name, value in seen.scalars.items()
        )
        instance = case.entry if "<" in case.entry else ""
        words = " ".join(filter(None, (instance, scalars, spell_launch(seen.launch, self.evidence.unit.language))))
        words += f" offset=({','.join(map(str, seen.call.offset))})" * any(seen.call.offset)
        words += "".join(f" {name}=NULL" for name in sorted(seen.nulls))
        assert case.recording
        made_up = [name for name in (*seen.buffers, *seen.unseen) if name not in {*case.recording.files, *seen.nulls}]
        data = f"made-up contents for {', '.join(made_up)}" if made_up else "its real data"
        macros = [each for each in workload.flags if each.startswith("-D")]
        return f"{' '.join((*macros, words))}, with {data}"
