"""Runs adb or the NDK's compiler to its end."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE

from modelblaster.targets.errors import HostError


@dataclass(frozen=True)
class Done:
    status: int
    output: str
    errors: str

    @property
    def complaint(self) -> str:
        """One line. adb's notes on starting its server begin with a star."""
        lines = [line for line in (self.errors or self.output).splitlines() if line.strip() and line[0] != "*"]
        line = next((each for each in lines if "error" in each), lines[0] if lines else f"status {self.status}")
        return line.strip().removeprefix("adb: ").removeprefix("error: ")[:300]


async def run(command: Sequence[str], seconds: float) -> Done:
    """If it takes longer, or is cancelled, it is killed."""
    try:
        child = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, cwd="/", start_new_session=True
        )
    except OSError as error:
        raise HostError(f"cannot start {command[0]}: {error.strerror}") from None
    try:
        async with asyncio.timeout(seconds):
            output, errors = await child.communicate()
    except BaseException as error:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        await child.wait()
        if isinstance(error, TimeoutError):
            return Done(-signal.SIGKILL, "", f"no answer within {seconds:.3g} s")
        raise
    return Done(await child.wait(), output.decode(errors="replace"), errors.decode(errors="replace"))
