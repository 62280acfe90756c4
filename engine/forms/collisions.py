"""Proves that two accesses never reach one element, from the ranges and guards round them.

`a * n + b` is zero only if `a` and `b` are, or if `b` is at least `n` in size. Each case is a set of linear
inequalities, in which a product counts as one unknown, and Fourier-Motzkin elimination shows that it has no solution.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from math import gcd

from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name
from modelblaster.engine.ir.logic import MIRRORED
from modelblaster.engine.ir.polynomial import Monomial, Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Declare, For
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import expand

_MAX_INEQUALITIES = 200
_MAX_NATURAL = 2


def between_points(read: Access, nest: Nest, params: Iterable[Name]) -> tuple[Expr, ...] | None:
    """The conditions, such as `k >= 0`, under which no other point writes what `read` reads. None if none are found."""
    axes = [axis.name for axis in nest.axes]
    own = declared(nest.body) | {name.id for name in axes}
    writes = [each for each in nest.accesses if each.buffer == read.buffer and each.changes]
    used = {name for each in (read, *writes) for index in each.subscripts for name in index.names} - own
    sizes = [each for each in params if each.id in used and each.type.is_integer and not each.type.depth]
    for natural in (chosen for count in range(_MAX_NATURAL + 1) for chosen in combinations(sizes, count)):
        if all(_never_meet(read, write, nest, axes, own, natural) for write in writes):
            return tuple(name >= 0 for name in natural if not name.type.is_unsigned)
    return None


def iterations_are_apart(loop: For, span: Range, found: Sequence[Access], nest: Nest) -> bool:
    """Whether no iteration touches what another writes. `found` are the accesses inside the loop."""
    pairs = ((a, b) for a, b in product(found, found) if a.changes and a.buffer == b.buffer)
    plain = all(each.use in (Use.READ, Use.WRITE) for each in found)
    return plain and all(_never_meet(a, b, nest, [span.name], declared(loop), ()) for a, b in pairs)


def _never_meet(
    first: Access, second: Access, nest: Nest, differing: list[Name], own: set[str], natural: Iterable[Name]
) -> bool:
    """Whether the elements differ wherever one of `differing` does.

    Each access has its own value of the variables in `own`; all others are the same for both. None of `natural` is
    below zero.
    """
    if first.index is None or second.index is None or first.lanes > 1 or second.lanes > 1:
        return False
    if first.element.type.bytes != second.element.type.bytes:
        return False
    if not all(isinstance(each, Declare) for loop in first.loops + second.loops for each in loop.init):
        return False  # a guard further out may speak of an earlier value of the counter
    if not _is_steady(first.index, first) or not _is_steady(second.index, second):
        return False
    primed = {name: Name(f"{name}'", of=INT) for name in own}
    known = [*_facts(first, nest), *(each.substitute(primed) for each in _facts(second, nest)), *map(Poly.of, natural)]
    gaps = [Poly.of(name) - primed[name.id] for name in differing]
    apart = [gap * sign - 1 for gap in gaps for sign in (1, -1)]
    varying = own | {each.id for each in primed.values()}
    cases = _where_zero(first.index - second.index.substitute(primed), known, varying)
    return all(_is_impossible([*known, *case, order]) for case, order in product(cases, apart))


def _is_steady(poly: Poly, access: Access) -> bool:
    return not poly.names & access.scope.changing and not reads_memory(poly.atoms)


def _facts(access: Access, nest: Nest) -> list[Poly]:
    """Polynomials that are not negative where the access happens."""
    poly, facts = access.scope.poly, list[Poly]()
    for span in (*nest.axes, *filter(None, map(counted, access.loops))):
        facts += [poly(stop) - span.name - 1 for stop in _limits(span.stop, "min")]
        facts += [Poly.of(span.name) - poly(start) for start in _limits(span.start, "max") if span.is_dense]
    for guard in map(expand, (*nest.conditions, *access.guards)):
        if isinstance(guard, Binary) and guard.op in MIRRORED and _is_signed(guard.left) and _is_signed(guard.right):
            gap = poly(guard.left) - poly(guard.right)
            less = gap * -1
            facts += {"<": [less - 1], "<=": [less], ">": [gap - 1], ">=": [gap], "==": [gap, less], "!=": []}[guard.op]
    return [each for each in facts if _is_steady(each, access)]


def _limits(limit: Expr, op: str) -> tuple[Expr, ...]:
    call = expand(limit)
    return call.args if isinstance(call, Call) and call.op == op and _is_signed(call) else (limit,)


def _is_signed(expr: Expr) -> bool:
    return expr.type.is_integer and not expr.type.is_unsigned


def _where_zero(gap: Poly, known: list[Poly], varying: set[str]) -> Iterator[list[Poly]]:
    """Sets of facts, one of which holds if `gap` is zero."""
    split = _in_rows(gap, varying)
    if split is None or not _is_impossible([*known, split[0] * -1 - 1]):
        yield [gap, gap * -1]
        return
    width, rows = split
    rest = gap - rows * width
    yield [rows - 1, (rest + width) * -1]
    yield [rows * -1 - 1, rest - width]
    for case in _where_zero(rows, known, varying):
        yield [*case, rest, rest * -1]


def _in_rows(gap: Poly, varying: set[str]) -> tuple[Poly, Poly] | None:
    """The smallest width by which something that varies is multiplied, and how many whole rows of it `gap` has."""
    terms = [(monomial, factor) for monomial, factor in gap.terms if Poly(frozenset({(monomial, 1)})).names & varying]
    widths = [atom for monomial, _ in terms for atom in monomial if not Poly.of(atom).names & varying]
    if widths:
        width = max(sorted(widths, key=repr), key=widths.count)
        rows = Poly(frozenset(term for term in gap.terms if width in term[0])).divided_by(Poly.of(width))
        return None if rows is None else (Poly.of(width), rows)
    if not (size := min((abs(factor) for _, factor in terms if abs(factor) > 1), default=0)):
        return None
    whole = ((monomial, round(factor / size)) for monomial, factor in gap.terms)
    return Poly.of(size), Poly(frozenset(term for term in whole if term[1]))


def _is_impossible(facts: list[Poly]) -> bool:
    """Whether no integers keep all of `facts` from being negative. False where that is not found out."""
    system = {_reduced(each) for each in facts}
    while len(system) <= _MAX_INEQUALITIES:
        if any((each.constant or 0) < 0 for each in system):
            return True
        factors = [(each, dict(each.terms)) for each in system]
        unknowns: list[Monomial] = [monomial for _, own in factors for monomial in own if monomial]
        if not unknowns:
            break
        gone = min(sorted(set(unknowns), key=repr), key=unknowns.count)
        lower = [(each, own[gone]) for each, own in factors if own.get(gone, 0) > 0]
        upper = [(each, -own[gone]) for each, own in factors if own.get(gone, 0) < 0]
        system = {each for each, own in factors if gone not in own}
        system |= {_reduced(low * b + high * a) for (low, a), (high, b) in product(lower, upper)}
    return False


def _reduced(fact: Poly) -> Poly:
    """`2 * i - 1 >= 0` is `i - 1 >= 0`."""
    divisor = gcd(*(factor for monomial, factor in fact.terms if monomial)) or 1
    return Poly(frozenset((monomial, factor // divisor) for monomial, factor in fact.terms if factor // divisor))
