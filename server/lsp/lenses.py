"""The line above each kernel: optimise, stop, or the result."""

from collections.abc import Iterator

from lsprotocol import types

from modelblaster.engine.capture.finding import captured_for, percent
from modelblaster.server.lsp import wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.names import Command
from modelblaster.server.lsp.reading import Found
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing


async def code_lens(session: Session, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    if not session.preferences.code_lens:
        return []
    if (found := await session.standings(uri)) is None:
        return list(model.lenses()) if (model := session.model_in(uri)) else []
    analysis, standings = found
    shares = await session.off_loop(_shares, analysis) if analysis.captures else {}
    return [
        types.CodeLens(
            analysis.text.range(each.kernel.name_span),
            types.Command(plain(title), command.value, arguments=[{"uri": uri, "kernel": each.kernel.name}]),
        )
        for each in standings
        for title, command in _lenses(each, shares.get(each.kernel, ""))
    ]


def _shares(analysis: Analysis) -> dict[Found, str]:
    """Which kernel is worth the time."""
    found = {each: captured_for(each.reading.unit, each.reading.kernel) for each in analysis.kernels}
    return {key: f" ({percent(e.share)} of captured time)" for key, e in found.items() if e and not e.objection}


def _lenses(standing: Standing, share: str) -> Iterator[tuple[str, Command]]:
    record = standing.record
    if standing.offer:
        yield f"Apply: {wording.gain(standing.offer)}", Command.APPLY
        yield "Report", Command.SHOW_REPORT
    elif standing.lines_to_add:
        yield "Needs input: write the annotation", Command.ANNOTATE
    elif record:
        yield f"{wording.headline(record).capitalize()}: report", Command.SHOW_REPORT
    if standing.running:
        yield "Optimising: cancel", Command.CANCEL
    else:
        yield ("Optimise again" if record else "Optimise") + share, Command.OPTIMIZE
