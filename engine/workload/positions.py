"""What integer scalars are for, told by how the kernel uses them."""

from collections import defaultdict
from collections.abc import Iterable

from modelblaster.engine.ir.expressions import Binary, Expr, Name, Thread, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import expand, find, names_in
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.reach import Reach

FEW = 3
_BATCHES = 8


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
        name
        for each in quotients
        if len(by := Poly.of(each.right).names) == 1 and names_in(each.left) and not by & names_in(each.left)
        if not any(bounds.split(Poly.of(each.left)))
        for name in by.intersection(bounds.scalars)
    }


def zooms(polys: Iterable[Poly], bounds: Bounds) -> set[str]:
    """Those that stretch several axes alike: `s` in `i % (w * s) / s` and `j % (h * s) / s`, or in `c / (s * s)`."""
    found, stretched = set[str](), defaultdict[str, set[Poly]](set)
    for quotient in (each for poly in polys for each in find(poly.atoms, Binary) if each.op == "/"):
        by = Poly.of(quotient.right)
        if len(by.names) != 1 or (name := min(by.names)) not in bounds.scalars:
            continue
        own = Poly.of(Name(name, of=INT))
        if by == own * own and not any(bounds.split(Poly.of(quotient.left))):
            found.add(name)
        for atom in Poly.of(quotient.left).atoms:
            if isinstance(atom, Binary) and atom.op == "%" and by == own:
                stretched[name] |= {axis for axis in [Poly.of(atom.right).divided_by(own)] if axis and axis.names}
    return found | {name for name, axes in stretched.items() if len(axes) > 1}


def windows(reaches: list[Reach], bounds: Bounds, is_called: bool) -> set[str]:
    """Those that count the steps of a window sliding with the thread, like a filter's width."""
    found = set()
    for reach in reaches:
        if (index := reach.last) is None:
            continue
        steps = [factor for each, factor in bounds.split(index).items() if len(each) == 1 and _is_own(each[0])]
        for span in filter(None, map(counted, reach.access.loops)):
            step = index.coefficient(span.name) if span.is_dense else None
            if step and step in steps and isinstance(span.stop, Name):
                found.add(span.stop.id)
            steps += [step] if step and is_called else []  # a plain function's outer loops stand for the threads
    return found


def _is_own(atom: Expr) -> bool:
    """Whether it is a coordinate of the thread."""
    return any(each.kind in (Thread.LOCAL, Thread.GLOBAL) for each in find(atom, ThreadId))


def strided_windows(counts: Iterable[Expr], bounds: Bounds) -> dict[str, int]:
    """Values for all but `H`, where the places of a window are counted: `(H + 2 * pad - size) / stride + 1`."""
    found: dict[str, int] = {}
    for quotient in find(counts, Binary):
        if quotient.op != "/" or not isinstance(stride := expand(quotient.right), Name):
            continue
        places = Poly.of(quotient.left)
        terms = [(name, factor) for (name, *rest), factor in filter(lambda each: each[0], places.terms) if not rest]
        if not any(bounds.split(places)) and any(factor < 0 for _, factor in terms):
            small = {name.id: factor for name, factor in terms if isinstance(name, Name) and factor != 1}
            found |= {stride.id: 2} | {name: FEW if factor < 0 else 1 for name, factor in small.items()}
    return found


def totals(reaches: list[Reach], bounds: Bounds) -> dict[str, Expr]:
    """Those that limit a flat index which is taken apart with `/` and `%`, as the product of its parts."""
    found: dict[str, list[Poly]] = {}
    for reach in reaches:
        for part in find([atom for each in (reach.last, *reach.facts) if each for atom in each.atoms], Binary):
            flat, count = _taken_apart(part, bounds)
            if count.names and any(bounds.split(flat)):
                for limit in ((fact + flat + 1).expr() for fact in reach.facts):
                    if isinstance(limit, Name) and limit.id in bounds.scalars and limit.id not in count.names:
                        found.setdefault(limit.id, []).append(count)
    return {name: _with_most_parts(counts).expr() for name, counts in found.items()}


def _taken_apart(part: Binary, bounds: Bounds) -> tuple[Poly, Poly]:
    """`i` and `w * h` for `i / w % h`. A part that is not wrapped round counts batches."""
    count, inner = Poly.of(_BATCHES if part.op == "/" else 1), expand(part)
    while isinstance(inner, Binary) and inner.op in ("/", "%" * (inner is part)):
        if any(bounds.split(size := Poly.of(inner.right))):
            break
        count, inner = count * size, expand(inner.left)
    return Poly.of(inner), count


def _with_most_parts(counts: list[Poly]) -> Poly:
    return max(counts, key=lambda each: (len(each.names), each.value(dict.fromkeys(each.names, 64)) or 0))
