"""What the server says to the user. An estimate is called one wherever it is shown."""

import re
from collections.abc import Iterable

from lsprotocol import types

from modelblaster.engine.episode.results import OtherFile, Progress, Status
from modelblaster.engine.figures import duration, figure
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.standing import Standing, Tear

_MARKUP = re.compile(r"(`[^`]*`)|(?<!\S)(?!\* )[^\s`]*?(?:\*|<(?=[\w.]))[^\s`]*?(?=[,;.]?(?:\s|$))")
_MOST_FILES = 3  # that are named
WAITING = "waiting for the device"
MESSAGE_TYPES = {
    Status.IMPROVED: types.MessageType.Info,
    Status.UNCHANGED: types.MessageType.Info,
    Status.NEEDS_INPUT: types.MessageType.Warning,
    Status.FAILED: types.MessageType.Error,
}


def progress_text(progress: Progress, is_estimated: bool) -> str:
    if progress.verified:
        return f"{times(progress.verified)}{_label(is_estimated)} verified; {progress.message}"
    best = f"{times(progress.best)}{_label(is_estimated)} so far; " if progress.best else ""
    return best + progress.message


def times(speedup: float) -> str:
    return f"{figure(speedup)}x"


def gain(record: Record) -> str:
    assert record.result.comparison
    return f"{times(record.result.comparison.speedup)} faster{_label(record.is_estimated)}"


def status(standing: Standing) -> str:
    """One line, without the kernel's name."""
    if running := standing.running:
        return progress_text(running.progress, running.is_estimated) if running.progress else WAITING
    if (record := standing.record) is None:
        return ""
    return gain(record) + ", applied" * standing.is_applied if record.is_offer else record.result.reason


def headline(record: Record) -> str:
    return gain(record) if record.is_offer else record.result.status.value.replace("-", " ")


def outcome(record: Record) -> str:
    name, reason = record.result.kernel, record.result.reason
    match record.result.status:
        case Status.IMPROVED:
            return f"{name}: a verified variant is {gain(record)}. Apply it with the code action on the kernel."
        case Status.UNCHANGED:
            return f"{name} is unchanged: {reason}"
        case Status.NEEDS_INPUT:
            return f"{name} needs input: {reason}"
    return f"{name} failed: {reason}"


def apply_title(record: Record) -> str:
    result = record.result
    if result.entry == result.kernel:
        elsewhere = f", and its launches in {files(record.others)}" if record.others else ""
        return f"Apply the {gain(record)} {result.kernel}{elsewhere}"
    return f"Add the {gain(record)} {result.entry} beside {result.kernel}"


def files(others: Iterable[OtherFile]) -> str:
    *names, last = [each.path.name for each in others]
    if len(names) >= _MOST_FILES:
        return f"{len(names) + 1} other files"
    return f"{', '.join(names)} and {last}" if names else last


def changes(record: Record) -> list[str]:
    elsewhere = [f"Its launches in {files(record.others)} are edited with it."] if record.others else []
    return [*record.result.changes, *elsewhere]


def tear_text(tear: Tear) -> str:
    here, there = ("faster variant", "original") if tear.is_applied else ("original", "faster variant")
    return (
        f"This is the {here} of `{tear.record.name}`, but its launches in {files(tear.others)} are the {there}'s."
        "\nThe two were not verified together, and may compute wrong values."
    )


def tear_title(tear: Tear) -> str:
    return f"{'Finish the edit' if tear.is_applied else 'Take back the edit'} in {files(tear.others)}"


def change_of_time(record: Record, between: str = "to") -> str:
    assert record.result.comparison
    return change_in(record.result.comparison, record.is_estimated, between)


def change_in(comparison: Comparison, is_estimated: bool, between: str = "to") -> str:
    before = duration(comparison.before, is_estimated).removesuffix(_label(True))
    return f"{before} {between} {duration(comparison.after, is_estimated)}"


def source(record: Record) -> str:
    assert record.device
    where = f" at {record.device.host}" if record.device.host else ""
    return f"{'Estimated for' if record.is_estimated else 'Measured on'} {record.device.name}{where}"


def interval(record: Record) -> str:
    """Empty for an estimate, which has none."""
    comparison = record.result.comparison
    if comparison is None or record.is_estimated:
        return ""
    return f"; the interval is {times(comparison.interval[0])} to {times(comparison.interval[1])}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.0995 else f"{min(share, 1):.0%}"


def offer_text(record: Record) -> str:
    """The first line stands alone, since editors show only that beside the code."""
    result, limit = record.result, record.result.limit
    lines = [f"{gain(record)}, verified: {change_of_time(record)}.", f"{source(record)}{interval(record)}."]
    if limit and limit.after:
        lines.append(f"It reaches an estimated {percent(limit.after)} of the device's {limit.resource}.")
    lines += changes(record)
    if result.entry != result.kernel:
        lines.append(f"It needs another launch, so it is added as `{result.entry}`.")
    lines += [f"Assumes: {each}." for each in result.assumptions]
    lines += [f"Captured: {each}" for each in result.captured]
    lines += [f"Guessed: {each}" for each in result.guesses]
    return "\n".join(lines)


def as_markdown(text: str) -> str:
    """Outside backticks, `x[n*m] y[n*m]` would lose its stars, and `f<float>` its type."""
    return _MARKUP.sub(lambda match: match[1] or f"`{match[0]}`", text)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {as_markdown(line)}" for line in lines)


def _label(is_estimated: bool) -> str:
    return " (estimated)" if is_estimated else ""
