"""Integer sums, products and bitwise operations, which widen and accumulate in one instruction where they can."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelblaster.engine.ir.expressions import Binary, Expr
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.rvv import integers
from modelblaster.engine.rewrite.rvv.elements import Bounds, bits, for_sign, is_signed, signed, sized, unsigned

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes

STEMS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_LABELS = {"+": "sum", "-": "difference", "*": "product"}


def computed(lanes: Lanes, expr: Binary, work: Scalar) -> Expr:
    op, left, right = expr.op, expr.left, expr.right
    if op != "-" and not lanes.varies(left):
        left, right = right, left
    if op in ("+", "-") and lanes.varies(left):
        halves = {_halved(lanes, work, each) for each in _terms(lanes, expr)} - {None}
        if is_signed(work) and halves == {unsigned(max(bits(work) // 2, 8))}:  # the same bits, by widening sums
            return integers.resized(lanes, _sum(lanes, op, left, right, unsigned(bits(work))), work)
        return _sum(lanes, op, left, right, work)
    if op == "*" and (wide := _widened(lanes, op, left, right, work) or _mixed_product(lanes, left, right, work)):
        return wide
    stem = "vrsub" if op == "-" else f"v{STEMS[op]}"
    return lanes.binary(stem, work, lanes.operand(left, work), lanes.operand(right, work), _LABELS.get(op, "bits"))


def _terms(lanes: Lanes, expr: Expr) -> list[Expr]:
    inner = expand(integers.bare(lanes, expr))
    if isinstance(inner, Binary) and inner.op in ("+", "-"):
        return _terms(lanes, inner.left) + _terms(lanes, inner.right)
    return [inner] * lanes.varies(inner)


def _sum(lanes: Lanes, op: str, left: Expr, right: Expr, work: Scalar) -> Expr:
    def folds_in(term: Expr) -> bool:
        return _is_product(lanes, term) or _halved(lanes, work, term) is not None

    if lanes.bounds(right) == (0, 0):
        return lanes.vector(left, work)
    if op == "+" and lanes.varies(right) and folds_in(left) and not folds_in(right):
        left, right = right, left
    if not _is_product(lanes, right) and (wide := _widened(lanes, op, left, right, work)):
        return wide
    stem, args = adding(lanes, lanes.vector(left, work), right, op == "-")
    return lanes.op(stem, work, *args, label=_LABELS[op])


def _widened(lanes: Lanes, op: str, left: Expr, right: Expr, work: Scalar) -> Expr | None:
    if (half := _halved(lanes, work, left, right)) is None:
        return None
    first, second = lanes.vector(left, half), lanes.operand(right, half)
    stem = f"{for_sign(f'vw{STEMS[op]}', half)}_v{lanes.form(second)}"
    return integers.resized(lanes, lanes.op(stem, sized(half, bits(work)), first, second, label=_LABELS[op]), work)


def _mixed_product(lanes: Lanes, left: Expr, right: Expr, work: Scalar) -> Expr | None:
    """Of a signed vector and an unsigned operand, both of half the width."""
    wide, half = signed(bits(work)), bits(work) // 2
    for a, b in ((left, right), (right, left)):
        kinds = _halved(lanes, wide, a), _halved(lanes, unsigned(bits(work)), b)
        if None not in kinds and kinds == (signed(half), unsigned(half)) and lanes.varies(a):
            first, second = lanes.vector(a, signed(half)), lanes.operand(b, unsigned(half))
            return integers.resized(
                lanes, lanes.op(f"vwmulsu_v{lanes.form(second)}", wide, first, second, label="product"), work
            )
    return None


def adding(lanes: Lanes, total: Expr, term: Expr, subtract: bool) -> tuple[str, tuple[Expr, ...]]:
    """The intrinsic and the operands that add `term` to the vector `total`, widening or multiplying on the way."""
    work, stem = total.type.scalar, "sub" if subtract else "add"
    half = _halved(lanes, work, term) if lanes.varies(term) else None
    if fused := _fused(lanes, total, expand(integers.bare(lanes, term)), subtract, half is not None):
        return fused
    if half is not None and is_signed(half) == is_signed(work):
        return for_sign(f"vw{stem}", work) + "_wv", (total, lanes.vector(term, half))
    value = lanes.operand(term, work)
    return f"v{stem}_v{lanes.form(value)}", (total, value)


def _fused(
    lanes: Lanes, total: Expr, term: Expr, subtract: bool, is_small: bool
) -> tuple[str, tuple[Expr, ...]] | None:
    work, own = total.type.scalar, term.type.scalar
    if not isinstance(term, Binary) or not _is_product(lanes, term):
        return None
    if bits(own) < bits(work) and lanes.bounds(term) == Bounds.of(own):
        return None  # it may wrap in its own type, and must do so before it is widened
    a, b = (term.left, term.right) if lanes.varies(term.right) else (term.right, term.left)
    if is_small and lanes.varies(a):
        return None  # a narrow product and a widening sum are less work than extending both vectors
    half = _halved(lanes, work, a, b)
    if half is not None and (subtract or is_signed(half) != is_signed(work)):
        return None
    stem = for_sign("vwmacc", work) if half else "vnmsac" if subtract else "vmacc"
    first = lanes.operand(a, half or work)
    return f"{stem}_v{lanes.form(first)}", (total, first, lanes.vector(b, half or work))


def _halved(lanes: Lanes, work: Scalar, *operands: Expr) -> Scalar | None:
    """The type of half the width that holds all the operands, if they come no wider than that."""
    if bits(work) == 8 or any(2 * integers.source_bits(lanes, each) > bits(work) for each in operands):
        return None
    options = (Scalar(f"{kind}{bits(work) // 2}") for kind in ("iu" if is_signed(work) else "ui"))
    return next((half for half in options if all(lanes.bounds(each).fits(half) for each in operands)), None)


def _is_product(lanes: Lanes, expr: Expr) -> bool:
    inner = expand(integers.bare(lanes, expr))
    return isinstance(inner, Binary) and inner.op == "*" and lanes.varies(inner)
