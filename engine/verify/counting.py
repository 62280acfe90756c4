"""Hardware counters for the original and for each new leader, out of a fixed allowance of time."""

import asyncio
import os
import time

from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.rig import rigged
from modelblaster.engine.verify.trial import Trial
from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device
from modelblaster.targets.facts.counters import REFUSAL, NoCountersError, Refusal, count, ncu_for

SWITCH = "MODELBLASTER_COUNTERS"
_LEAST_SECONDS = 3.0  # to start ncu and a worker, until we have seen how long that takes
_REPLAYS = 50  # ncu runs a kernel several times, and some of them instrumented


class Counting:
    """It never raises: without counters, a state comes from the source."""

    def __init__(self, device: Device, seconds: float) -> None:
        self._device, self._left = device, 0 if os.environ.get(SWITCH) == "off" else seconds
        self._cost = _LEAST_SECONDS
        self._known: dict[str, dict[str, float]] = {}
        self.warnings: list[str] = []

    def known(self, build: Build) -> dict[str, float]:
        return self._known.get(build.program.source.key, {})

    async def read(self, build: Build, workload: Trial, seconds: float) -> dict[str, float]:
        """`seconds` is what the kernel takes."""
        if not self.known(build) and self._left >= self._cost + _REPLAYS * seconds:
            started = time.monotonic()
            try:
                async with asyncio.timeout(self._left):
                    self._known[build.program.source.key] = await self._count(build, workload)
            except NoCountersError as error:
                self._refused(str(error))
            except TimeoutError:
                self._refused("ncu did not finish within its share of the budget", waited=self._left)
            self._cost = time.monotonic() - started
            self._left -= self._cost
        return self.known(build)

    async def _count(self, build: Build, workload: Trial) -> dict[str, float]:
        refusal, ncu = REFUSAL.read(self._device), await ncu_for(self._device)
        if not ncu or (refusal and refusal.stands(self._left)):
            self._left = 0
            return {}

        async def run(worker: Worker) -> None:
            await worker.load(build.program)
            async with rigged(worker, workload) as rig, worker.exclusive():
                await rig.fill()
                await rig.run(build, self._left)

        entry = build.subject.cases[workload.case].entry
        metrics = await count(self._device, ncu, build.program.symbols.get(entry, entry), run)
        if refusal and refusal.reason:
            REFUSAL.write(self._device, Refusal())
        return metrics

    def _refused(self, reason: str, waited: float = 0.0) -> None:
        """Once counters have been read, a failure is that kernel's and not the machine's."""
        self._left = 0
        if not self._known:
            before = REFUSAL.read(self._device)
            REFUSAL.write(self._device, Refusal(reason, time.time(), waited))
            if not before or not before.reason:
                self.warnings.append(
                    f"states come from the source and not from hardware counters: {reason}. "
                    "This is said once; `modelblaster doctor` tries them again"
                )
