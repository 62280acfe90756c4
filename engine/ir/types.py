"""C types, reduced to what analysis needs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelblaster.engine.ir.records import Record


class Scalar(StrEnum):
    UNKNOWN = "unknown"  # a struct, an image, an unbound template parameter
    VOID = "void"
    BOOL = "bool"
    I8 = "i8"
    U8 = "u8"
    I16 = "i16"
    U16 = "u16"
    I32 = "i32"
    U32 = "u32"
    I64 = "i64"
    U64 = "u64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"


class Space(StrEnum):
    PRIVATE = "private"
    LOCAL = "local"  # CUDA's shared memory
    GLOBAL = "global"
    CONSTANT = "constant"


_RANK = list(Scalar)
_BYTES = {each: int("".join(filter(str.isdigit, each)) or 0) // 8 for each in Scalar} | {Scalar.BOOL: 1}
_FLOATS = (Scalar.F16, Scalar.BF16, Scalar.F32, Scalar.F64)


@dataclass(frozen=True)
class Type:
    """A value, or with `depth` a pointer to or an array of values. Qualifiers describe the values."""

    scalar: Scalar
    lanes: int = 1
    depth: int = 0  # subscripts needed to reach a value
    space: Space = Space.PRIVATE
    const: bool = field(default=False, compare=False)
    volatile: bool = False
    restrict: bool = field(default=False, compare=False)
    spelling: str | None = field(default=None, compare=False)  # of the bare value: "real", "T", "unsigned int"
    # OpenCL's storage-only half, reached by `vload_half` and `vstore_half`: the pointer is F16, its elements F32.
    as_float: bool = False
    # A RISC-V vector, whose length only the hardware knows. A mask has the LMUL of as many bytes.
    lmul: Fraction | None = field(default=None, repr=False)
    fields: int = field(default=1, repr=False)  # of a tuple of such vectors
    record: Record | None = field(default=None, compare=False, repr=False)  # of a struct whose layout is known
    enumerators: tuple[tuple[str, int], ...] = field(default=(), compare=False, repr=False)  # if it is an enum

    @property
    def is_scalable(self) -> bool:
        return self.lmul is not None and not self.depth

    @property
    def is_mask(self) -> bool:
        return self.is_scalable and self.scalar is Scalar.BOOL

    @property
    def element(self) -> Type:
        return Type(self.scalar)

    @property
    def ratio(self) -> int:
        """SEW / LMUL: a scalable vector holds VLEN / ratio elements."""
        return int(8 * self.element.bytes / (self.lmul or 1))

    @property
    def registers(self) -> int:
        """How many of the 32 vector registers a scalable value takes."""
        return 0 if self.lmul is None else 1 if self.is_mask else max(int(self.lmul), 1) * self.fields

    @property
    def is_float(self) -> bool:
        return not self.depth and self.scalar in _FLOATS and self.lmul is None

    @property
    def is_integer(self) -> bool:
        return not self.depth and self.scalar[0] in "iu" and self.scalar is not Scalar.UNKNOWN and self.lmul is None

    @property
    def is_unsigned(self) -> bool:
        return self.is_integer and self.scalar[0] == "u"

    @property
    def bytes(self) -> int:
        """The size of one value (not of a pointer to it), or 0 if that is unknown."""
        return 0 if self.lmul else _BYTES[self.scalar] * (4 if self.lanes == 3 else self.lanes)

    @property
    def stored_bytes(self) -> int:
        """The room that one takes in a buffer, a struct included."""
        return 2 if self.as_float else self.bytes or (self.record.layout().size if self.record else 0)

    @property
    def value(self) -> Type:
        """The type of a variable that can hold one of the values."""
        if self.as_float:
            return Type(Scalar.F32)
        return Type(
            self.scalar,
            self.lanes,
            spelling=self.spelling,
            lmul=self.lmul,
            fields=self.fields,
            record=self.record,
            enumerators=self.enumerators,
        )

    def vector(self, lanes: int) -> Type:
        return self.value if lanes == self.lanes else Type(self.value.scalar, lanes)

    def addressed(self) -> Type:
        return replace(self, depth=self.depth + 1, scalar=Scalar.F16 if self.as_float else self.scalar)

    def subscripted(self) -> Type:
        if self.as_float and self.depth == 1:
            return replace(self, scalar=Scalar.F32, depth=0, restrict=False, spelling=None)
        return replace(self, depth=max(self.depth - 1, 0), restrict=False)


UNKNOWN = Type(Scalar.UNKNOWN)
VOID = Type(Scalar.VOID)
BOOL = Type(Scalar.BOOL)
INT = Type(Scalar.I32)
UINT = Type(Scalar.U32)
LONG = Type(Scalar.I64)
SIZE = Type(Scalar.U64, spelling="size_t")
FLOAT = Type(Scalar.F32)
DOUBLE = Type(Scalar.F64)


def common_type(left: Type, right: Type) -> Type:
    """C's usual arithmetic conversions, with pointer arithmetic and OpenCL's scalar-to-vector widening."""
    if left.depth or right.depth:
        return LONG if left.depth and right.depth else left if left.depth else right
    if Scalar.UNKNOWN in (left.scalar, right.scalar):
        return UNKNOWN
    if left.lmul or right.lmul:
        return (left if left.lmul else right).value
    if left.lanes != right.lanes:
        return max(left, right, key=lambda each: each.lanes).value
    wider = max(left, right, key=lambda each: _RANK.index(each.scalar))
    promoted = wider.lanes == 1 and _RANK.index(wider.scalar) < _RANK.index(Scalar.I32)
    return INT if promoted else wider.element if wider.enumerators else wider.value


def range_of(of: Type) -> range:
    if of.scalar is Scalar.BOOL:
        return range(2)
    count = 1 << 8 * of.bytes
    return range(count) if of.is_unsigned else range(-count // 2, count // 2)
