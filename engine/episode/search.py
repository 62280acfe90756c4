"""The loop of an episode: propose, compile, screen, learn; then confirm the leader."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.episode.actor import Actor
from modelblaster.engine.episode.clock import Clock
from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.planner import Planner
from modelblaster.engine.episode.profile import Profiler
from modelblaster.engine.episode.results import Attempt
from modelblaster.engine.episode.states import state_of
from modelblaster.engine.episode.tree import MARGIN, Design, Tree
from modelblaster.engine.episode.workshop import Workshop, suspects
from modelblaster.engine.verify.judging import Judging
from modelblaster.engine.verify.results import Confirmation, Failure, Verdict
from modelblaster.engine.workload.case import Subject
from modelblaster.kb.outcome import MODEL
from modelblaster.targets.device import DeviceKind

CLOSE = 1.10  # designs this near the fastest are timed again before one is chosen
CLEAR_GAIN = 1.5
RIVALS = 4
SAMPLES = 3
REJECTIONS = 4  # leaders that may fail their confirmation before the episode gives up
NOT_FASTER = "slower"


class Search:
    def __init__(
        self,
        tree: Tree,
        *,
        actor: Actor,
        judge: Judging,
        profiler: Profiler,
        experience: Experience,
        clock: Clock,
        max_evals: int | None,
        announce: Callable[[str, float | None, float | None], None],
    ) -> None:
        self.tree = tree
        self.workshop = Workshop(actor, tree)
        self.planner = Planner(self.workshop, experience)
        self.judge = judge
        self.profiler = profiler
        self.experience = experience
        self.clock = clock
        self.max_evals = math.inf if max_evals is None else max_evals
        self.announce = announce
        self.history: dict[Design, Attempt] = {}
        self.rejected: list[Design] = []
        self.exhausted = False  # nothing was left to try, as opposed to no time or evaluations
        self.first_gain_at: float | None = None
        self.unchecked_lead = 0.0  # over the winner, of a design whose confirmation the budget cut short
        self._winner: tuple[Design, Confirmation] | None = None
        self._evaluation_seconds = 0.0  # what the latest took

    @property
    def winner(self) -> tuple[Design, Confirmation] | None:
        """The best confirmed design so far. It stands if time runs out, but not if it has since been seen to fail."""
        return self._winner if self._winner and self._winner[0].failure in (None, Failure.TIMEOUT) else None

    async def run(self) -> None:
        while sum(not each.authorship for each in self.rejected) < REJECTIONS and self.clock.left > 0:
            await self._explore()
            is_early = self._should_secure()
            if not is_early:
                await self._settle()
            if not self._beats_winner(leader := self.tree.leader):
                return
            if await self._confirm(leader, self.clock.deadline) and not is_early:
                return

    async def conclude(self) -> None:
        """Once the search is over, however it ended."""

    def actor_of(self, design: Design) -> str:
        return MODEL if design.authorship else self.workshop.actor.name

    def _room(self) -> float:
        """The evaluations that the rules may yet have."""
        return self.max_evals - len(self.history)

    async def _between_rounds(self) -> None:
        """The device is free."""

    def _should_secure(self) -> bool:
        """The first clear gain is confirmed at once: it is then safe, and shows what a confirmation really costs."""
        can_go_on = not self.exhausted and self._room() > 0
        return can_go_on and self.winner is None and self.tree.leader.speedup >= CLEAR_GAIN * self.tree.root.speedup

    def _beats_winner(self, design: Design) -> bool:
        """Whether it is worth a confirmation: clearly faster than what we have, or as fast and simpler."""
        if self.winner is None or not design.steps:
            return bool(design.steps)
        held = self.winner[0]
        if held.authorship:  # at the same speed, a rule's edit assumes less
            return design.speedup * MARGIN >= held.speedup
        is_neater = design.is_simpler_than(held) or (design.slips, design.lines) < (held.slips, held.lines)
        return design.speedup > held.speedup * MARGIN or is_neater

    def _lead(self, design: Design) -> float:
        return design.speedup / held[0].speedup if (held := self.winner) and held[0].speedup else 0.0

    def _spare(self, *, settling: bool = False) -> float:
        """The seconds that can be spent before a confirmation must start."""
        confirmation, budget = self.judge.confirm_seconds(), self.clock.budget
        if self.tree.leader is self.tree.root:
            return self.clock.left - min(confirmation, budget / 4)  # nothing to confirm yet
        # A confirmation may fail, or take longer than the last. Only with as good a winner in hand is that no loss.
        held = self.winner and (self.experience.device.estimated or self._lead(self.tree.leader) <= CLOSE)
        reserve = 0 if held else min(confirmation, budget / 6)
        return self.clock.left - confirmation - reserve - (0 if settling else budget / 10)

    def _has_time(self, *, settling: bool = False) -> bool:
        """For one more evaluation like the last. With nothing to offer yet, any time at all is worth using."""
        return self._spare(settling=settling) > (self._evaluation_seconds if self.tree.leader.steps else 0)

    async def _explore(self) -> None:
        with suppress(TimeoutError):
            while self._room() > 0 and not self.exhausted and self._has_time():
                async with self.clock.limit(self._spare(settling=True)):
                    self.exhausted = not await self._round(self.planner.propose)
                await self._between_rounds()
                if self._should_secure():
                    return

    async def _settle(self) -> None:
        """Drops the steps that earn nothing, and times close rivals again so that noise does not pick the winner."""
        with suppress(TimeoutError):
            async with self.clock.limit(self._spare(settling=True)):
                while self._room() > 0 and self._has_time(settling=True):
                    if not await self._round(self.planner.simplify, settling=True):
                        break
                while (rival := self._least_sampled_rival()) and self._has_time(settling=True):
                    self._report("timing the closest rivals again")
                    await self._screen(rival)

    def _least_sampled_rival(self) -> Design | None:
        """Among those close to the fastest, and those that are the leader less a step."""
        leader = self.tree.leader
        ranked = sorted(self.tree.designs, key=lambda design: -design.speedup)
        bar = ranked[0].speedup / (CLOSE * self.tree.noise)
        shorter = [each for each in self.tree.simpler(leader) if len(set(leader.steps) ^ set(each.steps)) == 1]
        rivals = dict.fromkeys([leader, *shorter, *(each for each in ranked[:RIVALS] if each.speedup >= bar)])
        if len(rivals) < 2 or ranked[0].speedup < MARGIN or self.experience.device.estimated:
            return None
        # One that is far behind gets a second timing, in case the first was disturbed, but no third.
        wanting = (each for each in rivals if each.steps and len(each.samples) < SAMPLES - (each.speedup < bar))
        return min(wanting, key=lambda design: len(design.samples), default=None)

    async def _round(self, propose: Callable[[], Awaitable[Design | None]], *, settling: bool = False) -> bool:
        """Compiles a batch side by side and screens it in order. False if there was nothing to try."""
        batch: dict[Design, asyncio.Task[None]] = {}
        width = min(self.judge.parallelism, self._room())
        try:
            while len(batch) < width and (design := await propose()):
                batch[design] = asyncio.create_task(self._prepare(design))
            if self.experience.device.kind is DeviceKind.CPU and not self.experience.device.estimated:
                await asyncio.gather(*batch.values())  # a compiler at work would disturb the timing
            for design, prepared in batch.items():
                if not self._has_time(settling=settling):
                    break
                await prepared
                await self._evaluate(design)
        finally:
            for prepared in batch.values():
                prepared.cancel()
            await asyncio.gather(*batch.values(), return_exceptions=True)
        return bool(batch)

    async def _prepare(self, design: Design) -> None:
        if design.variant:
            await self.judge.prepare(design.variant.subject)

    async def _evaluate(self, design: Design) -> None:
        best, started = self.tree.best.speedup, self.clock.elapsed
        if design.variant:
            self._report("trying " + " + ".join(step.technique for step in design.steps))
            await self._screen(design)
            self._evaluation_seconds = self.clock.elapsed - started
        outcome = design.failure or ("faster" if design.speedup > best else "slower")
        self.experience.learn(design, self.tree.parent(design), self.actor_of(design), outcome)
        self._record(design, outcome)

    def _record(self, design: Design, outcome: str) -> None:
        assert design.move
        parent, by = self.tree.parent(design), design.authorship
        self.history[design] = Attempt(
            design.move.technique,
            self.actor_of(design),
            state_of(parent.metrics),
            outcome,
            design.speedup or None,
            design.move.params,
            design.reason,
            self.clock.elapsed,
            tuple(step.technique for step in design.steps),
            design.number,
            parent.number,
            by.role if by else None,
            (by.model or None) if by else None,
        )

    async def _screen(self, design: Design) -> None:
        subject = _subject(design)
        screening = await self.judge.screen(subject, self.tree.leader.metrics.values().get("seconds"))
        if screening.failure or not screening.speedup or not screening.seconds:
            design.failure, design.reason = screening.failure or NOT_FASTER, screening.reason
            design.log = screening.log
        else:
            design.samples.append(screening.speedup)
            design.metrics = self.profiler.metrics(subject, screening.seconds, screening.report)

    async def _confirm(self, design: Design, deadline: float) -> bool:
        self._report("checking the best variant in full")
        self.unchecked_lead = self._lead(design)
        confirmation = await self.judge.confirm(_subject(design), deadline)
        if confirmation.verdict is not Verdict.UNKNOWN or self.clock.left > 0:
            self.unchecked_lead = 0.0
        comparison = confirmation.comparison
        if confirmation.verdict is not Verdict.SAME or comparison is None or not comparison.is_faster:
            self._reject(design, confirmation)
            return False
        # Screens and confirmations each say which of the two is faster; where they disagree, the larger gap decides.
        held = self.winner[0].speedup * (self._verified() or 0) if self.winner else 0
        if design.speedup * comparison.speedup * MARGIN**2 >= held:
            self._winner = design, confirmation
        if self.first_gain_at is None:
            self.first_gain_at = self.clock.elapsed
        self._report("looking for better")
        return True

    def _reject(self, design: Design, confirmation: Confirmation) -> None:
        parent, actor = self.tree.parent(design), self.actor_of(design)
        comparison = confirmation.comparison
        self.rejected.append(design)
        if comparison:
            # The original's first timing may have been slow, which would flatter all the others just as much.
            self.tree.root.samples = [max(design.speedup / comparison.speedup, self.tree.root.speedup)]
            low, high = comparison.interval
            design.failure = NOT_FASTER
            design.reason = f"it measured {low:.2f}x to {high:.2f}x, and a gain must clear 3%"
        else:
            design.failure, design.reason = confirmation.failure or confirmation.verdict, confirmation.reason
        if confirmation.failure:
            self.experience.learn(design, parent, actor, confirmation.failure)
            self.history[design] = replace(
                self.history[design], outcome=confirmation.failure, speedup=None, reason=design.reason
            )
            self._distrust(design)

    def _distrust(self, design: Design) -> None:
        """If two settings of the same techniques fail the full check, the fault is not in the settings.

        It may yet be in the rounding, so a design that rounds as the original does keeps its turn.
        """
        alike = [each for each in self.rejected if each.techniques == design.techniques and not each.authorship]
        if design in alike[1:]:
            self.workshop.banned.append(shared := frozenset.intersection(*(suspects(each.steps) for each in alike)))
            passed = self.winner[0] if self.winner else None
            for each in self.tree.designs:
                if suspects(each.steps) >= shared and not each.failure and each is not passed:
                    each.failure, each.reason = design.failure, design.reason
            self.exhausted = False  # the designs that trailed these may now be worth tuning

    def _report(self, message: str) -> None:
        best = self.tree.best
        self.announce(message, best.speedup if best.steps else None, self._verified())

    def _verified(self) -> float | None:
        comparison = self.winner[1].comparison if self.winner else None
        return comparison.speedup if comparison else None


def _subject(design: Design) -> Subject:
    assert design.variant
    return design.variant.subject
