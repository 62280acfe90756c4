"""Cuts a file into its top-level declarations by brackets alone, so that one that is half typed spoils no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from modelblaster.engine.errors import InputError
from modelblaster.engine.limits import MAX_NESTING
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.keywords import ATTRIBUTES, KERNEL
from modelblaster.engine.syntax.tokens import CLOSERS, OPENERS, closing_angle, closing_bracket, is_word

_TAGS = ("struct", "class", "union", "enum")


class Shape(Enum):
    FUNCTION = auto()
    PROTOTYPE = auto()
    DECLARATION = auto()
    BROKEN = auto()


@dataclass(eq=False)
class Item:
    first: int
    namespaces: tuple[str, ...]
    last: int = 0
    shape: Shape = Shape.BROKEN
    start: int = 0  # the first token after any `template <...>`
    params: int | None = None  # a function's opening parenthesis
    name_at: int = 0
    body: int = 0  # a function's opening brace
    names: tuple[str, ...] = ()  # all that it declares
    head: frozenset[str] = frozenset()  # the words outside any brackets

    @property
    def is_template(self) -> bool:
        return self.start > self.first


def split_items(code: Code) -> Iterator[Item]:
    words = code.words
    scopes: list[tuple[str, ...]] = [()]
    at = 0
    while at < len(words):
        if (brace := _scope_opening(words, at)) is not None:
            if len(scopes) > MAX_NESTING:
                raise InputError(f"namespaces are nested more than the limit of {MAX_NESTING} deep")
            names = (
                word for word in words[at:brace] if is_word(word) and word not in ("inline", "namespace", "extern")
            )
            scopes.append((*scopes[-1], *names))
            at = brace + 1
        elif words[at] == "}" and len(scopes) > 1:
            scopes.pop()
            at += 1
        else:
            item = _scan(code, Item(at, scopes[-1]))
            yield item
            at = item.last + 1


def _scope_opening(words: list[str], at: int) -> int | None:
    if words[at] == "extern" and words[at + 1 : at + 3] in (['"C"', "{"], ['"C++"', "{"]):
        return at + 2
    if "namespace" not in words[at : at + 1 + (words[at] == "inline")]:
        return None
    for end in range(at, min(at + 16, len(words))):
        if not is_word(words[end]) and words[end] != "::":
            return end if words[end] == "{" else None
    return None


def _scan(code: Code, item: Item) -> Item:
    words, kernel = code.words, KERNEL[code.language]
    is_template = words[item.first : item.first + 2] == ["template", "<"]
    item.start = (closing_angle(words, item.first + 1) or item.first) + 1 if is_template else item.first
    outside: list[int] = []
    opened: list[str] = []
    sound, assigned = True, False
    for at in range(item.start, len(words)):
        word = words[at]
        if word in kernel and (opened or assigned or item.params is not None or _after_stray_words(code, item, at)):
            item.last = _kernel_start(code, item, at) - 1
            return item
        item.last = at
        if not opened:
            outside.append(at)
            assigned |= word == "=" and words[at - 1] != "operator"
            if word == "(" and item.params is None and not assigned and _is_name(words, at - 1, item):
                item.params = at
            elif word == "{" and item.params is not None and not assigned:
                item.body = at
        if word in OPENERS:
            opened.append(OPENERS[word])
            if len(opened) > MAX_NESTING:
                line = code.text.count("\n", 0, code.tokens[at].start) + 1
                raise InputError(f"line {line}: brackets are nested more than the limit of {MAX_NESTING} deep")
        elif word in CLOSERS:
            sound &= opened[-1:] == [word]
            while word in opened and opened.pop() != word:
                pass
        if not opened and (word == ";" or (word == "}" and (item.body or not sound))):
            return _finish(words, item, outside) if sound else item
    item.last = len(words) - 1
    return item


def _is_name(words: list[str], at: int, item: Item) -> bool:
    return at >= item.start and words[at] not in ATTRIBUTES and words[item.start] != "typedef"


def _after_stray_words(code: Code, item: Item, at: int) -> bool:
    """Whether what leads up to a kernel's keyword is the start of some other declaration."""
    return (
        not KERNEL[code.language].isdisjoint(code.words[item.start : at]) or "template" in code.words[item.start : at]
    )


def _kernel_start(code: Code, item: Item, keyword: int) -> int:
    words, at = code.words, keyword
    while at - 1 > item.first and words[at - 1] in ("static", "inline", "extern", '"C"'):
        at -= 1
    for before in range(at - 1, max(item.first, at - 128), -1):
        if words[before] == "template" and closing_angle(words, before + 1) == at - 1:
            return before
    return max(at, item.first + 1)


def _finish(words: list[str], item: Item, outside: list[int]) -> Item:
    item.head = frozenset(words[at] for at in outside)
    if item.params is None:
        item.shape = Shape.DECLARATION
        item.names = _declared(words, item, outside)
        return item
    item.shape = Shape.FUNCTION if item.body else Shape.PROTOTYPE
    item.name_at = item.params - 1
    if words[item.name_at] == ">":  # a specialisation
        item.name_at = next((at - 1 for at in outside if words[at] == "<" and at > item.start), item.name_at)
    item.names = (words[item.name_at],)
    return item


def _declared(words: list[str], item: Item, outside: list[int]) -> tuple[str, ...]:
    if words[item.start] == "using" and words[item.start + 2 : item.start + 3] == ["="]:
        return (words[item.start + 1],)  # a comparison among a template's arguments would hide where they end
    names, in_value, angle_end = [], False, -1
    for at in outside[:-1]:
        if words[at] == "<" and not in_value and at > angle_end:  # the `float` of `texture<float, 1> t` is not declared
            angle_end = closing_angle(words, at) or at
        if at <= angle_end:
            continue
        in_value = words[at] == "=" or (in_value and words[at] != ",")
        after = (closing_bracket(words, at + 2) or at) + 1 if words[at + 1] in ATTRIBUTES else at + 1
        ends_name = words[after] in ("=", ",", ";", "[", "{", ":")
        is_tag = at > item.start and words[at - 1] in _TAGS
        if is_word(words[at]) and not in_value and (ends_name or is_tag) and words[at] not in (*_TAGS, *ATTRIBUTES):
            names.append(words[at])
    if not names and "typedef" in item.head:  # of a pointer to a function or to an array
        names += [words[at + 2] for at in outside[:-1] if words[at : at + 2] == ["(", "*"]][:1]
    if "enum" in item.head:
        names += [words[at] for at in range(item.start + 1, item.last) if words[at - 1] in ("{", ",")]
    return tuple(name for name in names if is_word(name))
