"""Judges one proposal: its kernels get what those that they replace have had, and the whole model must gain 3%."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError
from modelblaster.engine.model.loop.episodes import Episodes
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.proposals import Proposal, Proposer
from modelblaster.engine.model.loop.regions import Region, regions
from modelblaster.engine.model.loop.results import Decision, Tuning
from modelblaster.engine.model.loop.slots import MARGIN
from modelblaster.engine.model.loop.vetter import Vetter
from modelblaster.engine.model.program import Launch, Step
from modelblaster.engine.verify.results import Comparison

WORTH_TIMING = 1.015  # by the profile, which does not see all that a whole call costs
LIBRARY_HEATS = 4  # for a kernel that is to replace a library's, which has had years
OUT_OF_REACH = (6.0, 3.0, 2.0, 1.5)  # times slower after each heat, at which a site is given up
EPISODE_REACH = 1.3


class Trials:
    def __init__(self, proposer: Proposer, episodes: Episodes, vetter: Vetter) -> None:
        self.proposer, self.episodes, self.vetter = proposer, episodes, vetter
        self.heats, self.kernels, self.bench = episodes.heats, episodes.kernels, vetter.bench
        self.budget, self.clock = self.bench.budget, self.bench.budget.clock

    async def run(self, now: Lowered, proposal: Proposal) -> tuple[Lowered, list[Decision]]:
        """The plan to go on with, and a decision for the sites that were kept and for those that were not."""
        note(f"trying {proposal.change.name} at {len(proposal.sites)} sites, to save {proposal.share or 0:.0%}")
        self.proposer.note_tried(proposal, now)
        decisions, comparison, refusal, after = [], None, "", now
        try:
            after = await self.proposer.applied(now, proposal.change, proposal.sites)
            await self._match(now, after, found := regions(now, after, proposal.sites))
            slower = {site for each in found if self._ratio(each, now, after) > 1 for site in each.sites}
            if slower and (rest := tuple(site for site in proposal.sites if site not in slower)):
                left = replace(proposal, sites=tuple(site for site in proposal.sites if site in slower), share=None)
                decisions.append(left.decision(self.clock.elapsed, None, "their steps took longer"))
                proposal = replace(proposal, sites=rest)
                after = await self.proposer.applied(now, proposal.change, rest)
                await self.heats.run(after, self.heats.fresh(after))
            comparison, refusal = await self._judge(now, after)
        except RefusedError as error:
            refusal = str(error)
        decisions.append(proposal.decision(self.clock.elapsed, comparison and comparison.speedup, refusal))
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

    async def _match(self, now: Lowered, after: Lowered, found: Sequence[Region]) -> None:
        """Tunes the new kernels where they are behind, until they have had as much as the old or cannot catch up."""
        await self.heats.run(after, self.heats.fresh(after))
        for heat, reach in enumerate(OUT_OF_REACH, start=1):
            behind = [each for each in found if 1 / MARGIN < self._ratio(each, now, after) < reach]
            owed = [step for each in behind if heat < self._heats_had(each, now) for step in each.after]
            names = [name for name in _kernels(owed) if self.heats.can_improve(self.kernels.slot(after, name))]
            if not (names := [name for name in names if self.kernels.slack(after, name)]):
                break
            if self.budget.spare < self.heats.cost(len(names)):
                return
            await self.heats.run(after, names)
        close = [each for each in found if 1 / MARGIN < self._ratio(each, now, after) < EPISODE_REACH]
        owed = [step for each in close if self._had_episode(each, now) for step in each.after]
        await self.episodes.run(after, _kernels(owed), self.budget.spare / 2)

    def _ratio(self, region: Region, now: Lowered, after: Lowered) -> float:
        """Its new time over its old; 0 if no step changes."""
        return self.kernels.total(after, region.after) / max(self.kernels.total(now, region.before), 1e-9)

    def _heats_had(self, region: Region, now: Lowered) -> int:
        slots = (isinstance(step, Launch) and self.kernels.slot(now, step.kernel) for step in region.before)
        return max((slot.heats if slot and not slot.had_episode else LIBRARY_HEATS + 1 for slot in slots), default=0)

    def _had_episode(self, region: Region, now: Lowered) -> bool:
        return any(self.kernels.slot(now, name).best.tuning is Tuning.EPISODE for name in _kernels(region.before))


def _kernels(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(step.kernel for step in steps if isinstance(step, Launch)))
