"""Inlay hints: the stride of each access to a buffer, and a kernel's time."""

from collections.abc import Iterator

from lsprotocol import types

from modelblaster.engine.figures import duration
from modelblaster.engine.hints.check import view_of
from modelblaster.engine.hints.steps import steps_in
from modelblaster.engine.ir.expressions import Span
from modelblaster.server.lsp import wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.reading import Reading
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing

_Inlay = tuple[int, str, str]  # its offset, label and tooltip


async def inlay_hint(session: Session, params: types.InlayHintParams) -> list[types.InlayHint]:
    if (found := await session.standings(params.text_document.uri)) is None:
        return []
    (analysis, standings), wanted = found, session.preferences.inlay_hints
    shown = Span(analysis.text.offset(params.range.start), analysis.text.offset(params.range.end))
    touched = set(analysis.at(shown))
    inlays: list[_Inlay] = []
    for each in (standing for standing in standings if standing.kernel in touched):
        inlays += _time(analysis, each) if wanted.time else ()
        if wanted.strides:
            strides = await session.off_loop(each.kernel.reading.remembered, _strides)
            inlays += [(at + each.kernel.shift, label, tooltip) for at, label, tooltip in strides]
    return [
        types.InlayHint(analysis.text.position(at), plain(label), tooltip=plain(tooltip), padding_left=True)
        for at, label, tooltip in inlays
        if shown.start <= at <= shown.end
    ]


def _time(analysis: Analysis, standing: Standing) -> Iterator[_Inlay]:
    record, kernel = standing.record, standing.kernel
    if record is None or record.device is None or record.result.seconds is None:
        return
    label = duration(record.result.seconds, record.is_estimated)
    if comparison := record.result.comparison:
        after = duration(comparison.after, record.is_estimated)
        label = after if standing.is_applied else wording.change_of_time(record, "→")
    signature = analysis.text.source[kernel.name_span.end : kernel.body_span.start]
    yield kernel.name_span.end + signature.rfind(")") + 1, label, f"{wording.source(record)}."


def _strides(reading: Reading) -> list[_Inlay]:
    view = view_of(reading.unit, reading.kernel, reading.surroundings.setup.kind)
    return [(step.at, f"stride {step.size}", step.sentence) for step in steps_in(view)]
