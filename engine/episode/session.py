"""Optimising a file: one episode for each kernel, each on the text that the last one left."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.episode import slots
from modelblaster.engine.episode.results import Options, OtherFile, Progress, Result, Status
from modelblaster.engine.episode.run import OnProgress, run_episode
from modelblaster.engine.errors import InputError, NeedsInputError, no_kernels
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import language_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.macros import asleep
from modelblaster.engine.workload.subject import make_subject
from modelblaster.engine.workload.variants import variant_of
from modelblaster.targets.device import Device, DeviceKind, Roofline
from modelblaster.targets.discovery import choose_device, kind_of_id
from modelblaster.targets.language import Language
from modelblaster.targets.roofline import roofline

Identity = tuple[str, int]  # a qualified name, and which of its overloads


@dataclass(frozen=True)
class FileResult:
    device: Device | None  # None if no kernel got as far as needing one
    results: list[Result]
    text: str
    others: tuple[OtherFile, ...] = ()  # those whose launches were edited
    turns: tuple[tuple[Identity, int], ...] = ()  # the episodes in their order, with their places in `results`
    is_cut_short: bool = False  # the last of those had confirmed a gain, and was still searching


async def optimize_text(
    text: str,
    path: Path,
    *,
    kernel: str | None = None,
    device: str | None = None,
    options: Options,
    workspace: Path | None = None,
    build_flags: Sequence[str] = (),
    opened: Mapping[Path, str] = MappingProxyType({}),
    may_edit: Callable[[Path], bool] = lambda path: True,
    on_progress: OnProgress | None = None,
    on_result: Callable[[FileResult], None] | None = None,
    earlier: FileResult | None = None,
) -> FileResult:
    """Raises `InputError` before any kernel is run, and `DeviceError` if there is none to use.

    Launches in other files of the workspace are edited too, if `may_edit` allows. The texts in `opened`, by resolved
    path, stand for what is on disk. `on_result` is given all that has been found after each episode and each
    confirmed gain, so that none is lost. Given one of those as `earlier`, with the same input, it goes on from there.
    """
    if (language := language_of(path, text)) is None:
        raise no_kernels(path)
    flags = tuple(build_flags)
    unit = read_unit(text, language, path, defines_of(flags), flags)
    if dormant := _dormant(unit, kernel, flags):
        return FileResult(None, dormant, text)
    unit = with_launchers(unit, workspace, flags, opened, may_edit)
    wanted = _select(unit, kernel)
    missing = [_missing_input(unit, each, device, workspace, flags) for each in wanted]
    if all(missing):
        return FileResult(None, list(filter(None, missing)), text)

    if on_progress:
        on_progress(Progress(wanted[0].name, "preparing the device", 0.0))
    chosen = await choose_device(language, device)
    _check_technique(options.technique, chosen)
    file = _File(unit, chosen, workspace, flags, {_identity(unit, each): None for each in wanted})
    has_choice = kernel is None and len(wanted) > 1  # the editor takes overloads in the order of the file
    return await _take_turns(*file.resumed(earlier), has_choice, options, on_progress, on_result)


async def _take_turns(
    file: "_File",
    held: Mapping[Identity, Result],
    has_choice: bool,
    options: Options,
    on_progress: OnProgress | None,
    on_result: Callable[[FileResult], None] | None,
) -> FileResult:
    """A gain that is `held` from an episode cut short stands unless it is beaten. It fits only the present text."""
    limits = await roofline(file.device)

    def on_gain(gain: Result | None) -> None:
        gain = max(filter(None, (gain, held.get(identity))), key=_speedup, default=None)
        if on_result:
            on_result(replace(file.after(identity, gain).found(), is_cut_short=True) if gain else file.found())

    waiting = (each for each, result in file.results.items() if result is None)
    for identity in sorted(waiting, key=lambda e: (e not in held, -file.promise(e, limits) if has_choice else 0)):
        if isinstance(subject := file.subject(identity), Result):
            file.results[identity] = subject
            continue
        result = await run_episode(subject, file.device, options, on_progress, on_gain, on_result and on_gain)
        result = max(result, held.get(identity, result), key=_speedup)
        file = file.after(identity, result)
        if result.text is None and has_choice:
            slots.note_failure(subject, file.device)
        if on_result:
            on_result(file.found())
    return file.found()


def _speedup(result: Result) -> float:
    return result.comparison.speedup if result.comparison and result.text is not None else 0.0


@dataclass
class _File:
    unit: Unit  # as the episodes so far have left it
    device: Device
    workspace: Path | None
    flags: tuple[str, ...]
    results: dict[Identity, Result | None]  # in the order of the file
    others: dict[Path, OtherFile] = field(default_factory=dict)
    turns: tuple[Identity, ...] = ()

    def resumed(self, earlier: FileResult | None) -> tuple["_File", dict[Identity, Result]]:
        """After the episodes that were finished, and the gain of one that was not. A verdict holds for one device."""
        if not (earlier and earlier.device and earlier.device.toolchain == self.device.toolchain):
            return self, {}
        file, turns = self, [(identity, earlier.results[at]) for identity, at in earlier.turns]
        held = dict([turns.pop()]) if earlier.is_cut_short else {}
        for identity, result in turns:
            file = file if result.status is Status.FAILED else file.after(identity, result)
        return file, held

    def subject(self, identity: Identity) -> Subject | Result:
        """Or the reason why that kernel gets no episode."""
        kernel = next(each for each in self.unit.kernels if _identity(self.unit, each) == identity)
        if variant := variant_of(self.unit, kernel):
            reason = f"`{variant.name}` beside it is its variant from an earlier run; delete that to search again"
            return _stopped(kernel, Status.UNCHANGED, reason)
        try:
            return make_subject(self.unit, kernel, self.device.kind, self.workspace, self.flags)
        except NeedsInputError as error:
            return _stopped(kernel, Status.NEEDS_INPUT, str(error), error.lines)

    def promise(self, identity: Identity, limits: Roofline) -> float:
        """One that needs no episode is dealt with at once."""
        subject = self.subject(identity)
        return math.inf if isinstance(subject, Result) else slots.promise(subject, self.device, limits)

    def after(self, identity: Identity, result: Result) -> "_File":
        unit, others = self.unit, dict(self.others)
        if result.text is not None:
            for each in (each for each in result.others if each.after != each.before):
                others[each.path] = replace(others.get(each.path, each), after=each.after)
            texts = {each.path: each.after for each in result.others}
            launchers = [replace(each, text=texts.get(each.path, each.text)) for each in unit.launchers]
            unit = read_unit(result.text, unit.language, unit.path, defines_of(self.flags), self.flags, (), launchers)
        results = self.results | {identity: result}
        return replace(self, unit=unit, results=results, others=others, turns=(*self.turns, identity))

    def found(self) -> FileResult:
        results = {identity: result for identity, result in self.results.items() if result}
        turns = tuple((each, list(results).index(each)) for each in self.turns)
        return FileResult(self.device, list(results.values()), self.unit.text, tuple(self.others.values()), turns)


def _dormant(unit: Unit, name: str | None, flags: tuple[str, ...]) -> list[Result]:
    """If all that is asked for is in branches that are not taken."""
    if any(name in (None, *unit.names_of(each)) for each in unit.kernels):
        return []
    wanted = [each for each in with_dormant(unit, flags).kernels if name in (None, *unit.names_of(each))]
    return [_stopped(each, Status.NEEDS_INPUT, str(why := asleep(each)), why.lines) for each in wanted]


def _select(unit: Unit, name: str | None) -> list[Kernel]:
    if not unit.kernels:
        raise InputError(f"{unit.path} holds no complete kernel")
    wanted = [each for each in unit.kernels if name in (None, *unit.names_of(each))]
    if not wanted:
        raise InputError(f"{unit.path} has no kernel `{name}`; it has {', '.join(each.name for each in unit.kernels)}")
    return wanted


def _check_technique(name: str | None, device: Device) -> None:
    suited = [each.name for each in techniques().values() if each.suits(device)]
    if name is not None and name not in suited:
        raise InputError(f"there is no technique `{name}` for {device.id}; it has {', '.join(suited)}")


def _missing_input(
    unit: Unit, kernel: Kernel, device: str | None, workspace: Path | None, flags: tuple[str, ...]
) -> Result | None:
    """Tries each kind of device that could be chosen. A fault that holds on only one is left until that is known."""
    kind = kind_of_id(device or "" if unit.language is Language.OPENCL else unit.language)
    faults: list[InputError | NeedsInputError] = []
    for each in [kind] if kind else DeviceKind:
        try:
            make_subject(unit, kernel, each, workspace, flags)
            return None
        except (InputError, NeedsInputError) as error:
            faults.append(error)
    if isinstance(faults[0], InputError):
        raise faults[0]
    return _stopped(kernel, Status.NEEDS_INPUT, str(faults[0]), faults[0].lines)


def _identity(unit: Unit, kernel: Kernel) -> Identity:
    name = kernel.qualified_name or kernel.name
    namesakes = [each.span for each in unit.kernels if (each.qualified_name or each.name) == name]
    return name, namesakes.index(kernel.span)


def _stopped(kernel: Kernel, status: Status, reason: str, lines: tuple[str, ...] = ()) -> Result:
    return Result(kernel.name, status, reason, entry=kernel.name, lines_to_add=lines)
