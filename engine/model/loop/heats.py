"""Tunes all of a model's kernels at once. In a heat each takes its next designs, and one profile times them all.

That costs a compilation a design, where an episode costs many seconds. It checks nothing: `Vetter` does.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping, Sequence

from modelblaster.engine.episode.results import Options
from modelblaster.engine.model.loop.assistants import Assistants
from modelblaster.engine.model.loop.budget import WARM
from modelblaster.engine.model.loop.builds import Build, Entrant, Lowered, RefusedError
from modelblaster.engine.model.loop.costs import operations_of
from modelblaster.engine.model.loop.culprits import first_culprit, named_in
from modelblaster.engine.model.loop.errands import Scouted, Scouting
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.results import Tuning
from modelblaster.engine.model.loop.slots import MARGIN, Slot
from modelblaster.engine.model.loop.workbench import Workbench
from modelblaster.engine.model.program import Launch
from modelblaster.targets.device import DeviceKind

FADING = 0.7  # of the hope for a kernel, with each heat, and again with each that gained nothing
LEAST_HOPE = 0.002  # of the model's time
TAIL = 5  # a kernel sits a heat out if another has this many times its hope, for each core
WIDEST = 8  # designs of one kernel in a heat on a GPU, where compilers run side by side and the device is quick
CLEAR_LEAD = 1.5  # over a draft's estimate, at which the draft is not worth timing
BRIEF = 0.05  # seconds; on a CPU such a model is profiled twice, as other programs can spoil all of one profile
MOST_FAULTS = 3  # in one heat, after which all its new versions are given up


class Heats:
    def __init__(self, kernels: Kernels, bench: Workbench, assistants: Assistants, options: Options) -> None:
        self.kernels, self.bench, self.assistants, self.options = kernels, bench, assistants, options
        self.budget = bench.budget
        self.widest = min(WIDEST, assistants.size) if bench.device.kind is DeviceKind.GPU else 1
        self._patience = 2 if self.widest > 2 else 3  # heats without a gain
        self._alone = 0.0  # seconds that the latest would have taken with one kernel

    def cost(self, count: int) -> float:
        """The seconds of a heat for that many kernels. Some of the work is done side by side, and some only once."""
        return self._alone * self._scale(count)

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
        return {name: hopes[name] for name in ranked[: 2 * self.assistants.size]}

    def can_improve(self, slot: Slot) -> bool:
        return slot.draft in slot.waiting or (self._room(slot) > 0 and (bool(slot.waiting) or self._is_open(slot)))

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
            self._alone = (time.monotonic() - started) / self._scale(len(names)) * (WARM if is_first else 1)

    async def scout(self, lowered: Lowered, names: Sequence[str]) -> None:
        """Those that come last get nothing, if time is short."""
        started = time.monotonic()
        deadline = started + max((self.budget.spare - WARM * self.budget.took["profile"]) / 2, 0.1)
        errands = [
            each for name, width in self._widths(lowered, names).items() for each in self._errands(lowered, name, width)
        ]
        await asyncio.gather(*(self._ask(slot, errand, deadline) for slot, errand in errands))
        if errands:
            note(f"{len(errands)} scouts took {time.monotonic() - started:.2f} s")

    async def time(self, lowered: Lowered, names: Iterable[str]) -> None:
        slots = {name: slot for name in names if (slot := self.kernels.slot(lowered, name)).waiting}
        before = {name: slot.seconds(lowered.launches[name]) for name, slot in slots.items()}
        width = self.widest + 2 * (self.widest > 1)  # with room for the draft
        entrants = [Entrant(name, each) for name, slot in slots.items() for each in slot.waiting[:width]]
        for slot in slots.values():
            del slot.waiting[:width]
        if entrants or not self.kernels.is_timed(lowered):
            await self._profile(lowered, list(entrants))
        for name, version in entrants:
            seconds, floor = slots[name].seconds(lowered.launches[name], version), self.kernels.floor(lowered, name)
            note(f"  {name}: {(seconds or 0) * 1e6:.1f} us (limit {floor * 1e6:.1f}) by {version.label}")
        for name, slot in slots.items():
            slot.choose(launches := lowered.launches[name])
            seconds, last = slot.seconds(launches), before[name]
            slot.heats += 1
            slot.fruitless = 0 if seconds and (last is None or seconds * MARGIN < last) else slot.fruitless + 1
            if slot.draft not in (*slot.times, *slot.waiting) and _draft_may_win(slot, launches):
                slot.waiting.append(slot.draft)

    def _scale(self, count: int) -> float:
        return math.pow(count, 0.5 if self.widest == 1 else 0.1)

    def _room(self, slot: Slot) -> float:
        """The designs that it may yet have. Half of them all are its episode's."""
        return math.inf if self.options.max_evals is None else math.ceil(self.options.max_evals / 2) - slot.tries

    def _is_open(self, slot: Slot) -> bool:
        return not slot.is_exhausted and slot.fruitless < self._patience and slot.best.tuning is not Tuning.EPISODE

    def _widths(self, lowered: Lowered, names: Sequence[str]) -> Mapping[str, int]:
        """Two designs for each assistant are shared out, by the time that is at stake."""
        stakes = {name: self.kernels.slack(lowered, name) or self.kernels.floor(lowered, name) for name in names}
        each = 2 * self.assistants.size / (sum(stakes.values()) or 1)
        return {name: min(max(round(stake * each), 1), self.widest) for name, stake in stakes.items()}

    def _errands(self, lowered: Lowered, name: str, width: int) -> list[tuple[Slot, Scouting]]:
        """The planner's comes first. The others go through the settings."""
        slot, costs, launches = self.kernels.slot(lowered, name), self.kernels.costs, lowered.launches[name]
        is_served = any(each != slot.draft or self.widest == 1 for each in slot.waiting)
        if is_served or not self._is_open(slot) or (width := int(min(width, self._room(slot)))) < 1:
            return []
        heaviest = max(launches, key=lambda each: costs.floor(each, lowered))
        about = slot.draft.text, dict(heaviest.sizes), operations_of(heaviest, lowered), costs.device, costs.limits
        known = self.options.precision, slot.speedups(launches), self.kernels.hint(slot)
        parts = width // 2
        shares = [(min(2, width - 1 - 2 * part), (part, parts)) for part in range(parts)]
        return [(slot, Scouting(*about, *known, count, part)) for count, part in ((1, None), *shares)]

    async def _ask(self, slot: Slot, errand: Scouting, deadline: float) -> None:
        async with self.assistants.turn():
            if time.monotonic() > deadline:
                slot.fruitless += errand.part is None
                return
            try:
                found: Scouted = await self.assistants.ask(errand)
            except RefusedError as error:
                slot.is_exhausted, slot.reason = True, str(error)
                return
        slot.draft_seconds = found.draft_seconds
        new = [each for each in found.versions if each not in (*slot.times, *slot.failed, *slot.waiting)]
        slot.waiting += new
        slot.is_exhausted |= errand.part is None and not found.versions

    async def _profile(self, lowered: Lowered, entrants: list[Entrant]) -> None:
        async def fails(some: Sequence[Entrant]) -> bool:
            return bool(await self._fault(self.kernels.lined_up(lowered, some)))

        faults = 0
        while fault := await self._fault(build := self.kernels.lined_up(lowered, entrants)):
            suspects = [each for each in entrants if each.version.steps]
            if (faults := faults + 1) <= MOST_FAULTS:
                files = {name: each for name, each in build.files().items() if each in suspects}
                culprit = files.get(named_in(fault, files) or "") or await first_culprit(suspects, fails)
                suspects = [culprit] if culprit else []
            if not suspects:
                raise RefusedError(fault)
            for each in suspects:
                entrants.remove(each)
                self.kernels.slot(lowered, each.kernel).ban(each.version, fault, lowered.launches[each.kernel])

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
