"""Values for a kernel's scalars: as annotated, as a launch passes them, or guessed."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

from modelblaster.engine.ir.evaluate import UnknownValueError, evaluate, try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.types import INT, Scalar, Space, Type, range_of
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.workload.annotations import parts_of
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.budgets import Budget
from modelblaster.engine.workload.case import Buffer, Origin
from modelblaster.engine.workload.conventions import after_a_step, conventional
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.positions import (
    FEW,
    ceilings,
    divisors,
    positions,
    strided_windows,
    totals,
    windows,
    zooms,
)
from modelblaster.engine.workload.reach import Reach
from modelblaster.engine.workload.rescaling import rescaled
from modelblaster.engine.workload.work import Nest, iterations, nests_of

_REALS = (0.5, 0.75, 1.25, 1.5, 2.5)  # unequal and never 0 or 1, which would hide mistakes
_PARTS = 8
_OUTER = 4
_SOME = 1024
_VAST = 2**64
_MAX_BLOCK = 256
_MAX_GRID_ROWS = 65535  # CUDA's limit along y and z
_LARGEST_BLOCK = 1024  # that CUDA launches


def resolve(formulas: Mapping[str, Expr], given: Mapping[str, float], types: Mapping[str, Type]) -> dict[str, float]:
    """`given`, and each formula that can be worked out from it and from the others."""
    values = dict(given)
    while ready := [name for name, each in formulas.items() if name not in values and names_in(each) <= set(values)]:
        for name in ready:
            if (value := try_evaluate(formulas[name], values)) is None:
                return values
            of = types.get(name)
            values[name] = float(value) if of and of.is_float and abs(value) < 1e308 else value
    return values


def checked(name: str, expr: Expr, values: Mapping[str, float], of: Type | None) -> float:
    """An annotated scalar's value, as its parameter holds it."""
    try:
        value = evaluate(expr, values)
    except UnknownValueError as error:
        raise MalformedError(f"`{name}` cannot be worked out: {error}") from None
    if of is None or of.is_float:
        return values.get(name, value)
    if not math.isfinite(value) or value != int(value):
        raise MalformedError(f"`{name}` is an integer, so it cannot be {value}")
    if int(value) not in range_of(of):
        raise MalformedError(f"`{name}` cannot hold {value}")
    return int(value)


