"""Why a candidate cannot run on a device, found without running it."""

import math
from collections.abc import Iterator

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.verify.binding import is_local
from modelblaster.engine.verify.results import Failure, Screening
from modelblaster.engine.verify.sources import entries_of, source_of
from modelblaster.engine.workload.case import Case, Subject
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.compiler_log import errors_in
from modelblaster.targets.device import Device
from modelblaster.targets.errors import BuildError, KernelError
from modelblaster.targets.facts.rules import Rule, forget, learn_from_failure, rules_for
from modelblaster.targets.facts.usage import Usage
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Program, Report, Source


class IllegalError(BuildError):
    """A rule or a limit of the device forbids it. The message is the whole reason."""


def refusal(error: KernelError) -> Screening:
    log = error.log if isinstance(error, BuildError) else ""
    if isinstance(error, IllegalError):
        return Screening(Failure.ILLEGAL, str(error), log=log)
    return Screening(Failure.COMPILE_ERROR, f"it does not compile: {error}", log="\n".join(errors_in(log)))


class Legality:
    """It forbids nothing until it is calibrated."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._device = compiler, compiler.device
        self._rules: list[Rule] = []
        self._trusts_limits = False
        self._failed: set[str] = set()

    def calibrate(self, original: Subject, program: Program) -> None:
        """The original has run, so whatever would forbid it is wrong, and is set aside."""
        self._rules = rules_for(self._device)
        self._disprove(program.source)
        self._trusts_limits = not any(_excesses(original, self._device, program))

    async def build(self, candidate: Subject) -> Program:
        """Raises `IllegalError` in place of compiling what cannot work, and learns from a build that fails."""
        source = source_of(candidate)
        usage = Usage(source)
        # A rule that has lapsed lets a candidate through, whose build then renews or disproves it.
        rules = [each for each in self._rules if each.is_in_force and source.key not in self._failed]
        if broken := sorted({(line, str(rule)) for rule in rules if (line := rule.broken_at(usage))}):
            errors = [f"line {line}: {rule}" for line, rule in broken]
            raise IllegalError(f"it cannot compile: {errors[0]}", "\n".join(errors))
        self.check(candidate, None)
        try:
            return await self._compiler.build(source)
        except BuildError as error:
            await self.learn(candidate, error)
            raise

    async def learn(self, candidate: Subject, error: BuildError) -> None:
        if (source := source_of(candidate)).key not in self._failed:
            self._failed.add(source.key)
            self._rules += await learn_from_failure(self._compiler, source, error.log)

    def check(self, candidate: Subject, program: Program | None) -> None:
        """Only a compiled program tells its registers, and the local memory that the compiler did not remove."""
        if program:
            self._disprove(program.source)
        if self._trusts_limits and (excess := next(_excesses(candidate, self._device, program), None)):
            raise IllegalError(f"it cannot be launched: {excess}")

    def _disprove(self, compiled: Source) -> None:
        usage = Usage(compiled)
        if disproved := [each for each in self._rules if each.broken_at(usage)]:
            forget(self._device, disproved)
            self._rules = [each for each in self._rules if each not in disproved]


def _excesses(subject: Subject, device: Device, program: Program | None) -> Iterator[str]:
    if device.language is not Language.RVV:
        for case in subject.cases:
            entry = program and program.source.entries[entries_of(subject).index(case.entry)]
            report = program.reports.get(entry, {}) if program and entry else {}
            yield from _too_many_threads(case, device, report)
            yield from _too_much_memory(subject, case, device, report)


def _too_many_threads(case: Case, device: Device, report: Report) -> Iterator[str]:
    threads = math.prod(int(try_evaluate(each, case.scalars) or 0) for each in case.launch.block or ())
    has = f"its blocks have {threads} threads"
    if device.language is Language.OPENCL:
        has = f"its work-groups have {threads} work-items"
    if threads > device.max_block:
        yield f"{has}, and the driver reports a limit of {device.max_block}"
    elif threads > (most := int(report.get("max_block") or threads)):
        cause = f", which takes {report['registers']:.0f} registers a thread" if "registers" in report else ""
        yield f"{has}, and the compiler reports a limit of {most} for this kernel{cause}"


def _too_much_memory(subject: Subject, case: Case, device: Device, report: Report) -> Iterator[str]:
    needed = int(report.get("local_bytes", 0))
    if case.launch.shared is not None:
        needed += int(try_evaluate(case.launch.shared, case.scalars) or 0)
    for param in (each for each in case.params or subject.kernel.params if is_local(each) and each.id in case.buffers):
        needed += int(try_evaluate(case.buffers[param.id].elements, case.scalars) or 0) * param.type.stored_bytes
    kind, most = "local", device.local_memory
    if device.language is Language.CUDA:
        kind, most = "shared", device.dynamic_local_memory
    if needed > most > 0:
        yield f"it needs {needed:,} bytes of {kind} memory, and the driver reports a limit of {most:,}"
