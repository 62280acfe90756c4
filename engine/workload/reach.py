"""Every access that a kernel makes to its buffers, also through helpers, moved pointers and casts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.addresses import address_of, is_raw, step_of
from modelblaster.engine.ir.effects import assigned, has_opaque
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Select, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Declare, Empty, For, If, Return, Stmt
from modelblaster.engine.ir.types import INT, UNKNOWN, Type
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import find, substitute, substitute_body, transform, transform_body, walk
from modelblaster.engine.workload.bounds import SUB_GROUPS, facts_at
from modelblaster.engine.workload.moves import without_moves
from modelblaster.engine.workload.shadows import without_shadows

_MAX_CALL_DEPTH = 3
_MAX_FORMULA = 12  # statements; each can multiply its length
_MAX_ACCESSES = 2000
_MAX_NODES = 1200  # enough for an index that is taken apart into four by subtraction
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
    body = without_moves(without_shadows(transform_body(kernel.body, _if_not_null), params), params)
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
            # A real keeps its name, as nothing sees through a copy of it, and the caller may have tested it.
            reals = zip(helper.params, call.args, strict=True)
            same = {param.id: arg for param, arg in reals if isinstance(arg, Name) and arg.type.is_float}
            passed = [
                Declare(own[param.id], access.scope.inline(arg))
                for param, arg in zip(helper.params, call.args, strict=True)
            ]
            own |= {name: arg for name, arg in same.items() if name not in assigned(helper.body)}
            inlined = without_moves((*passed, *substitute_body(helper.body, own)), ())
            yield from _reaches(inlined, helpers, facts, origins, depth - 1)


def _steady(helpers: Mapping[str, Function], call: Expr) -> Expr | None:
    """Lets variables be seen through that are passed to a helper, or that hold a place in a sub-group."""
    if not isinstance(call, Call) or call.pure:
        return None
    if call.name in helpers:  # one that takes references is never read as a call
        return replace(call, args=tuple(transform(_copy(each), partial(_steady, helpers)) for each in call.args))
    return replace(call, pure=True, of=INT) if call.name in SUB_GROUPS else None


def _copy(argument: Expr) -> Expr:
    if isinstance(argument, Name) and argument.type.depth == 1:
        return Binary("+", argument, as_expr(0))
    return Cast(argument, of=argument.type) if argument.type.is_integer else argument


def _formula(helpers: Mapping[str, Function], depth: int, call: Expr) -> Expr | None:
    """What a helper returns that only works out an index, such as `at(row, col, width)`."""
    helper = helpers.get(call.name) if isinstance(call, Call) and depth else None
    if helper is None or not isinstance(call, Call) or len(call.args) != len(helper.params):
        return None
    if not all(each.is_integer for each in (helper.returns, *(param.type for param in helper.params))):
        return None
    values: dict[str, Expr] = {param.id: arg for param, arg in zip(helper.params, call.args, strict=True)}
    if sum(1 for _ in find(helper.body, Stmt)) > _MAX_FORMULA:
        return None
    found = _returned(without_moves(helper.body, values), values)
    return found and transform(found, partial(_formula, helpers, depth - 1))


def _returned(body: Body, values: dict[str, Expr]) -> Expr | None:
    """With early returns as choices. Each assignment has become a declaration."""
    for at, statement in enumerate(body):
        match statement:
            case Declare(name, value):
                values = values | ({name.id: substitute(value, values)} if value else {})
                if sum(1 for _ in walk(values.get(name.id, name))) > _MAX_NODES:
                    return None
            case Return(Expr() as value):
                return substitute(value, values)
            case If(condition, then, otherwise) if any(True for _ in find(statement, Return)):
                first, second = (_returned((*arm, *body[at + 1 :]), values) for arm in (then, otherwise))
                return first and second and Select(substitute(condition, values), first, second)
            case If() | Empty() if not has_opaque(statement) and not any(True for _ in find(statement, Assign)):
                pass
            case _:
                return None
    return None


def _if_not_null(pointer: Expr) -> Expr | None:
    """`mask ? mask + row : NULL` is accessed only as its first arm."""
    if not isinstance(pointer, Select):
        return None
    arms = [each for each in (pointer.then, pointer.otherwise) if any(name.type.depth for name in find(each, Name))]
    is_optional = len(arms) == 1 and arms[0].type.depth
    return transform(arms[0], _if_not_null) if is_optional else None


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
