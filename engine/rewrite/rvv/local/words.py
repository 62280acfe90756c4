"""The names of vector types and intrinsics in a file's text, and the same names at another LMUL."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.scalable import LMULS, lmul_text
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector.intrinsics import PREFIX
from modelblaster.engine.vector.mnemonics import mnemonic
from modelblaster.engine.vector.shorthands import VECTOR_TYPE, Shorthand, Shorthands

_GROUP = re.compile(
    r"(?:(?<=float)|(?<=int)|(?<=_[eiuf])|(?<=_bf))(\d+)m(f?)([1248])(?:x(\d))?|(?:(?<=_b)|(?<=vbool))(\d+)"
)
_WORD = re.compile(r"(\w+)(?:\s*\(\s*(\w[\w\s,]*?)\s*\))?")
# What a macro pastes into a name: `m4`, `_f32m4`, `e32m4`, `m4_t`, `_b8`.
_PIECE = re.compile(r"(?:\w*?[eiuft]\d+|_?)m(f?)([1248])(?:_\w*)?|_?b(\d+)")
_SUFFIXES_OF_SOURCES = (".c", ".cc", ".cpp", ".cxx")


class Mention(NamedTuple):
    span: Span
    meaning: str  # as the compiler sees it
    via: Shorthand | None


def is_sized(word: str) -> bool:
    """Whether it names a vector type or an intrinsic, and says its LMUL."""
    head = word.removeprefix(PREFIX).partition("_")[0]
    return bool((VECTOR_TYPE.fullmatch(word) or head == "vlmul" or mnemonic(head)) and _GROUP.search(word))


def lmul_in(word: str) -> Fraction:
    match = _GROUP.search(word)
    assert match is not None
    return _lmul(match)


def _lmul(match: re.Match[str]) -> Fraction:
    return Fraction(8, int(match[5])) if match[5] else Fraction(int(match[3])) ** (-1 if match[2] else 1)


def family(word: str) -> str:
    """What is left without the LMUL."""
    return _GROUP.sub(lambda match: f"{match[1]}x{match[4]}", word)


def rescaled(word: str, factor: Fraction) -> str | None:
    """None if a type in it would not exist. A reduction's result stays in one register."""
    parts, done = [], 0
    for at, match in enumerate(_GROUP.finditer(word)):
        if at and "red" in word:
            break
        lmul = _lmul(match) * factor
        bits = int(match[1] or 8)
        if lmul * int(match[4] or 1) > 8 or bits / lmul > 64:
            return None
        fields = f"x{match[4]}" if match[4] else ""
        parts += [word[done : match.start()], str(8 / lmul) if match[5] else f"{bits}{lmul_text(lmul)}{fields}"]
        done = match.end()
    return "".join(parts) + word[done:]


def has_lmul(text: str) -> bool:
    return any(is_sized(word) or _PIECE.fullmatch(word) for word in WORD.findall(text))


def rescaled_text(text: str, factor: Fraction) -> str:
    """A macro's body or arguments, with whole names and the pieces of names at another LMUL."""

    def scale(match: re.Match[str]) -> str:
        word, piece = match[0], _PIECE.fullmatch(match[0])
        new = rescaled(word, factor) if is_sized(word) else _rescaled_piece(piece, factor) if piece else word
        if new is None:
            raise DeclinedError(f"`{word}`, in one of the file's macros, has no such LMUL")
        return new

    return WORD.sub(scale, text)


def _rescaled_piece(piece: re.Match[str], factor: Fraction) -> str | None:
    word = piece[0]
    if piece[3]:
        ratio = int(piece[3]) / factor
        return f"{word[: piece.start(3)]}{ratio}" if 1 <= ratio <= 64 else None
    lmul = Fraction(int(piece[2])) ** (-1 if piece[1] else 1) * factor
    return word[: piece.start(1) - 1] + lmul_text(lmul) + word[piece.end(2) :] if lmul in LMULS else None


def _tight(text: str) -> str:
    return "".join(text.split())


class Vocabulary:
    def __init__(self, unit: Unit, shorthands: Shorthands) -> None:
        self.unit, self.code = unit, code_only(unit.text)
        self.named = {_tight(each.name): each for each in shorthands.named}
        self._macros = {each.macro for each in shorthands.named}
        self._pasting = dict(shorthands.pasting)

    def mentions(self, spans: Iterable[Span]) -> Iterator[Mention]:
        for span in spans:
            at = span.start
            while match := _WORD.search(self.code, at, span.end):
                word, at = match[1], match.end(1)
                if word in self._pasting and match[2] and is_sized(match[2]):
                    at = match.end()
                    yield Mention(Span(*match.span()), PREFIX * self._pasting[word] + match[2], None)
                elif match[2] and (via := self.named.get(_tight(match[0]))) and is_sized(via.meaning):
                    at = match.end()
                    yield Mention(Span(*match.span()), via.meaning, via)
                elif (via := self.named.get(word)) and is_sized(via.meaning):
                    yield Mention(Span(*match.span(1)), via.meaning, via)
                elif is_sized(word):
                    yield Mention(Span(*match.span(1)), word, None)

    def definitions(self, name: str) -> list[Span]:
        """In every branch of the file."""
        pattern = rf"#[ \t]*define[ \t]+{name}\b(?:\\\n|.)*|\btypedef\s+\w+\s+{name}\s*;|\busing\s+{name}\s*=\s*\w+\s*;"
        return [Span(each.start(), each.start() + len(each[0].rstrip())) for each in re.finditer(pattern, self.code)]

    def closure(self, names: Iterable[str], upward: bool = False) -> set[str]:
        """Those macros with the ones that they use, or with the ones that use them."""
        found, macros = set(names), self.unit.macros
        while True:
            if upward:
                more = {name for name, each in macros.items() if found.intersection(each.body)}
            else:
                more = {word for name in found & macros.keys() for word in macros[name].body if word in macros}
            if more <= found:
                return found
            found |= more

    def follows_build(self, macro: Shorthand) -> bool:
        """Whether it is pasted together from macros that other branches define otherwise."""
        parts = self.closure([macro.macro]) - {macro.macro, *self._pasting}
        return any(len(self.definitions(name)) > 1 for name in parts)

    def is_private(self, name: str, within: Iterable[Span]) -> bool:
        """Whether it is used nowhere else, in any branch. A header's names may be used by any file."""
        spans = list(within)
        uses = (each.start() for each in re.finditer(rf"\b{name}\b", self.code))
        is_source = self.unit.path is None or self.unit.path.suffix in _SUFFIXES_OF_SOURCES
        return is_source and all(any(start <= at < end for start, end in spans) for at in uses)

    def helpers(self, kernel: Kernel) -> dict[str, Span]:
        """The functions and the longer macros in the file that the kernel uses."""
        found = {each.name: each.span for each in self.unit.functions.values() if each.span in kernel.depends}
        for span in kernel.depends:
            if (match := re.match(r"#\s*define\s+(\w+)", self.code[span.start : span.end])) and match[
                1
            ] not in self._macros:
                found[match[1]] = span
        return found

    def private_helpers(self, kernel: Kernel) -> dict[str, Span]:
        """Those of them that may change with it."""
        found = self.helpers(kernel)
        while shared := [name for name in found if not self._is_own(name, [kernel.span, *found.values()])]:
            found = {name: span for name, span in found.items() if name not in shared}
        return found

    def _is_own(self, name: str, spans: list[Span]) -> bool:
        function = self.unit.functions.get(name)
        is_visible = function and not re.search(
            r"\bstatic\b", self.code[function.span.start : function.name_span.start]
        )
        return not is_visible and self.is_private(name, spans)
