"""Takes out what a kernel did only for the sake of its tiles: two loops for one, and guards that pad with zeros."""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from modelblaster.engine.forms.cooperation.staging import UNWRITTEN, Block, in_polynomials
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.dead import drop_dead
from modelblaster.engine.ir.access import accesses_in, scope_for
from modelblaster.engine.ir.build import cdiv
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Select, Thread, ThreadId, as_expr
from modelblaster.engine.ir.logic import all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted, own_jumps
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import (
    expand,
    find,
    map_bodies,
    names_in,
    substitute,
    substitute_body,
    transform,
    transform_body,
)

_SAMPLES = 200


def with_constants(body: Body, block: Block) -> Body:
    """With numbers for the block's known sizes, and for the locals that only name a number."""

    def size(expr: Expr) -> Expr | None:
        is_size = isinstance(expr, ThreadId) and expr.kind is Thread.LOCAL_SIZE
        return as_expr(known) if isinstance(expr, ThreadId) and is_size and (known := block[expr.dim]) else None

    body, changing = transform_body(body, size), assigned(body)
    for at, each in enumerate(body):
        is_steady = isinstance(each, Declare) and each.name.type == INT and each.name.id not in changing
        if is_steady and isinstance(each, Declare) and each.value and isinstance(try_evaluate(each.value), int):
            return (*body[:at], *with_constants(substitute_body(body[at + 1 :], {each.name.id: each.value}), block))
    return body


def untiled(body: Body) -> Body:
    body = _under_last_guard(drop_dead(body))
    scope = scope_for(body)
    body = drop_dead(_given(_joined(_given(body, scope, []), scope), scope, []))
    if UNWRITTEN.id in names_in(body):
        raise DeclinedError("it may read shared memory that it has not filled")
    return body


def _under_last_guard(body: Body) -> Body:
    """Threads outside the data were only there to help copy."""
    *before, last = body or (None,)
    if not isinstance(last, If) or last.otherwise or any(each.changes for each in accesses_in(tuple(before))):
        return body
    head: list[Stmt] = []
    work: list[Stmt] = []
    for statement in before:
        is_index = isinstance(statement, Declare) and is_pure(statement) and not reads_memory(statement)
        (head if is_index and not names_in(statement) & (assigned(body) | declared(work)) else work).append(statement)
    if names_in(last.condition) & (assigned(work) | declared(work)):
        return body
    return (*head, replace(last, then=(*work, *last.then)))


def _slack(condition: Expr, scope: Scope) -> Poly | None:
    """What is zero or more wherever a comparison of indices holds."""
    match expand(condition):
        case Binary("<" | "<=" | ">" | ">=" as op, left, right) if left.type.is_integer and right.type.is_integer:
            low, high = (left, right) if "<" in op else (right, left)
            slack = scope.poly(high) - scope.poly(low) - int("=" not in op)
            return None if slack.names & scope.changing else slack
    return None


def _given(body: Body, scope: Scope, facts: list[Poly]) -> Body:
    """Without the conditions that the guards and loops round them make true."""

    def unknown(condition: Expr) -> Expr | None:
        gaps = ((each, _slack(each, scope)) for each in conjuncts(condition))
        return all_of(each for each, gap in gaps if gap is None or not any(_covers(gap - fact) for fact in facts))

    def rule(expr: Expr) -> Expr | None:
        if not isinstance(expr, Select):
            return None
        then, left = transform(expr.then, rule), unknown(expr.condition)
        return then if left is None else Select(left, then, transform(expr.otherwise, rule))

    done: list[Stmt] = []
    for statement in body:
        if isinstance(statement, If):
            more = [gap for each in conjuncts(statement.condition) if (gap := _slack(each, scope)) is not None]
            then, left = _given(statement.then, scope, facts + more), unknown(statement.condition)
            otherwise = _given(statement.otherwise, scope, facts)
            done += then if left is None else (replace(statement, condition=left, then=then, otherwise=otherwise),)
        elif isinstance(statement, For) and (span := counted(statement)):
            inner = scope.counting(span.name.id)
            limits = (_slack(each, inner) for each in (span.name < span.stop, span.name >= span.start))
            more = [each for each in limits if each is not None]
            done.append(replace(statement, body=_given(statement.body, inner, facts + more)))
        else:
            done += (statement,) if isinstance(statement, For) else transform_body((statement,), rule)
        scope = scope.declaring(statement) if isinstance(statement, Declare) else scope
    return tuple(done)


def _covers(gap: Poly) -> bool:
    return gap.constant is not None and gap.constant >= 0


def _joined(body: Body, scope: Scope) -> Body:
    done: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, partial(_joined, scope=scope))
        done.append((_one_loop(statement, scope) if isinstance(statement, For) else None) or statement)
        scope = scope.declaring(statement) if isinstance(statement, Declare) else scope
    return tuple(done)


