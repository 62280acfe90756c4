"""The outer loop: open with what nearly always pays, then try changes and tune kernels until a round gains nothing."""

from collections.abc import Callable
from dataclasses import replace

from modelblaster.engine.model.changes.change import Plan
from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.graph import Graph
from modelblaster.engine.model.loop.advisor import Advisor
from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError, lowered
from modelblaster.engine.model.loop.journal import note, our_fault
from modelblaster.engine.model.loop.proposals import Proposal
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.model.loop.slots import MARGIN
from modelblaster.engine.model.loop.standing import Secured, Standing
from modelblaster.engine.model.loop.trials import Trials
from modelblaster.engine.model.loop.vetter import UnknowableError
from modelblaster.engine.model.lowering.lower import library_nodes
from modelblaster.engine.model.program import Strategy
from modelblaster.targets.errors import DeviceError

CAUTION = 1.3  # times the last confirmation is kept in hand for the next
THOROUGH_RUNS = 12  # of the model, in a thorough check
WORTH_SECURING = 1.1  # a gain since the last confirmation that is worth another before the end
WORTH_A_HEAT = 0.01  # of the model's time
SLOW_DRAFT = 0.2  # seconds, by estimate: with no schedule for it, such a kernel is never run at its full size


class Search:
    def __init__(self, trials: Trials, advisor: Advisor | None, announce: Callable[[str], None]) -> None:
        self.trials, self.advisor, self.announce = trials, advisor, announce
        self.proposer, self.heats, self.vetter = trials.proposer, trials.heats, trials.vetter
        self.kernels, self.bench, self.clock = trials.kernels, trials.bench, trials.clock
        self.standing = Standing()
        self.warnings: list[str] = []
        self.is_exhausted = False  # nothing was left to try, as opposed to no time
        self._judged: Build | None = None  # the last that was held against the baseline
        self._judged_at = 0.0

    def spare(self) -> float:
        """The seconds that can be spent before the last confirmation must start."""
        took = self.bench.took
        check = took["thorough"] or 4 * took["check"]
        timing = 0.0 if self.bench.device.estimated else took["time"] or 0.5 + 5 * self._baseline_seconds()
        return self.clock.left - CAUTION * (check + timing)

    def best_so_far(self) -> float | None:
        """The speed-up that the working plan should have, by the profile."""
        latest, judged = self.standing.latest, self._judged
        if not latest or not judged or not self.kernels.is_timed(self.standing.working):
            return None
        gain = sum(self.kernels.profile(judged)) - self.kernels.total(self.standing.working)
        return latest.before / max(latest.after - gain, self.kernels.total(self.standing.working), 1e-9)

    async def run(self, graph: Graph) -> None:
        """Raises `RefusedError` if not even the plain lowering can be verified."""
        library = frozenset(library_nodes(graph) if self.proposer.has_library else ())
        self.standing.advance(await lowered(Plan(graph, Strategy(library=library)), self.bench.device.language))
        if not self.proposer.has_library:
            await self._meet_baseline()
        try:
            if self.spare() > self.bench.took["profile"]:
                async with self.clock.limit(self.clock.left):
                    await self._improve()
        except TimeoutError:
            note("the budget ran out")
        except RefusedError as error:
            self.standing.setback = str(error)
        except (DeviceError, OSError) as error:
            self.warnings.append(f"the search ended early: {error}")
        except Exception as error:
            self.warnings.append(f"the search ended early, on {our_fault(error)}")
        if self.standing.secured is None and not self.proposer.has_library:
            await self._secure_baseline()

    def shelve(self) -> None:
        """Keeps the confirmed model's kernels for later runs."""
        if secured := self.standing.secured:
            for name, version in secured.build.versions.items():
                if (slot := self.kernels.slot(secured.build.lowered, name)).episodes or version.steps:
                    self.kernels.shelf.keep(slot, version)

    async def _meet_baseline(self) -> None:
        """A baseline that is slow to check is left until it is known to be needed, which it seldom is."""
        self.announce("timing the plain lowering")
        plain = self.standing.working
        self.standing.baseline = self.kernels.drafts(plain)
        try:
            self.kernels.note(self.standing.baseline, await self.bench.profile(self.standing.baseline))
        except RefusedError:
            return await self._secure_baseline()
        cost = THOROUGH_RUNS * self._baseline_seconds()
        if self.bench.device.estimated:
            cost = 3 * self.bench.took["profile"]
        if not self.clock.budget / 10 < cost < 2 * self.clock.left:
            await self._secure_baseline()
        self.bench.pinned.add(self.standing.baseline)
        return None

    async def _secure_baseline(self) -> None:
        self.announce("checking the plain lowering")
        plain = await self.vetter.mend(self.standing.plans[0], self.kernels.drafts, thorough=True)
        self.standing.plans[0], self.standing.baseline = plain, (build := self.kernels.drafts(plain))
        self.bench.pinned = {build}
        self.standing.secured = Secured(
            build, await self.bench.folder(build), await self.bench.check(build, thorough=True)
        )
        if not all(self.kernels.profile(build)) and self.clock.left > 0:
            self.kernels.note(build, await self.bench.profile(build))

    def _baseline_seconds(self) -> float:
        return sum(self.kernels.profile(self.standing.baseline)) if self.standing.baseline else 0.0

    async def _improve(self) -> None:
        await self._open()
        await self._secure()
        while self.spare() > 0 and not self.is_exhausted:
            if self.advisor:
                self.advisor.ask(self.standing.working)
            kept = await self._round()
            working = self.standing.working
            had_episodes = await self.trials.episodes.run(working, working.launches, self.spare())
            kept |= await self._take_advice()
            if not (kept or had_episodes):
                self.is_exhausted = self.spare() > self.heats.took and not self._has_more()
                break
        await self._secure()

    def _has_more(self) -> bool:
        return bool(self.trials.episodes.promises(self.standing.working, self.standing.working.launches))

    async def _open(self) -> None:
        """Fusion pays little until the kernels are scheduled, so these changes and the first heat are judged as one."""
        self.announce("fusing, and scheduling each kernel")
        plan, decisions = self.standing.working, list[Decision]()
        try:
            for change in (each for each in changes().values() if each.is_opening):
                if sites := tuple(self.proposer.sites(change, plan)):
                    after = await self.proposer.applied(plan, change, sites)
                    if after.program is plan.program or after.program != plan.program:
                        decision = Proposal(change, sites).decision(self.clock.elapsed, None)
                        decisions.append(replace(decision, is_opening=True))
                    plan = after
            self.standing.advance(await self._admitted(plan), decisions)
        except RefusedError as error:
            note(f"the opening was refused: {error}")
            self.standing.refused += (replace(each, kept=False, reason=str(error)) for each in decisions)
            self.standing.plans[-1] = await self._admitted(self.standing.working)

    async def _admitted(self, plan: Lowered) -> Lowered:
        """With a first schedule for each kernel, timed and checked."""
        await self.heats.scout(plan, names := self.heats.fresh(plan), self.spare())
        if self.proposer.has_library:
            slots = {name: self.kernels.slot(plan, name) for name in plan.launches}
            slow = [name for name, slot in slots.items() if not slot.waiting and slot.draft_seconds > SLOW_DRAFT]
            plan = await self.vetter.without(plan, [step for name in slow for step in plan.launches[name]])
        try:
            await self.heats.time(plan, [name for name in names if name in plan.launches])
            await self.vetter.vet(plan, thorough=False)
        except RefusedError:
            if not self.proposer.has_library:
                raise
            plan = await self.vetter.mend(plan, self.kernels.best, thorough=False)
            await self.heats.run(plan, self.heats.fresh(plan), self.spare())
        return plan

    async def _round(self) -> bool:
        """Takes the most promising of a heat and a change in turn. True if a change was kept."""
        kept = False
        while self.spare() > max(self.heats.took, self.bench.took["profile"]):
            working = self.standing.working
            proposal, hopes = await self.proposer.best(working), self.heats.hopes(working)
            hope = sum(hopes.values()) / 2
            if hope > max(proposal.merit if proposal else 0, WORTH_A_HEAT * self.kernels.total(working) / 2):
                self.announce(f"tuning {', '.join(hopes)}")
                await self._heat(list(hopes))
            elif proposal and self.spare() > self.heats.took + self.bench.took["time"] + self.bench.took["check"]:
                kept |= await self._try(proposal)
            else:
                break
            await self._secure_if_due()
        return kept

    async def _heat(self, names: list[str]) -> None:
        try:
            await self.heats.run(self.standing.working, names, self.spare())
        except RefusedError as error:  # it ran before, so the device may have been short of memory
            self.warnings.append(f"a profile failed: {error}")
            for name in names:
                self.kernels.slot(self.standing.working, name).is_exhausted = True

    async def _try(self, proposal: Proposal) -> bool:
        self.announce(f"trying {proposal.change.name}")
        after, decisions = await self.trials.run(self.standing.working, proposal)
        self.standing.refused += (each for each in decisions if not each.kept)
        if kept := [each for each in decisions if each.kept]:
            self.standing.advance(after, kept)
        return bool(kept)

    async def _take_advice(self) -> bool:
        kept = False
        for advice in await self.advisor.answer(self.spare() / 2) if self.advisor else ():
            if self.advisor and self.spare() > 0 and (proposal := self.advisor.vetted(advice, self.standing.working)):
                kept |= await self._try(proposal)
        return kept

    async def _secure_if_due(self) -> None:
        """So that little is lost to Ctrl-C or to a late failure, for a quarter of the time at most."""
        judged, working = self._judged, self.standing.working
        cost = self.clock.left - self.spare()
        has_gained = judged is None or judged.lowered is not working
        has_gained = has_gained or bool(
            judged and sum(self.kernels.profile(judged)) > WORTH_SECURING * self.kernels.total(working)
        )
        if has_gained and self.clock.elapsed - self._judged_at > 3 * cost and self.spare() > 2 * cost:
            await self._secure()

    async def _secure(self) -> None:
        """Times the working plan against the baseline, and if it is the best yet, checks it in full."""
        standing = self.standing
        while (build := self.kernels.best(standing.working)) not in (self._judged, standing.baseline):
            self.announce("checking the whole model")
            try:
                await self.heats.time(build.lowered, ())
                self._judged, standing.latest = build, await self.trials.compare(build, standing.baseline)
                self.proposer.wall, held = standing.latest.after, standing.secured and standing.secured.comparison
                if not standing.latest.is_faster or (held and standing.latest.interval[1] * MARGIN < held.speedup):
                    break
                if await self.vetter.vet(build.lowered, thorough=True) == build:
                    await self._keep(build)
            except UnknowableError:
                raise
            except RefusedError as error:
                await self._retreat(str(error))
        self._judged_at = self.clock.elapsed

    async def _keep(self, build: Build) -> None:
        standing = self.standing
        confirmation = await self.bench.check(build, thorough=True)
        self.bench.pinned = {standing.baseline, build}
        standing.secured = Secured(
            build, await self.bench.folder(build), confirmation, standing.latest, standing.lineage()
        )
        self.announce("looking for better")

    async def _retreat(self, reason: str) -> None:
        """No kernel's schedule is to blame, so the last change is, or else a draft."""
        standing = self.standing
        note(f"the working plan failed: {reason}")
        if self.proposer.has_library and len(standing.plans) <= 2:
            standing.plans[-1] = await self.vetter.mend(standing.working, self.kernels.best, thorough=True)
            if self.kernels.best(standing.working) != self._judged:
                return
        if len(standing.plans) == 1 or (standing.secured and standing.secured.build.lowered is standing.working):
            raise RefusedError(reason)
        standing.retreat(reason)
