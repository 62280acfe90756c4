"""`modelblaster optimize`: an episode for each kernel of a file, or of each file in a folder."""

import asyncio
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from modelblaster.engine.episode.results import Options, Progress, Result, Status
from modelblaster.engine.episode.session import FileResult, optimize_text
from modelblaster.engine.errors import InputError
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.engine.precision import Precision
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.server.cli.destinations import Destinations
from modelblaster.server.cli.diff import diff_root, show_diff, unified_diff
from modelblaster.server.cli.inputs import Input, kernel_files, named, naming, open_input
from modelblaster.server.cli.output import complain, counted, print_json, say
from modelblaster.server.cli.progress import showing_progress
from modelblaster.server.cli.report import device_json, result_json, show_result
from modelblaster.server.cli.writing import Edit, check_writable, rescue_all, write_results
from modelblaster.targets.errors import DeviceError

_FINE = (Status.IMPROVED, Status.UNCHANGED)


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
        return self.error is None and all(each.status in _FINE for each in self.found.results)


async def run(arguments: Namespace) -> int:
    _tell_of.cache_clear()
    places = Destinations(arguments.path, arguments.out, arguments.in_place)
    if arguments.path.is_dir():
        return await _optimize_folder(arguments.path, places, arguments)
    outcome = await _optimize_file(open_input(arguments.path), places, arguments)
    if arguments.json:
        print_json(_as_json(outcome, arguments))
    return 2 if outcome.error else int(not outcome.is_fine)


async def _optimize_folder(folder: Path, places: Destinations, arguments: Namespace) -> int:
    """A file that cannot be read or written is reported, and does not stop the others."""
    paths = [path for path in kernel_files(folder) if _is_wanted(path, arguments.kernel)]
    if not paths:
        raise InputError(f"{folder} holds no " + (f"kernel `{arguments.kernel}`" if arguments.kernel else "kernels"))
    for target in filter(None, map(places.target, paths if arguments.out else ())):
        target.parent.mkdir(parents=True, exist_ok=True)
        check_writable(target)
    outcomes = []
    for path in paths:
        if not arguments.json:
            say((str(path), "bold underline"))
        try:
            outcomes.append(await _optimize_file(open_input(path), places, arguments))
        except InputError as error:
            complain(str(error))
            outcomes.append(Outcome(path, error=str(error)))
        if not arguments.json:
            say()
        if outcomes[-1].interrupted:
            break
    if arguments.json:
        print_json({"files": [{"schema": 1, **_as_json(each, arguments)} for each in outcomes]})
    else:
        statuses = [result.status for each in outcomes for result in each.found.results]
        tally = ", ".join(f"{statuses.count(status)} {status}" for status in Status if status in statuses)
        say(f"{counted(len(statuses), 'kernel')} in {counted(len(outcomes), 'file')}", f": {tally}." if tally else ".")
    return int(not all(each.is_fine for each in outcomes))


def _is_wanted(path: Path, kernel: str | None) -> bool:
    """Host code and headers without kernels are passed over."""
    try:
        file = open_input(path)
        return bool(named(with_dormant(file.read(), file.flags), kernel))
    except InputError:
        return kernel is None  # so that the fault is reported in its turn


async def _optimize_file(file: Input, places: Destinations, arguments: Namespace) -> Outcome:
    file = replace(file, source=places.current(file.source))
    if target := places.target(file.source.path):
        check_writable(target)
    outcome = await _episodes(file, places, arguments)
    edits = places.edits(file.source, outcome.found)
    root = diff_root([each.source.path for each in edits], file.workspace)
    outcome.diffs = [(each, diff) for each in edits if (diff := unified_diff(each.source, each.text, root))]
    try:
        outcome.written = _write(edits, outcome) if target else []
        places.note(edits)
    except InputError as error:
        outcome.error = str(error)
    if not arguments.json:
        _show(outcome, arguments)
    warnings = (each for result in outcome.found.results for each in result.warnings)
    for message in filter(None, dict.fromkeys([*warnings, outcome.error])):
        complain(message)
    return outcome


def _write(edits: list[Edit], outcome: Outcome) -> list[Edit]:
    own, changed = edits[0], [edit for edit, _ in outcome.diffs]
    if changed and outcome.interrupted and own.is_over_source:
        raise InputError(f"{own.target} was left alone; {rescue_all(changed)}")
    if not own.is_over_source and (changed or any(each.status in _FINE for each in outcome.found.results)):
        changed = edits  # a copy, if need be
        for target in filter(None, (each.target for each in edits[1:])):
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
    write_results(changed)
    return changed


async def _episodes(file: Input, places: Destinations, arguments: Namespace) -> Outcome:
    source = file.source
    so_far = [FileResult(None, [], source.text)]
    precision = Precision(arguments.precision)
    llm = None if arguments.no_llm or arguments.technique else file.settings.llm
    options = Options(arguments.budget, arguments.max_evals, arguments.seed, precision, arguments.technique, llm)
    try:
        with naming(source.path), showing_progress(options.budget) as show:
            found = await optimize_text(
                source.text,
                source.path,
                kernel=arguments.kernel,
                device=file.device(arguments.device),
                options=options,
                workspace=file.workspace,
                build_flags=file.flags,
                opened=places.opened,
                may_edit=places.may_edit,
                on_progress=partial(_report, show, llm),
                on_result=so_far.append,
            )
    except asyncio.CancelledError:
        return Outcome(source.path, so_far[-1], interrupted=True)
    except DeviceError as error:
        failures = [Result(each.name, Status.FAILED, str(error)) for each in named(file.read(), arguments.kernel)]
        found = FileResult(None, failures, source.text)
    return Outcome(source.path, found)


def _report(show: Callable[[Progress], None], llm: Endpoint | None, progress: Progress) -> None:
    """The first news comes once the input is known to be good, and before anything is sent."""
    if llm and not llm.problem():
        _tell_of(llm)
    show(progress)


@cache
def _tell_of(llm: Endpoint) -> None:
    complain(f"{llm.notice()}; --no-llm sends nothing")


def _show(outcome: Outcome, arguments: Namespace) -> None:
    """The diff is long and the verdict short, so the verdict goes last, where the eye is."""
    for edit, diff in outcome.diffs:
        show_diff(diff, edit.source.encoding)
    for number, result in enumerate(outcome.found.results):
        if number or outcome.diffs:
            say()
        show_result(result, outcome.found.device, Precision(arguments.precision))
    if outcome.written:
        say()
        names = " and ".join(str(each.target) for each in outcome.written)
        say(f"Wrote {names}", "." if outcome.diffs else ", a copy of the original.")
    elif outcome.diffs and not outcome.error:
        say()
        ways = "--in-place would, to all these files" if outcome.found.others else "--in-place or --out FILE would"
        say((f"Nothing was written: {ways}.", "dim"))


def _as_json(outcome: Outcome, arguments: Namespace) -> dict[str, object]:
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
