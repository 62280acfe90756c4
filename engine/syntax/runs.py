"""A text cut into directives and stretches of code. A header is cut once, however often a file is read."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.macros import Macro, parse_definition
from modelblaster.engine.syntax.tokens import Token, is_comment, tokenize


class Run(NamedTuple):
    """One directive, or the code between two, without comments. Its offsets are in its own text."""

    tokens: list[Token]
    directive: str | None = None  # "define", "pragma"
    words: tuple[str, ...] = ()  # what follows that
    macro: Macro | None = None  # what it defines

    def tokens_from(self, start: int) -> list[Token]:
        """For its text at that offset in a longer one."""
        own = self.tokens
        if not start:
            return own
        return [tuple.__new__(Token, (text, at + start, end + start, True, False)) for text, at, end, _, _ in own]


class Cut(NamedTuple):
    runs: Sequence[Run]
    comments: Sequence[Span]


def cut(text: str) -> Cut:
    tokens = tokenize(text)
    comments = [Span(token.start, token.end) for token in tokens if is_comment(token.text)]
    return Cut([_run(each) for each in _runs(tokens) if each], comments)


cut_header = lru_cache(maxsize=128)(cut)


def _run(tokens: list[Token]) -> Run:
    if tokens[0].text != "#":
        return Run(tokens)
    name, rest = tokens[1].text if len(tokens) > 1 else "", tokens[2:]
    macro = parse_definition(rest) if name == "define" and rest else None
    return Run(tokens, name, tuple(each.text for each in rest), macro)


def _runs(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    run: list[Token] = []
    line_start, in_directive = True, False
    for token in tokens:
        if token.text == "\n":
            if in_directive:
                yield run
                run = []
            line_start, in_directive = True, False
        elif not is_comment(token.text):
            if line_start and token.text == "#":
                yield run
                run, in_directive = [], True
            run.append(token)
            line_start = False
    yield run
