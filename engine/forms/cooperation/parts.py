"""Partial results: which lanes' work a value holds, and what merging two of them gives."""

import math
from dataclasses import dataclass, replace

from modelblaster.engine.forms.reductions import EXTREMES
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Select, as_expr
from modelblaster.engine.ir.walk import expand

IDENTITIES = {"+": 0, "*": 1, "^": 0, "|": 0, "max": -math.inf, "min": math.inf}
IDEMPOTENT = frozenset({"max", "min", "|", "&"})


@dataclass(frozen=True)
class Part:
    """The values that `source` has in some lanes, merged."""

    source: Name
    lanes: int  # a bit for each
    op: str | None  # None while it is one lane's own
    floor: Expr | None = None  # what else went into an extreme


# An expression is the same for the whole team, and is in the serial code's terms. None is not known.
Value = int | Expr | Part | None


def merging(expr: Expr) -> tuple[str, Expr, Expr] | None:
    """The operator and its operands, if `expr` could merge partial results."""
    match expr:
        case Binary(op, left, right) if op in IDENTITIES or op in IDEMPOTENT:
            return op, left, right
        case Call(_, (left, right), str(op)) if op in EXTREMES:
            return EXTREMES[op], left, right
        case Select(condition, then, otherwise):
            match expand(condition):
                case Binary("<" | "<=" | ">" | ">=" as op, left, right) if {left, right} == {then, otherwise}:
                    return "max" if (">" in op) == (left == then) else "min", then, otherwise
    return None


def merged(op: str, left: Value, right: Value) -> Value:
    """None unless the result is a partial one again, or both are the padding of lanes that have none."""
    if isinstance(right, Part) and not isinstance(left, Part):
        left, right = right, left
    if right is None or left is None:
        return None
    if not isinstance(left, Part):
        return left if left == right and (op in IDEMPOTENT or is_identity(op, left)) else None
    if left.op not in (op, None):
        return None
    if isinstance(right, Part):
        twice = left.lanes & right.lanes and op not in IDEMPOTENT
        if twice or right.source != left.source or right.op not in (op, None):
            return None
        both = replace(left, lanes=left.lanes | right.lanes, op=op)
        return both if right.floor is None else merged(op, both, right.floor)
    if is_identity(op, right):
        return replace(left, op=op)
    floor = as_expr(right)
    return replace(left, op=op, floor=floor) if op in IDEMPOTENT and left.floor in (None, floor) else None


def is_identity(op: str, value: Value) -> bool:
    return isinstance(value, int | Expr) and try_evaluate(as_expr(value)) == IDENTITIES.get(op, ())
