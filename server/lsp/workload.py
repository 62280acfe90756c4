"""Writes down what would be guessed about a kernel's workload, or what is missing, and puts the cursor there."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from lsprotocol import types

from modelblaster.engine.errors import BLANKS
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.workload.lines import Line, lines_in, lines_of
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.editor import Change
from modelblaster.server.lsp.inference import Items, items_in
from modelblaster.server.lsp.reading import Found
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing
from modelblaster.targets.language import Language

_GIVEN = re.compile(r"(?<![^\s,])([\w.]+)(?=\s*[=\[])(\s*\[[^\]]*\])?(\s*=)?")
_BLANK = re.compile(rf"(?<![\w-])({'|'.join(BLANKS)})\b(?![=\[])")
_NUMBER = re.compile(r"(?<=\w=)-?[\d.][\w.+-]*")


def may_lack_facts(kernel: Found) -> bool:
    """Without inferring: whether its annotations and launches leave a parameter or the launch unsaid."""
    unit, own = kernel.reading.unit, kernel.reading.kernel
    lines, is_launched = lines_of(unit, own), bool(unit.sites_of(own))
    said = {each[1] for line in lines if line.tag == "workload" for each in _GIVEN.finditer(line.text)}
    wanted = {each.id for each in own.params if each.type.depth or not (is_launched and said)}
    has_launch = is_launched or unit.language is Language.RVV or any(line.tag == "launch" for line in lines)
    return not kernel.reading.faults and not (has_launch and wanted <= said)


async def annotations_for(session: Session, analysis: Analysis, standing: Standing) -> list[types.TextEdit]:
    """What an episode asked for, which only running the kernel may have shown; else what would be inferred."""
    wanted = items_in(standing.lines_to_add) or (await session.inference(analysis, standing.kernel)).items
    return _edits(analysis, standing.kernel, wanted)


async def why_not_annotated(session: Session, analysis: Analysis, standing: Standing) -> str:
    kernel = standing.kernel
    if kernel.reading.faults:
        return f"Mend this first: {kernel.reading.faults[0].message}"
    inferred = await session.inference(analysis, kernel)
    if inferred.missing:
        return f"{kernel.name} needs input: {inferred.missing}"
    return f"The {'capture' if inferred.is_captured else 'annotations'} of {kernel.name} left nothing to infer."


def annotation_change(session: Session, uri: str, analysis: Analysis, edits: list[types.TextEdit]) -> Change:
    return Change(uri, analysis.version, _as_snippets(edits) if session.editor.takes_snippets else edits)


def _edits(analysis: Analysis, kernel: Found, wanted: Items) -> list[types.TextEdit]:
    """Adds only what the annotations leave out. Empty if that is nothing, or if one is malformed."""
    reading, source = kernel.reading, analysis.text.source
    if reading.faults:
        return []
    lines = [line for line in lines_of(reading.unit, reading.kernel) if line.tag == "workload"]
    edits, new = [], []
    for tag, items in wanted.items():
        if tag.startswith("workload") and lines:
            edits += _completed(analysis, kernel, lines, items) if tag == "workload" else []
        elif items:
            new.append(f"// @{tag} {' '.join(items.values())}\n")
    start = source.rfind("\n", 0, kernel.span.start) + 1
    indent = source[start : kernel.span.start]
    if new and indent.strip():
        edits.append(analysis.edit(Span(kernel.span.start, kernel.span.start), "\n" + "".join(new)))
    elif new:
        edits.append(analysis.edit(Span(start, start), "".join(indent + line for line in new)))
    return edits


def _as_snippets(edits: Sequence[types.TextEdit]) -> list[types.TextEdit | types.SnippetTextEdit]:
    """With a tab stop on each blank, or failing those on each number that was guessed."""
    stop, numbers = _BLANK if any(_BLANK.search(each.new_text) for each in edits) else _NUMBER, count(1)
    if not any(stop.search(each.new_text) for each in edits):
        return list(edits)

    def snippet(text: str) -> types.StringValue:
        escaped = re.sub(r"[$\\}]", r"\\\g<0>", text)
        return types.StringValue(stop.sub(lambda match: f"${{{next(numbers)}:{match[0]}}}", escaped))

    return [types.SnippetTextEdit(each.range, snippet(each.new_text)) for each in edits]


def first_stop(analysis: Analysis, kernel: Found, edits: Sequence[types.TextEdit] = ()) -> types.Range | None:
    """The first blank above the kernel once the edits are made, or failing that the first number."""
    spans = (kernel.place(line.span) for line in lines_of(kernel.reading.unit, kernel.reading.kernel))
    start = min([kernel.span.start, *(span.start for span in spans if span)])
    start = analysis.text.source.rfind("\n", 0, start) + 1
    text = analysis.buffer
    for each in sorted(edits, key=lambda each: each.range.start)[::-1]:
        text = text.changed(types.TextDocumentContentChangePartial(each.range, each.new_text))
    text = text.normalised()
    lines = lines_in(text.source, start, kernel.name_span.start + len(text.source) - len(analysis.text.source))
    found = (stop.search(text.source, *line.span) for stop in (_BLANK, _NUMBER) for line in lines)
    return next((text.range(Span(*each.span())) for each in found if each), None)


def _completed(analysis: Analysis, kernel: Found, lines: list[Line], items: Mapping[str, str]) -> list[types.TextEdit]:
    """Later lines take what they leave out from the first."""
    text, start = lines[0].text.partition("//")[0].rstrip(), lines[0].span.end - len(lines[0].text)
    given = {match[1]: match for match in _GIVEN.finditer(text)}
    additions = {len(text): "".join(f" {item}" for name, item in items.items() if name not in given)}
    for name, item in items.items():
        size, _, contents = item.removeprefix(name).partition("=")
        if not (size and (match := given.get(name))):
            continue
        if not match[2] and not text[match.end() :].lstrip().startswith("load"):
            additions[match.end(1)] = size
        elif contents and not match[3]:
            additions[match.end()] = f"={contents}" + additions.get(match.end(), "")
    places = ((kernel.place(Span(start + at, start + at)), new) for at, new in sorted(additions.items()) if new)
    return [analysis.edit(place, new) for place, new in places if place]
