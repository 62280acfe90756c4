"""Leaves out of a build the kernels and helpers that one kernel does not need, so that they need not compile."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from modelblaster.engine.ir.unit import Part
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.keywords import DEVICE, KERNEL
from modelblaster.engine.syntax.mending import BLOCK_COMMENT, LINE_COMMENT, QUOTED
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.targets.language import Language

_PROSE = re.compile(f"{LINE_COMMENT}|{BLOCK_COMMENT}|{QUOTED}")
_DIRECTIVE = re.compile(r"^[ \t]*#(?![ \t]*(?:pragma[ \t]+(?!OPENCL)|include))(?:.*\\\n)*.*", re.MULTILINE)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)", re.MULTILINE)
_TYPES = frozenset({"typedef", "struct", "class", "union", "enum", "using"})


def parts_of(code: Code, items: Sequence[Item]) -> tuple[Part, ...]:
    if code.language is Language.RVV:
        return ()
    own = (item for item in items if code.is_own(item.first) and code.is_own(item.last) and _may_go(code, item))
    return tuple(
        Part(item.names, code.span(item.first, item.last), frozenset(code.words[item.first : item.last + 1]))
        for item in own
    )


def _may_go(code: Code, item: Item) -> bool:
    """Not what may be used without being named, as an operator or a class's method is."""
    if item.shape is Shape.BROKEN:
        return not KERNEL[code.language].isdisjoint(code.words[item.first : item.last + 1])
    if code.language is Language.CUDA and item.head.isdisjoint(DEVICE):
        return False
    if item.shape is Shape.DECLARATION:
        return bool(item.names) and item.head.isdisjoint(_TYPES)
    return "operator" not in item.head and code.words[item.name_at - 1] not in ("::", "~")


@lru_cache(maxsize=64)
def isolated(text: str, parts: tuple[Part, ...], headers: tuple[tuple[str, str], ...], *roots: str) -> str:
    """Line for line. It goes by words, in inactive branches too: the compiler knows macros that we do not."""
    parts = tuple(each for each in parts if not _is_cut_by_conditional(text[slice(*each.span)]))
    providers = defaultdict[str, list[Part]](list)
    for part in parts:
        for name in part.names:
            providers[name].append(part)
    characters = list(text)
    for start, end in (each.span for each in parts):
        characters[start:end] = _directives_of(text[start:end])
    pending = [*roots, *_words("".join(characters)), *(word for _, header in headers for word in _words(header))]
    while pending:
        for part in providers.pop(pending.pop(), ()):
            # One use of a macro may declare several things, and then they stay together.
            pending += (word for each in parts if each.span == part.span for word in each.words)
            pending += _words(text[slice(*part.span)])
            characters[slice(*part.span)] = text[slice(*part.span)]
    return "".join(characters)


def _is_cut_by_conditional(text: str) -> bool:
    """As when each branch has its own first line of a function: the other branch's would be left standing."""
    depth = 0
    for kind in _CONDITIONAL.findall(text):
        if not depth and kind != "if":
            return True
        depth += (kind == "if") - (kind == "endif")
    return depth > 0


def _directives_of(text: str) -> str:
    """All else is blanked."""
    characters = list(_blank(text))
    for each in _DIRECTIVE.finditer(
        _PROSE.sub(lambda prose: prose[0] if prose[0][0] in "\"'" else _blank(prose[0]), text)
    ):
        characters[each.start() : each.end()] = each[0]
    return "".join(characters)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(_PROSE.sub(" ", text)))
