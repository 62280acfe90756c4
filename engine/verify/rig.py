"""A trial's buffers in one worker."""

import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from modelblaster.engine.verify.arguments import contents
from modelblaster.engine.verify.binding import Build, launch_of
from modelblaster.engine.verify.fields import buffers_of, field_in, joined, span_of, whole
from modelblaster.engine.verify.probes import Nudge
from modelblaster.engine.verify.trial import HOST_ELEMENTS, Array, Trial
from modelblaster.targets.client import Worker
from modelblaster.targets.errors import FaultError, KernelError
from modelblaster.targets.generator import Recipe, recipe
from modelblaster.targets.plan import Buffer, Plan
from modelblaster.targets.scalars import FLOATS, STORAGE, encode

UNCHANGED = Nudge()
_PAGE = 4096
_WIDEST_GUARD = 16 * _PAGE
_SIGNALLING_NAN = {"f16": 0x7C01, "bf16": 0x7F81, "f32": 0x7F800001, "f64": 0x7FF0000000000001}  # arithmetic alters it
_KEPT: WeakKeyDictionary[Worker, dict[tuple[int, int], Buffer]] = WeakKeyDictionary()


class Rig:
    """Buffers of their own, each between guard bands. Large ones are filled on the device."""

    def __init__(self, worker: Worker, trial: Trial, wide: bool = False, other_guards: bool = False) -> None:
        self.worker, self.trial, self._wide, self._other_guards = worker, trial, wide, other_guards
        self.buffers: dict[str, Buffer] = {}
        self.filled: dict[str, NDArray[Any]] = {}  # what the host wrote, by array
        self._held = buffers_of(trial.arrays, wide)

    async def allocate(self) -> None:
        for array in self._held:
            size = array.count * self._dtype(array).itemsize
            buffer = await self.worker.allocate(size, guard=self._guard(array), offset=self._offset(array))
            self.buffers |= dict.fromkeys(array.params, buffer)
            await self.worker.set_guards(buffer, self._pattern(array))

    async def fill(self, nudge: Nudge = UNCHANGED, reseed: int = 0) -> None:
        """`reseed` gives other values of the same kind."""
        for array in self.trial.arrays:
            seeded = replace(array, seed=array.seed + reseed)
            if self.trial.is_large and array.is_drawn and array.leaf is None:
                await self.worker.fill(self.buffers[array.name], self._scalar(array), nudge.scaled(array), seeded.seed)
                continue
            stored = self.filled[array.name] = nudge.applied(seeded, contents(seeded))
            if array.leaf is None:
                drawn = None if nudge.size(array.scalar) else self._drawn(seeded)
                await self._write(array, np.ascontiguousarray(stored, self._dtype(array)), drawn)
        for first in (each for each in self.trial.arrays if each.leaf == 0):
            fields = ((each, self.filled[each.name]) for each in self.trial.arrays if each.params == first.params)
            await self._write(whole(first, self._wide), joined(fields, self._wide))

    def plan(self, build: Build) -> Plan:
        launch = launch_of(build, self.trial, self.buffers)
        return [launch] if launch else []

    async def run(self, build: Build, timeout: float) -> float:
        """Rough device seconds."""
        plan = self.plan(build)
        return await self.worker.run(plan, timeout=timeout) if plan else 0.0

    async def read(self, array: Array, start: int = 0, count: int | None = None) -> NDArray[Any]:
        """In the type's storage."""
        dtype = self._dtype(array)
        count = array.count - start if count is None else min(count, array.count - start)
        if array.leaf is not None:
            first, size, skipped = span_of(array, self._wide, start, count)
            raw = await self._read(whole(array, self._wide), first, size)
            return field_in(raw, array, self._wide)[skipped:][:count]
        return (await self._read(array, start * dtype.itemsize, count * dtype.itemsize)).view(dtype)

    async def digest(self, array: Array) -> int:
        """For a field, that of all its buffer."""
        return await self.worker.digest(self.buffers[array.params[0]])

    async def overrun(self) -> str | None:
        for array in self._held:
            if (offset := await self._stray(array)) is not None:
                each = array.record.layout().size if array.record else array.itemsize
                count = array.count * array.itemsize // each
                return f"writes {array.name}[{offset // each}], outside its {count} elements"
        return None

    async def free(self) -> None:
        await self.worker.free(*set(self.buffers.values()))

    def _drawn(self, array: Array) -> tuple[Recipe, int] | None:
        """How another machine can make what the buffer is about to be given."""
        if not self.worker.device.host or not array.is_drawn or self._scalar(array) != array.scalar:
            return None
        return recipe(array.scalar, array.distribution, array.seed), array.count * array.itemsize

    async def _write(self, array: Array, stored: NDArray[Any], drawn: tuple[Recipe, int] | None = None) -> None:
        await self.worker.write(self.buffers[array.name], stored, drawn=drawn)

    async def _read(self, array: Array, start: int, size: int) -> NDArray[np.uint8]:
        return await self.worker.read(self.buffers[array.name], start, size)

    async def _stray(self, array: Array) -> int | None:
        return await self.worker.overrun(self.buffers[array.name])

    def _pattern(self, array: Array) -> bytes:
        """NaN shows a stray read that is added in, and a large number one that is compared. Trials have either."""
        scalar, rng = self._scalar(array), random.Random(array.seed)
        if (self.trial.arrays[0].seed + self._other_guards) % 2:
            bits = _SIGNALLING_NAN[scalar] + rng.randrange(62) if scalar in FLOATS else -1
            return bits.to_bytes(self._dtype(array).itemsize, "little", signed=True)
        low, high = (3e4, 6e4) if scalar in FLOATS else (2, 120)
        return encode(scalar, [rng.uniform(low, high) for _ in range(8)]).tobytes()

    def _guard(self, array: Array) -> int:
        return min(-(-array.count * array.itemsize // _PAGE) * _PAGE, _WIDEST_GUARD)

    def _offset(self, array: Array) -> int:
        return self._dtype(array).itemsize * array.misaligned

    def _scalar(self, array: Array) -> str:
        return "f64" if self._wide and array.scalar == "f32" else array.scalar

    def _dtype(self, array: Array) -> np.dtype[Any]:
        return STORAGE[self._scalar(array)]


class SmallRig(Rig):
    """The fronts of buffers that the worker keeps, so one at a time.

    A small trial costs what its requests cost, and this way a buffer takes two: with its bands, there and back.
    """

    async def allocate(self) -> None:
        kept = _KEPT.setdefault(self.worker, {})
        self._fetched: dict[str, NDArray[np.uint8]] = {}
        for position, array in enumerate(self._held):
            slot = position, self._offset(array)
            if slot not in kept or not self.worker.holds(kept[slot]):
                kept[slot] = await self.worker.allocate(8 * HOST_ELEMENTS, guard=_WIDEST_GUARD, offset=slot[1])
            self.buffers |= dict.fromkeys(array.params, kept[slot])

    async def digest(self, array: Array) -> int:
        return hash((await self.read(array)).tobytes())

    async def free(self) -> None:
        """They are kept."""

    async def run_each(self, builds: Sequence[Build], timeout: float) -> list[NDArray[np.uint8] | FaultError]:
        """What each build makes of the buffers as they are now, for `show`. Equal outcomes are one object."""
        spans = [(self.buffers[array.name], -self._guard(array), self._whole(array)) for array in self._held]
        return await self.worker.run_each([self.plan(build) for build in builds], spans, timeout=timeout)

    def show(self, outcome: NDArray[np.uint8]) -> None:
        """Makes reads give that outcome."""
        ends = np.cumsum([self._whole(array) for array in self._held])
        self._fetched = dict(zip((each.name for each in self._held), np.split(outcome, ends), strict=False))

    def _whole(self, array: Array) -> int:
        return array.count * self._dtype(array).itemsize + 2 * self._guard(array)

    async def _write(self, array: Array, stored: NDArray[Any], drawn: tuple[Recipe, int] | None = None) -> None:
        band = self._band(array)
        self._fetched.pop(array.name, None)
        banded = np.concatenate([band, stored.view("u1"), band])
        await self.worker.write(self.buffers[array.name], banded, -band.size, drawn=drawn)

    async def _read(self, array: Array, start: int, size: int) -> NDArray[np.uint8]:
        guard = self._guard(array)
        if array.name not in self._fetched:
            self._fetched[array.name] = await self.worker.read(self.buffers[array.name], -guard, self._whole(array))
        return self._fetched[array.name][guard + start :][:size]

    async def _stray(self, array: Array) -> int | None:
        band = self._band(array)
        for start, nearest in ((array.count * self._dtype(array).itemsize, 0), (-band.size, -1)):
            if (changed := np.flatnonzero(await self._read(array, start, band.size) != band)).size:
                return start + int(changed[nearest])
        return None

    def _band(self, array: Array) -> NDArray[np.uint8]:
        pattern = self._pattern(array)
        return np.frombuffer(pattern * (self._guard(array) // len(pattern)), np.uint8)


@asynccontextmanager
async def rigged(worker: Worker, trial: Trial, *, wide: bool = False, other_guards: bool = False) -> AsyncIterator[Rig]:
    """Buffers that are yet to be filled. Cancellation does not wait to free them: the worker ends."""
    rig = (Rig if trial.is_large else SmallRig)(worker, trial, wide, other_guards)
    try:
        await rig.allocate()
        yield rig
    except Exception:
        with suppress(KernelError):
            await rig.free()
        raise
    await rig.free()
