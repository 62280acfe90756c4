"""`modelblaster kb show`: what is believed on each device, and on what evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from modelblaster.engine.figures import figure
from modelblaster.kb.claim import Claim, Effect, Status, distinct
from modelblaster.kb.outcome import Origin, Scope
from modelblaster.kb.seeds import Provenance
from modelblaster.kb.summary import Belief, Selection, Source, Summary
from modelblaster.kb.wording import grounds, statement
from modelblaster.server.cli.kb_episodes import date, show_list
from modelblaster.server.cli.output import counted, say, say_rows, say_table

DEVICES = 3
_ROWS = 5  # of a table or a list, unless all are asked for
_NARROWED = 4  # times as many are shown of what was asked about
_KINDS = {"Pays": 4, "Settings": 3, "No gain": 2, "Constraints": 2, "Hypotheses": 2, "Retired": 2}
_HELD = {Effect.PAYS: "Pays", Effect.BETTER: "Settings", Effect.NO_GAIN: "No gain", Effect.FAILS: "Constraints"}
_LEGEND = "A win saves 3% of the time. Reward is the mean share saved, -1 for a failure. Best is a whole design's gain."

_Item = TypeVar("_Item")


class _Page:
    """Cuts lists short, and counts what it cut."""

    def __init__(self, scale: int | None) -> None:
        self.scale = scale
        self.omitted = 0

    def first(self, items: Sequence[_Item], count: int = _ROWS) -> Sequence[_Item]:
        kept = items if self.scale is None else items[: count * self.scale]
        self.omitted += len(items) - len(kept)
        return kept


def show(summary: Summary, selection: Selection, *, whole: bool) -> None:
    totals = f"{counted(summary.outcomes, 'outcome')} from {counted(summary.episodes, 'episode')}"
    say(totals + f" ({_origins(summary.origins)})" * bool(summary.outcomes) + f", in {summary.path}")
    is_narrowed = bool(selection.state or selection.technique)
    page = _Page(None if whole else _NARROWED if is_narrowed else 2 if selection.on else 1)
    devices = list(dict.fromkeys(each.scope for each in summary.sources))
    for scope in devices[: selection.devices]:
        _show_device(summary, scope, page)
    if summary.beliefs:
        say((_LEGEND, "dim"))
    if others := [f"{scope[-1]} ({scope[0]})" for scope in devices[selection.devices or len(devices) :]]:
        say()
        say(f"And {counted(len(others), 'more device')}: {'; '.join(page.first(others))}")
        page.omitted += 1
    _show_texts(summary, page)
    if summary.changes and not is_narrowed:
        _show_changes(summary, page)
    if local := [each for each in summary.recent if each.origin is Origin.LOCAL and not is_narrowed]:
        say()
        say(("Latest episodes", "bold"))
        show_list(local[:3], is_cut=False)
    if not summary.outcomes:
        say(("Each run of `modelblaster optimize` adds to it.", "dim"))
    elif not devices:
        say("No device matches.")
    elif page.omitted:
        say()
        say(("There is more: narrow it with --on, --state or --technique, or see it with --all.", "dim"))


def _show_changes(summary: Summary, page: _Page) -> None:
    say()
    say(("Changes to whole models", "bold"))
    rows = [
        [each.change, each.scope[-1], str(each.tries), str(each.kept), f"{figure(best)}x" if best else ""]
        for each in page.first(summary.changes, 2 * _ROWS)
        for best in [each.best_speedup]
    ]
    say_table(["Change", "Device", "Tries", "Kept", "Best"], rows, numeric=3)


def _show_device(summary: Summary, scope: Scope, page: _Page) -> None:
    sources = [each for each in summary.sources if each.scope == scope]
    say()
    say((sources[0].device, "bold"))
    rows = [("From", _source(each)) for each in page.first(sources, 3)]
    rows += [("Seed", _seed(seed)) for seed in summary.seeds if any(each.is_from(seed) for each in sources)]
    claims = distinct([each for each in summary.claims if scope[: len(each.scope)] == each.scope])
    names = {(each.parent, each.when): each.name for each in summary.states}
    for kind, count in _KINDS.items():
        chosen = _varied(sorted((each for each in claims if _kind(each) == kind), key=_interest, reverse=True))
        rows += [(kind, _claim(each, scope, names.get((each.state, each.when)))) for each in page.first(chosen, count)]
    beliefs = [each for each in summary.beliefs if each.scope == scope]
    say_rows(rows if beliefs else [*rows, ("", "No tries match.")])
    if beliefs:
        shown = page.first(sorted(beliefs, key=lambda each: (-each.origins.get(Origin.LOCAL, 0), -each.tries)))
        headings = ["State", "Technique", "From", "Tries", "Wins", "Failures", "Reward", "Best"]
        say()
        say_table(headings, [_row(each) for each in beliefs if each in shown], numeric=5)


def _show_texts(summary: Summary, page: _Page) -> None:
    rows = [
        ("Techniques", f"`{each.name}`: {each.summary} {_byline(each.origin, each.trusted)}")
        for each in page.first(summary.techniques, 3)
    ]
    rows += [
        ("Notes", f"{each.family}, `{each.technique}`: {each.text} {_byline(each.origin, each.trusted)}")
        for each in page.first(summary.notes, 3)
    ]
    if summary.examples:
        rows.append(("Examples", f"{counted(summary.examples, 'verified kernel')}, with source"))
    if rows:
        say()
        say(("For language models", "bold"))
        say_rows(rows)


def _kind(claim: Claim) -> str:
    return {Status.HYPOTHESIS: "Hypotheses", Status.RETIRED: "Retired"}.get(claim.status) or _HELD[claim.effect]


def _interest(claim: Claim) -> tuple[bool, bool, float]:
    evidence = claim.evidence
    size = 1 - 1 / (evidence.speedup or 1) if claim.effect in (Effect.PAYS, Effect.BETTER) else 1
    return bool(claim.text), Origin.LOCAL in evidence.origins, evidence.confidence * size


def _varied(claims: Sequence[Claim]) -> list[Claim]:
    """Each technique's first before any technique's second."""
    seen: Counter[str] = Counter()
    turns = []
    for claim in claims:
        turns.append(seen[claim.technique])
        seen[claim.technique] += 1
    return [claim for _, claim in sorted(zip(turns, claims, strict=True), key=lambda each: each[0])]


def _claim(claim: Claim, device: Scope, state_name: str | None) -> str:
    text = statement(claim) + f" (`{state_name}`)" * bool(state_name)
    text += f", across {claim.scope[-1]}" * (claim.scope != device) + f": {grounds(claim)}"
    origins = claim.evidence.origins
    text += f", {_origins(origins, bare=True)}." if origins else "."
    return text + f' "{claim.text}" {_byline(claim.origin, claim.trusted)}' * bool(claim.text)


def _byline(origin: Origin, trusted: bool) -> str:
    return f"[model-written{f', {origin}' * (origin is not Origin.LOCAL)}{', not trusted' * (not trusted)}]"


def _source(source: Source) -> str:
    tools = ", ".join(
        f"{name} {value}" for name, value in (("driver", source.driver), ("compiler", source.compiler)) if value
    )
    what = f"{counted(source.outcomes, f'{source.origin} outcome')}, {source.timing}, to {date(source.at)[:10]}"
    return f"{what}; {tools}" if tools else what


def _seed(seed: Provenance) -> str:
    return f"{counted(seed.episodes, 'episode')}, one for each example draft, run on {seed.date} by `{seed.command}`"


def _origins(counts: Mapping[str, int], *, bare: bool = False) -> str:
    if bare and len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{counts[each]:,} {each}" for each in Origin if counts.get(each))


def _row(belief: Belief) -> list[str]:
    counts = map(str, (belief.tries, belief.wins, belief.failures))
    best = f"{figure(belief.best_speedup)}x" if belief.best_speedup else ""
    origins = _origins(belief.origins, bare=True)
    return [belief.state, belief.technique, origins, *counts, f"{belief.mean_reward:z.2f}", best]
