"""The source files of a workspace, and which includes which. Nothing here is parsed, so it is quick and errs wide."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.errors import InputError
from modelblaster.engine.limits import MAX_WORKSPACE_ENTRIES
from modelblaster.engine.syntax.headers import HEADER_SUFFIXES
from modelblaster.engine.syntax.source import read_source

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?P<mark>["<])(?P<name>[^">\n]+)', re.MULTILINE)
_SUFFIXES = HEADER_SUFFIXES | {".cc", ".cpp", ".cxx", ".py"}
_FRESH = 5  # seconds


def is_foreign(folder: Path) -> bool:
    """Hidden, or holding installed packages."""
    return folder.name.startswith(".") or folder.name == "node_modules" or os.access(folder / "pyvenv.cfg", os.F_OK)


class Sources:
    def __init__(self, workspace: Path, opened: Mapping[Path, str] = MappingProxyType({})) -> None:
        """The texts in `opened` stand for what is on disk."""
        self._opened = opened
        self._root = workspace.resolve()
        self.is_whole = True  # if not, the workspace has more entries than the limit
        self.paths = sorted({*self._walk(), *(each for each in opened if self._belongs(each))})

    @staticmethod
    def recent(workspace: Path) -> "Sources":
        """For those who ask file after file, or at each key."""
        return _listing(workspace, period())

    def text(self, path: Path) -> str:
        return self._opened[path] if path in self._opened else text_of(path)

    def called(self, name: str) -> list[Path]:
        """The files whose paths end in `name`."""
        parts = tuple(each for each in Path(name).parts if each != "..")
        return [each for each in self._by_name.get(Path(name).name, ()) if each.parts[-len(parts) :] == parts]

    def includers(self, paths: Iterable[Path]) -> set[Path]:
        """Directly or not."""
        found: set[Path] = set()
        pending = list(paths)
        while pending:
            path = pending.pop()
            new = {each for each, name in self._includes.get(path.name, ()) if self._means(each, name, path)} - found
            found |= new
            pending += new
        return found

    def _means(self, includer: Path, name: str, path: Path) -> bool:
        beside = Path(os.path.normpath(includer.parent / name))
        if beside in self._by_name.get(beside.name, ()):
            return beside == path
        return path in nearest(includer, self.called(name))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self.paths:
            found.setdefault(path.name, []).append(path)
        return found

    @cached_property
    def _includes(self) -> dict[str, list[tuple[Path, str]]]:
        found: dict[str, list[tuple[Path, str]]] = {}
        for path in self.paths:
            for match in INCLUDE.finditer(self.text(path)):
                found.setdefault(match["name"].rpartition("/")[2], []).append((path, match["name"]))
        return found

    def _belongs(self, path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES and path.is_relative_to(self._root)

    def _walk(self) -> Iterator[Path]:
        """Links are not followed: what they lead to is listed under its own name, or lies outside."""
        folders, room = deque([self._root]), MAX_WORKSPACE_ENTRIES
        while folders and self.is_whole:
            try:
                entries = list(os.scandir(folders.popleft()))
            except OSError:
                continue
            room -= len(entries)
            self.is_whole = room >= 0
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [] if is_foreign(Path(entry.path)) else [Path(entry.path)]
                elif "." + entry.name.rpartition(".")[2].lower() in _SUFFIXES and entry.is_file(follow_symlinks=False):
                    yield Path(entry.path)


def nearest(path: Path, others: Iterable[Path]) -> list[Path]:
    """Those that share the most folders with it, and of those the least deep."""

    def distance(other: Path) -> tuple[int, int]:
        return -len(Path(os.path.commonpath([path.parent, other.parent])).parts), len(other.parts)

    distances = {each: distance(each) for each in others}
    least = min(distances.values(), default=None)
    return [each for each in distances if distances[each] == least]


def period() -> int:
    """As part of a cache's key, it makes what is kept go stale."""
    return int(time.monotonic() / _FRESH)


def text_of(path: Path) -> str:
    """Empty if it cannot be read."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return _text(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)
def _listing(workspace: Path, period: int) -> Sources:
    return Sources(workspace)


@lru_cache(maxsize=8192)
def _text(path: Path, stamp: tuple[int, int, int]) -> str:
    try:
        return read_source(path).text
    except InputError:
        return ""
