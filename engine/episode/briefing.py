"""What an episode and the knowledge base can tell the model, and what they keep of its work."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.metrics import MEANINGS, Metrics
from modelblaster.engine.episode.states import state_of
from modelblaster.engine.episode.tree import Design
from modelblaster.engine.episode.workshop import Workshop
from modelblaster.engine.llm.author import Author
from modelblaster.engine.llm.brief import Advice, Brief, Idea
from modelblaster.engine.llm.proposal import REPLY_START, UNNAMED, Proposal
from modelblaster.engine.llm.splicing import can_go_on_from
from modelblaster.engine.llm.view import shown_code
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Stage
from modelblaster.kb.kinship import is_plainest
from modelblaster.targets.device import CYCLE

RULES_SHOWN = 4  # of the rules' attempts, the fastest of so many techniques
DRAFTS_SHOWN = 8


def recorded_as(technique: str) -> str:
    """Statistics go by name, so a model's tries under a rule's name would count for and against the rule."""
    return f"llm-{technique}" if technique in techniques() else technique


class Briefer:
    def __init__(self, author: Author, workshop: Workshop, experience: Experience) -> None:
        self._context, self._target_notes = author.context, author.target_notes
        self._workshop, self._tree, self._experience = workshop, workshop.tree, experience
        self._suggested: set[str] = set()
        self._has_recalled = False

    @cached_property
    def _source(self) -> str:
        return shown_code(self._context.subject)

    def base(self) -> Design:
        """The design to go on from."""
        best = self._tree.best
        with suppress(Exception):  # one that cannot be shown is no base, and no reason to stop the rules
            if best.steps and best.variant and can_go_on_from(self._context, best.variant.subject):
                return best
        return self._tree.root

    async def brief(self, base: Design) -> Brief:
        state, idea = state_of(base.metrics), await self._idea(base)
        source = await asyncio.to_thread(lambda: self._source)
        known = await self._experience.library.briefing(
            state, base.metrics.values(), recorded_as(idea.name) if idea else None, source
        )
        example = known.example if known.example and known.example.before != source else None
        shown = example and f"Before:\n{example.before}\n\nAfter, {example.speedup:.1f} times as fast:\n{example.after}"
        return Brief(
            state,
            dict(self._figures(base.metrics)),
            base.variant.subject if base.steps and base.variant else None,
            base.speedup,
            idea,
            Advice((*known.claims, *known.notes), known.constraints, shown or ""),
            self._target_notes,
            list(self._tried()),
        )

    async def recalled(self) -> str | None:
        """The reply that won for this very kernel before, the first time that this is asked."""
        if self._has_recalled:
            return None
        self._has_recalled, metrics = True, self._tree.root.metrics
        kept = (await self._experience.library.briefing(state_of(metrics), {}, None, self._source)).example
        return kept.after if kept and kept.before == self._source and kept.after.startswith(REPLY_START) else None

    async def name(self, proposal: Proposal) -> str:
        """Makes a new technique known, so that later episodes can be offered it."""
        summary = "" if proposal.technique == UNNAMED else proposal.summary
        return await self._experience.library.add_technique(proposal.technique, summary) or UNNAMED

    async def keep(self, winner: Design, speedup: float) -> None:
        assert winner.variant and winner.move
        after = winner.proposal.as_reply() if winner.proposal else shown_code(winner.variant.subject)
        technique, state = winner.schedule or winner.move.technique, state_of(self._tree.root.metrics)
        await self._experience.library.add_example(technique, state, self._source, after, speedup)
        if winner.proposal:
            await self._experience.library.add_note(technique, winner.proposal.summary)

    async def _idea(self, base: Design) -> Idea | None:
        """By confidence bound, among what a rule could not do here and what models have proposed before."""
        workshop = self._workshop
        used = {name for each in (*self._tree.designs, *self._tree.drafts) if each.variant for name in each.techniques}
        summaries = {
            name: each.summary
            for name, each in techniques().items()
            if workshop.actor.stages.get(name) is Stage.SCHEDULE
        }
        applies = {name for name in summaries if name not in workshop.declined}
        summaries |= await self._experience.library.techniques()
        names = sorted(summaries.keys() - used - applies - self._suggested - {UNNAMED})
        if not (names := [each for each in names if recorded_as(each) not in used and self._may_suit(each, base)]):
            return None
        scores = self._experience.scores(base.metrics, {*names, *map(recorded_as, names)})
        self._suggested.add(name := max(names, key=lambda each: scores[each] + scores[recorded_as(each)]))
        return Idea(name, summaries[name], workshop.declined.get(name, ""))

    def _may_suit(self, technique: str, base: Design) -> bool:
        """A rule mostly declines as the kernel is not of its sort, so a special one must have paid in this state."""
        expected = partial(self._experience.policy.estimate, state_of(base.metrics))
        is_special = technique in techniques() and not is_plainest(technique)
        return not is_special or expected(technique) + expected(recorded_as(technique)) > 0

    def _figures(self, metrics: Metrics) -> Iterator[tuple[str, str]]:
        for name, metric in metrics.known.items():
            if name == "seconds" and self._context.device.estimated:
                yield "cycles", f"{metric.value / CYCLE:.0f} (estimated)"
            elif metric.value:
                value = format(
                    metric.value, ".2%" if name.endswith("_share") else ".0f" if metric.value > 99 else ".3g"
                )
                yield (
                    f"{name} ({MEANINGS[name]})" if name in MEANINGS else name,
                    value + " (estimated)" * (not metric.measured),
                )

    def _tried(self) -> Iterator[str]:
        timed = sorted((each for each in self._tree.designs if each.steps and each.is_timed), key=lambda e: e.speedup)
        fastest = {each.move.technique: each for each in timed if each.move}
        for design in sorted(fastest.values(), key=lambda each: -each.speedup)[:RULES_SHOWN]:
            yield f"built-in {' + '.join(step.technique for step in design.steps)}: {design.speedup:.2f}x"
        for design in self._tree.drafts[-DRAFTS_SHOWN:]:
            if proposal := design.proposal:
                outcome = f"{design.speedup:.2f}x" if design.is_timed else f"failed, as {design.reason[:150]}"
                yield f"{proposal.technique}: {outcome}. {proposal.summary}"
