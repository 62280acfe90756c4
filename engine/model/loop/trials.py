"""Judges one proposal: old and new kernels get the same tuning, and the whole model must gain 3%."""

import math
from dataclasses import replace

from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError
from modelblaster.engine.model.loop.contest import Contest
from modelblaster.engine.model.loop.episodes import Episodes
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.proposals import Proposal, Proposer
from modelblaster.engine.model.loop.regions import regions
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.model.loop.slots import MARGIN
from modelblaster.engine.model.loop.standing import UNTUNED
from modelblaster.engine.model.loop.vetter import Vetter
from modelblaster.engine.verify.results import Comparison
from modelblaster.targets.device import DeviceKind

EVIDENT = {DeviceKind.GPU: 1.15, DeviceKind.CPU: 2.0}
AMPLE = 10  # quick checks' time
WORTH_TIMING = 1.015  # by the profile, which does not see all that a whole call costs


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
            contest = Contest(now, after, regions(now, after, proposal.sites), self.episodes)
            await contest.even_out(is_appeal=proposal.is_appeal)
            if not proposal.is_appeal and (close := contest.close_to_a_library()):
                self.appeals.append(replace(proposal, sites=close, is_appeal=True))
            slower = contest.lost()
            if slower and (rest := tuple(site for site in proposal.sites if site not in slower)):
                left = replace(proposal, sites=tuple(site for site in proposal.sites if site in slower), share=None)
                decisions.append(left.decision(self.clock.elapsed, None, "their steps took longer"))
                proposal = replace(proposal, sites=rest)
                after = await self.proposer.applied(now, proposal.change, rest)
                await self.heats.run(after, self.heats.fresh(after))
            comparison, refusal = await self._judge(now, after)
            refusal = (
                UNTUNED if refusal and self.heats.fresh(after) and self.budget.spare < self.heats.cost(1) else refusal
            )
        except RefusedError as error:
            refusal = str(error)
        decisions.append(proposal.decision(self.clock.elapsed, comparison.speedup if comparison else None, refusal))
        note(f"{proposal.change.name} at {len(proposal.sites)} sites: {refusal or 'kept'}")
        return now if refusal else after, decisions

    async def compare(
        self, build: Build, against: Build | None, patience: float = 1.0, *, is_decisive: bool = False
    ) -> Comparison:
        if against and self.bench.device.estimated:  # an estimate is the same every time
            before, after = (max(sum(self.kernels.profile(each)), 1e-9) for each in (against, build))
            return Comparison(before, after, before / after, (before / after,) * 2, estimated=True)
        seconds = min(max(self.clock.budget / 100, 0.3), 1.5) * patience
        found = await self.bench.time(build, against, seconds)
        if is_doubtful(found) and (is_decisive or self.budget.spare > AMPLE * self.budget.took["time"]):
            return await self.bench.time(build, against, 3 * max(seconds, self.budget.took["time"] / 2))
        return found

    async def _judge(self, now: Lowered, after: Lowered) -> tuple[Comparison | None, str]:
        """With the reason for refusing it, if there is one."""
        build, overhead = None, self.proposer.overhead
        while build != (build := self.kernels.best(after)):  # a check may strike out a kernel's version
            for plan in (now, after):
                await self.heats.time(plan, ())
            ratio = self.kernels.total(now) / max(self.kernels.total(after), 1e-9)
            if after.program is not now.program and ratio < WORTH_TIMING:
                return None, f"by the profile of its steps, the model would be {ratio:.2f}x as fast"
            if after.program is not now.program and (evident := self._evident(now, after)):
                comparison = evident
            else:
                comparison = await self.compare(build, self.kernels.best(now))
                overhead = comparison.after - self.kernels.total(after)
            low, high = comparison.interval
            if comparison.speedup < MARGIN or low <= 1:
                return comparison, f"it measured {low:.2f}x to {high:.2f}x, and a gain must clear 3%"
            if after.plan.graph is not now.plan.graph or self.budget.spare > AMPLE * self.budget.took["check"]:
                await self.vetter.vet(after, thorough=False)  # else the confirmation will do
        self.proposer.overhead = max(overhead, 0.0)
        return comparison, ""

    def _evident(self, now: Lowered, after: Lowered) -> Comparison | None:
        """A gain that the profile leaves in no doubt, even if each new step costs the host as much as the old did."""
        steps = len(after.program.steps) / max(len(now.program.steps), 1)
        before = self.kernels.total(now) + self.proposer.overhead
        seconds = max(self.kernels.total(after) + self.proposer.overhead * max(steps, 1), 1e-9)
        least = EVIDENT[self.bench.device.kind]
        return Comparison(before, seconds, before / seconds, (least, math.inf)) if before > least * seconds else None


def is_doubtful(comparison: Comparison) -> bool:
    return comparison.speedup > MARGIN and not comparison.is_faster
