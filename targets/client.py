"""Runs kernels on a device: programs, buffers and launches, as requests to a worker."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import asdict, astuple, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import lock
from modelblaster.targets.device import Device
from modelblaster.targets.errors import FaultError, WorkerLostError
from modelblaster.targets.generator import Distribution, Recipe, generate, recipe
from modelblaster.targets.opening import open_device
from modelblaster.targets.plan import Argument, Buffer, Estimate, Image, Launch, Local, Packed, Plan, Program, Source
from modelblaster.targets.protocol import Message, fault_from
from modelblaster.targets.remote.transport import transport_of
from modelblaster.targets.restarting import Restarting
from modelblaster.targets.sanitizers import Sanitizer

TIMEOUT = 60.0
_SLICE = 1 << 22
_GUARD_BYTES = Distribution(0x3C, 0x42)  # any run of these is a modest, finite number in every float type
_GUARD_PERIOD = 251  # on another machine they repeat, so that they compress on the way
_ids = itertools.count(1)


class Worker:
    """Use it as an async context manager.

    A `WorkerLostError`, or cancelling a request, ends the process and its buffers. Programs stay valid,
    and the next request starts another process. A time-out does not count the wait for a start or for the device.
    """

    def __init__(
        self,
        device: Device,
        *,
        sanitizer: Sanitizer | None = None,
        launcher: Sequence[str] = (),
        specialise: bool = True,
    ) -> None:
        """PoCL compiles a kernel anew for each work-group shape. Without `specialise` one slower build serves all.

        A `launcher` is a tool that, unlike a sanitizer, watches the worker just as it is.
        """
        self.device = device
        self._sanitizer = sanitizer
        launcher = sanitizer.launcher if sanitizer else launcher
        opening = partial(open_device, device, launcher=launcher, sanitized=bool(sanitizer), specialise=specialise)
        self._channel = Restarting(device, opening, self._forget)
        self._request = self._channel.request
        self._loaded: dict[str, Program] = {}
        self._guards: dict[int, NDArray[np.uint8]] = {}  # what each live buffer's two bands should hold

    async def __aenter__(self) -> Self:
        self._channel.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    @property
    def generation(self) -> int:
        """Processes lost so far."""
        return self._channel.generation

    async def sandboxed(self) -> bool:
        return (await self._channel.process()).sandboxed

    def holds(self, buffer: Buffer) -> bool:
        return buffer.id in self._guards

    def exclusive(self) -> AbstractAsyncContextManager[None]:
        """Keeps other timing jobs off the device, and on a GPU the untimed work of other processes too."""
        device = self.device
        if device.estimated:
            return nullcontext()
        return transport_of(device.host).exclusive(device.at_home) if device.host else lock.exclusive(device)

    async def build(self, source: Source, *, timeout: float = TIMEOUT) -> Program:
        return await self.load(Program(source), timeout=timeout)

    async def load(self, program: Program, *, timeout: float = TIMEOUT) -> Program:
        """The program with its reports. It is compiled first if it has no binary."""
        key = program.source.key
        if key not in self._loaded:
            binary = b"" if self._sanitizer else program.binary  # a sanitizer needs its own build
            message = {"op": "load", "key": key, "source": asdict(program.source), "symbols": dict(program.symbols)}
            reply, _ = await self._request(message, binary, timeout=timeout)
            reports = {entry: {**program.reports.get(entry, {}), **new} for entry, new in reply["reports"].items()}
            self._loaded[key] = replace(program, reports=reports)
        return self._loaded[key]

    async def unload(self, program: Program, *, timeout: float = TIMEOUT) -> None:
        if self._loaded.pop(program.source.key, None):
            await self._request({"op": "unload", "key": program.source.key}, timeout=timeout)

    async def allocate(self, size: int, *, guard: int = 4096, offset: int = 0, timeout: float = TIMEOUT) -> Buffer:
        """Undefined bytes between two guard bands, aligned as the driver's own allocations are, plus `offset` bytes.

        Of the OpenCL runtimes only PoCL can hand a kernel an unaligned buffer; the others ignore `offset`.
        """
        if min(size, guard, offset) < 0:
            raise ValueError(f"cannot allocate {size} bytes with guard {guard} and offset {offset}")
        buffer = Buffer(next(_ids), size, 0 if self._sanitizer else guard)
        await self._request({"op": "allocate", **asdict(buffer), "offset": offset}, timeout=timeout)
        noise = generate("u8", _GUARD_PERIOD if self.device.host else 2 * buffer.guard, _GUARD_BYTES, buffer.id)
        self._guards[buffer.id] = np.resize(noise, (2, buffer.guard))
        await self._write_guards(buffer, timeout)
        return buffer

    async def free(self, *buffers: Buffer, timeout: float = TIMEOUT) -> None:
        """Buffers that are already gone are passed over."""
        if ids := [buffer.id for buffer in buffers if self._guards.pop(buffer.id, None) is not None]:
            await self._request({"op": "free", "ids": ids}, timeout=timeout)

    async def fill(
        self, buffer: Buffer, scalar: str, distribution: Distribution, seed: int, *, timeout: float = TIMEOUT
    ) -> None:
        """Writes what `generator.generate` returns for the same arguments."""
        message = {"op": "fill", "id": self._id(buffer), "recipe": asdict(recipe(scalar, distribution, seed))}
        await self._request(message, timeout=timeout)

    async def write(
        self,
        buffer: Buffer,
        data: bytes | NDArray[Any],
        start: int = 0,
        *,
        drawn: tuple[Recipe, int] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        """`drawn` says that so many bytes from the buffer's start follow that recipe, so a host can make them."""
        raw = memoryview(data) if isinstance(data, bytes) else np.ascontiguousarray(data).reshape(-1).view("u1").data
        for part, span in self._slices(buffer, start, raw.nbytes):
            if drawn and part.start + start <= 0 <= drawn[1] <= part.stop + start:
                span["drawn"] = {"at": -span["start"], "size": drawn[1], "recipe": asdict(drawn[0])}
            await self._request({"op": "write", **span}, raw[part], timeout=timeout)

    async def read(
        self, buffer: Buffer, start: int = 0, size: int | None = None, *, timeout: float = TIMEOUT
    ) -> NDArray[np.uint8]:
        size = buffer.size - start if size is None else size
        slices = self._slices(buffer, start, size)
        data = np.empty(size, np.uint8)
        for part, span in slices:
            _, data[part] = await self._request({"op": "read", **span}, timeout=timeout, limit=span["size"])
        return data

    async def copy(self, target: Buffer, source: Buffer, *, timeout: float = TIMEOUT) -> None:
        await self._request({"op": "copy", **self._pair(target, source)}, timeout=timeout)

    async def digest(self, buffer: Buffer, *, timeout: float = TIMEOUT) -> int:
        """What `generator.digest` gives for the buffer's bytes, without moving them."""
        reply, _ = await self._request({"op": "digest", "id": self._id(buffer)}, timeout=timeout)
        return int(reply["digest"])

    async def set_guards(self, buffer: Buffer, pattern: bytes, *, timeout: float = TIMEOUT) -> None:
        self._guards[self._id(buffer)][:] = np.frombuffer((pattern * buffer.guard)[: buffer.guard], np.uint8)
        await self._write_guards(buffer, timeout)

    async def overrun(self, buffer: Buffer, *, timeout: float = TIMEOUT) -> int | None:
        """The offset from the buffer's start of a changed guard byte, the nearest on its side. Mends the bands."""
        expected = self._guards[self._id(buffer)]
        for side, start, nearest in ((1, buffer.size, 0), (0, -buffer.guard, -1)):
            changed = np.flatnonzero(await self.read(buffer, start, buffer.guard, timeout=timeout) != expected[side])
            if changed.size:
                await self._write_guards(buffer, timeout)
                return start + int(changed[nearest])
        return None

    async def run(self, plan: Plan, *, timeout: float = TIMEOUT) -> float:
        """Runs a plan once. Its seconds are rough: caches are not flushed and the device is shared."""
        await self._load_all([plan], timeout)
        return (await self._run([plan], timeout, restore=[], flush=False))[0]

    async def run_each(
        self, plans: Sequence[Plan], spans: Sequence[tuple[Buffer, int, int]], *, timeout: float = TIMEOUT
    ) -> list[NDArray[np.uint8] | FaultError]:
        """What each plan makes of the (buffer, start, size) spans as they are now. Equal outcomes are one object."""
        await self._load_all(plans, timeout)
        message: Message = {"op": "run each", "plans": [[self._launch(each) for each in plan] for plan in plans]}
        message["spans"] = [(self._id(buffer), start, size) for buffer, start, size in spans]
        size = sum(size for *_, size in spans)
        reply, data = await self._request(message, timeout=timeout, limit=size * len(plans))
        distinct = [data[at * size :][:size] for at in range(len(plans))]
        return [distinct[each] if isinstance(each, int) else fault_from(each) for each in reply["outcomes"]]

    async def time(
        self,
        plans: Sequence[Plan],
        *,
        restore: Iterable[tuple[Buffer, Buffer]] = (),
        flush: bool = True,
        timeout: float = TIMEOUT,
    ) -> list[float]:
        """Device seconds for each plan, in order. Each (target, source) of `restore` is copied before every one."""
        await self._load_all(plans, timeout)
        copies = [self._pair(target, source) for target, source in restore]
        async with self.exclusive():
            return await self._run(plans, timeout, restore=copies, flush=flush, timed=True)

    async def estimate(self, launch: Launch, *, timeout: float = TIMEOUT) -> Estimate:
        """Runs it once, on a device whose timing is estimated."""
        await self._load_all([[launch]], timeout)
        reply, _ = await self._request({"op": "estimate", "launch": self._launch(launch)}, timeout=timeout)
        return Estimate(int(reply["cycles"]), reply["mix"])

    async def findings(self) -> list[str]:
        """What the sanitizer has found since the last call."""
        return self._sanitizer.read(await self.output()) if self._sanitizer else []

    async def output(self) -> str:
        """What the tool round it has printed since the last call. This ends the process, as some report only then."""
        return await self._channel.output()

    async def _run(self, plans: Sequence[Plan], timeout: float, **options: object) -> list[float]:
        message = {"op": "run", "plans": [[self._launch(launch) for launch in plan] for plan in plans], **options}
        reply, _ = await self._request(message, timeout=timeout)
        return [float(seconds) for seconds in reply["seconds"]]

    async def _load_all(self, plans: Sequence[Plan], timeout: float) -> None:
        for launch in itertools.chain.from_iterable(plans):
            await self.load(launch.program, timeout=max(timeout, TIMEOUT))

    async def _write_guards(self, buffer: Buffer, timeout: float) -> None:
        if buffer.guard:
            for band, start in zip(self._guards[self._id(buffer)], (-buffer.guard, buffer.size), strict=True):
                await self.write(buffer, band, start, timeout=timeout)

    def _launch(self, launch: Launch) -> Message:
        return {
            "key": launch.program.source.key,
            "entry": launch.entry,
            "arguments": [self._argument(argument) for argument in launch.arguments],
            "grid": [int(size) for size in launch.grid],
            "block": None if launch.block is None else [int(size) for size in launch.block],
            "shared": int(launch.shared),
            "offset": launch.offset,
            "machine": astuple(launch.machine),
            "extents": launch.extents,
            "symbols": {entry: self._argument(argument) for entry, argument in launch.symbols},
        }

    def _argument(self, argument: Argument) -> Message:
        if isinstance(argument, Buffer):
            return {"buffer": self._id(argument)}
        if isinstance(argument, Packed):
            return {"value": argument.raw.hex(), "pointers": [(at, self._id(each)) for at, each in argument.pointers]}
        if isinstance(argument, Image):
            return {"image": self._id(argument.buffer), "scalar": argument.scalar, "lanes": argument.lanes}
        return {"local": argument.size} if isinstance(argument, Local) else {"value": argument.raw.hex()}

    def _id(self, buffer: Buffer) -> int:
        if not self.holds(buffer):
            raise WorkerLostError("the buffer was freed, or ended with an earlier worker")
        return buffer.id

    def _slices(self, buffer: Buffer, start: int, size: int) -> list[tuple[slice, Message]]:
        """In parts, a transfer takes little of the worker's memory and does not hold up the event loop."""
        if not -buffer.guard <= start <= start + size <= buffer.size + buffer.guard:
            raise ValueError(f"bytes {start} to {start + size} are outside a buffer of {buffer.size}")
        id, parts = self._id(buffer), [slice(at, min(at + _SLICE, int(size))) for at in range(0, size, _SLICE)]
        return [(part, {"id": id, "start": int(start) + part.start, "size": part.stop - part.start}) for part in parts]

    def _pair(self, target: Buffer, source: Buffer) -> Message:
        if target.size != source.size:
            raise ValueError(f"cannot copy a buffer of {source.size} bytes to one of {target.size}")
        return {"target": self._id(target), "source": self._id(source)}

    def _forget(self) -> None:
        self._loaded.clear()
        self._guards.clear()
