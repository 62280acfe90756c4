"""Conditions as masks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.expressions import COMPARISONS, Binary, Call, Cast, Expr, Literal, Name, Select, Unary
from modelblaster.engine.ir.logic import MIRRORED, negate
from modelblaster.engine.ir.types import BOOL, INT, Scalar, common_type
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import integers
from modelblaster.engine.rewrite.rvv.code import MASK, Op, slot
from modelblaster.engine.rewrite.rvv.elements import converted, is_float, is_signed

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes

_TESTS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
BITWISE = {"&": "vmand", "|": "vmor", "^": "vmxor"}
_OF_MASKS = {**BITWISE, "!=": "vmxor", "==": "vmxnor"}


def mask(lanes: Lanes, condition: Expr) -> Expr:
    if not lanes.varies(condition):
        every, none = (Op(f"{stem}_m_{MASK}", (lanes.vl,), of=BOOL) for stem in ("vmset", "vmclr"))
        return lanes.code.let(Select(lanes.guarded(condition), every, none), "mask", MASK)
    match condition := expand(condition):
        case Binary("&&", left, right):
            first = mask(lanes, left)
            with lanes.only(first):
                return both(lanes, first, mask(lanes, right))
        case Binary("||", left, right):
            first = mask(lanes, left)
            with lanes.only(inverse(lanes, first)):
                return lanes.op("vmor_mm", Scalar.BOOL, first, mask(lanes, right), label="mask")
        case Binary(op, left, right) if op in _OF_MASKS and are_tests(lanes, condition):
            return lanes.op(f"{_OF_MASKS[op]}_mm", Scalar.BOOL, mask(lanes, left), mask(lanes, right), label="mask")
        case Binary(op) if op in COMPARISONS:
            return _compare(lanes, condition)
        case Unary("!", operand):
            return inverse(lanes, mask(lanes, operand))
        case Cast(operand) if condition.type.scalar is Scalar.BOOL or operand.type.scalar is Scalar.BOOL:
            return mask(lanes, operand)
        case Call(_, (operand,), "isnan"):
            return _compare(lanes, Binary("!=", operand, operand))
        case Call(_, (operand,), "isfinite" | "isinf" as op) if operand.type.is_float:
            size = Call("fabs", (operand,), "fabs", pure=True, of=operand.type.value)
            infinity = Literal(math.inf, "INFINITY", of=operand.type.value)
            return _compare(lanes, Binary("<" if op == "isfinite" else "==", size, infinity))
        case Name(name) if name in lanes.vectors and lanes.vectors[name].shape == MASK:
            return lanes.vectors[name]
    return _compare(lanes, Binary("!=", condition, number(0, INT)))


def are_tests(lanes: Lanes, pair: Binary) -> bool:
    """Whether both operands are conditions, as in `(a < 0) != (b < 0)`."""
    return all(integers.is_condition(lanes, expand(integers.bare(lanes, each))) for each in (pair.left, pair.right))


def both(lanes: Lanes, one: Expr, other: Expr) -> Expr:
    return lanes.op("vmand_mm", Scalar.BOOL, one, other, label="mask")


def inverse(lanes: Lanes, of: Expr) -> Expr:
    return lanes.op("vmnot_m", Scalar.BOOL, of, label="rest")


def opposite(condition: Expr) -> Expr | None:
    """The opposite condition, if that is no more work."""
    other = negate(condition)
    return other if isinstance(other, Binary) and other.op in COMPARISONS else None


def _compare(lanes: Lanes, test: Binary) -> Expr:
    op, left, right = test.op, test.left, test.right
    if not lanes.varies(left):
        op, left, right = MIRRORED[op], right, left
    element = common_type(left.type, right.type).scalar
    if is_float(element):
        stem = f"vmf{_TESTS[op]}"
    else:
        sides = [converted(each, element) for each in (left, right)]
        element = integers.exact_element(lanes, *sides)
        left, right = (integers.bare(lanes, each) for each in sides)
        stem = f"vms{_TESTS[op]}" + "u" * (op not in ("==", "!=") and not is_signed(element))
    first, second = lanes.vector(left, element), lanes.operand(right, element)
    return lanes.op(f"{stem}_v{lanes.form(second)}_{slot(element)}", Scalar.BOOL, first, second, label="mask")
