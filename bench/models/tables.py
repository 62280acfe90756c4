"""The records as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import groupby

from bench.models.tasks import Record

_SIDES = ("eager", "compile", "ours")


def over(record: Record, rival: str) -> float:
    """A failure counts as 1x, and so does a problem on which torch.compile itself fails, against it."""
    if record.wrong or not record.seconds:
        return record.speedup or 1 if record.counts and rival == "plain" else 1
    return record.seconds.get(rival, record.seconds["ours"]) / record.seconds["ours"]


def score(record: Record) -> float:
    """SOL-ExecBench's: 0.5 at the baseline, 1 at the speed of light, 0 for a failure."""
    if record.wrong or "light" not in record.seconds:
        return 0
    baseline = min(record.seconds[each] for each in _SIDES[:2] if each in record.seconds)
    light = min(record.seconds["light"], 0.9 * baseline)  # an estimate at or above the baseline would give it a 1
    return 1 / (1 + max(record.seconds["ours"] - light, 0) / (baseline - light))


def line(record: Record) -> str:
    figures = " ".join(f"{name} {each * 1e3:.4g} ms" for name, each in record.seconds.items())
    figures += "".join(f" error of {name} {each:.2g}" for name, each in record.errors.items())
    notes = (record.wrong and f"WRONG: {record.wrong}", record.unwitnessed, record.reason, *record.fallbacks)
    outcome = f"{record.status} {record.speedup or 1:.2f}x{' verified' * record.verified} in {record.elapsed:g} s"
    return "  ".join(filter(None, (f"{record.name:6} {record.title[:32]:32}", outcome, figures, *notes)))


def report(records: Sequence[Record]) -> str:
    groups = {name: list(each) for name, each in groupby(records, key=lambda record: record.group)}
    if any("light" in each.seconds for each in records):
        return _scores(groups)
    if any(each.seconds for each in records):
        return f"{_times(records)}\n\n{_means(groups)}"
    return _coverage(groups | {"All": list(records)})


def _coverage(groups: dict[str, list[Record]]) -> str:
    heading = (
        "Level",
        "Problems",
        "Verified",
        "With no op in PyTorch",
        "Wrong",
        "Over the plain lowering",
        "Collapses",
    )
    rows = [
        (
            name,
            len(group),
            sum(each.counts for each in group),
            sum(each.counts and not each.fallbacks for each in group),
            sum(bool(each.wrong) for each in group),
            _mean([each for each in group if not each.collapses], "plain"),
            f"{len(apart)}, at {_mean(apart, 'plain')}" if (apart := [each for each in group if each.collapses]) else 0,
        )
        for name, group in groups.items()
    ]
    return _table(heading, rows)


def _times(records: Sequence[Record]) -> str:
    heading = ("Problem", "Eager, ms", "torch.compile, ms", "Ours, ms", "Over eager", "Over torch.compile", "Note")
    rows = [
        (
            f"{each.name} {each.title[:40]}",
            *(f"{each.seconds[side] * 1e3:.3g}" if side in each.seconds else "" for side in _SIDES),
            *(f"{over(each, rival):.2f}x" for rival in _SIDES[:2]),
            "wrong" if each.wrong else "failed" if not each.seconds else "collapses" if each.collapses else "",
        )
        for each in records
    ]
    return _table(heading, rows)


def _means(groups: dict[str, list[Record]]) -> str:
    heading = (
        "Level",
        "Problems",
        "Over eager",
        "Over torch.compile",
        "Collapses",
        "With them, over eager",
        "Over torch.compile",
    )
    rows = []
    for name, group in groups.items():
        plain = [each for each in group if not each.collapses]
        means = [_mean(some, rival) for some in (plain, group) for rival in _SIDES[:2]]
        rows.append((name, len(group), *means[:2], len(group) - len(plain), *means[2:]))
    return _table(heading, rows)


def _scores(groups: dict[str, list[Record]]) -> str:
    means = {name: statistics.fmean(map(score, group)) for name, group in groups.items()}
    rows = [
        (name, len(group), _mean(group, "eager"), _mean(group, "compile"), f"{means[name]:.2f}")
        for name, group in groups.items()
    ]
    total = ("Mean", "", "", "", f"{statistics.fmean(means.values()):.2f}")
    return _table(("Problem", "Workloads", "Over eager", "Over torch.compile", "Estimated score"), [*rows, total])


def _mean(records: Sequence[Record], rival: str) -> str:
    return f"{statistics.geometric_mean(over(each, rival) for each in records):.2f}x" if records else ""


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, each)) + " |" for each in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])
