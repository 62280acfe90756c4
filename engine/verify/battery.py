"""The trials that a candidate has to pass."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.verify import values as kinds
from modelblaster.engine.verify.aimed import Aimer
from modelblaster.engine.verify.binding import is_local, params_of
from modelblaster.engine.verify.constants import rounds_to_whole
from modelblaster.engine.verify.drafting import BIG_ELEMENTS, LONG_ELEMENTS, SANITIZER_WORK, Draft, made
from modelblaster.engine.verify.enums import Enums
from modelblaster.engine.verify.integers import PAST_16_BITS, Integers
from modelblaster.engine.verify.lanes import Lanes, reduces_before_testing
from modelblaster.engine.verify.replaying import Replayer
from modelblaster.engine.verify.shapes import (
    EDGES,
    NARROW,
    PRIMES,
    QUADS,
    SEVERAL_TILES,
    SIXTEENS,
    THIN,
    TILES,
    TINY,
    WIDEST_WINDOW,
)
from modelblaster.engine.verify.trial import Trial
from modelblaster.engine.verify.values import Values
from modelblaster.engine.workload.case import Origin
from modelblaster.targets.language import Language
from modelblaster.targets.scalars import FLOATS

_LONG = ((1031, 1540, 2052), (4099, 4100, 8196), (16400, 33004), (PAST_16_BITS,))  # past registers, local memory
_BLOCKS = {1: ((64,), (3,), (256,)), 2: ((16, 4), (3, 5), (1, 32)), 3: ((8, 2, 2), (3, 1, 5), (1, 16, 1))}


class Battery(Aimer, Enums, Integers, Lanes, Replayer):
    """All the trials for one case of the original."""

    def workload(self) -> Trial:
        trial = self._at_captured_size(self.ordinary) if self._case.recording else self._trial(self._case.scalars)
        assert trial is not None
        return trial

    def home(self) -> Draft:
        """A small trial with nothing unusual about it."""
        return self._trial(self.shapes.draw(PRIMES))

    def quick(self) -> list[Trial]:
        draw, turn = self.shapes.draw, self.shapes.in_turn
        drafts = [self._trial(draw(TINY)), self._trial(self._other_scalars(draw(PRIMES)), must_be_finite=True)]
        drafts += [self._trial(draw(EDGES, fixed)) for fixed in turn((129, 257))]
        drafts += [self._trial(draw(QUADS, fixed), kinds.LARGE) for fixed in turn((260,))]
        drafts += [self._trial(draw(SIXTEENS, fixed)) for fixed in turn((272,))]
        return made(drafts)

    def full(self) -> list[Trial]:
        """Smallest first, so that the first failure is one a person can follow."""
        parts = [self._by_size(), self._by_values(), self._by_scalars(), self._by_pointers()]
        if self._is_rvv:
            parts += [self.by_strips(), self.by_ranges(), self.by_signs(), self.by_bits(), self.by_counts()]
        else:
            parts.insert(3, self._by_launch())
            parts += [self._past_captured_indices(), self._with_captured_scalars()]
        parts += [self._by_rare_values(), self._by_scalar_pairs(), self._by_windows(), self._without_files()]
        trials = made(itertools.chain(*parts, self.by_enumerators()))
        return sorted(made([*trials, *self._by_remainders(trials)]), key=lambda trial: trial.elements)

    def big(self) -> list[Trial]:
        """Ragged, and a little larger than the workload if that is cheap."""
        if self._has_captured_loops():
            return [replace(self._at_captured_size(kinds.TIES), optional=True)]
        cost = self.shapes.cost(self._case.scalars) * 1.5
        larger = [int(self._case.scalars[name]) for name in self._sizes]
        fixed = {
            name: size + size // 64 + self._rng.choice((1, 3, 4)) * (size > 16)
            for name, size in zip(self._sizes, larger, strict=True)
        }
        scalars = self.shapes.draw(PRIMES, fixed, work=cost, elements=BIG_ELEMENTS) if fixed else None
        return made([self._trial(self._other_scalars(scalars), must_be_finite=True, optional=True)])

    def sanitized(self) -> list[Trial]:
        """Tiny, but with each size in turn long enough for a tiled loop to go round again."""
        if not (work := SANITIZER_WORK.get(self._subject.unit.language)):
            return []
        cuda = self._subject.unit.language is Language.CUDA
        pool: Sequence[int] = PRIMES if cuda else TINY[:3]
        foci = [{name: 261} for name in self._axes[::-1][:4]] or [{}]
        shapes = [self.shapes.draw(pool, fixed, work=work) for fixed in foci]
        shapes.insert(1, self.shapes.draw(QUADS if cuda else (12, 20, 36), work=work * 2))
        block = self._blocks()[:1]
        shapes = [each for each in shapes if each and self.shapes.cost(each) <= work * 100]
        return made(
            self._trial(self._fitted(each, *block) if block else each, block=(*block, None)[0]) for each in shapes
        )

    def _by_size(self) -> Iterator[Draft]:
        draw, turn = self.shapes.draw, self.shapes.in_turn
        shapes = [draw((1,)), draw(TINY), draw((4, 8, 16)), draw(PRIMES), draw(QUADS), draw(QUADS), draw(SIXTEENS)]
        shapes += [draw(EDGES, fixed) for fixed in turn(EDGES[2::3])]
        further = [draw(EDGES, fixed) for fixed in turn(EDGES[::3] + EDGES[1::3])]
        further += [draw(range(2, 200)) for _ in range(6)]
        shapes += [draw(pool, work=4 * self.shapes.work, elements=LONG_ELEMENTS) for pool in (TILES, SEVERAL_TILES)]
        for name in self._sizes:
            shapes += [draw(PRIMES, {name: 1}), draw(TINY, {name: self._rng.choice(TILES)})]
        for name, pool in itertools.product(self._axes, ((130, 134, 262), (131, 257), QUADS)):
            shapes.append(draw(TILES[:2], {name: self._rng.choice(pool)}))
        for name in self._axes:
            lengths = (*map(self._rng.choice, _LONG), min(int(self._case.scalars[name]), LONG_ELEMENTS // 4))
            shapes += [draw(NARROW if size < 9000 else THIN, {name: size}, elements=LONG_ELEMENTS) for size in lengths]
        yield from map(self._trial, shapes)
        yield from (self._trial(scalars, optional=True) for scalars in further)
        for name in self._sizes:  # nobody launches an empty grid, but anybody may call a function with nothing to do
            assumption = f"{name} is not zero" if reduces_before_testing(self._subject.kernel) else None
            empty = draw(TINY, {name: 0})
            yield self._trial(empty, has_empty_size=not self._is_rvv, must_be_finite=True, assumption=assumption)

    def _by_windows(self) -> Iterator[Draft]:
        """A wide filter, with axes long enough to have an interior."""
        for name in (each for each in self._sizes if each in self.shapes.roles.windows):
            yield self._trial(self.shapes.draw(PRIMES[-4:], {name: WIDEST_WINDOW}))

    def _without_files(self) -> Iterator[Draft]:
        """A file's reals are a sample, and may be all ones. Its integers may be a structure, so they stay."""
        has_files = any(each.file for each in self._case.buffers.values())
        for values in (kinds.SIGNED, kinds.POSITIVE, kinds.TIES) if has_files else ():
            trial = self._trial(self.shapes.draw(PRIMES), values, must_be_finite=True, remarks=("no reals from files",))
            if trial and any(each.file and each.scalar in FLOATS for each in trial.arrays):
                arrays = (replace(each, file=None) if each.scalar in FLOATS else each for each in trial.arrays)
                yield replace(trial, arrays=tuple(arrays))

    def _by_remainders(self, trials: Sequence[Trial]) -> Iterator[Draft]:
        """Along each axis, whatever tails after an unrolled loop `trials` happen to lack."""
        step = 32 if self._is_rvv else 8
        plain = [trial for trial in trials if not trial.remarks and not trial.must_be_finite]
        for name in self._axes[:4]:
            seen = {trial.scalars[name] % step for trial in plain if trial.scalars[name] > step}
            for left in sorted(set(range(step)) - seen):
                yield self._trial(self.shapes.draw(TINY[2:], {name: 64 + left}), optional=True)

    def _by_values(self) -> Iterator[Draft]:
        draw, turn = self.shapes.draw, self.shapes.in_turn
        every = (*kinds.FINITE, *(kinds.NON_FINITE if self._has_floats() else ()))
        for values, fixed in zip(every, turn(self._rng.choices(QUADS[-3:], k=len(every))), strict=True):
            yield self._trial(draw((5, 7, 11, 13, 19, 37)), values)
            yield self._trial(
                draw((4, 8, 16, 20), fixed), values, only=self._one_buffer(values), optional=values not in kinds.HARSH
            )
        for name, values in itertools.product(self._axes[:5], kinds.HARSH):
            size = self._rng.choice((min(int(self._case.scalars[name]), 8192), self._rng.choice(_LONG[1])))
            yield self._trial(draw(THIN, {name: size}), values)
        for name in self._axes[:5]:
            if not self._has_floats():
                yield self._trial(draw((1,), {name: PAST_16_BITS}, elements=LONG_ELEMENTS), kinds.CONSTANT)

    def _by_rare_values(self) -> Iterator[Draft]:
        if self._has_floats():
            for values in (kinds.SIGNED_ZEROS, *[kinds.PAST_INT] * rounds_to_whole(self._subject)):
                yield self._trial(self.shapes.draw(PRIMES, self._ragged()), values, must_be_finite=True)

    def _by_scalar_pairs(self) -> Iterator[Draft]:
        """For shortcuts whose conditions the text does not show plainly, such as those in a helper."""
        for pair in itertools.combinations(self.shapes.roles.others[:3], 2):
            for values in itertools.product((0, 1), repeat=2):
                yield self._with_scalars(self.shapes.draw(NARROW), dict(zip(pair, values, strict=True)))

    def _by_scalars(self) -> Iterator[Draft]:
        for name in self.shapes.roles.others[:12]:
            value = self._case.scalars[name]
            others = (
                (2, value + 1, value - 1, 2 * value + 3) if isinstance(value, int) else (-value, 2.37 * value, 41.5)
            )
            for other in dict.fromkeys((0, 1, -1, *others)):
                if other != value:
                    yield self._with_scalars(self.shapes.draw(self._rng.choice((PRIMES, QUADS[:4]))), {name: other})
        if self.shapes.roles.others:
            yield self._trial(self._other_scalars(self.shapes.draw(SIXTEENS)), must_be_finite=True)

    def _by_launch(self) -> Iterator[Draft]:
        draw = self.shapes.draw
        for block in self._blocks():
            for pool in (PRIMES, SEVERAL_TILES):
                yield self._trial(self._fitted(draw(pool), block), block=block, remarks=(f"blocks of {block}",))
        if self._case.launch_origin is Origin.GUESS:
            for coverage, words in ((0.5, "half as many threads"), (2.0, "twice as many threads")):
                yield self._trial(draw(SEVERAL_TILES), coverage=coverage, remarks=(words,))

    def _by_pointers(self) -> Iterator[Draft]:
        draw, buffers = self.shapes.draw, self._case.buffers
        if any(buffer.origin is Origin.GUESS for buffer in buffers.values()):
            yield from (self._trial(draw(pool), slack=True) for pool in (PRIMES, SIXTEENS, SEVERAL_TILES))
        if (trial := self._trial(draw(SIXTEENS))) is None:
            return
        if self._subject.unit.language is Language.CUDA:
            params = (p for p in params_of(self._subject, self._index) if p not in self._subject.kernel.globals)
            scalar_pointers = {p.id for p in params if p.type.lanes == 1 and not p.type.record}
            for moved in (array for array in trial.arrays if scalar_pointers.issuperset(array.params)):
                arrays = tuple(replace(array, misaligned=array is moved) for array in trial.arrays)
                yield replace(trial, arrays=arrays, remarks=(f"{moved.name} one element off its alignment",))
        for pair in self._may_alias()[:3]:
            yield self._trial(trial.scalars, alias=pair, assumption=DISTINCT_BUFFERS)

    def _may_alias(self) -> list[tuple[str, str]]:
        """Inputs and outputs of one type and extent, which a caller may well give one buffer."""
        buffers, taken = self._case.buffers, {name for group in self._case.aliases for name in group}
        params = params_of(self._subject, self._index)
        pointers = [p for p in params if p.id in buffers and p.id not in taken and not is_local(p)]
        return [
            (a.id, b.id)
            for a, b in itertools.combinations(pointers, 2)
            if a.type == b.type and not (a.type.const and b.type.const) and not (a.type.restrict or b.type.restrict)
            if buffers[a.id] == buffers[b.id] and a.type.record == b.type.record
        ]

    def _blocks(self) -> list[tuple[int, ...]]:
        launch = self._case.launch
        if launch.block is not None and self._case.launch_origin is not Origin.GUESS:
            return []
        return [block for block in _BLOCKS[len(launch.size)] if math.prod(block) <= self._device.max_block]

    def _fitted(self, scalars: Mapping[str, float] | None, block: Sequence[int]) -> Mapping[str, float] | None:
        """Where the driver chooses the local size, it is one that divides the global size."""
        launch = self._case.launch
        if scalars is None or launch.block is not None:
            return scalars
        fitted = dict(scalars)
        for size, unit in zip(launch.size, block, strict=True):
            grown = ({**fitted, name: fitted[name] + step} for step in range(unit) for name in self._sizes)
            nearby = (self.shapes.with_gaps_kept(fitted, each) for each in grown)
            fitted = next(
                (each for each in nearby if evaluate(size, each) % unit == 0 and self.shapes.allows(each)), fitted
            )
        return fitted

    def _other_scalars(self, scalars: Mapping[str, float] | None) -> Mapping[str, float] | None:
        if scalars is None:
            return None
        reals = [name for name in self.shapes.roles.others if isinstance(scalars[name], float)]
        changed = {**scalars, **{name: round(self._rng.uniform(0.6, 0.9), 2) * scalars[name] for name in reals}}
        return changed if self.shapes.allows(changed) else scalars

    def _one_buffer(self, values: Values) -> str | None:
        """Now and then only one input is unusual, so that the others do not drown its effect."""
        inputs = [param.id for param in params_of(self._subject, self._index) if param.type.depth and param.type.const]
        return self._rng.choice(inputs) if len(inputs) > 1 and values not in kinds.HARSH else None
