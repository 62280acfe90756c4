"""What the search for a faster model reports."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from modelblaster.engine.episode.results import Status
from modelblaster.engine.llm.endpoint import Usage
from modelblaster.engine.model.program import Implementation
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.results import Comparison
from modelblaster.kb.recall import Steps
from modelblaster.targets.device import Device

DEFAULT_BUDGET = 300.0  # seconds for a whole model


class Baseline(StrEnum):
    EAGER = "eager"
    PLAIN = "plain-lowering"


class Tuning(StrEnum):
    """How a kernel's text came about, and so what it was checked by."""

    DRAFT = "draft"  # as it was lowered
    FORECAST = "forecast"  # the schedule that experience expected most of, checked only as a part of the model
    EPISODE = "episode"  # confirmed by an episode of its own too, in this run or an earlier one


@dataclass(frozen=True)
class Version:
    """One text of a kernel's file."""

    text: str
    steps: Steps = field(default=(), compare=False)
    tuning: Tuning = field(default=Tuning.DRAFT, compare=False)
    assumptions: tuple[str, ...] = field(default=(), compare=False)

    @property
    def label(self) -> str:
        steps = (f"{name}({','.join(f'{key}={value}' for key, value in params)})" for name, params in self.steps)
        return " + ".join(steps) or "the draft"


@dataclass(frozen=True)
class Partition:
    """One step of the model that is written."""

    ops: tuple[str, ...]
    implementation: Implementation
    modules: tuple[str, ...] = ()
    kernel: str | None = None
    file: str | None = None  # the kernel's, from the folder
    seconds: float | None = None
    share: float | None = None  # of the sum over the steps
    tuning: Tuning | None = None
    techniques: tuple[str, ...] = ()
    had_episode: bool = False  # whether or not that found anything
    reason: str = ""  # why it is left to PyTorch, or why its episode found nothing
    is_setup: bool = False  # it runs only when the weights have changed


@dataclass(frozen=True)
class Decision:
    """A change to the model that was tried at some sites."""

    change: str
    version: int
    summary: str
    sites: tuple[str, ...]
    kept: bool
    speedup: float | None = None  # of the whole model, over what it was at the time
    reason: str = ""  # why it was refused
    is_collapse: bool = False  # it removes work by algebra, and is no measure of kernels
    actor: str = "builtin"
    at: float = 0.0  # seconds into the run
    expected: float | None = None  # the share of the time that it was to save
    is_opening: bool = False  # it was judged together with the others that the search starts with
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelResult:
    name: str
    status: Status
    device: Device | None = None
    baseline: Baseline = Baseline.PLAIN
    reason: str = ""  # unless improved: why, and what to do
    verified: bool = False  # it passed the full check. Not so a `ModelNew` that only runs the original's own code
    comparison: Comparison | None = None  # with the baseline
    baseline_seconds: float | None = None
    partitions: tuple[Partition, ...] = ()
    decisions: tuple[Decision, ...] = ()
    assumptions: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    folder: Path | None = None  # holds model_new.py; None if it failed
    precision: Precision = Precision.STRICT
    seconds: float = 0.0  # that the search took
    interrupted: bool = False
    usage: Usage | None = None  # if a language model is configured

    @property
    def speedup(self) -> float | None:
        if self.status is Status.IMPROVED and self.comparison:
            return self.comparison.speedup
        return 1.0 if self.status is Status.UNCHANGED else None

    @property
    def collapses(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.change for each in self.decisions if each.kept and each.is_collapse))
