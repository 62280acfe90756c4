"""Trials made for one candidate, from the constants in its text."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from modelblaster.engine.verify import values as kinds
from modelblaster.engine.verify.constants import Constants
from modelblaster.engine.verify.drafting import BIG_ELEMENTS, LONG_ELEMENTS, SANITIZER_WORK, Draft, Drafter, made
from modelblaster.engine.verify.shapes import (
    NARROW,
    PRIMES,
    THIN,
    TINY,
)
from modelblaster.engine.verify.trial import Trial
from modelblaster.engine.workload.budgets import iteration_cost

_BAD_RECIPROCALS = (41, 47, 55, 61)  # n * (1.0f / n) < 1
_LONGEST_EMULATED = 1 << 21
_RAGGED = 131  # whole vectors and a tail, and enough elements for every sprinkled value to turn up
_MOST_COMBINATIONS = 12


class Aimer(Drafter):
    def sanitized_past(self, constants: Constants) -> list[Trial]:
        """Long enough for a deep tile of the candidate's to be staged twice, where that is affordable."""
        depth = max((each for each in constants.integers if 256 < each <= 8192), default=0)
        if not (work := SANITIZER_WORK.get(self._subject.unit.language)):
            return []
        shapes = [(name, self.shapes.draw(THIN, {name: depth + 5}, work=work)) for name in self._axes if depth]
        return made(self._trial(scalars) for name, scalars in shapes if scalars and scalars[name] > depth)

    def aimed_at(self, constants: Constants) -> list[Trial]:
        """Sizes, scalars and inputs at and around a candidate's own constants."""
        self.restart(str(constants))
        draw = self.shapes.draw
        drafts = [*self._at_sizes(constants.integers), *(self._past_24_bits() if constants.rounds_indices else ())]
        drafts += [*self._at_thresholds(constants.reals), *self._at_branches(constants.branches)]
        drafts += [self._trial(draw(PRIMES), kinds.beyond(limit)) for limit in constants.limits]
        for name, value in itertools.product(self.shapes.roles.others, constants.reals[:3]):
            drafts.append(self._with_scalars(draw(TINY), {name: value}))
        return sorted(made(drafts), key=lambda trial: trial.elements)

    def _ragged(self) -> dict[str, int]:
        return next(self.shapes.in_turn((_RAGGED,)))

    def _at_thresholds(self, constants: Sequence[float]) -> Iterator[Draft]:
        """Only an input that equals a constant or a scalar tells `>` from `>=`."""
        scalars = (self._case.scalars[name] for name in self.shapes.roles.others[:4])
        usable = list(dict.fromkeys(abs(each) for each in (*constants, *scalars) if 0 < abs(each) <= 1e9))
        for first in range(0, len(usable), 2):
            signed = tuple(sign * each for each in usable[first : first + 2] for sign in (1, -1))
            yield self._trial(self.shapes.draw(NARROW, self._ragged()), kinds.sprinkled(signed), on_thresholds=True)

    def _at_branches(self, branches: Mapping[str, Sequence[float]]) -> Iterator[Draft]:
        """A path for `alpha == 1 && beta == 0`, or for `m == 3 && n == 3`, needs both at once."""
        others = (*self.shapes.roles.others, *self.shapes.roles.enums)
        choices = {name: branches[name] for name in others if name in branches}
        choices |= {name: [n for n in branches.get(name, ()) if 0 < n <= 4096] for name in self._sizes}
        options = [[(name, value) for value in values] for name, values in choices.items() if values]
        groups = (group for count in (3, 2, 1) for group in itertools.combinations(options[:6], count))
        combinations = [dict(each) for group in groups for each in itertools.product(*group)]
        for chosen in self._rng.sample(combinations, min(len(combinations), _MOST_COMBINATIONS)):
            sizes = {name: int(value) for name, value in chosen.items() if name not in others}
            scalars = self.shapes.draw(NARROW, self._ragged() | sizes)
            yield self._with_scalars(scalars, {name: value for name, value in chosen.items() if name in others})

    def _at_sizes(self, constants: Sequence[int]) -> Iterator[Draft]:
        work = max(self.shapes.work, self.shapes.cost(self._case.scalars))
        largest = _LONGEST_EMULATED // iteration_cost(self._subject.kernel) if self._is_rvv else BIG_ELEMENTS
        for constant in (each for each in constants if 1 < each <= largest):
            needed = max(work, 2 * constant) if self._is_rvv else work  # its workload may have been made smaller
            elements = max(LONG_ELEMENTS, min(8 * constant, 2 * BIG_ELEMENTS))
            for name, (size, pool) in itertools.product(self._sizes, ((constant, THIN), (constant + 1, NARROW))):
                scalars = self.shapes.draw(pool, {name: size}, work=needed, elements=elements)
                yield self._trial(scalars) if scalars and scalars[name] >= constant else None

    def _past_24_bits(self) -> Iterator[Draft]:
        """Where an index stops surviving a trip through a float: at a few small divisors, and past 2**24."""
        for name, size in itertools.product(self._sizes, _BAD_RECIPROCALS):
            yield self._trial(self.shapes.draw(TINY[2:], {name: size}))
        sizes = {name: int(self._case.scalars[name]) for name in self._sizes}
        work = 16 * self.shapes.cost(self._case.scalars)
        for _ in range(0 if self._is_rvv else 16):
            trial = self._trial(self.shapes.draw(PRIMES, sizes, work=work, elements=3 * BIG_ELEMENTS))
            if trial and max(array.count for array in trial.arrays) > 1.05 * 2**24:
                yield trial
                return
            sizes = {name: size + size // 5 | 1 for name, size in sizes.items()}
