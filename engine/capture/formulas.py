"""Puts recorded numbers in terms of the kernel's scalars, so that the verifier can try other sizes.

Each formula is a guess that holds for every launch that was seen. Failing one, the number becomes a scalar of its own.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce

from modelblaster.engine.capture.arguments import Arguments, Spread
from modelblaster.engine.capture.format import Call
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.evaluate import UnknownValueError, try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.workload.spelling import ceiling

_LEAST_SIZE = 16  # a smaller number is taken for part of the layout, and stays as it is
_MOST_FACTORS = 8
_POWERS = tuple(1 << power for power in range(1, 11))


class Formulas:
    def __init__(self, seen: Sequence[Arguments], taken: Iterable[str]) -> None:
        """The first of `seen` is the launch that stands for the others."""
        self._seen, self._taken = seen, set(taken)
        self.invented: dict[str, int] = {}
        whole = [name for name, value in seen[0].scalars.items() if isinstance(value, int) and value > 1]
        self._names = [Name(name, of=INT) for name in sorted(whole, key=lambda name: -seen[0].scalars[name])]
        factors: list[Expr] = [*self._names[:_MOST_FACTORS]]
        groups = (each for count in (2, 3, 4) for each in itertools.combinations(factors, count))
        products = [reduce(lambda a, b: a * b, each) for each in groups]
        self._products: list[Expr] = [*self._names, *products, *(each * each for each in factors)]

    def elements(self, name: str) -> Expr:
        """Of a buffer, or of local memory."""
        count = self._seen[0].room(name)
        scaled = (each * factor for factor in (2, 3, 4) for each in self._products)
        options = itertools.chain(self._products, (each + 1 for each in self._products), scaled)
        holding = (e for e in options if self._holds(e, lambda seen, value: value == seen.room(name), name))
        if name not in self._seen[0].buffers:  # local memory mostly follows from the block, which stays as it is
            return as_expr(count) if count % self._block_threads == 0 else next(holding, as_expr(count))
        return next(holding, None) or self._own(f"{name}_size", max(count, 1))

    def range(self, name: str, spread: Spread, among: Iterable[str] = ()) -> tuple[Expr, Expr]:
        """Of indices. They seldom reach the very end of what they select from, which may be a buffer in `among`."""
        low, high = int(spread.least // 1), int(spread.most) + 1
        scalars = self._seen[0].scalars
        near = (each for each in reversed(self._names) if max(high, _LEAST_SIZE) <= scalars[each.id] <= high * 1.25)
        ends = (each + 1 for each in self._names if scalars[each.id] + 1 == high > _LEAST_SIZE)
        room = self._seen[0].room
        targets = (self.elements(each) for each in sorted(among, key=room) if room(each) >= high)
        limit = next(itertools.chain(near, ends, targets), None) or self._own(f"{name}_limit", high)
        return as_expr(low if low < _LEAST_SIZE else 0), limit

    @cached_property
    def offset(self) -> tuple[Expr, ...]:
        own = self._seen[0]
        starts = own.call.offset[: len(own.launch.size)] if any(own.call.offset) else ()
        return tuple(self._own(f"offset_{'xyz'[dim]}", each, is_shared=False) for dim, each in enumerate(starts))

    def launch(self, model: Launch | None = None) -> Launch | None:
        """The recorded one, with the sizes of `model` if that is given. None if they do not account for it."""
        call = self._seen[0].call
        rank = len(self._seen[0].launch.size)
        sizes: list[Expr] = []
        for dim in range(max(rank, len(model.size) if model else 0)):
            if (size := self._modelled(model, dim) if model else self._fitted(dim, names_in(sizes))) is None:
                return None
            sizes.append(size)
        block = tuple(as_expr(_along(call.block, dim)) for dim in range(len(sizes))) if call.block else None
        return Launch(tuple(sizes), block, in_blocks=False, shared=self._shared() if call.shared else None)

    def _modelled(self, model: Launch, dim: int) -> Expr | None:
        size = model.size[dim] if dim < len(model.size) else as_expr(1)
        if model.in_blocks and model.block and dim < len(model.block):
            size *= model.block[dim]
        if (value := try_evaluate(size, self._values(self._seen[0]))) is None:  # no scalar of the kernel's says it
            return self._threads(dim)
        return next(
            (each for each in _roundings(size, int(value), dim, self._seen[0].call) if self._starts(each, dim)), None
        )

    def _fitted(self, dim: int, used: set[str]) -> Expr:
        """Of equal scalars, one that no earlier dimension took."""
        own = self._seen[0]
        products = sorted(self._products, key=lambda each: bool(names_in(each) & used))
        exact = (each for each in products if try_evaluate(each, own.scalars) == _along(own.call.size, dim))
        by_block = (each * _along(own.call.block, dim) for each in products)
        shared_out = (ceiling(each, as_expr(share)) for share in _POWERS[:4] for each in products)
        options = itertools.chain(exact, products, by_block, shared_out)
        is_single = _along(own.call.size, dim) == 1
        return next((each for each in options if not is_single and self._starts(each, dim)), None) or self._threads(dim)

    @property
    def _block_threads(self) -> int:
        return math.prod(self._seen[0].call.block or ())

    @property
    def _size(self) -> tuple[int, ...]:
        return self._seen[0].call.size

    def _threads(self, dim: int) -> Expr:
        threads = _along(self._size, dim)
        if threads == _along(self._seen[0].call.block, dim) and all(
            _along(e.call.size, dim) == threads for e in self._seen
        ):
            return as_expr(threads)  # one block may be all that it is written for
        return self._own(f"threads_{'xyz'[dim]}", threads, is_shared=False)

    def _starts(self, size: Expr, dim: int) -> bool:
        def is_right(seen: Arguments, value: float) -> bool:
            block = _along(seen.call.block, dim)
            return -(-value // block) * block == _along(seen.call.size, dim)

        return self._holds(size, is_right)

    def _shared(self) -> Expr:
        shared = self._seen[0].call.shared
        options = (each * size for size in (4, 8, 2, 1) for each in self._products)
        holding = (each for each in options if self._holds(each, lambda seen, value: value == seen.call.shared))
        return as_expr(shared) if shared % self._block_threads == 0 else next(holding, as_expr(shared))

    def _holds(self, expr: Expr, test: Callable[[Arguments, float], bool], buffer: str | None = None) -> bool:
        block = self._seen[0].call.block
        alike = (each for each in self._seen if each.call.block == block and (buffer is None or buffer in each.memory))
        return all(
            (value := try_evaluate(expr, self._values(each))) is not None and test(each, value) for each in alike
        )

    def _values(self, seen: Arguments) -> dict[str, float]:
        starts = zip(self.offset, seen.call.offset, strict=False)
        return seen.scalars | {each.id: start for each, start in starts if isinstance(each, Name)}

    def _own(self, wanted: str, value: int, is_shared: bool = True) -> Expr:
        """Equal numbers share a scalar, since they may well be one quantity."""
        if value < _LEAST_SIZE:
            return as_expr(value)
        name = next((name for name, each in self.invented.items() if each == value and is_shared), None)
        if name is None:
            self._taken.add(name := fresh_name(wanted, self._taken))
            self.invented[name] = value
        return Name(name, of=INT)


def reproduces(launch: Launch, scalars: Mapping[str, float], call: Call) -> bool:
    try:
        threads, block = launch.threads(scalars), launch.block_shape(scalars)
    except UnknownValueError:
        return False
    pairs = ((threads, call.size), (block, call.block))
    return (
        all(_along(ours, dim) == _along(real, dim) for ours, real in pairs for dim in range(3))
        and (block is None) == (call.block is None)
        and (try_evaluate(launch.shared, scalars) if launch.shared else 0) == call.shared
    )


def solved(launch: Launch, call: Call) -> dict[str, int]:
    """The values of those parts of a launch that are a bare name, such as a host's `block_size`."""
    sizes = [size // _along(call.block, dim) if launch.in_blocks else size for dim, size in enumerate(call.size)]
    pairs = [*zip(launch.size, sizes, strict=False), *zip(launch.block or (), call.block or (), strict=False)]
    return {each.id: value for each, value in (*pairs, (launch.shared, call.shared)) if isinstance(each, Name)}


def _roundings(size: Expr, value: int, dim: int, call: Call) -> Iterator[Expr]:
    """The ways in which hosts turn a count of work into a count of threads."""
    yield size
    if not call.block:
        yield from (ceiling(size, as_expr(unit)) * unit for unit in _POWERS)
    yield size + 1  # as in `n / 256 + 1` blocks
    spare = _along(call.size, dim) - value
    if names_in(size) and -_LEAST_SIZE <= spare <= max(_LEAST_SIZE, 2 * _along(call.block, dim)):
        yield size + spare if spare > 0 else size - -spare


def _along(sizes: Sequence[int] | None, dim: int) -> int:
    return sizes[dim] if sizes and dim < len(sizes) else 1
