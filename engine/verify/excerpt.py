"""A C file with all that one function does not need blanked, so that the rest of it need not compile."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.code import Code, Skipped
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


class _Dormant(NamedTuple):
    name: str
    span: Span


@lru_cache(maxsize=64)
def excerpt(text: str, name: str, path: Path | None, flags: tuple[str, ...]) -> Excerpt:
    """Directives stay, as they may open a conditional or define a macro. A pragma goes with its function."""
    code = preprocess(text, Language.RVV, path, defines_of(flags), flags)
    items = list(split_items(code))
    dormant = list(_dormant(code, items))
    needed, named = _needed(code, items, dormant, name)
    characters = list(text)
    unused = [_span(code, item) for item in items if item not in needed and code.is_own(item.first)]
    unused += (each.span for each in dormant if each.name not in named)
    for start, end in unused:
        characters[start:end] = re.sub(r"[^\n]", " ", text[start:end])
    directives = (each.span for each in code.directives if each.name != "pragma" or not _is_in(each.span.start, unused))
    # One use of a macro may declare several things.
    for start, end in (*(_span(code, item) for item in needed), *directives):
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


def _dormant(code: Code, items: list[Item]) -> Iterator[_Dormant]:
    """The file's whole functions in branches that are not taken."""
    for branch in code.skipped:
        if branch.tokens and _is_own(code, branch) and not _is_inside(branch, items):
            own = branch.as_code(code)
            found = list(split_items(own))
            if all(item.shape is not Shape.BROKEN for item in found):
                functions = (item for item in found if item.shape is Shape.FUNCTION and _is_plain(own, item))
                yield from (_Dormant(item.names[0], _span(own, item)) for item in functions)


def _is_plain(code: Code, item: Item) -> bool:
    """Whether it is called by the name that is written, which no macro makes."""
    head = code.words[item.first : item.body]
    return _USED_UNNAMED.isdisjoint(head) and head.count("(") == 1 and not item.names[0].isupper()


def _needed(code: Code, items: list[Item], dormant: list[_Dormant], name: str) -> tuple[set[Item], set[str]]:
    """Also gives every word that those use."""
    providers: defaultdict[str, list[Item]] = defaultdict(list)
    for item in (item for item in items if item.shape is not Shape.BROKEN):
        is_unnamed = not item.names or not _USED_UNNAMED.isdisjoint(code.words[item.first : item.body or item.last])
        for declared in ("",) if is_unnamed else item.names:
            providers[declared].append(item)
    pending, needed, named = ["", name, *_left_standing(code, items, dormant)], set[Item](), set[str]()
    while pending:
        if (word := pending.pop()) in named:
            continue
        named.add(word)
        pending += (used for each in dormant if each.name == word for used in WORD.findall(code.text, *each.span))
        pending += code.macros[word].body if word in code.macros else ()
        for item in providers.get(word, ()):
            needed.add(item)
            pending += code.words[item.first : item.last + 1]
            pending += WORD.findall(code.text, *_span(code, item)) if code.directives_in(_span(code, item)) else ()
    return needed, named


def _left_standing(code: Code, items: list[Item], dormant: list[_Dormant]) -> set[str]:
    """The words of branches that we left out and do not blank. The compiler knows macros that we do not."""
    functions = [item for item in items if item.shape is Shape.FUNCTION and code.is_own(item.first)]
    spans, names = [each.span for each in dormant], {item.names[0] for item in functions}
    words = set[str]()
    for branch in (each for each in code.skipped if each.tokens and not _is_inside(each, functions)):
        found = {each.text for each in branch.tokens if not _is_in(each.start, spans)}
        words |= found if _is_own(code, branch) else found - names  # a header only declares the file's functions
    return words - {"main"}


def _is_inside(branch: Skipped, items: list[Item]) -> bool:
    return any(item.first < branch.after <= item.last for item in items)


def _is_own(code: Code, branch: Skipped) -> bool:
    return not code.headers or branch.tokens[0].start < code.headers[0].span.start


def _is_in(offset: int, spans: list[Span]) -> bool:
    return any(start <= offset < end for start, end in spans)


def _span(code: Code, item: Item) -> Span:
    return code.span(item.first, item.last)
