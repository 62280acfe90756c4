"""Judges one proposal: old and new kernels get the same tuning, and the whole model must gain 3%."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

from modelblaster.engine.model.changes.change import Site
from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError
from modelblaster.engine.model.loop.episodes import Episodes
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.proposals import Proposal, Proposer
from modelblaster.engine.model.loop.regions import Region, regions
from modelblaster.engine.model.loop.results import Decision, Tuning
from modelblaster.engine.model.loop.slots import MARGIN
from modelblaster.engine.model.loop.vetter import Vetter
from modelblaster.engine.model.program import Call, Launch, Step
from modelblaster.engine.verify.results import Comparison

WORTH_TIMING = 1.015  # by the profile, which does not see all that a whole call costs
LIBRARY_HEATS = 4  # the most that a kernel is owed, as when its rival is a library's
OUT_OF_REACH = (math.inf, 4.0, 2.5, 1.7)  # times slower, at which a kernel that has had so many heats is given up
EPISODE_REACH = 1.3


class _Side(NamedTuple):
    """A region's steps in one of the two plans."""

    plan: Lowered
    steps: Sequence[Step]

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys(step.kernel for step in self.steps if isinstance(step, Launch)))

    @property
    def has_call(self) -> bool:
        return any(isinstance(step, Call) for step in self.steps)


class Trials:
    def __init__(self, proposer: Proposer, episodes: Episodes, vetter: Vetter) -> None:
        self.proposer, self.episodes, self.vetter = proposer, episodes, vetter
        self.heats, self.kernels, self.bench = episodes.heats, episodes.kernels, vetter.bench
        self.budget, self.clock = self.bench.budget, self.bench.budget.clock
        self.appeals: list[Proposal] = []

    async def run(self, now: Lowered, proposal: Proposal) -> tuple[Lowered, list[Decision]]:
        """The plan to go on with, and a decision for the sites that were kept and for those that were not."""
        note(f"trying {proposal.change.name} at {len(proposal.sites)} sites, to save {proposal.share or 0:.0%}")
        self.proposer.note_tried(proposal, now)
        decisions, comparison, refusal, after = [], None, "", now
        try:
            after = await self.proposer.applied(now, proposal.change, proposal.sites)
            await self._match(now, after, found := regions(now, after, proposal.sites), proposal)
            slower = {
                site
                for each in found
                if self._lag(_Side(after, each.after), _Side(now, each.before)) > 1
                for site in each.sites
            }
            if slower and (rest := tuple(site for site in proposal.sites if site not in slower)):
                left = replace(proposal, sites=tuple(site for site in proposal.sites if site in slower), share=None)
                decisions.append(left.decision(self.clock.elapsed, None, "their steps took longer"))
                proposal = replace(proposal, sites=rest)
                after = await self.proposer.applied(now, proposal.change, rest)
                await self.heats.run(after, self.heats.fresh(after))
            comparison, refusal = await self._judge(now, after)
        except RefusedError as error:
            refusal = str(error)
        decisions.append(proposal.decision(self.clock.elapsed, comparison.speedup if comparison else None, refusal))
        note(f"{proposal.change.name} at {len(proposal.sites)} sites: {refusal or 'kept'}")
        return now if refusal else after, decisions

    async def compare(self, build: Build, against: Build | None, patience: float = 1.0) -> Comparison:
        if against and self.bench.device.estimated:  # an estimate is the same every time
            before, after = (max(sum(self.kernels.profile(each)), 1e-9) for each in (against, build))
            return Comparison(before, after, before / after, (before / after,) * 2, estimated=True)
        seconds = min(max(self.clock.budget / 100, 0.3), 1.5) * patience
        found = await self.bench.time(build, against, seconds)
        if found.speedup > MARGIN and not found.is_faster and self.budget.spare > 3 * self.budget.took["time"]:
            return await self.bench.time(build, against, 3 * max(seconds, self.budget.took["time"] / 2))
        return found

    async def _judge(self, now: Lowered, after: Lowered) -> tuple[Comparison | None, str]:
        """With the reason for refusing it, if there is one."""
        build = None
        while build != (build := self.kernels.best(after)):  # a check may strike out a kernel's version
            await self.heats.time(after, ())
            ratio = self.kernels.total(now) / max(self.kernels.total(after), 1e-9)
            if after.program is not now.program and ratio < WORTH_TIMING:
                return None, f"by the profile of its steps, the model would be {ratio:.2f}x as fast"
            comparison = await self.compare(build, self.kernels.best(now))
            low, high = comparison.interval
            if comparison.speedup < MARGIN or low <= 1:
                return comparison, f"it measured {low:.2f}x to {high:.2f}x, and a gain must clear 3%"
            await self.vetter.vet(after, thorough=False)
        self.proposer.wall = comparison.after
        return comparison, ""

    async def _match(self, now: Lowered, after: Lowered, found: Sequence[Region], proposal: Proposal) -> None:
        """In each region, the side that is behind is tuned until it has had as much as the other or cannot catch up."""
        await self.heats.run(after, self.heats.fresh(after))
        sides = [(_Side(now, each.before), _Side(after, each.after)) for each in found]
        sides += [(new, old) for old, new in sides]
        for plan in islice(cycle((after, now)), 2 * LIBRARY_HEATS):
            owed = [name for own, rival in sides if own.plan is plan for name in self._owed_a_heat(own, rival)]
            if names := self.heats.affordable(list(dict.fromkeys(owed))):
                await self.heats.run(plan, names)
        owed, appealing = [], list[Site]()
        for region, (own, rival) in zip(found, sides, strict=False):
            if own.kernels and 1 / MARGIN < self._lag(own, rival) < EPISODE_REACH:
                if proposal.is_appeal or any(
                    self.kernels.slot(now, e).best.tuning is Tuning.EPISODE for e in rival.kernels
                ):
                    owed += own.kernels
                elif rival.has_call:
                    appealing += region.sites
        self.appeals += [replace(proposal, sites=tuple(appealing), is_appeal=True)] if appealing else []
        await self.episodes.run(after, owed, self.budget.spare * (1 if proposal.is_appeal else 0.5))

    def _owed_a_heat(self, own: _Side, rival: _Side) -> Iterator[str]:
        slots = [self.kernels.slot(rival.plan, name) for name in rival.kernels]
        is_mature = any(each.had_episode for each in slots) or rival.has_call
        theirs = LIBRARY_HEATS if is_mature else min(max((each.heats for each in slots), default=0), LIBRARY_HEATS)
        lag = self._lag(own, rival)
        for name in own.kernels if lag > 1 / MARGIN else ():
            slot = self.kernels.slot(own.plan, name)
            is_owed = slot.heats < theirs and lag < OUT_OF_REACH[slot.heats]
            if (
                (is_owed or slot.draft in slot.waiting)
                and self.heats.can_improve(slot)
                and self.kernels.slack(own.plan, name)
            ):
                yield name

    def _lag(self, own: _Side, rival: _Side) -> float:
        """Its time over the rival's; 0 if it has no steps."""
        return self.kernels.total(own.plan, own.steps) / max(self.kernels.total(rival.plan, rival.steps), 1e-9)
