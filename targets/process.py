"""One worker process, from its start to its death."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import protocol, sandbox
from modelblaster.targets.errors import (
    DeviceError,
    WorkerCrashError,
    WorkerLostError,
    WorkerMemoryError,
    WorkerTimeoutError,
)
from modelblaster.targets.protocol import Message
from modelblaster.targets.scratch import Scratch

_LOG_BYTES = 1 << 18
_EXIT_SECONDS = 2.0
_OUT_OF_MEMORY = ("out of memory", "bad_alloc", "MemoryError", "Cannot allocate memory")


class Process:
    """Answers one request at a time. Whatever interrupts a request kills it, as the stream is then out of step."""

    def __init__(
        self,
        *,
        sandboxed: bool,
        gpu: bool = False,
        launcher: Sequence[str] = (),
        driver_cache: Path | None = None,
        relay: Sequence[str] = (),
        program: Sequence[str] = (),
    ) -> None:
        """A `relay` is started in the worker's place, with the user's environment, and carries frames to and from one.

        It reads them on standard input and writes them on standard output. What it says on standard error is the log.
        """
        self.sandboxed = sandboxed
        self.alive = True
        self._busy = False
        self._wrapped = bool(launcher)
        self._log = bytearray()
        self._loop = asyncio.get_running_loop()
        self._silent = asyncio.Event()  # every process that shared the log has ended
        self._scratch = None if sandboxed else Scratch()
        folder = self._scratch.path if self._scratch else Path("/tmp")
        command = list(relay) or [*launcher, *(program or sandbox.worker_command())]
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._output, their_output = os.pipe()
        try:
            self._child = subprocess.Popen(
                sandbox.confined(command, gpu=gpu, driver_cache=driver_cache) if sandboxed else command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno() if relay else their_output,
                stderr=their_output,
                env=None if relay else sandbox.environment(folder, driver_cache),
                cwd=folder,
                start_new_session=True,
            )
        except OSError as error:
            self._socket.close()
            os.close(self._output)
            raise DeviceError(f"cannot start a worker: {error}") from error
        finally:
            theirs.close()
            os.close(their_output)
        self._loop.add_reader(self._output, self._drain)
        self._reaper = threading.Thread(target=self._reap, daemon=True)

    @property
    def log(self) -> str:
        """The start and the end of what the process has printed."""
        return self._log.decode(errors="replace")

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> tuple[Message, NDArray[np.uint8]]:
        """The reply and its raw bytes, of which there may be `limit` at most."""
        try:
            async with asyncio.timeout(timeout):
                reply, data = await self._exchange(message, memoryview(payload), limit)
        except TimeoutError:
            self.kill()
            raise WorkerTimeoutError(f"no answer within {timeout:.3g} s") from None
        except (ConnectionError, EOFError):
            raise (await self._cause_of_death() if self.alive else WorkerLostError("the worker was closed")) from None
        except BaseException:
            self.kill()
            raise
        if "error" in reply:
            error = protocol.error_from(reply)
            if isinstance(error, WorkerLostError):
                await self.finish()
            raise error
        return reply, data

    async def finish(self) -> None:
        """Ends the process, but lets a tool around it write its report."""
        try:
            if self.alive and self._wrapped:
                with suppress(OSError):
                    self._socket.send(protocol.frame({"op": "exit"}, 0))
                await self._wait_for_silence(5 * _EXIT_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._reaper.start()
        if not self._busy:  # else the event loop is watching it, and will wake the request that waits
            self._socket.close()

    async def close(self) -> None:
        self.kill()
        await self._wait_for_silence(_EXIT_SECONDS)
        await asyncio.to_thread(self._reaper.join, _EXIT_SECONDS)

    async def _exchange(self, message: Message, payload: memoryview, limit: int) -> tuple[Message, NDArray[np.uint8]]:
        self._busy = True
        try:
            await self._loop.sock_sendall(self._socket, protocol.frame(message, payload.nbytes))
            if payload.nbytes:
                await self._loop.sock_sendall(self._socket, payload)
            return await self._receive(limit)
        finally:
            self._busy = False
            if not self.alive:
                self._socket.close()

    async def _receive(self, limit: int) -> tuple[Message, NDArray[np.uint8]]:
        # On a CPU the kernel shares the worker's memory, so a reply can be anything.
        text_size, payload_size = protocol.LENGTHS.unpack((await self._read(protocol.LENGTHS.size)).data)
        reply = None
        if text_size <= protocol.MAX_MESSAGE and payload_size <= limit:
            with suppress(ValueError, RecursionError):
                reply = json.loads((await self._read(text_size)).tobytes())
        if not isinstance(reply, dict):
            raise WorkerCrashError("the worker's reply was corrupt")
        return reply, await self._read(payload_size)

    async def _read(self, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        view, done = data.data, 0
        while done < size:
            count = await self._loop.sock_recv_into(self._socket, view[done:])
            if not count:
                raise EOFError
            done += count
        return data

    def _drain(self) -> None:
        chunk = os.read(self._output, 1 << 16)
        self._log += chunk
        del self._log[_LOG_BYTES // 2 : -_LOG_BYTES // 2]
        if not chunk:
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._silent.set()

    def _reap(self) -> None:
        self._child.wait()
        if self._scratch:
            self._scratch.remove()

    async def _wait_for_silence(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._silent.wait(), seconds)

    async def _cause_of_death(self) -> WorkerLostError | DeviceError:
        try:
            await self._wait_for_silence(_EXIT_SECONDS)
        finally:
            await self.close()
        status = self._child.returncode or 0
        number = -status if status < 0 else status - 128  # a wrapper reports a signal as a shell does
        if number == signal.SIGKILL or any(sign in self.log[-2000:] for sign in _OUT_OF_MEMORY):
            return WorkerMemoryError("the worker ran out of memory, or was killed")
        cause = signal.strsignal(number) if number in signal.valid_signals() else f"exit status {status}"
        last_words = "" if number == signal.SIGSEGV else self.log.strip().rpartition("\n")[2][:300]
        return WorkerCrashError(f"the worker died ({str(cause).lower()})" + (f": {last_words}" if last_words else ""))
