"""The loops of a kernel, and whether they are ones that a schedule can make fast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from modelblaster.engine.model.lowering.index import Axis, Index, Quotient
from modelblaster.engine.model.lowering.rewriting import Rewriting
from modelblaster.engine.model.lowering.terms import Fold, Guarded, Kind, Load, Term, walk

LONGEST_AXIS = 1 << 30  # extents are `int`, and a schedule needs room to round them up


@dataclass(frozen=True)
class Loops:
    axes: tuple[Axis, ...]  # outermost first
    stores: tuple[tuple[Load, Term], ...]

    @cached_property
    def terms(self) -> list[Term]:
        return list(walk([term for _, term in self.stores]))

    @cached_property
    def folds(self) -> list[Fold]:
        return [term for term in self.terms if isinstance(term, Fold)]

    @cached_property
    def loads(self) -> list[Load]:
        return [term for term in self.terms if isinstance(term, Load)]

    @cached_property
    def indices(self) -> list[Index]:
        """All that the axes are used in."""
        found = [*(target.address for target, _ in self.stores), *(i for term in self.terms for i in term.indices)]
        return [*found, *(atom.dividend for index in found for atom in index.atoms if isinstance(atom, Quotient))]

    @cached_property
    def rows(self) -> tuple[Axis, ...]:
        """The axes that tell threads apart. The others are each thread's last pass."""
        if scans := [each.position.axes for each in self.folds if each.kind is Kind.SCAN]:
            return tuple(axis for axis in self.axes if axis not in scans[0])
        passes = [each for each in self.folds if each.kind is Kind.ROW]
        return tuple(axis for axis in self.axes if not passes or any(axis in each.axes for each in passes))

    @property
    def along(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis not in self.rows)

    @property
    def has_guarded_pass(self) -> bool:
        """Whether a pass is under a guard, or gives an index."""
        hidden = [part for term in self.terms if isinstance(term, Guarded | Load) for part in term.parts]
        return any(isinstance(each, Fold) and each.kind is Kind.ROW for each in walk(hidden))

    def rewritten(self, how: Rewriting) -> Loops:
        return Loops(how.axes(self.axes), tuple((how.load(target), how.term(term)) for target, term in self.stores))

    def tidied(self) -> Loops:
        """With as few quotients as splitting axes allows, and then as few axes as joining them does."""
        loops = self
        while how := loops._split():
            loops = loops.rewritten(how)
        while how := loops._join():
            loops = loops.rewritten(how)
        return loops._with_shared_counters()

    def _split(self) -> Rewriting | None:
        scanned = {axis for each in self.folds if each.kind is Kind.SCAN for axis in (*each.over, *each.position.axes)}
        for quotient in (atom for index in self.indices for atom, _ in index.steps if isinstance(atom, Quotient)):
            for axis, factor in quotient.dividend.steps:
                inner, rest = divmod(quotient.divisor, factor)
                if not isinstance(axis, Axis) or axis in scanned or rest or not 1 < inner < axis.extent:
                    continue
                if axis.extent % inner == 0:
                    return Rewriting.split(axis, inner)
        return None

    def _join(self) -> Rewriting | None:
        for group in (self.axes, *(each.over for each in self.folds)):
            for outer, inner in permutations(group, 2):
                if outer.extent * inner.extent <= LONGEST_AXIS and self.run_on(outer, inner):
                    return Rewriting.join(outer, inner)
        return None

    def run_on(self, outer: Axis, inner: Axis) -> bool:
        return all(index.factor(outer) == index.factor(inner) * inner.extent for index in self.indices)

    def _with_shared_counters(self) -> Loops:
        """Passes of one length count with one axis, so that what they have in common is one term."""
        passes = [each for each in self.folds if each.kind is Kind.ROW]
        if any(not inner.axes.isdisjoint(outer.over) for outer in passes for inner in passes):
            return self  # one runs inside another
        if self.has_guarded_pass:
            return self  # it is not taken out of the loop that it stands in, whose counter it would hide
        first = {axis.extent: axis for axis in self.along[:1]}
        names = {
            each.over[0]: first.setdefault(each.over[0].extent, each.over[0]) for each in passes if len(each.over) == 1
        }
        return self.rewritten(Rewriting.rename(names)) if any(a is not b for a, b in names.items()) else self

    def misfits(self) -> Iterator[Fold]:
        """The folds that should be in a kernel of their own: here they are repeated, or hold the rest back."""
        outermost = list(dict.fromkeys(fold for _, term in self.stores for fold in term.folds))
        for fold in self.folds:
            if fold.kind is Kind.PRODUCT and (len(self.folds) > 1 or not self._is_plain_product(fold)):
                yield fold
        passes = [each for each in self.folds if each.kind is Kind.ROW]
        lengths = {each.over[0].extent for each in passes if len(each.over) == 1}
        is_row = len(self.along) == 1 and self.along[0].extent in lengths
        for fold in passes:
            if fold.axes != set(self.rows) or (self.along and not is_row):
                yield fold
        hosts = [(outermost, set(self.axes)), *((each.body.folds, each.axes | set(each.over)) for each in self.folds)]
        seen: set[object] = set()
        for fold, around in ((fold, around) for folds, around in hosts for fold in folds if fold.kind is Kind.WINDOW):
            if fold.axes != around or fold.owner in seen:
                yield fold
            seen.add(fold.owner)

    def _is_plain_product(self, fold: Fold) -> bool:
        return fold.axes == set(self.axes) and all(index.is_affine for term in walk([fold]) for index in term.indices)


def runs(term: Term, axes: Sequence[Axis]) -> list[list[Axis]]:
    """The axes in groups that one loop could count through, the group with the shortest steps in memory first."""
    loops = Loops(tuple(axes), ((Load(term.dtype, "", ()), term),))
    order = by_stride(term, axes)[::-1]
    groups = [order[:1]]
    for axis in order[1:]:
        if loops.run_on(axis, groups[-1][-1]):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return [group[::-1] for group in groups]


def by_stride(term: Term, axes: Sequence[Axis]) -> list[Axis]:
    """In the order of the first operand that depends on them all, or else as they are."""
    addresses = (each.address for each in walk([term]) if isinstance(each, Load))
    leading = next((each for each in addresses if all(each.factor(axis) for axis in axes)), None)
    return sorted(axes, key=lambda axis: -abs(leading.factor(axis)) if leading else 0)
