"""The user's captures: a folder each, outside any workspace, so a repository can neither plant nor publish one."""

import json
import logging
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.capture.format import FORMAT, Argument, Capture, Kernel, Variable
from modelblaster.engine.errors import InputError
from modelblaster.targets.home import data_dir

_INDEX = "capture.json"
_RECORDING = ".recording-"
_ABANDONED_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Stored:
    folder: Path
    capture: Capture

    @property
    def id(self) -> str:
        return self.folder.name

    def contents(self, held: Argument | Variable) -> Path | None:
        return self._file("buffers", held.contents)

    def source(self, kernel: Kernel) -> Path | None:
        return self._file("sources", kernel.source)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("buffers/*"))

    def _file(self, part: str, name: str | None) -> Path | None:
        path = self.folder / part / Path(name or "").name
        return path if name and path.is_file() else None


def captures_dir() -> Path:
    return data_dir() / "captures"


def stamp() -> tuple[str, ...]:
    """Changes whenever a capture is added or forgotten."""
    try:
        return tuple(sorted(each.name for each in captures_dir().iterdir() if not each.name.startswith(".")))
    except OSError:
        return ()


def captures() -> list[Stored]:
    """Newest first. One that cannot be read is left alone, with a warning."""
    found = []
    for folder in (captures_dir() / name for name in stamp()):
        with suppress(OSError):
            found.append(_read(folder, (folder / _INDEX).stat().st_mtime_ns))
    return sorted(filter(None, found), key=lambda each: each.capture.recorded_at, reverse=True)


@lru_cache(maxsize=256)
def _read(folder: Path, _changed: int) -> Stored | None:
    from pydantic import TypeAdapter  # slow to load, and most users have no captures

    try:
        document = json.loads((folder / _INDEX).read_bytes())
        if document["format"] <= FORMAT:
            return Stored(folder, TypeAdapter(Capture).validate_python(document))
        why = f"is in format {document['format']}, from a later release"
    except (ValueError, KeyError, TypeError, RecursionError):
        why = "is damaged"
    logging.getLogger(__name__).warning(f"the capture in {folder} {why}, so it is not used")
    return None


def forget(only: str | None) -> list[str]:
    """Deletes one capture or all, readable or not, and gives their ids."""
    names = [name for name in stamp() if only in (None, name)]
    for folder in (captures_dir() / name for name in names):
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / _INDEX).unlink()
        shutil.rmtree(folder, ignore_errors=True)
    return names


@contextmanager
def spool() -> Iterator[Path]:
    """A private folder to record in, on the disk that the capture will be kept on."""
    folder = captures_dir() / f"{_RECORDING}{secrets.token_hex(4)}"
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700)
    except OSError as error:
        raise InputError(f"cannot record in {folder.parent}: {error.strerror}; MODELBLASTER_HOME moves it") from None
    for other in folder.parent.glob(f"{_RECORDING}*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def keep(capture: Capture, spooled: Path) -> Stored:
    """Moves what the capture names out of the spool. It appears in one step, or not at all."""
    made = spooled / "capture"
    for part in ("buffers", "sources"):
        (made / part).mkdir(mode=0o700, parents=True)
    for name in {kernel.source for kernel in capture.kernels if kernel.source}:
        shutil.copyfile(spooled / Path(name).stem, made / "sources" / name)
    for name in {blob for kernel in capture.kernels for each in kernel.workloads for blob in each.call.blobs}:
        (spooled / name).rename(made / "buffers" / name)
    (made / _INDEX).write_text(json.dumps(asdict(capture)))
    made.chmod(0o700)
    return Stored(made.rename(captures_dir() / secrets.token_hex(4)), capture)


def superseded_by(new: Stored) -> list[Stored]:
    """The earlier captures that no episode would use again."""

    def is_repeated(old: Kernel, same_program: bool) -> bool:
        return any(
            (each.name, each.language) == (old.name, old.language)
            and (each.has_contents or not old.has_contents)
            and (set(old.files) <= set(each.files) if old.files else same_program)
            for each in new.capture.kernels
        )

    def program(capture: Capture) -> tuple[str, ...]:
        return capture.folder, *capture.command

    return [
        old
        for old in captures()
        if old.id != new.id
        and all(is_repeated(each, program(old.capture) == program(new.capture)) for each in old.capture.kernels)
    ]
