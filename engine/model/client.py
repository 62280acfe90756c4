"""The supervisor's side of the process that runs the user's Python."""

import os
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from modelblaster.engine.errors import InputError
from modelblaster.engine.model import wire
from modelblaster.engine.model.graph import Graph
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.problem import Interface, NotExportableError, Problem
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify import interval
from modelblaster.engine.verify.results import Comparison, Confirmation, Failure, Verdict
from modelblaster.targets import lock
from modelblaster.targets.device import Device
from modelblaster.targets.errors import (
    BuildError,
    KernelError,
    LaunchError,
    WorkerLostError,
    WorkerMemoryError,
    WorkerTimeoutError,
)
from modelblaster.targets.language import Language
from modelblaster.targets.process import Process
from modelblaster.targets.protocol import Message

NO_TORCH = 'whole models need PyTorch: run `pip install torch`, or `pip install ".[torch]"` in the clone'

_COMMAND = (sys.executable, "-P", "-s", str(Path(__file__).parent / "pytorch" / "start.py"))
# Where weights and caches are kept, and how many threads to use. Named one by one, as a prefix could match a secret.
_SETTINGS = "HOME XDG_CACHE_HOME MODELBLASTER_HOME TORCH_HOME HF_HOME PYTHONPYCACHEPREFIX OMP_NUM_THREADS"
_PATIENCE_SECONDS = 600.0
_idle: ContextVar[dict[Device, Process] | None] = ContextVar("idle", default=None)


@asynccontextmanager
async def reusing_workers() -> AsyncIterator[None]:
    """Meanwhile a finished worker's process serves the next, which saves the seconds that PyTorch takes to import."""
    idle: dict[Device, Process] = {}
    _idle.set(idle)
    try:
        yield
    finally:
        _idle.set(None)
        for process in idle.values():
            await process.close()


