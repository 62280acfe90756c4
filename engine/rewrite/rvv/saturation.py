"""Clamps to the whole range of a type, which saturating instructions do as they add or narrow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, as_expr
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import integers, packing
from modelblaster.engine.rewrite.rvv.elements import Bounds, bits, converted, for_sign, is_signed, sized, unsigned

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes


def saturated(lanes: Lanes, expr: Expr, element: Scalar) -> Expr | None:
    value = _unclamped(lanes, expr, element)
    if value is None or not lanes.bounds(expr).fits(element) or lanes.bounds(value).fits(element):
        return None
    inner = expand(integers.bare(lanes, value))
    return _added(lanes, inner, element) or _narrowed(lanes, inner, element)


def _added(lanes: Lanes, value: Expr, element: Scalar) -> Expr | None:
    if not isinstance(value, Binary) or value.op not in ("+", "-") or not lanes.varies(value.left):
        return None
    sides = (value.left, value.right)
    are_narrow = all(
        lanes.bounds(each).fits(element) and integers.source_bits(lanes, each) <= bits(element) for each in sides
    )
    if not are_narrow or bits(value.type.scalar) <= bits(element) or value.type.is_unsigned:
        return None
    left, right = (lanes.operand(each, element) for each in sides)
    return lanes.binary(for_sign("vsadd" if value.op == "+" else "vssub", element), element, left, right, "clamped")


def _narrowed(lanes: Lanes, value: Expr, element: Scalar) -> Expr | None:
    own, shift, mode = integers.exact_element(lanes, value), as_expr(0), packing.TRUNCATE
    if bits(own) <= bits(element):
        return None
    if isinstance(value, Binary) and value.op == ">>" and not lanes.varies(value.right):
        own, shift = integers.shift_element(lanes, value), lanes.guarded(value.right)
        unrounded = packing.unrounded(lanes, value) if lanes.has_modes else None
        value = converted(value.left, value.type.scalar)
        if unrounded is not None and lanes.bounds(unrounded).fits(own):
            value, mode = unrounded, packing.NEAREST
    if is_signed(element) and not is_signed(own):
        return None
    result = lanes.vector(value, own)
    if is_signed(own) and not is_signed(element):
        positive = lanes.op("vmax_vx", own, result, as_expr(0), label="positive")
        result = integers.resized(lanes, positive, unsigned(bits(own)))
    while bits(result.type.scalar) > bits(element):
        narrow = sized(element, bits(result.type.scalar) // 2)
        result = lanes.op(for_sign("vnclip", element) + "_wx", narrow, result, shift, mode, label="clamped")
        shift = as_expr(0)
    return result


def _unclamped(lanes: Lanes, expr: Expr, element: Scalar) -> Expr | None:
    limits = dict(zip(("max", "min"), Bounds.of(element), strict=True))
    found = None
    while isinstance(call := expand(integers.bare(lanes, expr)), Call) and call.op in limits and call.type.is_integer:
        value, limit = sorted(call.args, key=lanes.varies, reverse=True)
        if try_evaluate(limit) != limits.pop(call.op) or not lanes.bounds(value).fits(call.type.scalar):
            break
        found = expr = value
    return found
