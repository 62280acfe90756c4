"""A kernel's cases, given the launches that were captured of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from modelblaster.engine.capture import format as recorded
from modelblaster.engine.capture.arguments import Arguments
from modelblaster.engine.capture.cases import CapturedCase
from modelblaster.engine.capture.finding import Found
from modelblaster.engine.capture.fitting import formals_of, misfit, usable_flags
from modelblaster.engine.capture.hazards import hazard
from modelblaster.engine.capture.instances import as_recorded
from modelblaster.engine.capture.trimming import chosen, lacks_contents
from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.workload.annotations import Annotations
from modelblaster.engine.workload.case import Case, Origin, Subject
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.runs import Run, entry_of, runs_of
from modelblaster.engine.workload.spelling import spell_launch
from modelblaster.targets.device import DeviceKind

Infer = Callable[[Sequence[Run]], Subject]  # from annotations and guesses alone


def with_capture(found: Found, evidence: Evidence, kind: DeviceKind, annotations: Annotations, infer: Infer) -> Subject:
    """Captured cases come first. `@workload` lines keep theirs, and so does a launch site that never ran."""
    reading = _Reading(found, evidence, kind, annotations)
    if not found.objection:
        reading.read()
    if not reading.cases:
        why = found.objection or reading.objections[0]
        note = f"the capture of {found.program} is set aside, as {why}; run `modelblaster capture` again"
        try:
            return replace(infer(reading.runs), captured=(note,))
        except NeedsInputError as error:
            raise NeedsInputError(f"{note}. Without it, {error}", *error.lines) from None
    rest = infer([run for run in reading.runs if run.sites and run not in reading.covered])
    if annotations.workloads[0].line:
        with suppress(NeedsInputError):
            rest = infer(reading.runs)
    left_out = (f"some launches are left out, as {why}" for why in reading.objections)
    notes = dict.fromkeys((found.summary, *reading.notes, *left_out))
    requires = tuple(dict.fromkeys((*rest.requires, *reading.limits)))
    return replace(rest, cases=(*reading.cases, *rest.cases), requires=requires, captured=tuple(notes))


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
        for kernel in self.found.kernels:
            workloads = [each for each in kernel.workloads if self._is_built_alike(kernel, each)]
            for workload in chosen(workloads):
                self._add(kernel, workload, workloads)
        self.objections += ["its arguments could not be seen"] * (not self.cases)

    def _is_built_alike(self, kernel: recorded.Kernel, workload: recorded.Workload) -> bool:
        """Sizes that suit one build need not suit another."""
        now = defines_of(self.evidence.flags)
        then, *others = (self._defines(each) for each in (workload, *kernel.workloads))
        names = sorted({name for each in others for name in each if then.get(name) != now.get(name)})
        if names:
            build = " ".join(f"-D{name}={then[name]}" if name in then else f"-U{name}" for name in names)
            self.objections.append(f"the program built it with {build}, which is not the build that is checked")
        return not names

    def _defines(self, workload: recorded.Workload) -> dict[str, str]:
        macros = (flag for flag in workload.flags if flag.startswith(("-D", "-U")))
        return defines_of(usable_flags(macros, self.evidence.unit.language, self.found.stored.folder))

    def _add(self, kernel: recorded.Kernel, workload: recorded.Workload, every: Sequence[recorded.Workload]) -> None:
        own = self.evidence.kernel
        blank = Run(entry_of(own), None, Origin.GUESS, own.params)
        options = {
            at: run for at, each in enumerate([*self.runs, blank]) if (run := as_recorded(each, own, kernel.name))
        }
        params = options[len(self.runs)].params
        if why := misfit(formals_of(own, params), workload.call):
            self.objections.append(why)
            return
        seen = list(self._arguments(kernel, [workload], options[len(self.runs)]))
        maker = CapturedCase(self.evidence, self.kind, self.annotations, seen)
        try:
            at, case = self._case(maker, options)
        except NeedsInputError as error:
            is_cut = lacks_contents(workload.call) or "was kept" in str(error)
            self.objections.append(
                "its indices were not kept (see --max-size)" if is_cut else str(error).partition(";")[0]
            )
            return
        except InputError as error:
            raise InputError(f"{error}, in the capture of {self.found.program}") from None
        if why := hazard(own, case, self._arguments(kernel, every, options[len(self.runs)])):
            forget = f"`modelblaster capture --forget {self.found.stored.id}` sets that launch aside"
            raise NeedsInputError(f"{self.found.program} {why}, and no variant can be checked for that; {forget}")
        self.cases.append(case)
        self.limits += maker.limits
        self.covered += self.runs[at : at + 1]
        self.notes.append(self._describe(case, seen[0], workload))

    def _arguments(
        self, kernel: recorded.Kernel, workloads: Sequence[recorded.Workload], run: Run
    ) -> Iterator[Arguments]:
        own = self.evidence.kernel
        for workload in workloads:
            for call in (
                replace(each, variables=workload.call.variables) for each in (workload.call, *workload.others)
            ):
                if not misfit(formals_of(own, run.params), call):
                    yield Arguments(self.found.stored, call, own, run.params, kernel.language == "opencl")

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
        assert case.recording
        made_up = [name for name in (*seen.buffers, *seen.unseen) if name not in case.recording.files]
        data = f"made-up contents for {', '.join(made_up)}" if made_up else "its real data"
        unseen = f" ({', '.join(seen.unseen)}: null, or not a buffer of the device's)" * bool(seen.unseen)
        return f"{' '.join((*workload.flags, words))}, with {data}{unseen}"
