"""Tunes all of a model's kernels at once. In a heat each takes its next forecast design, and one profile times them.

That costs a compilation a kernel, where an episode costs many seconds. It checks nothing: `Vetter` does.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence

from modelblaster.engine.episode.results import Options
from modelblaster.engine.model.loop.assistants import Assistants
from modelblaster.engine.model.loop.budget import WARM
from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError
from modelblaster.engine.model.loop.costs import operations_of
from modelblaster.engine.model.loop.culprits import first_culprit, named_in
from modelblaster.engine.model.loop.errands import Scouted, Scouting
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.results import Tuning, Version
from modelblaster.engine.model.loop.slots import MARGIN, Slot
from modelblaster.engine.model.loop.workbench import Workbench
from modelblaster.engine.model.program import Launch
from modelblaster.targets.device import DeviceKind

FADING = 0.7  # of the hope for a kernel, with each heat, and again with each that gained nothing
PATIENCE = 3  # heats without a gain
LEAST_HOPE = 0.002  # of the model's time
TAIL = 5  # a kernel sits a heat out if another has this many times its hope, for each core
CLEAR_LEAD = 1.5  # over a draft's estimate, at which the draft is not worth timing
BRIEF = 0.05  # seconds; on a CPU such a model is profiled twice, as other programs can spoil all of one profile
MOST_FAULTS = 3  # in one heat, after which all its new versions are given up


class Heats:
    def __init__(self, kernels: Kernels, bench: Workbench, assistants: Assistants, options: Options) -> None:
        self.kernels, self.bench, self.assistants, self.options = kernels, bench, assistants, options
        self.budget = bench.budget
        self._alone = 0.0  # seconds that the latest would have taken with one kernel

    def cost(self, count: int) -> float:
        """The seconds of a heat for that many kernels. Some of the work is done side by side, and some only once."""
        return self._alone * math.sqrt(count)

    def affordable(self, names: list[str]) -> list[str]:
        return [name for count, name in enumerate(names, start=1) if self.cost(count) < self.budget.spare]

    def hopes(self, lowered: Lowered) -> dict[str, float]:
        """The seconds that another heat may save, for each kernel that is worth one; the most first."""
        hopes, least = {}, LEAST_HOPE * self.kernels.total(lowered)
        for name in lowered.launches:
            slot = self.kernels.slot(lowered, name)
            hope = self.kernels.slack(lowered, name) * FADING ** (slot.heats + slot.fruitless)
            if hope > least and self.can_improve(slot):
                hopes[name] = hope
        least = max(hopes.values(), default=0.0) / (TAIL * self.assistants.size)
        ranked = sorted((name for name in hopes if hopes[name] > least), key=lambda name: -hopes[name])
        return {name: hopes[name] for name in ranked[: 3 * self.assistants.size]}

    def can_improve(self, slot: Slot) -> bool:
        is_spent = (
            self.options.max_evals is not None and 2 * slot.tries >= self.options.max_evals
        )  # half are an episode's
        is_settled = slot.is_exhausted or slot.fruitless >= PATIENCE or slot.best.tuning is Tuning.EPISODE
        return slot.waiting[:1] == [slot.draft] or (not is_spent and (bool(slot.waiting) or not is_settled))

    def fresh(self, lowered: Lowered) -> list[str]:
        """The kernels that have had no heat, the heaviest first."""
        slots = {name: self.kernels.slot(lowered, name) for name in lowered.launches}
        names = (name for name, slot in slots.items() if not slot.heats and self.can_improve(slot))
        return sorted(names, key=lambda name: -self.kernels.floor(lowered, name))

    async def run(self, lowered: Lowered, names: Sequence[str]) -> None:
        """Afterwards every step has a time. Raises `RefusedError` if the plan does not run, whatever its kernels."""
        started, is_first = time.monotonic(), not self.budget.took["profile"]
        await self.scout(lowered, names)
        await self.time(lowered, names)
        if names:
            self._alone = (time.monotonic() - started) / math.sqrt(len(names)) * (WARM if is_first else 1)

    async def scout(self, lowered: Lowered, names: Iterable[str]) -> None:
        """Those that come last get nothing, if time is short."""
        deadline = time.monotonic() + max((self.budget.spare - WARM * self.budget.took["profile"]) / 2, 0.1)
        slots = [slot for name in names if not (slot := self.kernels.slot(lowered, name)).waiting]
        started = time.monotonic()
        await asyncio.gather(*(self._scout(lowered, slot, deadline) for slot in slots if self.can_improve(slot)))
        if slots:
            note(f"scouting {len(slots)} kernels took {time.monotonic() - started:.2f} s")

    async def time(self, lowered: Lowered, names: Iterable[str]) -> None:
        slots = {name: self.kernels.slot(lowered, name) for name in names}
        entrants = {name: slot.waiting.pop(0) for name, slot in slots.items() if slot.waiting}
        before = {name: slots[name].seconds(lowered.launches[name]) for name in entrants}
        if entrants or not self.kernels.is_timed(lowered):
            await self._profile(lowered, dict(entrants))
        for name, version in entrants.items():
            slot, launches = slots[name], lowered.launches[name]
            slot.choose(launches)
            seconds, last = slot.seconds(launches, version), before[name]
            slot.heats += 1
            slot.fruitless = 0 if seconds and (last is None or seconds * MARGIN < last) else slot.fruitless + 1
            if slot.draft not in (*slot.times, *slot.waiting) and _draft_may_win(slot, launches):
                slot.waiting.append(slot.draft)
            floor = self.kernels.floor(lowered, name)
            note(f"  {name}: {(seconds or 0) * 1e6:.1f} us (limit {floor * 1e6:.1f}) by {version.label}")

    async def _scout(self, lowered: Lowered, slot: Slot, deadline: float) -> None:
        costs, launches = self.kernels.costs, lowered.launches[slot.kernel.name]
        heaviest = max(launches, key=lambda each: costs.floor(each, lowered))
        about = slot.draft.text, dict(heaviest.sizes), operations_of(heaviest, lowered), costs.device, costs.limits
        count = 2 if slot.heats else 1
        async with self.assistants.turn():
            if time.monotonic() > deadline:
                slot.fruitless += 1
                return
            speedups, hint = slot.speedups(launches), self.kernels.hint(slot)
            errand = Scouting(*about, self.options.precision, speedups, hint, count)
            try:
                found: Scouted = await self.assistants.ask(errand)
            except RefusedError as error:
                slot.give_up()
                slot.reason = str(error)
                return
        slot.draft_seconds = found.draft_seconds
        slot.waiting += [each for each in found.versions if each not in (*slot.times, *slot.failed)]
        slot.is_exhausted = not slot.waiting

    async def _profile(self, lowered: Lowered, entrants: dict[str, Version]) -> None:
        async def fails(names: Sequence[str]) -> bool:
            return bool(await self._fault(self.kernels.best(lowered).with_versions({n: entrants[n] for n in names})))

        faults = 0
        while fault := await self._fault(self.kernels.best(lowered).with_versions(entrants)):
            suspects = [name for name, version in entrants.items() if version.steps]
            if (faults := faults + 1) <= MOST_FAULTS:
                culprit = named_in(fault, suspects) or await first_culprit(suspects, fails)
                suspects = [culprit] if culprit else []
            if not suspects:
                raise RefusedError(fault)
            for name in suspects:
                self.kernels.slot(lowered, name).ban(entrants.pop(name), fault, lowered.launches[name])

    async def _fault(self, build: Build) -> str | None:
        try:
            self.kernels.note(build, profile := await self.bench.profile(build))
            if self.bench.device.kind is DeviceKind.CPU and not self.bench.device.estimated and sum(profile) < BRIEF:
                self.kernels.note(build, await self.bench.profile(build, is_repeat=True))
        except RefusedError as error:
            return str(error)
        return None


def _draft_may_win(slot: Slot, launches: Sequence[Launch]) -> bool:
    slowest = max(slot.seconds([each]) or 0.0 for each in launches)
    return 0 < slot.draft_seconds < CLEAR_LEAD * slowest
