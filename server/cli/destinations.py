"""Where the edits of one `optimize` go, and what its files have become so far."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.episode.session import FileResult
from modelblaster.engine.errors import InputError
from modelblaster.engine.syntax.source import SourceFile, decoded, read_source
from modelblaster.server.cli.writing import Edit


@dataclass
class Destinations:
    given: Path  # the file or folder to optimise
    out: Path | None
    in_place: bool
    # Edits that did not go over their files. Several kernels' launches may be in one, and each diff follows the last.
    _edited: dict[Path, SourceFile] = field(default_factory=dict)

    @property
    def opened(self) -> dict[Path, str]:
        """The copies are no part of the program, though they may lie in its workspace."""
        copies = filter(None, map(self.target, self._edited)) if self.out else ()
        return {each.resolve(): "" for each in copies} | {path: source.text for path, source in self._edited.items()}

    def current(self, source: SourceFile) -> SourceFile:
        return replace(self._edited.get(source.path.resolve(), source), path=source.path)

    @property
    def within(self) -> Path | None:
        """No file is edited that `--out` has no place for: what is written there must be a whole program's worth."""
        return self.given.resolve() if self.out else None

    def edited(self, path: Path) -> SourceFile | None:
        return self._edited.get(path)

    def target(self, path: Path) -> Path | None:
        if self.out is None or not self.given.is_dir():
            return path if self.in_place else self.out
        inside = path.is_relative_to(self.given) and ".." not in path.relative_to(self.given).parts
        return self.out / (path.relative_to(self.given) if inside else path.resolve().relative_to(self.given.resolve()))

    def edits(self, source: SourceFile, found: FileResult) -> list[Edit]:
        """The kernels' file, and then each other one that changes."""
        edits = [Edit(source, found.text, self.target(source.path))]
        for other in found.others:
            path = other.path.relative_to(Path.cwd()) if other.path.is_relative_to(Path.cwd()) else other.path
            edits.append(Edit(self._as_read(path, other.before), other.after, self.target(path)))
        return edits

    def note(self, edits: list[Edit]) -> None:
        for edit in (each for each in edits if not each.is_over_source and each.text != each.source.text):
            self._edited[edit.source.path.resolve()] = decoded(edit.source.path, edit.content)

    def _as_read(self, path: Path, text: str) -> SourceFile:
        """If it has changed since, then the text that the episode saw, so that writing over it is refused."""
        try:
            source = self.current(read_source(path))
            return source if source.text == text else decoded(path, source.encode(text))
        except InputError:
            return decoded(path, text.encode())
