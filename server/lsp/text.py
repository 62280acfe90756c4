"""An editor's buffer: positions in the client's units, and the changes that it sends and receives.

The engine sees every line end as "\\n", and no byte-order mark. Positions are the client's in both texts.
"""

import re
from bisect import bisect_right
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from modelblaster.engine.ir.expressions import Span

_LINE_END = re.compile(r"\r\n|\r|\n")  # the protocol's three: `str.splitlines` also splits at form feeds
_MARK = "\ufeff"  # most clients take it off
_LINE = re.compile(r".*\n|.+")


class Text:
    def __init__(self, source: str, codec: PositionCodec, margin: int = 0) -> None:
        self.source = source
        self._codec = codec
        self._margin = margin  # the client's units before the first character
        first = _LINE_END.search(source)
        self.line_end = first[0] if first else "\n"

    @cached_property
    def _starts(self) -> list[int]:
        if "\r" in self.source:
            return [0, *(end.end() for end in _LINE_END.finditer(self.source))]
        return list(accumulate((len(line) + 1 for line in self.source.split("\n")[:-1]), initial=0))

    def line_end_at(self, offset: int) -> int:
        end = _LINE_END.search(self.source, offset)
        return end.start() if end else len(self.source)

    def normalised(self) -> "Text":
        return self._plain or self

    @cached_property
    def _plain(self) -> "Text | None":
        """None if that is this one, which would be a cycle for the collector."""
        is_marked = self.source.startswith(_MARK)
        if not is_marked and "\r" not in self.source:
            return None
        margin = self._codec.client_num_units(_MARK) * is_marked
        return Text(_LINE_END.sub("\n", self.source.removeprefix(_MARK)), self._codec, margin)

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line means that end."""
        if position.line >= len(self._starts):
            return len(self.source)
        offset, units = self._starts[position.line], 0 if position.line else self._margin
        end = self.line_end_at(offset)
        while offset < end and units < position.character:
            units += self._codec.client_num_units(self.source[offset])
            offset += 1
        return offset

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        before = self.source[self._starts[line] : offset]
        units = len(before) if before.isascii() else self._codec.client_num_units(before)
        return types.Position(line, units if line else units + self._margin)

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def changed(self, change: types.TextDocumentContentChangeEvent) -> "Text":
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return Text(change.text, self._codec)
        start, end = self.offset(change.range.start), self.offset(change.range.end)
        return Text(self.source[:start] + change.text + self.source[end:], self._codec)

    def edits_to(self, wanted: str) -> list[types.TextEdit]:
        """Replaces only the lines that differ, so that marks and folds elsewhere stay where they are."""
        plain = self.normalised()
        old, new = _LINE.findall(plain.source), _LINE.findall(wanted)
        starts = [*plain._starts[: len(old)], len(plain.source)]
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        return [
            types.TextEdit(
                plain.range(Span(starts[head + a], starts[head + b])),
                "".join(new[head + c : head + d]).replace("\n", self.line_end),
            )
            for operation, a, b, c, d in matcher.get_opcodes()
            if operation != "equal"
        ]


def _shared(one: list[str], other: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
