"""Formulas for a C function's buffer sizes, from how far it reaches when it is rehearsed with small scalars.

This serves where indices cannot be read: pointers that move from loop to loop, and tails that go by a count's bits.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from itertools import combinations

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.workload.rehearsal import Rehearsal

Point = Mapping[str, int]
Samples = Sequence[tuple[Point, int]]  # with the elements that were reached
Terms = dict[tuple[str, ...], Fraction]  # the coefficient of each product of scalars

_VLENS = (256, 128, 512)
_SAMPLES = 18
_LONG = 131
_LARGEST = 2049
_MOST_SCALARS = 7  # that one size depends on
_WHOLE, _FAR_APART = (8, 16), (2, 66)  # two values for each scalar


class Measurer:
    def __init__(self, unit: Unit, kernel: Kernel, requires: Sequence[Expr]) -> None:
        self._rehearsal, self._requires = Rehearsal(unit, kernel), [*requires, *_whole_blocks(kernel)]
        self._names = [each.id for each in kernel.params if each.type.is_integer]
        self._seen: dict[tuple[int, ...], Mapping[str, int | None]] = {}

    def size(self, buffer: str, read: Expr | None) -> Expr | None:
        """`read` is what the indices show. It stays unless it is too small, or a plainer formula is exact."""
        samples = [(point, found) for point, vlen in self._samples if (found := self._at(buffer, point, vlen))]
        if not samples:
            return read
        if read and _spare(read, samples) == 0 and not any(find(read, Call)):
            return read
        names = [name for name in self._names if self._matters(buffer, name, samples)]
        if len(names) > _MOST_SCALARS:
            return read
        exact = [each for each in self._fitted(buffer, names) if _spare(each, samples) is not None]
        if exact and (read is None or _spare(exact[0], samples) == 0):
            return exact[0]
        if read and _spare(read, samples) is not None:
            return read
        ample = {each: _spare(each, samples) for each in (*exact, *self._ample(buffer, names, samples))}
        return min((each for each in ample if ample[each] is not None), key=lambda each: ample[each] or 0, default=read)

    def strangers(self, buffer: str) -> set[str]:
        """The functions whose bodies are not known that it has been seen to be passed to."""
        return self._rehearsal.strangers[buffer]

    @cached_property
    def _samples(self) -> list[tuple[Point, int]]:
        """Ragged, and in half of them with some scalars very small. The first that runs too long ends them."""
        rng, samples = random.Random(0), list[tuple[Point, int]]()
        for turn in range(_SAMPLES):
            most = {name: rng.choice((3, 40)) if turn % 2 else 20 for name in self._names}
            point = {name: self._allowed(name, rng.randint(most[name] // 3, most[name])) for name in self._names}
            if not self._run(point, vlen := _VLENS[turn % len(_VLENS)]):
                break
            samples += [(point, vlen)] * all(try_evaluate(each, point) != 0 for each in self._requires)
        return samples + list(self._long_along_one() if samples else ())

    def _long_along_one(self) -> Iterator[tuple[Point, int]]:
        """A formula that grows too slowly shows only far out."""
        for name in self._names[:_MOST_SCALARS]:
            point = {each: self._allowed(each, _LONG if each == name else 2) for each in self._names}
            if all(try_evaluate(each, point) != 0 for each in self._requires):
                yield point, _VLENS[0]

    def _allowed(self, name: str, wanted: int) -> int:
        """The nearest value that the requirements on this scalar alone allow. One that counts blocks is scaled up."""
        if not (values := self._choices.get(name)):
            return wanted
        wanted *= max((values[-1] - values[0]) // max(len(values) - 1, 1) // _WHOLE[0], 1)
        return values[min(bisect_left(values, wanted), len(values) - 1)]

    @cached_property
    def _choices(self) -> dict[str, list[int]]:
        own = {name: [each for each in self._requires if names_in(each) == {name}] for name in self._names}
        return {
            name: [value for value in range(_LARGEST) if all(try_evaluate(each, {name: value}) for each in requires)]
            for name, requires in own.items()
            if requires
        }

    def _run(self, point: Point, vlen: int) -> Mapping[str, int | None]:
        if (key := (vlen, *(point[name] for name in self._names))) not in self._seen:
            self._seen[key] = self._rehearsal.extents(point, vlen) or {}
        return self._seen[key]

    def _at(self, buffer: str, point: Point, vlen: int = _VLENS[0]) -> int | None:
        return self._run(point, vlen).get(buffer)

    def _matters(self, buffer: str, name: str, samples: Samples) -> bool:
        def moved(point: Point) -> Point:
            return {**point, name: self._allowed(name, 17 if point[name] > self._allowed(name, 20) else 41)}

        points = (point for point, _ in samples[:6])
        return any(self._at(buffer, moved(each)) not in (None, self._at(buffer, each)) for each in points)

    def _fitted(self, buffer: str, names: Sequence[str]) -> Iterator[Expr]:
        """The polynomial through the corners of a box, with squares, if it counts elements, triangles or blocks."""
        low, high = self._box(*_WHOLE)
        if terms := self._differences(buffer, names, low, high, 3):
            steps = [high[name] - low[name] for name in names]
            for name, step in zip(names, steps, strict=True):
                if step and (far := self._at(buffer, {**low, name: high[name] + step})):
                    terms[name, name] = (far - terms[()] - 2 * step * terms[name,]) / (2 * step * step)
                    terms[name,] -= terms[name, name] * step
            below = math.lcm(*(each.denominator for each in terms.values()))
            whole = _polynomial({each: factor * below for each, factor in terms.items()}, {n: -low[n] for n in names})
            if below <= 2 or any(each > _WHOLE[0] and not each % below for each in steps):
                yield whole.expr() // below

    def _ample(self, buffer: str, names: Sequence[str], samples: Samples) -> Iterator[Expr]:
        """Formulas that are large enough where none is exact, as for the larger of two sizes or a rounded one."""
        terms = self._differences(buffer, names, *self._box(*_FAR_APART), 2) or {}
        terms = {each: Fraction(round(factor)) for each, factor in terms.items() if round(factor) > 0}
        rough, every = _polynomial(terms, {}), _polynomial({(name,): Fraction(1) for name in names}, {})
        for extra in [every] if len(names) == 1 else (every * Name(name, of=INT) for name in names):
            lacks = ((reached - (rough.value(at) or 0)) / (extra.value(at) or 1) for at, reached in samples)
            yield (rough + extra * max(math.ceil(max(lacks)), 0)).expr()

    def _box(self, least: int, most: int) -> tuple[Point, Point]:
        low = {name: self._allowed(name, least) for name in self._names}
        return low, {name: self._allowed(name, most) for name in self._names}

    def _differences(self, buffer: str, names: Sequence[str], low: Point, high: Point, degree: int) -> Terms | None:
        """In Newton's form: each scalar of a product is counted from its low value."""
        terms: Terms = {}
        for raised in (each for count in range(degree + 1) for each in combinations(names, count)):
            steps = {name: high[name] - low[name] for name in raised}
            if (found := self._at(buffer, {**low, **{name: high[name] for name in raised}})) is None:
                return None
            known = sum(factor * math.prod(steps.get(name, 0) for name in each) for each, factor in terms.items())
            terms[raised] = Fraction(found - known, math.prod(steps.values()) or 1)
        return terms


def _whole_blocks(kernel: Kernel) -> Iterator[Expr]:
    """Small scalars would leave nothing of `n / 256`."""
    for each in find(kernel.body, Binary):
        is_count = each.op == "/" and each.left in kernel.params and each.type.is_integer
        if is_count and _WHOLE[1] < (try_evaluate(each.right) or 0) <= _LARGEST // 4:
            yield Binary("==", each.left % each.right, as_expr(0))


def _polynomial(terms: Terms, shifts: Point) -> Poly:
    def product(names: Sequence[str], factor: Fraction) -> Poly:
        factors = (Poly.of(Name(name, of=INT)) + shifts.get(name, 0) for name in names)
        return reduce(Poly.__mul__, factors, Poly.of(int(factor)))

    return sum((product(*each) for each in terms.items()), Poly())


def _spare(size: Expr, samples: Samples) -> float | None:
    """How much larger it is than what was reached, in all. None if it is ever too small."""
    gaps = [(try_evaluate(size, point) or 0) - reached for point, reached in samples]
    return sum(gaps) if min(gaps) >= 0 else None
