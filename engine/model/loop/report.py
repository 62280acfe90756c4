"""A model's result in words, the same for the terminal and for the folder."""

import re
from collections import Counter
from dataclasses import dataclass

from modelblaster.engine.episode.results import Status
from modelblaster.engine.figures import duration, figure
from modelblaster.engine.model.loop.results import Baseline, Decision, ModelResult, Partition, Tuning
from modelblaster.engine.model.program import Implementation
from modelblaster.engine.precision import Precision
from modelblaster.kb.outcome import MODEL

FILE = "report.md"
BASELINES = {Baseline.EAGER: "PyTorch eager", Baseline.PLAIN: "the plain lowering"}
UNBEATEN = "* An episode found nothing faster."
_LEGEND = (
    "A forecast schedule was checked as a part of this model, at these sizes. One from an episode was also checked "
    "alone, at many. The files are in `kernels/`, and `modelblaster optimize` or the editor can go on with them."
)
_MOST_NAMES = 4


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    numeric: int = 0  # of the last columns

    @property
    def has_unbeaten(self) -> bool:
        return any(cell.endswith("*") for row in self.rows for cell in row)


def headline(result: ModelResult) -> str:
    if result.status is not Status.IMPROVED or not result.comparison:
        return str(result.status)
    words = f"{figure(result.comparison.speedup)}x faster than {BASELINES[result.baseline]}"
    remarks = ["estimated"] * result.comparison.estimated + ["relaxed precision"] * (
        result.precision is Precision.RELAXED
    )
    remarks += ["with an algebraic collapse"] * bool(result.collapses)
    return f"{words} ({', '.join(remarks)})" if remarks else words


def facts(result: ModelResult) -> list[tuple[str, str]]:
    """Labelled paragraphs."""
    rows = [("Why", result.reason)] if result.reason else []
    if (comparison := result.comparison) and result.status is Status.IMPROVED:
        before, after = (duration(each, comparison.estimated) for each in (comparison.before, comparison.after))
        interval = " (interval {}x to {}x)".format(*map(figure, comparison.interval)) * (not comparison.estimated)
        rows.append(("Time", f"{before} before, {after} after{interval}"))
    elif result.baseline_seconds and result.device:
        rows.append(("Time", duration(result.baseline_seconds, result.device.estimated)))
    if result.device and result.folder:
        rows += [("Device", f"{result.device.name} ({result.device.id})"), ("Steps", _census(result.partitions))]
    rows += [("Kept", _decision(each)) for each in result.decisions if each.kept]
    rows += [("Refused", _decision(each)) for each in result.decisions if not each.kept]
    fallbacks = (each for each in result.partitions if each.implementation is Implementation.FALLBACK)
    by_reason: dict[str, list[str]] = {}
    for each in fallbacks:
        by_reason.setdefault(each.reason, []).extend(each.ops)
    rows += [("In PyTorch", f"{_few(ops)}: {reason}") for reason, ops in by_reason.items() if reason != result.reason]
    rows += [("Assumes", each) for each in result.assumptions]
    rows += [("Checked", each) for each in result.checks]
    return rows + ([("Model", result.usage.describe())] if result.usage else [])


def steps(result: ModelResult, most: int | None = None) -> Table | None:
    """In order, or if there are more than `most`, the slowest."""
    shown = list(result.partitions)
    if not any(each.seconds or each.kernel for each in shown):
        return None
    if most and len(shown) > most:
        shown = sorted(shown, key=lambda each: -(each.seconds or 0))[:most]
    estimated = bool(result.device and result.device.estimated)
    rows = [[*_what(each), " + ".join(each.techniques), _source(each), *_cost(each, estimated)] for each in shown]
    return Table(["Step", "Module", "Schedule", "From", "Est. cycles" if estimated else "Time", "Share"], rows, 2)


def markdown(result: ModelResult) -> str:
    lines = [f"# {result.name}: {headline(result)}", ""]
    for label, text in [*facts(result), *(("Warning", each) for each in result.warnings)]:
        lines.append(f"- **{label}.** {_literal(text)}")
    if table := steps(result):
        rule = ["---"] * (len(table.headings) - table.numeric) + ["---:"] * table.numeric
        rows = [table.headings, rule, *([_literal(cell) for cell in row] for row in table.rows)]
        lines += ["", *(f"| {' | '.join(row)} |" for row in rows), "", _LEGEND]
        lines += ["", _literal(UNBEATEN)] * table.has_unbeaten
    return "\n".join(lines) + "\n"


def _census(partitions: tuple[Partition, ...]) -> str:
    counts = Counter(each.implementation for each in partitions)
    words = ", ".join(f"{counts[kind]} {kind}" for kind in Implementation if counts[kind]) or "none"
    kernels = {each.kernel: each.had_episode for each in partitions if each.kernel}
    return words + f"; {sum(kernels.values())} of {len(kernels)} kernels had a full episode" * bool(kernels)


def _decision(decision: Decision) -> str:
    remarks = [f"{len(decision.sites)} sites"] * (len(decision.sites) > 1)
    remarks += [f"{figure(decision.speedup)}x"] if decision.kept and decision.speedup else []
    remarks += ["a collapse"] * decision.is_collapse + ["proposed by the language model"] * (decision.actor == MODEL)
    aside = f" ({', '.join(remarks)})" * bool(remarks)
    return f"{decision.change}{aside}: {decision.reason or decision.summary}"


def _what(partition: Partition) -> list[str]:
    """A kernel's file is named after its operations."""
    modules = partition.modules
    where = f"{modules[0]} +{len(modules) - 1}" if len(modules) > 1 else "".join(modules)
    return [partition.file.rpartition("/")[2] if partition.file else _few(partition.ops, " + "), where]


def _source(partition: Partition) -> str:
    is_unbeaten = partition.had_episode and partition.tuning is not Tuning.EPISODE
    return (partition.tuning or partition.implementation) + "*" * is_unbeaten


def _cost(partition: Partition, estimated: bool) -> list[str]:
    if not partition.seconds:
        return ["once" * partition.is_setup, ""]
    return [duration(partition.seconds, estimated).partition(" cycles")[0], f"{partition.share:.0%}"]


def _few(names: list[str] | tuple[str, ...], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMES
    return separator.join(distinct if more < 2 else [*distinct[:_MOST_NAMES], f"{more} more"])


def _literal(text: str) -> str:
    return re.sub(r"([|<*])", r"\\\1", " ".join(text.split()))
