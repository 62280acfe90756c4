"""What a search has in hand: the plan that it works on, how it came by it, and the best build that is confirmed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.model.loop.builds import Build, Lowered
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.verify.results import Comparison, Confirmation

UNCONFIRMED = "the model that had it was not confirmed to be faster"
UNTUNED = "there was no time to schedule its kernels"


@dataclass(frozen=True)
class Secured:
    """A folder that has passed the thorough check."""

    build: Build
    folder: Path
    confirmation: Confirmation
    comparison: Comparison | None = None  # None for the baseline itself
    kept: tuple[Decision, ...] = ()


@dataclass
class Standing:
    plans: list[Lowered] = field(default_factory=list)  # the first, and the plan after each change that was kept
    kept: list[tuple[Decision, ...]] = field(default_factory=list)  # what led to each
    refused: list[Decision] = field(default_factory=list)
    baseline: Build | None = None  # None is eager
    secured: Secured | None = None
    latest: Comparison | None = None  # of the working plan with the baseline
    setback: str = ""  # why the last plan to be given up was

    @property
    def working(self) -> Lowered:
        return self.plans[-1]

    def advance(self, plan: Lowered, decisions: Iterable[Decision] = ()) -> None:
        self.plans.append(plan)
        self.kept.append(tuple(decisions))

    def retreat(self, reason: str) -> None:
        self.plans.pop()
        self.refused += (replace(each, kept=False, reason=reason) for each in self.kept.pop())
        self.setback = reason

    def lineage(self) -> tuple[Decision, ...]:
        return tuple(each for link in self.kept for each in link)

    def decisions(self) -> tuple[Decision, ...]:
        """In order of time. Only what is in the confirmed model counts as kept."""
        kept = self.secured.kept if self.secured else ()
        lost = (replace(each, kept=False, reason=UNCONFIRMED) for each in self.lineage() if each not in kept)
        return tuple(sorted((*kept, *lost, *self.refused), key=lambda each: each.at))
