"""Every read and write of memory in a body, with its index worked out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from modelblaster.engine.ir.effects import assigned, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Index, Member, Name, Select, Unary, VectorAt
from modelblaster.engine.ir.logic import conjuncts, negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Block, Body, Break, Continue, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.unit import Function
from modelblaster.engine.ir.walk import children, expand, find, names_in


class Use(StrEnum):
    READ = "read"
    WRITE = "write"  # `a[i] += x` is a read and a write
    ATOMIC = "atomic"
    ESCAPE = "escape"  # the pointer is handed to a function


@dataclass(frozen=True)
class Access:
    node: Expr  # as written, with its span
    element: Expr  # with the locals seen through: `x[t * width + c]` for `in[c]`
    buffer: Name  # a parameter, an array, or a pointer that could not be seen through
    subscripts: tuple[Poly, ...]  # outermost first; empty if the pointer changes or is cast
    use: Use
    lanes: int
    statement: Stmt
    loops: tuple[For, ...]  # outermost first
    guards: tuple[Expr, ...]  # as written; all hold here. Early exits count.
    scope: Scope  # `scope.poly` reads a guard's or a loop's limits in the same terms as the subscripts

    @property
    def index(self) -> Poly | None:
        return self.subscripts[0] if len(self.subscripts) == 1 else None

    @property
    def changes(self) -> bool:
        return self.use is not Use.READ


@dataclass(frozen=True)
class _Place:
    scope: Scope
    moving: frozenset[str]
    loops: tuple[For, ...] = ()
    guards: tuple[Expr, ...] = ()

    def given(self, condition: Expr) -> _Place:
        return replace(self, guards=(*self.guards, *conjuncts(condition)))


def accesses(function: Function) -> list[Access]:
    return accesses_in(function.body)


def accesses_in(body: Body, scope: Scope | None = None) -> list[Access]:
    """In the order in which they happen."""
    return list(_body(body, _Place(scope_for(body, scope), frozenset(assigned(body)))))


def scope_for(body: Body, outer: Scope | None = None) -> Scope:
    """The scope at the top of `body`: it knows what `body` changes."""
    stored = {root.id for assign in find(body, Assign) if (root := root_of(assign.target))}
    stored |= {name for call in find(body, Call) if not call.pure for name in _pointers_in(call)}
    for declare in reversed(list(find(body, Declare))):
        if declare.name.type.depth and declare.name.id in stored and declare.value is not None:
            stored |= _pointers_in(declare.value)
    fixed = {declare.name.id for declare in find(body, Declare) if declare.name.type.depth and not declare.shape}
    outer = outer or Scope()
    return replace(outer, changing=outer.changing | (stored - fixed) | assigned(body))


def _pointers_in(expr: Expr) -> set[str]:
    values = expr.args if isinstance(expr, Call) else (expr,)
    return {root.id for value in values if value.type.depth and (root := root_of(value))}


def _body(body: Body, place: _Place) -> Iterator[Access]:
    for statement in body:
        match statement:
            case If(condition, then, otherwise):
                yield from _reads(condition, statement, place)
                yield from _body(then, place.given(condition))
                yield from _body(otherwise, place.given(negate(condition)))
                if then and isinstance(then[-1], Return | Break | Continue):
                    place = place.given(negate(condition))
            case For():
                yield from _loop(statement, place)
            case Block(inner):
                yield from _body(inner, place)
            case Assign(target, value, op):
                yield from _reads(value, statement, place)
                if op:
                    yield from _element(target, Use.READ, statement, place)
                yield from _element(target, Use.WRITE, statement, place, with_subscripts=not op)
            case _:
                for part in children(statement):
                    if isinstance(part, Expr):
                        yield from _reads(part, statement, place)
                if isinstance(statement, Declare):
                    place = _declaring(statement, place)


def _declaring(declare: Declare, place: _Place) -> _Place:
    follows_moving = declare.name.type.depth and declare.value and _pointers_in(declare.value) & place.moving
    scope = place.scope.forgetting(declare.name.id) if follows_moving else place.scope.declaring(declare)
    return replace(place, scope=scope)


def _loop(loop: For, place: _Place) -> Iterator[Access]:
    yield from _body(loop.init, place)
    for first in loop.init:
        if isinstance(first, Declare):
            place = _declaring(first, place)
    span = counted(loop)
    inner = replace(
        place, loops=(*place.loops, loop), scope=place.scope.counting(span.name.id) if span else place.scope
    )
    yield from _reads(loop.condition, loop, inner)
    yield from _body(loop.body, inner)
    yield from _body(loop.step, inner)


def _reads(expr: Expr, statement: Stmt, place: _Place) -> Iterator[Access]:
    match meaning := expand(expr):
        case Index() | VectorAt():
            yield from _element(expr, Use.READ, statement, place)
        case Unary("&", operand):
            yield from _subscript_reads(operand, statement, place)
        case Select(condition, then, otherwise):
            yield from _reads(condition, statement, place)
            yield from _reads(then, statement, place.given(condition))
            yield from _reads(otherwise, statement, place.given(negate(condition)))
        case Binary("&&" | "||" as op, left, right):
            yield from _reads(left, statement, place)
            yield from _reads(right, statement, place.given(left if op == "&&" else negate(left)))
        case _:
            for part in children(meaning):
                if isinstance(part, Expr):
                    yield from _reads(part, statement, place)
            if isinstance(meaning, Call):
                yield from _handed_over(meaning, statement, place)


def _handed_over(call: Call, statement: Stmt, place: _Place) -> Iterator[Access]:
    use = Use.ATOMIC if call.is_atomic else Use.ESCAPE
    for pointer in call.args:
        if pointer.type.depth:
            for access in _element(pointer[0], use, statement, place, with_subscripts=False):
                yield replace(access, node=call, subscripts=access.subscripts if use is Use.ATOMIC else ())


def _subscript_reads(element: Expr, statement: Stmt, place: _Place) -> Iterator[Access]:
    match expand(element):
        case Member(inner) | VectorAt(inner):
            yield from _subscript_reads(inner, statement, place)
        case Index(base, index):
            yield from (_subscript_reads if isinstance(expand(base), Index) else _reads)(base, statement, place)
            yield from _reads(index, statement, place)


def _element(node: Expr, use: Use, statement: Stmt, place: _Place, with_subscripts: bool = True) -> Iterator[Access]:
    if with_subscripts:
        yield from _subscript_reads(node, statement, place)
    inner, lanes = expand(node), 1
    while isinstance(inner, Member | VectorAt):
        inner, lanes = (expand(inner.base), lanes) if isinstance(inner, Member) else (expand(inner.first), inner.lanes)
    if not isinstance(inner, Index) or inner.type.depth:
        return
    element = base = place.scope.inline(inner)
    subscripts: list[Poly] = []
    while isinstance(base := expand(base), Index):
        subscripts.insert(0, place.scope.poly(base.index))
        base = base.base
    if buffer := root_of(base) or next((name for name in find(base, Name) if name.type.depth), None):
        exact = isinstance(base, Name) and not names_in(base) & place.moving
        where = tuple(subscripts) if exact else ()
        yield Access(node, element, buffer, where, use, lanes, statement, place.loops, place.guards, place.scope)
