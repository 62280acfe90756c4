"""An episode's proposals without its judge, for a caller that times kernels and checks them in its own way."""

from collections.abc import AsyncIterator, Mapping
from itertools import chain, zip_longest

from modelblaster.engine.episode import tuning
from modelblaster.engine.episode.actor import Rewriter, Steps
from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.planner import Planner
from modelblaster.engine.episode.profile import Profiler
from modelblaster.engine.episode.tree import Design, Tree
from modelblaster.engine.episode.workshop import ERROR, Workshop
from modelblaster.engine.rewrite.design import Step, Variant
from modelblaster.engine.rewrite.technique import Context, Stage
from modelblaster.kb.kinship import is_plainest
from modelblaster.targets.device import Roofline

CLEAR_GAIN = 1.2
ENOUGH_SETTINGS = 6  # of the leading schedule, before the steps that seldom matter beside one
WORTH_ADDING = ("cheaper-maths",)


class Scout:
    """It learns nothing for the knowledge base, whose outcomes are all of kernels that were checked alone."""

    def __init__(self, context: Context, limits: Roofline, experience: Experience, seconds: float) -> None:
        """`seconds` is the original's time, of which an estimate will do."""
        self._subject, self._seconds = context.subject, seconds
        self._profiler = Profiler(context.subject, context.device, limits)
        self._tree = Tree(Variant(context.subject, (), (), ()), self._profiler.metrics(context.subject, seconds, {}))
        self._workshop = Workshop(Rewriter(context), self._tree)
        self._planner = Planner(self._workshop, experience)
        self._heard: set[frozenset[Step]] = set()

    async def make(self, steps: Steps) -> Variant | None:
        """None if they do not apply to this kernel."""
        if (move := self._move_of(steps)) and await self._workshop.fits(
            move, tuple(each for each in steps if each != move)
        ):
            return await self._workshop.actor.act(self._workshop.ordered(steps))
        return None

    def hear(self, speedups: Mapping[Steps, float]) -> None:
        """Over the original; 0 for a design that failed. Others may have made them, and they are not made again."""
        known = {frozenset(each.steps): each for each in self._tree.designs}
        for steps, speedup in speedups.items():
            if move := self._move_of(steps):
                schedule = move.technique if move.technique in self._planner.schedules else None
                design = known.get(frozenset(steps)) or self._tree.add(steps, move, schedule, None)
                assert design
                design.samples, design.failure = ([speedup], None) if speedup else ([], ERROR)
                design.metrics = self._profiler.metrics(self._subject, self._seconds / (speedup or 1), {})
                self._heard.add(frozenset(steps))

    async def proposals(self) -> AsyncIterator[Variant]:
        """The planner's, less those that are too unlikely for a caller with few tries."""
        while design := await self._planner.propose():
            if design.variant and frozenset(design.steps) not in self._heard and self._is_likely(design):
                yield design.variant

    async def settings(self, part: int, parts: int) -> AsyncIterator[Variant]:
        """A share of the untried settings of the schedules in contention. Every scout lists them in the same order."""
        leader = max(self._tree.designs, key=lambda each: each.speedup)
        beside = leader.without(leader.schedule)
        spaces = {
            name: space for name in self._planner.schedules if (space := await self._workshop.settings(name, beside))
        }
        first = leader.schedule if leader.schedule in spaces else min(spaces, key=is_plainest, default=None)
        if first is None:
            return
        centre = next((step.params for step in leader.steps if step.technique == first), None)
        own, near = (tuning.ranked(spaces[first], (), each, lambda _: 0) for each in (None, centre))
        rivals = (name for name in spaces if name != first and not (leader.schedule and is_plainest(name)))
        others = [Step(name, each) for name in rivals for each in spaces[name][: 1 if is_plainest(name) else 3]]
        rows = zip_longest(*([Step(first, each) for each in listed] for listed in (own, near)), others)
        tried = frozenset().union(*self._heard)
        for move in [each for each in dict.fromkeys(chain.from_iterable(rows)) if each and each not in tried][
            part::parts
        ]:
            if variant := await self.make((*beside, move)):
                yield variant

    def _is_likely(self, design: Design) -> bool:
        leader = self._tree.leader
        if not leader.schedule or leader.speedup < CLEAR_GAIN:
            return True
        if design.schedule != leader.schedule:
            return bool(design.schedule and not is_plainest(design.schedule))
        added = (design.techniques - leader.techniques).difference(WORTH_ADDING)
        return not added or len(self._tree.line(leader.schedule)) > ENOUGH_SETTINGS + 1

    def _move_of(self, steps: Steps) -> Step | None:
        stages = self._workshop.actor.stages
        if not steps or any(step.technique not in stages for step in steps):
            return None
        return next((each for each in steps if stages[each.technique] is Stage.SCHEDULE), steps[-1])
