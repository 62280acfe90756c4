"""An open buffer, and all that the server keeps about it."""

import asyncio
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modelblaster.engine.episode.results import Progress
from modelblaster.server.lsp import store
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.models.record import ModelRecord
from modelblaster.server.lsp.reader import Reader
from modelblaster.server.lsp.record import Record, Replay
from modelblaster.server.lsp.text import Text

MOST_RECORDS = 3  # of one kernel: of offers, and again of other results


@dataclass
class Running:
    footprint: str | None  # of the kernel, when its episode was asked for
    is_estimated: bool
    task: asyncio.Task[None] = field(init=False)
    progress: Progress | None = None  # None while it waits for the device
    is_stopping: bool = False
    why_stopped: str = ""

    def stop(self, why: str = "") -> None:
        if not self.is_stopping:
            self.is_stopping, self.why_stopped = True, why
            self.task.get_loop().call_soon(self.task.cancel)  # once it has begun, or it would not tidy up


@dataclass(eq=False)
class Document:
    uri: str
    file: Path | None
    language_id: str
    version: int
    buffer: Text
    revision: int = 0  # counts the reasons to read it again: changes to it, or to the settings
    reader: Reader = field(default_factory=Reader)
    reading: asyncio.Task[Analysis] | None = None
    latest: Analysis | None = None
    episodes: dict[str, Running] = field(default_factory=dict)  # by kernel
    records: list[Record] = field(default_factory=list)  # the newest first
    model_record: ModelRecord | None = None
    is_restored: bool = False  # the stored records have been fetched
    replays: dict[str, Replay] = field(default_factory=dict)  # by offer
    refused: dict[str, str] = field(
        default_factory=dict
    )  # offers that could not be made when last tried: for what text
    neighbours: dict[Path, str] = field(default_factory=dict)  # the other files that bear on its offers, as last seen
    checking: asyncio.Task[None] | None = None
    drawn: frozenset[object] = frozenset()  # what the lenses last showed
    told: object = None  # the last state that was sent

    @cached_property
    def real(self) -> Path | None:
        return Path(os.path.realpath(self.file)) if self.file else None

    @property
    def watched(self) -> set[str]:
        """The kernels whose footprints matter."""
        return {*self.episodes, *(name for record in self.records for name in (record.name, record.entry))}

    def add(self, record: Record) -> None:
        self.records.insert(0, record)
        alike = [each for each in self.records if (each.name, each.is_offer) == (record.name, record.is_offer)]
        self.drop(alike[MOST_RECORDS:])

    def drop(self, records: list[Record]) -> None:
        for record in records:
            self.records.remove(record)
            self.replays.pop(record.id, None)
            self.refused.pop(record.id, None)
            if self.file:
                store.remove(self.file, record)
