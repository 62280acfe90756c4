"""What a worker is asked to run, as plain values."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TypeAlias

Report: TypeAlias = Mapping[
    str, float
]  # of registers, local_bytes (shared memory), spill_bytes, private_bytes, max_block


@dataclass(frozen=True)
class Source:
    """Device code alone. CUDA entries may be qualified or instantiated: "stats::row_sum<float, false>".

    A CUDA variable that a launch sets is an entry too: "&weights".

    RVV entries carry their parameters, as `rvv.thunks.entry` writes them.
    """

    text: str
    entries: tuple[str, ...]
    flags: tuple[str, ...] = ()  # -I is passed over
    headers: tuple[tuple[str, str], ...] = ()  # (name as included, text); a worker cannot see the user's files

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps([self.text, self.entries, self.flags, self.headers]).encode()).hexdigest()


@dataclass(frozen=True)
class Program:
    """Code that any worker of one device can load. Without a binary, the worker compiles it on loading."""

    source: Source
    binary: bytes = field(default=b"", repr=False)
    symbols: Mapping[str, str] = field(default_factory=dict)  # the binary's name for each entry
    reports: Mapping[str, Report] = field(default_factory=dict)  # by entry


@dataclass(frozen=True)
class Buffer:
    """Device memory in one worker. It ends with that worker."""

    id: int
    size: int  # bytes, without the guard bands
    guard: int  # bytes on either side


@dataclass(frozen=True)
class Value:
    """An argument passed by value, as its little-endian bytes. `scalars.value` makes one from a number."""

    raw: bytes


@dataclass(frozen=True)
class Local:
    """An OpenCL `__local` pointer argument."""

    size: int  # bytes


@dataclass(frozen=True)
class Image:
    """A read-only OpenCL `image1d_buffer_t` over a buffer's memory."""

    buffer: Buffer
    scalar: str
    lanes: int  # elements in a texel: 1 or 4


@dataclass(frozen=True)
class Packed:
    """A CUDA struct that is passed by value and holds pointers."""

    raw: bytes
    pointers: tuple[tuple[int, Buffer], ...]  # each with its offset in `raw`


Argument: TypeAlias = Buffer | Value | Local | Image | Packed


class Fence(IntEnum):
    """The side of each buffer at which unmapped memory begins, so that a stray read faults too."""

    NONE = 0
    AFTER = 1
    BEFORE = 2


@dataclass(frozen=True)
class Machine:
    """What an RVV function runs on. The default is the device itself."""

    vlen: int = 0  # bits, under the emulator
    ones: bool = False  # agnostic lanes are overwritten with ones, where most cores leave them alone
    fence: Fence = Fence.NONE
    splits: bool = False  # `vsetvl` shares what remains evenly between the last two strips, where most cores fill one


@dataclass(frozen=True)
class Launch:
    program: Program
    entry: str
    arguments: tuple[Argument, ...]  # one buffer may appear several times
    grid: tuple[int, ...]  # CUDA: blocks. OpenCL: the global size, in work-items
    block: tuple[int, ...] | None = None  # None lets an OpenCL driver choose
    shared: int = 0  # CUDA: bytes of dynamic shared memory
    machine: Machine = Machine()
    extents: tuple[int, ...] = ()  # for a fence: the bytes that each argument may reach, or 0 for all of its buffer
    # CUDA variables to set first, by their entries. One that is given a buffer takes its contents, and gives them back.
    symbols: tuple[tuple[str, Argument], ...] = ()
    offset: tuple[int, ...] = ()  # OpenCL: where the global ids start


@dataclass(frozen=True)
class Estimate:
    """One call on a modelled core."""

    cycles: int
    mix: Mapping[str, float]  # the instructions that it executed, as `rvv.mix` counts them


Plan: TypeAlias = Sequence[Launch]
