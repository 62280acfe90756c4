"""The open documents, kept read and with the editor told of what follows from them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from lsprotocol import types

from modelblaster.engine.episode.results import Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.hints.registry import not_a_rule
from modelblaster.engine.project.sources import text_of
from modelblaster.server.lsp import store
from modelblaster.server.lsp.analysis import Analysis, analyse
from modelblaster.server.lsp.diagnostics import diagnostics
from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.editor import Editor
from modelblaster.server.lsp.inference import Inference, infer
from modelblaster.server.lsp.models.finding import is_python
from modelblaster.server.lsp.models.showing import ModelView
from modelblaster.server.lsp.names import STATE_NOTIFICATION
from modelblaster.server.lsp.offers import Offers
from modelblaster.server.lsp.preferences import Preferences, despite_fault, updated
from modelblaster.server.lsp.reader import UnfinishedError
from modelblaster.server.lsp.reading import Found
from modelblaster.server.lsp.standing import Standing, standings
from modelblaster.server.lsp.state import state_of
from modelblaster.server.lsp.text import Text

POLL = 1.0  # seconds between looks at the settings and headers on disk

T = TypeVar("T")


class Session:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.documents: dict[str, Document] = {}
        self.preferences = Preferences()
        self.device_turn = asyncio.Lock()  # episodes run one at a time, or they would disturb each other's timing
        self._reader = ThreadPoolExecutor(1)
        self._queued = 0  # jobs for that thread, with the one that it is doing
        self._background = ThreadPoolExecutor(1)
        self._inferred: WeakKeyDictionary[Found, Inference] = WeakKeyDictionary()
        self.offers = Offers(self)
        self.configure(editor.options)

    async def off_loop(self, work: Callable[..., T], *args: object) -> T:
        """On the reading thread, so it must be quick: diagnostics wait behind it."""
        self._queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._reader, work, *args)
        finally:
            self._queued -= 1

    async def in_background(self, work: Callable[..., T], *args: object) -> T:
        """For what is slow: reading a file whole, inferring and rewriting."""
        return await asyncio.get_running_loop().run_in_executor(self._background, work, *args)

    def is_open(self, document: Document) -> bool:
        return self.documents.get(document.uri) is document

    def document_at(self, path: Path) -> Document | None:
        return next((each for each in reversed(self.documents.values()) if each.real == path), None)

    def opened(self) -> dict[Path, str]:
        """The buffers' texts, which stand for what is on disk."""
        sources = (each for each in self.documents.values() if not is_python(each.file, each.language_id))
        return {each.real: each.buffer.normalised().source for each in sources if each.real}

    def text_at(self, path: Path) -> str:
        document = self.document_at(path)
        return document.buffer.normalised().source if document else text_of(path)

    async def inference(self, analysis: Analysis, kernel: Found) -> Inference:
        """Worked out once for a version of the buffer."""
        if kernel not in self._inferred:
            self._inferred[kernel] = await self.in_background(infer, analysis, kernel, self.opened())
        return self._inferred[kernel]

    def configure(self, settings: object) -> None:
        before = self.preferences
        try:
            self.preferences = updated(before, settings)
        except InputError as error:
            self.preferences = despite_fault(before, settings)
            self.editor.warn_once(str(error))
        for why in filter(None, map(not_a_rule, self.preferences.hints.disable)):
            self.editor.warn_once(f"the editor's modelblaster settings: `hints.disable`: {why}")
        if self.preferences != before and self.documents:
            self.refresh_all()

    def refresh_all(self) -> None:
        for document in self.documents.values():
            self.refresh(document)
        self.editor.redraw()

    async def follow_files(self) -> None:
        """Not every editor can watch files, and few watch those outside the workspace."""
        while True:
            await asyncio.sleep(POLL)
            latest = [each.latest for each in self.documents.values() if each.latest]
            if await self.in_background(any, map(Analysis.is_outdated, latest)):
                self.refresh_all()
            self.follow_neighbours()

    def follow_neighbours(self) -> None:
        """Looks again at the offers that a change to another file bears on."""
        for document in self.documents.values():
            if (neighbours := self.offers.neighbours(document)) != document.neighbours:
                document.neighbours = neighbours
                self.refresh(document)

    def forget(self, uri: str) -> list[asyncio.Task[None]]:
        """Gives the episodes that this stops."""
        document = self.documents.pop(uri, None)
        episodes = list(document.episodes.values()) if document else []
        for running in episodes:
            running.stop()
        return [running.task for running in episodes]

    async def close(self) -> None:
        stopped = [task for uri in list(self.documents) for task in self.forget(uri)]
        await asyncio.gather(*stopped, return_exceptions=True)

    def refresh(self, document: Document) -> asyncio.Task[Analysis]:
        """Reads the buffer again. Changes that come meanwhile are read together, afterwards."""
        document.revision += 1
        if document.reading is None or document.reading.done():
            document.reading = self.editor.spawn(self._read(document))
        return document.reading

    async def analysis(self, document: Document) -> Analysis:
        """Of the buffer as it is when this returns."""
        reading = document.reading or self.refresh(document)
        while not reading.done():
            await asyncio.wait([reading])
            reading = document.reading or reading
        return reading.result()

    async def standings(self, uri: str) -> tuple[Analysis, list[Standing]] | None:
        """None unless that is an open kernel file."""
        if (document := self.documents.get(uri)) is None or (
            analysis := await self.analysis(document)
        ).language is None:
            return None
        return analysis, standings(document, analysis)

    def model_in(self, uri: str) -> ModelView | None:
        """As of the latest reading."""
        document = self.documents.get(uri)
        return (
            ModelView.of(document, document.latest) if document and document.latest and document.latest.model else None
        )

    def publish(self, document: Document) -> None:
        """Of the latest reading, unless a newer one is under way: that will publish."""
        analysis = document.latest
        if not self.is_open(document) or not analysis or analysis.buffer is not document.buffer:
            return
        current, model = standings(document, analysis), self.model_in(document.uri)
        found = model.diagnostics() if model else diagnostics(analysis, current)
        self.editor.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(document.uri, found, version=analysis.version)
        )
        drawn = frozenset(each.look for each in (*current, model) if each and each.look)
        if drawn != document.drawn:
            document.drawn = drawn
            self.editor.redraw()
        self.tell_state(document)

    def tell_state(self, document: Document) -> None:
        if self.editor.can("experimental.modelblaster.state") and document.latest:
            model = self.model_in(document.uri)
            state = model.state() if model else state_of(document, document.latest)
            if state != document.told and self.is_open(document):
                document.told = state
                self.editor.protocol.notify(STATE_NOTIFICATION, state)

    async def analyse(self, document: Document) -> Analysis:
        """A long reading gives way to other files, and turns to a newer version as soon as there is one."""
        while True:
            snapshot = (document.buffer, document.version, document.file, document.language_id, self.preferences)
            document.reader.must_give_way = partial(self._is_needed_elsewhere, document, document.buffer)
            with suppress(UnfinishedError):
                return await self.off_loop(analyse, *snapshot, document.reader)

    def _is_needed_elsewhere(self, document: Document, read: Text) -> bool:
        return self._queued > 1 or document.buffer is not read

    async def _read(self, document: Document) -> Analysis:
        while True:
            revision = document.revision
            analysis = await self.analyse(document)
            if analysis.language and document.file and not document.is_restored:
                document.is_restored = True
                document.records += await self.off_loop(store.load, document.file)
            if analysis.model and document.file and not document.is_restored:
                document.is_restored = True
                document.model_record = await self.off_loop(store.load_model, document.file)
            if names := document.watched:
                await self.off_loop(analysis.prepare, names)
            if revision == document.revision:
                break
        if document.latest and document.latest.captures != analysis.captures:  # one may have the missing facts
            document.drop([each for each in document.records if each.result.status is Status.NEEDS_INPUT])
        document.latest = analysis
        document.neighbours = self.offers.neighbours(document)
        for warning in analysis.settings.warnings:
            self.editor.warn_once(warning)
        for name, running in document.episodes.items():
            if analysis.footprint(name) not in (None, running.footprint):
                running.stop("it was edited")
        self.publish(document)
        self.offers.check_soon(document, analysis)
        return analysis
