"""All the edits of a batch as one patch, with each file in it once."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.syntax.source import SourceFile
from modelblaster.server.cli.diff import diff_root, show_diff, unified_diff
from modelblaster.server.cli.output import complain
from modelblaster.server.cli.writing import Edit, replacing, write_results


@dataclass
class Patch:
    workspace: Path
    file: Path | None = None  # where it goes by default, if it is too long to print
    _edits: dict[Path, Edit] = field(default_factory=dict)  # from the first text to the last

    def add(self, edits: Iterable[Edit]) -> None:
        """Each follows on from the last edit of its file, unless the user has changed that since."""
        for edit in edits:
            earlier = self._edits.get(path := edit.source.path.resolve())
            self._edits[path] = (
                replace(earlier, text=edit.text) if earlier and earlier.text == edit.source.text else edit
            )

    def __bool__(self) -> bool:
        return bool(self._edits)

    @property
    def root(self) -> Path:
        """Where it applies."""
        return diff_root(list(self._edits), self.workspace) if self._edits else Path.cwd()

    def show(self) -> None:
        for source, diff in self._diffs():
            if source.encoding.startswith("utf-16"):  # as text it would not apply, and then none of the rest would
                complain(f"{source.path} is UTF-16, so its edit is not printed; --patch FILE would hold it")
            else:
                show_diff(diff, source.encoding)

    def text(self) -> str:
        return "".join(diff for _, diff in self._diffs())

    def write(self, file: Path) -> None:
        if file == self.file:
            file.parent.mkdir(parents=True, exist_ok=True)
        write_results([replace(replacing(Path(os.devnull), self._content()), target=file)])

    def _content(self) -> bytes:
        """Byte for byte, whatever the files' encodings."""
        diffs = (diff.split("\n", 2) for _, diff in self._diffs("latin-1"))
        return b"".join(os.fsencode(f"{old}\n{new}\n") + hunks.encode("latin-1") for old, new, hunks in diffs)

    def _diffs(self, encoding: str | None = None) -> list[tuple[SourceFile, str]]:
        root, edits = self.root, (self._edits[each] for each in sorted(self._edits))
        pairs = (pair for each in edits for pair in _steps(each))
        return [(source, diff) for source, text in pairs if (diff := unified_diff(source, text, root, encoding))]


def _steps(edit: Edit) -> list[tuple[SourceFile, str]]:
    """A unified diff cannot make an empty file, such as an `__init__.py`, but two can."""
    if edit.text or edit.source.path.exists():
        return [(edit.source, edit.text)]
    return [(edit.source, "\n"), (replace(edit.source, raw=b"\n", text="\n"), "")]
