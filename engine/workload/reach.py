"""Every access that a kernel makes to its buffers, also through helpers, moved pointers and casts."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Member, Name, Thread, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted, increment
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import expand, find, names_in, substitute, substitute_body, transform, transform_body
from modelblaster.engine.workload.bounds import facts_at

_MAX_CALL_DEPTH = 3
_MAX_MOVES = 24  # in one block; each rewrites the rest of it
_MAX_FORMULA = 5  # statements; each can multiply its length
_MAX_ACCESSES = 2000
_ONE_ELEMENT = re.compile(r"__(ld|st)[a-z]{2}|(__)?(sincos|sincospi|modf|frexp|fract|remquo)f?")  # of each pointer


@dataclass(frozen=True)
class Reach:
    buffer: str
    last: Poly | None  # the index of the last element touched, or None if it could not be worked out
    facts: list[Poly]
    access: Access


def reaches(unit: Unit, kernel: Kernel) -> list[Reach]:
    body = _without_moves(kernel.body, [each.id for each in kernel.params])
    found = _reaches(body, unit.functions, [], _MAX_CALL_DEPTH)
    return [reach for reach, _ in zip(found, range(_MAX_ACCESSES), strict=False)]


def _reaches(body: Body, helpers: Mapping[str, Function], outer: list[Poly], depth: int) -> Iterator[Reach]:
    body = transform_body(body, partial(_formula, helpers, _MAX_CALL_DEPTH)) if helpers else body
    origins = {each.name.id: each.value for each in find(body, Declare) if each.name.type.depth and each.value}
    entered: set[int] = set()
    positions = _positions(body)
    for access in accesses_in(body):
        facts, call = facts_at(access) + outer, access.node
        facts += [access.scope.poly(stop) - name - 1 for name, stop in positions.items()]
        helper = helpers.get(call.name) if isinstance(call, Call) and access.use is Use.ESCAPE and depth else None
        if helper is None or not isinstance(call, Call) or len(call.args) != len(helper.params):
            yield Reach(_origin(access.buffer, origins), _last(access), facts, access)
        elif id(call) not in entered:
            entered.add(id(call))
            own = {
                each.name.id: replace(each.name, id=f"{each.name.id}'{depth}") for each in find(helper.body, Declare)
            }
            own |= {each.id: replace(each, id=f"{each.id}'{depth}") for each in helper.params}
            passed = [
                Declare(own[param.id], access.scope.inline(arg))
                for param, arg in zip(helper.params, call.args, strict=True)
            ]
            inlined = _without_moves((*passed, *substitute_body(helper.body, own)), ())
            yield from _reaches(inlined, helpers, facts, depth - 1)


def _formula(helpers: Mapping[str, Function], depth: int, call: Expr) -> Expr | None:
    """What a helper returns that only works out an index, such as `at(row, col, width)`."""
    helper = helpers.get(call.name) if isinstance(call, Call) and depth else None
    if helper is None or not isinstance(call, Call) or len(call.args) != len(helper.params):
        return None
    if not all(each.is_integer for each in (helper.returns, *(param.type for param in helper.params))):
        return None
    values: dict[str, Expr] = {param.id: arg for param, arg in zip(helper.params, call.args, strict=True)}
    for statement in helper.body[:_MAX_FORMULA]:
        match statement:
            case Declare(name, Expr() as value):
                values[name.id] = substitute(value, values)
            case Return(Expr() as value):
                return transform(substitute(value, values), partial(_formula, helpers, depth - 1))
            case _:
                break
    return None


def _positions(body: Body) -> dict[Name, Expr]:
    """The variables that only ever take a loop's counter, as an argmax's `best` does, with that loop's end."""
    changes = Counter(each.target for each in find(body, Assign))
    return {
        each.target: span.stop
        for loop in find(body, For)
        if (span := counted(loop))
        for each in find(loop.body, Assign)
        if isinstance(each.target, Name) and each.target.type.is_integer
        if each == Assign(each.target, span.name) and changes[each.target] == 1
    }


def _without_moves(body: Body, own: Collection[str]) -> Body:
    """Turns `p += offset` into a new variable, which index analysis sees through, in the block that declares `p`."""
    done: list[Stmt] = []
    moves = 0
    rest, own = list(body), {*own, *(each.name.id for each in body if isinstance(each, Declare))}
    while rest:
        match statement := rest.pop(0):
            case Assign(Name() as name, value, op) if name.id in own and not name.type.is_float and moves < _MAX_MOVES:
                moves += 1
                moved = replace(name, id=name.id + "'")
                statement = Declare(moved, Binary(op, name, value) if op else value)
                rest = list(substitute_body(rest, {name.id: moved}))
                own.add(moved.id)
            case For() if headed := _with_own_counter(statement):
                rest.insert(0, headed)
                continue
            case For() if moves < _MAX_MOVES and (stepped := _stepped(statement, own)):
                moves += 1
                loop, after = stepped
                statement, rest = replace(loop, body=_without_moves(loop.body, ())), [*after, *rest]
            case If(_, then, otherwise):
                statement = replace(statement, then=_without_moves(then, ()), otherwise=_without_moves(otherwise, ()))
            case For() if _strides_over_grid(statement):  # a pointer that it moves is right only the first time round
                pointers = [each.id for each in find(statement.body, Name) if each.type.depth and each.id in own]
                statement = replace(statement, body=_without_moves(statement.body, pointers))
            case For() | Block():
                statement = replace(statement, body=_without_moves(statement.body, ()))
        done.append(statement)
    return tuple(done)


