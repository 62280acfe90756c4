"""Takes one kernel through the stages. All but the last need no device."""

import re
import signal
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.survey.episodes import optimize
from bench.survey.records import STAGES, Record
from modelblaster.engine.errors import BLANKS, InputError, NeedsInputError
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context, Stage
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.cli.inputs import Input
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError, DeviceError
from modelblaster.targets.language import Language

_MAX_CPU_SECONDS = 30  # for one cheap stage of one kernel; past that it counts as a crash
_SETTINGS_TRIED = 3
_MAX_OFFERS = 3
_BLANK = re.compile(rf"\b({'|'.join(BLANKS)})\b")
_PAPER_GPU = Device(
    "cuda:0", "an H100 on paper", Language.CUDA, DeviceKind.GPU, "nvidia", "sm_90",
    compute_units=132, max_block=1024, local_memory=49152, warp=32, dynamic_local_memory=232448,
    features=frozenset({"fp64", "fp16", "tensor-cores"}),
)  # fmt: skip


class StoppedError(Exception):
    """Why a kernel does not pass a stage."""


@contextmanager
def attempt(*records: Record) -> Iterator[None]:
    """Notes why the kernels got no further. Anything but a refusal in words is a crash."""

    def overdue(*_: object) -> None:
        raise TimeoutError(f"more than {_MAX_CPU_SECONDS} s of CPU")

    signal.signal(signal.SIGVTALRM, overdue)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_CPU_SECONDS)
    try:
        yield
    except (StoppedError, InputError, NeedsInputError, BuildError, DeviceError) as error:
        for record in records:
            record.cause = str(error).strip().partition("\n")[0]
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        for record in records:
            record.cause = f"crash: {type(error).__name__} in {Path(frame.filename).name}, {frame.name}: {error}"
            record.crashed = True
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@dataclass
class Surveyor:
    until: str
    device: str | None
    episode_options: Sequence[str]  # for `modelblaster optimize`
    variants: bool  # whether "applies" also compiles what a schedule wrote
    exits: AsyncExitStack
    _compilers: dict[Language, Compiler] = field(default_factory=dict)

    async def advance(self, record: Record, file: Input, unit: Unit, kernel: Kernel) -> None:
        with attempt(record):
            if record.awaits(min(self.until, "applies", key=STAGES.index)):
                await self._cheap_stages(record, file, unit, kernel)
            if record.awaits(self.until) and record.offered:
                raise StoppedError("the file needs the line that is offered for it")
            if record.awaits(self.until):
                self._verdict(record, file.source.path)

    async def _cheap_stages(self, record: Record, file: Input, unit: Unit, kernel: Kernel) -> None:
        compiler = await self._compiler(unit.language)
        subject = _subject(record, file, unit, kernel, compiler.device.kind)
        record.passed, record.guesses = max(record.passed, 2), list(subject.guesses)
        if record.awaits(self.until) and not record.has_passed("builds"):
            await _build(compiler, subject)
            record.passed = 3
        if record.awaits(self.until):
            signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_CPU_SECONDS)
            scheduled = _apply_techniques(record, Context(subject, compiler.device))
            if scheduled and self.variants:
                try:
                    await _build(compiler, scheduled)
                except BuildError as error:
                    raise StoppedError(f"a schedule's variant does not compile: {error}") from None
            record.passed = 4

    async def _compiler(self, language: Language) -> Compiler:
        if language not in self._compilers:
            try:
                device = await choose_device(language, self.device)
            except DeviceError:
                if language is not Language.CUDA:
                    raise
                device = _PAPER_GPU
            self._compilers[language] = await self.exits.enter_async_context(Compiler(device))
        return self._compilers[language]

    def _verdict(self, record: Record, path: Path) -> None:
        outcome = optimize(
            path, record.kernel, [*self.episode_options, *([f"--device={self.device}"] * bool(self.device))]
        )
        if outcome.speedup is None:
            record.crashed = outcome.crashed
            raise StoppedError(outcome.reason)
        record.passed, record.speedup, record.seconds = len(STAGES), outcome.speedup, outcome.seconds


def _subject(record: Record, file: Input, unit: Unit, kernel: Kernel, kind: DeviceKind) -> Subject:
    """Lines that are offered with nothing to fill in are taken, in a copy of the text."""
    record.offered = []
    while True:
        try:
            awake = replace(unit, kernels=tuple(each for each in unit.kernels if not each.needs))  # as for an episode
            return make_subject(awake, kernel, kind, file.workspace, file.flags)
        except NeedsInputError as error:
            lines = [each for each in error.lines if each not in record.offered]
            if not lines or _BLANK.search(" ".join(lines)) or len(record.offered) >= _MAX_OFFERS:
                raise
        record.offered += lines
        at = unit.text.rfind("\n", 0, kernel.span.start) + 1
        text = "".join([unit.text[:at], *(f"{line}\n" for line in lines), unit.text[at:]])
        unit = read_kernels(replace(file, source=replace(file.source, text=text)))
        if not (named := [each for each in unit.kernels if each.name == kernel.name]):
            raise StoppedError(f"the offered line loses the kernel: {lines[0]}")
        kernel = named[0]


def read_kernels(file: Input, with_sites: bool = True) -> Unit:
    unit = with_dormant(file.read(), file.flags)
    return with_launchers(unit, file.workspace, file.flags) if with_sites else unit


async def _build(compiler: Compiler, subject: Subject) -> None:
    source = source_of(subject)
    is_shared = subject.unit.language is not Language.RVV and not subject.kernel.template_params
    await compiler.compile(replace(source, entries=()) if is_shared else source)  # so that a file compiles once


def _apply_techniques(record: Record, context: Context) -> Subject | None:
    """Notes which apply, and gives what the first schedule among them wrote."""
    record.techniques, scheduled = [], None
    reasons = Counter[str]()
    for technique in (each for each in techniques().values() if each.suits(context.device)):
        try:
            variant = _first_variant(context, technique.name)
        except DeclinedError as refusal:
            reasons.update([str(refusal)] if technique.stage is Stage.SCHEDULE else [])
            continue
        record.techniques.append(technique.name)
        scheduled = scheduled or (variant if technique.stage is Stage.SCHEDULE else None)
    record.no_schedule = "" if scheduled else reasons.most_common(1)[0][0]
    return scheduled


def _first_variant(context: Context, name: str) -> Subject:
    refusal = DeclinedError("it has no setting to try")
    for params in techniques()[name].space(context)[:_SETTINGS_TRIED]:
        try:
            return realise(context, [Step(name, tuple(sorted(params.items())))]).subject
        except DeclinedError as error:
            refusal = error
    raise refusal
