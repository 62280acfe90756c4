"""A softmax's running maximum and sum, and Welford's running mean and variance, are each two plain passes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import permutations

from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, Select, as_expr
from modelblaster.engine.ir.logic import MIRRORED
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.walk import expand, expand_all, find, map_bodies, names_in, rebuild, substitute, walk

Values = dict[str, Expr]
Test = Callable[[Expr], bool | None]  # whether a condition holds, if that is known

_MAX_NODES = 300  # a value put in for each use of its variable can double at each statement


def unfuse_online(body: Body) -> Body:
    done: list[Stmt] = []
    for statement in body:
        passes = _passes(statement, done) if isinstance(statement, For) else None
        done += passes or (map_bodies(statement, unfuse_online),)
    return tuple(done)


def _passes(loop: For, before: list[Stmt]) -> Body | None:
    span, carried = counted(loop), assigned(loop.body) - declared(loop.body)
    if span is None or not span.is_dense or not is_pure(loop) or len(carried) not in (2, 3):
        return None
    if not isinstance(loop.init[0], Declare) or names_in(span.start) & carried or any(find(loop.body, For)):
        return None
    known = [each for each in before if isinstance(each, Declare) and each.name.id not in assigned(before)]
    zero = {each.name.id for each in known if each.value is not None and try_evaluate(each.value) == 0}
    variables = dict.fromkeys(each for each in find(loop.body, Name) if each.id in carried)
    for first, second, *count in permutations(variables):
        if not first.type.is_float or first.type.lanes > 1 or first.type != second.type or second.id not in zero:
            continue
        found = None if count else _masked_softmax(loop, first, second) or _softmax(loop, first, second)
        if found is None and carried <= zero:
            found = _welford(loop, span, first, second, count[0] if count else None, zero - carried)
        if found is not None:
            return found
    return None


def _masked_softmax(loop: For, top: Name, total: Name) -> Body | None:
    """One that skips some elements."""
    *head, mask = loop.body
    if not isinstance(mask, If) or mask.otherwise or not all(isinstance(each, Declare) for each in head):
        return None
    if names_in((*head, mask.condition)) & {top.id, total.id} or assigned(mask) & declared(head):
        return None
    passes = _softmax(replace(loop, body=mask.then), top, total)
    return passes and tuple(map_bodies(each, lambda body: (*head, replace(mask, then=body))) for each in passes)


def _softmax(loop: For, top: Name, total: Name) -> Body | None:
    exp = next((each for each in find(loop.body, Call) if each.op in ("exp", "fast_exp")), None)
    if exp is None or exp.type.value != top.type:
        return None
    rising = _run(loop.body, {}, lambda condition: _exceeds(condition, top)[1], {top.id, total.id})
    value = (rising or {}).get(top.id)
    if value is None or names_in(value) & {top.id, total.id} or value.type.value != top.type:
        return None

    def test(condition: Expr, rises: bool) -> bool | None:
        other, holds = _exceeds(condition, top)
        return holds == rises if other == value else None

    term = replace(exp, args=(value - top,))
    scaled = total * replace(exp, args=(top - value,))
    for rises, wanted in ((True, (value, scaled + number(1, top.type))), (False, (top, total + term))):
        got = _run(loop.body, {}, lambda condition: test(condition, rises), {top.id, total.id})  # noqa: B023
        if got is None or not all(_same(got.get(a.id, a), b) for a, b in zip((top, total), wanted, strict=True)):
            return None
    maximum = If(value > top, (Assign(top, value),))
    return replace(loop, body=(maximum,)), _again(loop, Assign(total, term, "+"))


def _exceeds(condition: Expr, top: Name) -> tuple[Expr | None, bool | None]:
    """What a condition compares with `top`, and whether it holds when that is the greater."""
    if not isinstance(condition, Binary) or condition.op not in ("<", "<=", ">", ">="):
        return None, None
    if condition.right == top:
        return condition.left, ">" in condition.op
    return (condition.right, ">" in MIRRORED[condition.op]) if condition.left == top else (None, None)


def _welford(loop: For, span: Range, mean: Name, squares: Name, count: Name | None, zero: set[str]) -> Body | None:
    carried = {each.id for each in (mean, squares, count) if each is not None}
    got = _run(loop.body, {}, lambda _: None, carried)
    if got is None or not carried <= got.keys() or span.extent.type.is_unsigned != span.name.type.is_unsigned:
        return None
    if count is not None and not (count.type.bytes >= 4 and _same(got[count.id], count + number(1, count.type))):
        return None
    for value, divisor in _steps_towards(got[mean.id], mean):
        while isinstance(divisor, Cast) and divisor.type.is_float and divisor.type.bytes >= 4:
            divisor = divisor.operand
        divisor = substitute(divisor, dict.fromkeys(zero, as_expr(0)))
        counts = _same(divisor, got[count.id]) if count else Poly.of(divisor) == Poly.of(span.name - span.start + 1)
        if not counts or names_in(value) & carried or value.type.value != mean.type or reads_memory(span.extent):
            continue
        if _same(got[squares.id], squares + (value - mean) * (value - got[mean.id])):
            divide = (Assign(mean, span.extent, "/"), *([Assign(count, span.extent)] if count else []))
            first = replace(loop, body=(Assign(mean, value, "+"),))
            second = _again(loop, Assign(squares, (value - mean) * (value - mean), "+"))
            return first, If(span.start < span.stop, divide), second
    return None


def _steps_towards(new: Expr, mean: Name) -> Iterator[tuple[Expr, Expr]]:
    """The `x` and `n` of `mean + (x - mean) / n`."""
    match new:
        case Binary("+", old, Binary("/", Binary("-", value, again), divisor)) if old == again == mean:
            yield value, divisor


def _again(loop: For, update: Stmt) -> For:
    return replace(loop, body=(update,), comments=(), trailing=None, blank_before=False)


def _run(body: Body, start: Mapping[str, Expr], test: Test, carried: set[str]) -> Values | None:
    """Each variable's value after `body`, over the values before it. None if it stores, or branches in other ways."""
    values: Values | None = dict(start)
    for statement in body:
        if values is None:
            return None
        match statement:
            case Declare(name, None, ()):
                continue
            case Declare(name, Expr() as new, ()) | Assign(Name() as name, new):
                new = Binary(statement.op, name, new) if isinstance(statement, Assign) and statement.op else new
                new = _decided(substitute(expand_all(new), values), test, carried)
                if sum(1 for _ in walk(new)) > _MAX_NODES:
                    return None
                kept = name.type.depth or new.type.scalar is name.type.scalar
                values[name.id] = new if kept else Cast(new, of=name.type.value)
            case If(condition, then, otherwise):
                holds = test(substitute(expand_all(condition), values))
                values = None if holds is None else _run(then if holds else otherwise, values, test, carried)
            case _:
                return None
    return values


