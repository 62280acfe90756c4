"""A C file with all that one function does not need blanked, so that the rest of it need not compile."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_CONSTANT = frozenset({"const", "constexpr", "enum", "typedef", "using"})
_USED_UNNAMED = frozenset({"operator", "constructor", "using"})


class Excerpt(NamedTuple):
    text: str  # line for line
    variables: tuple[str, ...]  # those outside any function that it needs, and that may change
    all_variables: frozenset[str]  # needed or not


@lru_cache(maxsize=64)
def excerpt(text: str, name: str, path: Path | None, flags: tuple[str, ...]) -> Excerpt:
    """Directives stay, as they may open a conditional or define a macro."""
    code = preprocess(text, Language.RVV, path, defines_of(flags), flags)
    items = list(split_items(code))
    needed = _needed(code, items, name)
    characters = list(text)
    for start, end in (_span(code, item) for item in items if item not in needed and code.is_own(item.first)):
        characters[start:end] = re.sub(r"[^\n]", " ", text[start:end])
    # One use of a macro may declare several things.
    for start, end in (*(_span(code, item) for item in needed), *(each.span for each in code.directives)):
        characters[start:end] = text[start:end]
    variables = (each for item in items if item in needed for each in _variables(code, item))
    every = frozenset(each for item in items for each in _variables(code, item))
    return Excerpt("".join(characters), tuple(dict.fromkeys(variables)), every)


def _variables(code: Code, item: Item) -> list[str]:
    if item.shape is not Shape.DECLARATION or not item.head.isdisjoint(_CONSTANT):
        return []
    words = code.words[item.first : item.last]
    tags = {word for before, word in pairwise(words) if before in ("struct", "union", "class")}
    return [name for name in item.names if name not in tags]


def _needed(code: Code, items: list[Item], name: str) -> set[Item]:
    providers: defaultdict[str, list[Item]] = defaultdict(list)
    for item in (item for item in items if item.shape is not Shape.BROKEN):
        is_unnamed = not item.names or not _USED_UNNAMED.isdisjoint(code.words[item.first : item.body or item.last])
        for declared in ("",) if is_unnamed else item.names:
            providers[declared].append(item)
    # The compiler knows macros that we do not, so it may take a branch that we left out.
    pending, needed = ["", name, *code.inactive_words - {"main"}], set[Item]()
    while pending:
        for item in providers.pop(pending.pop(), ()):
            needed.add(item)
            pending += code.words[item.first : item.last + 1]
            pending += WORD.findall(code.text, *_span(code, item)) if code.directives_in(_span(code, item)) else ()
    return needed


def _span(code: Code, item: Item) -> Span:
    return code.span(item.first, item.last)
