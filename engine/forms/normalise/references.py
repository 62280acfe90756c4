"""Pointers to a kernel's own variables, which a helper's parameters leave behind, become what they point to."""

from dataclasses import replace

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr, Index, Member, Name, Unary, as_expr
from modelblaster.engine.ir.scope import Scope, split_pointer
from modelblaster.engine.ir.statements import Body, Declare, Stmt
from modelblaster.engine.ir.walk import expand, map_bodies, names_in, transform, transform_body


def without_references(body: Body, taken: set[str], arrays: frozenset[str] = frozenset()) -> Body:
    """Without the pointers that stay on one variable, or at one place in one of `arrays`. No name may hide another."""
    done: list[Stmt] = []
    while body:
        first, body = body[0], body[1:]
        if isinstance(first, Declare) and (found := _meaning(first, body, taken, arrays)):
            done += found[1:]
            body = _followed(body, first.name, found[0])
        else:
            done.append(map_bodies(first, lambda inner: without_references(inner, taken, arrays)))
    return tuple(done)


def _meaning(
    pointer: Declare, later: Body, taken: set[str], arrays: frozenset[str]
) -> tuple[Expr, *tuple[Stmt, ...]] | None:
    """What to write in its place, and the declaration that this needs."""
    name, value = pointer.name, pointer.value
    if value is None or pointer.shape or name.type.depth != 1 or name.id in assigned(later) or not is_pure(value):
        return None
    if value.type.value != name.type.value or value.type.record != name.type.record or name.type.volatile:
        return None
    if isinstance(address := expand(value), Unary) and address.op == "&" and _is_variable(address.operand):
        return (address,)
    base, offset = split_pointer(value)
    if not isinstance(base, Name) or base.id not in arrays:
        return None
    if not reads_memory(offset) and not names_in(offset) & assigned(later):
        return (base + offset,)
    at = Name(fresh_name(f"{name.id}_at", taken), of=offset.type.value)
    taken.add(at.id)
    return base + at, replace(pointer, name=at, value=offset)


def _is_variable(place: Expr) -> bool:
    place = expand(place)
    return _is_variable(place.base) if isinstance(place, Member) else isinstance(place, Name) and not place.type.depth


def _followed(body: Body, pointer: Name, meaning: Expr) -> Body:
    def rule(expr: Expr) -> Expr | None:
        if not isinstance(expr, Index) or pointer.id not in names_in(expr.base):
            return meaning if isinstance(expr, Name) and expr.id == pointer.id else None
        base, index = transform(expr.base, rule), transform(expr.index, rule)
        if isinstance(base, Unary) and _is_variable(base.operand) and index == as_expr(0):
            return base.operand
        return Scope().inline(base[index])

    return transform_body(body, rule)
