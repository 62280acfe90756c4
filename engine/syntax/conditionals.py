"""The `#if` groups of a text, taken or not, and what they define. It goes by words, with no preprocessor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

COMPILERS_OWN = re.compile(r"defined$|_|cl_|CL_|FP_FAST")  # the reader only guesses at these
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL)

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if(?:n?def)?|elif(?:n?def)?|endif)\b((?:\\\n|.)*)", re.MULTILINE)
_DEFINITION = re.compile(r"#[ \t]*define[ \t]+(\w+)|\btypedef\b[^;{]*\b(\w+)\s*;|\b(\w+)\s*\([^(){};]*\)\s*\{")


@dataclass
class Group:
    """From an `#if` to its `#endif`."""

    start: int
    tested: list[str]
    end: int = 0


@lru_cache(maxsize=64)
def code_only(text: str) -> str:
    """With comments and strings blanked, offset for offset."""
    return NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def groups_in(code: str) -> Iterator[Group]:
    """An inner one comes before the one round it."""
    nested: list[Group] = []
    for directive in _DIRECTIVE.finditer(code):
        words = re.findall(r"\b[A-Za-z_]\w*", directive[2])
        if directive[1].startswith("if"):
            nested.append(Group(directive.start(), words))
        elif nested and directive[1] == "endif":
            yield replace(nested.pop(), end=directive.end())
        elif nested:
            nested[-1].tested += words


@lru_cache(maxsize=4096)
def defined_in(code: str) -> tuple[str, ...]:
    """Macros, types and functions."""
    names = ("".join(each) for each in _DEFINITION.findall(code))
    return tuple(name for name in names if name not in ("if", "for", "while", "switch", "defined"))


def values_tested(name: str, code: str) -> list[int]:
    """The numbers in the conditions that name a macro."""
    conditions = (each[2] for each in _DIRECTIVE.finditer(code) if re.search(rf"\b{re.escape(name)}\b", each[2]))
    return list(dict.fromkeys(int(number) for each in conditions for number in re.findall(r"\b\d+\b", each)))


def choosers_of(name: str, code: str) -> list[str]:
    """The macros, other than a compiler's, that are tested round the definitions of `name`."""
    groups = (each for each in groups_in(code) if name in code[each.start : each.end])
    tested = (word for each in groups if name in defined_in(code[each.start : each.end]) for word in each.tested)
    return [word for word in dict.fromkeys(tested) if word != name and not COMPILERS_OWN.match(word)]
