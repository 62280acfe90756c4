"""Hovers, only where there is something of ours to say: on a kernel's name, an annotation's tag or a hint."""

from collections.abc import Sequence

from lsprotocol import types

from modelblaster.engine.capture.finding import Found, captured_for
from modelblaster.engine.hints.manual import explain
from modelblaster.engine.hints.registry import rules_by_name
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.workload.lines import lines_in
from modelblaster.server.lsp import report, wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.completion import TAGS
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing

HISTORY = 8  # evaluations; the report has them all


async def hover(session: Session, params: types.HoverParams) -> types.Hover | None:
    if not session.preferences.hover or (found := await session.standings(params.text_document.uri)) is None:
        return None
    analysis, standings = found
    at = analysis.text.offset(params.position)
    parts = [
        (each.kernel.name_span, await _kernel(session, analysis, each))
        for each in standings
        if each.kernel.span.start <= at <= each.kernel.name_span.end
    ]
    hints = {hint.rule: hint for hint in analysis.hints if hint.span.start <= at < hint.span.end}
    rules = [(hint.span, rule) for name, hint in hints.items() if (rule := rules_by_name().get(name))]
    parts += [(span, f"**{rule.name}**\n\n{explain(rule)}") for span, rule in rules]
    for line in lines_in(analysis.text.source, at, analysis.text.line_end_at(at)):
        if line.tag in TAGS and line.span.start <= at <= line.span.end:
            parts.append((line.span, f"**@{line.tag}**\n\n{TAGS[line.tag]}"))
    if not parts:
        return None
    text = "\n\n---\n\n".join(text for _, text in parts)
    span = Span(min(at, parts[0][0].start), parts[0][0].end)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, plain(text)), analysis.text.range(span))


async def _kernel(session: Session, analysis: Analysis, standing: Standing) -> str:
    name, record, reading = standing.kernel.name, standing.record, standing.kernel.reading
    parts = [f"**{name}**: optimising; {wording.status(standing)}"] if standing.running else []
    capture = await session.off_loop(captured_for, reading.unit, reading.kernel) if analysis.captures else None
    if record:
        parts += [f"**{name}**: {report.title(standing)}", *report.facts(standing), *_capture(capture)]
        parts += [*_listed("Guessed", record.result.guesses), *report.fastest(record, HISTORY)]
    elif not parts:
        start, end = standing.kernel.span
        rules = dict.fromkeys(f"`{hint.rule}`" for hint in analysis.hints if start <= hint.span.start < end)
        parts = [f"**{name}**: not timed yet. *Optimise* finds its state and its share of the device's limit."]
        parts += _capture(capture) + ([f"Hints: {', '.join(rules)}."] if rules else [])
        inferred = await session.inference(analysis, standing.kernel)
        parts += [f"It needs input: {wording.as_markdown(inferred.missing)}."] if inferred.missing else []
        parts += _listed("Would be guessed" + " for a CPU" * (analysis.kind is None), inferred.guesses)
    return "\n\n".join(parts)


def _capture(found: Found | None) -> list[str]:
    if found and found.objection:
        return [wording.as_markdown(f"The capture of {found.program} is set aside: {found.objection}.")]
    return [wording.as_markdown(f"Captured: {found.summary}.")] if found else []


def _listed(heading: str, lines: Sequence[str]) -> list[str]:
    return [f"{heading}:", wording.bullets(lines)] if lines else []
