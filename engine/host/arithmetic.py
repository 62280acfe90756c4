"""Sums on numbers that keep their formulas."""

import math

from modelblaster.engine.host.values import Number
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Literal, Unary, arithmetic, as_expr
from modelblaster.engine.ir.types import DOUBLE, INT, Type

_VAST = 2**64


def number(value: float) -> Number:
    return Number(
        Literal(value, of=DOUBLE if isinstance(value, float) else INT), value if math.isfinite(value) else None
    )


def _result(expr: Expr, over_values: Expr | None) -> Number:
    value = try_evaluate(over_values) if over_values else None
    return Number(expr, value if value is not None and math.isfinite(value) and abs(value) < _VAST else None)


def _literal(operand: Number) -> Expr | None:
    return None if operand.value is None else number(operand.value).expr


def binary(op: str, left: Number, right: Number) -> Number:
    a, b = _literal(left), _literal(right)
    expr = arithmetic(op, left.expr, right.expr) if op in ("+", "-", "*", "/") else Binary(op, left.expr, right.expr)
    result = _result(expr, a and b and Binary(op, a, b))
    if op == "%" and (left.value is None or left.spread):
        return Number(expr, result.value, (number(0), right))
    if op in ("+", "-") and left.spread and not right.spread:
        return Number(expr, result.value, (binary(op, left.spread[0], right), binary(op, left.spread[1], right)))
    return binary(op, right, left) if op == "+" and right.spread and not left.spread else result


def unary(op: str, operand: Number) -> Number:
    value = _literal(operand)
    return _result(Unary(op, operand.expr), value and Unary(op, value))


def function(op: str, *operands: Number) -> Number:
    """`min`, `max`, `abs`, `ceil`, `floor` or `sqrt`."""
    is_real = op in ("ceil", "floor", "sqrt") or any(each.expr.type.is_float for each in operands)
    of, values = DOUBLE if is_real else INT, [value for each in operands if (value := _literal(each))]
    expr: Expr = Call(op, tuple(each.expr for each in operands), op, True, of=of)
    match op, operands[0].expr:
        case "ceil" | "floor", whole if exact := _whole(whole):
            expr = Cast(exact, of=DOUBLE)
        case "ceil" | "floor", Binary("/", top, bottom) if (total := _whole(top)) and (size := _whole(bottom)):
            expr = Cast(Call("cdiv", (total, size), "cdiv", True, of=INT) if op == "ceil" else total // size, of=DOUBLE)
    return _result(expr, Call(op, tuple(values), op, True, of=of) if len(values) == len(operands) else None)


def real_function(op: str, *operands: Number) -> Number | None:
    """One of `math`'s, which no formula can hold. None unless its value is known."""
    try:
        return number(float(getattr(math, op)(*(each.value for each in operands))))
    except (ArithmeticError, TypeError, ValueError):
        return None


def converted(operand: Number, to: Type) -> Number:
    value, is_real = operand.value, operand.expr.type.is_float
    if to.is_float and not is_real:
        return Number(Cast(operand.expr, of=DOUBLE), None if value is None else float(value), operand.spread)
    if to.is_integer and is_real:
        expr = _whole(operand.expr) or Cast(operand.expr, of=INT)
        return Number(expr, None if value is None or abs(value) >= _VAST else int(value), operand.spread)
    return operand


def _whole(expr: Expr) -> Expr | None:
    """A real that was made of integers by sums and products, as an integer."""
    match expr:
        case _ if not expr.type.is_float:
            return expr
        case Cast(operand):
            return _whole(operand)
        case Literal(float(value)) if value.is_integer():
            return as_expr(int(value))
        case Binary("+" | "-" | "*" as op, left, right) if (a := _whole(left)) and (b := _whole(right)):
            return arithmetic(op, a, b)
    return None
