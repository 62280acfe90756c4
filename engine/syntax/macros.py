"""Macro expansion that remembers where each expansion starts and ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.limits import MAX_MACRO_DEPTH, MAX_MACRO_TOKENS
from modelblaster.engine.syntax.tokens import CLOSERS, OPENERS, Token, is_word, join, tokenize

_HEADERS_SHARE = 0.4  # of the limit on expansion


@dataclass(frozen=True)
class Macro:
    name: str
    params: tuple[str, ...] | None  # None if it takes no parentheses
    body: tuple[str, ...]
    variadic: bool = False

    @cached_property
    def is_hygienic(self) -> bool:
        """Whether a use means the same as a function call would, whatever its arguments and its neighbours."""
        if self.variadic or "#" in self.body or "##" in self.body:
            return False
        padded = ("", *self.body, "")
        outside, depth = [], 0
        for before, word, after in zip(padded, self.body, padded[2:], strict=False):
            if word in (self.params or ()) and not (before in ("(", "[", ",") and after in (")", "]", ",")):
                return False
            depth -= word in CLOSERS
            if not depth:
                outside.append(word)
            depth += word in OPENERS
        if outside[:1] == ["-"] and len(outside) == 2:
            return True
        is_cast = outside[:2] == ["(", ")"] and len(outside) > 2 and outside[2] not in ("[", ".", "->")
        postfix = ("(", ")", "[", "]", ".", "->")
        return not is_cast and all(
            word in postfix or is_word(word) or word.lstrip(".")[:1].isdigit() for word in outside
        )


def parse_definition(tokens: Sequence[Token]) -> Macro | None:
    """From the tokens after `#define`."""
    words = [token.text for token in tokens]
    if not words or not is_word(words[0]):
        return None
    if words[1:2] != ["("] or tokens[1].start != tokens[0].end:
        return Macro(words[0], None, tuple(words[1:]))
    if ")" not in words:
        return None
    close = words.index(")")
    params = [word for word in words[2:close] if is_word(word)]
    if variadic := words[close - 1] == "...":
        params += [] if is_word(words[close - 2]) else ["__VA_ARGS__"]
    return Macro(words[0], tuple(params), tuple(words[close + 1 :]), variadic)


@dataclass(frozen=True, eq=False)
class Use:
    """One use of a macro. In a stream of tokens it marks the start of the expansion."""

    macro: Macro
    span: Span
    written: bool  # in the file itself, not in another macro
    args: tuple[Span, ...] = ()
    whole: bool = True  # false if the expansion went on to take arguments from the text after it


class End(NamedTuple):
    use: Use


Piece = Token | Use | End


class Expander:
    def __init__(self) -> None:
        self.macros: dict[str, Macro] = {}
        self.is_in_header = False
        self._work = 0

    def expand(self, pieces: Sequence[Piece], active: tuple[str, ...] = (), depth: int = 0) -> list[Piece]:
        if depth > MAX_MACRO_DEPTH:
            raise InputError(f"macros are nested more than the limit of {MAX_MACRO_DEPTH} deep")
        out: list[Piece] = []
        at = 0
        while at < len(pieces):
            piece = pieces[at]
            at += 1
            if not isinstance(piece, Token) or piece.text not in self.macros or piece.spent:
                out.append(piece)
            elif piece.text in active:
                out.append(piece._replace(spent=True))
            elif found := self._invoke(piece, pieces, at, active, depth):
                expansion, at = found
                out += expansion
            else:
                out.append(piece)
        return out

    def _invoke(
        self, name: Token, pieces: Sequence[Piece], at: int, active: tuple[str, ...], depth: int
    ) -> tuple[list[Piece], int] | None:
        """The expansion of the macro named just before `at`, and where to go on."""
        if depth > MAX_MACRO_DEPTH:
            raise InputError(f"macros are nested more than the limit of {MAX_MACRO_DEPTH} deep")
        macro = self.macros[name.text]
        args: list[list[Piece]] = []
        if macro.params is not None:
            if self.is_in_header and not depth and self._work > _HEADERS_SHARE * MAX_MACRO_TOKENS:
                return None  # a table of thousands of lines then stays as calls, and stops no kernel
            if (collected := self._arguments(macro, pieces, at)) is None:
                return None
            args, at = collected
        span = _reach(name, pieces[at - 1]) if macro.params is not None else Span(name.start, name.end)
        body = self._substitute(macro, args, span, active, depth)
        expansion = self.expand(body, (*active, macro.name), depth + 1)
        self._charge(len(expansion) + 2, macro)
        use = Use(macro, span, name.written, tuple(_extent(arg, span) for arg in args))
        last = next((i for i in reversed(range(len(expansion))) if isinstance(expansion[i], Token)), None)
        tail = None if last is None else expansion[last]
        takes_more = isinstance(tail, Token) and not tail.spent and tail.text in self.macros
        if takes_more and isinstance(tail, Token) and (more := self._invoke(tail, pieces, at, active, depth + 1)):
            expansion[last:] = more[0]
            at = more[1]
            use = Use(macro, _reach(name, pieces[at - 1]), name.written, whole=False)
        return [use, *expansion, End(use)], at

    def _arguments(self, macro: Macro, pieces: Sequence[Piece], at: int) -> tuple[list[list[Piece]], int] | None:
        wanted = len(macro.params or ())
        opening = pieces[at] if at < len(pieces) else None
        if not isinstance(opening, Token) or opening.text != "(":
            return None
        args: list[list[Piece]] = [[]]
        depth = 0
        for end in range(at + 1, len(pieces)):
            piece = pieces[end]
            word = piece.text if isinstance(piece, Token) else ""
            depth += (word == "(") - (word == ")")
            self._charge(1, macro)
            if depth < 0:
                args = [] if not wanted and args == [[]] else args
                args += [[]] if macro.variadic and len(args) == wanted - 1 else []
                return (args, end + 1) if len(args) == wanted else None
            if word == "," and not depth and not (macro.variadic and len(args) == wanted):
                args.append([])
            else:
                args[-1].append(piece)
        return None

    def _substitute(
        self, macro: Macro, args: list[list[Piece]], span: Span, active: tuple[str, ...], depth: int
    ) -> list[Piece]:
        given = dict(zip(macro.params or (), args, strict=True))
        expanded: dict[str, list[Piece]] = {}
        out: list[Piece] = []
        padded = ("", *macro.body, "")
        left_is_empty = True
        for before, word, after in zip(padded, macro.body, padded[2:], strict=False):
            if word == "##" or (word == "#" and after in given):
                continue
            new: Sequence[Piece]
            if word not in given:
                new = [Token(word, *span, written=False)]
            elif before == "#" or "##" in (before, after):
                words = [piece.text for piece in given[word] if isinstance(piece, Token)]
                new = [Token(each, *span, written=False) for each in ([_quoted(words)] if before == "#" else words)]
            else:
                if word not in expanded:
                    expanded[word] = self.expand(given[word], active, depth + 1)
                new = expanded[word]
            self._charge(len(new), macro)
            if before == "##" and not left_is_empty:
                self._paste(out, new, macro)
            else:
                out += new
                left_is_empty = not new
        return out

    def _paste(self, out: list[Piece], new: Sequence[Piece], macro: Macro) -> None:
        left, right = out[-1] if out else None, new[0] if new else None
        if isinstance(left, Token) and isinstance(right, Token):
            self._charge(len(left.text + right.text) // 16, macro)
            out[-1:] = [left._replace(text=each.text) for each in tokenize(left.text + right.text)]
            out += new[1:]
        elif isinstance(left, Token) and left.text == "," and macro.variadic:
            out.pop()

    def _charge(self, tokens: int, macro: Macro) -> None:
        self._work += tokens
        if self._work > MAX_MACRO_TOKENS:
            raise InputError(f"macro expansion passes the limit of {MAX_MACRO_TOKENS:,} tokens at `{macro.name[:40]}`")


def _quoted(words: Sequence[str]) -> str:
    """Cut short, since quoting a quotation doubles its backslashes; only pragmas are ever read from one."""
    return '"' + join(words)[:1000].replace("\\", "\\\\").replace('"', '\\"') + '"'


def _reach(first: Piece, last: Piece) -> Span:
    start = first.start if isinstance(first, Token) else (first if isinstance(first, Use) else first.use).span.start
    end = last.end if isinstance(last, Token) else (last if isinstance(last, Use) else last.use).span.end
    return Span(start, max(start, end))


def _extent(arg: Sequence[Piece], use: Span) -> Span:
    return _reach(arg[0], arg[-1]) if arg else Span(use.end, use.end)
