"""Tensors as formulas, and the places where some of them are kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from modelblaster.engine.model.graph import Shape, Tensor
from modelblaster.engine.model.lowering.index import Axis, Dim, Index, Point, flattened
from modelblaster.engine.model.lowering.terms import Load, Term, cast
from modelblaster.engine.model.program import Storage

Read: TypeAlias = Callable[["Value", Point], Term]
Formula: TypeAlias = Callable[[Read, Point], Term]

_serials = count()
_WIDER = {"float16": "float32", "bfloat16": "float32", "uint8": "int32", "int8": "int32", "int16": "int32"}
_AXES = ("", "i", "mn", "bmn", "nchw", "ncdhw")


class UnsupportedError(Exception):
    """Why an operation stays in PyTorch."""


def working_type(dtype: str) -> str:
    """Narrow types are only for memory."""
    return _WIDER.get(dtype, dtype)


@dataclass(frozen=True, eq=False)
class Value(Tensor):
    operands: tuple[Value, ...] = ()
    formula: Formula | None = None  # None if it is only ever in memory
    is_view: bool = False  # it only rearranges its operand
    hint: str = ""  # a name for it in a kernel
    letters: str = ""  # for its dimensions, if the usual ones would mislead
    serial: int = field(default_factory=_serials.__next__, repr=False)  # after its operands'

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axes(self) -> tuple[Axis, ...]:
        names = _AXES[self.rank] if self.rank < len(_AXES) else "n" + "c" * (self.rank - 3) + "hw"
        return tuple(map(Axis, self.letters or names, self.shape))


@dataclass(frozen=True)
class Home:
    """A storage, or a box within one."""

    name: str
    storage: Storage
    corner: Shape

    def load(self, point: Point) -> Load:
        shape = self.storage.shape
        dims = (Dim(shape[dim], point[dim] + self.corner[dim]) for dim in self.storage.order if shape[dim] > 1)
        return Load(self.storage.dtype, self.name, _rejoined(list(dims)))


def _rejoined(dims: list[Dim]) -> tuple[Dim, ...]:
    """An index that a reshape took apart is whole again."""
    for at in reversed(range(1, len(dims))):
        if not dims[at].place.is_affine:
            both = flattened(dims[at - 1 : at + 1])
            if len(set(both.place.atoms)) < len({*dims[at - 1].place.atoms, *dims[at].place.atoms}):
                return _rejoined([*dims[: at - 1], both, *dims[at + 1 :]])
    return tuple(dims)


class Reader:
    """Expands formulas down to what is in memory, and notes the tensors on the way."""

    def __init__(self, homes: Mapping[Value, Home]) -> None:
        self.homes = homes
        self.terms: dict[tuple[Value, Point], Term] = {}  # each after those that it is made of

    def read(self, value: Value, point: Point) -> Term:
        if home := self.homes.get(value):
            return cast(home.load(point), working_type(value.dtype))
        return self.compute(value, point)

    def compute(self, value: Value, point: Point) -> Term:
        if (value, point) not in self.terms:
            assert value.formula
            self.terms[value, point] = value.formula(self.read, point)
        return self.terms[value, point]


def point_of(axes: Sequence[Axis]) -> Point:
    return tuple(map(Index.of, axes))


def load_in(term: Term) -> Load | None:
    """If it is no more than that."""
    inner = term.parts[0] if getattr(term, "op", "") == "cast" and term.parts[0].dtype in _WIDER else term
    return inner if isinstance(inner, Load) and working_type(inner.dtype) == term.dtype else None
