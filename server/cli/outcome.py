"""What `optimize` does with one file's result: the diffs, the writing, and the report."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.episode.results import Result, Status
from modelblaster.engine.episode.session import FileResult
from modelblaster.engine.errors import InputError
from modelblaster.engine.precision import Precision
from modelblaster.server.cli.destinations import Destinations
from modelblaster.server.cli.diff import diff_root, show_diff, unified_diff
from modelblaster.server.cli.inputs import Input, named
from modelblaster.server.cli.output import complain, say
from modelblaster.server.cli.report import device_json, result_json, show_result
from modelblaster.server.cli.writing import Edit, rescue_all, write_results

FINE = (Status.IMPROVED, Status.UNCHANGED)


@dataclass
class Outcome:
    path: Path
    found: FileResult = field(default_factory=lambda: FileResult(None, [], ""))
    diffs: list[tuple[Edit, str]] = field(default_factory=list)  # of the files that change
    written: list[Edit] = field(default_factory=list)
    error: str | None = None
    interrupted: bool = False  # then `found` holds the kernels that were finished, and a gain that was confirmed

    @property
    def is_fine(self) -> bool:
        return self.error is None and all(each.status in FINE for each in self.found.results)


def with_failures(found: FileResult, file: Input, kernel: str | None, reason: str) -> FileResult:
    """For when the device is lost. What was verified until then stands."""
    results, left = list(found.results), [each.name for each in named(file.read(), kernel)]
    for each in results:
        with suppress(ValueError):
            left.remove(each.kernel)
    if found.is_cut_short:
        cut = results[at := found.turns[-1][1]]
        results[at] = replace(cut, warnings=(*cut.warnings, f"the search for `{cut.kernel}` ended early: {reason}"))
    return replace(found, results=[*results, *(Result(name, Status.FAILED, reason) for name in left)])


def settle(outcome: Outcome, file: Input, places: Destinations, *, is_written: bool = False) -> None:
    """Fills in its diffs, and writes what is to be written."""
    edits = places.edits(file.source, outcome.found)
    root = diff_root([each.source.path for each in edits], file.workspace)
    outcome.diffs = [(each, diff) for each in edits if (diff := unified_diff(each.source, each.text, root))]
    try:
        if is_written:
            outcome.written = [edit for edit, _ in outcome.diffs]
        elif edits[0].target:
            outcome.written = _write(edits, outcome, is_batch=places.given.is_dir())
        places.note(edits)
    except InputError as error:
        outcome.error = str(error)


def _write(edits: list[Edit], outcome: Outcome, *, is_batch: bool) -> list[Edit]:
    own, changed = edits[0], [edit for edit, _ in outcome.diffs]
    if changed and outcome.interrupted and own.is_over_source:
        # A batch that is resumed would take a copy beside the file for a part of the program.
        raise InputError(f"{own.target} was left alone; {rescue_all(changed, beside=not is_batch)}")
    if not own.is_over_source and (changed or any(each.status in FINE for each in outcome.found.results)):
        changed = edits  # a copy, if need be
        for target in filter(None, (each.target for each in edits[1:])):
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
    write_results(changed)
    return changed


def report(outcome: Outcome, arguments: Namespace, *, with_diffs: bool = True) -> None:
    if not arguments.json:
        _show(outcome, Precision(arguments.precision), outcome.diffs if with_diffs else [])
    warnings = (each for result in outcome.found.results for each in result.warnings)
    for message in filter(None, dict.fromkeys([*warnings, outcome.error])):
        complain(message)


def _show(outcome: Outcome, precision: Precision, diffs: list[tuple[Edit, str]]) -> None:
    """The diff is long and the verdict short, so the verdict goes last, where the eye is."""
    for edit, diff in diffs:
        show_diff(diff, edit.source.encoding)
    for number, result in enumerate(outcome.found.results):
        if number or diffs:
            say()
        show_result(result, outcome.found.device, precision)
    if outcome.written:
        say()
        names = " and ".join(str(each.target) for each in outcome.written)
        say(f"Wrote {names}", "." if outcome.diffs else ", a copy of the original.")
    elif diffs and not outcome.error:
        say()
        ways = "--in-place would, to all these files" if outcome.found.others else "--in-place or --out FILE would"
        say((f"Nothing was written: {ways}.", "dim"))


def outcome_json(outcome: Outcome, arguments: Namespace) -> dict[str, object]:
    written = {each.source.path: str(each.target) for each in outcome.written}
    others = [(edit.source.path, diff) for edit, diff in outcome.diffs if edit.source.path != outcome.path]
    return {
        "file": str(outcome.path),
        "device": device_json(outcome.found.device),
        "precision": arguments.precision,
        "kernels": [result_json(each) for each in outcome.found.results],
        "diff": "".join(diff for _, diff in outcome.diffs),
        "written": written.get(outcome.path),
        "other_files": [{"file": str(path), "diff": diff, "written": written.get(path)} for path, diff in others],
        "error": outcome.error,
        "interrupted": outcome.interrupted,
    }
