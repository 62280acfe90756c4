"""From where a search stands to its result."""

import re
from dataclasses import replace

from modelblaster.engine.episode.results import Status
from modelblaster.engine.figures import figure
from modelblaster.engine.llm.endpoint import Usage
from modelblaster.engine.model.loop.partitions import partitions
from modelblaster.engine.model.loop.report import BASELINES
from modelblaster.engine.model.loop.results import ModelResult
from modelblaster.engine.model.loop.search import Search
from modelblaster.engine.model.output.folder import assumptions

NOISY = 1.5  # the ratio of an interval's ends
_BY_OPERATION = (
    (
        re.compile(r"(a|arg)?(max|min)|.*max_pool.*"),
        "a maximum or minimum over a dimension or a window passes over NaN",
    ),
    (re.compile(r"gather|embedding|.*index(_select)?"), "an index out of range gives NaN or 0, and no error"),
)
_LAUNCHING = re.compile(r"\b(overlap|on a CPU|is compiled for)\b")


def outcome(search: Search, blank: ModelResult) -> ModelResult:
    """Its folder is the search's own, and is None if nothing was confirmed."""
    standing, advisor = search.standing, search.advisor
    warnings = [*blank.warnings, *search.warnings, *search.vetter.warnings, *search.episodes.warnings]
    warnings += (f"the change {name} was left out: {fault}" for name, fault in search.proposer.faults.items())
    warnings += (
        [f"the language model proposed no more changes: {advisor.trouble}"] if advisor and advisor.trouble else []
    )
    if (found := standing.secured and standing.secured.comparison) and found.interval[1] > NOISY * found.interval[0]:
        low, high = map(figure, found.interval)
        warnings.append(
            f"the timings were disturbed, so the gain may be from {low}x to {high}x; time it on a quiet machine"
        )
    result = replace(
        blank, decisions=standing.decisions(), warnings=tuple(dict.fromkeys(warnings)), usage=_usage(search)
    )
    if (secured := standing.secured) is None:
        return replace(
            result,
            reason=_why_unchanged(search, blank),
            baseline_seconds=standing.latest.before if standing.latest else None,
        )
    build = secured.build
    assumed = [*assumptions(build.program, search.kernels.costs.device), *secured.confirmation.assumptions]
    kinds = {node.kind for steps in build.lowered.launches.values() for step in steps for node in step.nodes}
    assumed += (text for pattern, text in _BY_OPERATION if any(map(pattern.fullmatch, kinds)))
    assumed += (each for decision in secured.kept for each in decision.assumptions)
    # A kernel's other assumptions are about launches that the model never makes.
    for name, version in build.versions.items():
        assumed += (
            f"in {name}, " * ("`" in each) + each for each in version.assumptions if not _LAUNCHING.search(each)
        )
    before = secured.comparison.before if secured.comparison else sum(search.kernels.profile(build))
    return replace(
        result,
        status=Status.IMPROVED if secured.comparison else Status.UNCHANGED,
        reason="" if secured.comparison else _why_unchanged(search, blank),
        verified=True,
        comparison=secured.comparison,
        baseline_seconds=before or None,
        partitions=partitions(build, search.kernels, search.vetter.broken),
        assumptions=tuple(dict.fromkeys(assumed)),
        checks=secured.confirmation.checks,
        folder=secured.folder,
    )


def _why_unchanged(search: Search, blank: ModelResult) -> str:
    standing, clock = search.standing, search.budget.clock
    if blank.interrupted:
        return "it was interrupted before anything faster was confirmed"
    reasons = [standing.setback] if standing.setback else []
    if (latest := standing.latest) and not latest.is_faster:
        low, high = map(figure, latest.interval)
        pace = f"{low}x" if low == high else f"{low}x to {high}x"
        reasons.append(f"the best found ran {pace} as fast as {BASELINES[blank.baseline]}, and a gain must clear 3%")
    elif latest and not reasons:
        reasons.append(f"a variant looked {figure(latest.speedup)}x faster, but there was no time to confirm it")
    if not search.is_exhausted and not standing.setback:
        reasons.append(f"the budget of {clock.budget:g} s ran out, so a larger one may find more")
    return "; ".join(reasons) or "no change or schedule makes it faster"


def _usage(search: Search) -> Usage | None:
    if search.advisor is None:
        return None
    usages = [search.advisor.client.usage, *search.episodes.usages]
    return Usage(
        usages[0].base_url,
        sum(each.token_cap for each in usages),
        tuple(dict.fromkeys(name for each in usages for name in each.models)),
        sum(each.calls for each in usages),
        sum(each.failed_calls for each in usages),
        sum(each.prompt_tokens for each in usages),
        sum(each.reply_tokens for each in usages),
        any(each.estimated for each in usages),
    )
