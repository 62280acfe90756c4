"""Shifts and bitwise operations that are arithmetic, for which there are widening and rounding instructions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Literal, as_expr
from modelblaster.engine.ir.types import INT, Scalar
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import integers
from modelblaster.engine.rewrite.rvv.elements import Bounds, bits, converted, for_sign, is_signed

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes

TRUNCATE, NEAREST = Literal(2, "__RISCV_VXRM_RDN", of=INT), Literal(0, "__RISCV_VXRM_RNU", of=INT)


def as_arithmetic(lanes: Lanes, expr: Expr) -> Expr:
    """`high << 5 | low` of narrow values as `high * 32 + low`, which one instruction widens, multiplies and adds."""
    inner = expand(integers.bare(lanes, expr))
    if not isinstance(inner, Binary) or not inner.type.is_integer or not lanes.varies(inner):
        return expr
    own = inner.type.scalar
    left, right = converted(inner.left, own), converted(inner.right, own)
    if inner.op == "<<" and (count := try_evaluate(inner.right)) is not None and count > 0:
        width, span = integers.source_bits(lanes, left), lanes.bounds(inner)
        first = min(int(count), width - 1 - (span.low < 0))
        if span == Bounds.of(own) or bits(span.holder()) != 2 * width or width > 16:
            return expr
        product = Binary("*", left, as_expr(1 << first))
        return product if first == count else Binary("<<", product, as_expr(int(count) - first))
    are_apart = inner.op in ("|", "^") and not _ones(lanes, left) & _ones(lanes, right)
    if inner.op in ("+", "-") or are_apart:
        sides = as_arithmetic(lanes, left), as_arithmetic(lanes, right)
        if sides[0] is not left or sides[1] is not right:
            return Binary("+" if are_apart else inner.op, *(converted(each, own) for each in sides))
    return expr


def _ones(lanes: Lanes, expr: Expr) -> int:
    """The bits that may be set."""
    span, inner = lanes.bounds(expr), expand(integers.bare(lanes, expr))
    if span.low < 0:
        return -1
    most = int(span.high) if span.low == span.high else (1 << int(span.high).bit_length()) - 1
    match inner:
        case Binary("<<", left, right) if (count := try_evaluate(right)) is not None and 0 <= count < 64:
            return most & _ones(lanes, left) << int(count)
        case Binary("&", left, right):
            return most & _ones(lanes, left) & _ones(lanes, right)
        case Binary("|" | "^", left, right):
            return most & (_ones(lanes, left) | _ones(lanes, right))
    return most


def unrounded(lanes: Lanes, shift: Binary) -> Expr | None:
    """`x`, if this is `(x + half) >> count` with a sum that cannot wrap."""
    total, count = expand(integers.bare(lanes, shift.left)), try_evaluate(shift.right)
    if shift.op != ">>" or count is None or not 0 < count < 64 or not isinstance(total, Binary) or total.op != "+":
        return None
    value, half = sorted((total.left, total.right), key=lanes.varies, reverse=True)
    if try_evaluate(half) != 1 << int(count) - 1 or lanes.bounds(total) == Bounds.of(total.type.scalar):
        return None
    return converted(value, total.type.scalar)


def rounded_shift(lanes: Lanes, shift: Binary, element: Scalar, result: Scalar) -> Expr | None:
    """One instruction for the sum and the shift. The one that narrows also saturates, so the result must fit."""
    value = unrounded(lanes, shift) if lanes.has_modes else None
    if value is None or not lanes.bounds(value).fits(element) or not lanes.bounds(shift).fits(result):
        return None
    stem = for_sign("vnclip", element) + "_wx" if result is not element else f"vssr{'la'[is_signed(element)]}_vx"
    return lanes.op(stem, result, lanes.vector(value, element), shift.right, NEAREST, label="rounded")


def averaged(lanes: Lanes, expr: Expr) -> Expr | None:
    """`(a + b) >> 1`, `(a + b + 1) >> 1` or, for what is not negative, `/ 2`, in the operands' own width."""
    if not isinstance(expr, Binary) or (expr.op, try_evaluate(expr.right)) not in ((">>", 1), ("/", 2)):
        return None
    if expr.op == "/" and lanes.bounds(expr.left).low < 0:
        return None
    rounded = unrounded(lanes, Binary(">>", expr.left, as_expr(1)))
    total = expand(integers.bare(lanes, expr.left if rounded is None else rounded))
    if not isinstance(total, Binary) or total.op != "+" or lanes.bounds(total) == Bounds.of(total.type.scalar):
        return None
    sides = [converted(each, total.type.scalar) for each in (total.left, total.right)]
    element = integers.exact_element(lanes, *sides)
    if lanes.bounds(total).fits(element) or not all(map(lanes.varies, sides)) or not lanes.has_modes:
        return None
    first, second = (lanes.vector(each, element) for each in sides)
    mode = TRUNCATE if rounded is None else NEAREST
    return lanes.op(for_sign("vaadd", element) + "_vv", element, first, second, mode, label="mean")
