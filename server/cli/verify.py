"""`modelblaster verify`: is each kernel of a candidate the same function as the original's?"""

import asyncio
import secrets
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace

from modelblaster.engine.episode.results import Progress
from modelblaster.engine.errors import InputError, NeedsInputError, SignatureError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.precision import Precision
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.remote.choosing import judge_for
from modelblaster.engine.verify.results import Confirmation, UnverifiableError, Verdict
from modelblaster.engine.verify.thresholds import unreached
from modelblaster.engine.workload.subject import make_candidate, make_subject
from modelblaster.server.cli.inputs import Input, naming, open_input
from modelblaster.server.cli.output import print_json, say, say_rows
from modelblaster.server.cli.pairing import in_place_of, pair_kernels
from modelblaster.server.cli.progress import showing_progress
from modelblaster.server.cli.report import comparison_json, device_json, pace, timing_rows
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError, KernelError
from modelblaster.targets.language import Language

_STATUS = {Verdict.SAME: 0, Verdict.DIFFERS: 1, Verdict.UNKNOWN: 2}
_STYLES = {Verdict.SAME: "bold green", Verdict.DIFFERS: "bold red", Verdict.UNKNOWN: "bold yellow"}


@dataclass
class Pair:
    kernel: Kernel
    entry: str  # the candidate's kernel
    found: Confirmation = Confirmation(Verdict.UNKNOWN)  # noqa: RUF009 - frozen
    guesses: tuple[str, ...] = ()
    device: Device | None = None
    captured: tuple[str, ...] = ()


async def run(arguments: Namespace) -> int:
    original, candidate = open_input(arguments.original), open_input(arguments.candidate)
    original, candidate = original.beside(candidate), candidate.beside(original)
    unit, other = original.read(), candidate.read()
    if unit.language is not other.language:
        raise InputError(
            f"{unit.path} is {unit.language} and {other.path} is {other.language}; both must be one language"
        )
    pairs = [Pair(*each) for each in pair_kernels(unit, other, arguments.kernel, arguments.entry)]
    with naming(arguments.original):
        unit = with_launchers(unit, original.workspace, original.flags)
    pairs = [
        replace(pair, kernel=next(each for each in unit.kernels if each.span == pair.kernel.span)) for pair in pairs
    ]
    with showing_progress(arguments.budget) as on_progress:
        for pair in pairs:
            try:
                pair.found = await _judge(pair, original, unit, other, arguments, on_progress)
            except (InputError, NeedsInputError, UnverifiableError, DeviceError, KernelError) as error:
                pair.found = Confirmation(Verdict.UNKNOWN, str(error))
            except TimeoutError:
                pair.found = Confirmation(Verdict.UNKNOWN, f"the budget of {arguments.budget:g} s ran out; raise it")
    order = [Verdict.DIFFERS, Verdict.UNKNOWN, Verdict.SAME]
    worst = min(pairs, key=lambda pair: order.index(pair.found.verdict))
    if arguments.json:
        print_json(_as_json(pairs, worst))
    else:
        _show(pairs)
    return _STATUS[worst.found.verdict]


async def _judge(
    pair: Pair, file: Input, unit: Unit, other: Unit, arguments: Namespace, on_progress: Callable[[Progress], None]
) -> Confirmation:
    pair.device = device = await choose_device(unit.language, file.device(arguments.device))
    with naming(arguments.original):
        subject = make_subject(unit, pair.kernel, device.kind, file.workspace, file.flags)
    subject = affordable(subject, device)
    with naming(arguments.candidate):
        try:
            candidate = make_candidate(in_place_of(subject, other, pair.entry), other.text, pair.entry)
        except SignatureError as error:
            if unit.language is not Language.RVV:  # a kernel's host code may have changed with it
                raise
            return Confirmation(Verdict.DIFFERS, str(error))
    pair.guesses, pair.captured = subject.guesses, subject.captured
    seed = secrets.randbits(32) if arguments.seed is None else arguments.seed
    start = time.monotonic()
    on_progress(Progress(pair.kernel.name, "timing the original", 1e-9))
    async with (
        judge_for(subject, device, seed=seed, precision=Precision(arguments.precision)) as judge,
        asyncio.timeout(arguments.budget),
    ):
        await judge.baseline()
        on_progress(Progress(pair.kernel.name, "comparing", (time.monotonic() - start) / arguments.budget))
        found = await judge.confirm(candidate, start + arguments.budget * 0.95)
    if found.verdict is not Verdict.SAME:
        return found
    untested = (
        f"code that no trial ran is right: {each}" for each in unreached(candidate, [subject], lambda: found.tried)
    )
    return replace(found, assumptions=tuple(dict.fromkeys((*found.assumptions, *untested))))


def _as_json(pairs: list[Pair], worst: Pair) -> dict[str, object]:
    """With several kernels, the speed-up is that of their summed times."""
    kernels = [
        {"name": pair.kernel.name, "entry": pair.entry, "verdict": found.verdict, "reason": found.reason or None}
        | comparison_json(found.comparison)
        | {"assumptions": found.assumptions, "guesses": pair.guesses, "captured": pair.captured, "checks": found.checks}
        for pair in pairs
        for found in [pair.found]
    ]
    times = [pair.found.comparison for pair in pairs if pair.found.comparison]
    together = sum(each.before for each in times) / sum(each.after for each in times) if len(times) > 1 else None
    reason = worst.found.reason or "every check found the same results"
    return {
        "verdict": worst.found.verdict,
        "reason": f"{worst.kernel.name}: {reason}" if len(pairs) > 1 and worst.found.reason else reason,
        "speedup": (together or times[0].speedup) if len(times) == len(pairs) else None,
        "interval": times[0].interval if len(times) == len(pairs) == 1 else None,
        "device": device_json(worst.device),
        "kernels": kernels,
    }


def _show(pairs: list[Pair]) -> None:
    for number, pair in enumerate(pairs):
        found, name = pair.found, pair.kernel.name
        if number:
            say()
        title = name if pair.entry == name else f"{pair.entry} against {name}"
        say((f"{title}: ", "bold"), (found.verdict, _STYLES[found.verdict]), _pace(found))
        rows = [("Why", found.reason)] if found.reason else []
        rows += timing_rows(found.comparison) if found.comparison else []
        rows += [("Device", f"{pair.device.name} ({pair.device.id})")] if pair.device else []
        lists = {"Assumes": found.assumptions, "Captured": pair.captured, "Guessed": pair.guesses}
        for label, items in (*lists.items(), ("Checked", found.checks)):
            rows += [(label, each) for each in items]
        say_rows(rows)


def _pace(found: Confirmation) -> str:
    if (comparison := found.comparison) is None:
        return ""
    if comparison.is_faster:
        return f", and {pace(comparison)}"
    slower = comparison.interval[1] < 1 / 1.03
    alike = ", with much the same estimated cycles" if comparison.estimated else ", with no clear difference in speed"
    return f", but {pace(comparison)}" if slower else alike
