"""What the model is asked next, a new design or a repair, and when it is asked no more."""

import asyncio
from dataclasses import dataclass, field, replace

from modelblaster.engine.episode.briefing import Briefer, recorded_as
from modelblaster.engine.episode.clock import Clock
from modelblaster.engine.episode.experience import Experience
from modelblaster.engine.episode.tree import Authorship, Design
from modelblaster.engine.episode.workshop import Workshop, our_fault
from modelblaster.engine.llm.author import Attempted, Author
from modelblaster.engine.llm.brief import Brief
from modelblaster.engine.llm.errors import Mishap, ModelError
from modelblaster.engine.llm.prompts import fault_for_fixer
from modelblaster.engine.llm.proposal import UNNAMED, Proposal
from modelblaster.engine.llm.splicing import obstacle
from modelblaster.engine.rewrite.design import Step
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.verify.results import Failure

FORBIDDEN = "forbidden"  # the reply's code breaks a rule, and was never compiled
REPEATED = "repeated"
REPAIRS = 2  # of one design; the last goes to the stronger model
PATIENCE = 3  # designs in a row that gain nothing
SAME_MISHAPS = 3  # in a row. A server that asks for a wait is given more chances
MISHAPS = 8  # in a row, of any kinds

_REPAIRABLE = (*Failure, FORBIDDEN)


@dataclass
class _Job:
    """One design, through its repairs."""

    base: Design
    brief: Brief | None = None
    failed: Proposal | None = None
    faults: list[str] = field(default_factory=list)
    role: str = "actor"
    model: str = ""  # the last that was asked

    @property
    def is_last_repair(self) -> bool:
        return len(self.faults) == REPAIRS

    @property
    def technique(self) -> str:
        if self.failed:
            return self.failed.technique
        return self.brief.idea.name if self.brief and self.brief.idea else UNNAMED


