"""An episode's result, for people and for scripts."""

from modelblaster.engine.episode.results import Attempt, Limit, Result, Status
from modelblaster.engine.figures import cycles, duration, figure
from modelblaster.engine.llm.errors import Mishap
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.cli.output import counted, say, say_rows
from modelblaster.targets.device import Device

_HEADLINES = {
    Status.UNCHANGED: ("unchanged", "bold"),
    Status.NEEDS_INPUT: ("needs input", "bold yellow"),
    Status.FAILED: ("failed", "bold red"),
}


def device_json(device: Device | None) -> dict[str, str] | None:
    return {"id": device.id, "name": device.name, "timing": device.timing} if device else None


def comparison_json(comparison: Comparison | None) -> dict[str, object]:
    both = comparison and comparison.cycles
    return {
        "speedup": comparison and comparison.speedup,
        "interval": comparison and comparison.interval,
        "seconds": comparison and {"before": comparison.before, "after": comparison.after},
        "cycles": both and {"before": both[0], "after": both[1]},
    }


def result_json(result: Result) -> dict[str, object]:
    limit = result.limit
    return {
        "name": result.kernel,
        "status": result.status,
        "reason": result.reason or None,
        **comparison_json(result.comparison),
        **({} if result.comparison else alone_json(result.seconds, result.estimated)),
        "entry": result.entry or result.kernel,
        "launch": result.launch,
        "limit": limit and {"resource": limit.resource, "before": limit.before, "after": limit.after},
        "changes": result.changes,
        "assumptions": result.assumptions,
        "guesses": result.guesses,
        "captured": result.captured,
        "lines_to_add": result.lines_to_add,
        "checks": result.checks,
        "warnings": result.warnings,
        "steps": [{"technique": technique, "params": dict(params)} for technique, params in result.steps],
        "declined": dict(result.declined),
        "first_gain_at": result.first_gain_at,
        "llm": result.usage and vars(result.usage),
        "history": [_attempt_json(each) for each in result.history],
    }


def alone_json(seconds: float | None, estimated: bool) -> dict[str, object]:
    """The original's time alone, where there is nothing to compare it with."""
    if not seconds:
        return {}
    as_cycles = {"before": cycles(seconds), "after": None} if estimated else None
    return {"seconds": {"before": seconds, "after": None}, "cycles": as_cycles}


def _attempt_json(attempt: Attempt) -> dict[str, object]:
    return vars(attempt) | {"params": dict(attempt.params), "at": round(attempt.at, 3)}


def show_result(result: Result, device: Device | None, precision: Precision) -> None:
    comparison = result.comparison if result.status is Status.IMPROVED else None
    headline = (pace(comparison), "bold green") if comparison else _HEADLINES[result.status]
    relaxed = " with relaxed precision" if comparison and precision is Precision.RELAXED else ""
    say((f"{result.kernel}: ", "bold"), headline, (relaxed, "yellow"))
    rows = [("Why", result.reason)] if result.reason else []
    if comparison:
        rows += timing_rows(comparison)
    elif result.seconds:
        rows.append(("Time", duration(result.seconds, result.estimated)))
    if device and (comparison or result.seconds):
        rows.append(("Device", f"{device.name} ({device.id})"))
    if result.limit:
        rows.append(("Limit", _share(result.limit)))
    rows += [("Changes", each) for each in result.changes]
    if comparison and result.entry != result.kernel:
        launch = f" with {result.launch}" if result.launch else ""
        rows.append(("To use it", f"call {result.entry}{launch}; the comment above it shows the host code"))
    rows += [("Assumes", each) for each in result.assumptions]
    rows += [("Captured", each) for each in result.captured]
    rows += [("Guessed", each) for each in result.guesses]
    rows += [("Checked", each) for each in result.checks]
    if tried := [each for each in result.history if each.outcome not in tuple(Mishap)]:
        techniques = len({each.technique for each in tried})
        rows.append(("Tried", f"{counted(len(tried), 'candidate')} from {counted(techniques, 'technique')}"))
    if result.usage:
        rows.append(("Model", result.usage.describe()))
    say_rows(rows)


def pace(comparison: Comparison) -> str:
    speedup = comparison.speedup
    words = f"{figure(speedup)}x faster" if speedup >= 1 else f"{figure(1 / speedup)}x slower"
    return words + " (estimated)" * comparison.estimated


def timing_rows(comparison: Comparison) -> list[tuple[str, str]]:
    if comparison.cycles:
        return [("Cycles", "{:,} before, {:,} after, estimated by a model of the core".format(*comparison.cycles))]
    low, high = map(figure, comparison.interval)
    return [
        ("Time", f"{duration(comparison.before)} before, {duration(comparison.after)} after"),
        ("Speed-up", f"{figure(comparison.speedup)}x (interval {low}x to {high}x)"),
    ]


def _share(limit: Limit) -> str:
    def percent(share: float) -> str:
        return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"

    shares = percent(limit.before) if limit.after is None else f"from {percent(limit.before)} to {percent(limit.after)}"
    cached = "; the data fits a cache, or the estimate is high" * ((limit.after or limit.before) > 1.1)
    return f"{shares} of the device's {limit.resource} (estimated{cached})"