def _decided(expr: Expr, test: Test, carried: set[str]) -> Expr:
    """With the choices that depend on carried variables made, where `test` can, and `exp(a - a)` taken as one."""
    if not names_in(expr) & carried and not any(find(expr, Call)):
        return expr
    expr = rebuild(expand(expr), lambda part: _decided(part, test, carried) if isinstance(part, Expr) else part)
    match expr:
        case Call(_, (a, b), "fmax" | "max") if (holds := test(a > b)) is not None:
            return a if holds else b
        case Select(condition, a, b) if (holds := test(condition)) is not None:
            return a if holds else b
        case Call(_, (Binary("-", a, b),), "exp" | "fast_exp") if a == b:
            return number(1, expr.type)
        case Binary("*", a, b) if number(1, expr.type) in (a, b) and a.type == b.type:
            return b if a == number(1, expr.type) else a
    return expr


def _same(a: Expr, b: Expr) -> bool:
    """But for the order of the operands of `+` and `*`, and the types of literals."""
    if isinstance(a, Binary) and isinstance(b, Binary) and a.op == b.op and a.op in ("+", "*"):
        return any(_same(a.left, x) and _same(a.right, y) for x, y in permutations((b.left, b.right)))
    return a == b or (not names_in((a, b)) and try_evaluate(a) is not None and try_evaluate(a) == try_evaluate(b))
