"""Cutting and joining source text."""

import re
from collections.abc import Iterable

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import NOT_CODE


def patched(text: str, patches: Iterable[Patch]) -> str:
    """Insertions at one place keep their order."""
    pieces, done = [], 0
    for patch in sorted(patches, key=lambda each: each.span):
        if patch.span.start < done:
            raise DeclinedError("two parts of the edit overlap")
        pieces += [text[done : patch.span.start], patch.text]
        done = patch.span.end
    return "".join(pieces) + text[done:]


def insertion(at: int, text: str) -> Patch:
    return Patch(Span(at, at), text)


def removal(text: str, statement: Span) -> Patch:
    """Takes a statement out, with its line and the remark at its end if it has the line to itself."""
    start, end = line_start(text, statement.start), line_end(text, statement.end)
    rest = text[statement.end : end]
    if text[start : statement.start].strip() or (rest.strip() and not rest.lstrip().startswith("//")):
        return Patch(Span(statement.start, end - len(rest.lstrip())), "")
    is_paragraph = text.startswith("\n\n", end) and (start == 0 or text.endswith("\n\n", 0, start))
    return Patch(Span(start, min(end + 1 + is_paragraph, len(text))), "")


def squeezed(text: str) -> str:
    """Without comments and white space, so the same however it is laid out."""
    return "".join(NOT_CODE.sub(lambda match: "" if match[0][0] == "/" else match[0], text).split())


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def declaration_start(text: str, kernel: Kernel) -> int:
    """Where a kernel starts, with any `extern "C"` before it."""
    before = text[max(kernel.span.start - 40, 0) : kernel.span.start]
    linkage = re.search(r'\bextern\s*"C"\s*$', before)
    return kernel.span.start - len(linkage[0] if linkage else "")


def realigned(text: str, kernel: Kernel, shift: int) -> list[Patch]:
    """Keeps parameters that are lined up under the first one so, when the name moves by `shift` columns."""
    opening = text.find("(", kernel.name_span.end)
    column = opening + 1 - line_start(text, opening)
    aligned = re.compile(rf"(?<=\n) {{{column}}}(?=\S)").finditer(text, opening, kernel.body_span.start - 1)
    return [Patch(Span(*match.span()), " " * (column + shift)) for match in aligned]
