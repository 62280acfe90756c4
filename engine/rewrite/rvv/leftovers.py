"""A helper that an edit wrote out may have no caller left, and then reads as a kernel of its own."""

import re

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.rewrite.splice import patched, removal
from modelblaster.engine.syntax.conditionals import code_only

_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_REMARKS = re.compile(r"(?:^[ \t]*//.*\n)*\Z", re.MULTILINE)


def leftovers(before: Unit, after: Unit) -> list[Kernel]:
    helpers = before.functions.keys() - {each.name for each in before.kernels}
    return [each for each in after.kernels if each.name in helpers]


def without_leftover(before: Unit, after: Unit) -> str:
    """The text less one such helper, if nothing in this file or another can name it."""
    code = code_only(after.text)
    if "##" in code or (after.path and after.path.suffix.lower() not in _SOURCES):
        return after.text
    for each in leftovers(before, after):
        is_private = re.search(r"\bstatic\b", code[each.span.start : each.name_span.start])
        if is_private and len(re.findall(rf"\b{each.name}\b", code)) == 1:
            remarks = _REMARKS.search(after.text, 0, each.span.start)
            whole = Span(remarks.start() if remarks else each.span.start, each.span.end)
            return patched(after.text, [removal(after.text, whole)])
    return after.text
