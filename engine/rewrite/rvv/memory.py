"""Loads and stores: contiguous, strided, in segments, or indexed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.effects import reads_memory, root_of
from modelblaster.engine.ir.expressions import (
    LOGICAL,
    Binary,
    Cast,
    Expr,
    Index,
    Literal,
    Name,
    Node,
    Select,
    Unary,
    as_expr,
)
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import has_minus
from modelblaster.engine.ir.statements import Assign, Body, For, If
from modelblaster.engine.ir.types import LONG, SIZE, Scalar, Type
from modelblaster.engine.ir.walk import children, expand, find, names_in
from modelblaster.engine.rewrite.rvv import integers
from modelblaster.engine.rewrite.rvv.code import Op, Temp, slot
from modelblaster.engine.rewrite.rvv.elements import bits, unsigned

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes

_MAX_FIELDS = 8


class Place(NamedTuple):
    """An element, however it was spelled."""

    base: Expr
    at: Poly

    def shifted(self, by: int) -> Place:
        return Place(self.base, self.at + by)


class Field(NamedTuple):
    """One of the neighbouring elements that each iteration touches."""

    number: int
    of: int


@dataclass(frozen=True)
class Places:
    """What is known of the elements in one block."""

    segments: bool = True  # whether they may be used
    in_order: bool = False  # no store may be put off
    existing: frozenset[Place] = frozenset()  # those that every lane touches, so that a load needs no mask
    loads: dict[Place, Field] = field(default_factory=dict)
    stores: dict[Place, Field] = field(default_factory=dict)
    addresses: dict[Place, Expr] = field(default_factory=dict)
    waiting: dict[Place, Expr] = field(default_factory=dict)  # values for a segment that is not yet complete


def place_of(lanes: Lanes, element: Index) -> Place | None:
    """None if the same text may mean another element later."""
    key = (element, id(lanes.scope))
    if key not in lanes.seen:
        seen = lanes.resolved(element)
        steady = not names_in(seen.index) & lanes.scope.changing
        lanes.seen[key] = lanes.scope, Place(seen.base, lanes.scope.poly(seen.index)) if steady else None
    return lanes.seen[key][1]


def exists(lanes: Lanes, element: Index) -> bool:
    return place_of(lanes, element) in lanes.places.existing


def label_of(element: Expr) -> str:
    root = root_of(element)
    return root.id if root else "loaded"


def survey(lanes: Lanes, body: Body) -> Places:
    """The places of a block that is about to be translated."""
    scope = lanes.scope
    touched: list[tuple[Place, bool]] = []  # in order, with whether it is stored
    hidden: set[str] = set()  # buffers that are also touched under a condition or in a loop
    for statement in body:
        target = expand(statement.target) if isinstance(statement, Assign) else None
        always = sorted(certain(statement), key=lambda each: each is target)
        places = [(place_of(lanes, each), each is target) for each in always]
        touched += [(place, stored) for place, stored in places if place]
        hidden |= {label_of(lanes.resolved(each)) for each in find(statement, Index) if each not in always}
        lanes.declare(statement)
    lanes.scope = scope
    existing = lanes.places.existing | {place for place, _ in touched if lanes.active is None}
    found = Places(lanes.places.segments, lanes.places.in_order, existing)
    if found.segments:
        found.loads.update(_fields(lanes, {place for place, stored in touched if not stored}))
        last = {
            place
            for at, (place, stored) in enumerate(touched)
            if stored and all(place != other for other, _ in touched[at + 1 :])
        }
        once = {place for place in last if touched.count((place, True)) == 1 and label_of(place.base[0]) not in hidden}
        found.stores.update({} if found.in_order else _fields(lanes, once))
    return found


def certain(node: Node) -> Iterator[Index]:
    """The elements that are touched whatever the conditions."""
    node = expand(node) if isinstance(node, Expr) else node
    parts = list(children(node))
    if isinstance(node, Select | If) or (isinstance(node, Binary) and node.op in LOGICAL):
        parts = parts[:1]
    elif isinstance(node, Unary) and node.op == "&":
        parts = list(children(expand(node.operand)))
    for part in [] if isinstance(node, For) else parts:
        yield from certain(part)
    if isinstance(node, Index) and not node.type.depth:
        yield node


def _fields(lanes: Lanes, places: set[Place]) -> dict[Place, Field]:
    """Runs of neighbours. A segment reaches no element that the author's code did not."""
    groups: dict[tuple[Place, int], set[int]] = defaultdict(set)
    for place in places:
        step = lanes.stride_of(place.at)
        if step is not None and (stride := step.constant or 0) > 1 and not lanes.varies(place.base):
            offset = dict(place.at.terms).get((), 0)
            groups[place.shifted(-offset), stride].add(offset)
    found: dict[Place, Field] = {}
    for (origin, stride), offsets in groups.items():
        while offsets:
            first = min(offsets)
            count = next(n for n in range(1, _MAX_FIELDS + 1) if first + n not in offsets or n in (stride, _MAX_FIELDS))
            offsets -= set(range(first, first + count))
            found |= {origin.shifted(first + n): Field(n, count) for n in range(count) if count > 1}
    return found


def _stride(lanes: Lanes, element: Index) -> Poly | None:
    seen = lanes.resolved(element)
    if lanes.varies(seen.base):
        raise DeclinedError(f"each iteration reaches `{show(element)}` through another pointer")
    return lanes.stride(seen.index)


def _address(lanes: Lanes, element: Index, back: int = 0) -> Expr:
    """Spelled alike wherever it is the same, so that it is loaded once."""
    base, index, place = lanes.guarded(element.base), lanes.guarded(element.index - back), place_of(lanes, element)
    address = base if index == as_expr(0) else Unary("&", Index(base, index))
    return lanes.places.addresses.setdefault(place.shifted(-back), address) if place else address


