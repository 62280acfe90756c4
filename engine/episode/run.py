"""One episode: from a kernel to a confirmed faster one, or to the reason why there is none."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.episode import report
from modelblaster.engine.episode.actor import Actor, Rewriter
from modelblaster.engine.episode.advised import AdvisedSearch
from modelblaster.engine.episode.clock import Clock
from modelblaster.engine.episode.experience import Experience, open_experience
from modelblaster.engine.episode.profile import Profiler, nearest_limit
from modelblaster.engine.episode.results import Options, Progress, Result, Status
from modelblaster.engine.episode.search import Search
from modelblaster.engine.episode.tree import Design, Tree
from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.llm.author import Author
from modelblaster.engine.llm.client import Client
from modelblaster.engine.llm.critic import ModelCritic
from modelblaster.engine.rewrite.design import Variant
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.judging import Judging
from modelblaster.engine.verify.remote.choosing import judge_for
from modelblaster.engine.verify.results import UnverifiableError
from modelblaster.engine.workload.case import Subject
from modelblaster.kb.outcome import CONFIRMED
from modelblaster.targets.device import Device, Roofline
from modelblaster.targets.errors import DeviceError, KernelError
from modelblaster.targets.facts.measuring import renew
from modelblaster.targets.facts.notes import notes_on
from modelblaster.targets.roofline import doubt, roofline

OnProgress = Callable[[Progress], None]
OnCancel = Callable[[Result], None]
OnGain = Callable[[Result | None], None]


async def run_episode(
    subject: Subject,
    device: Device,
    options: Options,
    on_progress: OnProgress | None = None,
    on_cancel: OnCancel | None = None,
    on_gain: OnGain | None = None,
) -> Result:
    """If it is cancelled after a gain was confirmed, `on_cancel` is given that.

    A process that is killed has no such chance, so `on_gain` is given each at once, and None if one is withdrawn.
    """
    endpoint = None if options.technique else options.llm
    limits = await roofline(device)  # what is known of the device is found once, outside the budget
    await renew(device)
    notes = await notes_on(device) if endpoint else ()
    subject = affordable(subject, device)
    clock = Clock(options.budget)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    context = Context(subject, device, options.precision)
    actor = Rewriter(context, options.technique)
    async with (
        judge_for(subject, device, seed=seed, precision=options.precision, counter_seconds=options.budget / 6) as judge,
        Client(endpoint, clock.deadline) if endpoint else nullcontext() as client,
        open_experience(device) as experience,
    ):
        author = Author(client, context, notes) if client else None
        experience.critic.advisor = ModelCritic(client) if client else None
        rest = on_progress, on_cancel, author, on_gain
        result = await Episode(subject, limits, actor, judge, experience, clock, options.max_evals, *rest).run()
    if result.limit and (result.limit.after or result.limit.before) > 1.05:
        doubt(device)
    return replace(result, warnings=(*experience.warnings, *judge.warnings, *result.warnings))


@dataclass
class Episode:
    subject: Subject
    limits: Roofline
    actor: Actor
    judge: Judging
    experience: Experience
    clock: Clock
    max_evals: int | None = None
    on_progress: OnProgress | None = None
    on_cancel: OnCancel | None = None
    author: Author | None = None
    on_gain: OnGain | None = None
    _searching: Search | None = None
    _told: Design | None = None

    async def run(self) -> Result:
        name, search = self.subject.kernel.name, None
        self.experience.critic.title = name
        try:
            async with self.clock.limit(self.clock.left):
                search = self._searching = await self._profile()
            result = await self._search(search)
        except TimeoutError:
            reason = f"the budget of {self.clock.budget:g} s ran out before the kernel was timed; give a larger one"
            result = Result(name, Status.UNCHANGED, reason)
        except NeedsInputError as error:
            result = Result(name, Status.NEEDS_INPUT, str(error), lines_to_add=error.lines)
        except (UnverifiableError, DeviceError, KernelError) as error:
            result = Result(name, Status.FAILED, str(error))
        except asyncio.CancelledError:
            self._tell_of_gain()
            if search and search.winner and self.on_cancel:
                self.on_cancel(self._completed(report.improved(search, *search.winner), search))
            raise
        return self._completed(result, search)

    def _completed(self, result: Result, search: Search | None) -> Result:
        faults = search.workshop.faults if search else {}
        met = (f"{name} met {fault}" for name, fault in faults.items())
        return replace(
            result,
            entry=result.entry or result.kernel,
            estimated=self.experience.device.estimated,
            guesses=self.subject.guesses,
            captured=self.subject.captured,
            history=tuple(search.history.values()) if search else (),
            declined=report.declined(search) if search else (),
            profile=report.profile(search, self.limits) if search else None,
            warnings=(*met, *report.unfinished(search), *report.model_trouble(search)),
            usage=self.author.client.usage if self.author else None,
        )

    async def _profile(self) -> Search:
        self._announce("timing the original")
        baseline = await self.judge.baseline()
        profiler = Profiler(self.subject, self.experience.device, self.limits)
        tree = Tree(
            Variant(self.subject, (), (), ()), profiler.metrics(self.subject, baseline.seconds, baseline.report)
        )
        kind: Callable[..., Search] = partial(AdvisedSearch, author=self.author) if self.author else Search
        return kind(
            tree,
            actor=self.actor,
            judge=self.judge,
            profiler=profiler,
            experience=self.experience,
            clock=self.clock,
            max_evals=self.max_evals,
            announce=self._announce,
        )

    async def _search(self, search: Search) -> Result:
        try:
            async with self.clock.limit(self.clock.left):
                await search.run()
        except TimeoutError:
            pass
        except (UnverifiableError, DeviceError, KernelError):
            if search.winner is None:
                raise
        await search.conclude()
        if search.winner:
            design, confirmation = search.winner
            self.experience.learn(design, search.tree.parent(design), search.actor_of(design), CONFIRMED)
            return report.improved(search, design, confirmation)
        metrics = search.tree.root.metrics
        return Result(
            self.subject.kernel.name,
            Status.UNCHANGED,
            report.why_unchanged(search),
            seconds=metrics.values()["seconds"],
            limit=nearest_limit(metrics),
        )

    def _tell_of_gain(self) -> None:
        if not (self.on_gain and (search := self._searching)):
            return
        if (design := search.winner[0] if search.winner else None) is not self._told:
            self._told = design
            self.on_gain(search.winner and self._completed(report.improved(search, *search.winner), search))

    def _announce(self, message: str, best: float | None = None, verified: float | None = None) -> None:
        self._tell_of_gain()
        if self.on_progress:
            fraction = min(self.clock.elapsed / self.clock.budget, 1.0)
            estimated = self.experience.device.estimated
            self.on_progress(Progress(self.subject.kernel.name, message, fraction, best, verified, estimated))
