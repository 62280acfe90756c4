"""Indices that move become ones that hold still, so that neighbouring work-items are seen to touch neighbours."""

from dataclasses import replace
from functools import partial
from string import digits

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted, increment, own_jumps
from modelblaster.engine.ir.statements import Assign, Barrier, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import INT, LONG, Type, common_type
from modelblaster.engine.ir.walk import map_bodies, names_in, substitute, substitute_body, transform, transform_body
from modelblaster.engine.rewrite.cpu.groups.indices import Indices, as_type
from modelblaster.engine.rewrite.cpu.groups.items import Group
from modelblaster.engine.rewrite.cpu.groups.uniform import Uniformity, is_outline, steps_of, with_distinct_names


def with_steady_indices(group: Group, params: tuple[Name, ...]) -> Group:
    group = with_distinct_names(group)
    (uniformity := Uniformity(group)).check(group.body)
    taken, moved = set(group.names), {each.id for each in params if _is_index(each)} & uniformity.varying
    body = _each_value_named(group.body, uniformity, taken, frozenset(moved))
    for param in (each for each in params if each.id in assigned(body)):
        copy = _fresh(param.id, replace(param.type, restrict=False), taken)
        body = (Declare(copy, param), *substitute_body(body, {param.id: copy}))
    body = _without_drift(body, Uniformity(replace(group, body=body)), taken)
    body = _by_rounds(body, Indices(Uniformity(replace(group, body=body))), taken)
    return with_distinct_names(replace(group, body=body, names=frozenset(taken)))


def _fresh(wanted: str, of: Type, taken: set[str]) -> Name:
    taken.add(name := fresh_name(wanted, taken))
    return Name(name, of=of)


def _is_index(name: Name) -> bool:
    return name.type.depth == 1 or (name.type.is_integer and name.type.bytes >= 4 and name.type.lanes == 1)


def _each_value_named(
    body: Body, uniformity: Uniformity, taken: set[str], params: frozenset[str] = frozenset()
) -> Body:
    """`row += n` in the block that declares `row` declares a new one."""
    done: list[Stmt] = []
    own = set(params)
    while body:
        first, body = body[0], body[1:]
        if isinstance(first, Declare) and _is_index(first.name) and first.name.id in uniformity.varying:
            own.add(first.name.id)
        elif isinstance(first, Assign) and isinstance(old := first.target, Name) and old.id in own:
            new = _fresh(old.id.rstrip(digits), replace(old.type, restrict=False), taken)
            value = Binary(first.op, old, first.value) if first.op else first.value
            first, body = Declare(new, value, comments=first.comments), substitute_body(body, {old.id: new})
            own.add(new.id)
        elif is_outline(first):
            first = map_bodies(first, partial(_each_value_named, uniformity=uniformity, taken=taken))
        done.append(first)
    return tuple(done)


def _without_drift(body: Body, uniformity: Uniformity, taken: set[str]) -> Body:
    """An index that all work-items move alike stays as it was, and the group keeps the distance."""
    for declare in steps_of(body):
        if not isinstance(declare, Declare) or declare.value is None or declare.shape:
            continue
        name = declare.name
        moves = [each for each in steps_of(body) if name.id in assigned(each)]
        amounts = [bump[1] for each in moves if (bump := increment(each)) and bump[1].type.is_integer]
        alike = len(amounts) == len(moves) and is_pure(amounts) and not names_in(amounts) & uniformity.varying
        if moves and alike and _is_index(name) and name.id in uniformity.varying:
            moved = _fresh(f"{name.id.rstrip(digits)}_moved", LONG if name.type.depth else name.type.value, taken)
            body = _drifting(body, name, moved)
    return body


def _drifting(body: Body, name: Name, moved: Name) -> Body:
    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Index) and isinstance(expr.base, Name) and expr.base.id == name.id:
            return expr.base[moved + transform(expr.index, rule)]
        return name + moved if isinstance(expr, Name) and expr.id == name.id else None

    def rewritten(statement: Stmt) -> Body:
        if isinstance(statement, Declare) and statement.name.id == name.id:
            return statement, Declare(moved, as_expr(0))
        if (bump := increment(statement)) and bump[0].id == name.id:
            return (Assign(moved, bump[1], "+", comments=statement.comments),)
        if is_outline(statement):  # its head cannot name what varies
            return (map_bodies(statement, partial(_drifting, name=name, moved=moved)),)
        return transform_body((statement,), rule)

    return tuple(new for each in body for new in rewritten(each))


def _by_rounds(body: Body, indices: Indices, taken: set[str]) -> Body:
    """A loop that the work-items deal out among them goes outside, so that the group reads memory in order."""
    return tuple(
        map_bodies(each, partial(_by_rounds, indices=indices, taken=taken))
        if is_outline(each)
        else (isinstance(each, For) and _rounds(each, indices, taken)) or each
        for each in body
    )


def _rounds(loop: For, indices: Indices, taken: set[str]) -> For | None:
    span, uniformity = counted(loop), indices.uniformity
    if span is None or not isinstance(loop.init[0], Declare) or not _is_index(span.name) or any(own_jumps(loop.body)):
        return None
    limits = (span.stop, span.step)
    if names_in(limits) & uniformity.varying or reads_memory(limits) or span.is_dense:
        return None
    compared = common_type(span.name.type, span.stop.type)
    is_signed = not (compared.is_unsigned or span.name.type.is_unsigned or span.step.type.is_unsigned)
    if not is_signed and not (
        indices.is_count(span.step) and (not compared.is_unsigned or indices.is_count(span.start))
    ):
        return None
    start = as_type(span.start, span.name.type)
    lowest = indices.first(start, uniformity.group.axes[0].name, compared)
    if lowest is None or (place := _place(Poly.of(indices.written_out(start)), uniformity.group)) is None:
        return None
    first, stop = _fresh(f"{span.name.id}_first", LONG, taken), as_type(as_type(span.stop, compared), LONG)
    work = If(first + place < stop, (Declare(span.name, first + place), *loop.body))
    rounds = Range(first, substitute(lowest, dict.fromkeys(uniformity.group.indices, as_expr(0))), stop, span.step)
    return replace(rounds.loop((work, Barrier())), comments=loop.comments)


def _place(start: Poly, group: Group) -> Expr | None:
    """How far a work-item starts past the first one, if none starts before it."""
    place = as_expr(0)
    for axis in reversed(group.axes):
        if (step := start.coefficient(axis.name)) is None or step.constant is None or step.constant < 0:
            return None
        place += (axis.name if axis.name.type == INT else as_type(axis.name, LONG)) * step.constant
    return place
