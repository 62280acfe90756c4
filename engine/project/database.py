"""Reads `compile_commands.json`. It may come from a stranger: no command is run, and only allowed flags are kept."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.limits import MAX_DATABASE_BYTES, MAX_FILE_BYTES
from modelblaster.engine.project.sources import nearest, period, text_of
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
_COMMENT = re.compile(r"/\*.*?\*/|(?<!\S)//[^\n]*", re.DOTALL)
_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)(?![\w(])(.*)\n")
_WRAPPER = re.compile(rf'(?:\s*{_DEFINE.pattern})*\s*#[ \t]*include[ \t]*"(?P<source>[^"\n]+)"\s*')
_MAX_WRAPPER_BYTES = 4096
_MOST_ENTRIES = 32


@dataclass(frozen=True)
class _Entry:
    directory: Path
    command: str | tuple[str, ...]
    macros: tuple[str, ...] = ()  # a wrapper's, as flags


def recorded_flags(path: Path, workspace: Path) -> tuple[str, ...]:
    """Those of the file's first entry. A header or a CUDA file without one takes those of the nearest source."""
    return next(iter(recorded_builds(path, workspace)), ())


def recorded_builds(path: Path, workspace: Path) -> tuple[tuple[str, ...], ...]:
    """The flags of each entry that compiles the file, itself or through a wrapper."""
    try:
        return _recorded(path.resolve(), workspace.resolve(), period())
    except (OSError, ValueError, RuntimeError):
        return ()


@lru_cache(maxsize=64)
def _recorded(path: Path, workspace: Path, period: int) -> tuple[tuple[str, ...], ...]:
    for database in _databases(path, workspace):
        status = database.stat()
        stamp = status.st_size, status.st_mtime_ns
        entries = _entries_for(path, _entries(database, stamp))
        if not entries and path.suffix.lower() in _C:
            entries = _wrapped(database, stamp, workspace).get(path, [])
        if entries:
            return tuple(dict.fromkeys(tuple(_allowed(each, workspace)) for each in entries[:_MOST_ENTRIES]))
    return ()


def _databases(path: Path, workspace: Path) -> Iterator[Path]:
    for folder in (each for each in path.parents if each.is_relative_to(workspace)):
        found = [
            folder / _NAME,
            *(each for where in _BUILD_FOLDERS for each in sorted(folder.glob(f"{where}/{_NAME}"))),
        ]
        yield from (each for each in found if each.is_file())


def _entries_for(path: Path, entries: Mapping[Path, list[_Entry]]) -> list[_Entry]:
    suffix = path.suffix.lower()
    if path in entries or suffix not in _CUDA | _HEADERS:
        return entries.get(path, [])
    for kinds in (_CUDA, _C) if suffix in _HEADERS else (_CUDA,):
        if alike := [each for each in entries if each.suffix.lower() in kinds]:
            return entries[nearest(path, [each for each in alike if each.stem == path.stem] or alike)[0]][:1]
    return []


@lru_cache(maxsize=4)
def _wrapped(database: Path, stamp: tuple[int, int], workspace: Path) -> dict[Path, list[_Entry]]:
    """A build may make several objects of one source, each from a file of a few `#define` lines and an `#include`."""
    found: dict[Path, list[_Entry]] = {}
    for path, entries in _entries(database, stamp).items():
        with suppress(OSError, ValueError):
            is_small = path.is_relative_to(workspace) and path.stat().st_size <= _MAX_WRAPPER_BYTES
            if is_small and (wrapper := _WRAPPER.fullmatch(code := _COMMENT.sub(" ", text_of(path)))):
                macros = tuple(f"-D{name}={value.strip()}" for name, value in _DEFINE.findall(code))
                source = Path(os.path.realpath(path.parent / wrapper["source"]))
                found.setdefault(source, []).append(replace(entries[0], macros=macros))
    return found


@lru_cache(maxsize=4)
def _entries(database: Path, stamp: tuple[int, int]) -> dict[Path, list[_Entry]]:
    """What is malformed is passed over, as a build may be writing it."""
    try:
        listed = json.loads(database.read_bytes()) if stamp[0] <= MAX_DATABASE_BYTES else []
    except (ValueError, RecursionError):
        return {}
    entries: dict[Path, list[_Entry]] = {}
    for each in listed if isinstance(listed, list) else ():
        with suppress(TypeError, KeyError, AttributeError, ValueError):
            directory, given = database.parent / each.get("directory", ""), each.get("arguments") or each["command"]
            command = given if isinstance(given, str) else tuple(map(str, given))
            entries.setdefault(Path(os.path.realpath(directory / each["file"])), []).append(_Entry(directory, command))
    return entries


def _allowed(entry: _Entry, workspace: Path) -> Iterator[str]:
    """Most of a command is for the host's compiler, so a flag that is not allowed is dropped without complaint."""
    folders = Folders(entry.directory, workspace)
    words = shlex.split(entry.command) if isinstance(entry.command, str) else entry.command
    for flag in _joined([*_expanded(words, folders), *entry.macros]):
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
