"""Loads and stores for a whole vector of lanes, by how the lanes lie in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Index, Select, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Evaluate, Stmt
from modelblaster.engine.ir.types import VOID, Type
from modelblaster.engine.rewrite.cpu.library import LANE_NAMES, Library
from modelblaster.engine.rewrite.cpu.shuffles import (
    can_shuffle,
    listed,
    load_every,
    load_every_where,
    load_from_records,
    store_interleaved,
)


@dataclass(frozen=True)
class Place:
    """Where the lanes are: lane 0 at `first` and the others `stride` apart, or else at `base[offsets]`."""

    first: Index
    stride: Poly | None
    base: Expr
    offsets: Expr

    @property
    def address(self) -> Expr:
        return self.first.base if self.first.index == as_expr(0) else Unary("&", self.first)

    @property
    def is_contiguous(self) -> bool:
        return self.stride is not None and self.stride.constant == 1

    @property
    def may_wrap(self) -> bool:
        """Whether lane 0, if it is masked off, may be far from the others rather than just before them."""
        return self.offsets.type.is_unsigned and self.offsets.type.vector(1).bytes < 8


def load(library: Library, place: Place, mask: Expr | None, read_only: bool, field: int | None) -> Expr:
    """`field` is the element's place in its record, if the lanes' whole records may be read."""
    if place.stride is None or (mask is not None and place.may_wrap):
        return _scattered(library, place, mask)
    # A stride that is a parameter gets a fast path for its value in the workload.
    likely = place.stride.value(library.subject.cases[0].scalars) or 0
    on = place.first.type
    if likely == 1:
        fast: Expr = (
            library.call("load_where", place.address, mask, on=on)
            if mask
            else library.call("load", place.address, on=on)
        )
    elif can_shuffle(likely) and mask is None and field is not None:
        fast = load_from_records(library, place.address, on, likely, field)
    elif can_shuffle(likely) and mask is None and (read_only or likely == -1):
        fast = load_every(library, place.address, on, likely)
    elif can_shuffle(likely):
        fast = load_every_where(library, place.address, on, likely, mask or _everywhere(library))
    else:
        return _scattered(library, place, mask)
    if place.stride.constant is not None:
        return fast
    return Select(Binary("==", place.stride.expr(), as_expr(likely)), fast, _scattered(library, place, mask))


def _scattered(library: Library, place: Place, mask: Expr | None) -> Expr:
    if mask is not None:
        return _indexed(library, "gather_where", place, mask)
    if place.stride is None:
        return _indexed(library, "gather", place)
    lanes = listed([f"p[{lane} * stride]" for lane in range(library.lanes)])
    return library.call("load_strided", place.address, place.stride.expr(), on=place.first.type, lanes=lanes)


def store(library: Library, place: Place, value: Expr, mask: Expr | None, stream: bool) -> Stmt:
    on = place.first.type
    if record_width(place, mask):
        return store_fields(library, place, {0: value}, mask, stream)
    if mask is None and place.is_contiguous:
        call = library.call("stream" if stream else "store", place.address, value, on=on, returns=VOID)
    elif mask is None and place.stride is not None:
        call = library.call("store_strided", place.address, place.stride.expr(), value, on=on, returns=VOID)
    elif mask is not None and place.is_contiguous and not place.may_wrap:
        call = library.call("store_where", place.address, value, mask, on=on, returns=VOID)
    else:
        return Evaluate(_indexed(library, "scatter_where", place, value, mask or _everywhere(library), returns=VOID))
    return Evaluate(call)


def record_width(place: Place, mask: Expr | None) -> int:
    """How many elements there are from one lane to the next, if a store can be made by shuffling. Otherwise 0."""
    stride = place.stride and place.stride.constant
    if not stride or not can_shuffle(stride) or (mask is not None and place.may_wrap):
        return 0
    return abs(stride)


def store_fields(library: Library, place: Place, fields: Mapping[int, Expr], mask: Expr | None, stream: bool) -> Stmt:
    assert place.stride and place.stride.constant
    stride = place.stride.constant
    return Evaluate(store_interleaved(library, place.address, place.first.type, stride, fields, mask, stream))


def _everywhere(library: Library) -> Expr:
    return Cast(as_expr(-1), of=library.mask)


def _indexed(library: Library, kind: str, place: Place, *rest: Expr, returns: Type | None = None) -> Expr:
    index = library.printer.type(Type(place.offsets.type.scalar))
    lanes = listed([f"p[at.{lane}]" for lane in LANE_NAMES[: library.lanes]])
    args = (place.base, place.offsets, *rest)
    return library.call(kind, *args, on=place.first.type, returns=returns, index=index, lanes=lanes)