def _bytes(element: Index, stride: Poly) -> Expr:
    of = element.type.value
    size = Literal(of.bytes, f"sizeof({of.spelling or _C_NAMES[of.scalar]})", of=SIZE)
    return stride.expr() if of.bytes == 1 and stride.constant is not None else stride.expr() * size


_C_NAMES = {Scalar.F16: "_Float16", Scalar.F32: "float", Scalar.F64: "double"} | {
    each: f"{'u' * (each[0] == 'u')}int{each[1:]}_t" for each in Scalar if each[0] in "iu" and each[1:].isdigit()
}


def _access(lanes: Lanes, element: Index, verb: str, part: Field | None) -> tuple[str, list[Expr]]:
    """The intrinsic's name up to its type, and the operands that say where."""
    width, stride = bits(element.type.scalar), _stride(lanes, element)
    if stride is None:
        base, offsets = _offsets(lanes, element if not lanes.varies(element.base) else lanes.resolved(element))
        order = "u" if verb == "l" else "o"  # of two lanes that store to one place, the later must win
        return f"v{verb}{order}xei{bits(offsets.type.scalar)}_v", [base, offsets]
    count, address = (part.of, _address(lanes, element, part.number)) if part else (1, _address(lanes, element))
    stem = (f"seg{count}" if part else "") + f"e{width}_v"
    if stride.constant == count:
        return f"v{verb}{stem}", [address]
    return f"v{verb}s{stem}", [address, _bytes(element, stride)]


def _offsets(lanes: Lanes, element: Index) -> tuple[Expr, Expr]:
    """Offsets are unsigned bytes, so an index that may be negative or large needs all 64 bits."""
    base, index = element.base, expand(element.index)
    while isinstance(index, Binary) and index.op == "+" and index.type.scalar is not Scalar.U32:
        fixed, moving = sorted((index.left, index.right), key=lanes.varies)
        if lanes.varies(fixed):
            break
        base, index = base + fixed, expand(moving)
    offset = Cast(index, of=LONG) * element.type.bytes
    span = lanes.bounds(offset)
    width = max(bits(span.holder()), integers.source_bits(lanes, index)) if span.low >= 0 else 64
    vector = lanes.vector(offset, unsigned(width))
    if isinstance(vector, Temp) and not vector.label.kept and element.type.bytes > 1:
        vector.label.text = "offsets"
    return lanes.guarded(base), vector


def _mask(lanes: Lanes, element: Index) -> list[Expr]:
    if (
        lanes.active is not None
        and element.index.type.scalar is Scalar.U32
        and has_minus(lanes.scope.poly(element.index))
    ):
        raise DeclinedError(f"the index of `{show(element)}` may wrap round in a lane that is switched off")
    return [] if lanes.active is None else [lanes.active]


def _buffer(lanes: Lanes, element: Index) -> str | None:
    base = lanes.resolved(element).base
    return base.id if isinstance(base, Name) and base.id in lanes.separate else None


def load(lanes: Lanes, element: Index) -> Expr:
    own, place, name = element.type.scalar, place_of(lanes, element), label_of(lanes.resolved(element))
    part = lanes.places.loads.get(place) if place else None
    shape = slot(own) + (f"x{part.of}" if part else "")
    reached = {place.shifted(n - part.number) for n in range(part.of)} if place and part else {place}
    mask = [] if reached <= lanes.places.existing else _mask(lanes, element)
    stem, where = _access(lanes, element, "l", part)
    if lanes.runs_ahead:  # only the first lane may fault. A later one shortens the vector.
        if not stem.startswith("vle"):
            raise DeclinedError(f"`{show(element)}` may not exist once the loop is left")
        stem, where = stem.replace("_v", "ff_v"), [*where, Unary("&", lanes.vl)]
    label = f"v{name}" if len(name) == 1 else f"{name}_v"
    loading = Op(f"{stem}_{shape}" + "_m" * len(mask), (*mask, *where, lanes.vl), of=Type(own))
    value = lanes.code.let(loading, label, shape)
    if (buffer := _buffer(lanes, element)) and not reads_memory(element.index):
        lanes.code.buffers[loading] = buffer
    if part is None:
        return value
    value.label.text = f"{name}_fields"
    return lanes.code.op(f"vget_v_{shape}_{slot(own)}", own, value, part.number, label=f"{label}{part.number}")


def store(lanes: Lanes, element: Index, value: Expr) -> None:
    own, place, waiting = element.type.scalar, place_of(lanes, element), lanes.places.waiting
    part = lanes.places.stores.get(place) if place else None
    shape = slot(own) + (f"x{part.of}" if part else "")
    if part and place:
        waiting[place] = lanes.code.held(value)
        values = [waiting.get(place.shifted(n - part.number)) for n in range(part.of)]
        if None in values:
            return
        present = [each for each in values if each is not None]
        value = lanes.code.op(f"vcreate_v_{shape}", own, *present, label=f"{label_of(element)}_fields", shape=shape)
    mask, lanes.has_stored = _mask(lanes, element), True
    stem, where = _access(lanes, element, "s", part)
    lanes.code.store(
        f"{stem}_{shape}" + "_m" * len(mask), *mask, *where, value, lanes.vl, buffer=_buffer(lanes, element)
    )
    if stem.startswith("vse") and not mask:  # what was just stored need not be loaded again
        lanes.code.recall(Op(f"vl{stem[2:]}_{shape}", (*where, lanes.vl), of=Type(own)), value)
