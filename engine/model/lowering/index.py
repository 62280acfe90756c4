"""Indices: sums of loop axes, whose extents are known, with the odd quotient or looked-up value among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from modelblaster.engine.model.lowering.terms import Term

_serials = count()
_ANY = 1 << 63  # no integer that is read from memory is further from zero


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    extent: int
    is_fixed: bool = False  # a literal in the kernel, as a window's width is; other extents become parameters
    serial: int = field(default_factory=_serials.__next__, repr=False)


@dataclass(frozen=True)
class Quotient:
    dividend: Index  # never negative where it is evaluated
    divisor: int


@dataclass(frozen=True)
class Lookup:
    """An integer from memory, as a gather uses."""

    term: Term


Atom: TypeAlias = Axis | Quotient | Lookup


@dataclass(frozen=True)
class Index:
    steps: tuple[tuple[Atom, int], ...] = ()  # each atom and its factor, the largest factor first
    offset: int = 0

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        if isinstance(value, Index):
            return value
        if isinstance(value, int):
            return Index((), value)
        return Index() if isinstance(value, Axis) and value.extent == 1 else Index(((value, 1),))

    @staticmethod
    def _sum(steps: Iterable[tuple[Atom, int]], offset: int) -> Index:
        total: dict[Atom, int] = {}
        for atom, factor in steps:
            total[atom] = total.get(atom, 0) + factor
        kept = sorted((step for step in total.items() if step[1]), key=lambda s: (-s[1], getattr(s[0], "serial", -1)))
        return Index(tuple(kept), offset)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int) or not other.steps:
            return Index(self.steps, self.offset + Index.of(other).offset)
        return Index._sum((*self.steps, *other.steps), self.offset + other.offset)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, times: int) -> Index:
        return self if times == 1 else Index._sum(((atom, k * times) for atom, k in self.steps), self.offset * times)

    def __floordiv__(self, divisor: int) -> Index:
        whole = Index(tuple((atom, k // divisor) for atom, k in self.steps if k % divisor == 0), self.offset // divisor)
        rest = self - whole * divisor
        low, high = rest.bounds
        if low < 0:  # C would round it towards zero
            return Index.of(Quotient(self, divisor))
        return whole if high < divisor else whole + Index.of(Quotient(rest, divisor))

    def __mod__(self, divisor: int) -> Index:
        """With no atom of its own, a remainder cancels against its quotient where an address joins the two."""
        return self - self // divisor * divisor

    def factor(self, axis: Axis) -> int:
        return next((factor for atom, factor in self.steps if atom is axis), 0)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """No value lies outside these."""
        ends = [sorted(end * factor for end in _bounds(atom)) for atom, factor in self.steps]
        return self.offset + sum(low for low, _ in ends), self.offset + sum(high for _, high in ends)

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """Those inside quotients too."""
        inner = (each for atom, _ in self.steps if isinstance(atom, Quotient) for each in atom.dividend.atoms)
        return (*(atom for atom, _ in self.steps), *inner)

    @cached_property
    def axes(self) -> frozenset[Axis]:
        looked_up = (atom.term.axes for atom in self.atoms if isinstance(atom, Lookup))
        return frozenset(atom for atom in self.atoms if isinstance(atom, Axis)).union(*looked_up)

    @property
    def is_affine(self) -> bool:
        return all(isinstance(atom, Axis) for atom, _ in self.steps)

    def substituted(self, replace: Callable[[Axis | Lookup], Index]) -> Index:
        total = Index.of(self.offset)
        for atom, factor in self.steps:
            new = atom.dividend.substituted(replace) // atom.divisor if isinstance(atom, Quotient) else replace(atom)
            total += new * factor
        return total


Point: TypeAlias = tuple[Index, ...]


class Dim(NamedTuple):
    """A place along one dimension."""

    extent: int
    place: Index


def flattened(dims: Iterable[Dim]) -> Dim:
    extent, place = 1, Index()
    for dim in dims:
        extent, place = extent * dim.extent, place * dim.extent + dim.place
    return Dim(extent, place)


def flat_index(shape: Sequence[int], point: Iterable[Index]) -> Index:
    return flattened(map(Dim, shape, point)).place


def unflattened(shape: Sequence[int], flat: Index) -> Point:
    point = []
    for extent in reversed(shape[1:]):
        point.append(flat % extent)
        flat //= extent
    return (flat, *reversed(point)) if shape else ()


def _bounds(atom: Atom) -> tuple[int, int]:
    if isinstance(atom, Quotient):
        low, high = atom.dividend.bounds
        return low // atom.divisor, high // atom.divisor
    return (0, atom.extent - 1) if isinstance(atom, Axis) else (-_ANY, _ANY)
