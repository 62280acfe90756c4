"""Removes the constants and host variables whose last use an edit took away, as nvcc would warn of each."""

import re
from collections import Counter

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.rewrite.host_text import may_have_effects
from modelblaster.engine.rewrite.splice import patched, removal
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.lines import lines_in
from modelblaster.targets.language import Language

_NUMBER = r"(?:(?:static|const|constexpr|unsigned|int|long|(?:std::)?size_t|u?int\d+_t|auto|dim3) +)+"


def without_orphans(unit: Unit, edited: str) -> str:
    if unit.language is not Language.CUDA:
        return edited
    is_header = bool(unit.launchers) or (unit.path is not None and unit.path.suffix.lower() != ".cu")
    return pruned(unit.text, edited, is_header)


def pruned(original: str, edited: str, is_header: bool) -> str:
    before = _mentions(original)
    while True:
        code = code_only(edited)
        orphans = [name for name, count in _mentions(edited).items() if count == 1 and before[name] > 1]
        spans = [span for name in orphans if (span := _removable(code, name, is_header))]
        if not spans:
            return edited
        edited = patched(edited, [removal(edited, spans[0])])


def _mentions(text: str) -> Counter[str]:
    return Counter(re.findall(r"[A-Za-z_]\w*", " ".join([code_only(text), *(line.text for line in lines_in(text))])))


def _removable(code: str, name: str, is_header: bool) -> Span | None:
    """A plain declaration on a line of its own, which no other file can see."""
    match = re.search(rf"(?m)^[ \t]*(({_NUMBER}){name} *(?:=([^;,{{}}]*)|\(([^;]*)\));)[ \t]*$", code)
    if match is None or may_have_effects(match[3] or match[4] or ""):
        return None
    if code[: match.start()].rstrip()[-1:] in (")", "\\", ","):
        return None
    opener = _opener(code, match.start())
    at_file_level = opener is None or re.search(r"\bnamespace\s*[\w:]*\s*$", opener)
    if at_file_level:
        return Span(*match.span(1)) if "const" in match[2] and not is_header else None
    return Span(*match.span(1)) if opener and opener.rstrip().endswith(")") else None


def _opener(code: str, at: int) -> str | None:
    """The text just before the brace that encloses a place."""
    open_braces = []
    for brace in re.compile("[{}]").finditer(code, 0, at):
        if brace[0] == "{":
            open_braces.append(brace.start())
        elif open_braces:
            open_braces.pop()
    return code[max(open_braces[-1] - 200, 0) : open_braces[-1]] if open_braces else None
