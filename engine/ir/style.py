"""The author's layout habits, so that printed code sits well beside theirs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from modelblaster.engine.ir.unit import Kernel, Unit


@dataclass(frozen=True)
class Style:
    indent: str = "    "
    margin: str = ""  # before the kernel itself, as inside an indented namespace
    brace_on_next_line: bool = False
    width: int = 120
    shows_indent: bool = False  # if not, the body is on one line, and `indent` is only our habit

    @staticmethod
    def of(unit: Unit, kernel: Kernel) -> Style:
        text = unit.text
        line = text[text.rfind("\n", 0, kernel.span.start) + 1 : kernel.span.start]
        margin = line if line.isspace() else ""
        body = text[kernel.body_span.start + 1 : kernel.body_span.end - 1]
        first = re.search(r"\n([ \t]+)[^\s#]", body)
        indent = first[1].removeprefix(margin) if first else ""
        own_line = len(re.findall(r"^\s*\{\s*$", body, re.MULTILINE))
        return Style(indent or Style.indent, margin, own_line > body.count("{") / 2, shows_indent=bool(indent))
