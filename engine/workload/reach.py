"""Every access that a kernel makes to its buffers, also through helpers, moved pointers and casts."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.addresses import address_of, is_raw, step_of
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Thread, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted, increment
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Block, Body, Break, Continue, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.types import INT, UNKNOWN, Type
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in, substitute, substitute_body, transform, transform_body
from modelblaster.engine.workload.bounds import SUB_GROUPS, facts_at
from modelblaster.engine.workload.shadows import without_shadows

_MAX_CALL_DEPTH = 3
_MAX_MOVES = 24  # in one block; each rewrites the rest of it
_MAX_FORMULA = 5  # statements; each can multiply its length
_MAX_ACCESSES = 2000
_MAX_NODES = 1200  # enough for an index that is taken apart into four by subtraction
_MAX_FORKS = 3
_ONE_ELEMENT = re.compile(r"__(ld|st)[a-z]{2}|(__)?(sincos|sincospi|modf|frexp|fract|remquo)f?")  # of each pointer


@dataclass(frozen=True)
class Reach:
    buffer: str
    last: Poly | None  # the index of the last element touched, or None if it could not be worked out
    facts: list[Poly]
    access: Access
    per: int = 1  # `last` is in bytes if that is the only way to put it, and this many of them make an element
    address: Poly | None = None  # of the first byte touched
    width: int = 0  # the bytes touched
    view: Type = UNKNOWN  # the pointer's type, once a `void *` or a `char *` has been cast

    @property
    def alignment(self) -> int:
        """What the address is a multiple of."""
        record = self.view.record if not self.view.bytes else None
        own = record.layout().align if record else self.view.stored_bytes
        return max(own, self.access.element.type.bytes * (not self.view.as_float), 1)


def reaches(unit: Unit, kernel: Kernel) -> list[Reach]:
    params = [each.id for each in kernel.params]
    body = _without_moves(without_shadows(kernel.body, params), params)
    found = _reaches(body, unit.followed, [], {}, _MAX_CALL_DEPTH)
    return [reach for reach, _ in zip(found, range(_MAX_ACCESSES), strict=False)]


def _reaches(
    body: Body, helpers: Mapping[str, Function], outer: list[Poly], callers: Mapping[str, Expr], depth: int
) -> Iterator[Reach]:
    """`outer` and `callers` are the facts and the local pointers at the call, if this is a helper's body."""
    body = transform_body(body, partial(_formula, helpers, _MAX_CALL_DEPTH)) if helpers else body
    body = transform_body(body, partial(_steady, helpers))
    origins = {**callers, **_origins(body)}
    entered: set[int] = set()
    spans: dict[int, Range | None] = {}
    positions = _positions(body)
    for access in accesses_in(body, Scope(limit=_MAX_NODES)):
        facts, call = facts_at(access, spans) + outer, access.node
        facts += [access.scope.poly(stop) - name - 1 for name, stop in positions.items()]
        helper = helpers.get(call.name) if isinstance(call, Call) and access.use is Use.ESCAPE and depth else None
        if helper is None or not isinstance(call, Call) or len(call.args) != len(helper.params):
            yield _reach(access, origins, facts)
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
            yield from _reaches(inlined, helpers, facts, origins, depth - 1)


def _steady(helpers: Mapping[str, Function], call: Expr) -> Expr | None:
    """Lets variables be seen through that are passed to a helper, or that hold a place in a sub-group."""
    if not isinstance(call, Call) or call.pure:
        return None
    if call.name in helpers:  # one that takes references is never read as a call
        copies = (Cast(each, of=each.type) if each.type.is_integer else each for each in call.args)
        return replace(call, args=tuple(transform(each, partial(_steady, helpers)) for each in copies))
    return replace(call, pure=True, of=INT) if call.name in SUB_GROUPS else None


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


