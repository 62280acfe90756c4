"""Which capture speaks of a kernel. It reads only the captures' indices, so an editor may ask at each key."""

import shlex
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelblaster.engine.capture import format as recorded
from modelblaster.engine.capture.fitting import change, fingerprint
from modelblaster.engine.capture.store import Stored, captures
from modelblaster.engine.ir.unit import Kernel, Unit


@dataclass(frozen=True)
class Found:
    stored: Stored
    kernels: tuple[recorded.Kernel, ...]  # several for a template's instantiations; by time, most first
    objection: str | None  # why it is set aside
    file: str | None = None  # the kernel's, resolved

    @property
    def launches(self) -> int:
        return sum(each.launches for each in self.kernels)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.kernels)

    @property
    def share(self) -> float:
        return self.stored.capture.share(self.seconds)

    @property
    def program(self) -> str:
        return f"`{textwrap.shorten(shlex.join(self.stored.capture.command), 60, placeholder=' ...')}`"

    @property
    def summary(self) -> str:
        launches = f"{self.launches:,} launch{'es' * (self.launches != 1)}"
        share = percent(self.share) if self.seconds else "an unknown share"
        return f"{share} of kernel time in {self.program}, {launches}"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def captured_for(unit: Unit, kernel: Kernel) -> Found | None:
    """The newest that fits, one of this very file before one of the same text elsewhere; else one that is set aside."""
    matches = sorted(_matches(unit, kernel), key=lambda each: (each[0].objection is not None, not each[1]))
    return matches[0][0] if matches else None


def _matches(unit: Unit, kernel: Kernel) -> Iterator[tuple[Found, bool]]:
    name, file = kernel.qualified_name or kernel.name, resolved(unit.path)
    overloads = [each for each in unit.kernels if (each.qualified_name or each.name) == name and each is not kernel]
    for stored in captures():
        named = [each for each in stored.capture.kernels if each.language == unit.language and each.is_called(name)]
        pairs = [(each, one) for each in named for one in each.definitions if file_of(stored, each, one) == file]
        is_own = bool(pairs)
        if named and not is_own:
            text = fingerprint(unit, kernel)
            pairs = [(each, one) for each in named for one in each.definitions if one.fingerprint == text]
        if fitting := [each for each, one in pairs if not change(one, kernel)]:
            yield Found(stored, tuple(dict.fromkeys(fitting)), None, file), is_own
        elif orphans := [(each, one) for each, one in pairs if all(change(one, other) for other in overloads)]:
            yield Found(stored, (orphans[0][0],), change(orphans[0][1], kernel)), is_own


def file_of(stored: Stored, kernel: recorded.Kernel, definition: recorded.Definition) -> str:
    return definition.file or resolved(stored.source(kernel)) or "nowhere"


def resolved(path: Path | None) -> str | None:
    with suppress(OSError, RuntimeError, ValueError):
        return str(path.resolve()) if path else None
    return None
