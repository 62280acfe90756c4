"""Whether a candidate's numbers are the original's, give or take the original's own rounding error.

The error is measured for each element, and only as far as it takes to explain the differences that there are.
"""

import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import numpy as np

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.oracle import SEGMENT, Expected, Numbers, Oracle
from modelblaster.engine.verify.probes import EPSILON, NARROW, Probe, arithmetic_of, probes_for
from modelblaster.engine.verify.trial import RETURNED, Array, Trial
from modelblaster.targets.scalars import FLOATS, decode

MULTIPLE = 16  # of the original's error; twice that in a large buffer, where rarer luck turns up

_SMALLEST_NORMAL = {"f16": 2.0**-24, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
_LARGEST_SHARED = 2.0**-12  # relative error that one element may borrow from the others
_LOST = 2.0**-5  # a typical relative error at which the allowance exceeds the values themselves
_JUMP = 2.0**-6  # of the mean magnitude: a change above it is a branch that fell the other way
_BATCH = 256  # segments to explain with one run of each probe
_GROSS = 100  # times the allowance: no further probe will explain that


@dataclass
class _Error:
    """The largest error seen so far in each element of a segment."""

    size: Numbers
    probes: int = 0  # how many have been tried
    floor: float = 0.0  # the median: a few samples of an element's own error may all be small by luck
    relative: float = 0.0


@dataclass
class _Doubt:
    errors: dict[int, _Error] = field(default_factory=dict)  # by segment
    floor: float = 0.0  # for segments that have not been probed
    relative: float = 0.0
    widening: float = 1.0


class Tolerance:
    def __init__(self, oracle: Oracle, precision: Precision) -> None:
        self._oracle, self._precision = oracle, precision
        self._arithmetic = arithmetic_of(oracle.build.subject)

    @property
    def is_exact(self) -> bool:
        return self._arithmetic.exact

    async def difference(
        self, trial: Trial, expected: Expected, array: Array, segments: AsyncIterator[tuple[int, Numbers]]
    ) -> str | None:
        """The first element that rounding does not explain, in words. Segments come as stored."""
        rounds = array.name in self._oracle.written and (array.scalar in FLOATS or not trial.tied)
        probes = probes_for(self._arithmetic, trial.arrays, self._precision) if rounds else ()
        if array.scalar not in FLOATS:
            probes = tuple(probe for probe in probes if not (probe.wide and probe.nudge.share))
        if trial.on_thresholds:
            probes = tuple(probe for probe in probes if probe.nudge.share or not probe.wide)
        check = _Check(self._oracle, trial, expected, array, probes, self._precision)
        pending: dict[int, Numbers] = {}
        async for index, stored in segments:
            if stored.tobytes() == expected.stored(array, index * SEGMENT, SEGMENT).tobytes():
                continue
            got = decode(array.scalar, stored)
            if count := check.unexplained(index, got).size:
                pending[index] = got.copy()
            if count > got.size // 64 or len(pending) >= _BATCH:
                if found := await check.explain(pending):
                    return found
                pending = {}
        return await check.explain(pending)


class _Check:
    """One buffer of one trial."""

    def __init__(
        self,
        oracle: Oracle,
        trial: Trial,
        expected: Expected,
        array: Array,
        probes: tuple[Probe, ...],
        precision: Precision,
    ) -> None:
        self._oracle, self._trial, self._expected, self._array, self._probes = oracle, trial, expected, array, probes
        self._doubt: _Doubt = expected.doubts.setdefault(array.name, _Doubt())
        self._multiple = MULTIPLE * (2 if array.count > SEGMENT else 1)
        self._real = np.float64 if array.scalar == "f64" or array.scalar not in FLOATS else np.float32
        self._may_be_lost = trial.cancels and precision is Precision.STRICT and array.scalar not in NARROW
        self._ulp = self._least = 0.0
        if probes and array.scalar in FLOATS:
            # A 16-bit result is rounded once, from a better one, so it gets two of its ulps and not the multiple.
            self._ulp = EPSILON[array.scalar] * (2 / self._multiple if array.scalar in NARROW else 0.5)
            self._least = _SMALLEST_NORMAL[array.scalar] / 4
            if precision is Precision.RELAXED:
                self._ulp = max(self._ulp, EPSILON["f16"] * 2 / self._multiple)
                self._least = max(self._least, _SMALLEST_NORMAL["f16"] / self._multiple)

    def unexplained(self, index: int, got: Numbers, leniency: float = 1.0) -> Numbers:
        wanted = self._expected.segment(self._array, index)
        with np.errstate(all="ignore"):
            gap = np.abs(got.astype(self._real, copy=False) - wanted.astype(self._real, copy=False))
            if self._array.scalar in FLOATS and gap.max() <= self._multiple * self._shared(index)[0]:
                return np.empty(0, np.intp)
            allowed = self._allowance(index, wanted) * leniency
            close = (got == wanted) | ((gap <= allowed) & (allowed > 0)) | np.isinf(allowed)
        return np.flatnonzero(~(close | ((got != got) & (wanted != wanted))))

    async def explain(self, pending: dict[int, Numbers]) -> str | None:
        # Later segments rely on what the first one shows, so that one is measured well.
        least = 3 if self._array.count > SEGMENT and not self._doubt.errors else 0
        for done, probe in enumerate(self._probes):
            if not pending or (done >= 4 and self._is_gross(pending)):
                break
            await self._measure(probe, done, [index for index in pending if self._error(index).probes == done])
            if done + 1 >= least:
                pending = {index: got for index, got in pending.items() if self.unexplained(index, got).size}
        for index, got in pending.items():
            if (elements := self.unexplained(index, got)).size:
                plain = self.unexplained(index, got, _GROSS)
                return self._describe(index, int((plain if plain.size else elements)[0]), got)
        return None

    def _is_gross(self, pending: dict[int, Numbers]) -> bool:
        index, got = next(iter(pending.items()))
        return self.unexplained(index, got, _GROSS).size > max(16, got.size // 64)

    def _shared(self, index: int) -> tuple[float, float]:
        error = self._doubt.errors.get(index)
        source = error if error and error.probes >= 3 else self._doubt
        return source.floor, source.relative

    def _allowance(self, index: int, wanted: Numbers) -> Numbers:
        own: Numbers = self._doubt.errors[index].size if index in self._doubt.errors else np.zeros((), self._real)
        if self._array.scalar not in FLOATS:
            return np.broadcast_to(own, wanted.shape)
        floor, relative = self._shared(index)
        size: Numbers = np.abs(np.where(np.isfinite(wanted), wanted, 0)).astype(self._real)
        error: Numbers = np.maximum(np.maximum(own, size * max(relative, self._ulp)), max(floor, self._least))
        allowed: Numbers = np.minimum(error * (self._multiple * self._doubt.widening), np.finfo(self._real).max)
        return np.where(np.isinf(own), np.inf, allowed)

    def _error(self, index: int) -> _Error:
        if index not in self._doubt.errors:
            self._doubt.errors[index] = _Error(np.zeros(min(SEGMENT, self._array.count - index * SEGMENT), self._real))
        return self._doubt.errors[index]

    async def _measure(self, probe: Probe, done: int, segments: list[int]) -> None:
        if not segments:
            return
        pairs = await self._oracle.probe(self._trial, probe, self._array, segments)
        if probe.wide and done <= 2 and (pairs is None or self._array.scalar == "f64"):
            self._doubt.widening = self._blind_factor()
        for position, index in enumerate(segments):
            error = self._error(index)
            error.probes = done + 1
            if pairs is not None:
                np.maximum(error.size, self._sample(probe, *pairs[position]), out=error.size)
                self._pool(error, self._expected.segment(self._array, index))

    def _blind_factor(self) -> float:
        """With no wider build to compare with: a nudge of one ulp misses most of the rounding in a long sum."""
        if self._array.scalar in NARROW or any(probe.nudge.share and not probe.wide for probe in self._probes):
            return 1.0
        longest = max((value for value in self._trial.scalars.values() if isinstance(value, int)), default=1)
        return min(max(1.0, math.sqrt(max(longest, 1)) / 8), 64.0)

    def _sample(self, probe: Probe, first: Numbers, second: Numbers) -> Numbers:
        with np.errstate(all="ignore"):
            gap = np.abs(first.astype(np.float64) - second.astype(np.float64))
            if self._array.scalar not in FLOATS:
                return gap
            rounded = second.astype(first.dtype)
            finite = np.isfinite(first) & np.isfinite(rounded)
            size = np.abs(np.where(finite, first, 0)).astype(np.float64)
            if self._array.scalar in NARROW and probe.wide:
                gap = np.maximum(gap - size * EPSILON[self._array.scalar], 0)
            if self._trial.tied and not probe.wide:
                gap[gap > max(_JUMP, 32 * probe.nudge.share) * size.mean()] = 0
            alike = (first == rounded) | (np.isnan(first) & np.isnan(rounded))
            # Where only one of them is finite, rounding decides between a number and none: anything goes.
            unbounded = np.inf if not (probe.wide and probe.nudge.share) else 0.0
            return np.where(finite, gap * probe.weight, np.where(alike, 0, unbounded)).astype(self._real)

    def _pool(self, error: _Error, wanted: Numbers) -> None:
        usable = np.isfinite(error.size) & np.isfinite(wanted)
        if self._array.scalar not in FLOATS or not usable.any():
            return
        step = int(usable.sum()) // 4096 | 1
        own, size = error.size[usable][::step].astype(np.float64), np.abs(wanted[usable][::step]).astype(np.float64)
        error.floor = float(np.median(np.maximum(own, size * self._ulp)))
        with np.errstate(over="ignore"):
            ratios = own[size > 0] / size[size > 0]
        typical = float(np.median(ratios)) if ratios.size else 0.0
        if typical > _LOST and self._may_be_lost:
            error.size[:] = np.inf
        error.relative = min(typical, _LARGEST_SHARED)
        self._doubt.floor = max(self._doubt.floor, error.floor)
        self._doubt.relative = max(self._doubt.relative, error.relative)

    def _describe(self, index: int, element: int, got: Numbers) -> str:
        pair = got[element].item(), self._expected.segment(self._array, index)[element].item()
        digits = next((each for each in (4, 6, 9) if len({f"{number:.{each - 1}g}" for number in pair}) == 2), 17)
        actual, wanted = (f"{number:.{digits}g}" if isinstance(number, float) else str(number) for number in pair)
        untouched = "" if self._array.name in self._oracle.written else " (the original leaves it alone)"
        if self._array.name == RETURNED:
            return f"it returns {actual}, expected {wanted}"
        return f"{self._array.element(index * SEGMENT + element)} is {actual}, expected {wanted}{untouched}"
