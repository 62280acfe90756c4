"""Recognises the variables that a loop folds its iterations into."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Select
from modelblaster.engine.ir.logic import MIRRORED
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Assign, Body, For, If, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand, names_in

_IDENTITIES = {"+": 0, "*": 1, "^": 0}
_IDEMPOTENT = frozenset({"&", "|", "&&", "||"})
EXTREMES = {"fmax": "max", "max": "max", "fmin": "min", "min": "min"}


@dataclass(frozen=True)
class Reduction:
    """`variable` only ever gathers values with `op`, so partial results can be merged in any order."""

    variable: Name
    op: str  # + * ^ & | && || max min
    function: Call | None = field(default=None, compare=False)  # the author's `fmaxf`, if they did not compare
    payload: tuple[Name, ...] = ()  # set whenever an extreme is: `at = j`
    last_wins: bool = False  # among equal extremes, which matters to the payload
    position: Name | None = None  # the one of the payload that holds the loop's counter, and so breaks ties

    @property
    def identity(self) -> Expr | None:
        """What a partial result starts from, with the variable's own first value merged in once.

        None where each can start from that first value (and the payload's), since merging it twice changes nothing.
        """
        return number(_IDENTITIES[self.op], self.variable.type) if self.op in _IDENTITIES else None

    def combine(self, left: Expr, right: Expr) -> Expr:
        if self.function is not None:
            return replace(self.function, args=(left, right))
        if self.op in ("max", "min"):
            return Select(self.beats(right, left), right, left)
        return Binary(self.op, left, right)

    def beats(self, value: Expr, best: Expr, at: Expr | None = None, best_at: Expr | None = None) -> Expr:
        """Whether an extreme, found at position `at`, replaces another."""
        better = value > best if self.op == "max" else value < best
        if at is None or best_at is None:
            return better
        return Binary(
            "||", better, Binary("&&", Binary("==", value, best), at > best_at if self.last_wins else at < best_at)
        )


def find_reductions(body: Body, counter: Name | None = None) -> tuple[Reduction, ...]:
    """One for each outer variable that `body` changes. Raises `DeclinedError` if one is carried in any other way."""
    carried = assigned(body) - declared(body)
    found: dict[str, Reduction] = {}
    for reduction in _updates(body, carried, counter):
        if found.setdefault(reduction.variable.id, reduction) != reduction:
            raise DeclinedError(f"`{reduction.variable.id}` is updated in two different ways")
    owners = [name.id for each in found.values() for name in (each.variable, *each.payload)]
    for name in sorted(carried):
        if owners.count(name) != 1:
            raise _carried(name)
    return tuple(found.values())


def _carried(name: str) -> DeclinedError:
    return DeclinedError(f"`{name}` carries a value from one iteration to the next")


def _updates(body: Body, carried: set[str], counter: Name | None) -> Iterator[Reduction]:
    for statement in body:
        if not names_in(statement) & carried:
            continue
        if (update := _update(statement, carried, counter)) is not None:
            yield update
        elif isinstance(statement, If) and not names_in(statement.condition) & carried:
            yield from _updates((*statement.then, *statement.otherwise), carried, counter)
        elif isinstance(statement, For) and not names_in(replace(statement, body=())) & carried:
            yield from _updates(statement.body, carried, counter)
        else:
            raise _carried(min(names_in(statement) & carried))


def _update(statement: Stmt, carried: set[str], counter: Name | None) -> Reduction | None:
    match statement:
        case Assign(Name() as name, value, op) if name.id in carried:
            found = _fold(name, expand(Binary(op, name, value) if op else value), carried)
            # Each step of `count += 0.5f` rounds, and each of `flag += n` saturates.
            exact = name.type.is_float or (value.type.is_integer or value.type.scalar is Scalar.BOOL)
            is_flag = name.type.scalar is Scalar.BOOL
            return found if found and exact and (not is_flag or found.op in _IDEMPOTENT) else None
        case If(condition, then, ()) if all(isinstance(each, Assign) and not each.op for each in then):
            return _extreme(expand(condition), [each for each in then if isinstance(each, Assign)], carried, counter)
    return None


def _fold(name: Name, value: Expr, carried: set[str]) -> Reduction | None:
    def free(*parts: Expr) -> bool:
        return not names_in(parts) & carried

    def inner(part: Expr, op: str) -> bool:
        return part == name or ((found := _fold(name, expand(part), carried)) is not None and found.op == op)

    match value:
        case Binary("-", left, right) if inner(left, "+") and free(right):
            return Reduction(name, "+")
        case Binary(op, left, right) if op in _IDENTITIES or op in _IDEMPOTENT:
            if (inner(left, op) and free(right)) or (inner(right, op) and free(left)):
                return Reduction(name, op)
        case Call(_, (a, b, c), "fma" | "mad") if inner(c, "+") and free(a, b):
            return Reduction(name, "+")
        case Call(_, (a, b), str(op)) if op in EXTREMES and value.type.scalar is name.type.scalar:
            if (inner(a, EXTREMES[op]) and free(b)) or (inner(b, EXTREMES[op]) and free(a)):
                return Reduction(name, EXTREMES[op], value)
        case Select(condition, then, otherwise) if name in (then, otherwise):
            new = then if otherwise == name else otherwise
            found = _extreme(expand(condition), [Assign(name, new)], carried, None)
            return (
                found
                if found is None or otherwise == name
                else replace(found, op="min" if found.op == "max" else "max")
            )
    return None


def _extreme(condition: Expr, updates: list[Assign], carried: set[str], counter: Name | None) -> Reduction | None:
    """`if (v > best) { best = v; at = j; }`"""
    if not isinstance(condition, Binary) or condition.op not in ("<", "<=", ">", ">="):
        return None
    op, value, best = condition.op, condition.left, condition.right
    if names_in(value) & carried:
        op, value, best = MIRRORED[op], best, value
    if not isinstance(best, Name) or best.id not in carried or value.type.scalar is not best.type.scalar:
        return None
    others = [each for each in updates if each.target != best]
    if [each.value for each in updates if each.target == best] != [value]:
        return None
    if names_in(each.value for each in updates) & carried:
        return None
    payload = tuple(each.target for each in others if isinstance(each.target, Name) and each.target.id in carried)
    at = next((each.target for each in others if _holds_counter(each, counter)), None)
    if len(payload) < len(others) or (payload and counter is not None and at is None):
        return None
    position = at if isinstance(at, Name) else None
    return Reduction(best, "max" if ">" in op else "min", None, payload, bool(payload) and "=" in op, position)


def _holds_counter(update: Assign, counter: Name | None) -> bool:
    """A narrow variable wraps round in a long row, and could not break ties."""
    if counter is None or update.target.type.bytes < min(counter.type.bytes, 4):
        return False
    return update.value.type.is_integer and Poly.of(update.value) == Poly.of(counter)
