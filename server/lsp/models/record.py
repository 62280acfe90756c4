"""The last result for a model's file."""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from modelblaster.engine.episode.results import Status
from modelblaster.engine.model.loop.publishing import MANIFEST
from modelblaster.engine.model.loop.results import ModelResult


@dataclass(frozen=True)
class ModelRecord:
    footprint: str | None  # of the text that was optimised
    result: ModelResult
    evaluating: bool
    stamp: str  # of its folder, which a later run may write again
    is_saved: bool = False  # the folder is one that the user asked for, and not the cache
    at: float = field(default_factory=time.time)
    id: str = "model"  # each replaces the last

    @property
    def is_faster(self) -> bool:
        return self.result.status is Status.IMPROVED

    def intact_folder(self) -> Path | None:
        folder = self.result.folder
        return folder if folder and self.stamp and stamp_of(folder) == self.stamp else None


def stamp_of(folder: Path | None) -> str:
    try:
        return hashlib.sha256((folder / MANIFEST).read_bytes()).hexdigest() if folder else ""
    except OSError:
        return ""
