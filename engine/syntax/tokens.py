"""C tokens."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

WORD = re.compile(r"[^\W\d]\w*")
OPENERS = {"(": ")", "[": "]", "{": "}"}
CLOSERS = frozenset(OPENERS.values())

_TOKEN = re.compile(
    r"""
      //(?:\\\r?\n|[^\r\n])*+ | /\*.*?(?:\*/|\Z)
    | R"(?P<fence>\w{0,16})\(.*?(?:\)(?P=fence)"|\Z) | "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'?
    | [^\W\d]\w*+ | \.?\d(?:[eEpP][+-]|'?[\w.])*+
    | <<< | >>> | <<= | >>= | \.\.\. | -> | \+\+ | -- | << | >> | && | \|\| | :: | \#\# | [-+*/%&|^<>=!]=
    | \\\r?\n | \n | \S
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    text: str
    start: int
    end: int
    written: bool = True  # if not, it came from a macro or a header, and the offsets are those of the use
    spent: bool = False  # it named a macro inside that macro's own expansion, so it never expands


def tokenize(text: str, start: int = 0) -> list[Token]:
    """Comments and line ends are tokens too."""
    return [
        tuple.__new__(Token, (word, match.start(), match.end(), True, False))  # in half the time of `Token(...)`
        for match in _TOKEN.finditer(text, start)
        if (word := match[0])[0] != "\\"
    ]


def is_word(text: str) -> bool:
    return text[:1].isalpha() or text[:1] == "_"


def is_comment(text: str) -> bool:
    return text.startswith(("//", "/*"))


def split_at_commas(words: Sequence[str], first: int, end: int) -> Iterator[range]:
    """The parts of a list of parameters or template arguments."""
    depth = 0
    for at in range(first, end):
        word = words[at]
        if word in OPENERS or word == "<":
            depth += 1
        elif word in CLOSERS or word in (">", ">>"):
            depth -= len(word)
        elif word == "," and depth <= 0:
            yield range(first, at)
            first = at + 1
    if first < end:
        yield range(first, end)


def closing_angle(words: Sequence[str], opening: int) -> int | None:
    """Where the template arguments that start at `opening` end, if they are template arguments."""
    angles = brackets = 0
    for at in range(opening, min(opening + 256, len(words))):
        word = words[at]
        brackets += (word in OPENERS) - (word in CLOSERS)
        if brackets < 0 or word == ";" or angles > 8:
            break
        if not brackets:
            angles += (word == "<") - (len(word) if word in (">", ">>", ">>>") else 0)
            if angles <= 0:
                return at
    return None


def join(words: Sequence[str]) -> str:
    """Tokens as text, with spaces where a reader or the compiler needs them."""
    parts = []
    for before, word in zip(["(", *words], words, strict=False):
        tight = before in ("(", "[", ".", "::") or word in (")", "]", "[", ",", ";", ".", "::")
        parts.append(word if tight or (word == "(" and is_word(before)) else " " + word)
    return "".join(parts)


def closing_bracket(words: Sequence[str], opening: int) -> int | None:
    depth = 0
    for at in range(opening, len(words)):
        depth += (words[at] in OPENERS) - (words[at] in CLOSERS)
        if depth <= 0:
            return at if at > opening else None
    return None
