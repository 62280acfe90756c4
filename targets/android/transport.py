"""`adb://SERIAL`: the OpenCL devices of an Android phone."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Any
from urllib.parse import unquote

from modelblaster.targets.android import thermal
from modelblaster.targets.android.adb import Adb
from modelblaster.targets.android.building import runner_for, version
from modelblaster.targets.android.channel import Runner
from modelblaster.targets.android.tools import find_clang
from modelblaster.targets.device import Device
from modelblaster.targets.doctor import Finding
from modelblaster.targets.errors import DeviceError, HostError, KernelError
from modelblaster.targets.language import Language
from modelblaster.targets.protocol import Message, device_from
from modelblaster.targets.remote.hosts import Host
from modelblaster.targets.remote.transport import Setup, Transport, despite_drops

_FOLDER = "/data/local/tmp/modelblaster"  # the one place where an adb shell may both write and execute
_START_SECONDS = 60.0


def transport(host: Host) -> Transport:
    serial = unquote(host.url.removeprefix("adb://").removesuffix("/"))
    if not serial or not serial.isprintable() or serial.startswith("-"):
        raise DeviceError(f"{host.url!r} names no phone: use adb://SERIAL, with a serial that `adb devices` lists")
    return Phone(host, Adb(serial))


class Phone(Transport):
    """The runner's name has its version, so an upgrade pushes its own, and two versions can share a phone."""

    def __init__(self, host: Host, adb: Adb) -> None:
        super().__init__(host)
        self._adb = adb
        self._runner = f"{_FOLDER}/runner-{version()}"
        self._checking = asyncio.Lock()
        self._is_ready = False

    async def install(self, setup: Setup) -> Mapping[str, Any]:
        ndk = str(Path(setup.ndk).expanduser().absolute()) if setup.ndk else None
        if ndk:
            find_clang(ndk)
        await self._prepare(ndk, setup.say)
        return {"ndk": ndk}

    async def uninstall(self) -> None:
        self._is_ready = False
        await self._adb.shell(f"rm -rf {quote(_FOLDER)}")

    async def devices(self, language: Language) -> list[Device]:
        if language is not Language.OPENCL:
            raise DeviceError("a phone runs only OpenCL kernels")
        runner, reply = await self._start({"op": "devices", "language": language})
        await runner.close()
        return [device_from(each) for each in reply["devices"]]

    async def open(self, device: Device, *, compile_only: bool, specialise: bool) -> Runner:
        return (await self._start({"op": "open", "device": asdict(device)}))[0]

    async def throttling(self) -> str:
        return thermal.read_heat((await self._adb.shell(thermal.SCRIPT)).output).throttling

    async def diagnose(self) -> list[Finding]:
        findings = [await self._try_a_kernel(device) for device in await self.devices(Language.OPENCL)]
        if signs := await self.throttling():
            return [*findings, Finding("heat", False, f"it is throttled ({signs})", "let it cool")]
        return [*findings, Finding("heat", True, "no sign of throttling")]

    async def _try_a_kernel(self, device: Device) -> Finding:
        runner = await self.open(device, compile_only=False, specialise=True)
        try:
            await runner.request({"op": "rehearse"}, timeout=_START_SECONDS)
        except KernelError as error:
            return Finding(device.id, False, f"{device.name} cannot run a kernel: {error}")
        finally:
            await runner.close()
        return Finding(device.id, True, f"{device.name}, driver {device.driver}; not sandboxed")

    async def _start(self, request: Message) -> tuple[Runner, Message]:
        """If a runner that was there does not start, the phone is looked at afresh, once."""
        was_ready = self._is_ready
        await self._prepare(self.host.details.get("ndk"))
        runner = Runner(self._adb, f"TMPDIR={quote(_FOLDER)} exec {quote(self._runner)}")
        try:
            return runner, (await runner.request(request, timeout=_START_SECONDS))[0]
        except (DeviceError, KernelError) as error:
            await runner.close()
            if not isinstance(error, HostError):
                raise DeviceError(f"cannot use OpenCL on the phone {self._adb.serial}: {error}") from error
            self._is_ready = False
            if not was_ready:
                raise
        return await self._start(request)

    async def _prepare(self, ndk: str | None, say: Callable[[str], None] = lambda _: None) -> None:
        async def check() -> None:
            if (await self._adb.shell(f"{quote(self._runner)} --version")).output != version():
                await self._push(ndk, say)

        async with self._checking:
            if not self._is_ready:
                await despite_drops(check)  # a phone that is plugged in takes a moment to appear
                self._is_ready = True

    async def _push(self, ndk: str | None, say: Callable[[str], None]) -> None:
        abi = (await self._adb.shell(f"mkdir -p {quote(_FOLDER)}; getprop ro.product.cpu.abi")).output
        say(f"building the runner for {abi}, and copying it to {_FOLDER}")
        built = await runner_for(abi, ndk)
        # Under another name first: a push may be cut short, and another process may be running the last one.
        draft = f"{self._runner}.{secrets.token_hex(4)}"
        await self._adb.push(built, draft)
        runner = quote(self._runner)
        done = await self._adb.shell(f"chmod 700 {quote(draft)} && mv -f {quote(draft)} {runner} && {runner} --version")
        if done.output != version():
            built.unlink(missing_ok=True)
            why = done.complaint if done.errors or not done.output else f"it is version {done.output[:40]!r}"
            raise HostError(f"the phone {self._adb.serial} cannot run version {version()} of the runner: {why}")
