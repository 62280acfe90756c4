"""Reads `compile_commands.json`. It may come from a stranger: no command is run, and only allowed flags are kept."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.limits import MAX_DATABASE_BYTES, MAX_FILE_BYTES
from modelblaster.engine.project.sources import nearest, period
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.files import Folders
from modelblaster.engine.workload.flags import allowed_flags

_NAME = "compile_commands.json"
_BUILD_FOLDERS = ("build*", "build*/*", "cmake-build-*", "out", "out/build/*")
_SHORT = {
    **dict.fromkeys(("-I", "-isystem", "-iquote", "--include-path", "--system-include"), "-I"),
    **dict.fromkeys(("-D", "--define-macro"), "-D"),
    **dict.fromkeys(("-U", "--undefine-macro"), "-U"),
    **dict.fromkeys(("-include", "--pre-include"), "-include="),
    **{dashes + name: f"-{name}=" for name in ("std", "maxrregcount", "fmad", "ftz") for dashes in ("-", "--")},
}
_FOR_OTHER_TOOLS = ("-Xcompiler", "--compiler-options", "-Xptxas", "-Xlinker", "-Xclang", "-o", "-MF", "-MT")
_CUDA, _C = {".cu", ".cuh"}, {".c", ".cc", ".cpp", ".cxx"}
_HEADERS = {".h", ".hh", ".hpp", ".hxx", ".inl"}


@dataclass(frozen=True)
class _Entry:
    directory: Path
    command: str | tuple[str, ...]


def recorded_flags(path: Path, workspace: Path) -> tuple[str, ...]:
    """Those of the file's entry. A header or a CUDA file without one takes those of the nearest source."""
    try:
        return _recorded(path.resolve(), workspace.resolve(), period())
    except (OSError, ValueError, RuntimeError):
        return ()


@lru_cache(maxsize=64)
def _recorded(path: Path, workspace: Path, period: int) -> tuple[str, ...]:
    for database in _databases(path, workspace):
        status = database.stat()
        entries = _entries(database, (status.st_size, status.st_mtime_ns))
        if entry := _entry_for(path, entries):
            return tuple(_allowed(entry, workspace))
    return ()


def _databases(path: Path, workspace: Path) -> Iterator[Path]:
    for folder in (each for each in path.parents if each.is_relative_to(workspace)):
        found = [
            folder / _NAME,
            *(each for where in _BUILD_FOLDERS for each in sorted(folder.glob(f"{where}/{_NAME}"))),
        ]
        yield from (each for each in found if each.is_file())


def _entry_for(path: Path, entries: Mapping[Path, _Entry]) -> _Entry | None:
    suffix = path.suffix.lower()
    if path in entries or suffix not in _CUDA | _HEADERS:
        return entries.get(path)
    for kinds in (_CUDA, _C) if suffix in _HEADERS else (_CUDA,):
        if alike := [each for each in entries if each.suffix.lower() in kinds]:
            return entries[nearest(path, [each for each in alike if each.stem == path.stem] or alike)[0]]
    return None


@lru_cache(maxsize=4)
def _entries(database: Path, stamp: tuple[int, int]) -> dict[Path, _Entry]:
    """The first for each file. What is malformed is passed over, as a build may be writing it."""
    try:
        listed = json.loads(database.read_bytes()) if stamp[0] <= MAX_DATABASE_BYTES else []
    except (ValueError, RecursionError):
        return {}
    entries: dict[Path, _Entry] = {}
    for each in listed if isinstance(listed, list) else ():
        with suppress(TypeError, KeyError, AttributeError, ValueError):
            directory, given = database.parent / each.get("directory", ""), each.get("arguments") or each["command"]
            command = given if isinstance(given, str) else tuple(map(str, given))
            entries.setdefault(Path(os.path.realpath(directory / each["file"])), _Entry(directory, command))
    return entries


def _allowed(entry: _Entry, workspace: Path) -> Iterator[str]:
    """Most of a command is for the host's compiler, so a flag that is not allowed is dropped without complaint."""
    folders = Folders(entry.directory, workspace)
    words = shlex.split(entry.command) if isinstance(entry.command, str) else entry.command
    for flag in _joined(list(_expanded(words, folders))):
        with suppress(MalformedError):
            yield from allowed_flags([flag], None, folders)


def _expanded(words: Sequence[str], folders: Folders) -> Iterator[str]:
    """CMake gives nvcc its include folders in a file."""
    remaining = iter(words)
    for word in remaining:
        name = next(remaining, "") if word in ("--options-file", "-optf") else word[1:] if word[:1] == "@" else None
        if name is None:
            yield word
            continue
        with suppress(MalformedError, OSError, ValueError):
            if (file := folders.resolve(name)).is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                yield from shlex.split(file.read_text())


def _joined(words: Sequence[str]) -> Iterator[str]:
    """Each flag as one word, in its short spelling."""
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if word in _FOR_OTHER_TOOLS:
            next(remaining, None)
        elif name in _SHORT:
            yield _SHORT[name] + (value if equals else next(remaining, ""))
        else:
            yield "-I" + word.removeprefix("-isystem") if word.startswith("-isystem") else word
