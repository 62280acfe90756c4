"""Runs tree-sitter over a copy of some tokens that it can read without doubt.

The copy has GPU qualifiers blanked, `<<< >>>` turned into parentheses, and stand-ins wherever C's grammar depends on
knowing what is a type. Nodes lead back to the real tokens, so the copy's own text is never read.
"""

from collections.abc import Container, Iterator
from functools import lru_cache

import tree_sitter_cpp
from tree_sitter import Language as Grammar
from tree_sitter import Node as Syntax
from tree_sitter import Parser

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.keywords import ATTRIBUTES, CPP_ONLY, EXTENSIONS, QUALIFIERS
from modelblaster.engine.syntax.tokens import CLOSERS, OPENERS, closing_angle, is_word
from modelblaster.targets.language import Language

_GRAMMAR = Grammar(tree_sitter_cpp.language())
_LONGEST_REMEMBERED = 3000  # characters
_ASSEMBLY = frozenset({"asm", "__asm", "__asm__"})
_PREFIXES = frozenset({"+", "-", "*", "&", "&&", "(", "++", "--"})


class MisreadError(Exception):
    """The statement's syntax tree cannot be trusted, or is too deep: all of the statement is kept as text."""


def parse_text(text: str) -> Syntax:
    """An edit, the user's or the rewriter's, leaves most of a file as it was, so short texts are remembered."""
    return _parse(text) if len(text) <= _LONGEST_REMEMBERED else _parse.__wrapped__(text)


@lru_cache(maxsize=128)
def _parse(text: str) -> Syntax:
    return Parser(_GRAMMAR).parse(text.encode("ascii", "replace")).root_node


def part(node: Syntax, name: str) -> Syntax:
    child = node.child_by_field_name(name)
    if child is None:
        raise MisreadError
    return child


class Tree:
    """The syntax of tokens `first` to `last`. `prefix` and `suffix` stand for what surrounds them."""

    def __init__(
        self, code: Code, first: int, last: int, types: Container[str], prefix: str = "", suffix: str = ""
    ) -> None:
        self.code = code
        self.start = first
        self.words = code.words
        self._copy = _Copy(code.words[first : last + 1], code.language, types).words
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        offset = len(prefix) + 1
        for at, word in enumerate(self._copy, first):
            for extra in range(len(word) if word[:2] == ">>" else bool(word)):  # `>>` may close two templates
                self._starts[offset + extra] = self._ends[offset + len(word) - extra] = at
            offset += len(word) + 1
        self.root = parse_text(" ".join([prefix, *self._copy, suffix]))

    def range(self, node: Syntax) -> tuple[int, int]:
        first, last = self._starts.get(node.start_byte), self._ends.get(node.end_byte)
        if first is None or last is None or last < first:
            raise MisreadError
        return first, last

    def whole_range(self, node: Syntax) -> tuple[int, int]:
        """With the blanked qualifiers that lead it."""
        first, last = self.range(node)
        while first > self.start and not self._copy[first - 1 - self.start]:
            first -= 1
        return first, last

    def word(self, node: Syntax) -> str:
        return self.words[self.range(node)[0]]

    def span(self, node: Syntax) -> Span:
        return self.code.span(*self.whole_range(node))

    def spelling(self, node: Syntax) -> str:
        return self.code.spelling(*self.whole_range(node))

    def is_stand_in(self, at: int) -> bool:
        return self._copy[at - self.start] == "0"

    def launches(self) -> Iterator[tuple[int, Syntax | None]]:
        """Each `<<<`, with the node that holds the launch's configuration if it parsed."""
        for offset, at in self._starts.items():
            if self._copy[at - self.start] == "(" and self.words[at] != "(":
                bracket = self.root.descendant_for_byte_range(offset, offset + 1)
                yield at, bracket.parent if bracket else None


class _Copy:
    def __init__(self, words: list[str], language: Language, types: Container[str]) -> None:
        self.real = [*words, "", "", ""]
        self.words = [word if word.isascii() else '""' if word[-1] == '"' else "_" for word in words]
        self.types = types
        self.partners = _partners(words)
        blanked = EXTENSIONS[language]
        for at, word in enumerate(words):
            if not self.words[at]:
                continue
            if word in blanked:  # old OpenCL leaves the `int` out of `__global *x`
                self.words[at] = "int" * (self.real[at - 1] in ("(", ",") and self.real[at + 1] == "*")
            elif word in ATTRIBUTES or word in _ASSEMBLY:
                self._blank_call(at)
            elif word == "(":
                self._settle_cast(at)
            elif word == "<":
                self._settle_angle(at, language)
            elif word in ("<<<", "<<") and language is Language.CUDA:
                self._launch(at)
            elif word[0].isdigit() or word[1:2].isdigit() > is_word(word):
                self.words[at] = "1"
            elif word in CPP_ONLY and language is not Language.CUDA:
                self.words[at] = "_"

    def _blank_call(self, at: int) -> None:
        opening = at + 2 if self.real[at + 1] in ("volatile", "__volatile__") else at + 1
        if (closing := self.partners.get(opening)) is not None:
            self.words[at : closing + 1] = [""] * (closing + 1 - at)
            self.words[at] = "_" if self.real[at] in _ASSEMBLY else ""

    def _settle_cast(self, at: int) -> None:
        """`(a) - 1` and `(a[i]) * b` are casts only if `a` is a type."""
        closing = self.partners.get(at)
        inner = at + 1
        while self.real[inner] in QUALIFIERS:
            inner += 1
        if closing is None or not is_word(self.real[inner]) or self.real[closing + 1] not in _PREFIXES:
            return
        if self.real[inner] in self.types:
            if self.real[inner + 1] == ")":
                self.words[inner] = "int"
        elif inner == at + 1 and self.real[inner + 1] in (")", "[", "(") and self.real[inner] != "sizeof":
            self.words[inner] = "0"

    def _settle_angle(self, at: int, language: Language) -> None:
        """`a < b || c > (d)` has no template in it."""
        is_cast = language is Language.RVV and self.real[at - 1].endswith("_cast")
        closing = closing_angle(self.real, at) if language is Language.CUDA or is_cast else None
        if closing is None or not {"&&", "||", "?"}.isdisjoint(self.real[at:closing]):
            self.words[at] = "<="

    def _launch(self, at: int) -> None:
        spaced = self.real[at] == "<<"  # some editors format a launch as `<< <a, b >> >`
        if spaced and self.real[at + 1] != "<":
            return
        end = at + 1
        while end < len(self.words) and self.real[end] not in (";", "<<<") and self.real[end : end + 2] != ["<<", "<"]:
            width = 1 if self.real[end] == ">>>" else 2 * (self.real[end : end + 2] == [">>", ">"])
            if width and self.real[end + width] == "(":
                self.words[at : at + 1 + spaced] = ["", "("] if spaced else ["("]
                self.words[end : end + width] = [")", ""][:width]
                return
            end = self.partners.get(end, end) + 1


def _partners(words: list[str]) -> dict[int, int]:
    partners, opened = {}, []
    for at, word in enumerate(words):
        if word in OPENERS:
            opened.append(at)
        elif word in CLOSERS and opened:
            partners[opened.pop()] = at
    return partners
