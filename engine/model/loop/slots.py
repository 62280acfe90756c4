"""All that is known of one draft kernel: its versions, and what each took where the model launches it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from modelblaster.engine.model.loop.results import Tuning, Version
from modelblaster.engine.model.program import Kernel, Launch
from modelblaster.kb.recall import Steps

MARGIN = 1.03  # by which a forecast must beat the draft, or a version that an episode has confirmed

Sizes = tuple[tuple[str, int], ...]


def code_of(kernel: Kernel) -> str:
    """What stays the same under another name and for other sizes."""
    return re.sub(rf"//.*|\b{kernel.name}(?=\s*\()", "", kernel.text)


@dataclass(eq=False)
class Slot:
    kernel: Kernel  # as it was lowered
    draft: Version  # the same, but that its workload may be cut
    best: Version
    waiting: list[Version] = field(default_factory=list)  # to be timed
    times: dict[Version, dict[Sizes, float]] = field(default_factory=dict)  # the least seen: noise only ever adds
    failed: dict[Version, str] = field(default_factory=dict)
    draft_seconds: float = 0.0  # an optimistic estimate, for its heaviest launch; 0 until it is scouted
    heats: int = 0  # in which it had a new version
    fruitless: int = 0  # of those, since the last that gained
    is_exhausted: bool = False
    episodes: int = 0  # in this run
    failures: int = 0  # episodes that found nothing, in earlier runs too
    reason: str = ""  # why the last of them did not

    @property
    def had_episode(self) -> bool:
        return bool(self.failures) or any(each.tuning is Tuning.EPISODE for each in self.times)

    @property
    def tries(self) -> int:
        return len({*self.times, *self.failed} - {self.draft})

    def seconds(self, launches: Sequence[Launch], version: Version | None = None) -> float | None:
        """Of the best version, if no other is named."""
        times = self.times.get(version or self.best, {})
        return sum(times[each.sizes] for each in launches) if all(each.sizes in times for each in launches) else None

    def note(self, version: Version, sizes: Sizes, seconds: float) -> None:
        times = self.times.setdefault(version, {})
        times[sizes] = min(seconds, times.get(sizes, seconds))

    def offer(self, version: Version) -> None:
        """An episode's word on a text that was timed before takes the place of the forecast's."""
        if version in self.times:
            self.times[version] = self.times.pop(version)
            self.best = version if version == self.best else self.best
        elif version not in self.failed:
            self.waiting.insert(0, version)

    def give_up(self) -> None:
        self.is_exhausted, self.waiting = True, []

    def latest(self, version: Version) -> Version:
        """With what an episode has since found out about the same text."""
        return next((each for each in self.times if each == version), version)

    def choose(self, launches: Sequence[Launch]) -> None:
        timed = {each: seconds for each in self.times if (seconds := self.seconds(launches, each)) is not None}
        if timed:
            self.best = min(timed, key=lambda each: timed[each] * (MARGIN if each.tuning is Tuning.FORECAST else 1))

    def ban(self, version: Version, reason: str, launches: Sequence[Launch]) -> None:
        self.failed[version] = reason
        self.times.pop(version, None)
        self.best = self.draft if self.best == version else self.best
        self.choose(launches)

    def speedups(self, launches: Sequence[Launch]) -> dict[Steps, float]:
        """Over the draft, or over a guess at it if it has not been worth timing."""
        timed = {each.steps: seconds for each in self.times if (seconds := self.seconds(launches, each))}
        draft = timed.get(()) or max(2 * self.draft_seconds, 1.5 * max(timed.values(), default=0.0))
        return {each.steps: 0.0 for each in self.failed} | {
            steps: draft / each for steps, each in timed.items() if steps
        }
