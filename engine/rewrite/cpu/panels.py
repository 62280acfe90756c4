"""Splits a contraction's step into what can be worked out once for all rows, and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import permutations
from operator import mul

from modelblaster.engine.forms.contraction import Contraction
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand, find, names_in, substitute, transform_body
from modelblaster.engine.rewrite.cpu.layout import Layout

_REGROUPED = "the factors of a product are regrouped"


@dataclass(frozen=True)
class Panels:
    """At each step: where `padding` holds, `preparation` and then `values`, which depend on the column alone.

    Then for each row, where `guards` hold, `step`, in which `holes` stand for the values.
    """

    form: Contraction
    row: Range
    column: Range
    guards: tuple[Expr, ...]
    padding: tuple[Expr, ...]  # elsewhere the values are zero, which adds nothing
    preparation: Body
    values: tuple[Expr, ...]
    holes: tuple[Name, ...]
    step: Body
    assumptions: tuple[str, ...]


def find_panels(form: Contraction, layout: Layout) -> Panels:
    row, column = _choose_axes(form, layout)
    carried = {name.id for each in form.reductions for name in (each.variable, *each.payload)}
    if kept := names_in(form.step) & declared(form.prologue) - carried:
        raise DeclinedError(f"its loop uses `{min(kept)}`, which differs from one output to the next")
    if row.name.id in names_in(form.guards):
        raise DeclinedError(f"its loop is guarded by `{row.name.id}`")
    by_row = _tainted(form.step, carried | {row.name.id})
    preparation = tuple(each for each in form.step if not names_in(each) & by_row)
    rest = tuple(each for each in form.step if names_in(each) & by_row)
    prepared = declared(each for each in preparation if isinstance(each, Declare)) | {column.name.id}
    holes: dict[Expr, Name] = {}

    def hole(expr: Expr) -> Expr | None:
        if names_in(expr) & by_row or not names_in(expr) & prepared:
            return None
        if expr.type.depth or expr.type.scalar is Scalar.BOOL:
            raise DeclinedError(f"`{show(expr)}` decides what its loop does")
        return holes.setdefault(expr, Name(f"#{len(holes)}", of=expr.type.value))

    scaled = transform_body(rest, partial(_scaling_the_column, by_row=by_row, prepared=prepared))
    step = transform_body(scaled, hole)
    if not holes:
        raise DeclinedError("its loop reads nothing that could be packed")
    if any(each.guards and column.name.id in names_in(each.element) for each in accesses_in(rest)):
        raise DeclinedError("its loop reads under a condition")
    padding = tuple(each for each in form.guards if column.name.id in names_in(each))
    guards = tuple(each for each in form.guards if each not in padding)
    assumptions = _check_padding(step, list(holes.values())) if padding else ()
    assumptions += (_REGROUPED,) * (scaled != rest)
    return Panels(
        form, row, column, guards, padding, preparation, tuple(holes), tuple(holes.values()), step, assumptions
    )


def _scaling_the_column(expr: Expr, by_row: set[str], prepared: set[str]) -> Expr | None:
    """`alpha * a * b` as `a * (alpha * b)`, so that the factor is applied once, as `b` is packed."""
    parts = _factors(expr)
    rows = [each for each in parts if names_in(each) & by_row]
    others = [each for each in parts if not names_in(each) & by_row]
    alike = all(each.type.is_float and each.type.scalar is expr.type.scalar for each in parts)
    if not alike or not rows or len(others) < 2 or not names_in(others) & prepared:
        return None
    packed = reduce(mul, others)
    return None if packed in find(expr, Expr) else reduce(mul, rows) * packed


def _choose_axes(form: Contraction, layout: Layout) -> tuple[Range, Range]:
    """Columns lie in the lanes, so they had better be neighbours in the output. No operand may depend on both."""
    outside = [each for each in form.nest.accesses if not each.loops]

    def fits(row: Range, column: Range) -> bool:
        kinds = {(row.name in each.axes, column.name in each.axes) for each in form.operands}
        return {(True, False), (False, True)} <= kinds and (True, True) not in kinds

    pairs = [(row, column) for row, column in permutations(form.nest.axes, 2) if fits(row, column)]
    if not pairs:
        raise DeclinedError("it has no two operands that are reused along different axes")
    pairs = [(row, column) for row, column in pairs if layout.extent(column) >= layout.lanes and layout.extent(row) > 1]
    if not pairs:
        raise DeclinedError("its axes are too short for a block of vectors")
    # Only columns can be padded, so in an NHWC convolution they are the pixels, though their stores are scattered.
    pairs = [(row, column) for row, column in pairs if row.name.id not in names_in(form.guards)] or pairs
    return min(pairs, key=lambda pair: (layout.cost(pair[1].name, outside), -layout.extent(pair[0])))


def _tainted(body: Sequence[Stmt], names: set[str]) -> set[str]:
    """`names`, and the variables that are set by statements that use them."""
    while True:
        grown = names.union(*(assigned(each) | declared(each) for each in body if names_in(each) & names))
        if grown == names:
            return names
        names = grown


def _check_padding(step: Body, holes: list[Name]) -> tuple[str, ...]:
    """A zero in the panel does what skipping the step did only in a sum of products."""
    values: dict[str, Expr] = {}
    factors: list[Expr] = []
    for statement in step:
        match statement:
            case Declare(name, Expr() as value) if name.id not in assigned(step):
                values[name.id] = substitute(value, values)
                continue
            case Assign(_, term, "+" | "-"):
                pass
            case Assign(total, Binary("+", left, term), "") if left == total:
                pass
            case Assign(total, Call(_, (a, b, c), "fma" | "mad"), "") if c == total:
                term = a * b
            case _:
                raise DeclinedError("its guard cannot be replaced by padding with zeros")
        parts = _factors(substitute(term, values))
        others = [each for each in parts if each not in holes]
        if len(others) == len(parts) or names_in(others) & names_in(holes) or any(find(others, Call)):
            raise DeclinedError("its guard cannot be replaced by padding with zeros")
        factors += others
    return tuple(
        f"`{show(each)}` exists and is finite where the loop's guard skips it" for each in factors if reads_memory(each)
    )


def _factors(expr: Expr) -> list[Expr]:
    match expand(expr):
        case Binary("*", left, right):
            return _factors(left) + _factors(right)
    return [expr]
