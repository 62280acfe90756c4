"""Full episodes for a model's hottest kernels, which share the time by what each could save."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from modelblaster.engine.episode.results import Result, Status
from modelblaster.engine.llm.endpoint import Usage
from modelblaster.engine.model.loop.assistants import cores
from modelblaster.engine.model.loop.builds import Lowered, RefusedError
from modelblaster.engine.model.loop.errands import Episode
from modelblaster.engine.model.loop.heats import Heats
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.results import Tuning, Version
from modelblaster.engine.model.loop.slots import Slot
from modelblaster.targets.device import DeviceKind

DECAY = 0.5  # for each episode that left the kernel as it was
LEAST_PROMISE = 0.02  # of the model's time
SHORTEST = {False: 12.0, True: 25.0}  # seconds in which an episode can confirm a gain, by whether it is emulated
LONGEST = 60.0
OVERRUN = 3.0  # seconds beyond its budget, for starting and for saving what it learnt
MOST_LANES = 4


class Episodes:
    def __init__(self, heats: Heats, announce: Callable[[str], None]) -> None:
        self.heats, self.kernels, self.device, self._announce = heats, heats.kernels, heats.bench.device, announce
        self.warnings: list[str] = []
        self.usages: list[Usage] = []
        # A GPU episode mostly waits for compilers. Elsewhere the cores are the device.
        self._lanes = max(min(cores() // 4, MOST_LANES), 1) if self.device.kind is DeviceKind.GPU else 1

    def promises(self, lowered: Lowered, names: Iterable[str]) -> dict[str, float]:
        """The seconds that an episode may save, for each kernel that is worth one; the most first."""
        found, least = {}, LEAST_PROMISE * self.kernels.total(lowered)
        for name in names:
            slot = self.kernels.slot(lowered, name)
            is_done = (
                slot.episodes or self._room(slot) == 0 or any(each.tuning is Tuning.EPISODE for each in slot.times)
            )
            if not is_done and (promise := self.kernels.slack(lowered, name) * DECAY**slot.failures) > least:
                found[name] = promise
        return dict(sorted(found.items(), key=lambda each: -each[1]))

    def fits(self, spare: float) -> bool:
        return spare - self.heats.budget.took["profile"] - OVERRUN >= SHORTEST[self.device.estimated]

    async def run(self, lowered: Lowered, names: Iterable[str], spare: float) -> bool:
        """Whether there were any. What they confirm is then timed in the model, beside what the heats found."""
        waiting = self.promises(lowered, names)
        deadline = time.monotonic() + spare - self.heats.budget.took["profile"] - OVERRUN
        done: list[str] = []

        async def lane() -> None:
            while waiting and (left := deadline - time.monotonic()) >= (least := SHORTEST[self.device.estimated]):
                name = next(iter(waiting))
                share = waiting[name] / sum(waiting.values())
                del waiting[name]
                done.append(name)
                budget = min(max(share * left * self._lanes, least), left, LONGEST)
                await self._episode(self.kernels.slot(lowered, name), budget)

        await asyncio.gather(*(lane() for _ in range(self._lanes)))
        if done:
            await self.heats.time(lowered, done)
        return bool(done)

    def _room(self, slot: Slot) -> int | None:
        most = self.heats.options.max_evals
        return None if most is None else max(most - slot.tries, 0)

    async def _episode(self, slot: Slot, budget: float) -> None:
        name, assistants = slot.kernel.name, self.heats.assistants
        self._announce(f"an episode on {name}")
        errand = Episode(
            slot.draft.text, self.device, replace(self.heats.options, budget=budget, max_evals=self._room(slot))
        )
        try:
            async with assistants.turn(), asyncio.timeout(budget + OVERRUN):
                result: Result = await assistants.ask(errand)
        except (RefusedError, TimeoutError) as error:
            result = Result(name, Status.FAILED, str(error) or "it ran past its budget")
        gain = f"{result.comparison.speedup:.2f}x" if result.comparison else result.reason
        note(f"episode of {budget:.0f} s on {name}, {len(result.history)} evaluations: {gain}")
        self.warnings += (f"{name}: {each}" for each in result.warnings)
        self.usages += [result.usage] if result.usage else []
        slot.episodes += 1
        slot.waiting.clear()
        if result.text is None:
            slot.failures += bool(result.history or result.declined)  # else it never got as far as trying
            slot.reason = result.reason
        else:
            slot.offer(Version(result.text, result.steps, Tuning.EPISODE, result.assumptions))
            slot.reason = ""
