"""The element types of vectors, and the values that an expression can take."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Literal, Name, Select, Unary
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import expand

ROUNDINGS = frozenset({"rint", "nearbyint", "lrint", "llrint", "round", "lround", "llround", "floor", "ceil", "trunc"})


def bits(element: Scalar) -> int:
    if element[0] not in "iuf" or element is Scalar.UNKNOWN:
        raise DeclinedError(f"vectors cannot hold a value of type `{element}`")
    return int(element[1:])


def sized(element: Scalar, width: int) -> Scalar:
    return Scalar(f"{element[0]}{width}")


def signed(width: int) -> Scalar:
    return Scalar(f"i{width}")


def unsigned(width: int) -> Scalar:
    return Scalar(f"u{width}")


def for_sign(stem: str, element: Scalar) -> str:
    """`vmaxu` for `vmax`, if the elements are unsigned."""
    return stem + "u" * (element[0] == "u")


def is_float(element: Scalar) -> bool:
    return element[0] == "f"


def is_signed(element: Scalar) -> bool:
    return element[0] == "i"


def converted(expr: Expr, to: Scalar) -> Expr:
    """With C's implicit conversion written out."""
    return expr if expr.type.scalar is to else Cast(expr, of=Type(to))


class Bounds(NamedTuple):
    """The least and the greatest value."""

    low: float
    high: float

    @staticmethod
    def of(element: Scalar) -> "Bounds":
        if element is Scalar.BOOL:
            return Bounds(0, 1)
        if element[0] not in "iu" or element is Scalar.UNKNOWN:
            return Bounds(-math.inf, math.inf)
        half = 1 << (bits(element) - 1)
        return Bounds(-half, half - 1) if is_signed(element) else Bounds(0, 2 * half - 1)

    def fits(self, element: Scalar) -> bool:
        whole = Bounds.of(element)
        return whole.low <= self.low and self.high <= whole.high

    def join(self, other: "Bounds") -> "Bounds":
        return Bounds(min(self.low, other.low), max(self.high, other.high))

    def holder(self, at_least: int = 8, prefer_signed: bool = False) -> Scalar:
        """The narrowest integer type with room for every value."""
        kinds = "iu" if prefer_signed else "ui"
        options = (Scalar(f"{kind}{width}") for width in (8, 16, 32, 64) if width >= at_least for kind in kinds)
        return next((each for each in options if self.fits(each)), Scalar.I64)


def bounds(expr: Expr, known: Mapping[str, Bounds]) -> Bounds:
    """What follows from types, constants and clamps. `known` has the variables that never change."""
    expr = expand(expr)
    found = _bounds(expr, lambda part, to: bounds(converted(part, to) if to else part, known), known)
    return found if found is not None and found.fits(expr.type.scalar) else Bounds.of(expr.type.scalar)


def _bounds(expr: Expr, of: Callable[[Expr, Scalar | None], Bounds], known: Mapping[str, Bounds]) -> Bounds | None:
    own = expr.type.scalar
    match expr:
        case Literal(value):
            return Bounds(value, value)
        case Name(name):
            return known.get(name)
        case Cast(operand) if own is not Scalar.BOOL:
            return _cast(of(operand, None), operand.type.scalar, own)
        case Unary("-", operand):
            inner = of(operand, own)
            return Bounds(-inner.high, -inner.low)
        case Select(_, then, otherwise):
            return of(then, own).join(of(otherwise, own))
        case Call(_, (a, b), "min" | "fmin" | "max" | "fmax" as op):
            pick = min if op.endswith("min") else max
            left, right = of(a, own), of(b, own)
            return Bounds(pick(left.low, right.low), pick(left.high, right.high))
        case Call(_, (operand,), "popcount"):
            return Bounds(0, bits(operand.type.scalar))
        case Call(_, (operand,), "abs" | "fabs"):
            inner = of(operand, own)
            return Bounds(0, max(-inner.low, inner.high))
        case Call(_, (operand,), op) if op in ROUNDINGS and all(map(math.isfinite, inner := of(operand, None))):
            return Bounds(math.floor(inner.low), math.ceil(inner.high))
        case Binary(op, left, right) if expr.type.is_integer:
            return _integer(op, of(left, own), of(right, None if op in ("<<", ">>") else own))
    return None


def _cast(inner: Bounds, source: Scalar, to: Scalar) -> Bounds | None:
    if not all(map(math.isfinite, inner)):
        return None
    if not is_float(to):
        return Bounds(math.trunc(inner.low), math.trunc(inner.high))
    # Rounding may carry a value past its bound, unless that is a small whole number.
    widens = is_float(source) and bits(source) <= bits(to)
    most = 2**11 if to is Scalar.F16 else 2**24
    return inner if widens or all(each == int(each) and abs(each) <= most for each in inner) else None


def _integer(op: str, left: Bounds, right: Bounds) -> Bounds | None:
    def corners(combine: Callable[[int, int], int]) -> Bounds:
        values = [combine(int(a), int(b)) for a in left for b in right]
        return Bounds(min(values), max(values))

    match op:
        case "+":
            return corners(int.__add__)
        case "-":
            return corners(int.__sub__)
        case "*":
            return corners(int.__mul__)
        case "<<" | ">>" if right.low >= 0 and right.high < 64:
            return corners(int.__lshift__ if op == "<<" else int.__rshift__)
        case ">>":
            return left.join(Bounds(0, 0))
        case "/" if right.low > 0:
            return corners(lambda a, b: -(-a // b) if a < 0 else a // b)
        case "%" if right.low > 0:
            return Bounds(0 if left.low >= 0 else 1 - right.high, right.high - 1)
        case "&" if left.low >= 0 or right.low >= 0:
            return Bounds(0, min(each.high for each in (left, right) if each.low >= 0))
        case "|" | "^" if left.low >= 0 and right.low >= 0:
            return Bounds(0, (1 << int(max(left.high, right.high)).bit_length()) - 1)
    return None
