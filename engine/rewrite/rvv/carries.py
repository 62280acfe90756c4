"""Values that pass from one iteration to the next and are no reductions, but that a few slides can give every lane.

They are the last iteration's value, a running sum, and the count that says where the next kept element goes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import Reduction, find_reductions
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Expr, Index, Name, Typed, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import increment
from modelblaster.engine.ir.statements import Assign, Body, Declare, If, Stmt
from modelblaster.engine.ir.types import SIZE, Type
from modelblaster.engine.ir.walk import find, map_bodies, names_in, substitute_body, walk
from modelblaster.engine.rewrite.rvv.code import MASK, MathsOp, Op, slot
from modelblaster.engine.rewrite.rvv.elements import bits, converted, is_float
from modelblaster.engine.rewrite.rvv.memory import label_of
from modelblaster.engine.rewrite.rvv.straighten import versioned

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes


@dataclass(frozen=True)
class Carried(Typed):
    """`first` is what the variable held before the first lane."""

    first: Name
    value: Expr
    counter: Name  # it differs between lanes even if `value` does not


class Previous(Carried):
    """The lane before's `value`."""


class Running(Carried):
    """`first` plus `value` in this lane and all before it."""


@dataclass(frozen=True)
class Keep(Stmt):
    """The last lane's value goes on to the next strip."""

    target: Name
    value: Name


@dataclass(frozen=True)
class Pack(Stmt):
    """The lanes that get here store one after another, from `target` on."""

    target: Index
    value: Expr


def with_carries(body: Body, counter: Name, separate: Set[str]) -> Body:
    """What is not understood stays as it is, for `find_reductions` to decline. `separate` buffers overlap no other."""
    outer = assigned(body) - declared(body)
    updates = Counter(each.target for each in find(body, Assign) if isinstance(each.target, Name))
    names = [name for name, count in updates.items() if count == 1 and name.id in outer]
    for name in names:
        body = _packed(body, name, body)
    waiting = [name for name in names if name.type.is_float or name.type.is_integer]
    while done := next(((name, new) for name in waiting if (new := _carried(body, name, counter, separate))), None):
        waiting.remove(done[0])
        body = done[1]
    return body


def reductions_beside(body: Body, counter: Name) -> tuple[Reduction, ...]:
    """Those of a body that has been through `with_carries`."""

    def unpacked(part: Body) -> Body:
        return tuple(map_bodies(each, unpacked) for each in part if not isinstance(each, Pack))

    found = find_reductions(unpacked(body), counter)
    gathered = {name.id for each in found for name in (each.variable, *each.payload)}
    if read := sorted(names_in(each.value for each in find(body, Pack)) & gathered):
        raise DeclinedError(f"`{read[0]}` carries a value from one iteration to the next")
    return found


def _packed(body: Body, count: Name, whole: Body) -> Body:
    """`if (wanted) out[count++] = value;`"""
    done: list[Stmt] = []
    for statement in body:
        if isinstance(statement, If) and (then := _packing(statement.then, count, whole)):
            statement = replace(statement, then=then)
        elif isinstance(statement, If):
            statement = map_bodies(statement, lambda arm: _packed(arm, count, whole))
        done.append(statement)
    return tuple(done)


def _packing(arm: Body, count: Name, whole: Body) -> Body | None:
    at = next((n for n, each in enumerate(arm) if increment(each) == (count, as_expr(1))), None)
    if at is None or not count.type.is_integer or count.type.bytes < 4 or count.id in names_in(arm[at + 1 :]):
        return None
    moving, done = (assigned(whole) | declared(whole)) - {count.id}, []
    for each in arm[:at]:
        if isinstance(each, Assign) and isinstance(target := each.target, Index) and count.id in names_in(target):
            follows_on = Poly.of(target.index).coefficient(count) == Poly.of(1) and not reads_memory(target.index)
            if each.op or not follows_on or not isinstance(target.base, Name) or names_in(target) & moving:
                return None
            each = Pack(target, each.value, comments=each.comments, trailing=each.trailing)
        done.append(each)
    return (*done, *arm[at:])


