"""Changes to the terms of a kernel: other axes in the place of some, or other terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modelblaster.engine.model.lowering.index import Axis, Dim, Index, Lookup, flattened
from modelblaster.engine.model.lowering.terms import Apply, Fold, Guarded, Load, Position, Term, guarded


@dataclass
class Rewriting:
    places: Mapping[Axis, Index] = field(default_factory=dict)  # what stands for an axis in an index
    loops: Mapping[Axis, tuple[Axis, ...]] = field(default_factory=dict)  # and in a list of loops
    done: dict[Term, Term] = field(default_factory=dict)
    joins: bool = False  # the axes become one, so the dimensions that they index must too

    @staticmethod
    def split(axis: Axis, inner: int) -> "Rewriting":
        high, low = (Axis(axis.name, extent, axis.is_fixed) for extent in (axis.extent // inner, inner))
        return Rewriting({axis: Index.of(high) * inner + Index.of(low)}, {axis: (high, low)})

    @staticmethod
    def join(outer: Axis, inner: Axis) -> "Rewriting":
        """Right only if a step of `outer` is a whole run of `inner` in every index."""
        name = "".join(dict.fromkeys(outer.name + inner.name))
        both = Axis(name if len(name) < 4 else "i", outer.extent * inner.extent, outer.is_fixed and inner.is_fixed)
        return Rewriting({outer: Index(), inner: Index.of(both)}, {outer: (), inner: (both,)}, joins=True)

    @staticmethod
    def rename(names: Mapping[Axis, Axis]) -> "Rewriting":
        return Rewriting({a: Index.of(b) for a, b in names.items()}, {a: (b,) for a, b in names.items()})

    def axes(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        return tuple(new for axis in axes for new in self.loops.get(axis, (axis,)))

    def term(self, term: Term) -> Term:
        if term not in self.done:
            self.done[term] = self._rebuilt(term)
        return self.done[term]

    def load(self, load: Load) -> Load:
        dims = list(load.dims)
        touched = [at for at, dim in enumerate(dims) if self.joins and not dim.place.axes.isdisjoint(self.places)]
        if touched:
            dims[touched[0] : touched[-1] + 1] = [flattened(dims[touched[0] : touched[-1] + 1])]
        return Load(load.dtype, load.storage, self._dims(dims))

    def _rebuilt(self, term: Term) -> Term:
        match term:
            case Load():
                return self.load(term)
            case Position():
                return Position(term.dtype, self._index(term.index))
            case Apply():
                return Apply(term.dtype, term.op, tuple(map(self.term, term.args)))
            case Guarded():
                return guarded(self._dims(term.bounds), self.term(term.value), self.term(term.otherwise))
            case Fold():
                over, body = self.axes(term.over), self.term(term.body)
                return Fold(term.dtype, term.op, over, body, term.kind, term.owner, self._index(term.position))
        return term

    def _dims(self, dims: Sequence[Dim]) -> tuple[Dim, ...]:
        return tuple(Dim(each.extent, self._index(each.place)) for each in dims)

    def _index(self, index: Index) -> Index:
        if index.is_affine and index.axes.isdisjoint(self.places):
            return index
        return index.substituted(self._atom)

    def _atom(self, atom: Axis | Lookup) -> Index:
        if isinstance(atom, Lookup):
            return Index.of(Lookup(self.term(atom.term)))
        return self.places.get(atom, Index.of(atom))
