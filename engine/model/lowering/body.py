"""Terms as statements of the loop IR, written as a person would write a first draft."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import mul

from modelblaster.engine.ir import walk as ir
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Name, Select, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Assign, If
from modelblaster.engine.ir.types import INT, LONG
from modelblaster.engine.model.lowering.index import Atom, Axis, Index, Quotient
from modelblaster.engine.model.lowering.loops import Loops
from modelblaster.engine.model.lowering.sizes import Sizes
from modelblaster.engine.model.lowering.spelling import HALVES, TYPES, converted, literal, operation
from modelblaster.engine.model.lowering.terms import (
    Apply,
    Constant,
    Fold,
    Guarded,
    Kind,
    Load,
    Position,
    Term,
    identity,
)
from modelblaster.engine.model.lowering.values import working_type

_LONGEST = 64  # characters in an operand, before it is given a name
_NAMES = {"rsqrt": "rstd", "sqrt": "root", "exp": "e", "log": "logarithm", "/": "ratio"}
_UPDATES = {"sum": "+", "mean": "+", "prod": "*"}


class Body:
    def __init__(
        self, loops: Loops, sizes: Sizes, code: Builder, buffers: Mapping[tuple[str, bool], Name], *, is_wide: bool
    ) -> None:
        """`buffers` goes by storage, and by whether it is written. If `is_wide`, addresses need 64 bits."""
        self.loops, self.sizes, self.code, self.buffers, self.is_wide = loops, sizes, code, buffers, is_wide
        self._known: ChainMap[Term | Axis | Index | Poly, Expr] = ChainMap()
        self._shared: set[Term] = set()

    def name_extents(self) -> None:
        for extent, place in self.sizes.grown.items():
            if len(extent.terms) > 1:
                stem = next((atom.name for atom, _ in place.steps if isinstance(atom, Axis) and not atom.is_fixed), "")
                self._known[extent] = self.code.let(f"{stem or 'steps'}_all".upper(), extent.expr())

    def extent(self, axis: Axis) -> Expr:
        return self.sizes.extent(axis).expr()

    def bind(self, axis: Axis, counter: Expr) -> None:
        self._known[axis] = counter

    def write(self) -> None:
        """Once the axes of `Loops.rows` are bound."""
        terms = [term for _, term in self.loops.stores]
        scan = next((each for each in self.loops.folds if each.kind is Kind.SCAN), None)
        running = scan and self.code.var("running", TYPES[scan.dtype], self._term(identity(scan.op, scan.dtype)))
        if self.loops.along:
            self._hoist([scan.body] if scan else terms)
        else:
            self._hoist([each for term in terms for each in term.folds if each.kind is Kind.ROW])
        with self.counting(self.loops.along), self._region([scan.body] if scan else terms):
            if scan and running:
                self.bind(scan.over[0], self._index(scan.position))
                self._update(scan, scan.body, running, None)
                self._known[scan] = running
            for target, term in self.loops.stores:
                value = self._term(term)
                if term.dtype != target.dtype or term.dtype == "bool":
                    value = converted(value, term.dtype, "int32" if target.dtype == "bool" else target.dtype)
                self.code.assign(self._element(target, is_written=True), value)

    @contextmanager
    def counting(self, axes: Sequence[Axis]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._region(None))
            for axis in axes:
                self.bind(axis, stack.enter_context(self.code.loop(axis.name, 0, self.extent(axis))))
            yield

    @contextmanager
    def _region(self, terms: Sequence[Term] | None) -> Iterator[None]:
        """A block. Of `terms`, what is used twice within it will get a name."""
        outer = self._known, self._shared
        self._known = self._known.new_child()
        if terms is not None:
            self._shared = self._shared | _repeated(terms)
        yield
        self._known, self._shared = outer

    def _hoist(self, terms: Sequence[Term]) -> None:
        """Works out, before a loop, what does not change in it."""
        pending, seen = list(reversed(terms)), set()
        while pending:
            if (term := pending.pop()) in seen or term in self._known or isinstance(term, Constant | Position):
                continue
            seen.add(term)
            if all(axis in self._known for axis in term.axes) and term.dtype not in HALVES:
                self._shared = self._shared | {term} | _repeated([term])
                self._term(term)
            else:
                pending += reversed(term.operands[1:] if isinstance(term, Guarded) else term.operands)

    def _term(self, term: Term, *, is_operand: bool = False) -> Expr:
        if term in self._known:
            return self._known[term]
        value = self._expression(term)
        is_long = is_operand and isinstance(term, Apply) and len(show(value)) > _LONGEST
        if not isinstance(value, Name) and not isinstance(term, Constant) and (term in self._shared or is_long):
            value = self._known[term] = self.code.let(self._title(term), value, TYPES[term.dtype])
        return value

    def _title(self, term: Term) -> str:
        if isinstance(term, Load) and len(term.axes) == 1 < len(self.loops.axes):
            return f"{self.buffers[term.storage, False].id}_{next(iter(term.axes)).name}"
        return _NAMES.get(term.op, "v") if isinstance(term, Apply) else "v"

    def _expression(self, term: Term) -> Expr:
        match term:
            case Constant():
                return literal(term)
            case Position():
                return Cast(self._index(term.index), of=LONG)
            case Load():
                element = self._element(term, is_written=False)
                return converted(element, "int32", "bool") if term.dtype == "bool" else element
            case Apply(_, "<" | "<=" | ">" | ">=" | "==" | "!=" | "cast") if all(map(_is_small, term.args)):
                args = [self._index(Index.of(_index_of(each))) for each in term.args]  # `int` makes more lanes
                return operation(self.code, term, args)
            case Apply():
                return operation(self.code, term, [self._term(each, is_operand=True) for each in term.args])
            case Guarded():
                return self._either(term)
        assert isinstance(term, Fold)
        self._pass(term)
        return self._known[term]

    def _either(self, term: Guarded) -> Expr:
        condition, otherwise, outer = self._condition(term), self._term(term.otherwise), self.code
        self.code = outer.scratch()
        name = self.code.name("picked")
        with self._region([term.value]):
            value = self._term(term.value)
        needed, self.code = self.code.body, outer
        if not needed:
            return Select(condition, value, otherwise)
        result = self._known[term] = self.code.var(name.id, TYPES[term.dtype], otherwise)
        self.code.add(If(condition, (*needed, Assign(result, value))))
        return result

    def _condition(self, term: Guarded) -> Expr:
        tests: list[Expr] = []
        for dim in term.bounds:
            place = self._index(dim.place)
            if not isinstance(place, Name):
                stem = next((atom.name for atom, _ in dim.place.steps if isinstance(atom, Axis)), "ndex")
                place = self._known[dim.place] = self.code.let(f"i{stem}", place, place.type.value)
            tests += [place >= 0] * (dim.place.bounds[0] < 0)
            tests += [place < self._size(self.sizes.grown_extent(dim))] * (dim.place.bounds[1] >= dim.extent)
        return all_of(tests) or as_expr(1)

    def _pass(self, fold: Fold) -> None:
        """One loop for this fold, and for the others that can go with it."""
        self._hoist([fold.body] if fold.kind is Kind.ROW else [])
        if fold in self._known:
            return
        folds = [each for each in self.loops.folds if each is fold or self._can_join(each, fold)]
        states = [self._start(each) for each in folds]
        with self.counting(fold.over), self._region([each.body for each in folds]):
            for each, state in zip(folds, states, strict=True):
                self._update(each, each.body, *state)
        for each, (total, where) in zip(folds, states, strict=True):
            self._known[each] = total if where is None else Cast(where, of=LONG)
            if each.op == "mean":
                count = Cast(reduce(mul, map(self.extent, each.over)), of=total.type)
                self._known[each] = self.code.let(getattr(each.owner, "hint", "") or "mean", Binary("/", total, count))

    def _can_join(self, other: Fold, fold: Fold) -> bool:
        if other in self._known or (other.kind, other.over, other.axes) != (Kind.ROW, fold.over, fold.axes):
            return False
        return all(each in self._known or each.kind is Kind.WINDOW for each in other.body.folds)

    def _start(self, fold: Fold) -> tuple[Name, Name | None]:
        of, is_search = fold.body.dtype, fold.op.startswith("arg")
        wanted = {"sum": "acc" if fold.kind is Kind.PRODUCT else "sum", "mean": "sum", "max": "peak", "min": "least"}
        total = self.code.var(
            wanted.get(fold.op, "best" if is_search else "product"), TYPES[of], self._term(identity(fold.op, of))
        )
        return total, self.code.var("where", INT, 0) if is_search else None

    def _update(self, fold: Fold, term: Term, total: Name, where: Name | None) -> None:
        if isinstance(term, Guarded) and term.otherwise is identity(fold.op, term.dtype) and where is None:
            with self.code.when(self._condition(term)), self._region([term.value]):
                return self._update(fold, term.value, total, where)
        value = self._term(term)
        if where is not None:
            value = value if isinstance(value, Name) else self.code.let("v", value, total.type)
            with self.code.when(value > total if fold.op == "argmax" else value < total):
                self.code.assign(total, value)
                self.code.assign(where, self._index(fold.position))
        elif fold.op in _UPDATES:
            self.code.assign(total, value, _UPDATES[fold.op])
        else:
            self.code.assign(total, self.code.call("f" * total.type.is_float + fold.op, total, value))

    def _element(self, load: Load, *, is_written: bool) -> Expr:
        address = as_expr(0)
        for at, level in enumerate(self.sizes.levels(load)):
            place = self._index(level.place) + level.skip.expr()
            address = address * self._size(level.extent) + (Cast(place, of=LONG) if self.is_wide and not at else place)
        return self.buffers[load.storage, is_written][address]

    def _size(self, extent: Poly) -> Expr:
        return self._known[extent] if extent in self._known else extent.expr()

    def _index(self, index: Index) -> Expr:
        if index in self._known:
            return self._known[index]
        total = as_expr(0 if index.steps and index.steps[0][1] > 0 else index.offset)
        for atom, factor in index.steps:
            step = self._atom(atom) * abs(factor)
            total = total + step if factor > 0 else total - step
        return total + index.offset if index.steps and index.steps[0][1] > 0 else total

    def _atom(self, atom: Atom) -> Expr:
        if isinstance(atom, Quotient):
            dividend = self._index(atom.dividend)
            if atom.dividend.bounds[1] >= 1 << 31:
                dividend = ir.transform(dividend, lambda each: Cast(each, of=LONG) if isinstance(each, Name) else None)
            return dividend // atom.divisor
        return self._known[atom] if isinstance(atom, Axis) else self._term(atom.term)


def _repeated(terms: Sequence[Term]) -> set[Term]:
    """Loops of their own are not looked into."""
    uses, pending = Counter(terms), list(dict.fromkeys(terms))
    while pending:
        for part in () if isinstance(term := pending.pop(), Fold) else term.parts:
            pending += [part] * (not uses[part])
            uses[part] += 1
    return {term for term, count in uses.items() if count > 1 and working_type(term.dtype) == term.dtype}


def _index_of(term: Term) -> Index | int:
    return term.index if isinstance(term, Position) else int(getattr(term, "value", 0))


def _is_small(term: Term) -> bool:
    is_index = isinstance(term, Position | Constant) and term.dtype == "int64"
    return is_index and max(map(abs, Index.of(_index_of(term)).bounds)) < 1 << 30
