"""A guard such as `if (lane < half)` becomes the limits of the loop over the work-items, which then needs no mask."""

from dataclasses import dataclass, replace

from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Binary, Call, Cast, Expr, Unary, as_expr
from modelblaster.engine.ir.logic import MIRRORED, all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Body, If, Stmt
from modelblaster.engine.ir.types import LONG, Type, common_type
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.rewrite.cpu.groups.indices import Indices, as_type
from modelblaster.engine.rewrite.cpu.limits import wide

_HUGE = Binary("<<", wide(1), as_expr(62))


@dataclass(frozen=True)
class Guarded:
    """`body` runs for the work-items whose indices are in `axes`. A limit may name the later axes."""

    axes: tuple[Range, ...]
    body: Body
    is_narrow: bool = False  # at most one work-item of each row runs


def narrowed(step: Stmt, indices: Indices) -> Guarded | None:
    if not isinstance(step, If) or step.otherwise or not is_pure(step.condition):
        return None
    axes, kept, is_narrow = list(indices.uniformity.group.axes), conjuncts(step.condition), False
    for test in tuple(kept):
        for at, axis in enumerate(axes):
            if found := _bounded(axis, test, {each.name.id for each in axes[: at + 1]}, indices):
                axes[at] = found
                is_narrow |= not at and isinstance(test, Binary) and test.op == "=="
                kept.remove(test)
                break
    if len(kept) == len(conjuncts(step.condition)):
        return None
    rest = all_of(kept)
    return Guarded(tuple(axes), step.then if rest is None else (If(rest, step.then),), is_narrow)


def _bounded(axis: Range, test: Expr, inner: set[str], indices: Indices) -> Range | None:
    """The part of the axis where the test holds, if the limit names neither it nor the `inner` ones."""
    if not isinstance(test, Binary) or test.op not in MIRRORED or test.op == "!=":
        return None
    of = common_type(test.left.type, test.right.type)
    if not of.is_integer or of.lanes > 1:
        return None
    stored = indices.uniformity.varying - indices.uniformity.group.indices
    for op, side, other in ((test.op, test.left, test.right), (MIRRORED[test.op], test.right, test.left)):
        first, limit = indices.first(side, axis.name, of), indices.written_out(other)
        if first is None or names_in((first, limit)) & (inner | stored) or _may_fault(first) or _may_fault(limit):
            continue
        if of.is_unsigned and try_evaluate(limit) is not None and not indices.is_count(limit):
            continue  # it wraps round, which evaluation does not see
        is_count = indices.is_count(limit)
        if of.bytes > 4 and of.is_unsigned and not is_count:  # a negative number is a huge one here
            size = next(each.stop for each in indices.uniformity.group.axes if each.name == axis.name)
            most = Cast(size if first == as_expr(0) else _HUGE, of=of)
            limit = Call("min", (as_type(limit, of), most), "min", pure=True, of=of)
        at, past = (_distance(first, limit, of, more, is_count) for more in (0, 1))
        start = {">": past, ">=": at, "==": at}.get(op)
        stop = {"<": at, "<=": past, "==": past}.get(op)
        return replace(axis, start=_extreme("max", axis.start, start), stop=_extreme("min", axis.stop, stop))
    return None


def _distance(first: Expr, limit: Expr, of: Type, more: int, is_count: bool) -> Expr:
    """`limit - first + more` as a `long`, where the two were compared as `of`."""
    start, known = Poly.of(first).constant, Poly.of(limit).constant
    if is_count and known is not None and known < 1 << 31 and start is not None and try_evaluate(first) == start:
        return as_expr(known - start + more)
    limit = as_type(limit, of)
    if of.bytes > 4 and not is_count and not of.is_unsigned and (more or first != as_expr(0)):
        return Call("sub_sat", (limit, wide(first) - more), "sub_sat", pure=True, of=LONG)
    if first == as_expr(0):
        return wide(limit) + more
    return (Unary("-", wide(first)) if limit == as_expr(0) else wide(limit) - wide(first)) + more


def _may_fault(expr: Expr) -> bool:
    """An earlier test may be there to keep this one from being made."""
    divisors = (Poly.of(each.right).constant for each in find(expr, Binary) if each.op in ("/", "%"))
    return reads_memory(expr) or any(each in (None, 0, -1) for each in divisors)


def _extreme(which: str, old: Expr, new: Expr | None) -> Expr:
    """A limit that is not a constant is brought within the group later, so the group's own need not stay."""
    if new is None:
        return old
    a, b = try_evaluate(old), try_evaluate(new)
    if a is not None and b is not None:
        return old if a == b or (a < b) == (which == "min") else new
    is_whole = old == as_expr(0) if which == "max" else isinstance(old, Alias)
    return new if is_whole else Call(which, (wide(old), wide(new)), which, pure=True, of=LONG)
