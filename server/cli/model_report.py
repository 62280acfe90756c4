"""A model's result, for people and for scripts."""

from dataclasses import asdict

from modelblaster.engine.episode.results import Status
from modelblaster.engine.model.loop import report
from modelblaster.engine.model.loop.results import ModelResult, Partition
from modelblaster.server.cli.output import counted, say, say_rows, say_table
from modelblaster.server.cli.report import alone_json, comparison_json, device_json

MOST_STEPS = 12  # in a terminal; the folder's report has them all
_STYLES = {Status.IMPROVED: "bold green", Status.FAILED: "bold red"}


def model_json(result: ModelResult) -> dict[str, object]:
    is_estimated = bool(result.device and result.device.estimated)
    return {
        "name": result.name,
        "status": result.status,
        "reason": result.reason or None,
        **comparison_json(result.comparison),
        **({} if result.comparison else alone_json(result.baseline_seconds, is_estimated)),
        "speedup": result.speedup,
        "baseline": result.baseline,
        "device": device_json(result.device),
        "precision": result.precision,
        "verified": result.verified,
        "collapses": result.collapses,
        "partitions": [_partition_json(each) for each in result.partitions],
        "changes": [
            asdict(each) | {"reason": each.reason or None, "at": round(each.at, 3)} for each in result.decisions
        ],
        "assumptions": result.assumptions,
        "checks": result.checks,
        "warnings": result.warnings,
        "llm": result.usage and vars(result.usage),
        "written": result.folder and str(result.folder),
        "elapsed": round(result.seconds, 3),
        "interrupted": result.interrupted,
    }


def _partition_json(partition: Partition) -> dict[str, object]:
    return asdict(partition) | {"reason": partition.reason or None}


def show_model(result: ModelResult, *, is_cached: bool = False) -> None:
    """The verdict goes last, where the eye is."""
    if table := report.steps(result, MOST_STEPS):
        say_table(table.headings, table.rows, table.numeric)
        if table.has_unbeaten:
            say((report.UNBEATEN, "dim"))
        if rest := len(result.partitions) - len(table.rows):
            say((f"These are the slowest. {report.FILE} has the other {counted(rest, 'step')} too.", "dim"))
        say()
    say((f"{result.name}: ", "bold"), (report.headline(result), _STYLES.get(result.status, "bold")))
    say_rows(report.facts(result))
    if result.folder:
        say()
        advice = " That is in the cache: --out DIR chooses the place." * is_cached
        say(f"Wrote {result.folder / 'model_new.py'}, with {report.FILE} beside it.", (advice, "dim"))
