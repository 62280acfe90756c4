"""Writes builds as folders, and has the worker check and time them. None stands for the original, run by PyTorch."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from modelblaster.engine.model.client import ModelWorker
from modelblaster.engine.model.loop.budget import Budget
from modelblaster.engine.model.loop.builds import Build, RefusedError
from modelblaster.engine.model.loop.journal import note, our_fault
from modelblaster.engine.model.output.folder import write
from modelblaster.engine.model.problem import Interface
from modelblaster.engine.verify.results import Comparison, Confirmation, Verdict
from modelblaster.targets.errors import DeviceError, KernelError, WorkerMemoryError

MOST_FOLDERS = 6  # each has a copy of the original, which may hold its weights

_Answer = TypeVar("_Answer")


class Workbench:
    def __init__(self, worker: ModelWorker, interface: Interface, scratch: Path, budget: Budget) -> None:
        self.worker, self.device, self.budget = worker, worker.device, budget
        self.pinned: set[Build | None] = set()  # their folders stay
        self._interface, self._scratch = interface, scratch
        self._numbers = count()
        self._folders: dict[Build | None, Path] = {}
        self._verdicts: dict[tuple[Build | None, bool], Confirmation] = {}

    async def folder(self, build: Build | None) -> Path:
        """Raises `RefusedError`, as do the methods that follow."""
        folder = self._folders.pop(build, None) or await asyncio.to_thread(self.written, build)
        self._folders[build] = folder
        for old in [each for each in self._folders if each not in self.pinned][:-MOST_FOLDERS]:
            shutil.rmtree(self._folders.pop(old), ignore_errors=True)
            self._verdicts.pop((old, True), None)
        return folder

    def written(self, build: Build | None) -> Path:
        folder, problem = self._scratch / f"model{next(self._numbers)}", self.worker.problem
        try:
            if build is None:
                write(folder, None, problem, self._interface, self.device)
            else:
                plan = build.lowered.plan
                choices = {
                    "reuse_buffers": plan.reuse_buffers,
                    "cuda_graph": plan.cuda_graph,
                    "autotune": plan.autotune,
                }
                write(folder, build.program, problem, self._interface, self.device, **choices)
        except (OSError, DeviceError):
            raise
        except Exception as error:
            raise RefusedError(f"writing it met {our_fault(error)}") from None
        return folder

    async def check(self, build: Build | None, *, thorough: bool) -> Confirmation:
        if known := self._verdicts.get((build, True)) or self._verdicts.get((build, thorough)):
            return known
        with self._timed("thorough" if thorough else "check"):
            verdict = await self.worker.check(folder := await self.folder(build), thorough)
            if verdict.verdict is Verdict.UNKNOWN and "out of memory" in verdict.reason:
                verdict = await self.worker.check(folder, thorough)
        note(f"  {verdict.verdict} {verdict.reason}")
        self._verdicts[build, thorough] = verdict
        return verdict

    async def time(self, build: Build, against: Build | None, seconds: float) -> Comparison:
        with self._timed("time"):
            rival = await self.folder(against) if against else None
            found = await _with_room(partial(self.worker.time, await self.folder(build), rival, seconds))
        low, high = found.interval
        note(
            f"  {found.before * 1e3:.4f} to {found.after * 1e3:.4f} ms: {found.speedup:.3f}x ({low:.3f} to {high:.3f})"
        )
        return found

    async def profile(self, build: Build, *, is_repeat: bool = False) -> list[float]:
        """A repeat compiles nothing, so says nothing of what the next will cost."""
        with self._timed("repeat" if is_repeat else "profile"):
            found = await _with_room(partial(self.worker.profile, await self.folder(build)))
        self.budget.model_seconds = self.budget.model_seconds or sum(found)
        return found

    @contextmanager
    def _timed(self, request: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except KernelError as error:
            note(f"{request} failed: {error}")
            raise RefusedError(str(error)) from None
        self.budget.note(request, time.monotonic() - started)
        note(f"{request} took {self.budget.took[request]:.2f} s; {self.budget.spare:.1f} s to spare")


async def _with_room(request: Callable[[], Awaitable[_Answer]]) -> _Answer:
    """Earlier folders may be what filled the memory, and the next worker starts without them."""
    try:
        return await request()
    except WorkerMemoryError:
        note("out of memory; trying again")
        return await request()
