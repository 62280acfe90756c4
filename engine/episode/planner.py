"""Which design to try next.

Experience has the first word, with its hunches. The moves that need none follow, in three kinds: open (a technique's
first try), combine (a schedule with the steps that might unlock it) and tune. Within a kind, the technique with the
highest confidence bound goes first. What experience suggests never uses up the tries that those moves are allowed.
"""

from collections.abc import Sequence

from modelblaster.engine.episode import tuning
from modelblaster.engine.episode.actor import Steps
from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.hunches import Hunches
from modelblaster.engine.episode.hypotheses import Hypotheses
from modelblaster.engine.episode.tree import Design, preferred
from modelblaster.engine.episode.workshop import Workshop
from modelblaster.engine.rewrite.design import Step
from modelblaster.engine.rewrite.technique import Stage
from modelblaster.kb.kinship import usual_place
from modelblaster.kb.outcome import Setting

CONTENDER = 0.5  # the share of the leader's speed at which another schedule is still worth adding steps to
HARMFUL = 0.9  # a step that leaves less of its parent's speed is kept out of bundles
OUTDATED = 1.25  # a step is tried again on a design this much faster: the bottleneck has moved


class Planner:
    def __init__(self, workshop: Workshop, experience: Experience) -> None:
        self.workshop = workshop
        self.tree = workshop.tree
        self.experience = experience
        self.schedules = sorted(workshop.techniques(Stage.SCHEDULE), key=usual_place)
        self.others = workshop.techniques(Stage.LOCAL, Stage.FINISH)
        self.hunches = Hunches(workshop, experience)
        self.hypotheses = Hypotheses(workshop, experience)
        self._combined: set[tuple[str | None, frozenset[str]]] = set()

    async def propose(self) -> Design | None:
        """None if nothing is worth trying until the designs in hand are timed."""
        if design := await self.hypotheses.propose() or await self.hunches.propose():
            return design
        ranked, idle = self._by_promise(), self.hunches.idle
        for techniques in ([each for each in ranked if each not in idle], [each for each in ranked if each in idle]):
            for kind in (self._open, self._combine, self._tune):
                for technique in techniques:
                    if design := await kind(technique):
                        return design
        return None

    async def simplify(self) -> Design | None:
        """The leader less one of its steps, to see whether that step earns its place; least proven first."""
        leader = self.tree.leader
        for step in sorted(leader.steps, key=lambda step: max(map(self._gain, self._tries(step.technique)), default=0)):
            if rest := leader.without(step.technique):
                move = next((each for each in rest if each.technique == leader.schedule), rest[-1])
                if design := await self.workshop.make(move, tuple(each for each in rest if each != move)):
                    return design
        return None

    def _by_promise(self) -> list[str]:
        original, leading = self.tree.root.metrics, self.tree.leader.metrics
        scores = self.experience.scores(original, self.schedules) | self.experience.scores(leading, self.others)
        return sorted(scores, key=lambda name: -scores[name])

    async def _open(self, technique: str) -> Design | None:
        leader = self.tree.leader
        if technique in self.others:
            return await self._add(technique, leader)
        if any(self._is_own(each) or self._is_first_choice(each, technique) for each in self.tree.line(technique)):
            return None
        for beside in (leader.without(leader.schedule), ()):
            if design := await self._next_setting(technique, beside):
                return design
        bundle = await self._bundle()  # it may apply only once local steps have cleared the way
        for beside in (*((step,) for step in bundle), bundle):
            if design := await self._next_setting(technique, beside):
                return design
        return None

    async def _combine(self, technique: str) -> Design | None:
        if technique in self.others:
            bundle = await self._bundle()
            if len(bundle) > 1 and bundle[-1].technique == technique and self.tree.leader.schedule is None:
                return await self.workshop.make(bundle[-1], bundle[:-1])
            return None
        if (best := preferred(self.tree.line(technique))) is None:
            return None
        leader = self.tree.leader
        for wanted in (await self._bundle(), leader.without(leader.schedule)):
            beside = await self._suited(Step(technique, _setting(best, technique)), wanted)
            key = (technique, frozenset(step.technique for step in beside))
            if key not in self._combined and not key[1] <= best.techniques:
                self._combined.add(key)
                if design := await self._next_setting(technique, beside, start=_setting(best, technique)):
                    return design
        return None

    async def _tune(self, technique: str) -> Design | None:
        if technique in self.schedules:
            return await self._vary(technique, technique)
        for line in (*self.schedules, None):
            best = preferred(self.tree.line(line))
            if best is None or self._standing(best) < CONTENDER:
                continue
            if design := await self._add(technique, best) or await self._vary(technique, line):
                return design
        return None

    async def _add(self, technique: str, host: Design) -> Design | None:
        if technique in host.techniques:
            return None
        tries = self._tries(technique, host.schedule)
        if tries and host.speedup < OUTDATED * self.tree.parent(tries[-1]).speedup:
            return None
        if any(not each.samples for each in tries[-1:]) or self._is_hopeless(technique):
            return None
        return await self._next_setting(technique, host.steps)

    async def _vary(self, technique: str, line: str | None) -> Design | None:
        """Another setting of a technique that this line has tried, beside the steps of the line's best."""
        if not (tries := self._tries(technique, line)):
            return None
        host = preferred(self.tree.line(line)) or tries[0]
        best = host if technique in host.techniques else max(tries, key=lambda each: each.speedup)
        beside = host.without(technique)
        space = await self._space(technique, beside)
        since = tuning.latest_progress(self.tree.line(line))
        fruitless = sum(each.number > since and self._is_own(each) for each in tries)
        if fruitless >= tuning.patience(self._standing(best), best):
            return None
        # A schedule's best setting can change with the steps beside it, so what was timed without them says little.
        telling = (each for each in tries if technique != line or each.failure or each.techniques >= host.techniques)
        tried = {_setting(each, technique) for each in (best, *telling)}
        centre = _setting(best, technique) if best.is_timed else None
        unfinished = tuple(step for step in beside if self.workshop.actor.stages[step.technique] is not Stage.FINISH)
        merit = self.experience.merit(self.tree.root.metrics, technique)
        for setting in tuning.ranked(space, tried, centre, merit):
            move = Step(technique, setting)
            design = await self.workshop.make(move, beside)
            if self.workshop.refused(move, beside):
                design = await self.workshop.make(move, unfinished)
            if design:
                return design
        return None

    async def _next_setting(self, technique: str, beside: Steps, start: Setting | None = None) -> Design | None:
        """The design with the likeliest setting that is not declined, unless that design has been made."""
        space = await self._space(technique, beside)
        for setting in sorted(space, key=lambda each: each != start):
            move = Step(technique, setting)
            design = await self.workshop.make(move, beside)
            if not self.workshop.refused(move, beside):
                return design
        return None

    async def _bundle(self) -> Steps:
        """All the local steps that apply together and have done no harm. Some pay only in company."""
        bundle: Steps = ()
        for technique in self.workshop.techniques(Stage.LOCAL):
            if self._is_harmful(technique) or not (space := await self._space(technique, bundle)):
                continue
            timed = [each for each in self._tries(technique) if each.is_timed]
            best = max(timed, key=self._gain, default=None)
            move = Step(technique, _setting(best, technique) if best else space[0])
            if await self.workshop.fits(move, bundle):
                bundle = (*bundle, move)
        return bundle

    async def _suited(self, schedule: Step, steps: Steps) -> Steps:
        """`steps` less those that would keep the schedule from applying, as a local rewrite can hide a form."""
        if await self.workshop.fits(schedule, steps):
            return steps
        kept: Steps = ()
        for step in steps:
            space = await self.workshop.settings(schedule.technique, (*kept, step))
            if space and await self.workshop.fits(Step(schedule.technique, space[0]), (*kept, step)):
                kept = (*kept, step)
        return kept

    async def _space(self, technique: str, beside: Steps) -> Sequence[Setting]:
        space = await self.workshop.settings(technique, beside)
        self.experience.note_order(technique, space)
        return space

    def _is_own(self, design: Design) -> bool:
        return design not in self.hunches.made and design not in self.hypotheses.made

    def _is_first_choice(self, design: Design, technique: str) -> bool:
        return self.experience.ranks.get((technique, _setting(design, technique))) == 0

    def _tries(self, technique: str, *lines: str | None) -> list[Design]:
        tries = (each for each in self.tree.designs if each.move and each.move.technique == technique)
        return [each for each in tries if not lines or each.schedule in lines]

    def _is_harmful(self, technique: str) -> bool:
        judged = [each for each in self._tries(technique) if each.samples or each.failure]
        return bool(judged) and all(self._gain(each) < HARMFUL for each in judged)

    def _is_hopeless(self, technique: str) -> bool:
        tries = self._tries(technique)
        return len(tries) > 1 and all(each.failure for each in tries)

    def _gain(self, design: Design) -> float:
        return design.speedup / self.tree.parent(design).speedup

    def _standing(self, design: Design) -> float:
        return design.speedup / self.tree.leader.speedup


def _setting(design: Design, technique: str) -> Setting:
    return next(step.params for step in design.steps if step.technique == technique)
