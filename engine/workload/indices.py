"""The range of a buffer of indices, where the kernel shows it: below `n`, for `table[row * n + index[i]]`."""

from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.effects import root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import COMPARISONS, Binary, Cast, Expr, Index, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.walk import expand, names_in
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.reach import Reach

_MOST_MARKS = 8


def implied_range(name: str, reaches: list[Reach], bounds: Bounds) -> tuple[Expr, Expr] | None:
    """None if the indices may have a structure: they limit a loop, choose where a thread stores, or are compared."""
    if any(each.buffer == name and each.access.changes for each in reaches):
        return None
    marks, counts, is_always_tested = list[float | None](), set[Poly](), True
    for reach in reaches:
        inline = reach.access.scope.inline
        if name in names_in(inline(each.condition) for each in reach.access.loops):
            return None
        own = [_mark(name, test) for test in map(inline, reach.access.guards) if name in names_in(test)]
        marks += own
        if reach.last is not None and name in names_in(reach.last.atoms):
            if reach.access.use is Use.WRITE or (found := _counts(name, reach.last, bounds)) is None:
                return None
            counts, is_always_tested = counts | found, is_always_tested and bool(own)
    if not counts or None in marks or (marks and not is_always_tested):
        return None
    least = min(counts, key=lambda each: (each.value(dict.fromkeys(each.names, 64)) or 0, sorted(each.names)))
    return as_expr(int(min(each or -1 for each in marks)) if marks else 0), least.expr()


def holds_offsets(name: str, reaches: list[Reach]) -> bool:
    """Whether it is read as the starts of rows are: two neighbours, which limit a loop."""
    own = [each for each in reaches if each.buffer == name]
    places = [each.last for each in own if each.last is not None]
    limits = (each.access.scope.inline(loop.condition) for each in reaches for loop in each.access.loops)
    has_neighbours = any((one - other).constant == 1 for one in places for other in places)
    return has_neighbours and not any(each.access.changes for each in own) and name in names_in(limits)


def _mark(name: str, test: Expr) -> float | None:
    """The number in `index >= 0` or `index == -1`. Negative indices are how a table says that there is none."""
    match expand(test):
        case Unary("!", inner):
            return _mark(name, inner)
        case Binary(op, left, right) if op in COMPARISONS and _is_element(name, left):
            return number if (number := try_evaluate(right)) is not None and -_MOST_MARKS <= number <= 0 else None
    return None


def _counts(name: str, index: Poly, bounds: Bounds) -> set[Poly] | None:
    """How many of the index's steps make each longer one. None unless it is one element, as it stands."""
    steps = bounds.split(index)
    offset = steps.pop((), Poly())
    own = [each for each in steps if name in names_in(each)]
    if len(own) != 1 or len(own[0]) != 1 or not _is_element(name, own[0][0]):
        return None
    planes = [Poly(frozenset({(monomial, 1)})) for monomial, _ in offset.terms]  # `n` in `table[index + 2 * n]`
    counts = (
        step.divided_by(steps[own[0]]) for step in (*steps.values(), *planes * any(f > 1 for _, f in offset.terms))
    )
    return {each for each in counts if each and each.names and bounds.is_positive(each)}


def _is_element(name: str, atom: Expr) -> bool:
    if isinstance(atom := expand(atom), Cast):
        return _is_element(name, atom.operand)
    return isinstance(atom, Index) and (root := root_of(atom)) is not None and root.id == name
