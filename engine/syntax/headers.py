"""Finds the project's own headers. A file may come from a stranger, so it can reach only source inside its project."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.errors import InputError
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.syntax.source import read_source

HEADER_SUFFIXES = frozenset(
    {".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".def", ".c", ".cuh", ".cu", ".clh", ".cl", ".opencl"}
)
_ROOT_MARKS = ("modelblaster.toml", ".git")
DATABASES = ("compile_commands.json", "build/compile_commands.json")


def project_root(folder: Path) -> Path:
    """The nearest folder at or above a resolved one that is marked as a project's; else that folder itself."""
    for marks in (_ROOT_MARKS, DATABASES):
        for each in (folder, *folder.parents):
            if any((each / mark).exists() for mark in marks):
                return each
    return folder


class Headers:
    def __init__(
        self,
        path: Path,
        folders: Sequence[str],
        allowed: Sequence[str],
        opened: Mapping[Path, str] = MappingProxyType({}),
    ) -> None:
        """The file itself asks for `folders`. Those in `allowed` are known to be in the workspace.

        The texts in `opened` stand for what is on disk.
        """
        self._allowed = [Path(folder) for folder in allowed]
        self._path = path
        self._folders = [path.parent / folder for folder in folders] + self._allowed
        self._opened = opened
        self._seen: set[Path] = set()
        self._room = MAX_FILE_BYTES

    @cached_property
    def own(self) -> Path:
        return self._path.resolve()

    @cached_property
    def _root(self) -> Path:
        return project_root(self.own.parent)

    def find(self, name: str, includer: Path | None) -> Path | None:
        """None if it is out of reach."""
        try:
            for folder in ((includer or self._path).parent, *self._folders):
                if (path := folder / name) in self._opened or path.is_file():
                    path = path.resolve()
                    is_inside = any(map(path.is_relative_to, (self._root, *self._allowed)))
                    if path in self._opened or (path.suffix.lower() in HEADER_SUFFIXES and is_inside):
                        return path
        except (OSError, ValueError, RuntimeError):
            pass
        return None

    def read(self, name: str, includer: Path | None) -> tuple[Path, str] | None:
        """The header's path and text; the text is empty if it has been read before. None if it is out of reach."""
        if (path := self.find(name, includer)) is None or path == self.own:
            return None
        if path in self._seen:
            return path, ""
        self._seen.add(path)
        try:
            text = self._opened[path] if path in self._opened else read_source(path).text
        except InputError:
            return None
        self._room -= len(text)
        return (path, text) if self._room >= 0 else None
