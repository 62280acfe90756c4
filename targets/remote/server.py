"""A host that runs our Python. Its workers, sandbox, lock and tools are those that it would use for itself."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import doctor, lock
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import survey
from modelblaster.targets.errors import DeviceError, HostError, LinkLostError, WorkerLostError
from modelblaster.targets.language import Language
from modelblaster.targets.opening import open_device
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.code import adding_again, start_agent
from modelblaster.targets.remote.dialler import Dialler
from modelblaster.targets.remote.hosts import Host
from modelblaster.targets.remote.link import Link
from modelblaster.targets.remote.packing import Handle
from modelblaster.targets.remote.shell import Shell
from modelblaster.targets.remote.transport import Channel
from modelblaster.targets.restarting import DEVICE_WORK

_LANGUAGES = (Language.CUDA, Language.OPENCL)


class Server:
    def __init__(self, host: Host, shell: Shell | None = None) -> None:
        self._python = str(host.details["python"])
        self.link = Dialler(host, self._start, shell).connection

    async def devices(self, language: Language) -> list[Device]:
        if language not in _LANGUAGES:
            raise DeviceError("it is not a RISC-V board, and an estimate is the same on this machine")
        found = await (await self.link()).call(survey, language)
        if not found.devices:
            raise DeviceError(_for_a_host(found.problem))
        return list(found.devices)

    async def open(self, device: Device, *, compile_only: bool, specialise: bool) -> Channel:
        link = await self.link()
        worker = _FarWorker(link, await link.enter(_opened, device, compile_only, specialise), device)
        try:
            worker.sandboxed = await link.call(_is_sandboxed, worker.handle)
        except BaseException:
            worker.kill()
            raise
        return worker

    @asynccontextmanager
    async def exclusive(self, device: Device) -> AsyncIterator[None]:
        link = await self.link()
        hold = await link.enter(lock.exclusive, device)
        try:
            yield
        finally:
            link.drop(hold)

    async def diagnose(self) -> list[doctor.Finding]:
        findings = await (await self.link()).call(doctor.diagnose, _LANGUAGES)
        return [doctor.Finding(each.name, each.ok, each.detail, _for_a_host(each.fix)) for each in findings]

    async def _start(self, shell: Shell) -> Link:
        await start_agent(shell, self._python)
        link = Link(shell)
        try:
            await link.ready()
        except LinkLostError as error:
            if "Error: " in str(error):  # Python's last words, not ssh's
                cause = str(error).partition(": ")[2]
                raise HostError(f"the worker cannot start on {shell.name} ({cause}): {adding_again(shell)}") from None
            raise
        return link


def _for_a_host(advice: str) -> str:
    """There is no checkout there, and `devices add` brings the CUDA packages once it sees a driver."""
    if "the cuda extra" not in advice:
        return advice
    lacking = "" if advice.startswith("install ") else "no driver for CUDA 12 or later was there when it was added: "
    return f"{lacking}install NVIDIA's driver if it has an NVIDIA GPU, then add the host again"


class _FarWorker:
    def __init__(self, link: Link, handle: Handle, device: Device) -> None:
        self._link, self.handle, self._device = link, handle, device
        self.alive, self.sandboxed, self.log = True, False, ""

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> tuple[Message, NDArray[np.uint8]]:
        """The time-out is kept at the far end, so that a slow link does not pass for a kernel that hangs."""
        try:
            reply, data = await self._link.call(_request, self.handle, self._device, message, payload, timeout, limit)
        except (WorkerLostError, HostError, asyncio.CancelledError):
            self.kill()
            raise
        return reply, np.frombuffer(data, np.uint8)

    async def finish(self) -> None:
        self.kill()

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            self._link.drop(self.handle)

    async def close(self) -> None:
        self.kill()


# These run at the far end.


@asynccontextmanager
async def _opened(device: Device, compile_only: bool, specialise: bool) -> AsyncIterator[Channel]:
    worker = await open_device(device, compile_only=compile_only, specialise=specialise)
    try:
        yield worker
    finally:
        lock.end_turn(device)
        await worker.close()


async def _is_sandboxed(worker: Channel) -> bool:
    return worker.sandboxed


async def _request(
    worker: Channel | None, device: Device, message: Message, payload: bytes, timeout: float, limit: int
) -> tuple[Message, memoryview]:
    if worker is None:
        raise WorkerLostError("the worker was closed")
    async with lock.shared(device) if message["op"] in DEVICE_WORK else nullcontext():
        reply, data = await worker.request(message, payload, timeout=timeout, limit=limit)
    return reply, data.data
