"""A recorded launch's arguments, read as a kernel's parameters type them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modelblaster.engine.capture.fitting import formals_of
from modelblaster.engine.capture.format import Argument, Call
from modelblaster.engine.capture.store import Stored
from modelblaster.engine.ir.expressions import Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.records import Leaf
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel
from modelblaster.targets.scalars import STORAGE, decode


class Spread(NamedTuple):
    """Of the values in a buffer."""

    least: float
    most: float
    is_whole: bool


@dataclass(frozen=True)
class Held:
    """The memory that one pointer was given."""

    of: Type
    argument: Argument
    file: Path | None

    @property
    def elements(self) -> int:
        return self.argument.size // self.of.stored_bytes

    @property
    def stored(self) -> int:
        """The elements whose contents were kept."""
        return self.file.stat().st_size // self.of.stored_bytes if self.file else 0

    @property
    def has_integers(self) -> bool:
        return any(each.type.is_integer for each in self._leaves)

    @property
    def _leaves(self) -> Sequence[Leaf]:
        if self.of.record and not self.of.bytes:
            return self.of.record.layout().leaves
        return [Leaf("", self.of.element, 0, self.of.lanes)]

    def spread(self, elements: int, limit: int) -> Spread | None:
        """Among the first `elements`. A value past `limit` is no index, but a mark such as "none" or stale memory."""
        count, size = min(elements, self.stored), self.of.stored_bytes
        if not (self.file and count):
            return None
        meant = [each for each in self._leaves if each.type.is_integer == self.has_integers]
        found = list(filter(None, (_spread(self.file, count, size, each, limit) for each in meant)))
        least, most, is_whole = zip(*found, strict=True) if found else ((), (), ())
        return Spread(min(least), max(most), all(is_whole)) if found else None


@dataclass(frozen=True)
class Arguments:
    stored: Stored
    call: Call
    kernel: Kernel
    params: Sequence[Name]  # as its instantiation types them
    is_exact: bool  # its buffers end where they were declared to, and not where a pool of memory does

    @cached_property
    def _pairs(self) -> list[tuple[Name, Argument]]:
        """With structs as their fields, and with the variables that the kernel uses."""
        given = self.call.arguments or ()
        pairs = []
        for at, (formal, argument) in enumerate(zip(formals_of(self.kernel, self.params), given, strict=False)):
            pointers = {each.inside[1]: each for each in given if each.inside and each.inside[0] == at}
            pairs += _fields(formal, argument, pointers or {0: argument})
        variables = {each.name: each for each in self.call.variables}
        for at, symbol in enumerate(self.kernel.symbols):
            if (variable := variables.get(symbol.name)) and (file := self.stored.contents(variable)):
                whole = Argument("buffer", variable.size, allocation=-1 - at, contents=variable.contents)
                is_value = not symbol.length
                pairs += _fields(symbol.variable, _value(file.read_bytes()) if is_value else whole, {})
        return pairs

    @cached_property
    def scalars(self) -> dict[str, float]:
        return {
            param.id: decode(of.scalar, np.frombuffer(bytes.fromhex(each.value), np.uint8))[0].item() + 0
            for param, each in self._pairs
            if not (of := param.type).depth and of.lanes == 1 and of.scalar in STORAGE and each.size == of.bytes
        }

    @cached_property
    def memory(self) -> dict[str, Held]:
        """Local memory too."""
        return {
            param.id: Held(param.type, each, self.stored.contents(self._first(each)))
            for param, each in self._pairs
            if param.type.depth and param.type.stored_bytes and each.kind == _kind_for(param)
        }

    @cached_property
    def buffers(self) -> dict[str, Held]:
        return {name: each for name, each in self.memory.items() if each.argument.kind == "buffer"}

    @property
    def nulls(self) -> frozenset[str]:
        pointers = ((param, each) for param, each in self._pairs if param.id in self.unseen)
        return frozenset(p.id for p, each in pointers if each.kind != "unknown" and not each.value.strip("0"))

    @property
    def unseen(self) -> list[str]:
        """The pointers that were null, or led to memory that is no buffer of the device's."""
        return [
            param.id
            for param in (*self.params, *self.kernel.globals)
            if param.type.depth and param.id not in self.memory
        ]

    @cached_property
    def aliases(self) -> tuple[tuple[str, ...], ...]:
        groups: dict[tuple[int, int], list[str]] = {}
        for name, each in self.buffers.items():
            groups.setdefault(each.argument.address, []).append(name)
        return tuple(tuple(group) for group in groups.values() if len(group) > 1)

    @property
    def launch(self) -> Launch:
        call = self.call
        used = (dim for sizes, least in ((call.size, 1), (call.offset, 0)) for dim, n in enumerate(sizes) if n > least)
        rank = max(used, default=0) + 1
        size, block = (tuple(map(as_expr, each[:rank])) for each in (call.size, call.block or ()))
        return Launch(size, block or None, in_blocks=False, shared=as_expr(call.shared) if call.shared else None)

    def room(self, name: str) -> int:
        """The elements up to the next argument in the same allocation, or to its end."""
        own = self.memory[name].argument
        others = (each.argument for each in self.buffers.values() if own.kind == "buffer")
        gaps = (each.offset - own.offset for each in others if each.allocation == own.allocation)
        return min([own.size, *(gap for gap in gaps if gap > 0)]) // self.memory[name].of.stored_bytes

    def _first(self, argument: Argument) -> Argument:
        """Of those at one address, only the first has the contents."""
        alike = (each for _, each in self._pairs if each.kind == argument.kind and each.address == argument.address)
        return next(alike)


def _kind_for(param: Name) -> str:
    return "local" if param.type.space == "local" else "buffer"


def _value(raw: bytes) -> Argument:
    return Argument("value", len(raw), raw.hex())


def _fields(variable: Name, argument: Argument, pointers: Mapping[int, Argument]) -> list[tuple[Name, Argument]]:
    if variable.type.depth or not variable.type.record:
        return [(variable, argument)]
    raw, fields = bytes.fromhex(argument.value), []
    for leaf in (element for each in variable.type.record.layout().leaves for element in each.elements()):
        own = pointers.get(leaf.offset) if leaf.type.depth else None
        fields.append((Name(variable.id + leaf.path, of=leaf.type), own or _value(raw[leaf.offset :][: leaf.width])))
    return fields


@lru_cache(maxsize=256)
def _spread(file: Path, count: int, stride: int, leaf: Leaf, limit: int) -> Spread | None:
    raw, scalar = np.memmap(file, np.uint8, "r"), leaf.type.scalar
    stored = np.ndarray((count, leaf.length or 1), STORAGE[scalar], raw, leaf.offset, (stride, leaf.width))
    values = decode(scalar, stored.reshape(-1))
    least, most = values.min().item(), values.max().item()
    if not -limit <= least <= most <= limit:
        if not (values := values[np.abs(values.astype(np.float32)) <= limit]).size:
            return None
        least, most = values.min().item(), values.max().item()
    sample = values[:: values.size // 4096 | 1]
    is_whole = values.dtype.kind != "f" or (most == math.floor(most) and bool((sample == np.floor(sample)).all()))
    return Spread(least, most, is_whole)
