"""A kernel's own `__local` variables become flat private arrays, since one work-item now has them all to itself."""

from dataclasses import replace
from functools import reduce
from operator import mul

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.references import without_references
from modelblaster.engine.ir.effects import assigned, declared, is_pure, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Cast, Expr, Index, Member, Name, Unary, VectorAt, as_expr
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, Stmt
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, transform, transform_body

_WIDEST = 16  # lanes
_OPERATORS = {"add": "+", "inc": "+", "sub": "-", "dec": "-", "and": "&", "or": "|", "xor": "^"}


def with_own_memory(body: Body) -> tuple[Body, frozenset[str]]:
    """Also gives the arrays' names. No name may hide another."""
    shared = [each for each in find(body, Declare) if _is_local_variable(each)]
    for declare in shared:
        body = _flattened(body, declare)
    return body, frozenset(each.name.id for each in shared)


def without_addresses(body: Body, taken: set[str]) -> Body:
    """With every variable and array of the kernel's own reached by its name alone."""
    arrays = frozenset(each.name.id for each in find(body, Declare) if each.shape)
    body = without_references(body, taken, arrays)
    _check_no_addresses(body, arrays)
    return body


def _is_local_variable(declare: Declare) -> bool:
    return declare.name.type.space is Space.LOCAL and declare.name.type.depth == len(declare.shape)


def _flattened(body: Body, declare: Declare) -> Body:
    old, shape = declare.name, declare.shape
    array = Name(old.id, of=replace(old.type, depth=1, space=Space.PRIVATE, volatile=False))

    def offset(place: Expr) -> Expr | None:
        """Of the first element of the array, or of a row of it."""
        match place := expand(place):
            case Name(old.id):
                return as_expr(0)
            case Index(base, index) if (start := offset(base)) is not None:
                return start + reduce(mul, shape[len(shape) - place.type.depth :], transform(index, rule))
        return None

    def rule(expr: Expr) -> Expr | None:
        if (at := offset(expr)) is None:
            return None
        if expr.type.depth > 1:
            raise DeclinedError(f"it takes the rows of `{old.id}` as a whole")
        return array + at if expr.type.depth else array[at]

    if not any(each is declare for each in body):
        raise DeclinedError(f"`{old.id}` is declared inside a block")
    flat = replace(declare, name=array, shape=(reduce(mul, shape, as_expr(1)),))
    if widths := [each.type.bytes for each in find(body, VectorAt) if each.aligned and root_of(each) == old]:
        flat = replace(flat, align=max(declare.align or 0, *widths))  # runtimes align local memory unasked
    if shape and (try_evaluate(flat.shape[0]) or _WIDEST) < _WIDEST:
        # Clang takes a vector load from a smaller array to be impossible, and misplaces the plain loads beside it.
        flat = replace(flat, shape=(as_expr(_WIDEST),), trailing="// padded to the size of a vector")
    body = tuple(flat if each is declare else transform_body((each,), rule)[0] for each in body)
    return transform_body(body, lambda each: Scope().inline(each) if isinstance(each, Index) else None)


def _check_no_addresses(body: Body, arrays: frozenset[str]) -> None:
    """A pointer would hide which variable a statement uses, and its type may name another address space."""
    targets = {id(call.args[0]) for call in find(body, Call) if call.is_atomic}
    variables = declared(body)

    def rule(expr: Expr) -> Expr | None:
        root = root_of(expr)
        if isinstance(expr, Index) and isinstance(expand(expr.base), Name | Index):
            transform(expr.index, rule)
            return expr if isinstance(expand(expr.base), Name) else rule(expand(expr.base))
        is_part = isinstance(expr, Unary) or (isinstance(expr, Member) and root is not None and root.id in variables)
        is_own = root is not None and (root.id in arrays or (is_part and not root.type.depth))
        if expr.type.depth and is_own and (id(expr) not in targets or any(e.type.depth for e in find(expr, Cast))):
            raise DeclinedError(f"where `{show(expr)}` is passed on to could not be followed")
        return expr if id(expr) in targets else None

    transform_body(_without_array_names(body), rule)


def _without_array_names(body: Body) -> Body:
    return tuple(
        Evaluate(each.value or as_expr(0)) if isinstance(each, Declare) else map_bodies(each, _without_array_names)
        for each in body
    )


def without_local_atomics(body: Body, arrays: frozenset[str]) -> Body:
    """For code that runs one work-item at a time, in which an update of the group's memory needs no lock."""
    done: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, lambda inner: without_local_atomics(inner, arrays))
        done += _plain(statement, arrays) or (statement,)
    for call in (each for each in find(done, Call) if each.is_atomic):
        if (root := root_of(call.args[0])) and root.id in arrays:
            raise DeclinedError(f"`{show(call)}` is part of a larger expression")
    return tuple(done)


def _plain(statement: Stmt, arrays: frozenset[str]) -> Body | None:
    match statement:
        case Evaluate(Call() as call) | Declare(_, Call() as call) | Assign(Name(), Call() as call, ""):
            root = root_of(call.args[0]) if call.is_atomic and is_pure(call.args) else None
        case _:
            return None
    if root is None or not (root.id in arrays or root.type.space is Space.LOCAL):
        return None
    kind, place = (call.op or "").removeprefix("atomic_"), Scope().inline(call.args[0][0])
    amount = call.args[1] if call.args[1:] else as_expr(1)
    amount = (
        amount if amount.type.scalar is place.type.scalar or not call.args[1:] else Cast(amount, of=place.type.value)
    )
    if assigned(statement) & names_in(call) or kind not in (*_OPERATORS, "min", "max"):
        return None
    extreme = Call(kind, (place, amount), kind, pure=True, of=place.type.value)
    update = Assign(place, amount, _OPERATORS[kind]) if kind in _OPERATORS else Assign(place, extreme)
    if isinstance(statement, Declare | Assign):
        return replace(statement, value=place), update
    return (replace(update, comments=statement.comments, trailing=statement.trailing),)
