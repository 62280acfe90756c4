"""The full check of one candidate, from the smallest trial to the paired timing."""

import asyncio
import random
import time
from collections.abc import Sequence

from modelblaster.engine.verify import interval
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.constants import new_constants
from modelblaster.engine.verify.examiner import Fault, fault_of
from modelblaster.engine.verify.grid import grid_limits
from modelblaster.engine.verify.ground import Ground
from modelblaster.engine.verify.oracle import Expected
from modelblaster.engine.verify.replaying import ONLY_AS_CAPTURED, REAL_DATA, as_borrowed
from modelblaster.engine.verify.results import Confirmation, Failure, Verdict
from modelblaster.engine.verify.rig import rigged
from modelblaster.engine.verify.sanitizing import Inspection, Inspector
from modelblaster.engine.verify.state import untried_state
from modelblaster.engine.verify.timing import Pair, Race, timed
from modelblaster.engine.verify.tour import Tour
from modelblaster.engine.verify.trial import Trial
from modelblaster.engine.workload.case import Origin
from modelblaster.targets.client import Worker
from modelblaster.targets.errors import KernelError

IDLE = "a kernel that does nothing would pass: the original's effect is within its rounding error"


class Hearing:
    def __init__(
        self, tour: Tour, grounds: Sequence[Ground], worker: Worker, candidate: Build, hurry_from: float
    ) -> None:
        """After the time `hurry_from`, optional trials are left out."""
        self._tour, self._examiner, self._oracle, self._grounds = tour, tour.examiner, tour.examiner.oracle, grounds
        self._worker, self._candidate, self._hurry_from = worker, candidate, hurry_from
        self._rng = random.Random()  # which launch is checked, and where, is not for a seed to give away
        self._left_out = 0
        self._passed: list[Trial] = []
        self._skipped = 0
        self._assumptions: list[str] = []
        self._checks: list[str] = []

    async def decide(self, inspectors: Sequence[Inspector], finish_by: float | None) -> Confirmation:
        """Without `finish_by`, nothing is timed."""
        await self._tour.meet_original(self._grounds[0].quick)
        fault = await self._small_trials(inspectors)
        fault = fault or await self._try([trial for ground in self._grounds for trial in ground.big])
        if not fault and not await self._notices_idleness():
            return Confirmation(Verdict.UNKNOWN, IDLE)
        pairs: list[list[Pair]] = []
        while not fault and (left := len(self._grounds) - len(pairs)):
            now = time.monotonic()
            outcome = await self._workload(self._grounds[len(pairs)], finish_by and now + (finish_by - now) / left)
            if isinstance(outcome, Fault):
                fault = outcome
            else:
                weight = self._oracle.build.subject.cases[len(pairs)].weight
                pairs.append([(weight * before, weight * after) for before, after in outcome])
        if fault:
            doubt = self._tour.doubt()
            return Confirmation(Verdict.DIFFERS, fault.reason + (doubt and f"; that assumes {doubt}"), fault.failure)
        self._assumptions += self._tour.assumptions(self._candidate)
        self._assumptions += untried_state(self._oracle.build.subject) + untried_state(self._candidate.subject)
        totals = [(sum(a for a, _ in each), sum(b for _, b in each)) for each in zip(*pairs, strict=False)]
        self._assumptions += grid_limits(self._oracle.build.subject, self._candidate.subject)
        self._assumptions += as_borrowed([name for ground in self._grounds for name in ground.battery.borrowed])
        self._assumptions += [ONLY_AS_CAPTURED] * all(trial.is_captured for trial in self._passed)
        return Confirmation(
            Verdict.SAME,
            comparison=interval.compare(totals) if totals else None,
            checks=self._summary(len(totals)),
            assumptions=tuple(dict.fromkeys(self._assumptions)),
            tried=tuple(trial.scalars for trial in self._passed),
        )

    async def _small_trials(self, inspectors: Sequence[Inspector]) -> Fault | None:
        if fault := await self._try([trial for ground in self._grounds for trial in ground.quick[:1]]):
            return fault
        constants = new_constants(self._oracle.build.subject, self._candidate.subject)
        batteries = [ground.battery for ground in self._grounds if not ground.repeats]
        aimed = [trial for battery in batteries for trial in battery.aimed_at(constants)]
        tiny = [trial for ground in self._grounds for trial in ground.sanitized]
        tiny += [trial for battery in batteries for trial in battery.sanitized_past(constants)]
        sound = [trial for trial in tiny if isinstance(await self._oracle.expected(trial), Expected)]
        inspections = [asyncio.create_task(each.inspect(self._candidate, sound)) for each in inspectors if sound]
        try:
            trials = [trial for ground in self._grounds for trial in (*ground.quick[1:], *ground.full, *ground.stale)]
            fault = await self._try(sorted([*trials, *aimed], key=_plainest_first))
            results: list[Inspection] = [] if fault else await asyncio.gather(*inspections)
        finally:
            for inspection in inspections:
                inspection.cancel()
            await asyncio.gather(*inspections, return_exceptions=True)
        self._checks += [result.check for result in results]
        return fault or next((Fault(Failure.WRONG, each.finding) for each in results if each.finding), None)

    async def _try(self, trials: Sequence[Trial]) -> Fault | None:
        for trial in trials:
            if trial.assumption in self._assumptions or self._is_beside_the_point(trial):
                continue
            if trial.optional and time.monotonic() > self._hurry_from:
                self._left_out += 1
                continue
            expected = await self._oracle.expected(trial)
            if not isinstance(expected, Expected):
                self._skipped += 1
            elif not (fault := await self._tour.examine(self._worker, self._candidate, trial, expected)):
                self._passed.append(trial)
            elif trial.assumption:
                self._assumptions.append(trial.assumption)
            elif await self._examiner.is_excused(trial):
                self._skipped += 1
            else:
                return fault
        return None

    def _is_beside_the_point(self, trial: Trial) -> bool:
        """Varying a guessed launch says nothing of a candidate that states its own."""
        old, new = (build.subject.cases[trial.case] for build in (self._oracle.build, self._candidate))
        varied = trial.block is not None or trial.coverage != 1
        return varied and old.launch_origin is Origin.GUESS and new.launch_origin is not Origin.GUESS

    async def _workload(self, ground: Ground, finish_by: float | None) -> list[Pair] | Fault:
        trial, expected, original = ground.workload, ground.expected, self._oracle.build
        timeout = self._examiner.timeout(expected)
        if self._tour.machines.others and (fault := await self._try([trial])):
            return fault
        if self._worker.device.estimated:
            return []
        try:
            async with rigged(self._worker, trial) as rig:
                await timed(rig, self._candidate, timeout)
                started = time.monotonic()
                if fault := await self._examiner.compare(rig, expected):
                    return fault
                closing = time.monotonic() - started + 0.2  # the last launch is compared too, and the worker ended
                self._passed.append(trial)
                if finish_by is None:
                    return []
                digests = {array.name: await rig.digest(array) for array in trial.arrays}
                await timed(rig, original, timeout)
                race = Race(self._examiner, rig, expected, self._rng)
                pairs = await race.run(original, self._candidate, finish_by - closing, 1 / len(self._grounds))
                return pairs if isinstance(pairs, Fault) else await race.last_launch(self._candidate, digests) or pairs
        except KernelError as error:
            return fault_of(error, trial, timeout)

    async def _notices_idleness(self) -> bool:
        """For every case. Ordinary values come first, since they show it at once."""
        for index, ground in enumerate(self._grounds):
            trials = [trial for trial in self._passed if trial.case == index and not trial.assumption]
            for trial in (*sorted(trials, key=lambda each: (bool(each.remarks), each.elements < 100)), ground.workload):
                expected = await self._oracle.expected(trial)
                if isinstance(expected, Expected) and await self._examiner.notices_idleness(trial, expected):
                    break
            else:
                if not ground.repeats:
                    return False
        return True

    def _summary(self, pairs: int) -> tuple[str, ...]:
        passed = self._passed
        scalars = len({(trial.case, *trial.scalars.values()) for trial in passed})
        skipped = f" ({self._skipped} more skipped: the original is undefined there)" if self._skipped else ""
        checks = [
            f"every element and guard band, in {len(passed)} trials at {scalars} sizes and scalars{skipped}",
            *self._tour.machines.summary(),
            f"the workload's own size, {max(ground.workload.elements for ground in self._grounds):,} elements",
            self._examiner.standard,
        ]
        if self._left_out:
            checks.insert(1, f"{self._left_out} further trials of the same kinds were left out for lack of time")
        if any(REAL_DATA in trial.remarks for trial in passed):
            checks.append(REAL_DATA)
        if any(trial.block for trial in passed):
            checks.append("several work-group sizes")
        if any(array.misaligned for trial in passed for array in trial.arrays):
            checks.append("misaligned pointers")
        timing = [f"{pairs} alternating timed pairs on fresh inputs, with their results compared"] if pairs else []
        return (*checks, *self._checks, *timing)


def _plainest_first(trial: Trial) -> tuple[bool, bool, bool, bool, int]:
    """The first failure is the one reported, so it should be one that a person can follow."""
    return trial.optional, trial.assumption is not None, trial.elements > 5000, bool(trial.remarks), trial.elements
