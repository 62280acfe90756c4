"""Timing on a device that slows as it warms.

A confirmation's alternating pairs cancel that. A screen's time has no partner, and is held against ones taken minutes
earlier, so it is scaled by how the original's has changed meanwhile.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.verify.results import Confirmation, UnverifiableError
from modelblaster.targets.device import Device
from modelblaster.targets.remote.transport import transport_of

_LOOK_SECONDS = 2.0  # between looks at the device's heat
_RESTING_SHARE = 0.2
_PACE_SECONDS = 5.0  # between timings of the original, at least
_PACING_SHARE = 0.1
_NOISE = 1.03


class Drift:
    """It does nothing for a device that keeps its speed."""

    def __init__(self, device: Device, warnings: list[str]) -> None:
        self._device, self._warnings = device, warnings
        self._began = time.monotonic()
        self._rested = 0.0
        self._throttling: str | None = None  # at the last look
        self._next_look = 0.0
        self._pace, self._was_throttled = 1.0, False
        self._next_pace = self._began + _PACE_SECONDS

    async def pace(self, baseline: float, time_original: Callable[[], Awaitable[float]]) -> float:
        """How many times longer the original takes now than its `baseline` seconds."""
        await self._rest()
        if self._throttling is None and not self._device.is_mobile:
            return 1.0
        started = time.monotonic()
        if started >= self._next_pace or self._was_throttled != bool(self._throttling):
            with suppress(UnverifiableError):
                pace = max(await time_original(), 1e-9) / max(baseline, 1e-9)
                if not self._pace / _NOISE < pace < self._pace * _NOISE:
                    self._pace = pace
            self._was_throttled = bool(self._throttling)
            self._next_pace = started + max(_PACE_SECONDS, (time.monotonic() - started) / _PACING_SHARE)
        return self._pace

    async def noted(self, confirmation: Confirmation) -> Confirmation:
        """With word of it, if the device was throttled as the timing ended."""
        self._next_look = 0.0
        if confirmation.comparison is None or not (signs := await self._look()):
            return confirmation
        start = f"{self._device.id} was throttled"
        self._warnings[:] = [each for each in self._warnings if not each.startswith(start)]
        self._warnings.append(f"{start} while both kernels were timed ({signs}): they may compare otherwise when cool")
        return replace(confirmation, checks=(*confirmation.checks, f"timed while the device was throttled: {signs}"))

    async def _rest(self) -> None:
        """Lets a throttled device cool, for a bounded share of the time."""
        while await self._look() and self._rested + _LOOK_SECONDS < _RESTING_SHARE * (time.monotonic() - self._began):
            self._rested += _LOOK_SECONDS
            await asyncio.sleep(_LOOK_SECONDS)

    async def _look(self) -> str | None:
        if self._device.host and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self._throttling = await transport_of(self._device.host).throttling()
        return self._throttling
