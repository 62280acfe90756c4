"""Keeps one connection to a host, and makes another when that is lost."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from modelblaster.targets.errors import HostError, LinkLostError
from modelblaster.targets.remote.hosts import Host
from modelblaster.targets.remote.shell import Shell
from modelblaster.targets.remote.transport import PAUSES, despite_drops

_SULK_SECONDS = 20.0  # for so long after giving up, the kernels that follow fail at once


class _Connection(Protocol):
    @property
    def alive(self) -> bool: ...


Connection = TypeVar("Connection", bound=_Connection)


async def dial(host: Host, *, interactive: bool = False) -> Shell:
    """Having tried enough, it raises a plain `HostError`, which nobody tries again."""
    shell = Shell(host.name, host.url)
    try:
        await despite_drops(lambda: shell.connect(interactive=interactive))
    except LinkLostError as error:
        raise HostError(f"{error} (tried {len(PAUSES) + 1} times)") from None
    return shell


class Dialler(Generic[Connection]):
    def __init__(self, host: Host, start: Callable[[Shell], Awaitable[Connection]], shell: Shell | None) -> None:
        """`start` turns a shell into the connection. The first may be one that is open already."""
        self._host, self._start, self._shell = host, start, shell
        self._making: asyncio.Task[Connection] | None = None
        self._failed_at = -math.inf

    async def connection(self) -> Connection:
        if self._making is None or self._is_spent(self._making):
            self._making = asyncio.create_task(self._make())
            self._making.add_done_callback(lambda task: task.cancelled() or task.exception())  # all may have left
        return await asyncio.shield(self._making)

    def _is_spent(self, making: asyncio.Task[Connection]) -> bool:
        if not making.done() or making.cancelled():
            return making.done()
        if error := making.exception():
            return isinstance(error, LinkLostError) or time.monotonic() - self._failed_at > _SULK_SECONDS
        return not making.result().alive

    async def _make(self) -> Connection:
        shell, self._shell = self._shell, None
        try:
            shell = shell or await dial(self._host)
            return await self._start(shell)
        except BaseException:
            self._failed_at = time.monotonic()
            if shell:
                shell.close()
            raise
