"""The formula of one element. Equal terms are one object, so what is shared is seen to be, and costs nothing twice."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from modelblaster.engine.model.lowering.index import Axis, Dim, Index, Lookup, flattened

_made: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()
_TESTS = frozenset({"<", "<=", ">", ">=", "==", "!=", "&&", "||", "!"})


class _Interned(type):
    def __call__(cls, *fields: Any) -> Any:
        if (term := _made.get(key := (cls, *fields))) is None:
            term = _made[key] = super().__call__(*fields)
        return term


@dataclass(frozen=True, eq=False)
class Term(metaclass=_Interned):
    dtype: str

    @property
    def operands(self) -> tuple[Term, ...]:
        return ()

    @property
    def indices(self) -> tuple[Index, ...]:
        return ()

    @cached_property
    def parts(self) -> tuple[Term, ...]:
        lookups = (atom.term for index in self.indices for atom in index.atoms if isinstance(atom, Lookup))
        return (*lookups, *self.operands)

    @cached_property
    def axes(self) -> frozenset[Axis]:
        """Those that its value depends on."""
        found = frozenset[Axis]().union(*(each.axes for each in self.indices), *(each.axes for each in self.operands))
        return found.difference(self.over) if isinstance(self, Fold) else found

    @cached_property
    def folds(self) -> tuple[Fold, ...]:
        """The outermost ones."""
        return (self,) if isinstance(self, Fold) else tuple(dict.fromkeys(f for p in self.parts for f in p.folds))

    def __add__(self, other: Operand) -> Term:
        return self if other == 0 else apply("+", self, other)

    def __radd__(self, other: Operand) -> Term:
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> Term:
        return apply("-", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> Term:
        return self if other == 1 else apply("*", self, other)

    def __rmul__(self, other: Operand) -> Term:
        return self if other == 1 else apply("*", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return self if other == 1 else apply("/", self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return apply("/", other, self)

    def __neg__(self) -> Term:
        return apply("neg", self)

    def __lt__(self, other: Operand) -> Term:
        return apply("<", self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply(">", self, other)


Operand: TypeAlias = Term | float


@dataclass(frozen=True, eq=False)
class Constant(Term):
    value: float


@dataclass(frozen=True, eq=False)
class Position(Term):
    """An index as a value."""

    index: Index

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.index,)


@dataclass(frozen=True, eq=False)
class Load(Term):
    storage: str
    dims: tuple[Dim, ...]  # in the order of memory

    @cached_property
    def address(self) -> Index:
        return flattened(self.dims).place

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.address,)


@dataclass(frozen=True, eq=False)
class Apply(Term):
    op: str  # a C operator or maths function, "neg", "select" or "cast"
    args: tuple[Term, ...]

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.args


@dataclass(frozen=True, eq=False)
class Guarded(Term):
    """`value` where every place is within its extent. Elsewhere it must not even be evaluated."""

    bounds: tuple[Dim, ...]
    value: Term
    otherwise: Term

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.value, self.otherwise

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(each.place for each in self.bounds)


class Kind(Enum):
    ROW = auto()  # a pass along a row, which threads may share
    WINDOW = auto()  # a few neighbours
    PRODUCT = auto()  # a contraction, which is fast only with a kernel to itself
    SCAN = auto()  # the result at each step along its one axis is wanted


@dataclass(frozen=True, eq=False)
class Fold(Term):
    op: str  # sum, mean, prod, max, min, argmax or argmin
    over: tuple[Axis, ...]  # outermost first
    body: Term
    kind: Kind
    owner: object  # the tensor that it is an element of
    position: Index  # what argmax and argmin give; the step at which a scan is read

    @property
    def operands(self) -> tuple[Term, ...]:
        return (self.body,)

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.position,)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def constant(value: Operand, dtype: str) -> Term:
    if isinstance(value, Term):
        return value
    return Constant(dtype, float(value) if is_float(dtype) else bool(value) if dtype == "bool" else int(value))


def cast(term: Operand, dtype: str) -> Term:
    if not isinstance(term, Term):
        return constant(term, dtype)
    if isinstance(term, Constant) and math.isfinite(term.value):
        return constant(term.value, dtype)
    return term if term.dtype == dtype else Apply(dtype, "cast", (term,))


def apply(op: str, *args: Operand) -> Term:
    """Numbers take the type of the terms beside them."""
    dtype = next(each.dtype for each in args if isinstance(each, Term))
    return Apply("bool" if op in _TESTS else dtype, op, tuple(constant(each, dtype) for each in args))


def select(condition: Term, then: Operand, otherwise: Operand) -> Term:
    dtype = next(each.dtype for each in (then, otherwise) if isinstance(each, Term))
    return Apply(dtype, "select", (condition, constant(then, dtype), constant(otherwise, dtype)))


def from_either_end(index: Term, extent: int) -> Term:
    return select(index < 0, index + extent, index)


def guarded(bounds: Iterable[Dim], value: Term, otherwise: Operand) -> Term:
    otherwise = constant(otherwise, value.dtype)
    doubtful = tuple(each for each in bounds if each.place.bounds[0] < 0 or each.place.bounds[1] >= each.extent)
    if any(each.place.bounds[1] < 0 or each.place.bounds[0] >= each.extent for each in doubtful):
        return otherwise
    return Guarded(value.dtype, doubtful, value, otherwise) if doubtful else value


def identity(op: str, dtype: str) -> Term:
    """What a fold starts from."""
    if op in ("sum", "mean", "prod"):
        return constant(op == "prod", dtype)
    if dtype == "bool":
        return constant(op.endswith("min"), dtype)
    largest = math.inf if is_float(dtype) else 2 ** (int(dtype.removeprefix("int")) - 1) - 1
    return constant(largest if op.endswith("min") else -largest - 1, dtype)


def walk(roots: Sequence[Term]) -> Iterator[Term]:
    """Each term once, before its parts."""
    seen: set[Term] = set()
    pending = list(reversed(roots))
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            yield term
            pending += reversed(term.parts)
