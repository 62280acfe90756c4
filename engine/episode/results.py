"""What an episode is asked, and what it reports."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from modelblaster.engine.llm.endpoint import Endpoint, Usage
from modelblaster.engine.llm.proposal import Proposal
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.results import Comparison
from modelblaster.targets.device import Roofline


@dataclass(frozen=True)
class Options:
    budget: float = 60.0  # seconds for one kernel, confirmation included
    max_evals: int | None = None
    seed: int | None = None  # None draws a fresh one
    precision: Precision = Precision.STRICT
    technique: str | None = None  # the only one to try, by its rule
    llm: Endpoint | None = None


class Status(StrEnum):
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    NEEDS_INPUT = "needs-input"
    FAILED = "failed"


@dataclass(frozen=True)
class Attempt:
    """One evaluation."""

    technique: str
    actor: str
    state: str
    outcome: str  # "faster" or "slower" than the best so far, a `Failure`, or why a model's reply was of no use
    speedup: float | None  # over the original
    params: tuple[tuple[str, int], ...] = ()
    reason: str = ""
    at: float = 0.0  # seconds into the episode
    steps: tuple[str, ...] = ()  # every technique in the design, in the order applied
    design: int = 0  # its number in the tree of designs, where the original is 0
    parent: int = 0
    role: str | None = None  # of a language model: "actor", "fixer" or "recall"
    model: str | None = None


@dataclass(frozen=True)
class Progress:
    kernel: str
    message: str
    fraction: float
    best: float | None = None  # the best speed-up so far, not yet confirmed
    verified: float | None = None  # the speed-up that is confirmed, and will be offered if nothing beats it
    estimated: bool = False  # both come from a model of the core


@dataclass(frozen=True)
class Limit:
    """How close a kernel comes to the device's measured limit. The work it needs is estimated from its source."""

    resource: str  # "memory bandwidth" or "arithmetic rate"
    before: float  # shares of that limit
    after: float | None = None


@dataclass(frozen=True)
class Profile:
    """The original, against the device. The work that it needs is estimated from its source."""

    state: str
    roofline: Roofline
    bytes: float
    operations: float


@dataclass(frozen=True)
class OtherFile:
    """A file that launches the kernel or includes it. The edit is right only if this one is edited too."""

    path: Path
    before: str
    after: str


@dataclass(frozen=True)
class Result:
    kernel: str
    status: Status
    reason: str = ""  # unless improved: why, and what to do
    text: str | None = None  # if improved: the whole file, edited
    entry: str = ""  # the kernel to call in that file
    launch: str | None = None  # OpenCL: the @launch text that `entry` needs, if not the original's
    seconds: float | None = None  # the original's time
    comparison: Comparison | None = None
    limit: Limit | None = None
    changes: tuple[str, ...] = ()  # what changed and why, a sentence for each step
    assumptions: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()
    history: tuple[Attempt, ...] = ()
    warnings: tuple[str, ...] = ()  # trouble that did not stop the episode, such as a knowledge base that is full
    steps: tuple[tuple[str, tuple[tuple[str, int], ...]], ...] = ()  # the design: techniques and their parameters
    first_gain_at: float | None = None  # seconds into the episode at which a faster variant was first confirmed
    declined: tuple[tuple[str, str], ...] = ()  # each technique that never applied, and why
    profile: Profile | None = None
    design: int = 0  # the number of the one that is offered
    estimated: bool = False  # its times come from a model of the core, and stand for cycles
    usage: Usage | None = None  # if a language model is configured
    others: tuple[OtherFile, ...] = ()  # if improved: all that the verdict rests on, changed or not
    proposal: Proposal | None = None  # if a model wrote what is offered; `steps` alone cannot make it again
    captured: tuple[str, ...] = ()  # what was taken from a capture, or why nothing was
    lines_to_add: tuple[str, ...] = ()  # if it needs input: annotations for above the kernel, with blanks to fill in
