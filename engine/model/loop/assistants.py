"""Rewriting is Python, and an episode's timing must not wait for another's, so each has a process to itself."""

import asyncio
import os
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from modelblaster.engine.model.loop.builds import RefusedError
from modelblaster.engine.model.loop.errands import HEADER, Errand, Scouting, frame

MOST = 10
GRACE = 1.3  # seconds: a little more than an assistant allows itself
_COMMAND = (sys.executable, "-P", "-m", "modelblaster.engine.model.loop.assistant")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Assistants:
    """Use it as an async context manager."""

    def __init__(self) -> None:
        self.size = min(cores(), MOST)
        self._turns = asyncio.Semaphore(self.size)
        self._all: list[Process] = []
        self._idle: list[Process] = []
        self._last: dict[str, Process] = {}  # by kernel: it still has what it worked out

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for process in self._idle:
            with suppress(ProcessLookupError):
                process.kill()
        await asyncio.shield(asyncio.gather(*map(_dismiss, self._all)))

    async def warm(self, count: int) -> None:
        """Each takes a second to import what it needs."""
        for _ in range(min(count, self.size) - len(self._all)):
            self._idle.append(await self._start())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """To be held while asking. Turns are given in the order in which they were asked for."""
        async with self._turns:
            yield

    async def ask(self, errand: Errand) -> Any:
        """Raises `RefusedError` if it breaks down."""
        process = await self._take(
            f"{errand.part and errand.part[0]} {errand.text}" if isinstance(errand, Scouting) else ""
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(frame(errand))
            header = await process.stdout.readexactly(HEADER.size)
            answer = pickle.loads(await process.stdout.readexactly(*HEADER.unpack(header)))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise RefusedError("the process that worked on it ended unexpectedly") from None
        except BaseException:
            process.stdin.close()
            raise
        self._idle.append(process)
        if isinstance(answer, str):
            raise RefusedError(answer)
        return answer

    async def _take(self, text: str) -> Process:
        process = last if (last := self._last.get(text)) in self._idle else next(iter(self._idle), None)
        if process:
            self._idle.remove(process)
        self._last[text] = process = process or await self._start()
        return process

    async def _start(self) -> Process:
        # In a session of its own, so that Ctrl-C reaches it only through us. Its algebra is too small for threads.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        process = await asyncio.create_subprocess_exec(
            *_COMMAND, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
        )
        self._all.append(process)
        return process


async def _dismiss(process: Process) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(process.wait(), GRACE)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
