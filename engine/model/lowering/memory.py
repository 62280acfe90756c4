"""Decides which tensors go through memory. Everything else is fused into the kernels that use it."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.model.lowering.index import Point
from modelblaster.engine.model.lowering.loops import Loops, by_stride
from modelblaster.engine.model.lowering.terms import Kind, Load, Term, walk
from modelblaster.engine.model.lowering.values import Home, Read, Reader, Value, load_in, point_of
from modelblaster.engine.model.program import Storage, View, dense_strides

MOST_TERMS = 160  # in one kernel; also bounds the depth of recursion
MOST_BUFFERS = 12


class Memory:
    def __init__(self, *, is_gpu: bool) -> None:
        self.is_gpu = is_gpu
        self.homes: dict[Value, Home] = {}
        self.names: dict[Value, str] = {}  # the graph's, for those that are in it
        self.hints: dict[str, str] = {}  # for each storage, a name as a kernel's parameter
        self.taken: set[str] = set()
        self.joined: dict[tuple[int, tuple[Value, ...]], Value] = {}  # each concatenation, by dimension and pieces

    def place(self, value: Value, name: str = "", order: Sequence[int] | None = None) -> Home:
        """Gives it a storage of its own."""
        if not name:
            name = self.names.get(value) or fresh_name(value.hint or "part", self.taken)
        self.taken.add(name)
        self.hints[name] = value.hint
        storage = Storage(value.shape, value.dtype, tuple(range(value.rank) if order is None else order))
        self.homes[value] = Home(name, storage, (0,) * value.rank)
        return self.homes[value]

    def store(self, value: Value, order: Sequence[int] | None = None) -> None:
        """Has a kernel compute it. By default it is laid out as its operands are, so that both are walked in order."""
        if value in self.homes:
            return
        self.settle(value)
        self.place(value, order=self.natural_order(value) if order is None else order)

    def natural_order(self, value: Value) -> Sequence[int]:
        axes = value.axes()
        term = Reader(self.homes).read(value, point_of(axes))
        if any(each.kind is Kind.PRODUCT for each in term.folds):
            return range(value.rank)
        ranked = iter(by_stride(term, [axis for axis in axes if axis.extent > 1]))
        return [axes.index(next(ranked) if axis.extent > 1 else axis) for axis in axes]

    def hold(self, value: Value) -> Value:
        """Makes sure that reading it is only a load, however it is then rearranged."""
        base = value
        while base.is_view and base not in self.homes:
            base = base.operands[0]
        if base not in self.homes and not load_in(self.term(base)):
            self.store(base)
        return value

    def without_folds(self, value: Value) -> Value:
        return self.hold(value) if self.term(value).folds else value

    def copy(self, value: Value) -> Value:
        def formula(read: Read, point: Point) -> Term:
            return read(value, point)

        return Value(value.shape, value.dtype, (value,), formula, is_view=True, hint=value.hint)

    def term(self, value: Value) -> Term:
        return Reader(self.homes).read(value, point_of(value.axes()))

    def view(self, value: Value) -> View | None:
        """If it is in memory, with a stride for each dimension."""
        axes = value.axes()
        load = load_in(Reader(self.homes).read(value, point_of(axes)))
        if not load or load.dtype != value.dtype or not load.address.is_affine:
            return None
        # A library may tell the layout from the stride of a dimension of one.
        home = self.homes.get(value)
        usual = dense_strides(value.shape, home.storage.order if home else None)
        strides = tuple(load.address.factor(axis) if axis.extent > 1 else usual[at] for at, axis in enumerate(axes))
        return View(load.storage, value.shape, strides, load.address.offset) if min(strides, default=0) >= 0 else None

    def loops(self, values: Sequence[Value], reader: Reader) -> Loops:
        """Of a kernel that computes these tensors, whose shapes differ only by dimensions of one."""
        axes, first = values[0].axes(), self.homes.get(values[0])
        varying = [axis for axis in axes if axis.extent > 1]
        stores = []
        for value in values:
            pending = iter(varying)
            point = point_of([next(pending) if axis.extent > 1 else axis for axis in value.axes()])
            home = self.homes.get(value) or Home("", Storage(value.shape, "", (*range(value.rank),)), (0,) * value.rank)
            stores.append((home.load(point), reader.compute(value, point)))
        order = first.storage.order if first else range(len(axes))
        return Loops(tuple(axes[dim] for dim in order if axes[dim].extent > 1), tuple(stores))

    def settle(self, value: Value) -> None:
        """Stores parts of it until the rest makes a good kernel."""
        while value not in self.homes and (part := self._in_the_way(value)):
            self.store(part)

    def _in_the_way(self, value: Value) -> Value | None:
        reader = Reader(self.homes)
        loops = self.loops([value], reader)
        met = [(each, term) for (each, _), term in reader.terms.items() if each is not value and not each.is_view]
        if len(loops.terms) > MOST_TERMS or len({each.storage for each in loops.loads}) > MOST_BUFFERS:
            return max(met, key=lambda each: len(list(walk([each[1]]))), default=(None,))[0]
        for fold in loops.tidied().misfits() if loops.folds else ():
            # The last tensor that has the fold once for each element: its epilogue then goes with it.
            assert isinstance(fold.owner, Value)
            size = fold.owner.size
            with_it = [each for each, term in met if each.size <= size and fold.owner in (f.owner for f in term.folds)]
            if with_it:
                return with_it[-1]
        return None

    def is_costly(self, value: Value) -> bool:
        """Whether working it out again takes more than reading it."""
        term = self.term(value)
        whole = {each.storage for each in walk([term]) if isinstance(each, Load) and each.axes == term.axes}
        return bool(term.folds) or len(whole) > 1

    def move(self, name: str, into: Home) -> None:
        """All that was in that storage now lives in a box of another."""
        for value, home in self.homes.items():
            if home.name == name:
                self.homes[value] = replace(into, corner=tuple(map(sum, zip(home.corner, into.corner, strict=True))))
