"""Compiles ahead and in parallel, in processes of its own, so that the device's worker only loads."""

import asyncio
import os
import time
from dataclasses import asdict
from typing import Self

from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import BuildError, WorkerLostError
from modelblaster.targets.language import Language
from modelblaster.targets.opening import open_device
from modelblaster.targets.plan import Program, Source
from modelblaster.targets.protocol import MAX_BINARY
from modelblaster.targets.remote.transport import Channel

_MOST = {Language.CUDA: 12, Language.OPENCL: 6, Language.RVV: 6}  # an OpenCL compiler holds a context on the device


class Compiler:
    """Use it as an async context manager. For CUDA it needs the device's architecture, but no GPU."""

    def __init__(self, device: Device) -> None:
        self.device = device
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        gpu = device.kind is DeviceKind.GPU
        # A process's first PoCL build spends a second on loading the compiler, which one given a binary is spared.
        self._ahead = gpu or device.vendor == "pocl" or device.language is Language.RVV
        # On a CPU, compiling would disturb the timing, and in a phone it would heat the GPU.
        most = _MOST.get(device.language, 1) if gpu and not device.is_mobile else 1
        self.parallelism = max(1, min(cores - 2, most))
        if device.estimated:  # nothing disturbs a model
            self.parallelism = min(cores, _MOST[device.language])
        self._slots = asyncio.Semaphore(self.parallelism)
        self._idle: list[Channel] = []
        self._builds: dict[str, asyncio.Task[Program]] = {}
        self.slowest = 0.0  # seconds, of the builds that succeeded

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        builds, self._builds = self._builds.values(), {}
        for build in builds:
            build.cancel()
        try:
            await asyncio.gather(*builds, return_exceptions=True)
        finally:
            idle, self._idle = self._idle, []
            for process in idle:
                process.kill()
        for process in idle:
            await process.close()

    async def build(self, source: Source, *, timeout: float = 60.0) -> Program:
        """Each source is compiled once, whether it builds or not. Other CPU runtimes leave it to `Worker.load`."""
        return await self.compile(source, timeout=timeout) if self._ahead else Program(source)

    async def compile(self, source: Source, *, timeout: float = 60.0) -> Program:
        """On every runtime, for when the compiler's answer is what is wanted."""
        if source.key not in self._builds:
            self._builds[source.key] = asyncio.create_task(self._compile(source, timeout))
        return await asyncio.shield(self._builds[source.key])

    async def _compile(self, source: Source, timeout: float) -> Program:
        async with self._slots:
            process = self._idle.pop() if self._idle else await open_device(self.device, compile_only=True)
            started = time.monotonic()
            try:
                message = {"op": "compile", "source": asdict(source)}
                reply, binary = await process.request(message, timeout=timeout, limit=MAX_BINARY)
            except WorkerLostError as error:
                await process.close()
                raise BuildError(f"the compiler failed: {error}") from error
            finally:
                if process.alive:
                    self._idle.append(process)
        self.slowest = max(self.slowest, time.monotonic() - started)
        return Program(source, binary.tobytes(), reply["symbols"], reply["reports"])
