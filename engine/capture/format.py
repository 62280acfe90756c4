"""What a capture holds. These classes are `capture.json`, field for field, and docs/capture.md describes them.

Every release reads every earlier one's captures. So a field is never renamed, dropped or given another meaning,
and a new one has a default. `FORMAT` rises only if an older release would misread what is written.
"""

import math
from collections.abc import Container
from dataclasses import dataclass, replace

FORMAT = 1


@dataclass(frozen=True)
class Argument:
    kind: str  # "value", "local", "buffer" or "unknown"
    size: int  # in bytes; for a buffer, from where it points to the end of its allocation
    value: str = ""  # a value's bytes, in hexadecimal
    allocation: int = 0  # for a buffer, the first argument that points into the same allocation
    offset: int = 0
    contents: str | None = None  # the file in `buffers` with what the launch found there, or with the front of that
    inside: tuple[int, int] | None = None  # for a pointer in a struct: which argument that is, and the byte of it

    @property
    def address(self) -> tuple[int, int]:
        return self.allocation, self.offset


@dataclass(frozen=True)
class Variable:
    """A CUDA `__constant__` or `__device__` variable in the kernel's module."""

    name: str
    size: int
    contents: str | None = None


@dataclass(frozen=True)
class Call:
    """One launch."""

    size: tuple[int, ...]  # in threads
    block: tuple[int, ...] | None = None  # None if the driver chose
    offset: tuple[int, ...] = ()
    shared: int = 0  # CUDA: bytes of dynamic shared memory
    arguments: tuple[Argument, ...] | None = None  # then the pointers inside them; None if they could not be seen
    variables: tuple[Variable, ...] = ()

    @property
    def blobs(self) -> set[str]:
        held: list[Argument | Variable] = [*(self.arguments or ()), *self.variables]
        return {each.contents for each in held if each.contents}

    def keeping(self, blobs: Container[str | None]) -> "Call":
        """Without any other contents."""
        arguments = self.arguments and tuple(
            e if e.contents in blobs else replace(e, contents=None) for e in self.arguments
        )
        return replace(self, arguments=arguments, variables=tuple(e for e in self.variables if e.contents in blobs))

    @property
    def threads(self) -> int:
        return math.prod(self.size)


@dataclass(frozen=True)
class Workload:
    """Launches that were merged."""

    launches: int
    seconds: float
    call: Call  # the one that stands for them
    others: tuple[Call, ...] = ()  # some whose scalars or sizes differ, without contents
    flags: tuple[str, ...] = ()  # the build options, a word each, with include folders made absolute


@dataclass(frozen=True)
class Definition:
    """A kernel's text, as it stood when the program ran."""

    file: str | None  # None for the text that the program gave its driver
    fingerprint: str
    parameters: tuple[tuple[str, str], ...]  # names and types
    flags: tuple[str, ...] = ()  # -D for each macro that the program put in front of this file


@dataclass(frozen=True)
class Kernel:
    name: str  # with its namespaces and template arguments
    language: str
    launches: int
    seconds: float
    workloads: tuple[Workload, ...]  # by time, most first
    device: str = ""
    source: str | None = None  # the file in `sources` with the text that the program built
    definitions: tuple[Definition, ...] = ()

    @property
    def qualified_name(self) -> str:
        return self.name.partition("<")[0]

    @property
    def bare_name(self) -> str:
        return self.qualified_name.rpartition("::")[2]

    def is_called(self, qualified_name: str) -> bool:
        """A kernel with C linkage is launched by its bare name."""
        return self.qualified_name in (qualified_name, qualified_name.rpartition("::")[2])

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(each.file for each in self.definitions if each.file))

    @property
    def has_contents(self) -> bool:
        return any(each.call.blobs for each in self.workloads)


@dataclass(frozen=True)
class Capture:
    format: int
    command: tuple[str, ...]
    folder: str
    recorded_at: str  # ISO 8601, in UTC
    status: int
    kernels: tuple[Kernel, ...]  # by time, most first
    warnings: tuple[str, ...] = ()

    def share(self, seconds: float) -> float:
        """Of the time in all kernels."""
        return seconds / (sum(each.seconds for each in self.kernels) or 1.0)
