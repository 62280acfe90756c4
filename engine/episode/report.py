"""What a search came to, in words for the user."""

from collections import Counter

from modelblaster.engine.episode.advised import AdvisedSearch
from modelblaster.engine.episode.profile import nearest_limit
from modelblaster.engine.episode.results import OtherFile, Profile, Result, Status
from modelblaster.engine.episode.search import CLOSE, Search
from modelblaster.engine.episode.states import NEAR_LIMIT, state_of
from modelblaster.engine.episode.tree import Design
from modelblaster.engine.verify.results import Confirmation
from modelblaster.engine.workload.subject import launch_text
from modelblaster.targets.device import Roofline
from modelblaster.targets.language import Language

REASONS = 2


def improved(search: Search, design: Design, confirmation: Confirmation) -> Result:
    variant, comparison = design.variant, confirmation.comparison
    assert variant and comparison and search.tree.root.variant
    original = search.tree.root.variant.subject
    is_relaunched = variant.subject.added and original.unit.language is Language.OPENCL
    return Result(
        original.kernel.name,
        Status.IMPROVED,
        text=design.text,
        others=tuple(
            OtherFile(old.path, old.text, new.text)
            for old, new in zip(original.unit.launchers, variant.subject.unit.launchers, strict=True)
        ),
        entry=variant.subject.kernel.name,
        launch=launch_text(variant.subject) if is_relaunched else None,
        seconds=comparison.before,
        comparison=comparison,
        limit=nearest_limit(search.tree.root.metrics, comparison),
        changes=_changes(design),
        assumptions=tuple(dict.fromkeys((*variant.assumptions, *confirmation.assumptions))),
        checks=confirmation.checks,
        first_gain_at=search.first_gain_at,
        steps=tuple((step.technique, step.params) for step in design.steps),
        design=design.number,
        proposal=design.proposal,
    )


def _changes(design: Design) -> tuple[str, ...]:
    """A model's account of its work is not checked, so it is quoted."""
    assert design.variant
    if (by := design.authorship) is None:
        return design.variant.notes
    summary = by.proposal and by.proposal.summary
    author = by.model or "a language model in an earlier search"
    return (f'Written by {author}, which says: "{summary}"' if summary else f"Written by {author}.",)


def unfinished(search: Search | None) -> tuple[str, ...]:
    if search is None or (lead := search.unchecked_lead) <= CLOSE:
        return ()
    return (f"time ran out before a variant that seemed {lead:.1f}x faster still was checked: give a larger budget",)


def model_trouble(search: Search | None) -> tuple[str, ...]:
    if not isinstance(search, AdvisedSearch):
        return ()
    drafts, warnings = search.tree.drafts, [search.consultant.strong_trouble]
    if trouble := search.consultant.trouble:
        warnings.append(f"the language model was {'asked no more' if drafts else 'not asked'}: {trouble}")
    elif drafts and not any(map(_has_code, drafts)):
        warnings.append(f"the language model gave no kernel: {drafts[-1].reason}")
    return tuple(filter(None, warnings))


def _has_code(design: Design) -> bool:
    return design.authorship is None or design.authorship.proposal is not None


def profile(search: Search, limits: Roofline) -> Profile:
    metrics = search.tree.root.metrics
    figures = metrics.values()
    return Profile(state_of(metrics), limits, figures.get("bytes", 0.0), figures.get("operations", 0.0))


def why_unchanged(search: Search) -> str:
    if len(search.workshop.actor.stages) == 1 and (refusals := declined(search)):
        return "`{}` does not apply: {}".format(*refusals[0])
    reasons = (_at_limit(search), _obstacles(search), _attempts(search), _cut_short(search))
    return "; ".join(filter(None, reasons)) or "no technique changes this kernel"


def _at_limit(search: Search) -> str:
    metrics = search.tree.root.metrics
    if metrics.at_least("launch_share", 0.5):
        return "at this size most of its time is the launch itself, so try a larger @workload"
    limit = nearest_limit(metrics)
    if limit is None or limit.before < NEAR_LIMIT:
        return ""
    return f"it already runs at an estimated {min(limit.before, 1):.0%} of this device's {limit.resource}"


def _attempts(search: Search) -> str:
    if search.rejected:
        best = search.rejected[0]
        return f"the best variant ({_label(best)}) did not pass its confirmation: {best.reason}"
    remark = ", by estimated cycles" * search.experience.device.estimated
    if (leader := search.tree.best).steps:
        return f"{_label(leader)} looked {leader.speedup:.1f}x faster{remark}, but there was no time to confirm it"
    tried = list(filter(_has_code, search.history))
    if not tried:
        return ""
    count = "the one variant tried" if len(tried) == 1 else f"the {len(tried)} variants tried"
    best = max(tried, key=lambda design: design.speedup)
    if not best.is_timed:
        return f"{count} failed ({_label(best)}: {best.reason or best.failure})"
    return f"nothing was 3% faster among {count} (best: {_label(best)}, {best.speedup:.2f}x){remark}"


def _cut_short(search: Search) -> str:
    if isinstance(search, AdvisedSearch) and search.was_left_waiting:
        return f"the budget of {search.clock.budget:g} s ran out while the language model worked; give a larger one"
    if search.clock.left > 0 and search.exhausted:
        return ""
    if search.clock.left > 0 and len(search.history) >= search.max_evals:
        return "the limit on evaluations was reached"
    return f"the budget of {search.clock.budget:g} s ran out, so a larger one may find more"


def declined(search: Search) -> tuple[tuple[str, str], ...]:
    """The techniques that never applied, and why."""
    used = {technique for design in search.tree.designs for technique in design.techniques}
    return tuple(sorted(each for each in search.workshop.declined.items() if each[0] not in used))


def _obstacles(search: Search) -> str:
    """If no schedule could be tried, the reasons that most of them share: those are the kernel's own."""
    if _at_limit(search) or any(design.schedule for design in search.tree.designs):
        return ""
    counts = Counter(reason.rstrip(".") for name, reason in declined(search) if name in search.planner.schedules)
    ranked = sorted(counts, key=lambda reason: (-counts[reason], "`" not in reason))
    return f"no schedule applies: {'; '.join(ranked[:REASONS])}" if ranked else ""


def _label(design: Design) -> str:
    return " + ".join(step.technique for step in design.steps)
