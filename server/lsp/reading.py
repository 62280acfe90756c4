"""What has been read of one kernel, and where that lies in the buffer."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from modelblaster.engine.errors import InputError
from modelblaster.engine.hints.rule import Hint
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.excerpts import Piece, joined
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.flags import defines_of
from modelblaster.server.lsp.annotations import Fault
from modelblaster.server.lsp.footprint import footprint, name_of
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

T = TypeVar("T")

Key = tuple[int, tuple[Piece, ...]]  # which piece holds the kernels, and the pieces


@dataclass(frozen=True)
class Setup:
    """All besides its text that bears on how a file is read."""

    path: Path
    workspace: Path | None
    language: Language
    kind: DeviceKind
    flags: tuple[str, ...]

    def read(self, text: str) -> Unit:
        return with_dormant(read_unit(text, self.language, self.path, defines_of(self.flags), self.flags), self.flags)


@dataclass(frozen=True)
class Surroundings:
    setup: Setup
    builds: str  # the file's `@build` lines, each of which holds for all of it
    headers: tuple[str, ...]


@dataclass(eq=False)
class Reading:
    """One kernel, in a unit that has only what it needs and the kernels read with it. Spans are in that unit."""

    unit: Unit
    kernel: Kernel
    hints: list[Hint]
    faults: list[Fault]
    grounds: Hashable  # on which its annotations look sound; None if they do not
    pieces: tuple[Piece, ...]
    starts: tuple[int, ...]  # of those pieces
    is_alone: bool
    surroundings: Surroundings
    current: tuple[Piece, ...]  # the same pieces, but for host code and constants that have changed since
    _memo: dict[object, Any] = field(default_factory=dict)

    def remembered(self, work: Callable[..., T], *args: object) -> T:
        """What `work` makes of this reading and the arguments, worked out once."""
        if (work, args) not in self._memo:
            self._memo[work, args] = work(self, *args)
        return cast(T, self._memo[work, args])

    def alone(self) -> Unit:
        """A unit of its own, so that it does not matter which kernels were read with it. Raises `InputError`."""
        around = self.surroundings
        return self.unit if self.is_alone else around.setup.read(joined(self.current)[0] + around.builds)

    @cached_property
    def footprint(self) -> str | None:
        around = self.surroundings
        try:
            unit = self.alone()
        except InputError:  # a header has changed since
            return None
        return footprint(unit, name_of(self.kernel), (*around.setup.flags, around.builds, *around.headers))


@dataclass(frozen=True, eq=False)
class Found:
    """A reading, at its place in one version of the buffer. Spans are in the buffer."""

    reading: Reading
    starts: Sequence[int]
    shift: int  # of the kernel's own piece

    @cached_property
    def name(self) -> str:
        return name_of(self.reading.kernel)

    @property
    def span(self) -> Span:
        return self._shifted(self.reading.kernel.span)

    @property
    def name_span(self) -> Span:
        return self._shifted(self.reading.kernel.name_span)

    @property
    def body_span(self) -> Span:
        return self._shifted(self.reading.kernel.body_span)

    @property
    def extent(self) -> Span:
        """With the comments above it."""
        top = self.place(Span(self.reading.kernel.header.start, self.reading.kernel.header.start))
        return Span(min(self.span.start, top.start if top else self.span.start), self.span.end)

    def place(self, span: Span) -> Span | None:
        """Where a span of the reading's unit is in the buffer. None if it is not in one of the kernel's pieces."""
        at = bisect_right(self.reading.starts, span.start) - 1
        piece = self.reading.pieces[at]
        if at < 0 or piece is not self.reading.current[at] or span.end > self.reading.starts[at] + len(piece.text):
            return None
        shift = self.starts[at] - self.reading.starts[at]
        return Span(span.start + shift, span.end + shift)

    def _shifted(self, span: Span) -> Span:
        return Span(span.start + self.shift, span.end + self.shift)