def _one_loop(outer: For, scope: Scope) -> For | None:
    """A loop over tiles round a loop over one tile's elements, as a loop over all the elements."""
    *head, inner = outer.body or (None,)
    if (tiles := counted(outer)) is None or not isinstance(inner, For) or not isinstance(outer.init[0], Declare):
        return None
    scope = scope.counting(tiles.name.id)
    for statement in head:
        scope = scope.declaring(statement) if isinstance(statement, Declare) else scope
    local = {name: value for name, value in scope.values.items() if name in declared(head)}
    if len(local) < len(head) or any(own_jumps(inner.body)):
        return None
    (inner,) = substitute_body((inner,), local)
    assert isinstance(inner, For)
    span, work = _whole_tile(inner, scope)
    step, size = scope.poly(tiles.step).constant, span and scope.poly(span.stop).constant
    if not span or not step or not size or not span.is_dense or scope.poly(span.start) or scope.poly(tiles.start):
        return None
    meant = transform_body(work, scope.inline)
    shifted = substitute_body(meant, {tiles.name.id: tiles.name + step, span.name.id: span.name - size})
    if transform_body(shifted, in_polynomials) != transform_body(meant, in_polynomials):
        return None
    work = transform_body(work, lambda each: _without(each, tiles))
    padded = (tiles.stop if step == 1 else cdiv(tiles.stop, tiles.step)) * span.stop
    inside = scope.counting(span.name.id)
    stop = next((each for each in _ends(work, span, inside) if _never_less(scope, padded, each)), padded)
    return replace(span, stop=stop).loop(work)


def _whole_tile(loop: For, scope: Scope) -> tuple[Range | None, Body]:
    """A loop that stops short in the last tile, as one over a whole tile with a guard."""
    tests = conjuncts(loop.condition)
    match expand(scope.inline(loop.condition)):
        case Binary("<", counter, Call(_, limits, "min")):
            tests = [counter < each for each in limits]
    for test in tests:
        span, guards = counted(replace(loop, condition=test)), [each for each in tests if each is not test]
        if span and scope.poly(span.stop).constant and isinstance(loop.init[0], Declare):
            slacks = (_slack(each, scope.counting(span.name.id)) for each in guards)
            if all(each and each.coefficient(span.name) == Poly.of(-1) for each in slacks):
                return span, loop.body if (guard := all_of(guards)) is None else (If(guard, loop.body),)
    return None, ()


def _without(expr: Expr, tiles: Range) -> Expr | None:
    """In the first tile, with no `0 * TILE` left behind."""
    if isinstance(expr, Binary) and expr.op in "+-*" and expr.type.is_integer and tiles.name.id in names_in(expr):
        left, right = (transform(each, lambda part: _without(part, tiles)) for each in (expr.left, expr.right))
        return left + right if expr.op == "+" else left - right if expr.op == "-" else left * right
    return as_expr(0) if expr == tiles.name else None


def _ends(work: Body, span: Range, scope: Scope) -> Iterator[Expr]:
    """Limits of the counter, past which the loop's body changes nothing."""
    for test in dict.fromkeys(find(work, Binary)):
        slack = _slack(test, scope)
        if slack and slack.coefficient(span.name) == Poly.of(-1) and _does_nothing(work, slack, scope):
            limit = test.right if test.op == "<" and test.left == span.name else None
            yield limit or (slack + span.name + 1).expr()


def _does_nothing(work: Body, failed: Poly, scope: Scope) -> bool:
    def fails(condition: Expr) -> bool:
        return any(_slack(each, scope) == failed for each in conjuncts(condition))

    def rule(expr: Expr) -> Expr | None:
        return transform(expr.otherwise, rule) if isinstance(expr, Select) and fails(expr.condition) else None

    known: dict[str, Expr] = {}
    for statement in transform_body(work, rule):
        match statement:
            case Declare(name, Expr() as value) if name.id not in assigned(work):
                known[name.id] = substitute(value, known)
            case If(condition, _, ()) if fails(condition):
                pass
            case Assign(total, Call(_, (a, b, c), "fma" | "mad"), "") if c == total:
                if try_evaluate(substitute(a * b, known)) != 0:
                    return False
            case Assign(total, Binary("+", first, value), "") if first == total:
                if try_evaluate(substitute(value, known)) != 0:
                    return False
            case Assign(_, value, "+" | "-") if try_evaluate(substitute(value, known)) == 0:
                pass
            case _:
                return False
    return True


def _never_less(scope: Scope, total: Expr, limit: Expr) -> bool:
    """Whether the tiles reach the limit, at every size tried."""
    total, limit, draw = scope.inline(total), scope.inline(limit), random.Random(0)
    for ceiling in range(1, _SAMPLES):
        sizes = {name: draw.randint(0, ceiling * ceiling) for name in sorted(names_in((total, limit)))}
        reached, wanted = try_evaluate(total, sizes), try_evaluate(limit, sizes)
        if reached is None or wanted is None or reached < wanted:
            return False
    return True
