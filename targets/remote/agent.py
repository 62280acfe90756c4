"""The far end of a `Link`. It runs no kernel itself, and all that it has started ends with the connection."""

import asyncio
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakSet

from modelblaster.targets.remote.packing import Unpacker
from modelblaster.targets.remote.wire import SilenceError, Wire

_GRACE_SECONDS = 3.0
_stopped: WeakSet[asyncio.Task[None]] = WeakSet()


def main() -> NoReturn:
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # so that no library's print is taken for a frame
    asyncio.new_event_loop().run_until_complete(_Agent().serve(requests, replies))
    os._exit(0)  # workers end with their parent, and no thread may hold that up


class _Agent:
    def __init__(self) -> None:
        self._held: dict[int, object] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def serve(self, requests: int, replies: int) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=1 << 22)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(requests, "rb"))
        pipe, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, os.fdopen(replies, "wb"))
        self._wire = Wire(reader, asyncio.StreamWriter(pipe, flow, None, loop), Unpacker(self._held.get))
        listening = asyncio.create_task(self._wire.listen(self._obey))
        for number in (signal.SIGHUP, signal.SIGTERM):
            loop.add_signal_handler(number, listening.cancel)
        self._wire.send("ready")
        with suppress(EOFError, OSError, SilenceError, asyncio.CancelledError):
            await listening
        if tasks := list(self._tasks.values()):
            for task in reversed(tasks):
                _stop(task)
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)

    def _obey(self, verb: str, number: int, value: Any) -> None:
        match verb:
            case "keep":
                self._held[number] = value
            case "call" | "enter":
                task = self._tasks[number] = asyncio.create_task(self._answer(verb, number, *value))
                task.add_done_callback(lambda _: self._tasks.pop(number))
            case "drop":
                self._held.pop(number, None)
                if running := self._tasks.get(number):
                    _stop(running)

    async def _answer(self, verb: str, number: int, function: Any, *arguments: Any) -> None:
        try:
            if verb == "call":
                self._wire.send("return", number, await function(*arguments))
                return
            async with function(*arguments) as self._held[number]:
                self._wire.send("return", number)
                await asyncio.Future()  # until it is dropped
        except Exception as error:
            if not type(error).__module__.startswith("modelblaster."):
                traceback.print_exc(file=sys.stderr)
            kind = [f"{each.__module__}:{each.__name__}" for each in type(error).__mro__]
            plain = {name: it for name, it in vars(error).items() if isinstance(it, str | tuple | None)}
            self._wire.send("raise", number, (kind, str(error), plain))


def _stop(task: asyncio.Task[None]) -> None:
    """A second cancellation would interrupt its tidying up."""
    if task not in _stopped:
        _stopped.add(task)
        task.cancel()
