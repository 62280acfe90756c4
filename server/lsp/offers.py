"""Keeps offers in step with the buffers: one is shown only while its edit can be made, in all of its files."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from modelblaster.engine.episode.results import OtherFile
from modelblaster.engine.errors import InputError
from modelblaster.engine.project.sources import text_of
from modelblaster.engine.syntax.source import read_source
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.editor import Change
from modelblaster.server.lsp.launchers import uri_beside
from modelblaster.server.lsp.record import Edit, Record
from modelblaster.server.lsp.text import Text
from modelblaster.targets.language import Language

if TYPE_CHECKING:
    from modelblaster.server.lsp.session import Session

PAUSE = 1.0  # seconds without an edit, after which offers are made afresh
PAUSE_CHARACTERS = 20_000  # a longer file waits longer, as it takes longer


@dataclass(frozen=True)
class Side:
    """One file of an edit."""

    uri: str
    version: int | None  # None unless the editor has it open
    buffer: Text
    after: str

    @property
    def change(self) -> Change:
        return Change(self.uri, self.version, self.buffer.edits_to(self.after))

    @property
    def preview(self) -> dict[str, object]:
        before = self.buffer.normalised().source
        return {"uri": self.uri, "version": self.version, "before": before, "after": self.after}


class Offers:
    def __init__(self, session: "Session") -> None:
        self._session = session

    async def sides(self, document: Document, offer: Record) -> list[Side] | None:
        """The kernel's file and then the others, for the buffers as they are when this returns. None if it is stale."""
        while True:
            analysis = await self._session.analyse(document)  # with the headers that are on disk now
            if not offer.kernel_in(analysis):
                return None
            opened = self._session.opened()
            edit = await self._replay(document, analysis, offer)
            if analysis.buffer is not document.buffer or opened != self._session.opened():
                continue
            if edit is None or any(self._session.text_at(each.path) != each.before for each in edit.others):
                return None
            others = [self.side(document, each) for each in edit.others]
            return [Side(document.uri, analysis.version, analysis.buffer, edit.text), *others]

    async def edit(self, document: Document, offer: Record) -> types.WorkspaceEdit | None:
        sides = await self.sides(document, offer)
        return self._session.editor.edit(*(each.change for each in sides)) if sides else None

    def side(self, document: Document, other: OtherFile) -> Side:
        assert document.file
        if opened := self._session.document_at(other.path):
            return Side(opened.uri, opened.version, opened.buffer, other.after)
        source = other.before
        with suppress(InputError):
            source = source.replace("\n", next(iter(read_source(other.path).line_ends), "\n"))
        buffer = Text(source, self._session.editor.workspace.position_codec)
        return Side(uri_beside(other.path, document.file), None, buffer, other.after)

    def neighbours(self, document: Document) -> dict[Path, str]:
        """The texts of the files that its offers rest on, and of open ones that name their kernels."""
        offers = [each for each in document.records if each.is_offer]
        if not offers or not document.latest or document.latest.language is not Language.CUDA:
            return {}
        opened = self._session.opened()
        texts = {each.path: text_of(each.path) for offer in offers for each in offer.result.others}
        return texts | {
            path: text
            for path, text in opened.items()
            if path != document.real and (path in texts or any(each.result.kernel in text for each in offers))
        }

    def check_soon(self, document: Document, analysis: Analysis) -> None:
        """So that none is shown that could not be applied, and applying one need not wait."""
        if document.checking:
            document.checking.cancel()
        if any(record.is_offer for record in document.records):
            document.checking = self._session.editor.spawn(self._check_after_pause(document, analysis))

    async def retry(self, uri: str) -> None:
        """Those that are hidden because they could not be made for an earlier text, without waiting for a pause."""
        if (document := self._session.documents.get(uri)) and document.refused:
            analysis = await self._session.analysis(document)
            await self.check(document, analysis, [each for each in document.records if each.id in document.refused])

    async def check(self, document: Document, analysis: Analysis, records: Iterable[Record]) -> None:
        for record in records:
            if record.is_offer and record.kernel_in(analysis) and self._session.is_open(document):
                await self._replay(document, analysis, record)

    async def _check_after_pause(self, document: Document, analysis: Analysis) -> None:
        await asyncio.sleep(PAUSE * max(1, len(analysis.text.source) / PAUSE_CHARACTERS))
        await self._session.in_background(bool)  # so that checks of old versions never queue up
        await self.check(document, analysis, list(document.records))

    async def _replay(self, document: Document, analysis: Analysis, offer: Record) -> Edit | None:
        last = document.replays.get(offer.id)
        made = await self._session.in_background(offer.replayed, analysis, self._session.opened(), last)
        if any(each is offer for each in document.records) and analysis.buffer is document.buffer:
            document.replays[offer.id] = made
            was_refused = document.refused.pop(offer.id, None)
            if made.edit is None:
                document.refused[offer.id] = analysis.text.source
            if was_refused != document.refused.get(offer.id):
                self._session.publish(document)
        return made.edit
