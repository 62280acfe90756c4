"""A kernel together with the ways in which it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel, Unit


class Fill(StrEnum):
    ANY = "any"  # the user set no range, so the verifier may try any values
    INTS = "ints"
    UNIFORM = "uniform"
    ZEROS = "zeros"
    LOAD = "load"
    ASCENDING = "ascending"  # whole numbers in order, such as where each row of a sparse matrix starts

    @property
    def is_whole(self) -> bool:
        return self in (Fill.INTS, Fill.ASCENDING)


class Origin(StrEnum):
    ANNOTATION = "annotation"
    SITE = "site"
    GUESS = "guess"  # no variant may rely on it


@dataclass(frozen=True)
class Buffer:
    elements: Expr  # over the scalars, in units of the pointer's own type
    fill: Fill = Fill.ANY
    bounds: tuple[Expr, Expr] | None = None  # for INTS, ASCENDING and UNIFORM; the upper one is excluded
    file: Path | None = None  # for LOAD, inside the workspace
    origin: Origin = Origin.ANNOTATION
    is_allocation: bool = False  # the size is what the host allocates, which need not follow what the kernel reaches
    holds: Type | None = None  # what a `void *` or a `char *` is filled with and compared as. `elements` are its bytes

    @property
    def width(self) -> int:
        """How many of `elements` make one value."""
        return self.holds.stored_bytes if self.holds else 1


@dataclass(frozen=True)
class Spacing:
    """How a stride or an offset was seen to be used. It guides the choice of values, and no variant may rely on it."""

    least: Expr | None  # over the other scalars; it leaves no gap. None if the buffers' sizes do not follow it
    unit: int = 1  # what it is a multiple of, to keep elements aligned
    in_output: bool = False  # so a smaller one would make threads race
    growth: int | None = 1  # how many times as large it is if every float is made a double; None if that is not known


@dataclass(frozen=True)
class Recording:
    """The buffers of one real launch, whose scalars are the case's."""

    counts: Mapping[str, int]  # of elements
    files: Mapping[str, Path]  # the raw bytes that they held, where those were kept
    aliases: tuple[tuple[str, ...], ...] = ()
    unread: frozenset[str] = frozenset()  # those that the kernel indexes in ways that could not be followed
    nulls: frozenset[str] = frozenset()
    offset: tuple[Expr, ...] = ()  # OpenCL: where the global ids start, in every trial that keeps this launch
    seconds: float = 0.0  # of one launch; 0 if none was seen to end
    device: str = ""  # the name of the one that it ran on


@dataclass(frozen=True)
class Case:
    """One way to run a kernel. Sizes are expressions, so the verifier can try it with other scalars."""

    scalars: Mapping[str, float]  # every scalar parameter, and any other name that the annotation sets
    buffers: Mapping[str, Buffer]  # every pointer parameter
    launch: Launch
    launch_origin: Origin
    entry: str  # what the compiler calls it: "gemm", "stats::row_sum<float, false>"
    aliases: tuple[tuple[str, ...], ...] = ()  # groups of pointer parameters that share one buffer
    params: tuple[Name, ...] = ()  # as this instantiation of a template types them; empty for the kernel's own
    sites: tuple[int, ...] = ()  # which of the kernel's launch sites it stands for
    # What those sites pass for some scalars: a constant, or a function of the others. The launch may rely on it.
    passed: Mapping[str, Expr] = field(default_factory=dict)
    recording: Recording | None = None  # if it was captured
    weight: float = 1.0  # of its time in the sum over the cases: how often it is launched, beside the commonest
    spacings: Mapping[str, Spacing] = field(default_factory=dict)  # in the order in which they can be worked out

    @property
    def counts_bytes(self) -> bool:
        """Whether the kernel's addresses depend on how wide its elements are."""
        return any(each.holds for each in self.buffers.values()) or any(e.unit > 1 for e in self.spacings.values())


@dataclass(frozen=True)
class Subject:
    """All that is needed to compile and run one kernel: the user's, or a candidate to replace it."""

    unit: Unit
    kernel: Kernel
    cases: tuple[Case, ...]  # at least one; each @workload line with each distinct launch site
    requires: tuple[Expr, ...] = ()
    build_flags: tuple[str, ...] = ()  # already through the allow-list
    guesses: tuple[str, ...] = ()  # what was inferred, in words for the user
    workspace: Path | None = None  # what annotations may read from
    added: bool = False  # an edit put the kernel beside the user's, so nothing calls it yet
    captured: tuple[str, ...] = ()  # what was taken from a capture, or why nothing was, in words for the user
    other_builds: tuple[tuple[str, ...], ...] = ()  # flags to add for each other way that the program builds it
