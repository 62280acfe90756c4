"""A runner on the phone, at the far end of an adb shell."""

import signal

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets.android.adb import Adb
from modelblaster.targets.android.commands import Done
from modelblaster.targets.android.shrinking import in_pieces
from modelblaster.targets.compiler_log import build_error
from modelblaster.targets.errors import BuildError, DeviceError, WorkerLostError, WorkerTimeoutError
from modelblaster.targets.process import Process
from modelblaster.targets.protocol import Message

_GAVE_UP = 70  # as in runner/main.c
_SIGNS_OF_THE_LINK = (signal.SIGHUP, signal.SIGPIPE, signal.SIGTERM)
_PROBE_SECONDS = 10.0


class Runner(Process):
    """Killing it kills adb, at which the phone hangs up on the runner. A kernel is never blamed for the cable."""

    def __init__(self, adb: Adb, script: str) -> None:
        super().__init__(sandboxed=False, relay=adb.shell_command(script))
        self._adb = adb

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> tuple[Message, NDArray[np.uint8]]:
        if message["op"] == "write":
            message, payload = in_pieces(message, memoryview(payload))
        try:
            return await super().request(message, payload, timeout=timeout, limit=limit)
        except BuildError as error:
            raise build_error(error.log, str(error)) from None
        except WorkerTimeoutError:
            await self._adb.shell("true", _PROBE_SECONDS)  # Wi-Fi fails in silence
            raise

    async def _cause_of_death(self) -> WorkerLostError | DeviceError:
        cause = await super()._cause_of_death()
        status = self._child.returncode or 0
        if status == _GAVE_UP or (128 < status < 128 + signal.NSIG and status - 128 not in _SIGNS_OF_THE_LINK):
            return cause
        return self._adb.trouble(Done(status, "", self.log[-2000:]))
