"""`memset` to zero and `memcpy` are loops, or give a number's bits another type."""

from dataclasses import replace
from functools import partial

from modelblaster.engine.forms.normalise.declarations import counter_name
from modelblaster.engine.forms.normalise.progress import typed
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.expressions import Call, Cast, Expr, Name, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Evaluate, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand, map_bodies


def spell_out_copies(body: Body, busy: set[str], taken: set[str]) -> Body:
    inside = partial(spell_out_copies, busy=busy, taken=taken)
    return tuple(_loop(each, busy, taken) or map_bodies(each, inside) for each in body)


def _loop(statement: Stmt, busy: set[str], taken: set[str]) -> Stmt | None:
    match statement:
        case Evaluate(Call(name, (target, source, size), None)) if is_pure((target, source, size)):
            name, target, source = name.removeprefix("std::"), _pointer(target), _pointer(source)
        case _:
            return None
    of = target.type
    if name == "memcpy" and (assign := _reinterpreted(target, source, size)):
        return replace(assign, comments=statement.comments, trailing=statement.trailing)
    clears = name == "memset" and source == as_expr(0)
    copies = name == "memcpy" and (source.type.depth, source.type.scalar) == (1, of.scalar)
    if not (clears or copies) or of.depth != 1 or not of.bytes or reads_memory(size):
        return None
    if (count := Poly.of(size).divided_by(Poly.of(of.bytes))) is None:
        return None
    stop = typed(count, size)
    at = Name(counter_name(busy, taken), of=stop.type.value)
    value = number(0, of.value) if clears else Scope().inline(source[at])
    loop = Range(at, as_expr(0), stop).loop((Assign(Scope().inline(target[at]), value),))
    return replace(loop, comments=statement.comments, trailing=statement.trailing, blank_before=statement.blank_before)


def _reinterpreted(target: Expr, source: Expr, size: Expr) -> Assign | None:
    if target.type.depth != 1 or source.type.depth != 1:
        return None
    place, value = (each.operand if isinstance(each, Unary) else Scope().inline(each[0]) for each in (target, source))
    sides = place.type, value.type
    if any(each.bytes != Poly.of(size).constant for each in sides) or not any(each.is_float for each in sides):
        return None
    bits = Call("bit_cast", (value,), "bit_cast", pure=True, of=place.type.value)
    return Assign(place, bits) if any(each.is_integer for each in sides) else None


def _pointer(expr: Expr) -> Expr:
    expr = expand(expr)
    return expr.operand if isinstance(expr, Cast) and expr.type.scalar is Scalar.VOID else expr
