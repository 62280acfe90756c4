"""The macros that a program built a kernel with. It may build one file in several ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from modelblaster.engine.capture.finding import Found
from modelblaster.engine.capture.fitting import usable_flags
from modelblaster.engine.capture.format import Kernel, Workload
from modelblaster.engine.workload.flags import defines_of


@dataclass(frozen=True)
class Builds:
    found: Found
    flags: Sequence[str]  # those that the kernel was read with

    def difference(self, kernel: Kernel, workload: Workload) -> tuple[str, ...]:
        """The flags that turn the present build into that workload's. None if it is the same."""
        now, then = defines_of(self.flags), self._defines(kernel, workload)
        names = (name for name in self._names if then.get(name) != now.get(name))
        return tuple(f"-D{name}={then[name]}" if name in then else f"-U{name}" for name in names)

    @property
    def others(self) -> tuple[tuple[str, ...], ...]:
        """By time, most first."""
        differences = (self.difference(kernel, each) for kernel in self.found.kernels for each in kernel.workloads)
        return tuple(filter(None, dict.fromkeys(differences)))

    @cached_property
    def _names(self) -> list[str]:
        every = (self._defines(kernel, each) for kernel in self.found.kernels for each in kernel.workloads)
        return sorted({name for each in every for name in each})

    def _defines(self, kernel: Kernel, workload: Workload) -> dict[str, str]:
        in_front = (flag for each in kernel.definitions if each.file == self.found.file for flag in each.flags)
        macros = (flag for flag in (*workload.flags, *in_front) if flag.startswith(("-D", "-U")))
        return defines_of(usable_flags(macros, None, self.found.stored.folder))
