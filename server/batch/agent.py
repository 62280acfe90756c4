"""The process that runs a batch's jobs on one device of a node. It lives only as long as its input stays open.

It works in a home of its own, which goes with it. Only the node's cache is shared, as that holds what has been
measured of its devices.
"""

import asyncio
import base64
import importlib
import json
import os
import shutil
import sys
import tempfile
import threading
import time
import zlib
from contextlib import AsyncExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

from modelblaster.engine.episode.results import Progress
from modelblaster.engine.errors import InputError, internal_error
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.feed import Feed
from modelblaster.kb.seeds import SWITCH
from modelblaster.kb.store import open_store
from modelblaster.server.batch.asking import Exchange
from modelblaster.server.batch.job import Kind, Listener, decode, encode, under
from modelblaster.server.batch.parcel import Parcel, unpack
from modelblaster.server.batch.wire import BEAT_SECONDS, Message, line, release
from modelblaster.targets.discovery import survey
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.home import cache_dir, knowledge_path
from modelblaster.targets.language import Language
from modelblaster.targets.scratch import Scratch

_GRACE_SECONDS = 2.5  # to stop its workers once it is abandoned


class Agent:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._store = scratch, scratch.path / "contents"
        self._store.mkdir()
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library's print is taken for a message
        self._sending = threading.Lock()
        self._root = b""  # where the present job's files are, as JSON spells it
        self._exchange = Exchange(self.send, scratch.path / "calls")
        self._feed: Feed | None = None
        self._has_news = asyncio.Event()
        self._kind: Kind[Any, Any]

    def send(self, op: str, **fields: Any) -> None:
        """Without its root, a path in a result or a message is the user's own again."""
        data = line(op, **fields)
        with self._sending, suppress(BrokenPipeError):
            self._output.write(data.replace(self._root, b"") if self._root else data)
            self._output.flush()

    async def serve(self, kind: str, languages: list[Language]) -> None:
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        threading.Thread(target=self._listen, args=(inbox, asyncio.current_task()), daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()
        self.send("hello", release=release())
        self._kind = importlib.import_module(f"modelblaster.server.cli.{kind}").KIND
        found = await asyncio.gather(*map(survey, languages))
        devices = [(each.id, each.language, each.kind) for one in found for each in one.devices]
        self.send("devices", devices=devices, problems=dict(zip(languages, (e.problem for e in found), strict=True)))
        job: asyncio.Task[None] | None = None
        async with AsyncExitStack() as stack, self._kind.lasting(), asyncio.TaskGroup() as group:
            while True:
                match (message := await inbox.get())["op"]:
                    case "content":
                        with (self._store / message["digest"]).open("ab") as file:
                            file.write(zlib.decompress(base64.b64decode(message["data"])))
                    case "knowledge":
                        (self._store / message["digest"]).replace(knowledge_path())
                        self._feed = Feed(await stack.enter_async_context(open_store(knowledge_path())))
                        await self._feed.begin()
                    case "job":
                        job = group.create_task(self._do(message))
                    case "answer":
                        self._exchange.hear(message)
                    case "cancel" if job:
                        job.cancel()

    async def _do(self, job: Message) -> None:
        root = Path(tempfile.mkdtemp(prefix="job-", dir=self._scratch.path))  # a new one, as listings are cached
        self._root = json.dumps(str(root))[1:-1].encode()
        sharing = asyncio.create_task(self._share_outcomes())
        try:
            ending = await self._perform(job, root)
        except InputError as error:
            ending = {"error": str(error)}
        except (DeviceError, OSError) as error:
            ending = {"trouble": str(error)}
        except asyncio.CancelledError:
            ending = {}
        except Exception as error:
            ending = {"error": internal_error(error)}
        sharing.cancel()
        await self._share()
        self.send("done", **ending)
        os.chdir(self._scratch.path)
        shutil.rmtree(root, ignore_errors=True)

    async def _perform(self, job: Message, root: Path) -> Message:
        kind, parcel, order = self._kind, decode(Parcel, job["parcel"]), decode(self._kind.order, job["order"])
        assert parcel and order
        unpack(parcel, self._store, root)
        os.chdir(under(root, parcel.cwd))
        with suppress(KnowledgeError):  # then the episode meets the same fault, and warns of it
            await (self._feed.hear(job["news"]) if self._feed else asyncio.sleep(0))
        earlier = decode(kind.result, job["earlier"])
        listener = Listener[Any](lambda each: self.send("progress", progress=encode(Progress, each)), self._on_result)
        start = time.monotonic()
        async with self._exchange.open() if order.options.llm else nullcontext():
            result = await kind.perform(order.moved(root, job["device"]), earlier and earlier.moved(root), listener)
        return {"seconds": time.monotonic() - start, "result": encode(kind.result, result)}

    def _on_result(self, result: object) -> None:
        self.send("result", result=encode(self._kind.result, result))
        self._has_news.set()

    async def _share_outcomes(self) -> None:
        """So that a node which dies takes little with it."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_SECONDS):
                    await self._has_news.wait()
            self._has_news.clear()
            await asyncio.shield(self._share(outcomes_only=True))

    async def _share(self, *, outcomes_only: bool = False) -> None:
        with suppress(KnowledgeError):
            if self._feed and (news := await self._feed.news(outcomes_only=outcomes_only)):
                self.send("news", news=news)

    def _beat(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            self.send("beat")

    def _listen(self, inbox: asyncio.Queue[Message], task: asyncio.Task[None]) -> None:
        """The pipe closes when the batch ends, and equally when the command or this node's Ray is killed."""
        with suppress(RuntimeError, ValueError), open(os.dup(0), "rb") as source:  # noqa: PTH123
            for text in source:
                task.get_loop().call_soon_threadsafe(inbox.put_nowait, json.loads(text))
        with suppress(RuntimeError):  # the loop has already finished
            task.get_loop().call_soon_threadsafe(task.cancel)
        time.sleep(_GRACE_SECONDS)
        shutil.rmtree(self._scratch.path, ignore_errors=True)
        os._exit(1)


def main() -> None:
    scratch = Scratch()
    scratch.path = scratch.path.resolve()
    try:
        (home := scratch.path / "home").mkdir()
        with suppress(OSError):
            cache_dir().mkdir(parents=True, exist_ok=True)
            (home / "cache").symlink_to(cache_dir())
        os.environ.update({"MODELBLASTER_HOME": str(home), SWITCH: "off"})  # the seed comes with the knowledge
        os.chdir(home)
        with suppress(asyncio.CancelledError):
            asyncio.run(Agent(scratch).serve(sys.argv[1], list(map(Language, sys.argv[2:]))))
    finally:
        scratch.remove()


if __name__ == "__main__":
    main()
