"""The options that a program built a file with. It may build one file in several ways."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.capture.finding import file_of, resolved
from modelblaster.engine.capture.fitting import usable_flags
from modelblaster.engine.capture.format import Kernel, Workload
from modelblaster.engine.capture.store import Stored, captures
from modelblaster.engine.workload.flags import defines_of

Flags = tuple[str, ...]


def captured_flags(path: Path, text: str, workspace: Path) -> Flags:
    """Of several builds, those of the one whose kernels took longest."""
    return usable_flags(next(iter(_builds(path, text)), ()), None, workspace)


def other_builds(path: Path | None, text: str, flags: Sequence[str]) -> tuple[Flags, ...]:
    """For each build that `flags` are not, the flags to add to make it."""
    return tuple(filter(None, dict.fromkeys(differences(_builds(path, text), flags))))


def differences(builds: Sequence[Flags], flags: Sequence[str]) -> list[Flags]:
    """What turns `flags` into each of the builds, as far as the macros of any of those go."""
    now, macros = defines_of(flags), [defines_of(_macros(each)) for each in builds]
    names = sorted({name for each in macros for name in each})
    return [
        tuple(
            f"-D{name}={then[name]}" if name in then else f"-U{name}"
            for name in names
            if then.get(name) != now.get(name)
        )
        for then in macros
    ]


def build_of(kernel: Kernel, workload: Workload, file: str | None) -> Flags:
    """With the macros that the program put in front of that file."""
    return *workload.flags, *(flag for each in kernel.definitions if each.file == file for flag in each.flags)


def _builds(path: Path | None, text: str) -> list[Flags]:
    """In the newest capture that knows the file; by time, most first."""
    file = resolved(path)
    for stored in captures():
        seconds: dict[Flags, float] = defaultdict(float)
        for kernel in (each for each in stored.capture.kernels if _is_from(stored, each, file, text)):
            for workload in kernel.workloads:
                seconds[build_of(kernel, workload, file)] += workload.seconds
        if seconds:
            return sorted(seconds, key=lambda each: -seconds[each])
    return []


def _is_from(stored: Stored, kernel: Kernel, file: str | None, text: str) -> bool:
    """The text may also be a copy of what the program gave its driver."""
    if any(file_of(stored, kernel, each) == file for each in kernel.definitions):
        return True
    with suppress(OSError):
        if kernel.bare_name in text and (source := stored.source(kernel)):
            return source.read_text(errors="replace").split() == text.split()
    return False


def _macros(flags: Iterable[str]) -> Flags:
    return usable_flags((each for each in flags if each.startswith(("-D", "-U"))), None, Path())
