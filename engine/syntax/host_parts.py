"""Host code inside what a CUDA kernel needs, or beside it where only the compiler looks. NVRTC takes none of it."""

from collections.abc import Iterator, Sequence

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.keywords import ATTRIBUTES, DEVICE
from modelblaster.engine.syntax.tokens import closing_bracket

FOR_DEVICE = DEVICE | {"constexpr"}
_ACCESS = ("public", "protected", "private")


def skipped_host_functions(code: Code, items: Sequence[Item]) -> Iterator[Span]:
    """The compiler knows macros that we do not, so it may take a branch that we left out."""
    starts = {*(item.first for item in items), *(item.last + 1 for item in items)}
    for skipped in (each for each in code.skipped if each.after in starts):
        branch = skipped.as_code(code)
        for item in split_items(branch):
            qualifiers = branch.words[item.start : item.name_at]
            may_serve = any(each in FOR_DEVICE or each.isupper() or each in code.macros for each in qualifiers)
            if item.shape is Shape.FUNCTION and qualifiers and not may_serve:
                yield branch.span(item.first, item.last)


def host_parts(code: Code, item: Item) -> Iterator[Span]:
    """A class's methods for the host, and the `__host__` of a `constexpr` function, which the device may call too."""
    if item.shape is Shape.FUNCTION:
        yield from _host_mark(code, item.first, item.body)
    if item.shape is not Shape.DECLARATION or item.head.isdisjoint({"struct", "class"}) or "{" not in item.head:
        return
    for first, body, last in _methods(code, code.words.index("{", item.start)):
        head = set(code.words[first:body])
        span, is_exact = code.locate(first, last)
        if is_exact and head.isdisjoint({*FOR_DEVICE, "virtual", "override"}):
            yield span
        else:
            yield from _host_mark(code, first, body)


def _host_mark(code: Code, first: int, end: int) -> Iterator[Span]:
    if "__device__" not in code.words[first:end]:
        marks = (each for each in code.tokens[first:end] if each.text == "__host__" and each.written)
        yield from (Span(each.start, each.end) for each in marks)


def _methods(code: Code, opening: int) -> Iterator[tuple[int, int, int]]:
    """The first token, the brace or semicolon that ends the head, and the last token of each."""
    words, end = code.words, closing_bracket(code.words, opening) or opening
    first, at, has_params = opening + 1, opening + 1, False
    while at < end:
        word, last = words[at], (closing_bracket(words, at) if words[at] in "([{" else None) or at
        is_body = word == "{" and has_params and words[last + 1] not in ("{", ",")
        if is_body or (word == ";" and has_params and "__host__" in words[first:at]):
            yield first, at, last
        is_value = "=" in words[first:at] and "operator" not in words[first:at] and words[first] != "template"
        has_params = not is_value and (has_params or (word == "(" and words[at - 1] not in ATTRIBUTES))
        if is_body or word == ";" or (word == ":" and words[at - 1] in _ACCESS):
            first, has_params = last + 1, False
        at = last + 1
