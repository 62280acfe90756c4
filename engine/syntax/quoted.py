"""OpenCL that is kept between `R"(` and `)"`, so that the host can `#include` it as a string."""

import re

from modelblaster.engine.syntax.mending import BLOCK_COMMENT, LINE_COMMENT

_BETWEEN = re.compile(rf"(?:\s+|{LINE_COMMENT}|{BLOCK_COMMENT})*+")
_LITERAL = re.compile(r'(R"(\w{0,16})\().*?(\)\2"[;,]?)', re.DOTALL)


def unquoted(text: str) -> str:
    """With the quotation marks blanked, if the file is nothing but such strings and comments."""
    marks, at = [], 0
    while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
        if (literal := _LITERAL.match(text, gap.end())) is None:
            return text
        marks += [literal.span(1), literal.span(3)]
        at = literal.end()
    for start, end in marks:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
