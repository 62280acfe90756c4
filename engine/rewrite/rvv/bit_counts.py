"""The compiler's built-ins for bits, as shifts and masks: the base vector extension has no instruction for them."""

from functools import reduce

from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Literal, as_expr
from modelblaster.engine.ir.types import Type
from modelblaster.engine.rewrite.rvv.elements import unsigned


def _shift(value: Expr, by: int) -> Expr:
    return Binary("<<" if by > 0 else ">>", value, as_expr(abs(by)))


def _constant(value: int, width: int) -> Literal:
    return Literal(value, f"{value:#x}", of=Type(unsigned(width)))


def ones(value: Expr, width: int) -> Expr:
    """Of an unsigned value of `width` bits. Pairs are added up, then nibbles, and a product adds up the bytes."""
    of = Type(unsigned(width))

    def each(byte: int) -> Literal:
        return _constant(byte * (2**width - 1) // 255, width)

    value = Cast(value, of=of)
    pairs = Cast(value - Binary("&", _shift(value, -1), each(0x55)), of=of)
    nibbles = Cast(Binary("&", pairs, each(0x33)) + Binary("&", _shift(pairs, -2), each(0x33)), of=of)
    counts = Cast(Binary("&", nibbles + _shift(nibbles, -4), each(0x0F)), of=of)
    return counts if width == 8 else _shift(Cast(counts * each(1), of=of), 8 - width)


def swapped(value: Expr, width: int) -> Expr:
    """With its bytes in the opposite order."""
    of = Type(unsigned(width))
    moved = {to: _shift(Cast(value, of=of), 2 * to + 8 - width) for to in range(0, width, 8)}
    parts = (
        Binary("&", each, _constant(255 << to, width)) if 0 < to < width - 8 else each for to, each in moved.items()
    )
    return Cast(reduce(lambda a, b: Binary("|", a, b), parts), of=of)
