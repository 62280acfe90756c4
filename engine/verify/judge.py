"""Decides whether a candidate is the same function as the original, and how much faster."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Self

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.counting import Counting
from modelblaster.engine.verify.drift import Drift
from modelblaster.engine.verify.estimator import Estimator
from modelblaster.engine.verify.examiner import Examiner, Fault, fault_of
from modelblaster.engine.verify.flaws import flaw_in_text
from modelblaster.engine.verify.glance import glance
from modelblaster.engine.verify.ground import Ground, survey
from modelblaster.engine.verify.hearing import Hearing
from modelblaster.engine.verify.legality import Legality, refusal
from modelblaster.engine.verify.oracle import Expected, Oracle
from modelblaster.engine.verify.rebuilding import MOST_BUILDS, in_other_builds
from modelblaster.engine.verify.results import (
    Baseline,
    Comparison,
    Confirmation,
    Failure,
    Screening,
    UnverifiableError,
    Verdict,
)
from modelblaster.engine.verify.rig import rigged
from modelblaster.engine.verify.sanitizing import Inspector
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.verify.timing import quick_seconds
from modelblaster.engine.verify.tolerance import Tolerance
from modelblaster.engine.verify.tour import Tour
from modelblaster.engine.verify.unbuilt import not_built
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.client import TIMEOUT, Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import CYCLE, Device
from modelblaster.targets.errors import BuildError, KernelError
from modelblaster.targets.sanitizers import sanitizers_for

_NEW_LEADER = 1.25  # a smaller gain seldom moves the bottleneck, so it earns no counters
RELAXED = "relaxed precision: results may be only as accurate as half precision or TF32 makes them"


class Judge:
    """Use it as an async context manager. `prepare` may run beside anything; the other methods take turns.

    The original runs in one worker and screened candidates in another. Each confirmation gets a fresh one.
    """

    def __init__(
        self,
        original: Subject,
        device: Device,
        *,
        seed: int,
        precision: Precision = Precision.STRICT,
        counter_seconds: float = 0.0,
    ) -> None:
        """Up to `counter_seconds` may go on hardware counters, which then join the compiler's reports."""
        self._original = affordable(original, device)
        self._device, self._seed, self._precision = device, seed, precision
        self._rng = random.Random(seed)
        self._compiler = Compiler(device)
        self._legality = Legality(self._compiler)
        self._reference, self._screener = Worker(device), Worker(device)
        self._spare = Worker(device)  # for the next confirmation; it has seen nothing but the original
        self._stack = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._grounds: list[Ground] = []
        self._baseline: Baseline | None = None
        self._estimator: Estimator | None = None  # once the original is known, if the device is a model
        self._confirm_seconds = 0.0
        self._counting = Counting(device, counter_seconds)
        self.warnings = self._counting.warnings
        self._drift = Drift(device, self.warnings)
        self.parallelism = self._compiler.parallelism

    async def __aenter__(self) -> Self:
        self._stack.push_async_callback(self._screener.close)
        self._stack.push_async_callback(lambda: self._spare.close())
        await self._stack.enter_async_context(self._compiler)
        await self._stack.enter_async_context(self._reference)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def baseline(self) -> Baseline:
        """Raises `UnverifiableError` or `NeedsInputError` if nothing can be checked against the original."""
        async with self._turn:
            if self._baseline is None:
                self._baseline = await self._meet_original()
            return self._baseline

    async def prepare(self, candidate: Subject) -> None:
        """Compiles ahead, and starts an estimate. An error is kept for `screen` or `confirm` to report."""
        with suppress(BuildError):
            program = await self._legality.build(candidate)
            if self._estimator and not flaw_in_text(self._original, candidate):
                self._estimator.start(Build(candidate, program, self._original), self._workload_timeout())

    async def screen(self, candidate: Subject, best: float | None = None) -> Screening:
        """A few small trials and a short timing, which is cut shorter if it will not beat `best` seconds."""
        baseline = await self.baseline()
        if flaw := flaw_in_text(self._original, candidate):
            return Screening(Failure.WRONG, flaw)
        async with self._turn:
            try:
                build = await self._beside(self._admit(candidate), self._warm_spare)
            except KernelError as error:
                return refusal(error)
            outcome = await self._screen(build, best or baseline.seconds)
            if not isinstance(outcome, Fault):
                with suppress(KernelError):
                    await self._screener.unload(build.program)
                if outcome * _NEW_LEADER < (best or baseline.seconds):
                    await self._count(build, outcome)
                return Screening(None, "", outcome, baseline.seconds / max(outcome, 1e-9), self._report(build))
            if outcome.strays:  # what else it overwrote must not be held against the next candidate
                await self._screener.close()
            return Screening(outcome.failure, outcome.reason, report=self._report(build))

    async def confirm(self, candidate: Subject, deadline: float | None = None, *, timed: bool = True) -> Confirmation:
        """Every check, then paired timing. If `deadline` (of `time.monotonic`) comes first, the verdict is unknown."""
        try:
            async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                await self.baseline()
                async with self._turn:
                    started = time.monotonic()
                    confirmation = await self._confirm(candidate, deadline or math.inf, timed)
                    if confirmation.verdict is Verdict.SAME:
                        confirmation = await in_other_builds(
                            confirmation, self._original, candidate, self._device.kind, self._confirm_apart
                        )
        except TimeoutError:
            return Confirmation(Verdict.UNKNOWN, "time ran out before the checks were done: allow a larger budget")
        if confirmation.comparison is not None:
            self._confirm_seconds = time.monotonic() - started
        if confirmation.verdict is Verdict.SAME and self._precision is Precision.RELAXED:
            return replace(confirmation, assumptions=(*confirmation.assumptions, RELAXED))
        return confirmation

    def confirm_seconds(self) -> float:
        """An estimate, on the generous side, once the baseline is known."""
        return 1.25 * self._confirm_seconds

    async def _confirm_apart(self, original: Subject, candidate: Subject) -> Confirmation:
        async with Judge(original, self._device, seed=self._seed, precision=self._precision) as judge:
            return await judge.confirm(candidate, timed=False)

    async def _meet_original(self) -> Baseline:
        started = time.monotonic()
        try:
            program = await self._reference.load(await self._compiler.build(source_of(self._original)))
        except KernelError as error:
            raise not_built(self._original, str(error)) from None
        build = Build(self._original, program, self._original)
        oracle = Oracle(self._reference, build, self._compiler)
        self._inspectors = [Inspector(self._device, each, build) for each in sanitizers_for(self._device)]
        self._examiner = Examiner(oracle, Tolerance(oracle, self._precision), self._inspectors)
        self._examiner.note_wait(time.monotonic() - started)
        self._tour = Tour(self._examiner)
        self._grounds = []
        for index in range(len(self._original.cases)):
            battery = Battery(self._original, index, self._device, self._seed, self._precision)
            try:
                self._grounds.append(ground := await survey(oracle, battery, index))
            except UnverifiableError as error:
                raise UnverifiableError(f"{error}{await self._tour.advice(battery.workload())}") from None
            self._examiner.clean += ground.sanitized[:2]
        seconds = await (self._estimate_original if self._device.estimated else self._time_original)(build)
        # The baseline starts a worker, compiles and moves the workload once; a confirmation does each a few times.
        self._confirm_seconds = 1.5 + 1.5 * (time.monotonic() - started) + 6 * seconds
        self._confirm_seconds *= 1 + min(len(self._original.other_builds), MOST_BUILDS)
        self._legality.calibrate(self._original, program)
        await self._count(build, seconds)
        return Baseline(seconds, self._report(build))

    async def _count(self, build: Build, seconds: float) -> None:
        longest = max(self._grounds, key=lambda ground: ground.expected.seconds)
        await self._counting.read(build, longest.workload, seconds)

    def _report(self, build: Build) -> dict[str, float]:
        executed = self._estimator.shares(build) if self._estimator else self._counting.known(build)
        return {**build.program.reports.get(build.program.source.entries[0], {}), **executed}

    async def _time_original(self, build: Build) -> float:
        seconds = 0.0
        for ground, case in zip(self._grounds, self._original.cases, strict=True):
            try:
                async with rigged(self._reference, ground.workload) as rig:
                    seconds += case.weight * await quick_seconds(rig, build, TIMEOUT, None)
            except KernelError as error:
                raise UnverifiableError(f"the original fails now and then ({error}), {ground.workload}") from None
        return seconds

    async def _estimate_original(self, build: Build) -> float:
        self._estimator = Estimator(self._device, [ground.workload for ground in self._grounds], self.parallelism)
        self._stack.push_async_callback(self._estimator.aclose)
        try:
            return await self._estimator.cycles(build) * CYCLE
        except KernelError as error:
            raise UnverifiableError(f"the original's cycles cannot be estimated: {error}") from None

    def _workload_timeout(self) -> float:
        return max(self._examiner.timeout(ground.expected) for ground in self._grounds)

    async def _compared(self, build: Build) -> Comparison | Fault:
        """By the model."""
        assert self._estimator
        timeout = self._workload_timeout()
        try:
            return await self._estimator.compare(self._examiner.oracle.build, build, timeout)
        except KernelError as error:
            return fault_of(error, self._grounds[0].workload, timeout)

    async def _admit(self, candidate: Subject) -> Build:
        await self._legality.build(candidate)
        try:
            build = await self._build(candidate, self._screener)
        except BuildError as error:  # some runtimes compile only as they load
            await self._legality.learn(candidate, error)
            raise
        self._legality.check(candidate, build.program)
        return build

    async def _build(self, candidate: Subject, worker: Worker) -> Build:
        program = await self._compiler.build(source_of(candidate))
        started = time.monotonic()
        program = await worker.load(program)
        self._examiner.note_wait(max(time.monotonic() - started, self._compiler.slowest))
        return Build(candidate, program, self._original)

    async def _beside(
        self, building: Coroutine[None, None, Build], chore: Callable[[asyncio.Task[Build]], Awaitable[None]]
    ) -> Build:
        """Compiling takes one core, so something else gets done meanwhile."""
        task = asyncio.create_task(building)
        try:
            await chore(task)
            return await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _warm_spare(self, _: object) -> None:
        with suppress(KernelError):
            await self._spare.load(self._examiner.oracle.build.program)

    async def _work_ahead(self, building: asyncio.Task[Build]) -> None:
        for trial in (trial for ground in self._grounds for trial in ground.full):
            if not building.done():
                await self._examiner.oracle.expected(trial)

    async def _screen(self, build: Build, best: float) -> float | Fault:
        examiner = self._examiner
        for trial in (trial for ground in self._grounds for trial in ground.quick if not trial.assumption):
            if isinstance(expected := await examiner.oracle.expected(trial), Expected):
                fault = await self._tour.examine(self._screener, build, trial, expected, brief=True)
                if fault and not await examiner.is_excused(trial):
                    return fault
        if self._estimator:
            compared = await self._compared(build)
            return compared if isinstance(compared, Fault) else compared.after
        assert self._baseline
        pace = await self._drift.pace(self._baseline.seconds, lambda: self._time_original(examiner.oracle.build))
        total = 0.0
        for ground, case in zip(self._grounds, self._original.cases, strict=True):
            to_beat = (best * pace - total) / case.weight if case.weight else 0.0
            outcome = await glance(examiner, self._screener, build, ground, to_beat, self._rng)
            if isinstance(outcome, Fault):
                return outcome
            total += case.weight * outcome
        return total / pace

    async def _confirm(self, candidate: Subject, deadline: float, timed: bool) -> Confirmation:
        if flaw := flaw_in_text(self._original, candidate):
            return Confirmation(Verdict.DIFFERS, flaw, Failure.WRONG)
        worker, self._spare = self._spare, Worker(self._device)
        async with worker:
            try:
                build = await self._beside(self._build(candidate, worker), self._work_ahead)
            except KernelError as error:
                return Confirmation(Verdict.UNKNOWN, f"it does not compile: {error}", Failure.COMPILE_ERROR)
            hearing = Hearing(self._tour, self._grounds, worker, build, deadline - self._confirm_seconds * 0.6)
            if self._estimator and timed:
                self._estimator.start(build, self._workload_timeout())
            confirmation = await hearing.decide(self._inspectors, deadline if timed else None)
        if not (self._estimator and timed and confirmation.verdict is Verdict.SAME):
            return await self._drift.noted(confirmation)
        if isinstance(compared := await self._compared(build), Fault):
            return Confirmation(Verdict.UNKNOWN, f"its cycles cannot be estimated: {compared.reason}", compared.failure)
        return replace(confirmation, comparison=compared)
