"""A node's calls to the language model go to the command, which alone has the key and talks to the endpoint."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from modelblaster.engine.llm.client import RELAY_VARIABLE
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.server.batch.wire import LONGEST_LINE, Message


class Exchange:
    """On the node. It takes calls from the agent's own episodes, and from the processes that they start."""

    def __init__(self, send: Callable[..., None], socket: Path) -> None:
        self._send, self._socket, self._numbers = send, socket, count()
        self._callers: dict[int, asyncio.StreamWriter] = {}
        os.environ[RELAY_VARIABLE] = str(socket)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        server = await asyncio.start_unix_server(self._take, self._socket, limit=LONGEST_LINE)
        try:
            yield
        finally:
            server.close()

    async def _take(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._callers[number := next(self._numbers)] = writer
        with suppress(OSError, ValueError):
            self._send("ask", number=number, question=json.loads(await reader.readline()))
            await reader.read()
        if self._callers.pop(number, None):
            self._send("withdraw", number=number)
        writer.close()

    def hear(self, message: Message) -> None:
        if writer := self._callers.pop(message["number"], None):
            writer.write(json.dumps(message["answer"]).encode() + b"\n")


def keyless(endpoint: Endpoint) -> Endpoint:
    """The name of a variable that is not set is kept, so that the node's warning names it."""
    return replace(endpoint, api_key_env=None if endpoint.key else endpoint.api_key_env, editor_key=None)
