"""A header with no guard may give something else each time that it is included, so it is read again."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.runs import Run
from modelblaster.engine.syntax.tokens import is_word

_MOST_REPEATS = 16


@dataclass
class Inclusions:
    _read: dict[Path, tuple[Span, Sequence[Run]]] = field(default_factory=dict)
    _repeats: int = 0

    def note(self, path: Path, span: Span, runs: Sequence[Run]) -> None:
        self._read[path] = span, runs

    def again(self, path: Path, macros: Container[str]) -> tuple[Span, Sequence[Run]] | None:
        """Where its text is, and what it holds. None if a second reading would give nothing."""
        if path not in self._read or self._repeats >= _MOST_REPEATS or _is_spent(self._read[path][1], macros):
            return None
        self._repeats += 1
        return self._read[path]


def _is_spent(runs: Sequence[Run], macros: Container[str]) -> bool:
    """Whether it has `#pragma once`, or all of it is under one test that a macro is not yet defined."""
    if not runs or any((run.directive, run.words) == ("pragma", ("once",)) for run in runs):
        return True
    first = [each.text for each in runs[0].tokens]
    if first[:2] != ["#", "ifndef"] and first[:4] != ["#", "if", "!", "defined"]:
        return False
    depth = 0
    for kind in [run.directive for run in runs if run.directive][:-1]:
        depth += kind.startswith("if") - (kind == "endif")
        if not depth:
            return False
    return [word for word in first if is_word(word)][-1] in macros
