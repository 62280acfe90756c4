"""Records on disk, so that offers outlast the server.

Each is one file that is written once and then renamed into place, so editors need no lock to share the folder.
"""

import hashlib
import logging
import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

from modelblaster.server.lsp.models.record import ModelRecord
from modelblaster.server.lsp.record import Record
from modelblaster.targets.home import data_dir

FORMAT = 1
MOST_FILES = 500
MOST_BYTES = 64 << 20
LONGEST_AGE = 90 * 24 * 3600  # seconds

Stored = TypeVar("Stored", Record, ModelRecord)


def save(file: Path, record: Record | ModelRecord) -> None:
    """Raises `OSError`."""
    body = _adapter(isinstance(record, ModelRecord)).dump_json([record])
    _folder().mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=_folder(), suffix=".new", delete=False) as new:
        new.write(_heading(body) + b"\n" + body)
    Path(new.name).replace(_path(file, record.id))
    _prune()


def load(file: Path) -> list[Record]:
    return _load(file, Record)


def load_model(file: Path) -> ModelRecord | None:
    return next((each for each in _load(file, ModelRecord) if each.intact_folder()), None)


def _load(file: Path, kind: type[Stored]) -> list[Stored]:
    """The newest first. What is damaged, or in another format, is passed over."""
    records: list[Stored] = []
    with suppress(OSError):
        for path in _folder().glob(_path(file, "*").name):
            try:
                heading, _, body = path.read_bytes().partition(b"\n")
                records += _adapter(kind is ModelRecord).validate_json(body) if heading == _heading(body) else []
            except (OSError, ValueError) as error:
                logging.getLogger(__name__).warning("passing over %s: %s", path, type(error).__name__)
    return sorted(records, key=lambda record: -record.at)


def remove(file: Path, record: Record) -> None:
    with suppress(OSError):
        _path(file, record.id).unlink()


def _file_key(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:24]


@cache
def _adapter(of_models: bool) -> TypeAdapter[list[Any]]:
    kind: Any = list[ModelRecord] if of_models else list[Record]
    return TypeAdapter(kind, config=ConfigDict(ser_json_inf_nan="constants"))


def _heading(body: bytes) -> bytes:
    """With a checksum: one changed digit in a kernel would still be valid JSON."""
    return b'{"format": %d, "sha256": "%s"}' % (FORMAT, hashlib.sha256(body).hexdigest().encode())


def _folder() -> Path:
    return data_dir() / "offers"


def _path(file: Path, id: str) -> Path:
    return _folder() / f"{_file_key(file)}-{id}.jsonl"


def _prune() -> None:
    statuses = {}
    for path in _folder().iterdir():
        with suppress(OSError):  # another editor may be at it too
            statuses[path] = path.stat()
    size = 0
    for count, path in enumerate(sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns), 1):
        size += statuses[path].st_size
        if count > MOST_FILES or size > MOST_BYTES or time.time() - statuses[path].st_mtime > LONGEST_AGE:
            with suppress(OSError):
                path.unlink()
