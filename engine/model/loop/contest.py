"""Two plans, region by region. Neither may win only because its kernels have had more tuning."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from modelblaster.engine.model.changes.change import Site
from modelblaster.engine.model.loop.builds import Lowered
from modelblaster.engine.model.loop.episodes import Episodes
from modelblaster.engine.model.loop.regions import Region
from modelblaster.engine.model.loop.results import Tuning
from modelblaster.engine.model.loop.slots import MARGIN, Slot
from modelblaster.engine.model.program import Call, Launch, Step

MOST_OWED = 4  # heats, as when the rival is a library's; fewer where they are wide
REACH = 3.0  # over its tries: by how much a kernel may trail and still be tuned
ASTRAY = 5  # times its limit: the first guess was the wrong schedule, and says nothing of the change
EPISODE_REACH = 1.3


class _Side(NamedTuple):
    plan: Lowered
    steps: Sequence[Step]

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys(step.kernel for step in self.steps if isinstance(step, Launch)))

    @property
    def has_call(self) -> bool:
        return any(isinstance(step, Call) for step in self.steps)


class Contest:
    def __init__(self, now: Lowered, after: Lowered, regions: Sequence[Region], episodes: Episodes) -> None:
        self._now, self._after, self._episodes = now, after, episodes
        self._heats, self._kernels = episodes.heats, episodes.kernels
        self._pairs = {each: (_Side(after, each.after), _Side(now, each.before)) for each in regions}  # new, old

    async def even_out(self, *, is_appeal: bool) -> None:
        """The side that is behind is tuned until it has had as much as the other, or cannot catch up."""
        heats, pairs = self._heats, self._pairs.values()
        await heats.run(self._after, heats.fresh(self._after))
        sides = [*pairs, *((old, new) for new, old in pairs)]
        for plan in islice(cycle((self._after, self._now)), 2 * MOST_OWED):
            owed = [name for own, rival in sides if own.plan is plan for name in self._owed_a_heat(own, rival)]
            await heats.run(plan, heats.affordable(list(dict.fromkeys(owed))))
        close = [(new, old) for new, old in pairs if self._is_close(new, old)]
        owed = [name for new, old in close if is_appeal or self._has_episodes_text(old) for name in new.kernels]
        await self._episodes.run(self._after, owed, heats.budget.spare * (1 if is_appeal else 0.5))

    def lost(self) -> set[Site]:
        return {site for region, pair in self._pairs.items() if self._lag(*pair) > 1 for site in region.sites}

    def close_to_a_library(self) -> tuple[Site, ...]:
        generated = (region for region, (new, old) in self._pairs.items() if old.has_call and not new.has_call)
        return tuple(site for region in generated if self._is_close(*self._pairs[region]) for site in region.sites)

    def _owed_a_heat(self, own: _Side, rival: _Side) -> Iterator[str]:
        is_mature = rival.has_call or any(each.had_episode for each in self._slots(rival))
        theirs = MOST_OWED if is_mature else max((each.heats for each in self._slots(rival)), default=0)
        lag, is_narrow = self._lag(own, rival), self._heats.widest <= 2
        most = MOST_OWED if is_narrow else MOST_OWED // 2
        gap = self._kernels.total(own.plan, own.steps) - self._kernels.total(rival.plan, rival.steps)
        can_catch_up = gap < sum(self._kernels.slack(own.plan, name) for name in own.kernels)
        for slot in self._slots(own) if lag > 1 / MARGIN and can_catch_up else ():
            name = slot.kernel.name
            is_astray = self._kernels.slack(own.plan, name) > ASTRAY * self._kernels.floor(own.plan, name)
            is_owed = slot.heats < min(theirs, most) and (is_astray or lag < 1 + REACH / max(slot.tries, 0.1))
            can_gain = self._heats.can_improve(slot) and self._kernels.slack(own.plan, name)
            if can_gain and (is_owed or (is_narrow and slot.draft in slot.waiting)):
                yield name

    def _is_close(self, new: _Side, old: _Side) -> bool:
        return bool(new.kernels) and 1 / MARGIN < self._lag(new, old) < EPISODE_REACH

    def _has_episodes_text(self, side: _Side) -> bool:
        return any(each.best.tuning is Tuning.EPISODE for each in self._slots(side))

    def _slots(self, side: _Side) -> list[Slot]:
        return [self._kernels.slot(side.plan, name) for name in side.kernels]

    def _lag(self, own: _Side, rival: _Side) -> float:
        """Its time over the rival's; 0 if it has no steps."""
        return self._kernels.total(own.plan, own.steps) / max(self._kernels.total(rival.plan, rival.steps), 1e-9)
