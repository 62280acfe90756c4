"""A search in which a language model works beside the rules, and cannot cost them their result."""

import math
from dataclasses import replace
from typing import Any

from modelblaster.engine.episode.consultant import Consultant
from modelblaster.engine.episode.search import CLEAR_GAIN, NOT_FASTER, Search
from modelblaster.engine.episode.tree import MARGIN, Design, Tree
from modelblaster.engine.episode.workshop import ERROR, our_fault
from modelblaster.engine.llm.author import Author
from modelblaster.engine.llm.errors import Mishap
from modelblaster.engine.verify.results import Confirmation

HEAD_START = 0.2  # of the budget: how long the rules may take to find something for the model to go on from
CRITIC_WAIT = 15.0  # seconds for a review in flight, if the budget has them
SHARE = 3  # of limited evaluations, one in so many is kept for the model, or if no schedule fits for the rules


class AdvisedSearch(Search):
    """One call is in flight while the device works. Each reply is tried between two rounds of the rules."""

    def __init__(self, tree: Tree, author: Author, **parts: Any) -> None:
        super().__init__(tree, **parts)
        self.consultant = Consultant(author, self.workshop, self.experience, self.clock)
        self.was_left_waiting = False
        self._fits_a_rule = True

    async def run(self) -> None:
        try:
            self._fits_a_rule = any([await self.workshop.settings(each, ()) for each in self.planner.schedules])
            self._ask()
            await super().run()
            await self._wait_for_model()
            if not self.exhausted and self._room() > 0 and self._has_time():  # the model left some evaluations
                await super().run()
            if (best := self.tree.best).authorship:  # the rule that was ahead of it may have failed since
                await self._check(best)
        finally:
            if unanswered := await self.consultant.stop():
                self.was_left_waiting = True
                self._record(unanswered, unanswered.failure or "")

    async def conclude(self) -> None:
        if self.winner and (speedup := self._verified()):
            try:
                await self.consultant.briefer.keep(self.winner[0], speedup)
            except Exception as error:  # an example is not worth the result
                self.workshop.faults.setdefault("storing the result as an example", our_fault(error))
        await self.experience.critic.wait(min(self.clock.left - 1, CRITIC_WAIT))

    def _room(self) -> float:
        kept = max(self._share() - len(self.tree.drafts), self.consultant.is_asking) if self.consultant.is_open else 0
        return super()._room() - kept

    def _share(self) -> float:
        if math.isinf(self.max_evals):
            return 0
        return (self.max_evals + 1) // SHARE if self._fits_a_rule else self.max_evals * (SHARE - 1) // SHARE

    async def _between_rounds(self) -> None:
        if self.consultant.has_answer and self._time_for_model() > 0:
            await self._try(await self.consultant.answer())
        self._ask()

    def _ask(self, *, rules_are_done: bool = False) -> None:
        rules_are_done |= self.exhausted
        has_gain = self.tree.best.speedup >= CLEAR_GAIN
        has_start = not self._fits_a_rule or has_gain or self.clock.elapsed >= HEAD_START * self.clock.budget
        has_share = math.isinf(self.max_evals) or len(self.tree.drafts) < self._share()
        if super()._room() > 0 and (self.exhausted or (has_share and (has_start or rules_are_done))):
            self.consultant.ask(self._time_for_model())

    async def _wait_for_model(self) -> None:
        self._ask(rules_are_done=True)
        while self.consultant.is_asking and (seconds := self._time_for_model()) > 0:
            self._report(f"waiting for {self.consultant.asked}")
            try:
                async with self.clock.limit(seconds):
                    design = await self.consultant.answer()
            except TimeoutError:
                return
            await self._try(design)
            self._ask(rules_are_done=True)

    async def _try(self, design: Design) -> None:
        """One that leads is confirmed at once, so that the fixer hears of a fault that only the full check finds."""
        if design.variant is None:  # it says nothing of the technique, so nothing is learnt
            self._record(design, design.failure or "")
        else:
            await self._check(design)
        self.consultant.hear(design, is_gain=self.winner is not None and self.winner[0] is design)

    async def _check(self, draft: Design) -> None:
        """Whatever its text does to the checks is its own failure."""
        pace = self._evaluation_seconds  # the rules plan by it, and a draft that hangs says nothing of theirs
        try:
            if draft not in self.history:
                async with self.clock.limit(self.clock.left - self._kept_for_rules()):
                    await self._evaluate(draft)
            if self.tree.best is draft and draft.speedup > (self.winner[0].speedup if self.winner else 0) * MARGIN:
                await self._challenge(draft)
        except TimeoutError:
            self._drop(draft, Mishap.TIMEOUT, "the answer came too late to be checked")
        except Exception as error:
            self._drop(draft, ERROR, our_fault(error))
        finally:
            self._evaluation_seconds = pace

    async def _challenge(self, draft: Design) -> None:
        """It takes the winner's place only if it is confirmed as faster than that was."""
        held, verified = self._winner, self._verified() or 0
        if not await self._confirm(draft, self.clock.deadline - self._kept_for_rules()):
            return
        if self.winner is held or (self._verified() or 0) <= verified:
            self._winner = held
            draft.failure, draft.reason = NOT_FASTER, "timed in full, it was no faster than the best so far"
            self.history[draft] = replace(self.history[draft], outcome=NOT_FASTER, reason=draft.reason)

    def _reject(self, design: Design, confirmation: Confirmation) -> None:
        """A draft that only looked fast may have been made to, so it casts no doubt on the rules' timings."""
        samples = self.tree.root.samples
        super()._reject(design, confirmation)
        if design.authorship:
            self.tree.root.samples = samples

    def _drop(self, draft: Design, failure: str, reason: str) -> None:
        draft.failure, draft.reason = failure, reason
        draft.samples.clear()
        self._record(draft, failure)

    def _kept_for_rules(self) -> float:
        """The seconds that their leader needs, if it has yet to be confirmed."""
        return 1.5 * self.judge.confirm_seconds() if self._beats_winner(self.tree.leader) else 0

    def _time_for_model(self) -> float:
        """The seconds within which a reply must come, to be of use."""
        return self.clock.left - self._kept_for_rules() - min(self.judge.confirm_seconds(), self.clock.budget / 3)
