"""The command's end of an agent: one device of a cluster, which takes one job at a time."""

import asyncio
import base64
import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from modelblaster.engine.episode.results import Progress
from modelblaster.engine.errors import InputError
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.feed import Feed, copy_to
from modelblaster.kb.store import Store
from modelblaster.server.batch.asking import keyless
from modelblaster.server.batch.job import Footprint, Kind, Listener, O, R, decode, encode
from modelblaster.server.batch.parcel import Content, Parcel, pack
from modelblaster.server.batch.wire import Message, line, release
from modelblaster.targets.scratch import Scratch

SILENCE_SECONDS = 60.0  # twelve beats
NO_RAY = "the connection to Ray ended; its head may have died"
_CANCEL_SECONDS = 4.0
_PIECE_BYTES = 1 << 20

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class LostError(Exception):
    """The agent or its node is gone, or of no more use."""


class UnfitError(LostError):
    """Starting it again would not help."""


@dataclass(frozen=True)
class Slot:
    node: str  # Ray's id
    name: str
    gpu: int | None = None  # which of the node's, as far as a count goes; None for its processors
    is_alone: bool = False  # Ray knows of no GPU on the node, so any that OpenCL finds is this slot's


class Station:
    def __init__(self, slot: Slot, streams: Streams, tell: Callable[[str], None]) -> None:
        self.slot, self._tell = slot, tell
        self._reader, self._writer = streams
        self.offers: set[str] = set()  # ids and aliases of devices
        self.problems: dict[str, str] = {}  # why it has none, by language
        self.is_closed = False
        self._sent: set[str] = set()
        self._feed: Feed | None = None
        self._inbox: asyncio.Queue[Message] = asyncio.Queue()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._loss: LostError | None = None

    async def greet(self) -> None:
        """It may wait long for its first word, while other work holds the device."""
        if (theirs := (await self._read(None)).get("release")) != release():
            raise UnfitError(f"it has ModelBlaster {theirs}, and this is {release()}; install the same on both")
        while (found := await self._read(SILENCE_SECONDS))["op"] != "devices":
            pass
        self.problems = found["problems"]
        for name, language, kind in found["devices"]:
            if self.slot.is_alone or (kind == "gpu") == (self.slot.gpu is not None):
                self.offers |= {name, language, f"{language}:{kind}"}

    async def teach(self, store: Store) -> None:
        """Gives it a copy of the knowledge base. What is learnt later goes with each job."""
        feed, scratch = Feed(store), Scratch()
        try:
            await feed.begin()
            await asyncio.to_thread(copy_to, store.database.path, copy := scratch.path / "knowledge")
            await self._send_content("knowledge", copy)
        finally:
            scratch.remove()
        await self._send("knowledge", digest="knowledge")
        self._feed = feed

    async def listen(self) -> LostError:
        """Until the end, idle or not, so that a loss is noticed at once."""
        try:
            while True:
                if (message := await self._read(SILENCE_SECONDS))["op"] != "beat":
                    self._inbox.put_nowait(message)
        except LostError as error:
            self.close(error)
            return self._loss or error

    def close(self, why: LostError | None = None) -> None:
        """Which ends the agent."""
        self._loss = self._loss or why
        self.is_closed = True
        self._inbox.put_nowait({"op": "lost"})
        self._writer.transport.abort()

    async def run(
        self, kind: Kind[O, R], order: O, earlier: R | None, footprint: Footprint, device: str, listener: Listener[R]
    ) -> tuple[R, float]:
        """The result, and the seconds that were not spent on it. Raises `InputError` and `LostError`."""
        start, llm = time.monotonic(), order.options.llm
        await self._send_job(kind, order, earlier, footprint, device)
        follow = asyncio.create_task(self._follow(kind, listener, llm))
        try:
            done = await asyncio.shield(follow)
        except asyncio.CancelledError:
            with suppress(LostError, TimeoutError):  # for its last gain, and its outcomes
                self._writer.write(line("cancel"))
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await follow
            raise
        finally:
            for call in self._calls.values():
                call.cancel()
            self._calls.clear()
        if "error" in done:
            raise InputError(done["error"])
        if "result" not in done:
            raise LostError(done.get("trouble", "its job was stopped"))
        return self._decoded(kind.result, done["result"]), time.monotonic() - start - done["seconds"]

    async def _send_job(self, kind: Kind[O, R], order: O, earlier: R | None, footprint: Footprint, device: str) -> None:
        llm = order.options.llm
        parcel, contents = pack(footprint, llm)
        try:
            encoded = encode(
                kind.order, replace(cast(Any, order), options=replace(order.options, llm=llm and keyless(llm)))
            )
            for name in contents.keys() - self._sent:
                self._sent.add(name)
                await self._send_content(name, contents[name])
        except ValueError:
            raise InputError("a name that is not valid UTF-8 cannot be sent to a node") from None
        except OSError as error:
            raise LostError(f"{error.filename} could not be sent: {error.strerror}") from None
        news = ""
        with suppress(KnowledgeError):
            news = await self._feed.news() if self._feed else ""
        fields = {"order": encoded, "earlier": encode(kind.result, earlier), "parcel": encode(Parcel, parcel)}
        await self._send("job", device=device, news=news, **fields)

    async def _follow(self, kind: Kind[O, R], listener: Listener[R], llm: Endpoint | None) -> Message:
        while True:
            match (message := await self._inbox.get())["op"]:
                case "done":
                    return message
                case "lost":
                    raise self._loss or LostError("it was closed")
                case "progress":
                    listener.on_progress(self._decoded(Progress, message["progress"]))
                case "result":
                    listener.on_result(self._decoded(kind.result, message["result"]))
                case "news" if self._feed:
                    try:
                        await self._feed.hear(message["news"])
                    except KnowledgeError as error:
                        self._tell(f"some outcomes from {self.slot.name} were not saved: {error}")
                case "ask" if llm:
                    self._calls[message["number"]] = asyncio.create_task(self._answer(llm, message))
                case "withdraw" if message["number"] in self._calls:
                    self._calls.pop(message["number"]).cancel()

    async def _answer(self, llm: Endpoint, asked: Message) -> None:
        relay = await asyncio.to_thread(import_module, "modelblaster.engine.llm.relay")  # which is slow
        with suppress(LostError):
            await self._send("answer", number=asked["number"], answer=await relay.answer(llm, asked["question"]))

    def _decoded(self, kind: type[Any], value: object) -> Any:
        try:
            return decode(kind, value)
        except ValueError:
            raise UnfitError("its results cannot be read; install the same ModelBlaster on both") from None

    async def _send_content(self, name: str, content: Content) -> None:
        for piece in _pieces(content):
            await self._send("content", digest=name, data=base64.b64encode(zlib.compress(piece, 1)).decode())

    async def _send(self, op: str, **fields: Any) -> None:
        try:
            if not self.is_closed:
                self._writer.write(line(op, **fields))
                async with asyncio.timeout(SILENCE_SECONDS):
                    return await self._writer.drain()
        except OSError:
            await asyncio.sleep(0.1)  # the reader may be told why
        raise self._loss or LostError(NO_RAY)

    async def _read(self, patience: float | None) -> Message:
        try:
            async with asyncio.timeout(patience):
                while (text := await self._reader.readline()).endswith(b"\n"):
                    with suppress(ValueError):  # the agent died in the middle of a line
                        if isinstance(message := json.loads(text), dict) and "op" in message:
                            break
                else:
                    raise LostError(NO_RAY)
        except TimeoutError:
            raise LostError(f"it was silent for {SILENCE_SECONDS:g} s") from None
        except (OSError, ValueError):
            raise LostError(NO_RAY) from None
        if message["op"] == "lost":
            raise (UnfitError if message.get("is_final") else LostError)(message["why"])
        return message


def _pieces(content: Content) -> Iterator[bytes]:
    """At least one, so that an empty file is made too."""
    if not isinstance(content, Path):
        yield content
        return
    with content.open("rb") as file:
        yield file.read(_PIECE_BYTES)
        yield from iter(partial(file.read, _PIECE_BYTES), b"")
