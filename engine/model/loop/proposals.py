"""Which change to try next, and at which of its sites."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelblaster.engine.model.changes.change import Change, Context, Plan, Site
from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.loop.builds import Lowered, RefusedError, lowered
from modelblaster.engine.model.loop.journal import our_fault
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.memory import Memory
from modelblaster.engine.model.loop.regions import Region, regions
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.precision import Precision
from modelblaster.kb.outcome import BUILT_IN

OPTIMISM = 0.85  # of the time that new steps are forecast to take
LEAST_SAVING = 0.03  # of the model's time
LEAST_MERIT = 0.005  # the same, times the chance that it is kept
OUTDATED = 1.5  # a refused site is tried again in a model this much faster: the bottleneck has moved


@dataclass(frozen=True)
class Proposal:
    change: Change
    sites: tuple[Site, ...]
    share: float | None = None  # of the model's time, that it should save
    merit: float = 0.0  # in seconds, allowing for how often the change has been kept
    actor: str = BUILT_IN

    def decision(self, at: float, speedup: float | None, refusal: str = "") -> Decision:
        change, sites = self.change, tuple(site.name for site in self.sites)
        about = (change.name, change.version, change.summary, sites)
        return Decision(*about, not refusal, speedup, refusal, change.is_collapse, self.actor, at, self.share)


class Proposer:
    def __init__(self, kernels: Kernels, memory: Memory, precision: Precision, *, has_library: bool) -> None:
        self.kernels, self.memory, self.precision, self.has_library = kernels, memory, precision, has_library
        self.wall = 0.0  # seconds for a whole call, when that was last timed
        self.faults: dict[str, str] = {}  # changes that broke down, and are left out from then on
        self._tried: dict[tuple[str, str], float] = {}  # each change and site, with the model's time then
        self._applied: dict[tuple[Lowered, str, tuple[Site, ...]], Lowered] = {}

    def context(self, now: Lowered) -> Context:
        seconds = [self.kernels.seconds(step, now) or 0.0 for step in now.program.steps]
        device = self.kernels.costs.device
        return Context(now.plan, now.program, device, self.precision, self.has_library, seconds, self.wall)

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
            self._applied[key] = await lowered(self._plan(now, change, sites), now.program.language, now)
        return self._applied[key]

    async def best(self, now: Lowered) -> Proposal | None:
        found = []
        for change in changes().values():
            try:
                found.append(await self._proposal(change, now))
            except RefusedError as error:
                self.faults[change.name] = str(error)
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
        return Proposal(change, tuple(sites), saving / max(self.wall, total, saving), merit)

    def _saving(self, region: Region, now: Lowered, after: Lowered) -> float:
        """What has been timed is taken as it is."""
        expected = sum(self.kernels.expected(step, after) for step in region.after)
        is_known = all(self.kernels.seconds(step, after) for step in region.after)
        return self.kernels.total(now, region.before) - expected * (1 if is_known else OPTIMISM)
