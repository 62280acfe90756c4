"""Trials for a case that was captured: the real launch, and what must be tried besides because it is only one."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import as_expr
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.walk import find
from modelblaster.engine.verify import values as kinds
from modelblaster.engine.verify.arguments import arrays_for, contents
from modelblaster.engine.verify.drafting import Draft, Drafter
from modelblaster.engine.verify.shapes import PRIMES, SIXTEENS
from modelblaster.engine.verify.trial import Array, Dump, Trial
from modelblaster.engine.verify.values import Values
from modelblaster.targets.scalars import FLOATS

REAL_DATA = "the captured data"
ONLY_AS_CAPTURED = "sizes are as in the captured launches: the original is undefined on all the others that were tried"
_MOST_OVERSTEPPED = 3


class Replayer(Drafter):
    borrowed: Mapping[str, Array] = MappingProxyType({})  # the real index arrays, if drawn ones will not do

    def captured(self) -> Trial | None:
        """The launch as the program made it."""
        recording = self._case.recording
        return self._replay(recording.files, self.ordinary, REAL_DATA) if recording and recording.files else None

    def _at_captured_size(self, values: Values) -> Trial:
        """Indices are the real ones, and all other values are drawn."""
        indices = [name for name, each in self._case.buffers.items() if each.bounds]
        return self._replay(indices, values, *filter(None, [values.words, "the captured indices" * bool(indices)]))

    def _has_captured_loops(self) -> bool:
        """Whether real indices may limit a loop. Drawn ones could make it endless at that size."""
        has_indices = any(each.bounds for each in self._case.buffers.values())
        return bool(self._case.recording) and has_indices and any(True for _ in find(self._subject.kernel.body, For))

    def _replay(self, real: Collection[str], values: Values, *remarks: str) -> Trial:
        recording, scalars = self._case.recording, self._real_scalars
        assert recording
        sized = {name: replace(self._case.buffers[name], elements=as_expr(n)) for name, n in recording.counts.items()}
        exact = replace(self._case, buffers={**self._case.buffers, **sized}, aliases=recording.aliases)
        subject = replace(self._subject, cases=(exact,) * len(self._subject.cases))
        arrays = []
        for array in arrays_for(subject, self._index, scalars, dict.fromkeys(exact.buffers, values), self._rng):
            files = [recording.files[name] for name in array.params if name in real and name in recording.files]
            steers = bool(recording.unread) or any(exact.buffers[name].bounds for name in array.params)
            dump = Dump(files[0], None if steers or array.scalar not in FLOATS else array.seed) if files else None
            arrays.append(replace(array, dump=dump))
        details: dict[str, Any] = {"tied": values.tied, "is_captured": True, "nulls": recording.nulls}
        return Trial(self._index, scalars, tuple(arrays), (*remarks, *_as_null(recording.nulls)), **details)

    def _trial(self, scalars: Mapping[str, float] | None, values: Values | None = None, **details: Any) -> Draft:
        trial = super()._trial(scalars, values, **details)
        if trial is None or not self.borrowed:
            return trial
        return replace(trial, arrays=tuple(self._borrowing(each, trial.scalars) for each in trial.arrays))

    def borrow_indices(self) -> bool:
        """From now on indices are the front of the real ones. False if there are none, or that is so already."""
        ranged = [name for name, each in self._case.buffers.items() if each.bounds]
        if self.borrowed or not (ranged and self._case.recording):
            return False
        real = self._replay(ranged, self.ordinary).arrays
        self.borrowed = {each.name: each for each in real if each.dump and each.scalar not in FLOATS}
        return bool(self.borrowed)

    def _borrowing(self, array: Array, scalars: Mapping[str, float]) -> Array:
        """One that would point past this trial's sizes points at its own place, which ends a chain of links."""
        bounds = self._case.buffers[array.params[0]].bounds
        if (real := self.borrowed.get(array.name)) is None or bounds is None:
            return array
        front = np.resize(contents(real, 0, min(array.count, real.count)), array.count)
        high = max(int(evaluate(bounds[1], scalars)), 1)
        kept = np.where(front.astype(np.int64) < high, front, np.arange(array.count) % high)
        return replace(array, preset=kept.astype(front.dtype).tobytes())

    def _past_captured_indices(self) -> Iterator[Draft]:
        """That the program's indices lay in a range is no promise. The original may guard against others."""
        ranged = [name for name, each in self._case.buffers.items() if each.bounds and self._case.recording]
        for name in () if self.borrowed else ranged[:_MOST_OVERSTEPPED]:
            for side in range(3):
                if (trial := self._trial(self.shapes.draw(SIXTEENS if side else PRIMES))) is None:
                    continue
                low, high = (evaluate(each, trial.scalars) for each in self._case.buffers[name].bounds or ())
                yield self._with_strays(trial, name, (low - 1, high, 2**31 - 1)[side], optional=side == 2)

    def _with_strays(self, trial: Trial, name: str, value: float, optional: bool) -> Trial:
        arrays = []
        for array in trial.arrays:
            if name in array.params:
                bits = 8 * array.itemsize
                stray = value % 2**bits if array.scalar[0] == "u" else min(value, 2 ** (bits - 1) - 1)
                array = replace(array, distribution=replace(array.distribution, specials=(stray,), rate=0.2))
            arrays.append(array)
        return replace(trial, arrays=tuple(arrays), remarks=(f"{value:.10g} among {name}",), optional=optional)

    def _with_captured_scalars(self) -> Iterator[Draft]:
        """The other trials start from more telling ones, so these are tried at awkward sizes here."""
        changed = {name: value for name, value in self._real_scalars.items() if value != self._case.scalars[name]}
        nulls = self._case.recording.nulls if self._case.recording else frozenset()
        for pool, values in zip((PRIMES, SIXTEENS, PRIMES, range(2, 300)), (None, None, kinds.TIES, None), strict=True):
            if (changed or nulls) and (scalars := self.shapes.draw(pool)) and self.shapes.allows(scalars | changed):
                yield self._trial(scalars | changed, values, nulls=nulls, remarks=_as_null(nulls))


def _as_null(names: Collection[str]) -> tuple[str, ...]:
    return tuple(f"{name} null" for name in sorted(names))


def as_borrowed(names: Collection[str]) -> list[str]:
    """As assumptions."""
    return [f"`{name}` is laid out like the captured one: the original is undefined on drawn indices" for name in names]
