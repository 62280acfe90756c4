"""Calls our own functions on a host, many at a time, over one connection. `agent.py` is the other side."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from modelblaster.targets.errors import HostError, LinkLostError
from modelblaster.targets.remote.packing import Handle, Unpacker
from modelblaster.targets.remote.shell import Shell
from modelblaster.targets.remote.wire import SilenceError, Wire

T = TypeVar("T")


class Link:
    """It lasts until the event loop ends, unless it is lost. Cancelling a call cancels it at the far end too."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._wire = Wire(shell.reader, shell.writer, Unpacker())
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {0: asyncio.Future()}
        self._loss = ""
        self._listening = asyncio.create_task(self._listen())

    @property
    def alive(self) -> bool:
        return not self._loss

    async def ready(self) -> None:
        await self._waiting[0]

    async def call(self, function: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """A `Handle` among the arguments stands for what it holds."""
        result: T = await self._ask("call", next(self._numbers), (function, *arguments))
        return result

    async def enter(self, function: Callable[..., AbstractAsyncContextManager[Any]], *arguments: object) -> Handle:
        """The context is left when the handle is dropped, or the connection ends."""
        await self._ask("enter", number := next(self._numbers), (function, *arguments))
        return Handle(number)

    def keep(self, value: object) -> Handle:
        self._wire.send("keep", number := next(self._numbers), value)
        return Handle(number)

    def drop(self, handle: Handle) -> None:
        self._wire.send("drop", handle.number)

    async def _ask(self, verb: str, number: int, value: object) -> Any:
        if self._loss:
            raise LinkLostError(self._loss)
        self._wire.send(verb, number, value)
        self._waiting[number] = asyncio.Future()
        try:
            return await self._waiting[number]
        except asyncio.CancelledError:
            self.drop(Handle(number))
            raise
        finally:
            del self._waiting[number]

    async def _listen(self) -> None:
        name = self._shell.name
        loss = f"the connection to {name} was closed"
        try:
            await self._wire.listen(self._hear)
        except (OSError, EOFError):
            loss = str(await self._shell.why_lost())
        except SilenceError as error:
            loss = f"the connection to {name} dropped: {error}"
        except Exception as error:
            loss = f"what {name} sent cannot be understood ({type(error).__name__}: {error})"
        finally:
            self._loss = loss
            self._shell.close()
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_exception(LinkLostError(loss))

    def _hear(self, verb: str, number: int, value: Any) -> None:
        if verb != "beat" and (waiting := self._waiting.get(number)) and not waiting.done():
            if verb == "raise":
                waiting.set_exception(self._error(*value))
            else:
                waiting.set_result(value)

    def _error(self, kinds: list[str], message: str, attributes: dict[str, object]) -> Exception:
        """As the nearest of its kinds that is ours and known here."""
        for module, _, name in (each.partition(":") for each in kinds if each.startswith("modelblaster.")):
            kind = getattr(sys.modules.get(module), name, None)
            if isinstance(kind, type) and issubclass(kind, Exception):
                error = kind.__new__(kind, message)
                vars(error).update(attributes)
                return error
        return HostError(f"a fault of ours on {self._shell.name} ({kinds[0].partition(':')[2]}: {message})")