def _without_moves(body: Body, own: Collection[str], forks: int = _MAX_FORKS) -> Body:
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
            case If(_, then, otherwise) if forks and _points_anew(statement, own):
                arms = [_without_moves(_until_exit(each, rest), own, forks - 1) for each in (then, otherwise)]
                statement, rest = replace(statement, then=arms[0], otherwise=arms[1]), []
            case If(_, then, otherwise):
                statement = replace(statement, then=_without_moves(then, ()), otherwise=_without_moves(otherwise, ()))
            case For() if _strides_over_grid(statement):  # a pointer that it moves is right only the first time round
                pointers = [each.id for each in find(statement.body, Name) if each.type.depth and each.id in own]
                statement = replace(statement, body=_without_moves(statement.body, pointers))
            case For() | Block():
                statement = replace(statement, body=_without_moves(statement.body, ()))
        done.append(statement)
    return tuple(done)


def _points_anew(choice: If, own: Collection[str]) -> bool:
    """Whether its arms set or move a pointer, so that what follows has to be read once for each."""
    looped = assigned(find(choice, For))
    targets = (each.target for each in find(choice, Assign) if isinstance(each.target, Name))
    return any(each.type.depth and each.id in own and each.id not in looped for each in targets)


def _until_exit(arm: Body, rest: list[Stmt]) -> Body:
    return arm if arm and isinstance(arm[-1], Return | Break | Continue) else (*arm, *rest)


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


def _origins(body: Body) -> dict[str, Expr]:
    """What each local pointer is first set to."""
    found = {each.name.id: each.value for each in find(body, Declare) if each.name.type.depth}
    for each in find(body, Assign):
        if isinstance(each.target, Name) and found.get(each.target.id, each.value) is None:
            found[each.target.id] = each.value
    return {name: value for name, value in found.items() if value is not None}


def _origin(buffer: Name, origins: Mapping[str, Expr]) -> str:
    """The parameter behind a local pointer that could not be seen through."""
    name = buffer.id
    for _ in origins:
        if name not in origins:
            break
        name = next((each.id for each in find(origins[name], Name) if each.type.depth), name)
    return name


def _reach(access: Access, origins: Mapping[str, Expr], facts: list[Poly]) -> Reach:
    origin = _origin(access.buffer, origins)
    is_one = isinstance(access.node, Call) and _ONE_ELEMENT.fullmatch(access.node.name)
    found, size = address_of(access.element), step_of(access.buffer.type)
    casts = [each for each in (found.views if found else ()) if not is_raw(each)]
    # A helper may take a struct for bytes again, but it was first given a struct.
    view = next(iter(casts), found.views[-1] if found and found.views else access.buffer.type)
    view = view if is_raw(access.buffer.type) else access.buffer.type
    unknown = Reach(origin, None, facts, access, view=view)
    if found is None or not size or not (width := found.within or access.element.type.stored_bytes * access.lanes):
        return replace(unknown, last=_plain_last(access))
    if access.index is None and (access.buffer.id in _moved(access) or (access.use is Use.ESCAPE and not is_one)):
        return unknown
    is_recast = any(each.type.depth for each in find(origins.get(access.buffer.id, ()), Cast))
    if origin != access.buffer.id and (access.index is None or is_recast):
        return unknown
    start = sum((access.scope.poly(count) * each for count, each in found.steps), Poly())
    reach = replace(unknown, address=start, width=width)
    if (index := start.divided_by(Poly.of(size))) is not None or not start:
        return replace(reach, last=(index or Poly()) + (width - 1) // size)
    return replace(reach, last=start + (width - 1), per=size)


def _plain_last(access: Access) -> Poly | None:
    """For elements whose size is not known."""
    if access.index is not None:
        return access.index + (access.lanes - 1)
    is_one = isinstance(access.node, Call) and _ONE_ELEMENT.fullmatch(access.node.name)
    match access.element:
        case Index(base, index) if is_one and base == access.buffer and access.buffer.id not in _moved(access):
            return access.scope.poly(index)
    return None


def _moved(access: Access) -> set[str]:
    return {each.target.id for each in find(access.loops, Assign) if isinstance(each.target, Name)}
