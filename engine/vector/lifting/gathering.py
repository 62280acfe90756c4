"""The variables that a strip loop carries must only gather values, and gather each element's once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import EXTREMES, find_reductions
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Select, Unary
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Assign, Body, Declare, If, Stmt
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, substitute_body, transform_body
from modelblaster.engine.vector.lifting.symbols import has_across, is_across, may_have_wrapped, symbols_in
from modelblaster.engine.vector.lifting.values import IDEMPOTENT, is_neutral


def gathered(body: Body, by_lane: set[str], ranked: set[str]) -> tuple[Body, dict[str, str]]:
    """The body without its markers, and the operator of each carried variable.

    Those in `by_lane` are updated once for each element. The others are updated once for each strip, so may only
    take in what a reduction gives. Those in `ranked` hold an extreme and its position.
    """
    body = narrow_folds(body)
    unmarked = transform_body(body, _unmarked)
    found = find_reductions(unmarked)
    if owner := next((each for each in found if each.payload and each.variable.id not in ranked), None):
        raise DeclinedError(f"which lane gives `{owner.payload[0].id}` depends on VLEN")
    folds = {each.variable.id: each.op for each in found}
    _check(body, folds, by_lane | ranked, declared(body))
    return unmarked, folds


def narrow_folds(body: Body) -> Body:
    """Updates of 8- and 16-bit integers without C's detour through `int`, which would hide that they only gather."""

    def narrowed(value: Expr, of: Type) -> Expr:
        if isinstance(value, Call) and value.op in ("min", "max") and not is_across(value):
            args = tuple(narrowed(each, of) for each in value.args)
            return replace(value, args=args, of=of) if all(each.type.scalar is of.scalar for each in args) else value
        if isinstance(value, Cast) and value.type.scalar is of.scalar:
            return inner if (inner := narrowed(value.operand, of)).type.scalar is of.scalar else value
        return value

    def visit(statement: Stmt) -> Stmt:
        match statement:
            case Assign(Name() as name, value, "") if _is_narrow(name) and name.id in names_in(value):
                value = narrowed(value, name.type.value)
                is_implied = isinstance(value, Cast) and value.type.scalar is name.type.scalar
                return replace(statement, value=value.operand if isinstance(value, Cast) and is_implied else value)
        return map_bodies(statement, narrow_folds)

    return tuple(map(visit, body))


def _is_narrow(name: Name) -> bool:
    return name.type.is_integer and name.type.bytes < 4


def _unmarked(expr: Expr) -> Expr | None:
    return expr.args[0] if isinstance(expr, Call) and is_across(expr) else None


def in_place(body: Body, carried: set[str] | None = None) -> Body:
    """Writes out the locals that hold a strip's result or an accumulator's next value, where they are used."""
    carried = assigned(body) - declared(body) if carried is None else carried
    done: list[Stmt] = []
    rest = list(body)
    while rest:
        first = map_bodies(rest.pop(0), lambda inner: in_place(inner, carried))
        if isinstance(first, Declare) and first.value is not None and _is_passing(first.value, carried):
            uses = [at for at, each in enumerate(rest) if first.name.id in names_in(each)]
            crossed = rest[: uses[-1]] if uses else []
            stores = any(reads_memory(each.target) for each in find(crossed, Assign))
            moves = names_in(first.value) & assigned(crossed) or (stores and reads_memory(first.value))
            if uses and not moves and first.name.id not in assigned(rest):
                same = first.value.type.scalar is first.name.type.scalar
                value = first.value if same else Cast(first.value, of=first.name.type.value)
                rest = list(substitute_body(rest, {first.name.id: value}))
                rest[uses[0]] = replace(rest[uses[0]], comments=first.comments + rest[uses[0]].comments)
                continue
        done.append(first)
    return tuple(done)


def _is_passing(value: Expr, carried: set[str]) -> bool:
    return has_across(value) or bool(names_in(value) & carried)


def _check(body: Body, folds: Mapping[str, str], by_lane: set[str], local: set[str]) -> None:
    for statement in body:
        match statement:
            case If(Binary(_, a, b), (Assign(Name(name) as best, value, ""),), ()) if {a, b} == {
                best,
                value,
            } and name in folds.keys() - by_lane:
                _check_terms(best, folds[name], [value], local)
            case Assign(Name(name) as target, value, op) if name in folds and name not in by_lane:
                whole = Binary(op, target, value) if op else value
                _check_terms(target, folds[name], [each for each in terms(whole, folds[name]) if each != target], local)
            case Assign(Index() as target, value, "+" | "-") if _is_steady(target, local):
                _check_terms(target, "+", list(terms(value, "+")), local)
            case _ if has_across(map_bodies(statement, lambda _: ())):
                raise DeclinedError("a reduction of one strip is used for more than adding up, so depends on VLEN")
            case _:
                for part in ("then", "otherwise", "body"):
                    _check(getattr(statement, part, ()), folds, by_lane, local)


def _per_strip(target: Expr) -> DeclinedError:
    return DeclinedError(f"`{show(target)}` changes once for each strip, so depends on VLEN")


def _is_steady(expr: Expr, local: set[str]) -> bool:
    return not (symbols_in(expr) or has_across(expr) or names_in(expr) & local)


def _check_terms(target: Expr, op: str, found: list[Expr], local: set[str]) -> None:
    for term in found:
        if not (
            _is_whole_strip(term, op, local) or is_neutral(op, term) or (op in IDEMPOTENT and _is_steady(term, local))
        ):
            raise _per_strip(target)
        for strip in filter(may_have_wrapped, find(term, Call)):
            if target.type.is_float or target.type.bytes > strip.type.bytes:
                raise DeclinedError(f"whether a strip's sum overflows before `{show(target)}` takes it depends on VLEN")


def _is_whole_strip(term: Expr, op: str, local: set[str]) -> bool:
    match term:
        case Call(_, (value,), own) if is_across(term):
            return own == op and not has_across(value)
        case Cast(inner) if term.type.is_float or (inner.type.is_integer and term.type.bytes >= inner.type.bytes):
            return _is_whole_strip(inner, op, local)
        case Unary("-", inner) if op == "+":
            return _is_whole_strip(inner, op, local)
        case Binary("*", a, b) if op == "+" and term.type.is_float:
            factor, inner = (a, b) if has_across(b) else (b, a)
            return _is_steady(factor, local) and _is_whole_strip(inner, op, local)
    return False


def terms(value: Expr, op: str) -> Iterator[Expr]:
    """The operands of a chain of one operator. A multiply-add's product is one, and what is taken away is negated."""
    match meaning := expand(value):
        case Binary(own, left, right) if own == op:
            yield from (*terms(left, op), *terms(right, op))
        case Binary("-", left, right) if op == "+":
            yield from (*terms(left, op), *(Unary("-", each) for each in terms(right, op)))
        case Call(_, (a, b, c), "fma") if op == "+":
            yield from (*terms(c, op), Binary("*", a, b))
        case Call(_, (a, b), str(own)) if EXTREMES.get(own) == op and not is_across(meaning):
            yield from (*terms(a, op), *terms(b, op))
        case Select(Binary("<" | "<=" | ">" | ">=" as test, left, right), a, b) if {a, b} == {left, right}:
            is_max = (test[0] == ">") == (a == left)
            yield from (*terms(a, op), *terms(b, op)) if op == ("max" if is_max else "min") else (value,)
        case _:
            yield value
