"""A judge that sits beside a host's device.

Trials, expected values and comparisons all stay there, in a process that no kernel enters. So a step is one round
trip, which carries a candidate out and a verdict back.
"""

import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.counting import SWITCH
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.rebuilding import MOST_BUILDS, in_other_builds
from modelblaster.engine.verify.results import Baseline, Confirmation, Screening, Verdict
from modelblaster.engine.workload.case import Case, Subject
from modelblaster.targets.device import Device
from modelblaster.targets.errors import HostError
from modelblaster.targets.facts.rules import MOST_RULES, RULES, Rule, rules_for
from modelblaster.targets.remote.files import send_file
from modelblaster.targets.remote.link import Link
from modelblaster.targets.remote.packing import Handle
from modelblaster.targets.remote.transport import transport_of

T = TypeVar("T")


class Deputy:
    """As `Judge`. Once its connection is lost, it is of no further use."""

    def __init__(
        self, original: Subject, device: Device, *, seed: int, precision: Precision, counter_seconds: float = 0.0
    ) -> None:
        self._original, self._device, self._seed, self._precision = (
            affordable(original, device),
            device,
            seed,
            precision,
        )
        self._counter_seconds = 0.0 if os.environ.get(SWITCH) == "off" else counter_seconds
        self._subjects: dict[int, tuple[Subject, Handle]] = {}  # by identity
        self._files: dict[Path, Path] = {}
        self._confirm_seconds = 0.0
        self.warnings: list[str] = []
        self.parallelism = 1

    async def __aenter__(self) -> Self:
        self._link: Link = await transport_of(self._device.host).agent()
        original, device = await self._sent(self._original), self._device.at_home
        if rules := rules_for(self._device):
            await self._link.call(_teach, device, rules)
        self._judge = await self._link.enter(
            _judge, original, device, self._seed, self._precision, self._counter_seconds
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for handle in (self._judge, *(handle for _, handle in self._subjects.values())):
            self._link.drop(handle)

    async def baseline(self) -> Baseline:
        return await self._ask(Judge.baseline)

    async def prepare(self, candidate: Subject) -> None:
        await self._ask(Judge.prepare, await self._sent(candidate))

    async def screen(self, candidate: Subject, best: float | None = None) -> Screening:
        return await self._ask(Judge.screen, await self._sent(candidate), best)

    async def confirm(self, candidate: Subject, deadline: float | None = None, *, timed: bool = True) -> Confirmation:
        """Other builds are read from the workspace, so they start from here."""
        sent = await self._sent(candidate)
        confirmation = await self._ask(_confirm, sent, None if deadline is None else deadline - time.monotonic(), timed)
        if confirmation.verdict is not Verdict.SAME:
            return confirmation
        apart = partial(self._confirm_apart, deadline)
        return await in_other_builds(confirmation, self._original, candidate, self._device.kind, apart)

    def confirm_seconds(self) -> float:
        return self._confirm_seconds * (1 + min(len(self._original.other_builds), MOST_BUILDS))

    async def _confirm_apart(self, deadline: float | None, original: Subject, candidate: Subject) -> Confirmation:
        async with Deputy(original, self._device, seed=self._seed, precision=self._precision) as deputy:
            return await deputy.confirm(candidate, deadline, timed=False)

    async def _ask(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        result: T
        result, self.warnings, self.parallelism, self._confirm_seconds = await self._link.call(
            _answer, self._judge, method, *arguments
        )
        return result

    async def _sent(self, subject: Subject) -> Handle:
        """Each crosses once, without the bodies of the file's other kernels, which a judge does not read."""
        if id(subject) not in self._subjects:
            cases = tuple([await self._with_far_files(case) for case in subject.cases])
            own = subject.kernel
            kernels = (each if each == own else replace(each, body=(), spelled={}) for each in subject.unit.kernels)
            unit = replace(subject.unit, kernels=tuple(kernels))
            try:
                handle = self._link.keep(replace(subject, unit=unit, cases=cases, other_builds=()))
            except RecursionError:
                raise HostError(f"`{own.name}` is nested too deeply to be sent to {self._device.host}") from None
            self._subjects[id(subject)] = subject, handle
        return self._subjects[id(subject)][1]

    async def _with_far_files(self, case: Case) -> Case:
        recording, files = case.recording, self._files
        loaded = [each.file for each in case.buffers.values() if each.file]
        for path in (*loaded, *(recording.files.values() if recording else ())):
            files[path] = files.get(path) or await send_file(self._link, path)
        buffers = {name: replace(each, file=each.file and files[each.file]) for name, each in case.buffers.items()}
        if recording:
            recording = replace(recording, files={name: files[path] for name, path in recording.files.items()})
        return replace(case, buffers=buffers, recording=recording)


# These run at the far end.


async def _teach(device: Device, rules: list[Rule]) -> None:
    """What a probe found is kept at our end, and what failed builds show at that one."""
    known = {(each.name, each.settings, each.flags): each for each in (*rules, *rules_for(device))}
    RULES.write(device, list(known.values())[-MOST_RULES:])


def _judge(original: Subject, device: Device, seed: int, precision: Precision, counter_seconds: float) -> Judge:
    return Judge(original, device, seed=seed, precision=precision, counter_seconds=counter_seconds)


async def _answer(
    judge: Judge, method: Callable[..., Awaitable[Any]], *arguments: object
) -> tuple[Any, list[str], int, float]:
    return await method(judge, *arguments), judge.warnings, judge.parallelism, judge.confirm_seconds()


async def _confirm(judge: Judge, candidate: Subject, seconds: float | None, timed: bool) -> Confirmation:
    """The two machines' clocks have nothing in common."""
    return await judge.confirm(candidate, None if seconds is None else time.monotonic() + seconds, timed=timed)
