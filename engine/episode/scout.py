"""An episode's proposals without its judge, for a caller that times kernels and checks them in its own way."""

from collections.abc import Mapping

from modelblaster.engine.episode.actor import Rewriter, Steps
from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.planner import Planner
from modelblaster.engine.episode.profile import Profiler
from modelblaster.engine.episode.tree import Design, Tree
from modelblaster.engine.episode.workshop import ERROR, Workshop
from modelblaster.engine.rewrite.design import Variant
from modelblaster.engine.rewrite.technique import Context, Stage
from modelblaster.targets.device import Roofline

CLEAR_GAIN = 1.2


class Scout:
    """It learns nothing for the knowledge base, whose outcomes are all of kernels that were checked alone."""

    def __init__(self, context: Context, limits: Roofline, experience: Experience, seconds: float) -> None:
        """`seconds` is the original's time, of which an estimate will do."""
        subject, self._seconds = context.subject, seconds
        self._profiler = Profiler(subject, context.device, limits)
        self._tree = Tree(Variant(subject, (), (), ()), self._profiler.metrics(subject, seconds, {}))
        self._workshop = Workshop(Rewriter(context), self._tree)
        self._planner = Planner(self._workshop, experience)

    async def make(self, steps: Steps) -> Design | None:
        """None if they do not apply to this kernel."""
        if known := next((each for each in self._tree.designs if set(each.steps) == set(steps)), None):
            return known
        stages = self._workshop.actor.stages
        if any(step.technique not in stages for step in steps):
            return None
        move = next((each for each in steps if stages[each.technique] is Stage.SCHEDULE), steps[-1])
        return await self._workshop.make(move, tuple(each for each in steps if each != move))

    async def hear(self, speedups: Mapping[Steps, float]) -> None:
        """Over the original; 0 for a design that failed."""
        for steps, speedup in speedups.items():
            if steps and (design := await self.make(steps)) and design.variant:
                design.samples, design.failure = ([speedup], None) if speedup else ([], ERROR)
                design.metrics = self._profiler.metrics(design.variant.subject, self._seconds / (speedup or 1), {})

    async def propose(self) -> Design | None:
        """None once nothing is worth trying. It has few tries, so it never goes back on a schedule that has paid."""
        is_scheduled = self._tree.leader.schedule and self._tree.leader.speedup >= CLEAR_GAIN
        while design := await self._planner.propose():
            if design.variant and (design.schedule or not is_scheduled):
                break
        return design
