"""Structs, and where their numbers lie in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.types import DOUBLE, Scalar, Type

POINTER_BYTES = 8


class Field(NamedTuple):
    name: str
    type: Type  # a number, a pointer or a struct
    length: int | None = None  # of an array's elements


class Leaf(NamedTuple):
    """A number, a pointer or an array of either, however deep in a struct."""

    path: str  # ".pos.x"
    type: Type
    offset: int
    length: int | None = None

    @property
    def width(self) -> int:
        """The bytes of one of its elements."""
        return POINTER_BYTES if self.type.depth else self.type.bytes

    def elements(self) -> Iterator[Leaf]:
        if self.length is None:
            yield self
        for at in range(self.length or 0):
            yield Leaf(f"{self.path}.{at}", self.type, self.offset + at * self.width)


class Layout(NamedTuple):
    size: int
    align: int
    leaves: tuple[Leaf, ...]

    @property
    def scalar(self) -> Scalar | None:
        """That of all its numbers, if they are of one type and lie side by side."""
        first = self.leaves[0]
        is_dense = sum(each.width * (each.length or 1) for each in self.leaves) == self.size
        alike = all((each.type.scalar, each.type.depth) == (first.type.scalar, 0) for each in self.leaves)
        return first.type.scalar if is_dense and alike else None


@dataclass(frozen=True)
class Record:
    fields: tuple[Field, ...]
    align: int = 1  # as an attribute asks
    is_packed: bool = False
    is_plain: bool = True  # it has no method, so braces set its fields in order
    vector_align: int = 0  # a vector is aligned to its size, up to this

    def layout(self, wide: bool = False) -> Layout:
        """If `wide`, with a double for each float."""
        return self._layouts[wide]

    @cached_property
    def _layouts(self) -> tuple[Layout, Layout]:
        return _layout(self, False), _layout(self, True)


def _layout(record: Record, wide: bool) -> Layout:
    leaves: list[Leaf] = []
    size, align = 0, record.align
    for name, of, count in record.fields:
        if of.record and not of.depth:
            inner = of.record.layout(wide)
        else:
            leaf = Leaf("", DOUBLE if wide and of.scalar is Scalar.F32 and not of.depth else of, 0, count)
            inner, count = Layout(leaf.width * (count or 1), leaf.width, (leaf,)), None
        own = 1 if record.is_packed else inner.align
        size, align = _rounded(size, own), max(align, own)
        for path in [f".{name}"] if count is None else [f".{name}.{at}" for at in range(count)]:
            leaves += [each._replace(path=path + each.path, offset=size + each.offset) for each in inner.leaves]
            size += inner.size
    if record.vector_align:
        align = min(1 << (size - 1).bit_length(), record.vector_align)
    return Layout(_rounded(size, align), align, tuple(leaves))


def _rounded(size: int, align: int) -> int:
    return -(-size // align) * align


def as_record(of: Type, vector_align: int) -> Type:
    """A vector as the struct of its lanes. Any other type stays as it is."""
    if of.depth or of.lanes == 1:
        return of
    names = "xyzw"[: of.lanes] if of.lanes <= 4 else [f"s{lane:x}" for lane in range(of.lanes)]
    return replace(of, record=Record(tuple(Field(name, of.element) for name in names), vector_align=vector_align))


def flattened(variable: Name) -> tuple[Name, ...]:
    """A struct or a vector as its numbers and pointers, with names such as `p.rows`. Anything else is itself."""
    if variable.type.depth or not variable.type.record:
        return (variable,)
    leaves = (each for leaf in variable.type.record.layout().leaves for each in leaf.elements())
    return tuple(Name(variable.id + each.path, of=each.type) for each in leaves)


def fills(of: Type, values: Sequence[Expr]) -> bool:
    """Whether braces round these give each field of a struct of numbers its value, in order."""
    fields = of.record.fields if of.record and of.record.is_plain and not of.depth and of.spelling != "dim3" else ()
    are_numbers = all(each.type.bytes and not (each.length or each.type.depth or each.type.record) for each in fields)
    return are_numbers and len(fields) == len(values) > 0
