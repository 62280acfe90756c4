"""Choosing sizes that are awkward for a kernel, yet allowed and cheap."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence

from modelblaster.engine.ir.evaluate import UnknownValueError, evaluate, try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.logic import conjuncts
from modelblaster.engine.ir.statements import Barrier
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.verify.roles import count_iterations, product, roles_of
from modelblaster.engine.workload.case import Fill, Subject

Scalars = dict[str, float]

TINY = (2, 3, 5, 7, 11, 13)
PRIMES = (17, 19, 23, 29, 37, 41, 43, 53, 59, 71)
EDGES = tuple(tile + step for tile in (16, 32, 64, 128, 256) for step in (-1, 0, 1))
QUADS = (12, 20, 36, 44, 68, 100, 132, 260)  # whole vectors, but no whole tile
SIXTEENS = (48, 80, 112, 144, 176, 272)
TILES = (64, 128, 256)
SEVERAL_TILES = (263, 300, 389, 520, 777)
THIN = (2, 3, 4, 5)
NARROW = (17, 19, 20, 33)  # just enough for a path that wants a whole vector along every axis

_BLOCK_SIDES = (8, 32, 96, 512, 1024)
_WARP, _MAX_BLOCK = 32, 1024
_REPAIRS = 200
_VAST = 2**40
WIDEST_WINDOW = 17


class Shapes:
    """Draws the scalars of one case. Every result satisfies its @require lines, or is None."""

    def __init__(self, subject: Subject, index: int, rng: random.Random, work: float) -> None:
        self.subject, self.index, self.case = subject, index, subject.cases[index]
        self.roles = roles_of(subject, index)
        self.axes = tuple(name for name in self.roles.sizes if name not in self.roles.windows)
        extents = [*(buffer.elements for buffer in self.case.buffers.values()), *self.case.launch.size]
        products = (each for each in find(extents, Binary) if each.op == "*")
        self._factors = {side for each in products for side in (each.left, each.right) if names_in(side)}
        self._requires = [part for require in subject.requires for part in conjuncts(require)]
        units = ((Name(name, of=INT), each.unit) for name, each in self.case.spacings.items() if each.unit > 1)
        self._requires += [Binary("==", name % unit, as_expr(0)) for name, unit in units]
        self._least: dict[tuple[str, int, int], int] = {}
        self.rng, self.work = rng, work
        self.granules: dict[str, int] = {}  # what a size must be a multiple of, if the original has no guard for it
        self.related = False  # the original needs sizes to be related as they are in the workload

    def draw(
        self,
        pool: Sequence[int],
        fixed: Mapping[str, int] | None = None,
        *,
        work: float | None = None,
        elements: int = 150_000,
    ) -> Scalars | None:
        """Unequal sizes from `pool`, except for `fixed` ones. Those are the last to shrink if it is too much work."""
        fixed = dict(fixed or {})
        sizes = self.roles.sizes
        drawn = dict(zip(sizes, self.rng.sample(list(pool) * -(-len(sizes) // len(pool)), len(sizes)), strict=True))
        drawn |= {name: self._window(name) for name in sizes if name in self.roles.windows}
        fixed |= {name: min(size, WIDEST_WINDOW) for name, size in fixed.items() if name in self.roles.windows}
        chosen = {name: self._rounded(name, size) for name, size in (drawn | fixed).items()}
        related = self.rng.random() < (0.8 if self.related else 0.08)
        pads = {name: self._pad(name, chosen) for name in self.roles.strides} | self._gaps()
        for _ in range(_REPAIRS):
            scalars = self._completed(chosen, pads, set(fixed), related)
            if (broken := self._broken(scalars)) is not None:
                self._repair(broken, chosen, pads)
            elif not self.is_runnable(scalars):
                related = False
                if not self._grow(chosen, scalars):
                    return None
            elif self.elements(scalars) <= elements and self.cost(scalars) <= (work or self.work):
                return scalars
            elif not self._shrink(chosen, set(fixed)):
                return scalars if self.cost(scalars) <= self.cost(self.case.scalars) else None
        return None

    def allows(self, scalars: Mapping[str, float]) -> bool:
        return self._broken(scalars) is None and self.is_runnable(scalars)

    def is_runnable(self, scalars: Mapping[str, float]) -> bool:
        try:
            extents = [evaluate(buffer.elements, scalars) for buffer in self.case.buffers.values()]
            # Two negative factors make a positive extent, but no shape.
            sensible = all(evaluate(factor, scalars) >= 0 for factor in self._factors)
            started = min(self.case.launch.threads(scalars)) > 0
        except UnknownValueError:
            return False
        empty_is_meant = any(scalars[name] == 0 for name in self.roles.sizes)
        return started and sensible and min(extents, default=1) >= (0 if empty_is_meant else 1)

    def cost(self, scalars: Mapping[str, float]) -> float:
        return count_iterations(self.subject, self.index, scalars)

    def elements(self, scalars: Mapping[str, float]) -> float:
        """Not counting buffers that no size can make smaller."""
        drawn = (each for each in self.case.buffers.values() if each.fill is not Fill.LOAD)
        sized = (each for each in drawn if names_in(each.elements) & {*self.roles.sizes, *self.case.spacings})
        return sum(evaluate(each.elements, scalars) // each.width for each in sized)

    def in_turn(self, values: Sequence[int]) -> Iterator[dict[str, int]]:
        """Each value once, for one size after another."""
        sizes = self.rng.sample(self.axes, len(self.axes))
        for turn, value in enumerate(values):
            yield {sizes[turn % len(sizes)]: value} if sizes else {}

    def _window(self, name: str) -> int:
        """Most often the workload's, for which a candidate may have a path of its own."""
        workload = int(self.case.scalars[name])
        return self.rng.choice((workload, self.rng.randint(1, workload + 2)))

    def _rounded(self, name: str, size: int) -> int:
        workload = int(self.case.scalars[name])
        if name in self.roles.in_block:
            return self.rng.choice((workload, max(workload // 2, 1), *self._other_blocks(name)))
        if name in self.case.passed and name not in names_in(self.case.launch.size):
            size = min(size, workload)  # the site's grid is a constant, made for this much
        unit = math.gcd(self.granules.get(name, 1), workload)
        return -(-size // unit) * unit

    def _other_blocks(self, name: str) -> Iterator[int]:
        """A block that a host variable sets may be of any usual size, whichever one was seen."""
        if any(name == each.id for each in self.subject.kernel.params):
            return
        # Threads that meet at a barrier mostly have to be a power of two in number, which the host then sees to.
        cooperates = any(True for _ in find(self.subject.kernel.body, Barrier))
        for size in (each for each in _BLOCK_SIDES if not cooperates or each.bit_count() == 1):
            block = self.case.launch.block or ()
            threads = math.prod(try_evaluate(each, {**self.case.scalars, name: size}) or 0 for each in block)
            if 0 < threads <= _MAX_BLOCK and threads % _WARP == 0:
                yield size

    def _pad(self, stride: str, chosen: Mapping[str, int]) -> int:
        """Rows of an input may overlap, but rows of an output would race."""
        aligned = all(size % 4 == 0 for size in chosen.values())
        overlap = () if stride in self.roles.in_output else (-1,)
        return self.rng.choice((0, 0, 4, 1, 16) if aligned else (0, 1, 3, 5, *overlap))

    def _gaps(self) -> dict[str, int]:
        """Most often the fastest axes are dense, as a candidate's own path may need. An input's axes may overlap."""
        spacings = {name: each for name, each in self.case.spacings.items() if each.least is not None}
        is_dense = bool(spacings) and self.rng.random() < 0.7
        gaps = {}
        for name, each in spacings.items():
            overlaps = () if each.in_output or each.least == as_expr(0) else (-1, -_VAST)
            if each.least == as_expr(0) or names_in(each.least or ()):
                gaps[name] = each.unit * self.rng.choice((0, 0, 0, 1, 3, 4, 16, *overlaps))
            else:
                gaps[name] = 0 if is_dense else each.unit * self.rng.choice((0, 1, 2, *overlaps))
        return gaps

    def _completed(self, chosen: Mapping[str, int], pads: Mapping[str, int], fixed: set[str], related: bool) -> Scalars:
        scalars: Scalars = {**self.case.scalars, **chosen}
        for name, (factors, offset) in self.roles.derived.items():
            if related and name not in fixed:
                scalars[name] = max(product(factors, scalars) + offset, 1)
        for name, covers in self.roles.strides.items():
            scalars[name] = max(max(product(each, scalars) for each in covers) + pads[name], 1)
        for name, spacing in self.case.spacings.items():
            if spacing.least is not None:
                scalars[name] = max((try_evaluate(spacing.least, self.as_passed(scalars)) or 0) + pads[name], 0)
        return self.as_passed(scalars)

    def with_gaps_kept(self, before: Mapping[str, float], after: Mapping[str, float]) -> Scalars:
        """`after` has other sizes, and its strides follow them. The rows of an output would overlap otherwise."""
        result = dict(after)
        for name, covers in self.roles.strides.items():
            old, new = (max(product(each, sizes) for each in covers) for sizes in (before, result))
            result[name] += new - old
        for name, spacing in self.case.spacings.items():
            if spacing.least is not None:
                was, now = (try_evaluate(spacing.least, sizes) or 0 for sizes in (before, result))
                result[name] = max(result[name] + now - was, 0)
        return result

    def as_passed(self, scalars: Mapping[str, float]) -> Scalars:
        """With the scalars that the launch site works out from the others worked out again."""
        result = dict(scalars)
        for name, passed in self.case.passed.items():
            if names_in(passed) and (value := try_evaluate(passed, scalars)) is not None:
                result[name] = value
        return result

    def _broken(self, scalars: Mapping[str, float]) -> Expr | None:
        return next((each for each in self._requires if not try_evaluate(each, scalars)), None)

    def _repair(self, require: Expr, chosen: dict[str, int], pads: dict[str, int]) -> None:
        """One random move towards satisfying a requirement, whatever its form."""
        scalars = self._completed(chosen, pads, set(), False)
        names = sorted(names_in(require) & {*chosen, *pads})
        hints = [int(each.value) for each in find(require, Literal) if each.value > 0]
        hints += [int(scalars[name]) for name in sorted(names_in(require)) if scalars.get(name, 0) >= 1]
        if not names:
            return
        moves: list[tuple[str, int]] = []
        for name in names:
            now = int(scalars[name])
            others = [int(scalars[other]) for other in names if other != name]
            values = [-(-now // unit) * unit for hint in hints for unit in (hint, hint + 1)]
            values += [*hints, *(hint + 1 for hint in hints), *(self.rng.randint(1, hint) for hint in hints)]
            values += [1 << max(now - 1, 0).bit_length(), math.prod(others), int(self.case.scalars[name]), now + 1]
            moves += [(name, value) for value in values if value != now]
        good = [(name, value) for name, value in moves if try_evaluate(require, scalars | {name: value})]
        good.sort(key=lambda move: abs(math.log((move[1] + 1) / (scalars[move[0]] + 1))))
        name, value = self.rng.choice(good[:2] or moves)
        if name in pads:
            pads[name] += value - int(scalars[name])
        else:
            chosen[name] = value

    def _grow(self, chosen: dict[str, int], scalars: Scalars) -> bool:
        """Raises a size that a border or a division has left nothing of."""
        if any(size == 0 and not self.is_runnable({**self.case.scalars, name: 0}) for name, size in chosen.items()):
            return False
        small = [name for name, size in chosen.items() if 0 < size < self.case.scalars[name]]
        if not small:
            return False
        needed = [name for name in small if not self.is_runnable({**self.case.scalars, name: scalars[name]})]
        for name in needed or [self.rng.choice(small)]:
            chosen[name] = self._rounded(name, chosen[name] + 1 + chosen[name] // 4)
        return True

    def _shrink(self, chosen: dict[str, int], fixed: set[str]) -> bool:
        for names, least in ((set(chosen) - fixed, 8), (set(chosen) - fixed, 3), (fixed, 3), (set(chosen), 1)):
            for name in sorted(names, key=lambda each: (-chosen[each], each)):
                smaller = self._rounded(name, _halved(chosen[name]))
                if chosen[name] > least and (smaller := self._usable(name, smaller, chosen)) < chosen[name]:
                    chosen[name] = smaller
                    return True
        return False

    def _usable(self, name: str, size: int, chosen: Mapping[str, int]) -> int:
        """The least size from `size` up that breaks nothing, or shrinking and repairing would chase each other."""
        if (name, size, chosen[name]) not in self._least:
            self._least[name, size, chosen[name]] = self._search(name, size, chosen[name])
        return self._least[name, size, chosen[name]]

    def _search(self, name: str, size: int, now: int) -> int:
        alone = [each for each in self._requires if names_in(each) == {name}]
        for value in range(size, min(now, size + 1024)):
            scalars = {**self.case.scalars, name: value}
            if all(try_evaluate(each, scalars) for each in alone) and self.is_runnable(scalars):
                return value
        return now


def _halved(size: int) -> int:
    """About half, and as well aligned as before where that is possible."""
    unit = math.gcd(size, 16)
    return max(size // 2, 1) if size <= unit else (size // unit // 2 | 1) * unit
