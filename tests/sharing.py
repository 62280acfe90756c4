"""Keeps compilers and workers from one test for the next. Starting them costs more than most tests' own work.

They are real processes, started as the product starts them. One that is busy, has died or has served a test that
failed is never kept.
"""

import asyncio
import os
from pathlib import Path

from modelblaster.targets import discovery, opening, sandbox

_MOST_KEPT = 10


class Pool:
    def __init__(self):
        self._start, self._ask = opening._start, discovery._ask_a_worker
        self._idle = []  # (purpose, process), the longest unused first
        self._used = []  # by this test, which may want its next worker to be another
        self._absences = {}

    def serve(self, patch, workers):
        """Compilers run no kernel, so any test can share them. `workers` is for tests whose kernels do no harm."""

        async def start(device, launcher, requests, *, sandboxed):
            compiles = requests[0]["compile_only"]
            if launcher or not (compiles or workers):
                return await self._start(device, launcher, requests, sandboxed=sandboxed)
            purpose = (requests[0], sandboxed, _environment())
            if process := self._take(purpose):
                for request in () if compiles else requests:  # opening the device again drops programs and buffers
                    await process.request(request, timeout=60)
            else:
                process = await self._start(device, launcher, requests, sandboxed=sandboxed)
            return Loan(process, lambda: self._keep(self._idle if compiles else self._used, purpose, process))

        patch.setattr(opening, "_start", start)
        patch.setattr(discovery, "_ask_a_worker", self._survey)

    def end_test(self, passed):
        self._shrink(_MOST_KEPT if passed else 0)

    def empty(self):
        self._shrink(0)

    def _shrink(self, most):
        async def close(processes):
            for process in processes:
                await _attached(process).close()

        self._idle += self._used
        self._used.clear()
        if surplus := [self._idle.pop(0)[1] for _ in range(len(self._idle) - most)]:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # leaves the current loop current
                runner.run(close(surplus))

    def _take(self, purpose):
        for at, (its_purpose, process) in reversed(list(enumerate(self._idle))):
            if its_purpose == purpose and not _has_died(process):
                del self._idle[at]
                return _attached(process)
        return None

    def _keep(self, among, purpose, process):
        process._loop.remove_reader(process._output)
        among.append((purpose, process))

    async def _survey(self, language):
        """The product remembers devices but not their absence, which each test that needs a GPU would ask anew."""
        key = language, tuple(_environment().items())
        found = self._absences.get(key) or await self._ask(language)
        if not found.devices:
            self._absences[key] = found
        return found


class Loan:
    """A process that is handed back where it would be killed."""

    def __init__(self, process, hand_back):
        self._process, self._hand_back, self._is_returned = process, hand_back, False
        self.sandboxed = process.sandboxed

    @property
    def alive(self):
        return self._process.alive and not self._is_returned

    @property
    def log(self):
        return self._process.log

    async def request(self, *args, **options):
        assert not self._is_returned
        return await self._process.request(*args, **options)

    def kill(self):
        if self.alive and not self._process._busy:
            self._is_returned = True
            self._hand_back()
        elif not self._is_returned:
            self._process.kill()

    async def close(self):
        self.kill()
        if not self._is_returned:
            await self._process.close()

    finish = close


def _attached(process):
    """Each test has its own event loop, which must now read what the process prints."""
    process._loop = asyncio.get_running_loop()
    process._loop.add_reader(process._output, process._drain)
    return process


def _has_died(process):
    """As it does with the thread that started it."""
    return os.waitid(os.P_PID, process._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _environment():
    return sandbox.environment(Path("/tmp"))
