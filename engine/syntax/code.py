"""A preprocessed file: the tokens that the compiler would see, and the way back to the text that was written."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.macros import End, Macro, Piece, Use
from modelblaster.engine.syntax.tokens import Token, join
from modelblaster.targets.language import Language


class Directive(NamedTuple):
    name: str  # "define", "pragma"
    words: tuple[str, ...]
    span: Span
    active: bool


@dataclass(eq=False)
class Expansion:
    """The tokens from `first` to `last` that one use of a macro became."""

    use: Use
    first: int
    last: int
    parent: Expansion | None  # the nearest written one round it


class Header(NamedTuple):
    name: str  # as it is included
    span: Span  # of its text, which is appended to the file's
    include: Span  # the directive in the file itself that leads to it
    path: Path
    tail: str = ""  # if it is cut short where it includes the file itself: what closes its open conditionals


class Skipped(NamedTuple):
    """A branch of a conditional that was not taken, with all the branches inside it."""

    after: int  # how many tokens of the code come before it
    tokens: list[Token]
    flags: list[str]  # if it holds a kernel: the host's macros with which it would be taken

    def as_code(self, whole: Code) -> Code:
        """Without its macros expanded."""
        code = Code(whole.text, whole.language)
        code.extend(self.tokens)
        return code


@dataclass
class Code:
    text: str  # the file's, then that of each header
    language: Language
    headers: list[Header] = field(default_factory=list)
    forced: list[str] = field(default_factory=list)  # the headers that are read before the file's first line
    is_reached: bool = False  # one of those includes the file, and is read only that far
    tokens: list[Token] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # the text of each token
    comments: list[Span] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    pragmas: dict[int, list[str]] = field(default_factory=dict)  # by the token that follows them
    macros: dict[str, Macro] = field(default_factory=dict)  # as they stand at the end
    inactive_words: set[str] = field(default_factory=set)
    skipped: list[Skipped] = field(default_factory=list)
    expansions: dict[tuple[int, int], Expansion] = field(default_factory=dict)  # the outermost for each range
    _places: dict[str, list[int]] = field(default_factory=dict)
    _written: list[Expansion] = field(default_factory=list)
    _owners: dict[int, Expansion] = field(default_factory=dict)  # by token, the innermost written expansion

    def extend(self, pieces: Iterable[Piece]) -> None:
        opened: list[Expansion] = []
        owner = None
        for piece in pieces:
            if isinstance(piece, Token):
                if owner:
                    self._owners[len(self.tokens)] = owner
                self.tokens.append(piece)
                self.words.append(piece.text)
            elif isinstance(piece, Use):
                opened.append(Expansion(piece, len(self.tokens), -1, owner))
                if piece.written:
                    owner = opened[-1]
                    self._written.append(owner)
            elif isinstance(piece, End) and any(each.use is piece.use for each in reversed(opened)):
                while (done := opened.pop()).use is not piece.use:
                    done.last = len(self.tokens) - 1  # an expansion that another macro's commas cut in two
                done.last, owner = len(self.tokens) - 1, done.parent
                self.expansions[done.first, done.last] = done

    def locate(self, first: int, last: int) -> tuple[Span, bool]:
        """The text that tokens came from, and whether that text gives exactly those tokens."""
        tokens = self.tokens
        if first not in self._owners and last not in self._owners:
            return Span(tokens[first].start, tokens[last].end), tokens[first].written and tokens[last].written
        left, around = self._widest(first, first, last)
        right, _ = self._widest(last, first, last)
        start = left.use.span.start if left else tokens[first].start
        end = right.use.span.end if right else tokens[last].end
        exact = (left.first == first if left else tokens[first].written) and (
            right.last == last if right else tokens[last].written
        )
        if around:
            start = min(start, *(token.start for token in tokens[first : last + 1]))
            end = max(end, *(token.end for token in tokens[first : last + 1]))
            exact = exact and any(arg.start <= start and end <= arg.end for arg in around.use.args)
        return Span(start, max(start, end)), exact

    def _widest(self, at: int, first: int, last: int) -> tuple[Expansion | None, Expansion | None]:
        """Of the expansions that hold token `at`: the widest not to surround the range, and the narrowest that does."""
        inner, outer = None, self._owners.get(at)
        while outer and not (outer.first <= first and last <= outer.last and outer.last - outer.first > last - first):
            inner, outer = outer, outer.parent
        return inner, outer

    def span(self, first: int, last: int) -> Span:
        return self.locate(first, last)[0]

    def places(self, word: str) -> list[int]:
        """The tokens that are `word`, once the whole file is in."""
        if not self._places:
            for at, each in enumerate(self.words):
                self._places.setdefault(each, []).append(at)
        return self._places.get(word, [])

    def is_own(self, token: int) -> bool:
        """Whether it is in the file itself, not in a header."""
        return not self.headers or self.tokens[token].start < self.headers[0].span.start

    def in_file(self, span: Span) -> Span:
        """`span`, or if that is in a header the `#include` that brings it in."""
        return next((each.include for each in self.headers if each.span.start <= span.start < each.span.end), span)

    def spelling(self, first: int, last: int) -> str:
        """Text that means these tokens: the author's own where there is some."""
        span, exact = self.locate(first, last)
        if exact:
            return self.text[span.start : span.end]
        expansion = self.expansions.get((first, last))
        if expansion and expansion.use.macro.params is None and expansion.use.whole:
            return expansion.use.macro.name
        return join(self.words[first : last + 1])

    def expansions_in(self, first: int, last: int) -> list[Expansion]:
        """The written ones that start among these tokens."""
        start, end = (bisect_left(self._written, at, key=lambda each: each.first) for at in (first, last + 1))
        return self._written[start:end]

    def comments_in(self, start: int, end: int) -> list[Span]:
        return self.comments[bisect_left(self.comments, (start,)) : bisect_left(self.comments, (end,))]

    def directives_in(self, span: Span) -> list[Directive]:
        first, end = (bisect_left(self.directives, at, key=lambda each: each.span.start) for at in span)
        return self.directives[first:end]
