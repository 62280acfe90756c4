"""What a target implements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets.device import Device
from modelblaster.targets.plan import Local, Machine, Program, Report, Source

Memory = TypeVar("Memory")
Compile: TypeAlias = Callable[[Source], Program]


@dataclass(frozen=True)
class Struct(Generic[Memory]):
    """Bytes, with the address of a buffer at some offsets."""

    raw: bytes
    pointers: Mapping[int, Memory]


@dataclass(frozen=True)
class Call(Generic[Memory]):
    """A launch, with its buffers looked up."""

    key: str
    entry: str
    arguments: Sequence[Memory | bytes | Local | Struct[Memory]]
    grid: Sequence[int]
    block: Sequence[int] | None
    shared: int = 0
    machine: Machine = Machine()  # noqa: RUF009 - frozen
    extents: Sequence[int] = ()
    symbols: Mapping[str, Memory | bytes | Struct[Memory]] = field(default_factory=dict)
    offset: Sequence[int] = ()


class Backend(Protocol[Memory]):
    """Offsets count from the address that a kernel is given, so the first guard band has negative ones."""

    device: Device
    sanitized: bool

    def compile(self, source: Source) -> Program: ...

    def load(self, key: str, program: Program) -> Mapping[str, Report]: ...

    def unload(self, key: str) -> None: ...

    def allocate(self, size: int, guard: int, offset: int) -> Memory: ...

    def free(self, memory: Memory) -> None: ...

    def image(self, memory: Memory, scalar: str, lanes: int) -> Memory:
        """The same memory, to be given to a kernel as an image. Raises `LaunchError` if that cannot be."""

    def read(self, memory: Memory, start: int, out: NDArray[np.uint8]) -> None: ...

    def write(self, memory: Memory, start: int, data: NDArray[np.uint8]) -> None: ...

    def copy(self, target: Memory, source: Memory, size: int) -> None: ...

    def run(self, calls: Sequence[Call[Memory]]) -> float:
        """Waits for the calls, and gives the device's seconds from the first one's start to the last one's end."""


@runtime_checkable
class Modelled(Protocol[Memory]):
    """A back end whose device is a model."""

    def estimate(self, call: Call[Memory]) -> tuple[int, dict[str, float]]:
        """Makes the call, and gives the cycles that it would take."""
