"""OpenCL that is kept between `R"(` and `)"`: in a file that the host includes as a string, or in the host's own."""

import re

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.mending import BLOCK_COMMENT, LINE_COMMENT, QUOTED

_BETWEEN = re.compile(rf"(?:\s+|{LINE_COMMENT}|{BLOCK_COMMENT})*+")
_LITERAL = re.compile(r'(R"(\w{0,16})\().*?(\)\2"[;,]?)', re.DOTALL)
_PROSE = re.compile(rf'{LINE_COMMENT}|{BLOCK_COMMENT}|R"(?P<fence>\w{{0,16}})\((?P<raw>(?s:.*?))\)(?P=fence)"|{QUOTED}')
_KERNEL = re.compile(r"\b(?:__)?kernel\s[^;{}]{0,200}?\bvoid\s+\w+\s*\([^;{}]*?global\s")


def unquoted(text: str) -> str:
    """With the quotation marks blanked, and any host code round them."""
    marks, at = [], 0
    while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
        if (literal := _LITERAL.match(text, gap.end())) is None:
            program = embedded_program(text)
            marks = [(0, program.start), (program.end, len(text))] if program else []
            break
        marks += [literal.span(1), literal.span(3)]
        at = literal.end()
    for start, end in marks:
        text = text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]
    return text


def embedded_program(text: str) -> Span | None:
    """The one raw string that holds kernels. Several may be separate programs, which must share no helper."""
    if 'R"' not in text:
        return None
    found = [each for each in _PROSE.finditer(text) if each["raw"] and _KERNEL.search(each["raw"])]
    return Span(*found[0].span("raw")) if len(found) == 1 else None
