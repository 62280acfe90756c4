"""One set of arguments on which two kernels are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modelblaster.engine.ir.records import Record
from modelblaster.targets.generator import Distribution
from modelblaster.targets.scalars import STORAGE

HOST_ELEMENTS = 1 << 19
RETURNED = "return"  # the buffer that takes a function's result; no parameter can have the name


@dataclass(frozen=True)
class Dump:
    """What a buffer held in a real launch."""

    file: Path  # of raw bytes
    seed: int | None  # with any other, the values are scaled a little, so that they are new. None forbids that.


@dataclass(frozen=True)
class Array:
    """One buffer, and what it holds before the launch."""

    params: tuple[str, ...]  # the original's parameters that point to it
    scalar: str
    count: int  # of scalars, so a float4 counts four times
    distribution: Distribution
    seed: int
    order: int = 0  # 1 sorts the values upwards, -1 downwards
    file: Path | None = None
    misaligned: bool = False
    preset: bytes | None = field(default=None, repr=False)  # the contents, in place of drawn ones
    dump: Dump | None = None
    record: Record | None = field(default=None, repr=False)  # if it is a buffer of structs
    leaf: int | None = None  # if those mix types: the one field of theirs that this array is

    @property
    def name(self) -> str:
        path = self.record.layout().leaves[self.leaf].path if self.record and self.leaf is not None else ""
        return self.params[-1] + path

    @property
    def records(self) -> int:
        return self.count // len(self._paths)

    def element(self, at: int) -> str:
        """As the kernel would name one of its scalars: `x[17]`, `bodies[4].mass`."""
        index, part = divmod(at, len(self._paths))
        return f"{self.params[-1]}[{index}]{self._paths[part]}"

    @property
    def _paths(self) -> list[str]:
        leaves = self.record.layout().leaves if self.record else ()
        own = leaves if self.leaf is None else [leaves[self.leaf]]
        paths = [leaf.path + f"[{at}]" * (leaf.length is not None) for leaf in own for at in range(leaf.length or 1)]
        return paths or [""]

    @property
    def is_drawn(self) -> bool:
        """Its distribution and its seed say all."""
        return (self.file, self.dump, self.preset) == (None, None, None) and not self.order

    @property
    def itemsize(self) -> int:
        return STORAGE[self.scalar].itemsize


@dataclass(frozen=True, eq=False)
class Trial:
    """Compared by identity: what is learnt about the original is cached under it."""

    case: int
    scalars: Mapping[str, float]
    arrays: tuple[Array, ...]
    remarks: tuple[str, ...] = ()  # what is unusual about it, in words
    tied: bool = False  # its values are exact, so a comparison that ties must fall the same way
    cancels: bool = False  # its values are there to show lost digits, so say nothing if the original loses its own
    on_thresholds: bool = False  # some inputs equal a constant, which is another number in double precision
    block: tuple[int, ...] | None = None  # in place of the launch's, if that is a guess or the driver's choice
    coverage: float = 1.0  # share of a guessed launch's threads to start
    assumption: str | None = None  # if set, a difference is listed as this and does not decide the verdict
    must_be_finite: bool = False  # a NaN or an infinity from the original means that it does not take these scalars
    optional: bool = False  # others of its kind remain, so it may be left out when time is short
    has_empty_size: bool = False  # if the original then does nothing, nobody launches it so
    is_captured: bool = False  # its sizes are those of a real launch
    nulls: frozenset[str] = frozenset()  # pointers that are passed as null

    @property
    def elements(self) -> int:
        """Structs with much padding count for the room that they take."""
        padded = (
            each.records * each.record.layout(True).size // 8 for each in self.arrays if each.record and not each.leaf
        )
        return max(sum(array.count for array in self.arrays), max(padded, default=0))

    @property
    def is_large(self) -> bool:
        """Its inputs are made on the device, and buffers are hashed there before any is fetched."""
        return self.elements > HOST_ELEMENTS

    def __str__(self) -> str:
        scalars = " ".join(f"{name}={_number(value)}" for name, value in self.scalars.items())
        return "with " + ", ".join(part for part in (scalars or "its one shape", *self.remarks))


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:g}"
