"""Every design that an episode has made, and which of them leads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median, median_high

from modelblaster.engine.episode.actor import Steps
from modelblaster.engine.episode.metrics import Metrics
from modelblaster.engine.hints.check import count_slips
from modelblaster.engine.llm.proposal import Proposal
from modelblaster.engine.rewrite.design import Step, Variant

MARGIN = 1.03  # what a step must earn
MOST_NOISE = 1.5


@dataclass(frozen=True)
class Authorship:
    """How a language model's design came about."""

    base: Design  # the one that the model went on from
    role: str  # "actor", "fixer", or "recall" for a reply that the knowledge base kept
    model: str
    proposal: Proposal | None = None  # None if no code came


@dataclass(eq=False)
class Design:
    """Local steps, at most one schedule, and finishing steps. The original is the design with none."""

    number: int
    steps: Steps
    variant: Variant | None  # None if the actor broke down
    move: Step | None = None  # the step that it was made to try
    schedule: str | None = None
    samples: list[float] = field(default_factory=list)  # speed-ups over the original
    metrics: Metrics = field(default_factory=Metrics)
    failure: str | None = None
    reason: str = ""
    log: str = ""  # the compiler's, if it did not build
    authorship: Authorship | None = None  # None for a rule's

    @property
    def is_timed(self) -> bool:
        return bool(self.samples) and self.failure is None

    @property
    def speedup(self) -> float:
        return median_high(self.samples) if self.is_timed else 0.0  # a disturbed run is slow, never fast

    @property
    def techniques(self) -> frozenset[str]:
        return frozenset(step.technique for step in self.steps)

    @property
    def proposal(self) -> Proposal | None:
        return self.authorship.proposal if self.authorship else None

    @property
    def text(self) -> str:
        return self.variant.subject.unit.text if self.variant else ""

    @property
    def texts(self) -> tuple[str, ...]:
        """With those of the other files that launch it."""
        return self.variant.subject.unit.texts if self.variant else ()

    @property
    def lines(self) -> int:
        return self.text.count("\n")

    @cached_property
    def slips(self) -> int:
        return count_slips(self.variant.subject.unit, self.variant.subject.kernel) if self.variant else 0

    def is_simpler_than(self, other: Design) -> bool:
        """A step that removes a hint need earn nothing, or the user would be offered a kernel with a warning on it."""
        return self.techniques < other.techniques and (not self.steps or self.slips <= other.slips)

    def without(self, technique: str | None) -> Steps:
        return tuple(step for step in self.steps if step.technique != technique)


class Tree:
    def __init__(self, original: Variant, metrics: Metrics) -> None:
        self.root = Design(0, (), original, samples=[1.0], metrics=metrics)
        self.designs = [self.root]  # the rules', which the planner can vary and combine
        self.drafts: list[Design] = []  # a language model's, which are only text
        self._texts = {self.root.texts}

    def add(self, steps: Steps, move: Step, schedule: str | None, variant: Variant | None) -> Design | None:
        """The new design, or None if other steps have given the same text."""
        design = Design(len(self.designs) + len(self.drafts), steps, variant, move, schedule)
        if variant and design.texts in self._texts:
            return None
        self._texts.add(design.texts)
        self.designs.append(design)
        return design

    def add_draft(self, move: Step, variant: Variant | None, authorship: Authorship) -> Design:
        number, steps = len(self.designs) + len(self.drafts), (*authorship.base.steps, move)
        self.drafts.append(Design(number, steps, variant, move, authorship=authorship))
        return self.drafts[-1]

    def line(self, schedule: str | None) -> list[Design]:
        """The designs that share a schedule, or have none."""
        return [design for design in self.designs if design.schedule == schedule]

    def parent(self, design: Design) -> Design:
        """The timed design that comes nearest to being this one without its move."""
        if design.authorship:
            return design.authorship.base
        rest = set(design.steps) - {design.move}
        parts = (each for each in self.designs if each.is_timed and rest.issuperset(each.steps))
        return max(parts, key=lambda each: (len(each.steps), each.speedup))

    @property
    def noise(self) -> float:
        """The usual ratio between two timings of one design; 1 until some have been timed twice."""
        repeats = [sorted(design.samples) for design in self.designs if len(design.samples) > 1]
        return min(median([each[-1] / each[-2] for each in repeats] or [1.0]), MOST_NOISE)

    @property
    def leader(self) -> Design:
        """On a noisy machine a step must earn its margin and the noise as well."""
        best = preferred(self.designs) or self.root
        bar = best.speedup / (MARGIN * self.noise)
        return preferred(each for each in self.simpler(best) if each.speedup >= bar) or best

    @property
    def best(self) -> Design:
        """The leader, or a draft that clearly beats it."""
        leader = self.leader
        ahead = (each for each in self.drafts if each.speedup > leader.speedup * MARGIN)
        return max(ahead, key=lambda each: each.speedup, default=leader)

    def simpler(self, design: Design) -> list[Design]:
        """The timed designs that have its schedule, and only some of its other techniques."""
        line = self.line(design.schedule)
        return [each for each in line if each.is_timed and each.steps and each.is_simpler_than(design)]


def preferred(designs: Iterable[Design]) -> Design | None:
    """The shortest of those within the margin of the fastest, and none that carries a step it can do without."""
    timed = [design for design in designs if design.is_timed]
    fastest = max((design.speedup for design in timed), default=0.0)
    close = [design for design in timed if design.speedup * MARGIN >= fastest]
    lean = [design for design in close if not any(other.is_simpler_than(design) for other in close)]
    return min(lean, key=lambda each: (bool(each.steps), each.slips, each.lines, -each.speedup), default=None)
