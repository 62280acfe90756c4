"""Integer arithmetic in the narrowest lanes that give C's result.

C computes in `int` at least. Sums, products and bitwise operations are right modulo any power of two, so they need no
more bits than the result keeps, nor more than their value can fill. The rest need room for their operands' values.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, Select, Unary, as_expr
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import bit_counts, conversions, division, masks, modular, packing, saturation
from modelblaster.engine.rewrite.rvv.code import MASK, Op, slot
from modelblaster.engine.rewrite.rvv.elements import (
    ROUNDINGS,
    bits,
    converted,
    for_sign,
    is_float,
    is_signed,
    sized,
    unsigned,
)

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes


def vector(lanes: Lanes, expr: Expr, element: Scalar) -> Expr:
    """The integer `expr`, modulo the size of `element`."""
    expr = expand(bare(lanes, expr))
    expr = _spelled_out(lanes, expr)
    if is_condition(lanes, expr):
        zero = lanes.vector(as_expr(0), element)
        return lanes.op("vmerge_vxm", element, zero, as_expr(1), masks.mask(lanes, expr), label="flag")
    if isinstance(expr, Name) and expr.id in lanes.evenly:
        return lanes.vector(converted(lanes.evenly[expr.id], expr.type.scalar), element)
    if (mean := packing.averaged(lanes, expr)) is not None:
        return resized(lanes, mean, element)
    if (clipped := saturation.saturated(lanes, expr, element)) is not None:
        return clipped
    if bits(element) > 8:
        expr = packing.as_arithmetic(lanes, expr)
    span = lanes.bounds(expr)
    width = max(source_bits(lanes, expr), min(bits(element), bits(span.holder())))
    work = sized(element, width) if width >= bits(element) else span.holder(width, is_signed(element))
    return resized(lanes, _computed(lanes, expr, work, bits(element)), element)


def _spelled_out(lanes: Lanes, expr: Expr) -> Expr:
    match expr:
        case Call(_, (operand,), "popcount"):
            return expand(bare(lanes, bit_counts.ones(operand, bits(lanes.bounds(operand).holder()))))
        case Call(_, (operand,), "bswap"):
            return bit_counts.swapped(operand, bits(expr.type.scalar))
    return expr


def bare(lanes: Lanes, expr: Expr) -> Expr:
    """Without the casts that change no value."""
    while isinstance(cast := expand(expr), Cast) and not cast.operand.type.is_float and cast.type.is_integer:
        if not lanes.bounds(cast.operand).fits(cast.type.scalar):
            break
        expr = cast.operand
    return expr


def is_condition(lanes: Lanes, expr: Expr) -> bool:
    if isinstance(expr, Name):
        return expr.id in lanes.vectors and lanes.vectors[expr.id].shape == MASK
    if isinstance(expr, Binary) and expr.op in masks.BITWISE:
        return masks.are_tests(lanes, expr)
    return expr.type.scalar is Scalar.BOOL and isinstance(expr, Binary | Unary | Cast)


def source_bits(lanes: Lanes, expr: Expr) -> int:
    """The width in which the values of `expr` arrive. To compute in less, they would first have to be narrowed."""
    expr = expand(bare(lanes, _spelled_out(lanes, expand(bare(lanes, expr)))))
    if not lanes.varies(expr) or is_condition(lanes, expr):
        return 8
    match expr:
        case Name(name):
            return bits(lanes.vectors[name].type.scalar) if name in lanes.vectors else 8
        case Binary("+" | "-" | "*" | "&" | "|" | "^", left, right) | Select(_, left, right):
            return max(source_bits(lanes, left), source_bits(lanes, right))
        case Unary(_, operand):
            return source_bits(lanes, operand)
        case Binary(">>" | "<<"):
            width = bits(shift_element(lanes, expr))
            return width // 2 if expr.op == ">>" and bits(lanes.bounds(expr).holder()) < width else width
        case Binary(_, left, right) | Call(_, (left, right)):
            return bits(exact_element(lanes, converted(left, expr.type.scalar), converted(right, expr.type.scalar)))
        case Call(_, (operand,), "abs"):
            return max(source_bits(lanes, operand), bits(lanes.bounds(expr).holder()))
        case Cast() | Call():  # a conversion from floating point can narrow on the way
            return min(bits(lanes.bounds(expr).holder(16)), bits(expr.type.scalar))
    return bits(expr.type.scalar)


def exact_element(lanes: Lanes, *values: Expr) -> Scalar:
    """A type that holds all the values as they are."""
    span = lanes.bounds(values[0])
    for value in values[1:]:
        span = span.join(lanes.bounds(value))
    width = max(source_bits(lanes, value) for value in values)
    return span.holder(width, prefer_signed=is_signed(values[0].type.scalar) and width >= 32)


def resized(lanes: Lanes, value: Expr, element: Scalar) -> Expr:
    """Converts a vector as a cast would."""
    own = value.type.scalar
    while bits(own) > bits(element):
        own = sized(own, bits(own) // 2)
        made = lanes.code.definition(value)
        if isinstance(made, Op) and made.name.startswith(("vzext_vf2", "vsext_vf2")):
            value = made.args[0]
        else:
            value = lanes.op("vncvt_x_x_w", own, value, label="narrow")
    if (factor := bits(element) // bits(own)) > 1:
        stem, own = "vsext" if is_signed(own) else "vzext", sized(own, bits(element))
        value = lanes.op(f"{stem}_vf{factor}", own, value, label="wide")
    if own is element:
        return value
    label = "signed_bits" if is_signed(element) else "bits"
    return lanes.code.op(f"vreinterpret_v_{slot(own)}_{slot(element)}", element, value, label=label)


def same_bits(lanes: Lanes, operand: Expr, element: Scalar) -> Expr:
    own = operand.type.scalar if operand.type.is_float else sized(operand.type.scalar, bits(element))
    name = f"vreinterpret_v_{slot(own)}_{slot(element)}"
    return lanes.code.op(name, element, lanes.vector(operand, own), label="real" if is_float(element) else "bits")


def _computed(lanes: Lanes, expr: Expr, work: Scalar, wanted: int) -> Expr:
    """In `work`, or in any type that holds the value exactly, or in one of `wanted` bits."""
    own = expr.type.scalar
    match expr:
        case Name(name) if name == lanes.counter.id:
            index = resized(lanes, lanes.op("vid_v", unsigned(bits(work)), label="lane"), work)
            return lanes.op("vadd_vx", work, index, expr, label=f"{name}_lanes")
        case Cast(operand) if operand.type.is_float:
            return conversions.to_integer(lanes, operand, own, wanted)
        case Call(_, _, op) if op in ROUNDINGS:
            return conversions.to_integer(lanes, expr, own, wanted)
        case Cast(operand):
            return lanes.vector(operand, own if wanted > bits(own) else sized(work, wanted))
        case Unary("+", operand):
            return lanes.vector(operand, work)
        case Unary("-", operand) if not is_signed(work):
            return lanes.op("vrsub_vx", work, lanes.vector(operand, work), as_expr(0), label="opposite")
        case Unary("-" | "~" as op, operand):
            return lanes.op("vnot_v" if op == "~" else "vneg_v", work, lanes.vector(operand, work), label="opposite")
        case Binary(op) if op in modular.STEMS:
            return modular.computed(lanes, expr, work)
        case Binary(">>" | "<<"):
            return _shifted(lanes, expr, min(wanted, bits(work)))
        case Binary("/" | "%"):
            return division.divided(lanes, expr)
        case Select():
            return lanes.select(expr, work)
        case Call(_, (a, b), "min" | "max" as op):
            element = exact_element(lanes, *(sides := [converted(each, own) for each in (a, b)]))
            left, right = (lanes.operand(bare(lanes, each), element) for each in sides)
            return lanes.binary(for_sign(f"v{op}", element), element, left, right, "bounded")
        case Call(_, (operand,), "bit_cast"):
            return same_bits(lanes, operand, own)
        case Call(_, (operand,), "abs"):
            return _absolute(lanes, converted(operand, own))
    return lanes.leaf(expr)


def shift_element(lanes: Lanes, shift: Binary) -> Scalar:
    """A shift takes its count modulo the element's width."""
    own, count = shift.type.scalar, lanes.bounds(shift.right)
    value = converted(shift.left, own)
    least = next((width for width in (8, 16, 32) if count.low >= 0 and count.high < width), bits(own))
    span = lanes.bounds(value).join(lanes.bounds(shift))
    return span.holder(
        min(max(least, source_bits(lanes, value)), bits(own)), prefer_signed=is_signed(own) and least >= 32
    )


