"""A process that rewrites kernels and runs episodes for a model's search. It lives while its input stays open."""

import asyncio
import math
import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.episode.actor import Steps
from modelblaster.engine.episode.experience import Experience, open_experience
from modelblaster.engine.episode.run import run_episode
from modelblaster.engine.episode.scout import Scout
from modelblaster.engine.episode.work import estimate_work
from modelblaster.engine.model.loop.errands import HEADER, Errand, Lowering, Scouted, Scouting, frame
from modelblaster.engine.model.loop.journal import our_fault
from modelblaster.engine.model.loop.results import Tuning, Version
from modelblaster.engine.model.lowering.lower import lower
from modelblaster.engine.rewrite.design import Step, Variant
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.rvv.first_choice import first_choice
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.roles import count_iterations
from modelblaster.engine.workload.budgets import iteration_cost
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.subject import make_subject
from modelblaster.kb import recall
from modelblaster.targets.device import CYCLE, Device, DeviceKind
from modelblaster.targets.language import Language

GRACE = 1.0  # seconds to stop workers and save outcomes
# At best, a draft's iteration takes as long as this many operations at the device's peak.
_DRAFT_OPERATIONS = {DeviceKind.GPU: 12, DeviceKind.CPU: 32}
_SCALAR_ITERATION = 3 * CYCLE
_GPU_ITERATION = 5e-9  # seconds in one thread, at best
_STRIDED_RATE = 8e9  # bytes a second for a compute unit: one word a cycle


class Assistant:
    def __init__(self) -> None:
        self._experience: Experience | None = None
        self._scouts: dict[str, tuple[Subject, Scout, float]] = {}

    async def answer(self, errand: Errand) -> object:
        if isinstance(errand, Lowering):
            return lower(errand.graph, errand.language, errand.strategy)
        if isinstance(errand, Scouting):
            return await self._scout(errand)
        self._experience = None  # there will be more to read
        return await run_episode(_subject(errand.text, errand.device), errand.device, errand.options)

    async def _scout(self, errand: Scouting) -> Scouted:
        subject, scout, seconds = self._scouts.get(errand.text) or await self._meet(errand)
        scout.hear({_as_steps(steps): speedup for steps, speedup in errand.speedups.items()})
        variants: list[Variant] = []
        if not errand.speedups and not errand.part:
            first = await scout.make(_as_steps(errand.hint))
            if not first and errand.device.language is Language.RVV:
                first = first_choice(subject, errand.device)
            variants += [first] if first else []
        more = scout.settings(*errand.part) if errand.part else scout.proposals()
        while len(variants) < errand.count and (variant := await anext(more, None)):
            variants.append(variant)
        return Scouted(seconds, tuple(map(_as_version, variants)))

    async def _meet(self, errand: Scouting) -> tuple[Subject, Scout, float]:
        if self._experience is None:
            async with open_experience(errand.device) as experience:
                self._experience = experience
        subject = _subject(errand.text, errand.device)
        subject = replace(
            subject, cases=tuple(replace(e, scalars={**e.scalars, **errand.sizes}) for e in subject.cases)
        )
        seconds = _draft_seconds(subject, errand)
        scout = Scout(Context(subject, errand.device, errand.precision), errand.limits, self._experience, 2 * seconds)
        self._scouts[errand.text] = subject, scout, seconds
        return subject, scout, seconds


def _subject(text: str, device: Device) -> Subject:
    unit = read_unit(text, device.language)
    return make_subject(unit, unit.kernels[0], device.kind)


def _draft_seconds(subject: Subject, errand: Scouting) -> float:
    case, device, limits = subject.cases[0], errand.device, errand.limits
    iterations = count_iterations(subject, 0, case.scalars)
    if device.estimated:
        return iterations * iteration_cost(subject.kernel) * _SCALAR_ITERATION
    bounds = [max(iterations, errand.operations / 2) * _DRAFT_OPERATIONS[device.kind] / limits.flops]
    if device.kind is DeviceKind.GPU:
        bounds.append(iterations / math.prod(case.launch.threads(case.scalars)) * _GPU_ITERATION)
        bounds.append(estimate_work(subject, device.kind).strided_bytes / (_STRIDED_RATE * device.compute_units))
    return limits.launch_seconds + max(filter(math.isfinite, bounds), default=0.0)


def _as_steps(steps: recall.Steps) -> Steps:
    return tuple(Step(*each) for each in steps)


def _as_version(variant: Variant) -> Version:
    steps = tuple((step.technique, tuple(sorted(step.params))) for step in variant.steps)
    return Version(variant.subject.unit.text, steps, Tuning.FORECAST, variant.assumptions)


async def _serve() -> None:
    """An answer that is a string says why there is no other."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library's print is taken for a reply
    errands: asyncio.Queue[Errand] = asyncio.Queue()
    threading.Thread(target=_listen, args=(errands, asyncio.current_task()), daemon=True).start()
    assistant = Assistant()
    techniques()
    while errand := await errands.get():
        try:
            answer = await assistant.answer(errand)
        except Exception as error:
            answer = our_fault(error)
        replies.write(frame(answer))
        replies.flush()


def _listen(errands: asyncio.Queue[Errand], task: asyncio.Task[None]) -> None:
    """The pipe closes when the search is done with us, and equally when it is killed."""
    stream, loop = os.fdopen(os.dup(sys.stdin.fileno()), "rb"), task.get_loop()
    with suppress(RuntimeError, EOFError, pickle.UnpicklingError):
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            loop.call_soon_threadsafe(errands.put_nowait, pickle.loads(stream.read(*HEADER.unpack(header))))
        loop.call_soon_threadsafe(task.cancel)
    time.sleep(GRACE)
    os._exit(1)


if __name__ == "__main__":
    with suppress(asyncio.CancelledError, BrokenPipeError):
        asyncio.run(_serve())
