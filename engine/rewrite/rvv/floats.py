"""Floating-point arithmetic in lanes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Binary, Call, Cast, Expr, Select, Unary
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import conversions, integers, masks
from modelblaster.engine.rewrite.rvv.code import MathsOp, is_vector, slot
from modelblaster.engine.rewrite.rvv.elements import ROUNDINGS, bits, converted, is_float, sized
from modelblaster.engine.rewrite.rvv.maths import Maths
from modelblaster.engine.rewrite.techniques.cheaper_maths import NORMAL_DIVISORS

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes

_UNARY = {"fabs": ("vfabs_v", "size"), "sqrt": ("vfsqrt_v", "root")}
_FUSSY = ("pow", "asin", "acos")  # outside their domains, their helpers call the C library


def vector(lanes: Lanes, expr: Expr, element: Scalar) -> Expr:
    if not expr.type.is_float:
        return conversions.from_integer(lanes, expr, element)
    value = _computed(lanes, expr, expr.type.scalar)
    if bits(value.type.scalar) == 4 * bits(element):  # rounding to odd first keeps the second rounding right
        value = lanes.op("vfncvt_rod_f_f_w", Scalar.F32, value, label="narrow")
    while (own := value.type.scalar) is not element:
        widens = bits(own) < bits(element)
        stem, width = ("vfwcvt_f_f_v", 2 * bits(own)) if widens else ("vfncvt_f_f_w", bits(own) // 2)
        value = lanes.op(stem, sized(own, width), value, label="wide" if widens else "narrow")
    return value


def _computed(lanes: Lanes, expr: Expr, own: Scalar) -> Expr:
    match expr:
        case Cast(operand) | Unary("+", operand):
            return lanes.vector(operand, own)
        case Unary("-", operand):
            return lanes.op("vfneg_v", own, lanes.vector(operand, own), label="opposite")
        case Binary("+" | "-"):
            return _sum(lanes, expr, own)
        case Binary("*", left, right):
            if pair := _halves(lanes, own, left, right):
                return lanes.binary("vfwmul", own, *pair, label="product")
            return lanes.binary("vfmul", own, lanes.operand(left, own), lanes.operand(right, own), "product")
        case Binary("/"):
            return _quotient(lanes, expr, own)
        case Select():
            return lanes.select(expr, own)
        case Call():
            return _call(lanes, expr, own)
    return lanes.leaf(expr)


def _halves(lanes: Lanes, own: Scalar, *operands: Expr) -> tuple[Expr, Expr] | None:
    """The operands before they were widened, if all were."""
    inner = [
        cast.operand if isinstance(cast := expand(each), Cast) and cast.type.scalar is own else each
        for each in operands
    ]
    if not all(each.type.is_float and 2 * bits(each.type.scalar) == bits(own) for each in inner):
        return None
    return lanes.operand(inner[0], inner[0].type.scalar), lanes.operand(inner[-1], inner[0].type.scalar)


def _product(lanes: Lanes, expr: Expr, own: Scalar) -> Binary | None:
    """`expr`, if it is a product that may be fused into a sum."""
    if not lanes.rounding.free and (isinstance(expr, Alias) or not lanes.rounding.fuses):
        return None
    inner = expand(expr)
    if isinstance(inner, Binary) and inner.op == "/" and lanes.rounding.free and lanes.varies(inner):
        inner = _by_reciprocal(lanes, inner, inner.type.scalar) or inner
    return inner if isinstance(inner, Binary) and inner.op == "*" and inner.type.scalar is own else None


def _sum(lanes: Lanes, expr: Binary, own: Scalar) -> Expr:
    left, right, minus = expr.left, expr.right, expr.op == "-"
    if lanes.rounding.free and not minus and try_evaluate(left) == 0:
        return lanes.vector(right, own)
    product, other = _product(lanes, left, own), _product(lanes, right, own)
    # Of two products the compiler fuses the first. Where any will do, the second keeps a long sum in one register.
    if product and not (lanes.rounding.free and (other or not lanes.varies(product) or not lanes.varies(right))):
        for factor in (product.left, product.right):  # in the author's order, so that the addend is loaded last
            lanes.operand(factor, own)
        stem, args = fused(lanes, lanes.vector(right, own), product.left, product.right, "msac" if minus else "macc")
    elif lanes.varies(left) or (other and not lanes.rounding.free):
        stem, args = adding(lanes, lanes.vector(left, own), right, minus)
    else:
        stem, args = "vfrsub_vf" if minus else "vfadd_vf", (lanes.vector(right, own), lanes.scalar(left, own))
    return lanes.op(stem, own, *args, label="difference" if minus else "sum")


def adding(lanes: Lanes, total: Expr, term: Expr, subtract: bool) -> tuple[str, tuple[Expr, ...]]:
    """The intrinsic and the operands that add `term` to the vector `total`, widening or multiplying on the way."""
    own, stem = total.type.scalar, "sub" if subtract else "add"
    if (product := _product(lanes, term, own)) and (lanes.varies(product) or not lanes.rounding.free):
        return fused(lanes, total, product.left, product.right, "nmsac" if subtract else "macc")
    if lanes.varies(term) and (pair := _halves(lanes, own, term)):
        return f"vfw{stem}_wv", (total, pair[0])
    value = lanes.operand(term, own)
    return f"vf{stem}_v{lanes.form(value)}", (total, value)


def fused(lanes: Lanes, total: Expr, a: Expr, b: Expr, kind: str) -> tuple[str, tuple[Expr, ...]]:
    own = total.type.scalar
    a, b = (a, b) if lanes.varies(b) else (b, a)
    if lanes.varies(b) and (pair := _halves(lanes, own, a, b)):
        return f"vfw{kind}_v{lanes.form(pair[0])}", (total, *pair)
    first = lanes.operand(a, own)
    return f"vf{kind}_v{lanes.form(first)}", (total, first, lanes.vector(b, own))


def _by_reciprocal(lanes: Lanes, quotient: Binary, own: Scalar) -> Binary | None:
    """As a product, if every lane has the same divisor."""
    bottom, constant = quotient.right, try_evaluate(quotient.right)
    exact = constant is not None and abs(math.frexp(constant)[0]) == 0.5 and 2**-10 <= abs(constant) <= 2**10
    if lanes.varies(bottom) or not is_float(own) or not (exact or (lanes.rounding.free and own is not Scalar.F16)):
        return None
    lanes.assumptions += [NORMAL_DIVISORS] * (constant is None and bottom.type.is_float)
    return Binary("*", quotient.left, Binary("/", number(1, Type(own)), bottom))


def _quotient(lanes: Lanes, expr: Binary, own: Scalar) -> Expr:
    top, bottom = expr.left, expr.right
    if product := _by_reciprocal(lanes, expr, own):
        return lanes.op("vfmul_vf", own, lanes.vector(top, own), lanes.guarded(product.right), label="quotient")
    if lanes.varies(bottom) and lanes.rounding.free and (inverse_of := _inverse(lanes, expand(bottom), own)):
        if try_evaluate(top) == 1:
            return inverse_of
        return lanes.binary("vfmul", own, lanes.operand(top, own), inverse_of, "product")
    if refined := _refined_quotient(lanes, top, bottom, own):
        return refined
    first, second = lanes.operand(top, own), lanes.operand(bottom, own)
    return lanes.binary("vfdiv" if is_vector(first) else "vfrdiv", own, first, second, "quotient")


def _refined_quotient(lanes: Lanes, top: Expr, bottom: Expr, own: Scalar) -> Expr | None:
    if not lanes.rounding.refines or not Maths.supports("divide", own):
        return None
    if not lanes.varies(bottom):  # this one gives the divider's very bits
        return _applied(lanes, "divide_by", own, lanes.vector(top, own), lanes.scalar(bottom, own))
    if not lanes.rounding.free:
        return None
    return _applied(lanes, "divide", own, lanes.vector(top, own), _harmless(lanes, bottom, own))


def _harmless(lanes: Lanes, operand: Expr, own: Scalar) -> Expr:
    """With 1 in the idle lanes: the values that the author's test avoids would send a helper its slow way."""
    value = lanes.vector(operand, own)
    if lanes.active is None or not lanes.varies(operand):
        return value
    return lanes.op("vfmerge_vfm", own, value, number(1, Type(own)), masks.inverse(lanes, lanes.active), label="safe")