def _carried(body: Body, name: Name, counter: Name, separate: Set[str]) -> Body | None:
    """With one vector for the variable before its update and one for after it."""
    at = next((n for n, each in enumerate(body) if isinstance(each, Assign) and each.target == name), None)
    if at is None or not isinstance(update := body[at], Assign):
        return None
    uses = [n for n, each in enumerate(body) if n != at and name.id in names_in(each)]
    of, step = name.type.value, increment(update)
    value = step[1] if step else Unary("-", update.value) if update.op == "-" else update.value
    is_sum = step is not None or update.op == "-"
    if (update.op and not is_sum) or names_in(value) & (assigned(body) - declared(body)):
        return None
    if is_sum and (
        not uses or (of.is_integer and value.type.is_float) or (update.op == "-" and value.type.is_unsigned)
    ):
        return None
    first = min([*uses, at])
    if _is_disturbed(value, body[first:at], separate):
        return None
    before, after = (Name(versioned(f"{name.id}_{when}"), of=of) for when in ("before", "now"))
    value = converted(value, of.scalar)
    new = [Declare(after, Running(name, value, counter, of=of) if is_sum else value, comments=update.comments)]
    new += [Declare(before, Previous(name, after, counter, of=of))] * (first < at)
    earlier, later = (
        substitute_body(body[first:at], {name.id: before}),
        substitute_body(body[at + 1 :], {name.id: after}),
    )
    return *body[:first], *new, *earlier, *later, Keep(name, after)


def _is_disturbed(value: Expr, between: Body, separate: Set[str]) -> bool:
    """Whether it may have another value before those statements than after them."""
    targets = [each.target for each in walk(between) if isinstance(each, Assign | Pack)]
    stores = [each for each in targets if not isinstance(each, Name)]
    written, read = ({label_of(each) for each in side} for side in (stores, find(value, Index)))
    may_overlap = written and read and (written & read or not written | read <= separate)
    return bool(may_overlap or names_in(value) & (assigned(between) | declared(between)))


def vector(lanes: Lanes, carried: Carried) -> Expr:
    element, first = carried.type.scalar, carried.first
    f, x = ("f", "f") if is_float(element) else ("", "x")
    value = lanes.vector(carried.value, element)
    if isinstance(carried, Previous):
        return lanes.op(f"v{f}slide1up_v{x}", element, value, first, label="previous")
    lanes.assumptions += [REORDERED_SUMS] * is_float(element)
    sums = lanes.code.let(MathsOp("running_sum", (value, lanes.vl), of=Type(element)), "sums", slot(element))
    return lanes.op(f"v{f}add_v{x}", element, sums, first, label="sums")


def keep(lanes: Lanes, statement: Keep) -> None:
    element = statement.target.type.scalar
    last = lanes.op("vslidedown_vx", element, lanes.vector(statement.value, element), lanes.vl - 1, label="last")
    stem = "vfmv_f_s" if is_float(element) else "vmv_x_s"
    lanes.code.assign(statement.target, Op(f"{stem}_{slot(element)}_{element}", (last,), of=Type(element)))


def pack(lanes: Lanes, statement: Pack) -> None:
    target, element = statement.target, statement.target.type.scalar
    if lanes.active is None or lanes.counter.id in names_in(target):
        raise DeclinedError(f"the elements of `{label_of(target)}` that it stores do not follow on")
    kept = lanes.op("vcompress_vm", element, lanes.vector(statement.value, element), lanes.active, label="packed")
    count = Op(f"vcpop_m_{MASK}", (lanes.active, lanes.vl), of=SIZE)
    lanes.has_stored = True
    lanes.code.store(f"vse{bits(element)}_v_{slot(element)}", Unary("&", target), kept, count)
