"""Tests of an index against the ends of its row, as masks that cost little inside a filter's loops."""

from collections.abc import Iterator
from dataclasses import replace

from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Select, as_expr
from modelblaster.engine.ir.logic import conjuncts
from modelblaster.engine.ir.statements import Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import Tree, expand, find, map_bodies, names_in, substitute, substitute_body, walk
from modelblaster.engine.rewrite.rvv import masks
from modelblaster.engine.rewrite.rvv.code import MASK, MathsOp, Op, Temp, slot
from modelblaster.engine.rewrite.rvv.elements import bits, unsigned
from modelblaster.engine.rewrite.rvv.lanes import Lanes

_MOST_MASKS = 7  # that are kept in registers through a loop


def is_harmless(expr: Expr) -> bool:
    """Whether it may be computed where the author's code did not."""
    return not reads_memory(expr) and not any(each.op in ("/", "%") for each in find(expr, Binary))


def is_positional(lanes: Lanes, condition: Expr) -> bool:
    """Whether it depends on a lane's place alone, and so seldom fails for all of them."""
    return (
        not lanes.runs_ahead
        and is_harmless(condition)
        and names_in(condition) & lanes.varying <= {lanes.counter.id, *lanes.evenly}
    )


def mask(lanes: Lanes, condition: Expr) -> Expr:
    """`0 <= i && i < n` is one unsigned comparison."""
    match [expand(each) for each in conjuncts(condition)]:
        case [Binary(">=", index, low), Binary("<", again, limit)] if index == again and try_evaluate(low) == 0:
            alike = index.type.scalar is limit.type.scalar and index.type.scalar in (Scalar.I32, Scalar.I64)
            is_plain = (
                alike and not low.type.is_unsigned and not lanes.varies(limit) and is_positional(lanes, condition)
            )
            if is_plain and (places := _places(lanes, index)):
                count = limit if (try_evaluate(limit) or 0) > 0 else Select(limit > 0, limit, as_expr(0))
                return lanes.op(f"vmsltu_vx_{slot(places.type.scalar)}", Scalar.BOOL, places, count, label="inside")
    return masks.mask(lanes, condition)


def _places(lanes: Lanes, index: Expr) -> Temp | None:
    """Each lane's value as unsigned, from the first lane's, which is what the scalar code holds."""
    stride, element = lanes.stride(index), unsigned(bits(index.type.scalar))
    for name, value in reversed(lanes.evenly.items()):
        index = substitute(index, {name: value})
    is_plain = all(isinstance(e, Expr) and e.type.scalar is index.type.scalar for e in walk(index)) and is_harmless(
        index
    )
    if stride is None or not stride.constant or not is_plain:
        return None
    lane = lanes.op("vid_v", element, label="lane")
    steps = lane if stride.constant == 1 else lanes.op("vmul_vx", element, lane, stride.expr(), label="steps")
    return lanes.op("vadd_vx", element, steps, index, label="places")


def hoisted(body: Body) -> Body:
    """Masks that an inner loop does not change are made before it."""
    done: list[Stmt] = []
    for statement in (map_bodies(each, hoisted) for each in body):
        done += _out_of(statement) if isinstance(statement, For) else (statement,)
    return tuple(done)


def _out_of(loop: For) -> Body:
    pinned: set[str] = set()
    while True:
        moved = _steady(loop, pinned)
        rest = _without(loop, {each.name.id for each in moved})
        # A vector that the loop itself needs would hold a whole group of registers.
        wide = {each.name.id for each in moved if _shape(each) not in ("", MASK)} & names_in(rest)
        if not wide:
            break
        pinned |= wide
    first: dict[Expr | None, Name] = {}
    same: dict[str, Expr] = {}
    before: list[Stmt] = []
    for each in moved:
        value = each.value and substitute(each.value, same)
        if first.setdefault(value, each.name) == each.name:
            before.append(replace(each, value=value))
        else:
            same[each.name.id] = first[value]
    (rest,) = substitute_body((rest,), same)
    kept = {each.id for each in find(rest, Temp) if each.shape == MASK} & declared(before)
    return (*before, rest) if 0 < len(kept) <= _MOST_MASKS else (loop,)


def _steady(loop: For, pinned: set[str]) -> list[Declare]:
    changing, found = assigned(loop) | declared(loop), []
    for each in _declares(loop.body):
        name, value = each.name, each.value
        if not isinstance(name, Temp) or name.label.changes or name.id in pinned or value is None or each.comments:
            continue
        if not names_in(value) & changing and is_harmless(value) and not _loads_or_calls(value):
            changing.discard(name.id)
            found.append(each)
    return found


def _loads_or_calls(value: Tree) -> bool:
    return any(find(value, Call)) or any(isinstance(op, MathsOp) or op.name.startswith("vl") for op in find(value, Op))


def _declares(body: Body) -> Iterator[Declare]:
    for statement in body:
        if isinstance(statement, If):
            yield from _declares(statement.then + statement.otherwise)
        elif isinstance(statement, Declare):
            yield statement


def _without(statement: Stmt, names: set[str]) -> Stmt:
    def kept(body: Body) -> Body:
        return tuple(
            _without(each, names) for each in body if not (isinstance(each, Declare) and each.name.id in names)
        )

    return map_bodies(statement, kept)


def _shape(declare: Declare) -> str:
    return declare.name.shape if isinstance(declare.name, Temp) else ""
