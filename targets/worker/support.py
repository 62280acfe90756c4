"""Filling, hashing and cache flushing: by our own kernels where that repays compiling them, and else by numpy."""

import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import generator
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.generator import MAX_SPECIALS, Recipe
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Program
from modelblaster.targets.portable import idle_source, portable_source
from modelblaster.targets.scalars import STORAGE, encode
from modelblaster.targets.worker.backend import Backend, Call

_MB = 1 << 20
_DEVICE_FILL_FROM = {DeviceKind.CPU: 1 << 25, DeviceKind.GPU: 1 << 18}  # elements
_HOST_SLICE = 1 << 22
_DIGEST_THREADS = 1 << 16
_FORMATS = {"f16": 1, "bf16": 2, "f32": 3, "f64": 4}  # as in support.cl

# The two launches of a timed pair get the same inputs, and making them takes longer than most kernels do.
_generated = lru_cache(maxsize=8)(generator.follow)


@dataclass(frozen=True)
class Allocation:
    memory: Any
    size: int
    offset: int = 0


def fill_words(r: Recipe, count: int) -> list[int]:
    """The arguments of `fill` in support.cl, after the buffer."""
    reals = encode("f64" if r.scalar == "f64" else "f32", [r.low, r.span, r.unit, r.least, r.most])
    words = [count, STORAGE[r.scalar].itemsize, _FORMATS.get(r.scalar, 0), r.key, r.levels, r.base, r.step]
    words += [*reals.view(f"u{reals.itemsize}").tolist(), r.octaves, r.threshold, len(r.specials)]
    return words + [*r.specials, *[0] * MAX_SPECIALS][:MAX_SPECIALS]


class Support:
    def __init__(self, backend: Backend[Any]) -> None:
        self._backend = backend
        self._device = backend.device
        self._gpu = backend.device.kind is DeviceKind.GPU and not backend.sanitized

    def read(self, buffer: Allocation, start: int, size: int) -> NDArray[np.uint8]:
        out = np.empty(size, np.uint8)
        if size:
            self._backend.read(buffer.memory, start, out)
        return out

    def fill(self, buffer: Allocation, recipe: Recipe) -> None:
        width = STORAGE[recipe.scalar].itemsize
        count = buffer.size // width
        exact = {"denormals", "fp64"} if recipe.scalar == "f64" else {"denormals"}
        able = exact <= self._device.features and buffer.offset % width == 0 and not self._backend.sanitized
        if able and count >= _DEVICE_FILL_FROM[self._device.kind]:
            self.fill_on_device(buffer, recipe)
            return
        for first in range(0, count, _HOST_SLICE):
            part = _generated(recipe, min(_HOST_SLICE, count - first), first)
            self._backend.write(buffer.memory, first * width, part.view(np.uint8))

    def fill_on_device(self, buffer: Allocation, recipe: Recipe) -> None:
        count = buffer.size // STORAGE[recipe.scalar].itemsize
        self._launch("fill", count, buffer.memory, *(struct.pack("<Q", word) for word in fill_words(recipe, count)))

    def digest(self, buffer: Allocation) -> int:
        if self._gpu and buffer.size >= _MB:
            return self.digest_on_device(buffer)
        slices = range(0, buffer.size, _HOST_SLICE)
        parts = (generator.digest(self.read(buffer, at, min(_HOST_SLICE, buffer.size - at)), at) for at in slices)
        return sum(parts) % 2**64

    def digest_on_device(self, buffer: Allocation) -> int:
        self._hash(buffer)
        return int(self.read(self._sums, 0, self._sums.size).view(np.uint64).sum())

    def flush(self) -> None:
        """Evicts by reading, as lines left dirty would be written back on the kernel's time."""
        if self._gpu:
            self._hash(self._device_ballast)
        elif not self._backend.sanitized and not self._device.estimated:
            list(self._threads.map(np.sum, self._host_ballast))

    def rehearse(self) -> None:
        """Shows that the compiler, the linker and the device can all be reached from here."""
        self._backend.load("rehearsal", Program(idle_source()))
        self._backend.run([Call("rehearsal", "idle", [self._sums.memory], [1], [1])])

    def _hash(self, buffer: Allocation) -> None:
        self._launch("digest", _DIGEST_THREADS, buffer.memory, struct.pack("<Q", buffer.size), self._sums.memory)

    def _launch(self, entry: str, threads: int, *arguments: Any) -> None:
        block = min(256, self._device.max_block)
        blocks = -(-threads // block)
        grid = blocks if self._device.language is Language.CUDA else blocks * block
        self._backend.run([Call(self._program, entry, arguments, [grid], [block])])

    @cached_property
    def _program(self) -> str:
        self._backend.load("support", Program(portable_source("support.cl", ("fill", "digest"))))
        return "support"

    @cached_property
    def _sums(self) -> Allocation:
        return Allocation(self._backend.allocate(8 * _DIGEST_THREADS, 0, 0), 8 * _DIGEST_THREADS)

    @cached_property
    def _device_ballast(self) -> Allocation:
        # OpenCL drivers may report the first level of cache, not the last.
        least = (32 if self._device.is_mobile else 192) * _MB
        size = min(max(3 * self._device.cache, least), self._device.global_memory // 16)
        ballast = Allocation(self._backend.allocate(size, 0, 0), size)
        self.fill_on_device(ballast, generator.recipe("u32", generator.Distribution(0, 2**32), 0))
        return ballast

    @cached_property
    def _host_ballast(self) -> list[NDArray[np.uint64]]:
        """One word of each cache line, in a part for each core. A server's shared cache is too large to sweep."""
        cores = self._device.compute_units
        size = max(min(2 * self._device.cache, 64 * _MB), 4 * _MB * cores)
        return np.array_split(np.ones(size // 8, np.uint64)[::8], cores)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._device.compute_units)
