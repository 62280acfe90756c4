"""Which change to try next, and at which of its sites."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.model.changes.change import Change, Context, Plan, Site
from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.loop.builds import Lowered, RefusedError
from modelblaster.engine.model.loop.heats import Heats
from modelblaster.engine.model.loop.journal import our_fault
from modelblaster.engine.model.loop.lowerer import Lowerer
from modelblaster.engine.model.loop.memory import Memory
from modelblaster.engine.model.loop.regions import Region, regions
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.model.program import Call, Launch
from modelblaster.engine.precision import Precision
from modelblaster.kb.outcome import BUILT_IN

LEAST_SAVING = 0.03  # of the model's time
LEAST_MERIT = 0.005  # the same, times the chance that it is kept
FAIR_HEATS = 2
OUTDATED = 1.5  # a refused site is tried again in a model this much faster: the bottleneck has moved


@dataclass(frozen=True)
class Proposal:
    change: Change
    sites: tuple[Site, ...]
    share: float | None = None  # of the model's time, that it should save
    merit: float = 0.0  # in seconds, allowing for how often the change has been kept
    actor: str = BUILT_IN
    is_appeal: bool = False  # it lost narrowly to a library, and now there is time for episodes

    def decision(self, at: float, speedup: float | None, refusal: str = "") -> Decision:
        change = self.change
        return Decision(
            change.name,
            change.version,
            change.summary,
            tuple(site.name for site in self.sites),
            kept=not refusal,
            speedup=speedup,
            reason=refusal,
            is_collapse=change.is_collapse,
            actor=self.actor,
            at=at,
            expected=self.share,
            assumptions=change.assumptions,
        )


class Proposer:
    def __init__(
        self, heats: Heats, lowerer: Lowerer, memory: Memory, precision: Precision, *, has_library: bool
    ) -> None:
        self.kernels, self.memory, self.precision, self.has_library = heats.kernels, memory, precision, has_library
        self.heats, self.lowerer = heats, lowerer
        self.overhead = 0.0  # seconds of a whole call that are in no step, when that was last timed
        self.faults: dict[str, str] = {}  # changes that broke down, and are left out from then on
        self._tried: dict[tuple[str, str], float] = {}  # each change and site, with the model's time then
        self._applied: dict[tuple[Lowered, str, tuple[Site, ...]], Lowered] = {}

    def context(self, now: Lowered) -> Context:
        seconds = [self.kernels.seconds(step, now) or 0.0 for step in now.program.steps]
        device = self.kernels.costs.device
        return Context(
            now.plan, now.program, device, self.precision, self.has_library, seconds, sum(seconds) + self.overhead
        )

    def sites(self, change: Change, now: Lowered) -> list[Site]:
        """Those that have not been tried."""
        try:
            found = [] if change.name in self.faults else change.sites(self.context(now))
        except Exception as error:
            self.faults[change.name] = our_fault(error)
            return []
        bar = self.kernels.total(now) * OUTDATED
        return [site for site in found if self._tried.get((change.name, site.name), bar) >= bar]

    def note_tried(self, proposal: Proposal, now: Lowered) -> None:
        self._tried |= {(proposal.change.name, site.name): self.kernels.total(now) for site in proposal.sites}

    async def applied(self, now: Lowered, change: Change, sites: Sequence[Site]) -> Lowered:
        """Raises `RefusedError`."""
        if (key := (now, change.name, tuple(sites))) not in self._applied:
            self._applied[key] = await self.lowerer(self._plan(now, change, sites))
        return self._applied[key]

    async def opening(self, start: Lowered, at: float) -> tuple[Lowered, list[Decision]]:
        """With every change that nearly always pays, and a decision for each of those that has any effect."""
        proposals, context = [], self.context(start)
        for change in changes().values():
            if change.opens(context) and (sites := tuple(change.sites(context))):
                proposals.append(Proposal(change, sites))
                context = replace(context, plan=change.apply(context, sites))
        after = await self.lowerer(context.plan)
        shown = (each for each in proposals if each.change.shows_in(start.program, after.program))
        return after, [replace(each.decision(at, None), is_opening=True) for each in shown]

    async def best(self, now: Lowered) -> Proposal | None:
        async def proposal(change: Change) -> Proposal | None:
            try:
                return await self._proposal(change, now)
            except RefusedError as error:
                self.faults[change.name] = str(error)
                return None

        found = await asyncio.gather(*map(proposal, changes().values()))
        return max(filter(None, found), key=lambda each: each.merit, default=None)

    def _plan(self, now: Lowered, change: Change, sites: Sequence[Site]) -> Plan:
        try:
            return change.apply(self.context(now), sites)
        except Exception as error:
            raise RefusedError(our_fault(error)) from None

    async def _proposal(self, change: Change, now: Lowered) -> Proposal | None:
        if not (sites := [site for site in self.sites(change, now) if site.is_likely]):
            return None
        if (saving := change.saving(self.context(now))) is None:
            after = await self.applied(now, change, sites)
            savings = {region: self._saving(region, now, after) for region in regions(now, after, sites)}
            paying = {site for region, each in savings.items() if each > 0 for site in region.sites}
            sites, saving = [site for site in sites if site in paying], sum(max(each, 0) for each in savings.values())
        total, merit = self.kernels.total(now), saving * self.memory.chance(change)
        if not sites or saving <= LEAST_SAVING * total or merit <= LEAST_MERIT * total:
            return None
        return Proposal(change, tuple(sites), saving / max(total + self.overhead, saving), merit)

    def _saving(self, region: Region, now: Lowered, after: Lowered) -> float:
        """A kernel is not given up for PyTorch's while tuning may yet do as much for it."""
        kernels, before = self.kernels, 0.0
        is_giving_up = all(isinstance(step, Call) for step in region.after)
        for step in region.before:
            slot = isinstance(step, Launch) and kernels.slot(now, step.kernel)
            is_young = is_giving_up and slot and slot.heats < FAIR_HEATS and self.heats.can_improve(slot)
            before += min(kernels.total(now, [step]), kernels.costs.expected(step, now) if is_young else math.inf)
        return before - sum(kernels.expected(step, after) for step in region.after)