@dataclass(frozen=True)
class Shape:
    """All that depends on the scalars."""

    formulas: Mapping[str, Expr]
    types: Mapping[str, Type]  # of the scalar parameters
    buffers: Mapping[str, Buffer]
    launch: Launch
    requires: Sequence[Expr]
    reaches: list[Reach]
    outer: Collection[str] = ()  # the lengths of a tensor's slow axes
    strides: Collection[str] = ()  # their formulas follow the sizes, and say nothing of them

    def guess(
        self, free: Sequence[str], budget: Budget, seen: Mapping[str, float], relations: Mapping[str, Expr]
    ) -> dict[str, float]:
        """Values for `free`: the host's as far as they were `seen`, related as it has them and scaled to the budget."""
        products = {name: each for name, each in totals(self.reaches, self._bounds).items() if name not in seen}
        related = {name: each for name, each in (products | dict(relations)).items() if name in free}
        # A size of 0 is one that the program has yet to read.
        seen = {name: value for name, value in seen.items() if value or name not in self._extents}
        rest = [name for name in free if name not in related]
        if related or seen.keys() & set(free):
            shape = replace(self, formulas={**related, **self.formulas})
            values = shape._all(shape._scaled(shape._invented(rest, budget, seen), budget))
            if values.keys() >= set(free) and self._is_valid(values):
                return {name: values[name] for name in free}
        return self._invented(free, budget, {})

    def _invented(self, free: Sequence[str], budget: Budget, seen: Mapping[str, float]) -> dict[str, float]:
        """Sizes are one power of two, which meets most launches' and kernels' unsaid needs."""
        few = self._few() | dict.fromkeys(names_in(self.launch.block or ()) - self.types.keys(), self._block_side())
        reals = dict(zip((name for name in free if self.types.get(name, INT).is_float), cycle(_REALS), strict=False))
        flags = {name: 1 for name, of in self.types.items() if of.scalar is Scalar.BOOL}
        given = {**flags, **reals, **few, **seen}
        small = {name: given.get(name, FEW) for name in free}
        sizes = [
            name
            for name in free
            if name in self._sized - few.keys() - seen.keys() and self.types.get(name, INT).is_integer
        ]
        strided = after_a_step(sizes, given)
        powers = (
            {name: -(-power // self._sides.get(name, 1)) - (name in strided) for name in sizes}
            for power in range(1, 28 if sizes else 2)
        )
        tries = [small | {name: self._capped(name, 1 << power) for name, power in each.items()} for each in powers]
        valid = [each for each in tries if self._is_valid(self._all(each))]
        if self.outer and not valid:  # borders may leave nothing of a short axis
            return replace(self, outer=())._invented(free, budget, seen)
        valid = valid or tries
        floor = self._cost(self._all(valid[0]), budget)
        fitting = (each for each in reversed(valid) if self._cost(self._all(each), budget) <= max(1, floor))
        return next(fitting, valid[0])

    def _scaled(self, values: dict[str, float], budget: Budget) -> dict[str, float]:
        def cost(tried: Mapping[str, float]) -> float | None:
            whole = self._all(tried)
            return self._cost(whole, budget) if self._is_valid(whole) else None

        sizes = (self._sized & values.keys()) - self._block_sizes
        limits = {name: self._limit(name, value) for name in sizes if isinstance(value := values[name], int)}
        return rescaled(values, limits, self._batches, cost, budget.leeway)

    def _limit(self, name: str, value: int) -> int:
        """How far a host's size may grow: not at all if it may have to fit something of a fixed size."""
        is_allocated = any(each.is_allocation for each in self.buffers.values())
        is_staged = any(reach.access.buffer.type.space is Space.LOCAL for reach in self.reaches)
        if is_allocated or (is_staged and name not in names_in(self.launch.size)):
            return value
        return range_of(self.types.get(name, INT)).stop // 2

    @cached_property
    def _extents(self) -> set[str]:
        """The scalars at 0 of which there is nothing to run."""
        some = dict.fromkeys(self._sized | self.types.keys() - self.formulas.keys(), _SOME)
        return {name for name in some if self._is_valid(some) and not self._is_valid(some | {name: 0})}

    @cached_property
    def _sides(self) -> dict[str, int]:
        """Sizes that make one length together, as in a thread's loop to `w * h`, with how many of them there are."""
        launched = names_in(self.launch.size)
        launched |= names_in(each for name, each in self.formulas.items() if name in launched)
        lengths = [loop.extent for nest in self._loops for loop in nest if loop.extent] if launched else []
        others = launched.union(*(each.names for each in lengths if len(each.names) == 1))
        products = (each.names for each in lengths if len(each.terms) == 1 and not each.names & others)
        return {name: len(names) for names in products for name in names}

    @cached_property
    def _batches(self) -> set[str]:
        """The scalars that only say how much of the same work there is: no stride and no loop depends on them."""
        shaping = names_in(
            each.expr() for nest in self._loops for loop in nest for each in (loop.extent, loop.step) if each
        )
        shaping |= names_in(atom for reach in self.reaches if reach.last for atom in reach.last.atoms)
        shaping |= names_in(each for name, each in self.formulas.items() if name in shaping)
        return self._sized - shaping

    @cached_property
    def _sized(self) -> set[str]:
        sized = names_in([*(each.elements for each in self.buffers.values()), *parts_of(self.launch)])
        sized |= ceilings(self.reaches, self._bounds) | self._counts
        sized |= names_in(each for name, each in self.formulas.items() if name in sized)
        return sized | names_in(self.requires)

    def _few(self) -> dict[str, float]:
        """Small values for the scalars that look like sizes and are none."""
        polys = [poly for reach in self.reaches for poly in (reach.last, *reach.facts) if poly]
        fixed = names_in([*self.requires, *(self.launch.block or ())])
        stated = fixed | names_in(each for name, each in self.formulas.items() if name not in self.strides)
        stated |= names_in(each.elements for each in self.buffers.values() if each.origin is not Origin.GUESS)
        stated |= {name for name in names_in(self.launch.size) if self._widens(name)}
        few: dict[str, float] = dict.fromkeys(divisors(polys, self._bounds) - names_in(self.requires), _PARTS)
        few |= dict.fromkeys(zooms(polys, self._bounds) - fixed, 2)
        few |= dict.fromkeys(self._launch_divisors() - stated, _PARTS)
        few |= dict.fromkeys(set(self.outer) - fixed, _OUTER)
        is_called = self.launch.block is None and not names_in(self.launch.size)
        sliding = windows(self.reaches, self._bounds, is_called) - names_in(self.launch.size)
        few |= dict.fromkeys((positions(self.reaches, self._bounds) - stated) | sliding, FEW)
        few |= strided_windows([*self.launch.size, *(atom for each in polys for atom in each.atoms)], self._bounds)
        named = {name: each for name, each in conventional(self.types).items() if name not in fixed}
        is_nothing_left = is_called and self._sized <= {*few, *named}  # so the loops were misread
        few = named if is_nothing_left else few | named
        return {name: each for name, each in few.items() if name not in self._counts}

    @cached_property
    def _counts(self) -> set[str]:
        """Scalars that are named like offsets, but say how often an outermost loop goes round."""
        trips = [nest[0].extent.expr() for nest in self._loops if nest and nest[0].extent]
        return {each.id for each in trips if isinstance(each, Name) and conventional(self.types).get(each.id) == 0}

    def _launch_divisors(self) -> set[str]:
        """Host variables that split the work, such as a number of streams."""
        return names_in(each.right for each in find(self.launch.size, Binary) if each.op == "/") - self.types.keys()

    def _widens(self, name: str) -> bool:
        values = dict.fromkeys(names_in(self.launch.size), 4096)
        return any(
            (try_evaluate(each, values | {name: 8192}) or 0) > (try_evaluate(each, values) or 0)
            for each in self.launch.size
        )

    def _block_side(self) -> int:
        """The largest power of two that keeps the block to the usual size."""
        block = self.launch.block or ()

        def threads(side: int) -> float:
            return math.prod(try_evaluate(each, dict.fromkeys(names_in(block), side)) or 1 for each in block)

        sides = (1 << power for power in range(_MAX_BLOCK.bit_length()))
        return max((side for side in sides if threads(side) <= _MAX_BLOCK), default=1)

    @cached_property
    def _block_sizes(self) -> set[str]:
        """The scalars that a block grows with, leaving out a parameter that is capped, as in `min(n, 1024)`."""
        block = self.launch.block or ()
        vast = dict.fromkeys(names_in(block), 1 << 20)
        growing = names_in(each for each in block if not 0 < (try_evaluate(each, vast) or 0) < 1 << 11)
        return growing | (names_in(block) - self.types.keys())

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds({*self.types, *self.formulas, *names_in(parts_of(self.launch))}, self.launch, lambda _: None)

    def _all(self, guessed: Mapping[str, float]) -> dict[str, float]:
        return resolve(self.formulas, guessed, self.types)

    def _capped(self, name: str, size: int) -> int:
        most = _MAX_BLOCK if name in self._block_sizes else range_of(self.types.get(name, INT)).stop
        return min(size, most if most == _MAX_BLOCK else most // 2)

    def _is_valid(self, values: Mapping[str, float]) -> bool:
        positive = [
            *self.launch.size,
            *(self.launch.block or ()),
            *(each.elements for each in self.buffers.values()),
            *self.requires,
        ]
        varying = self.launch.block if self.launch.in_blocks and names_in(self.launch.block or ()) else None
        if math.prod(try_evaluate(each, values) or 1 for each in varying or ()) > _LARGEST_BLOCK:
            return False
        rows = self.launch.size[1:] if self.launch.in_blocks else ()
        fits = all((try_evaluate(each, values) or 0) <= _MAX_GRID_ROWS for each in rows)
        return fits and all((try_evaluate(each, values) or 0) > 0 for each in positive)

    def _cost(self, values: Mapping[str, float], budget: Budget) -> float:
        """As a share of what a guessed workload may cost."""
        buffers = self.buffers.values()
        sizes = (abs(try_evaluate(each.elements, values) or 0) // min(each.width, budget.widest) for each in buffers)
        elements = sum(min(each, _VAST) for each in sizes)
        try:
            threads = math.prod(self.launch.threads(values))
        except (UnknownValueError, OverflowError, ValueError):  # validation will name the line
            threads = 1
        steps = max((iterations(each, self.launch, values) for each in self._loops), default=1)
        if self._has_uncounted_loop:  # the threads get through the buffers somehow
            steps = max(steps, int(elements / len(buffers) / max(abs(threads), 1)))
        work = min(abs(threads * steps), _VAST)
        elements = max(elements, min(threads, _VAST) // 2)
        return max(elements / budget.elements, work / budget.steps, min(steps, _VAST) / budget.depth)

    @cached_property
    def _has_uncounted_loop(self) -> bool:
        loops = (loop for each in self.reaches if each.buffer in self.buffers for loop in each.access.loops)
        return self.launch.block is not None and not all(map(counted, loops))

    @cached_property
    def _loops(self) -> list[Nest]:
        return nests_of(self.reaches, self._bounds)