class Consultant:
    def __init__(self, author: Author, workshop: Workshop, experience: Experience, clock: Clock) -> None:
        self._author, self._tree, self._clock = author, workshop.tree, clock
        self.briefer = Briefer(author, workshop, experience)
        self._obstacle = _obstacle(author.context)
        self._job: _Job | None = None
        self._call: asyncio.Task[Attempted | ModelError] | None = None
        self._mishaps: list[ModelError] = []  # since the last reply with code
        self._fruitless = 0
        self._quickest: float | None = None  # seconds that a reply with code has taken

    @property
    def trouble(self) -> str | None:
        """Why the model was given up, other than for having nothing more to offer."""
        if closed := self._obstacle or self._author.client.closed_because:
            return closed
        kinds = [each.kind for each in self._mishaps]
        if kinds[-1:] == [Mishap.TOKEN_CAP]:
            return str(self._mishaps[-1])
        if self._quickest is not None and set(kinds) == {Mishap.REFUSED}:  # it was told to say so when out of ideas
            return None
        is_stuck = kinds[-SAME_MISHAPS:] == kinds[-1:] * SAME_MISHAPS and kinds[-1:] not in ([], [Mishap.RATE_LIMITED])
        return f"{len(kinds)} calls in a row failed; {self._mishaps[-1]}" if is_stuck or kinds[MISHAPS - 1 :] else None

    @property
    def strong_trouble(self) -> str | None:
        return self._author.client.strong_trouble

    @property
    def is_open(self) -> bool:
        return self.is_asking or (self.trouble is None and self._fruitless < PATIENCE)

    @property
    def is_asking(self) -> bool:
        return self._call is not None

    @property
    def has_answer(self) -> bool:
        return self._call is not None and self._call.done()

    @property
    def asked(self) -> str:
        return self._job.model if self._job else ""

    def ask(self, seconds: float) -> None:
        """Starts a call, unless one is in flight or its answer would hardly come within `seconds`."""
        if self.is_open and not self.is_asking and seconds > (self._quickest or 0) / 2:
            self._job = self._job or _Job(self.briefer.base())
            self._job.model = self._author.client.model(strong=self._job.is_last_repair)
            self._call = asyncio.create_task(self._work(self._job))

    async def answer(self) -> Design:
        """The next design. One with no variant has failed already. Interrupting this leaves the call running."""
        assert self._call and self._job
        answer, self._call = await asyncio.shield(self._call), None
        if isinstance(answer, ModelError):
            self._mishaps.append(answer)
            self._fruitless += answer.kind is Mishap.REFUSED and self._quickest is not None
            return self._unanswered(self._job, answer)
        self._mishaps.clear()
        return self._draft(self._job, answer)

    def hear(self, design: Design, *, is_gain: bool) -> None:
        job = self._job
        assert job
        if design.proposal is None:
            self._job = job if job.failed else None  # a repair is asked for again; a new design may have a better base
        elif design.failure in _REPAIRABLE and len(job.faults) < REPAIRS and job.role != "recall":
            job.failed, job.role = design.proposal, "fixer"
            subject = design.variant.subject if design.variant else None
            job.faults.append(fault_for_fixer(design.reason, design.log, subject))
        else:
            self._job = None
            self._fruitless = 0 if is_gain else self._fruitless + (job.role != "recall")

    async def stop(self) -> Design | None:
        """The step that a call in flight has cost."""
        call, self._call = self._call, None
        if call is None or self._job is None:
            return None
        is_late = call.done()
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
        why = "the answer came too late to be checked" if is_late else "no answer came within the budget"
        return self._unanswered(self._job, ModelError(Mishap.TIMEOUT, why))

    async def _work(self, job: _Job) -> Attempted | ModelError:
        try:
            return await self._named(await self._attempt(job))
        except ModelError as error:
            return error
        except Exception as error:  # the rules' result must stand
            return ModelError(Mishap.UNAVAILABLE, our_fault(error))

    async def _attempt(self, job: _Job) -> Attempted:
        if kept := await self.briefer.recalled():
            job.role, job.base = "recall", self._tree.root
            return await self._author.recall(kept)
        started = self._clock.elapsed
        job.brief = job.brief or await self.briefer.brief(job.base)
        if job.failed:
            answer = await self._author.repair(job.brief, job.failed, job.faults, strong=job.is_last_repair)
        else:
            answer = await self._author.write(job.brief)
        self._quickest = min(self._quickest or self._clock.budget, self._clock.elapsed - started)
        return answer

    async def _named(self, answer: Attempted) -> Attempted:
        if answer.variant is None:
            return answer
        return replace(answer, proposal=replace(answer.proposal, technique=await self.briefer.name(answer.proposal)))

    def _draft(self, job: _Job, answer: Attempted) -> Design:
        variant, base = answer.variant, job.base.variant
        if variant and base:
            variant = replace(variant, assumptions=tuple(dict.fromkeys((*base.assumptions, *variant.assumptions))))
        seen = variant is not None and any(
            each.texts == variant.subject.unit.texts for each in (*self._tree.designs, *self._tree.drafts)
        )
        by = Authorship(job.base, job.role, answer.model, answer.proposal)
        design = self._tree.add_draft(Step(recorded_as(answer.proposal.technique)), None if seen else variant, by)
        if seen or answer.is_echo:
            design.failure, design.reason = REPEATED, answer.objection or "it repeats an earlier design"
        elif variant is None:
            design.failure, design.reason = FORBIDDEN, answer.objection
        return design

    def _unanswered(self, job: _Job, error: ModelError) -> Design:
        design = self._tree.add_draft(Step(recorded_as(job.technique)), None, Authorship(job.base, job.role, job.model))
        design.failure, design.reason = error.kind, str(error)
        return design


def _obstacle(context: Context) -> str | None:
    try:
        return obstacle(context)
    except Exception as error:  # the rules go on alone
        return our_fault(error)
