"""Comments that switch hints off: `// modelblaster: ignore[rule]`, and `ignore-file[rule]`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from modelblaster.engine.hints.registry import not_a_rule
from modelblaster.engine.hints.rule import Fix, Hint, Severity
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.statements import Empty, Stmt
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.splice import insertion, line_end, line_start
from modelblaster.engine.syntax.conditionals import code_only

BAD_SUPPRESSION = "bad-suppression"

_MARK = "modelblaster:"
_VERBS = r"ignore|disable|allow|suppress|off"  # ours, and those that other tools teach
_COMMENT = re.compile(rf"(?://[/!]*|/\*[*!]*)[ \t]*{_MARK}[ \t]*((?:{_VERBS})\b[\w-]*)")
_RULES = re.compile(r"[ \t]*(?:\[[ \t]*([^\]\s][^\]\n]*)\]|(?=\*/|$))", re.MULTILINE)
_HERE, _FILE = "ignore", "ignore-file"
_NAME = re.compile(r"[^\s,]+")


@dataclass(frozen=True)
class _Comment:
    span: Span
    verb: str
    names: tuple[re.Match[str], ...] | None  # None for every rule
    is_well_formed: bool

    def covers(self, hint: Hint) -> bool:
        return self.is_well_formed and (self.names is None or any(name[0] == hint.rule for name in self.names))


def not_ignored_in_kernel(text: str, kernel: Kernel, hints: list[Hint]) -> list[Hint]:
    """After code, a comment covers its line. On a line of its own, it covers the statement or the kernel below."""
    for comment in _comments(text, kernel.header.start, line_end(text, kernel.span.end)) if hints else ():
        if comment.verb == _HERE:
            start, end = _reach(text, kernel, comment.span.start)
            hints = [hint for hint in hints if not (comment.covers(hint) and _meets(hint.span, start, end))]
    return hints


def not_ignored_in_file(text: str, hints: Iterable[Hint]) -> list[Hint]:
    comments = [comment for comment in _comments(text, 0, len(text)) if comment.verb == _FILE]
    return [hint for hint in hints if not any(comment.covers(hint) for comment in comments)]


def faults_in(text: str) -> Iterator[Hint]:
    """A hint on each comment that does not do what its author meant."""
    for comment in _comments(text, 0, len(text)):
        if comment.verb not in (_HERE, _FILE) or not comment.is_well_formed:
            yield _fault(comment.span, f"write `{_MARK} {_HERE}[RULE]` or `{_MARK} {_FILE}[RULE]`.")
            continue
        for name in comment.names or ():
            if why := not_a_rule(name[0]):
                yield _fault(Span(*name.span()), why)


def silencers(unit: Unit, hint: Hint) -> list[Fix]:
    """Comments that would switch the hint off: for its statement, its kernel and its file."""
    text = unit.text
    kernel = next((each for each in unit.kernels if each.header.start <= hint.span.start < each.span.end), None)
    if kernel is None or hint.rule == BAD_SUPPRESSION:
        return []
    places = {"in this kernel": (_HERE, kernel.span.start), "in this file": (_FILE, 0)}
    if (line := line_start(text, hint.span.start)) > kernel.body_span.start:
        places = {"here": (_HERE, line), **places}
    return [
        Fix(f"Ignore {hint.rule} {where}", (insertion(*_comment_above(text, at, f"{verb}[{hint.rule}]")),))
        for where, (verb, at) in places.items()
    ]


def _comment_above(text: str, at: int, words: str) -> tuple[int, str]:
    start = line_start(text, at)
    while text.endswith("\\\n", 0, start):  # a comment would take the continued line with it
        start = line_start(text, start - 1)
    line = text[start : line_end(text, start)]
    return start, f"{line[: len(line) - len(line.lstrip())] if at else ''}// {_MARK} {words}\n"


def _comments(text: str, start: int, end: int) -> list[_Comment]:
    if text.find(_MARK, start, end) < 0:
        return []
    found = []
    for match in _COMMENT.finditer(text, start, end):
        rules = _RULES.match(text, match.end())
        names = tuple(_NAME.finditer(text, *rules.span(1))) if rules and rules[1] else None
        found.append(_Comment(Span(match.start(), (rules or match).end()), match[1], names, rules is not None))
    return found


def _reach(text: str, kernel: Kernel, at: int) -> Span:
    line = Span(line_start(text, at), line_end(text, at))
    if line.start <= kernel.name_span.start or at < kernel.body_span.start:
        return kernel.span
    if text[line.start : at].strip():
        return line
    rest = code_only(text[at : kernel.span.end])
    code = re.search(r"^[ \t]*([^#\s])", rest, re.MULTILINE)  # the next line that is no comment and no pragma
    first = at + (code.start(1) if code else 0)
    last = line_end(text, first)
    spans = (each.span for each in find(kernel.body, Stmt) if each.span and not isinstance(each, Empty))
    return Span(first, max([last, *(span.end for span in spans if first <= span.start < last)]))


def _meets(span: Span, start: int, end: int) -> bool:
    return span.start <= end and start < span.end


def _fault(span: Span, why: str) -> Hint:
    return Hint(BAD_SUPPRESSION, "", span, Severity.WARNING, f"This ignores nothing: {why}")
