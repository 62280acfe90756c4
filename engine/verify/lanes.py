"""Trials for code whose vectors have no fixed length."""

from collections.abc import Iterator
from dataclasses import replace

from modelblaster.engine.ir.ranges import do_while
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.verify.binding import params_of
from modelblaster.engine.verify.drafting import Draft, Drafter
from modelblaster.engine.verify.shapes import NARROW, THIN
from modelblaster.engine.verify.values import Values
from modelblaster.targets.generator import Distribution

# VLMAX is one of these at every SEW, LMUL and VLEN, and so is an unrolled loop's step.
_STRIPS = tuple(1 << bits for bits in range(1, 13))
_SWEEP = 2051

# Each is narrow, or the errors of its largest results would excuse those of its smallest.
_RANGES = (
    *((-110, -80), (-80, -20), (-20, -4), (-4, 4), (4, 20), (20, 80), (80, 90)),
    *((-0.7, 0.7), (-0.05, 0.05), (0.9, 1.1), (0, 40)),
)
_SWEEPS = tuple(
    Values(f"inputs in [{low:g}, {high:g})", Distribution(low, high), beyond_half=max(-low, high) > 11)
    for low, high in _RANGES
)


def reduces_before_testing(kernel: Kernel) -> bool:
    """A `do` loop runs once for no elements, and a reduction of none leaves whatever its register held."""
    loops = (loop for loop in find(kernel.body, For) if do_while(loop))
    return any(each.is_reduction for loop in loops for _, each in intrinsics_in(loop.body))


class Lanes(Drafter):
    def by_strips(self) -> Iterator[Draft]:
        """Along each axis: a short last strip, a full one, one lane over, and three strips and a bit."""
        for name in self._axes[:4]:
            for strip in _STRIPS:
                over = strip + strip // 2 + self._rng.randint(1, max(strip // 2 - 1, 1))
                for size in (strip - 1, strip, strip + 1, over):
                    scalars = self.shapes.draw(self._rng.choice((THIN, NARROW)) if strip < 512 else THIN, {name: size})
                    yield self._trial(scalars, optional=size in (strip - 1, strip))

    def by_signs(self) -> Iterator[Draft]:
        """A negative count ends a scalar loop at once, and is a huge one to `vsetvl`."""
        signed = {param.id for param in params_of(self._subject, self._index) if not param.type.is_unsigned}
        for name in (each for each in self._axes[:4] if each in signed):
            if not any(name in names_in(each) for each in self._subject.requires):
                trial = self._trial(self.shapes.draw(NARROW), assumption=f"{name} is not negative", must_be_finite=True)
                yield trial and replace(trial, scalars={**trial.scalars, name: -3})

    def by_ranges(self) -> Iterator[Draft]:
        """Dense enough to find where a polynomial for `exp` or `tanh` goes astray."""
        if self._has_floats():
            for values, fixed in zip(_SWEEPS, self.shapes.in_turn([_SWEEP] * len(_SWEEPS)), strict=True):
                yield self._trial(self.shapes.draw(THIN, fixed), values)
