"""The value of an expression over known scalars, by C's rules but without overflow."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from modelblaster.engine.ir.expressions import Alias, Binary, Call, Cast, Expr, Literal, Name, Select, ThreadId, Unary
from modelblaster.engine.ir.walk import expand

_MAX_SHIFT = 64


class UnknownValueError(Exception):
    """The expression reads something that is not a known scalar, or has no value."""


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - _divide(a, b) * b,
    "<<": lambda a, b: a << min(b, _MAX_SHIFT),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "-": operator.neg,
    "!": operator.not_,
    "~": operator.invert,
}
CALLS: dict[str | None, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "cdiv": lambda a, b: _divide(a + b - 1, b),
    "ceil": lambda a: float(math.ceil(a)),
    "floor": lambda a: float(math.floor(a)),
    "sqrt": math.sqrt,
}


def evaluate(expr: Expr, scalars: Mapping[str, float]) -> float:
    """An `int` if the expression is an integer. A thread index is looked up as "KIND.DIM", such as "local.0"."""
    try:
        value = _value(expr, scalars)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise UnknownValueError(str(error)) from None
    return int(value) if isinstance(value, bool) else value


def try_evaluate(expr: Expr, scalars: Mapping[str, float] | None = None) -> float | None:
    try:
        return evaluate(expr, scalars or {})
    except UnknownValueError:
        return None


def _value(expr: Expr, scalars: Mapping[str, float]) -> float:
    result: float
    match expr:
        case Literal(value):
            result = value
        case Name(name) if name in scalars:
            result = scalars[name]
        case ThreadId(kind, dim) if f"{kind}.{dim}" in scalars:
            result = scalars[f"{kind}.{dim}"]
        case Alias():
            result = _value(expand(expr), scalars)
        case Unary(op, operand) if op in UNARY:
            result = UNARY[op](_value(operand, scalars))
        case Binary("&&", left, right):
            result = bool(_value(left, scalars) and _value(right, scalars))
        case Binary("||", left, right):
            result = bool(_value(left, scalars) or _value(right, scalars))
        case Binary(op, left, right) if op in BINARY:
            result = BINARY[op](_value(left, scalars), _value(right, scalars))
        case Select(condition, then, otherwise):
            result = _value(then if _value(condition, scalars) else otherwise, scalars)
        case Cast(operand) if expr.type.is_integer or expr.type.is_float:
            result = (int if expr.type.is_integer else float)(_value(operand, scalars))
        case Call(_, args, op) if op in CALLS:
            result = CALLS[op](*(_value(arg, scalars) for arg in args))
        case _:
            raise UnknownValueError(f"`{expr.id}` has no value" if isinstance(expr, Name) else "not a constant")
    return result
