"""Hints, faults in annotations and offers, as diagnostics."""

from collections.abc import Sequence

from lsprotocol import types

from modelblaster.engine.hints.rule import Hint, Severity
from modelblaster.engine.ir.expressions import Span
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.names import NAME
from modelblaster.server.lsp.standing import Standing
from modelblaster.server.lsp.wording import offer_text, tear_text

FASTER_VARIANT = "faster-variant"
NEEDS_INPUT = "needs-input"
BAD_ANNOTATION = "bad-annotation"
NOT_READ = "not-read"
HALF_APPLIED = "half-applied"

_Level = types.DiagnosticSeverity
_LEVELS = {Severity.WARNING: _Level.Warning, Severity.INFORMATION: _Level.Information, Severity.HINT: _Level.Hint}


def diagnostics(analysis: Analysis, standings: Sequence[Standing]) -> list[types.Diagnostic]:
    found = [each for standing in standings if (each := result_diagnostic(analysis, standing))]
    found += [each for standing in standings if (each := tear_diagnostic(analysis, standing))]
    found += [_diagnostic(analysis, each.span, BAD_ANNOTATION, each.message, _Level.Error) for each in analysis.faults]
    found += [hint_diagnostic(analysis, hint) for hint in analysis.hints]
    if analysis.refusal:
        found.append(_diagnostic(analysis, Span(0, 0), NOT_READ, analysis.refusal, _Level.Information))
    return found


def hint_diagnostic(analysis: Analysis, hint: Hint) -> types.Diagnostic:
    return _diagnostic(analysis, hint.span, hint.rule, hint.text, _LEVELS[hint.severity])


def result_diagnostic(analysis: Analysis, standing: Standing) -> types.Diagnostic | None:
    name = standing.kernel.name_span
    if standing.offer:
        return _diagnostic(analysis, name, FASTER_VARIANT, offer_text(standing.offer), _Level.Information)
    if standing.record and standing.needs_input:
        return _diagnostic(analysis, name, NEEDS_INPUT, standing.record.result.reason, _Level.Information)
    return None


def tear_diagnostic(analysis: Analysis, standing: Standing) -> types.Diagnostic | None:
    if standing.tear is None:
        return None
    return _diagnostic(analysis, standing.kernel.name_span, HALF_APPLIED, tear_text(standing.tear), _Level.Warning)


def _diagnostic(analysis: Analysis, span: Span, code: str, message: str, level: _Level) -> types.Diagnostic:
    return types.Diagnostic(analysis.text.range(span), plain(message), level, code=code, source=NAME)
