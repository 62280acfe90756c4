"""Writes sizes and launches the way annotations spell them."""

from dataclasses import replace

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Literal, arithmetic, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import expand, transform
from modelblaster.engine.workload.expression import MalformedError, Parser
from modelblaster.targets.language import Language


def spell(expr: Expr) -> str:
    return show(plain(expr)).replace(" ", "")


def can_be_spelled(expr: Expr) -> bool:
    """Whether an annotation could hold it."""
    parser = Parser(spell(expr))
    try:
        parser.expression()
    except MalformedError:
        return False
    return not parser.peek()


def spell_launch(launch: Launch, language: Language) -> str:
    """What follows `@launch`."""
    if language is Language.CUDA:
        parts = {"grid": grid_of(launch), "block": launch.block}
    else:
        blocks = launch.block if launch.in_blocks else None
        size = tuple(a * b for a, b in zip(launch.size, blocks, strict=True)) if blocks else launch.size
        parts = {"global": size, "local": launch.block}
    words = [f"{key}=({','.join(map(spell, dims))})" for key, dims in parts.items() if dims]
    return " ".join(words + ([f"shared={spell(launch.shared)}"] if launch.shared else []))


def grid_of(launch: Launch) -> tuple[Expr, ...]:
    """The blocks along each dimension."""
    if launch.in_blocks or launch.block is None:
        return launch.size
    return tuple(ceiling(size, block) for size, block in zip(launch.size, launch.block, strict=True))


def ceiling(total: Expr, size: Expr) -> Expr:
    return total if try_evaluate(size) == 1 else Call("cdiv", (total, size), "cdiv", True, of=INT)


def as_ceiling(expr: Expr) -> tuple[Expr, Expr] | None:
    """The total and the size, if this is a division that rounds up."""
    match expr:
        case Call(_, (total, size), "cdiv"):
            return total, size
        case Binary("/", Binary("-", Binary("+", total, added), Literal(1)), size) if added == size:
            return total, size
        case Binary("/", Binary("+", total, added), size) if Poly.of(size) - added == Poly.of(1):
            return total, size
    return None


def plain(expr: Expr) -> Expr:
    """With constants as numbers, `cdiv` for a division that rounds up, and no integer casts."""
    return transform(expr, _plain)


def _plain(expr: Expr) -> Expr | None:
    expr = expand(expr)
    if isinstance(value := try_evaluate(expr), int):
        return as_expr(value)
    if rounded := as_ceiling(expr):
        return ceiling(*map(plain, rounded))
    match expr:
        case Cast(operand) if expr.type.is_integer and operand.type.is_integer:
            return plain(operand)
        case Binary("+" | "-" | "*" | "/" as op, left, right):
            return arithmetic(op, plain(left), plain(right))
        case Binary(op, left, right):
            return Binary(op, plain(left), plain(right))
        case Call(_, args, "min" | "max" as op):
            return replace(expr, name=op, args=tuple(map(plain, args)))
    return None
