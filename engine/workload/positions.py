"""Integer scalars that are no sizes, told by how the kernel uses them."""

from collections.abc import Iterable

from modelblaster.engine.ir.expressions import Binary, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.walk import expand, find, names_in
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.reach import Reach


def positions(reaches: list[Reach], bounds: Bounds) -> set[str]:
    """Those that say where to work, as `k` does in `a[k * n + j]`: they limit nothing, and space nothing out."""
    placed, extents = set[str](), set[str]()
    for reach in reaches:
        for poly, is_fact in [(reach.last or Poly(), False), *((fact, True) for fact in reach.facts)]:
            extents |= names_in(atom for atom in poly.atoms if not isinstance(atom, Name))
            parts = bounds.split(poly)
            fixed = parts.pop((), Poly())
            placed |= fixed.names
            extents = extents.union(*(each.names for each in parts.values()))
            if is_fact and (not all(map(bounds.is_positive, parts.values())) or _signed(fixed, -1)):
                extents |= _signed(fixed, 1)
    return placed - extents


def _signed(poly: Poly, sign: int) -> set[str]:
    return names_in(atom for monomial, factor in poly.terms if factor * sign > 0 for atom in monomial)


def ceilings(reaches: list[Reach], bounds: Bounds) -> set[str]:
    """Those that another scalar has to stay below, as `depth` in `if (slice < depth)`."""
    facts = (fact for reach in reaches for fact in reach.facts if not any(bounds.split(fact)) and _signed(fact, -1))
    return {name for fact in facts for name in _signed(fact, 1)}


def divisors(polys: Iterable[Poly], bounds: Bounds) -> set[str]:
    """Those that cut another scalar into parts, as `heads` in `width / heads`."""
    quotients = (each for poly in polys for each in find(poly.atoms, Binary) if each.op == "/")
    return {
        by.id
        for each in quotients
        if isinstance(by := expand(each.right), Name) and names_in(each.left) - {by.id}
        if by.id in bounds.scalars and not any(bounds.split(Poly.of(each.left))) and by.id not in names_in(each.left)
    }
