"""What the editor shows of a model: its lenses, code actions, diagnostic, state and report."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any

from lsprotocol import types

from modelblaster.engine.model.loop import report
from modelblaster.engine.model.loop.publishing import ENTRY
from modelblaster.server.lsp import wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.diagnostics import FASTER_VARIANT
from modelblaster.server.lsp.document import Document, Running
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.models.finding import LANGUAGE, NAME
from modelblaster.server.lsp.models.record import ModelRecord
from modelblaster.server.lsp.names import NAME as SOURCE
from modelblaster.server.lsp.names import Command, Kind

_ONLY_FOR_KERNELS = ("guesses", "captured", "declined", "history", "tree")


@dataclass(frozen=True)
class ModelView:
    uri: str
    range: types.Range  # of the name
    device: str | None
    running: Running | None
    record: ModelRecord | None  # if it speaks of the file as it is
    can_save: bool

    @classmethod
    def of(cls, document: Document, analysis: Analysis) -> "ModelView":
        assert analysis.model
        last = document.model_record
        record = last if last and last.footprint and last.footprint == analysis.model.footprint else None
        can_save = bool(document.file and record and record.is_faster and not record.is_saved)
        where = analysis.text.range(analysis.model.name_span)
        return cls(document.uri, where, analysis.device, document.episodes.get(NAME), record, can_save)

    @property
    def look(self) -> object:
        """Changes when its lenses do. None until it has been optimised."""
        shown = (self.running is not None, self.record and (self.record.at, self.record.is_saved))
        return shown if any(shown) else None

    def lenses(self) -> Iterator[types.CodeLens]:
        titles = {}
        if record := self.record:
            headline = report.headline(record.result)
            titles[Command.SHOW_REPORT] = f"{headline[0].upper()}{headline[1:]}: report"
            titles |= {Command.OPEN_MODEL: "Open ModelNew"} if record.is_faster else {}
            titles |= {Command.SAVE_MODEL: "Save beside this file"} if self.can_save else {}
        if self.running:
            titles[Command.CANCEL] = "Optimising: cancel"
        else:
            titles[Command.OPTIMIZE] = "Optimise again" if record else "Optimise"
        for command, title in titles.items():
            again = {"eval": True} if command is Command.OPTIMIZE and record and record.evaluating else {}
            yield types.CodeLens(self.range, self._command(title, command, **again))

    def actions(self) -> Iterator[types.CodeAction]:
        def action(title: str, kind: Kind, command: Command, **more: object) -> types.CodeAction:
            return types.CodeAction(title, kind.value, command=self._command(title, command, **more))

        if self.running:
            yield action(f"Stop optimising {NAME}", Kind.CANCEL, Command.CANCEL)
        note = " (under way)" if self.running else " again" if self.record else ""
        yield action(f"Optimise {NAME}{note}", Kind.OPTIMIZE, Command.OPTIMIZE)
        if not self.running:
            yield action(f"Optimise {NAME} in eval mode", Kind.EVAL, Command.OPTIMIZE, eval=True)
        if self.record:
            yield action(f"Show the report on {NAME}", Kind.REPORT, Command.SHOW_REPORT)
        if self.record and self.record.result.folder:
            yield action("Open ModelNew", Kind.OPEN, Command.OPEN_MODEL)
        if self.can_save:
            yield action("Save ModelNew beside this file", Kind.SAVE, Command.SAVE_MODEL)

    def diagnostics(self) -> list[types.Diagnostic]:
        if not (self.record and self.record.is_faster) or self.record.is_saved:
            return []
        result = self.record.result
        lines = [f"{report.headline(result)}, verified.", f"It is in {result.folder}."]
        lines += [f"Assumes: {each}." for each in result.assumptions]
        level = types.DiagnosticSeverity.Information
        return [types.Diagnostic(self.range, plain("\n".join(lines)), level, FASTER_VARIANT, source=SOURCE)]

    def state(self) -> dict[str, object]:
        result, progress = self.record and self.record.result, self.running and self.running.progress
        status: str
        if progress:
            message = wording.progress_text(progress, progress.estimated)
            status, speedup = "running", progress.verified or progress.best
        elif self.running:
            status, speedup, message = "queued", None, wording.WAITING
        elif result:
            status, speedup, message = result.status, result.speedup, result.reason or report.headline(result)
        else:
            status, speedup, message = "idle", None, ""
        own = {"name": NAME, "range": self.range, "status": status, "message": plain(message), "speedup": speedup}
        own |= {"percentage": progress and int(progress.fraction * 100), "offer": None, "report": bool(result)}
        own["folder"] = result and result.folder and str(result.folder)
        summary = f"{NAME}: {message}" if self.running or (self.record and self.record.is_faster) else ""
        return {
            "uri": self.uri,
            "language": LANGUAGE,
            "device": self.device,
            "summary": plain(summary),
            "kernels": [own],
        }

    def _command(self, title: str, command: Command, **more: object) -> types.Command:
        return types.Command(plain(title), command.value, arguments=[{"uri": self.uri, "kernel": NAME, **more}])


def markdown(record: ModelRecord) -> str:
    result = record.result
    heading, _, rest = report.markdown(result).partition("\n")
    place = f"\n\n`ModelNew` is in `{result.folder / ENTRY}`{_mode(record)}." if result.folder else ""
    return plain(f"{heading}{place}\n{rest}")


def report_of(view: ModelView, record: ModelRecord) -> dict[str, Any]:
    """A kernel's report, with more. So a client that knows only those can show it."""
    result, device, comparison = record.result, record.result.device, record.result.comparison
    facts, table = report.facts(result), report.steps(result)
    shown = comparison if record.is_faster else None
    return {
        "uri": view.uri,
        "kernel": NAME,
        "status": result.status,
        "title": plain(f"{result.name}: {report.headline(result)}"),
        "reason": result.reason,
        "markdown": markdown(record),
        "device": device and {"id": device.id, "name": device.name, "timing": device.timing},
        "speedup": shown and shown.speedup,
        "interval": shown.interval if shown and not shown.estimated else None,
        "seconds": {"before": shown.before if shown else result.baseline_seconds, "after": shown and shown.after},
        "times": shown and wording.change_in(shown, shown.estimated),
        "assumptions": result.assumptions,
        "checks": result.checks,
        "llm": result.usage and asdict(result.usage) | {"summary": result.usage.describe()},
        **dict.fromkeys(("state", "offer", "limit", "roofline")),
        **{name: [] for name in _ONLY_FOR_KERNELS},
        "changes": [text for label, text in facts if label == "Kept"],
        "refused": [text for label, text in facts if label == "Refused"],
        "fallbacks": [text for label, text in facts if label == "In PyTorch"],
        "baseline": result.baseline,
        "partitions": list(map(asdict, result.partitions)),
        "table": table and asdict(table) | {"note": report.UNBEATEN * table.has_unbeaten},
        "files": {PurePath(each.file).name: each.file for each in result.partitions if each.file},
        "folder": result.folder and str(result.folder),
        "canSave": view.can_save,
    }


def _mode(record: ModelRecord) -> str:
    return ", for use after `eval()`" * record.evaluating
