"""What an episode came to, and which kernel that still speaks of as the user edits."""

import logging
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from modelblaster.engine.episode.results import OtherFile, Result, Status
from modelblaster.engine.errors import InputError
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.launchers import Texts, launched, reach
from modelblaster.server.lsp.reading import Found
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Edit:
    text: str  # the kernel's file, whole
    others: tuple[OtherFile, ...] = ()  # those that change with it


@dataclass(frozen=True)
class Replay:
    texts: tuple[object, ...]  # all that it was made from
    edit: Edit | None  # None if it would not be what was verified


@dataclass(frozen=True)
class Record:
    name: str
    overload: int
    footprint: str
    device: Device | None
    result: Result
    basis: str = ""  # of an offer: the text that the episode was given
    applied: str | None = None  # of an offer: the footprint of the variant
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    at: float = field(default_factory=time.time)
    reach: str | None = None  # of an offer: the digest of its launches in other files

    @property
    def is_offer(self) -> bool:
        return self.result.status is Status.IMPROVED

    @property
    def is_estimated(self) -> bool:
        return self.device is not None and self.device.estimated

    @property
    def entry(self) -> str:
        """The variant's name, with its namespaces."""
        return self.name.removesuffix(self.result.kernel) + (self.result.entry or self.result.kernel)

    @property
    def others(self) -> tuple[OtherFile, ...]:
        """The other files that an offer edits."""
        return tuple(each for each in self.result.others if each.before != each.after)

    def kernel_in(self, analysis: Analysis) -> Found | None:
        """The kernel as it was when the episode ran, or None while it is not. An undo brings it back."""
        if analysis.footprint(self.name) != self.footprint:
            return None
        if self.entry != self.name and analysis.named(self.entry):
            return None  # the variant has been added beside it
        return next(iter(analysis.named(self.name)[self.overload :]), None)

    def variant_in(self, analysis: Analysis) -> Found | None:
        """The variant, if it has been applied."""
        if self.applied is None or analysis.footprint(self.entry) != self.applied:
            return None
        return next(iter(analysis.named(self.entry)[self.overload * (self.entry == self.name) :]), None)

    def replayed(self, analysis: Analysis, opened: Texts, last: Replay | None = None) -> Replay:
        """The edit for the files as they are now. `last` is given back if nothing has changed since it was made."""
        try:
            return self._replayed(analysis, opened, last) if self.kernel_in(analysis) else Replay((), None)
        except InputError:
            return Replay((), None)
        except Exception:  # the file may be half typed
            logging.getLogger(__name__).exception("cannot make the variant of %s afresh", self.name)
            return Replay((), None)

    def _replayed(self, analysis: Analysis, opened: Texts, last: Replay | None) -> Replay:
        setup, source = analysis.setup, analysis.text.source
        assert setup and self.result.text
        others: dict[Path, str] = {}
        if setup.language is Language.CUDA:
            whole = launched(setup, analysis.whole, opened)
            if reach(analysis.whole, whole, self.name) != self.reach:
                return Replay((), None)
            others = {each.path: each.text for each in whole.launchers}
        if last and last.texts == (source, others):
            return last
        if source == self.basis and others == {each.path: each.before for each in self.result.others}:
            return Replay((source, others), Edit(self.result.text, self.others))
        from modelblaster.server.lsp.replay import replay  # the rewriter is slow to load

        return Replay((source, others), replay(self, setup, analysis.whole, whole if others else analysis.whole))
