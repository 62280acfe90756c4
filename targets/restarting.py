"""A device's worker process, which is replaced when it is lost."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import lock
from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError, WorkerLostError
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.transport import Channel

DEVICE_WORK = frozenset({"fill", "write", "read", "copy", "digest", "run"})


class Restarting:
    """Requests take turns. After a loss, `on_loss` is called, and the next one starts another process."""

    def __init__(
        self, device: Device, open: Callable[[], Coroutine[None, None, Channel]], on_loss: Callable[[], None]
    ) -> None:
        self._device, self._open, self._on_loss = device, open, on_loss
        self.generation = 0  # processes lost so far
        self._starting: asyncio.Task[Channel] | None = None
        self._ended: list[Channel] = []
        self._turn = asyncio.Lock()

    def start(self) -> asyncio.Task[Channel]:
        if not self._starting:
            self._starting = asyncio.create_task(self._open())
        return self._starting

    async def process(self) -> Channel:
        try:
            return await asyncio.shield(self.start())
        except DeviceError:
            self._starting = None
            raise

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> tuple[Message, NDArray[np.uint8]]:
        generation = self.generation
        # The device comes first, or a request that waits for it would keep the worker from the one that has it.
        async with lock.shared(self._device) if message["op"] in DEVICE_WORK else nullcontext(), self._turn:
            if generation != self.generation and message["op"] not in ("load", "allocate"):
                raise WorkerLostError("the worker was lost while this request waited")
            process = await self.process()
            generation = self.generation
            try:
                return await process.request(message, payload, timeout=timeout, limit=limit)
            finally:
                if not process.alive and generation == self.generation:  # else close() has done so
                    self._retire(process)

    async def output(self) -> str:
        """Ends the process, and gives what all have printed since the last call."""
        async with self._turn:
            if self._starting:
                with suppress(DeviceError):
                    process = await self.process()
                    await process.finish()
                    self._retire(process)
            ended, self._ended = self._ended, []
            for process in ended:
                await process.close()
        return "\n".join(process.log for process in ended)

    async def close(self) -> None:
        lock.end_turn(self._device)
        if starting := self._starting:
            starting.cancel()
            await asyncio.wait([starting])
            if not starting.cancelled() and not starting.exception():
                self._retire(starting.result())
            self._starting = None
        while self._ended:
            await self._ended.pop().close()

    def _retire(self, process: Channel) -> None:
        process.kill()
        self._ended.append(process)
        self._starting = None
        self.generation += 1
        self._on_loss()