def _applied(lanes: Lanes, op: str, own: Scalar, *args: Expr) -> Expr:
    label = "quotient" if op.startswith("divide") else f"{op}_value"
    return lanes.code.let(MathsOp(op, (*args, lanes.vl), of=Type(own)), label, slot(own))


def _inverse(lanes: Lanes, bottom: Expr, own: Scalar) -> Expr | None:
    """`1 / bottom`, where a helper computes that without dividing."""
    if isinstance(bottom, Call) and bottom.op == "sqrt" and bottom.type.scalar is own and Maths.supports("rsqrt", own):
        return _helper(lanes, "rsqrt", own, bottom.args[0])
    if not isinstance(bottom, Binary) or bottom.type.scalar is not own:
        return None
    for square, root in ((bottom.left, expand(bottom.right)), (bottom.right, expand(bottom.left))):
        is_cube = bottom.op == "*" and isinstance(root, Call) and root.op == "sqrt" and root.args == (square,)
        if is_cube and (each := _inverse(lanes, root, own)):
            return lanes.binary("vfmul", own, lanes.binary("vfmul", own, each, each, "square"), each, "cube")
    if bottom.op != "+":
        return None
    for one, power in ((bottom.left, expand(bottom.right)), (bottom.right, expand(bottom.left))):
        if try_evaluate(one) == 1 and isinstance(power, Call) and power.op == "exp" and Maths.supports("sigmoid", own):
            inner = converted(expand(power.args[0]), own)
            x = inner.operand if isinstance(inner, Unary) and inner.op == "-" else Unary("-", inner)
            return _helper(lanes, "sigmoid", own, x)
    return None


