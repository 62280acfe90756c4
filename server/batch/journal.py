"""What an unfinished batch has done: a folder for each batch, and in it a file for each job, replaced in one step."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from modelblaster.server.batch.job import State, decode, digest
from modelblaster.targets.home import data_dir

FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Entry:
    file: str
    serial: int
    before: State
    after: State | None  # if the job's edits went over the sources
    is_done: bool  # else the result is what had been verified when it stopped
    result: Any
    node: str | None = None
    seconds: float = 0.0
    format: int = FORMAT


class Journal:
    """One that cannot be written says so once, and the batch goes on without it."""

    def __init__(self, folder: Path | None, tell: Callable[[str], None]) -> None:
        self._folder, self._tell = folder, tell
        self.entries: dict[str, Entry] = {}

    def load(self) -> None:
        unread = 0
        for path in self._folder.glob("*.json") if self._folder else ():
            try:
                document = json.loads(path.read_bytes())
                if document["format"] != FORMAT or not (entry := decode(Entry, document)):
                    raise ValueError
                self.entries[entry.file] = entry
            except (OSError, ValueError, KeyError, TypeError, RecursionError):
                unread += 1
        if unread:
            self._tell(
                f"{unread} of the journal's entries are damaged or in another format: their files are done again"
            )

    def recall(self, file: str, state: State) -> Entry | None:
        """Unless something that it rests on has changed, other than by the batch's own later edits."""
        if (entry := self.entries.get(file)) is None:
            return None
        expected = entry.after or entry.before
        for later in sorted(self.entries.values(), key=lambda each: each.serial) if entry.after else ():
            if later.after and later.serial > entry.serial:
                expected = {
                    name: later.after[name] if later.before.get(name) == value else value
                    for name, value in expected.items()
                }
        return entry if expected == state else None

    def note(self, file: str, **fields: Any) -> None:
        serial = max((each.serial for each in self.entries.values()), default=0) + 1
        entry = self.entries[file] = Entry(file, serial, **fields)
        if self._folder is None:
            return
        draft = self._folder / "draft"
        try:
            draft.write_text(json.dumps(vars(entry)))
            draft.replace(self._folder / f"{digest(os.fsencode(file))[:24]}.json")
        except OSError as error:
            self._tell(
                f"cannot write the journal in {self._folder} ({error.strerror}): a resumed batch would redo more"
            )
            self._folder = None

    def forget(self) -> None:
        with suppress(OSError):  # it was deleted meanwhile, or has become read-only
            for path in self._folder.iterdir() if self._folder else ():
                path.unlink(missing_ok=True)
        self.entries = {}


@contextmanager
def open_journal(terms: Mapping[str, object], resume: bool, tell: Callable[[str], None]) -> Iterator[Journal]:
    """A batch is known by its `terms`: the command, the folder and the options that bear on a result."""
    name = digest(json.dumps([version("modelblaster"), terms], sort_keys=True, default=str))[:24]
    folder = data_dir() / "batches" / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        tell(f"cannot keep a journal in {folder.parent} ({error.strerror}), so this batch could not be resumed")
        yield Journal(None, tell)
        return
    try:
        if not _lock(handle):
            tell("another run of this batch has the journal, so this one starts afresh and could not be resumed")
            yield Journal(None, tell)
            return
        _drop_old(folder)
        journal = Journal(folder, tell)
        (journal.load if resume else journal.forget)()
        yield journal
        with suppress(OSError):
            folder.rmdir()  # if it is empty
    finally:
        os.close(handle)


def _lock(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # some file systems have no locks
    return True


def _drop_old(own: Path) -> None:
    for other in own.parent.iterdir():
        with suppress(OSError):
            if other != own and time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(other)
