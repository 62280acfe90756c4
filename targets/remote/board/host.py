"""Finding out what a board is, and starting the keeper on it."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from shlex import join, split

from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import survey
from modelblaster.targets.doctor import Finding
from modelblaster.targets.errors import DeviceError, FaultError, HostError
from modelblaster.targets.language import Language
from modelblaster.targets.lock import PATIENCE_SECONDS
from modelblaster.targets.opening import open_device
from modelblaster.targets.plan import Machine, Source
from modelblaster.targets.remote.board import keeper as keepers
from modelblaster.targets.remote.board.keeper import BUSY, Keeper, Op, Order
from modelblaster.targets.remote.board.worker import BoardWorker, harness_reply
from modelblaster.targets.remote.code import sweeping
from modelblaster.targets.remote.dialler import Dialler
from modelblaster.targets.remote.hosts import Host
from modelblaster.targets.remote.shell import Shell, last_line
from modelblaster.targets.remote.transport import Channel
from modelblaster.targets.rvv import runner
from modelblaster.targets.rvv.devices import hardware_device
from modelblaster.targets.rvv.toolchain import llvm_labelled

# Set there, it is put before each RISC-V program, so that an emulator can stand in for a board in tests.
STAND_IN = "MODELBLASTER_STAND_IN"
# A static program needs no file of the system's. An emulator does.
_SANDBOX = "--unshare-all --die-with-parent --cap-drop ALL --dev /dev --bind . /work --chdir /work"
_SYSTEM = " ".join(f"--ro-bind-try {each} {each}" for each in ("/usr", "/lib", "/lib64", "/bin"))
_FACTS = f'uname -r; echo "${STAND_IN}"; grep MemTotal /proc/meminfo; grep -E "^(model name|uarch|isa)" /proc/cpuinfo'
_POLL_SECONDS = 0.02
# Cores with the draft 0.7.1 of the extension have neither instruction.
_TRIAL = Source('void f(void) { __asm__ volatile("vsetivli zero, 1, e8, mf2, ta, ma; vmv1r.v v1, v2"); }', ("f()",))
_TRIAL_MILLISECONDS = 30_000


@dataclass
class _Connection:
    keeper: Keeper
    device: Device  # but for its VLEN
    sandboxed: bool

    @property
    def alive(self) -> bool:
        return self.keeper.alive


class Board:
    def __init__(self, host: Host, shell: Shell | None = None) -> None:
        self._name = host.name
        self._connection = Dialler(host, self._start, shell).connection

    async def devices(self, language: Language) -> list[Device]:
        if language is not Language.RVV:
            raise DeviceError("it is a RISC-V board; to use its Python instead, add it with --python")
        connection = await self._connection()
        keeper = connection.keeper
        async with Compiler(connection.device) as compiler:
            file = await keeper.put_program((await compiler.build(_TRIAL)).binary)
        starting = Order(Op.RUN, file, size=_TRIAL_MILLISECONDS)
        calling = starting._replace(payload=runner.request(0, [], Machine(), timed=False))
        try:
            vlen = harness_reply((await keeper.do([starting]))[1], runner.READY)
            harness_reply((await keeper.do([calling]))[1], runner.RETURNED)
        except FaultError as error:
            raise DeviceError(f"it cannot run RVV 1.0 ({error}), which also takes Linux 6.5 or later") from None
        finally:
            keeper.post([Order(Op.REMOVE, file)])
        return [replace(connection.device, vector_bytes=vlen // 8)]

    async def open(self, device: Device, *, compile_only: bool, specialise: bool) -> Channel:
        if compile_only:
            return await open_device(device, compile_only=True)
        keeper = (await self._connection()).keeper
        return BoardWorker(device, await open_device(device), keeper)

    @asynccontextmanager
    async def exclusive(self, device: Device) -> AsyncIterator[None]:
        keeper = (await self._connection()).keeper
        try:
            for _ in range(round(PATIENCE_SECONDS / _POLL_SECONDS)):
                if (await keeper.do([Order(Op.LOCK)]))[0] != BUSY:
                    break
                await asyncio.sleep(_POLL_SECONDS)
            else:
                raise DeviceError(f"another process has kept {self._name} for over {PATIENCE_SECONDS // 60} minutes")
            yield
        finally:
            keeper.post([Order(Op.UNLOCK)])

    async def diagnose(self) -> list[Finding]:
        (device,) = await self.devices(Language.RVV)
        built = f"{device.name}, VLEN {8 * device.vector_bytes}; built here by {device.compiler}, and timed there"
        sandbox = Finding("sandbox", True, "bubblewrap: no network, and no view of your files")
        if not (await self._connection()).sandboxed:
            detail = "bubblewrap is missing or does not work, so functions can reach your files there and the network"
            sandbox = Finding("sandbox", False, detail, "apt install bubblewrap")
        return [Finding(device.id, True, built), sandbox]

    async def _start(self, shell: Shell) -> _Connection:
        tools = await survey(Language.RVV)
        if not (emulated := [each for each in tools.devices if "emulator" in each.features]):
            raise HostError(f"code for {self._name} is built and checked on this machine, where {tools.problem}")
        llvm = await asyncio.to_thread(llvm_labelled, emulated[0].compiler)
        release, stand_in, *facts = (await shell.need(f"{_FACTS}; echo end", "read /proc")).splitlines()
        memory = re.search(r"MemTotal:\s*(\d+)", text := "\n".join(facts))
        device = hardware_device(llvm, text, release, 1024 * int(memory[1]) if memory else 0)
        if stand_in:
            device = replace(device, name="An emulator in place of a board")
        program = f'"$root"/code/keeper-{keepers.version(llvm)}'
        if not (await shell.run(f"touch -c {program} && test -x {program}"))[0]:
            placing = f'mkdir -p "$root"/code && chmod 700 "$sent" && mv "$sent" {program}'
            await shell.put(await asyncio.to_thread(keepers.build, llvm), placing, "put the worker")
            await shell.run(sweeping('"$root"/code/*'))
        sandboxed, found = await shell.run(f"bwrap {_SANDBOX} {_SYSTEM} true && command -v bwrap")
        launcher = [last_line(found), *split(_SANDBOX), *split(_SYSTEM) * bool(stand_in)] if sandboxed else []
        await shell.become(f"{join(split(stand_in))} {program} {join([*launcher, *split(stand_in)])}")
        return _Connection(Keeper(shell), device, sandboxed)