class ModelWorker:
    """A crash, a hang or a cancellation costs one request: the next starts another process.

    A fault in the user's file raises `InputError`, and one in the device `DeviceError`.
    A folder is read again whenever its files have changed.
    """

    def __init__(
        self, problem: Problem, device: Device, *, seed: int = 0, precision: Precision = Precision.STRICT
    ) -> None:
        self.problem, self.device = problem, device
        self._seed, self._precision = seed, precision
        self._process: Process | None = None
        self._is_open = False

    async def __aenter__(self) -> Self:
        if find_spec("torch") is None:
            raise InputError(NO_TORCH)
        return self

    async def __aexit__(self, *_: object) -> None:
        process, idle = self._process, _idle.get()
        self._process, self._is_open = None, False
        try:
            if process and process.alive and idle is not None and self.device not in idle:
                await process.request({"op": "close"}, timeout=_PATIENCE_SECONDS)
                idle[self.device], process = process, None
        except KernelError:
            pass
        finally:
            lock.end_turn(self.device)
            if process:
                await process.close()

    async def export(self, timeout: float = _PATIENCE_SECONDS) -> tuple[Graph, Interface]:
        """Raises `NotExportableError`, which has the interface too, if the model runs but gives no graph."""
        try:
            reply = await self._sharing({"op": "rehearse"}, timeout)
            reply = reply or await self._ask({"op": "export"}, timeout)
        except KernelError as error:
            raise NotExportableError(f"torch.export did not finish: {error}") from None
        if "refusal" in reply:
            raise NotExportableError(reply["refusal"], wire.decode(reply["interface"]))
        return wire.decode(reply["graph"]), wire.decode(reply["interface"])

    async def check(self, folder: Path, thorough: bool = True, timeout: float = _PATIENCE_SECONDS) -> Confirmation:
        """Whether the folder's `ModelNew` is the model. Only a thorough check is enough to offer it."""
        try:
            if self.device.language is Language.CUDA:
                await self._stage([folder], timeout, warm=False)
            reply = await self._sharing(
                {"op": "check", "folder": str(folder.absolute()), "thorough": thorough}, timeout
            )
        except BuildError as error:
            return Confirmation(Verdict.DIFFERS, str(error), Failure.COMPILE_ERROR)
        except LaunchError as error:
            return Confirmation(Verdict.UNKNOWN, f"the check itself failed: {error}")
        except WorkerMemoryError as error:
            return Confirmation(Verdict.UNKNOWN, str(error))
        except WorkerTimeoutError as error:
            return Confirmation(Verdict.UNKNOWN, f"the check gave {error}", Failure.TIMEOUT)
        except KernelError as error:
            return Confirmation(Verdict.DIFFERS, str(error), Failure.CRASH)
        verdict, failure = Verdict(reply["verdict"]), reply["failure"] and Failure(reply["failure"])
        checks, assumptions = tuple(reply["checks"]), tuple(reply["assumptions"])
        return Confirmation(verdict, reply["reason"], failure, checks=checks, assumptions=assumptions)

    async def time(
        self, folder: Path, against: Path | None = None, seconds: float = 1.0, timeout: float = _PATIENCE_SECONDS
    ) -> Comparison:
        """The speed-up over another folder, or else eager, from about `seconds` of pairs. May raise `KernelError`."""
        if self.device.estimated:
            assert against, "PyTorch does not run on an estimated device"
            before, after = [sum(await self.profile(each, 0, timeout)) for each in (against, folder)]
            speedup = before / after if after else 1.0
            return Comparison(before, after, speedup, (speedup, speedup), estimated=True)
        await self._stage([against, folder], timeout, warm=True)
        async with lock.exclusive(self.device):
            reply = await self._ask({"op": "time", "seconds": seconds}, timeout)
        return interval.compare([(float(before), float(after)) for before, after in reply["pairs"]])

    async def profile(self, folder: Path, seconds: float = 0.3, timeout: float = _PATIENCE_SECONDS) -> list[float]:
        """The seconds of each of the program's steps, from about `seconds` of runs. May raise `KernelError`."""
        await self._stage([folder], timeout, warm=self.device.language is Language.CUDA)
        async with nullcontext() if self.device.estimated else lock.exclusive(self.device):
            reply = await self._ask({"op": "profile", "seconds": seconds}, timeout)
        return [float(each) for each in reply["seconds"]]

    async def _stage(self, folders: Sequence[Path | None], timeout: float, *, warm: bool) -> None:
        """Compiling and a first call hold no lock: a timing job would wait for them, and everyone else for that."""
        named = [str(each.absolute()) if each else None for each in folders]
        await self._ask({"op": "stage", "folders": named, "warm": warm}, timeout)

    async def _sharing(self, message: Message, timeout: float) -> Message:
        process = await self._open()
        async with lock.shared(self.device):
            return await _request(process, message, timeout)

    async def _ask(self, message: Message, timeout: float) -> Message:
        return await _request(await self._open(), message, timeout)

    async def _open(self) -> Process:
        if self._process and not self._process.alive:
            await self._process.close()
            self._process, self._is_open = None, False
        process = self._process or (_idle.get() or {}).pop(self.device, None)
        self._process = process = process or Process(sandboxed=False, program=_COMMAND)
        if self._is_open:
            return process
        try:
            await _request(process, self._opening(), _PATIENCE_SECONDS)
        except WorkerLostError as error:
            raise InputError(f"{self.problem.path} does not run: {error}") from None
        self._is_open = True
        return process

    def _opening(self) -> dict[str, Any]:
        return {
            "op": "open",
            "path": str(self.problem.path),
            "text": self.problem.text,
            "evaluating": self.problem.evaluating,
            "device": asdict(self.device),
            "seed": self._seed,
            "precision": self._precision,
            "folder": _working_folder(),
            "settings": {name: os.environ[name] for name in _SETTINGS.split() if name in os.environ},
        }


def _working_folder() -> str:
    """Where the user's relative paths lead from. Without one, the worker stays in its own."""
    try:
        return str(Path.cwd())
    except OSError:
        return "."


async def _request(process: Process, message: Message, timeout: float) -> Message:
    started, said = time.monotonic(), len(process.log)
    try:
        reply, _ = await process.request(message, timeout=timeout)
    except KernelError:
        note(f"the worker failed at `{message['op']}`, saying:\n{process.log[said:][-4000:]}")
        raise
    if message["op"] in ("open", "rehearse", "export"):
        note(f"the worker's `{message['op']}` took {time.monotonic() - started:.1f} s")
    if "bad_input" in reply:
        raise InputError(reply["bad_input"])
    return reply