def _shifted(lanes: Lanes, shift: Binary, wanted: int) -> Expr:
    element = shift_element(lanes, shift)
    stem, result = "vsll_v" if shift.op == "<<" else "vsra_v" if is_signed(element) else "vsrl_v", element
    if shift.op == ">>" and wanted < bits(element):
        stem, result = f"vn{stem[1:4]}_w", sized(element, bits(element) // 2)
    if (value := packing.rounded_shift(lanes, shift, element, result)) is None:
        value, varies = lanes.vector(converted(shift.left, shift.type.scalar), element), lanes.varies(shift.right)
        count = lanes.vector(shift.right, unsigned(bits(result))) if varies else lanes.guarded(shift.right)
        value = lanes.op(stem + "xv"[varies], result, value, count, label="shifted")
    exact = lanes.bounds(shift).holder(bits(result))
    return resized(lanes, value, exact) if bits(exact) == bits(result) else value


def _absolute(lanes: Lanes, operand: Expr) -> Expr:
    inner = expand(bare(lanes, operand))
    if isinstance(inner, Binary) and inner.op == "-" and not inner.type.is_unsigned:
        element = exact_element(lanes, inner.left, inner.right)
        if bits(element) < bits(inner.type.scalar):  # the distance needs no sign bit
            a, b = (lanes.operand(each, element) for each in (inner.left, inner.right))
            high = lanes.binary(for_sign("vmax", element), element, a, b, "high")
            low = lanes.binary(for_sign("vmin", element), element, a, b, "low")
            return resized(lanes, lanes.binary("vsub", element, high, low, "distance"), unsigned(bits(element)))
    element = exact_element(lanes, operand)
    value = lanes.vector(operand, element)
    if not is_signed(element):
        return value
    size = lanes.binary("vmax", element, value, lanes.op("vneg_v", element, value, label="opposite"), "size")
    return size if element is operand.type.scalar else resized(lanes, size, unsigned(bits(element)))