def _strides_over_grid(loop: For) -> bool:
    return any(each.kind in (Thread.GLOBAL_SIZE, Thread.GROUP_COUNT) for each in find(loop.step, ThreadId))


def _with_own_counter(loop: For) -> For | None:
    """`for (; i < n; i += step)`, or the same as a `while`, with a counter that is declared in its head."""
    step, body = (loop.step, loop.body) if loop.step else (loop.body[-1:], loop.body[:-1])
    if loop.init or len(step) != 1 or not (stepping := increment(step[0])) or not stepping[0].type.is_integer:
        return None
    name = stepping[0]
    own = {name.id: replace(name, id=f"{name.id}'")}
    condition, step, body = substitute(loop.condition, own), substitute_body(step, own), substitute_body(body, own)
    headed = replace(loop, init=(Declare(own[name.id], name),), condition=condition, step=step, body=body)
    return headed if counted(headed) else None


def _stepped(loop: For, own: Collection[str]) -> tuple[For, list[Stmt]] | None:
    """The loop with what it moves by a fixed step worked out from its counter, and the moves that it adds up to."""
    inner = [_stepped(each, own) if isinstance(each, For) else None for each in loop.body]
    parts = ((new[0], *new[1]) if new else (old,) for old, new in zip(loop.body, inner, strict=True))
    loop = replace(loop, body=tuple(each for part in parts for each in part))
    changes = Counter(each.target for each in find(loop.body, Assign))
    varying = assigned(loop.body) | declared(loop.body) | declared(loop.init) | assigned(loop.step)
    steps = {
        name: amount
        for name, amount in filter(None, map(increment, loop.body))
        if name.id in own and changes[name] == 1 and not name.type.is_float
        if not names_in(amount) & varying and not reads_memory(amount)
    }
    if not steps or (span := counted(loop)) is None:
        return None
    done, trips = (span.name - span.start) // span.step, (span.extent + span.step - 1) // span.step
    copies = {name.id: replace(name, id=f"{name.id}'{span.name.id}") for name in steps}
    first = [Declare(copies[name.id], Binary("+", name, done * amount)) for name, amount in steps.items()]
    after: list[Stmt] = [Assign(name, trips * amount, "+") for name, amount in steps.items()]
    return replace(loop, body=(*first, *substitute_body(loop.body, copies))), after


def _origin(buffer: Name, origins: Mapping[str, Expr]) -> str:
    """The parameter behind a local pointer that could not be seen through."""
    name = buffer.id
    for _ in origins:
        if name not in origins:
            break
        name = next((each.id for each in find(origins[name], Name) if each.type.depth), name)
    return name


def _last(access: Access) -> Poly | None:
    if access.index is not None:
        return access.index + (access.lanes - 1)
    if access.buffer.type.record and (struct := _holder(access.element, access.buffer)):
        return access.scope.poly(struct.index)
    is_one = isinstance(access.node, Call) and _ONE_ELEMENT.fullmatch(access.node.name)
    match access.element:
        case Index(base, index) if is_one and base == access.buffer and access.buffer.id not in _moved(access):
            return access.scope.poly(index)
        case Index(base, index) if isinstance(cast := expand(base), Cast) and (is_one or access.use is not Use.ESCAPE):
            pointer, offset = split_pointer(cast.operand)
            wide, narrow = cast.type.bytes, pointer.type.bytes
            if isinstance(pointer, Name) and wide and narrow and pointer.id not in _moved(access):
                if wide % narrow:
                    return Poly.of(offset + ((index + 1) * wide - 1) // narrow)
                return Poly.of(offset + (index + 1) * (wide // narrow) - 1)
    return None


def _holder(element: Expr, buffer: Name) -> Index | None:
    """The `p[i]` of `p[i].weights[j]`."""
    while isinstance(element := expand(element), Index | Member):
        if isinstance(element, Index) and expand(element.base) == buffer:
            return element
        element = element.base
    return None


def _moved(access: Access) -> set[str]:
    return {each.target.id for each in find(access.loops, Assign) if isinstance(each.target, Name)}