def _helper(lanes: Lanes, op: str, own: Scalar, *operands: Expr) -> Expr:
    is_fussy = op in _FUSSY or (op == "log" and own is Scalar.F64)
    args = (_harmless(lanes, each, own) if is_fussy else lanes.vector(each, own) for each in operands)
    nonpositive = op == "exp" and lanes.is_nonpositive(operands[0])
    return lanes.code.let(MathsOp(op, (*args, lanes.vl), nonpositive, of=Type(own)), f"{op}_value", slot(own))


def _whole_power(lanes: Lanes, value: Expr, times: int) -> Expr:
    if times == 1:
        return value
    half, own = _whole_power(lanes, value, times // 2), value.type.scalar
    square = lanes.binary("vfmul", own, half, half, "square")
    return lanes.binary("vfmul", own, square, value, "power") if times % 2 else square


def _fma(lanes: Lanes, own: Scalar, a: Expr, b: Expr, c: Expr) -> Expr:
    kind = "macc"
    if isinstance(negated := expand(a), Unary) and negated.op == "-":
        kind, a = "nmsac", negated.operand
    stem, args = fused(lanes, lanes.vector(c, own), a, b, kind)
    return lanes.op(stem, own, *args, label="sum")


def _float_will_do(lanes: Lanes, operands: tuple[Expr, ...], own: Scalar) -> bool:
    return lanes.rounding.in_float and own is Scalar.F64 and all(each.type.scalar is Scalar.F32 for each in operands)


def _call(lanes: Lanes, call: Call, own: Scalar) -> Expr:
    match call.op, call.args:
        case "sqrt", (operand,) if lanes.rounding.free and Maths.supports("sqrt", own):
            return _helper(lanes, "sqrt", own, operand)
        case str(op), (operand,) if op in _UNARY:
            return lanes.op(_UNARY[op][0], own, lanes.vector(operand, own), label=_UNARY[op][1])
        case "fmax" | "max" | "fmin" | "min" as op, (a, b):
            return lanes.binary(f"vf{op[-3:]}", own, lanes.operand(a, own), lanes.operand(b, own), "bounded")
        case "bit_cast", (operand,):
            return integers.same_bits(lanes, operand, own)
        case "copysign", (a, b):
            return lanes.binary("vfsgnj", own, lanes.vector(a, own), lanes.operand(b, own), "signed_value")
        case "fma", args:
            return _fma(lanes, own, *(converted(each, own) for each in args))
        case "pow", (base, power) if (times := try_evaluate(power)) == 2 or (
            times in range(3, 9) and lanes.rounding.free
        ):
            return _whole_power(lanes, lanes.vector(base, own), int(times or 0))
        case str(op), (operand,) if op in ROUNDINGS:
            return conversions.rounded(lanes, op, lanes.vector(operand, own))
        case str(op), operands if _float_will_do(lanes, operands, own) and Maths.supports(op, Scalar.F32):
            lanes.assumptions.append(f"`{call.name}` of a float is needed only to a float's precision and range")
            return _helper(lanes, op, Scalar.F32, *operands)
        case str(op), operands if Maths.supports(op, own):
            return _helper(lanes, op, own, *operands)
    raise DeclinedError(f"`{call.name}` has no vector form")
