"""Where an element lies in its buffer, in bytes, whatever casts the pointer has been through."""

from dataclasses import dataclass, replace

from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Index, Member, Name, Unary, as_expr
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import expand


@dataclass(frozen=True)
class Address:
    buffer: Name
    steps: tuple[tuple[Expr, int], ...] = ()  # each is a count, and the bytes that one of them moves it by
    views: tuple[Type, ...] = ()  # what the pointer is cast to, in order
    within: int = 0  # if it is somewhere in a struct that starts there, the bytes of that

    def moved(self, count: Expr, size: int) -> "Address | None":
        if self.within or count == as_expr(0):
            return self
        return replace(self, steps=(*self.steps, (count, size))) if size else None


def is_raw(of: Type) -> bool:
    """Whether a pointer says nothing of what it points to, as `void *` and `char *` need not."""
    return of.depth == 1 and of.lanes == 1 and of.scalar in (Scalar.VOID, Scalar.I8, Scalar.U8)


def step_of(pointer: Type) -> int:
    """The bytes that `p + 1` moves it by, or 0 if that is unknown. A `void *` counts bytes, as in GNU C."""
    return 0 if pointer.depth != 1 else 1 if pointer.scalar is Scalar.VOID else pointer.stored_bytes


def address_of(element: Expr) -> Address | None:
    match expand(element):
        case Index(base, index):
            start = target_of(base)
            return start and start.moved(index, step_of(base.type))
        case Member(base) if (start := address_of(base)) and (size := start.within or base.type.stored_bytes):
            return replace(start, within=size)
    return None


def target_of(pointer: Expr) -> Address | None:
    match pointer := expand(pointer):
        case Name() if pointer.type.depth == 1:
            return Address(pointer)
        case Cast(inner) if pointer.type.depth == 1 and (start := target_of(inner)):
            return start if start.within else replace(start, views=(*start.views, pointer.type))
        case Binary("+", left, right) if right.type.depth and not left.type.depth:
            return target_of(Binary("+", right, left))
        case Binary("+" | "-" as op, left, right) if right.type.is_integer and (start := target_of(left)):
            return start.moved(right, step_of(left.type) * (1 if op == "+" else -1))
        case Unary("&", element):
            return address_of(element)
        case Member():  # an array in a struct
            return address_of(pointer)
    return None
