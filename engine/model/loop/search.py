"""The outer loop: open with what nearly always pays, then try changes and tune kernels until a round gains nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from modelblaster.engine.model.changes.change import Plan
from modelblaster.engine.model.graph import Graph
from modelblaster.engine.model.loop.advisor import Advisor
from modelblaster.engine.model.loop.budget import WARM
from modelblaster.engine.model.loop.builds import Lowered, RefusedError
from modelblaster.engine.model.loop.journal import note, our_fault
from modelblaster.engine.model.loop.proposals import Proposal
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.model.loop.securing import Securer
from modelblaster.engine.model.loop.standing import Standing
from modelblaster.engine.model.loop.trials import Trials
from modelblaster.engine.model.lowering.lower import library_nodes
from modelblaster.engine.model.program import Strategy
from modelblaster.targets.errors import DeviceError

WORTH_A_HEAT = 0.005  # of the model's time
HEAT_CHANCE = 0.4  # the share of what a heat may save that it does, beside a change's merit
FEW_KERNELS = 16  # for RVV, where scalar code is hardly worth writing, so many get a schedule whatever the budget
LEAST_TO_OPEN = 3.0  # seconds
GRACE = 0.1  # of the budget, by which work may run over while no gain is confirmed
LONG_GRACE = 0.5  # and the first confirmation: the search is for nothing without it
BRISK = 2e-4  # seconds a step, under which the host may be what a call waits for
SLOW_DRAFT = 0.2  # seconds, by estimate: with no schedule for it, such a kernel is never run at its full size

Stage = Callable[[], Awaitable[None]]


class Search:
    def __init__(self, trials: Trials, advisor: Advisor | None, announce: Callable[[str], None]) -> None:
        self.trials, self.advisor, self.announce = trials, advisor, announce
        self.proposer, self.heats, self.episodes = trials.proposer, trials.heats, trials.episodes
        self.kernels, self.vetter, self.budget = trials.kernels, trials.vetter, trials.budget
        self.standing = Standing()
        self.securer = Securer(trials, self.standing, announce)
        self.warnings: list[str] = []
        self.is_exhausted = False  # nothing was left to try, as opposed to no time

    async def run(self, graph: Graph) -> None:
        """Raises `RefusedError` if the plain lowering is the baseline, and cannot be verified."""
        library = library_nodes(graph) if self.proposer.has_library else frozenset()
        first = Plan(graph, Strategy(library=library))
        if self.proposer.has_library:
            self.proposer.lowerer.start(first.with_strategy(fold=True, fuse=True))  # the opening will ask for it
        self.standing.advance(await self.proposer.lowerer(first))
        is_minimal = self.kernels.costs.device.estimated and len(self.standing.working.launches) <= FEW_KERNELS
        with self.budget.suspended() if is_minimal else nullcontext():
            if not self.proposer.has_library:
                await self._meet_baseline()
            goes_on = not is_minimal or await self._guarded(self._open, self.securer.secure, grace=None)
        if goes_on and self.budget.spare > WARM * self.budget.took["profile"]:
            await self._improve([] if is_minimal else [self._open])
        if self.standing.secured is None and not self.proposer.has_library:
            await self.securer.secure_baseline()

    async def _meet_baseline(self) -> None:
        """It is mostly the compiler's time, so the first schedules are worked out meanwhile."""

        async def scout() -> None:
            with suppress(RefusedError):
                if self.budget.spare > LEAST_TO_OPEN:
                    plan, _ = await self.proposer.opening(self.standing.working, 0.0)
                    await self.heats.scout(plan, self.heats.fresh(plan))

        scouting = asyncio.create_task(scout())
        try:
            await self.securer.meet_baseline()
            if self.budget.spare > 0:
                await scouting
        finally:
            scouting.cancel()

    async def _improve(self, first: Sequence[Stage]) -> None:
        await self._guarded(*first, self.securer.secure_if_due, self._rounds, grace=self._grace(GRACE))
        reserved, grace = self.budget.confirmation, self._grace(LONG_GRACE if len(self.standing.plans) > 1 else 0.0)
        if self.budget.clock.left + grace > 0 and await self._guarded(self.securer.secure, grace=grace):
            # Until the first confirmation its cost is a guess, and may have left time over.
            has_more = not (self.is_exhausted or self.standing.setback) and self.budget.confirmation < reserved
            await self._guarded(*[self._rounds, self.securer.secure] * has_more, self.securer.sharpen)

    def _grace(self, share: float) -> float:
        secured = self.standing.secured
        return 0.0 if secured and secured.comparison else share * self.budget.clock.budget

    async def _guarded(self, *stages: Stage, grace: float | None = 0.0) -> bool:
        """Whether they ran to the end, by the budget's and `grace` seconds more. What is confirmed stands anyway."""
        try:
            async with asyncio.timeout(None if grace is None else self.budget.clock.left + grace):
                for stage in stages:
                    await stage()
        except TimeoutError:
            note("the budget ran out")
            self.is_exhausted = False
        except RefusedError as error:
            self.standing.setback = str(error)
        except Exception as error:
            cause = str(error) if isinstance(error, DeviceError | OSError) else our_fault(error)
            self.warnings.append(f"the search ended early: {cause}")
            self.standing.setback = self.warnings[-1]
        else:
            return True
        return False

    async def _rounds(self) -> None:
        while self.budget.spare > 0:
            if self.advisor:
                self.advisor.ask(self.standing.working)
            is_finished = await self._round()
            working = self.standing.working
            had_episodes = await self.episodes.run(working, working.launches, self.budget.spare)
            if not (await self._take_advice() or had_episodes or await self._hear_appeals()):
                self.is_exhausted = is_finished and not self.episodes.promises(working, working.launches)
                return
            await self.securer.secure_if_due()

    async def _open(self) -> None:
        """Fusion pays little until the kernels are scheduled, so these changes and the first heat are judged as one."""
        self.announce("fusing, and scheduling each kernel")
        decisions: list[Decision] = []
        try:
            # A draft that was left to PyTorch gets another chance: one that sums in lanes may round well enough.
            first = self.standing.working.plan
            start = await self.proposer.lowerer(
                first.with_strategy(library=first.strategy.library.difference(self.vetter.broken))
            )
            plan, decisions = await self.proposer.opening(start, self.budget.clock.elapsed)
            self.standing.advance(await self._admitted(plan), decisions)
        except RefusedError as error:
            note(f"the opening was refused: {error}")
            self.standing.refused += (replace(each, kept=False, reason=str(error)) for each in decisions)
            self.standing.plans[-1] = await self._admitted(self.standing.working)
        working = self.standing.working
        is_brisk = self.kernels.total(working) < BRISK * len(working.program.steps)
        if self.proposer.has_library and is_brisk and not working.plan.cuda_graph and self.budget.spare > 0:
            await self.securer.compare(self.kernels.best(working), is_decisive=False)

    async def _admitted(self, plan: Lowered) -> Lowered:
        """With a first schedule for each kernel, timed and checked."""
        if self.proposer.has_library:
            await self.heats.scout(plan, self.heats.fresh(plan))
            slots = {name: self.kernels.slot(plan, name) for name in plan.launches}
            slow = [name for name, slot in slots.items() if not slot.waiting and slot.draft_seconds > SLOW_DRAFT]
            plan = await self.vetter.without(plan, [step for name in slow for step in plan.launches[name]])
        try:
            await self.heats.run(plan, self.heats.fresh(plan))
            if self.budget.spare > self.budget.took["profile"]:  # else the confirmation comes next
                await self.vetter.vet(plan, thorough=False)
        except RefusedError:
            if not (self.proposer.has_library or self.vetter.broken):
                raise
            plan = await self.vetter.mend(plan, self.kernels.best, thorough=False)
            await self.heats.run(plan, self.heats.fresh(plan))
        return plan

    async def _round(self) -> bool:
        """Takes the more promising of a heat and a change, in turn. True if it ends for want of either."""
        while self.budget.spare > 0:
            working, took = self.standing.working, self.budget.took
            await self.heats.time(working, ())  # a trial may have changed the version of a kernel that they share
            can_try = self.budget.spare > self.proposer.lowerer.took + self.heats.cost(1) + took["time"] + took["check"]
            proposal, hopes = await self.proposer.best(working) if can_try else None, self.heats.hopes(working)
            hope = HEAT_CHANCE * sum(hopes.values())
            wants_heat = hope > WORTH_A_HEAT * self.kernels.total(working)
            names = self.heats.affordable(list(hopes)) if wants_heat else []
            if proposal and not (names and hope > proposal.merit):
                await self._try(proposal)
            elif names:
                await self._heat(names)
            else:
                return can_try and not wants_heat
            await self.securer.secure_if_due()
        return False

    async def _heat(self, names: list[str]) -> None:
        self.announce(f"tuning {', '.join(names)}")
        try:
            await self.heats.run(self.standing.working, names)
        except RefusedError as error:  # it ran before, so the device may have been short of memory
            self.warnings.append(f"a profile failed: {error}")
            for name in names:
                self.kernels.slot(self.standing.working, name).give_up()

    async def _try(self, proposal: Proposal) -> bool:
        self.announce(f"trying {proposal.change.name}")
        after, decisions = await self.trials.run(self.standing.working, proposal)
        self.standing.refused += (each for each in decisions if not each.kept)
        if kept := [each for each in decisions if each.kept]:
            self.standing.advance(after, kept)
        return bool(kept)

    async def _take_advice(self) -> bool:
        if self.advisor is None:
            return False
        kept = False
        for advice in await self.advisor.answer(self.budget.spare / 2):
            proposal = self.advisor.vetted(advice, self.standing.working)
            if proposal and self.budget.spare > self.heats.cost(1):
                kept |= await self._try(proposal)
        return kept

    async def _hear_appeals(self) -> bool:
        kept = False
        while self.trials.appeals and self.episodes.fits(self.budget.spare):
            appeal = self.trials.appeals.pop(0)
            listed = appeal.change.sites(self.proposer.context(self.standing.working))
            if sites := tuple(site for site in listed if site in appeal.sites):
                kept |= await self._try(replace(appeal, sites=sites))
        return kept
