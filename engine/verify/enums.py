"""Trials with every value of a parameter that is an enum."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce

from modelblaster.engine.verify import values as kinds
from modelblaster.engine.verify.drafting import Draft, Drafter
from modelblaster.engine.verify.shapes import NARROW, PRIMES, QUADS, SIXTEENS

_MOST_COMBINATIONS = 48
_MOST_WITH_ALL_VALUES = 16  # enumerators


class Enums(Drafter):
    def by_enumerators(self) -> Iterator[Draft]:
        """Each may have code of its own, which the other trials never run."""
        draw, enums = self.shapes.draw, self.shapes.roles.enums
        for name, values in enums.items():
            harsh = (kinds.LARGE, kinds.TIES) if len(values) <= _MOST_WITH_ALL_VALUES else ()
            for value in (*values, *_unions(values)):
                shapes = [(PRIMES, None), (SIXTEENS, kinds.POSITIVE), *((QUADS, each) for each in harsh)]
                for pool, contents in shapes:
                    yield self._with_scalars(draw(pool, self._long_axis(pool)), {name: value}, contents)
        yield from self._by_combinations()

    def _long_axis(self, pool: Sequence[int]) -> dict[str, int]:
        return next(self.shapes.in_turn((pool[-1],)))

    def _by_combinations(self) -> Iterator[Draft]:
        """With one another, and with the flags beside them."""
        roles = self.shapes.roles
        flags = [name for name in roles.others if isinstance(self._case.scalars[name], int)][:2]
        options: dict[str, Sequence[int]] = {**roles.enums, **dict.fromkeys(flags, (0, 1))}
        if not roles.enums or len(options) < 2:
            return
        chosen: Iterator[Sequence[int]] = itertools.product(*options.values())
        if math.prod(map(len, options.values())) > _MOST_COMBINATIONS:
            chosen = ([*map(self._rng.choice, options.values())] for _ in range(_MOST_COMBINATIONS))
        for values in chosen:
            yield self._with_scalars(self.shapes.draw(NARROW), dict(zip(options, values, strict=True)))


def _unions(values: Sequence[int]) -> list[int]:
    """Enumerators that are single bits may be given together."""
    bits = [each for each in values if each]
    if len(bits) < 2 or any(each < 0 or each.bit_count() != 1 for each in bits) or sorted(values) == [0, 1, 2]:
        return []
    pairs = itertools.islice(itertools.combinations(bits, 2), _MOST_WITH_ALL_VALUES)
    return list(dict.fromkeys([*(a | b for a, b in pairs), reduce(operator.or_, bits)]))
