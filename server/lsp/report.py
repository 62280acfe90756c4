"""The report on an episode: as JSON for a plugin to draw, and as Markdown for everyone else."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from modelblaster.engine.episode.results import Attempt, Result
from modelblaster.engine.figures import duration
from modelblaster.server.lsp import wording
from modelblaster.server.lsp.editor import plain
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.standing import Standing


@dataclass(frozen=True)
class _Design:
    id: int
    parent: int | None
    label: str
    outcome: str
    speedup: float | None
    reason: str = ""
    chosen: bool = False


def report_of(standing: Standing) -> dict[str, object]:
    record = standing.record
    assert record
    result, device, comparison = record.result, record.device, record.result.comparison
    return {
        "kernel": standing.kernel.name,
        "status": result.status,
        "title": plain(f"{standing.kernel.name}: {title(standing)}"),
        "reason": result.reason,
        "markdown": markdown(standing),
        "device": device and {"id": device.id, "name": device.name, "timing": device.timing},
        "state": result.profile and result.profile.state,
        "offer": standing.offer and standing.offer.id,
        "speedup": comparison and comparison.speedup,
        "interval": comparison.interval if comparison and not record.is_estimated else None,
        "seconds": {"before": result.seconds, "after": comparison and comparison.after},
        "times": _times(record),
        "limit": result.limit and asdict(result.limit),
        "changes": wording.changes(record),
        **{name: getattr(result, name) for name in ("assumptions", "checks", "captured", "guesses")},
        "declined": [{"technique": technique, "reason": reason} for technique, reason in result.declined],
        "history": [asdict(each) | {"params": dict(each.params)} for each in result.history],
        "tree": [asdict(each) for each in _tree(result)],
        "roofline": _roofline(result),
        "llm": result.usage and asdict(result.usage) | {"summary": result.usage.describe()},
    }


def markdown(standing: Standing) -> str:
    record = standing.record
    assert record
    result = record.result
    parts = [f"# {standing.kernel.name}: {title(standing)}", *facts(standing)]
    lists = {"Changes": wording.changes(record), "Assumes": result.assumptions, "Captured": result.captured}
    for heading, lines in (lists | {"Guessed": result.guesses, "Checked": result.checks}).items():
        parts += [f"## {heading}", wording.bullets(lines)] if lines else []
    if result.history:
        parts += ["## Designs", "\n".join(_branches(_tree(result), None, record)), "## History", _history(record)]
    if result.declined:
        parts += ["## Did not apply", "\n".join(f"- `{name}`: {why}" for name, why in result.declined)]
    return plain("\n\n".join(parts)) + "\n"


def title(standing: Standing) -> str:
    assert standing.record
    return wording.headline(standing.record) + ", applied" * standing.is_applied


def facts(standing: Standing) -> list[str]:
    """Paragraphs on the time, the state and the share of the device's limit."""
    record = standing.record
    assert record
    result, limit, profile = record.result, record.result.limit, record.result.profile
    rows = []
    if record.device and (times := _times(record)):
        rows.append(f"Time: {times}. {wording.source(record)}{wording.interval(record)}.")
    if profile:
        rows.append(f"State{' before' * standing.is_applied}: `{profile.state}`.")
    if limit:
        after = f", and {wording.percent(limit.after)} for the variant" if limit.after else ""
        before = f"{wording.percent(limit.before)} of the device's {limit.resource}"
        rows.append(f"Limit: an estimated {before}{' for the original' * bool(after)}{after}.")
    if result.usage:
        rows.append(f"Language model: {result.usage.describe()}.")
    return list(filter(None, [wording.as_markdown(result.reason), "\n".join(f"- {row}" for row in rows)]))


def fastest(record: Record, most: int) -> list[str]:
    """The best evaluations in their order, as a list: not every editor's hover can show a table."""
    attempts = record.result.history
    kept = sorted(sorted(attempts, key=lambda each: -(each.speedup or 0))[:most], key=attempts.index)
    heading = f"History, the fastest {most} of {len(attempts)} designs:" if attempts[most:] else "History:"
    lines = [f"- {each.at:.1f} s: {' + '.join(each.steps)}: {_outcome(each, record)}" for each in kept]
    return [heading, "\n".join(lines)] if kept else []


def _history(record: Record) -> str:
    rows = ["| At | Design | State | Outcome |", "|--:|---|---|---|"]
    for each in record.result.history:
        design = " + ".join(_label(each) if step == each.technique else step for step in each.steps)
        rows.append(f"| {each.at:.1f} s | {design} | {each.state} | {_outcome(each, record)} |")
    return "\n".join(rows)


def _outcome(tried: Attempt | _Design, record: Record) -> str:
    return wording.times(tried.speedup) + " (estimated)" * record.is_estimated if tried.speedup else tried.outcome


def _times(record: Record) -> str | None:
    if record.result.comparison:
        return wording.change_of_time(record)
    return duration(record.result.seconds, record.is_estimated) if record.result.seconds else None


def _tree(result: Result) -> list[_Design]:
    designs = {0: _Design(0, None, "original", "original", 1.0)}
    for each in result.history:
        is_chosen = result.comparison is not None and each.design == result.design
        speedup = result.comparison.speedup if is_chosen and result.comparison else each.speedup
        parent = each.parent if each.parent in designs else 0
        had = next((other.steps for other in result.history if other.design == parent), ())
        label = " + ".join([*(step for step in each.steps if step not in (*had, each.technique)), _label(each)])
        designs[each.design] = _Design(each.design, parent, label, each.outcome, speedup, each.reason, is_chosen)
    return list(designs.values()) if result.seconds else []


def _branches(tree: list[_Design], parent: int | None, record: Record, depth: int = 0) -> Iterator[str]:
    for each in (design for design in tree if design.parent == parent):
        line = f"{each.label}: {_outcome(each, record)}" if parent is not None else each.label
        yield f"{'  ' * depth}- {f'**{line}, chosen**' if each.chosen else line}"
        yield from _branches(tree, each.id, record, depth + 1)


def _roofline(result: Result) -> dict[str, object] | None:
    """Every design is held to the work that the original needs, so they differ only in height."""
    profile, seconds = result.profile, result.seconds
    if not (profile and seconds and profile.bytes and profile.operations):
        return None
    points = [
        {
            "id": each.id,
            "label": each.label,
            "intensity": profile.operations / profile.bytes,
            "flops": profile.operations / seconds * each.speedup,
            "role": "original" if each.parent is None else "chosen" if each.chosen else "tried",
        }
        for each in _tree(result)
        if each.speedup
    ]
    return {"bandwidth": profile.roofline.bandwidth, "flops": profile.roofline.flops, "points": points}


def _label(attempt: Attempt) -> str:
    params = ", ".join(f"{name}={value}" for name, value in attempt.params)
    if attempt.role:
        params = {"actor": "model", "fixer": "model's repair"}.get(attempt.role, "model, earlier")
    return f"{attempt.technique} ({params})" if params else attempt.technique
