"""What the original does. It runs in a worker of its own, which no candidate ever enters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from modelblaster.engine.verify.arguments import contents
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.machines import Machines
from modelblaster.engine.verify.probes import EPSILON, Nudge, Probe
from modelblaster.engine.verify.rig import Rig, rigged
from modelblaster.engine.verify.sources import code_of
from modelblaster.engine.verify.trial import Array, Trial
from modelblaster.engine.verify.widen import widen
from modelblaster.targets.client import Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.errors import KernelError, WorkerTimeoutError
from modelblaster.targets.language import Language
from modelblaster.targets.scalars import FLOATS, decode

SEGMENT = 1 << 16  # elements that are probed, and compared, at a time
ENDLESS = "does not finish"

_COLD_SECONDS = 60.0  # a first launch may compile
_WARM_SECONDS = 3.0
_ANY_FINITE = 1e9  # a total that cancels may move by any share of itself when the order of additions does

Numbers = NDArray[Any]


@dataclass
class Expected:
    outputs: Mapping[str, Numbers]  # the buffers that the original changed, as stored
    digests: Mapping[str, int]  # of every buffer, if the trial is large
    seconds: float
    doubts: dict[str, Any] = field(default_factory=dict)  # what the tolerance has learnt, by buffer

    def stored(self, array: Array, start: int, count: int) -> Numbers:
        count = min(count, array.count - start)
        if array.name in self.outputs:
            return self.outputs[array.name][start : start + count]
        return contents(array, start, count)

    def segment(self, array: Array, index: int) -> Numbers:
        return decode(array.scalar, self.stored(array, index * SEGMENT, SEGMENT))


@dataclass(frozen=True)
class Undefined:
    """The original has no result to compare with. `why` continues "the original ..."."""

    why: str


class Oracle:
    def __init__(self, worker: Worker, build: Build, compiler: Compiler) -> None:
        self.worker, self.build, self._compiler = worker, build, compiler
        self.written: set[str] = set()  # parameters that it has been seen to write through
        self.reference: Trial | None = None  # a plain trial on which to check the double-precision build
        self._expected: WeakKeyDictionary[Trial, Expected | Undefined] = WeakKeyDictionary()
        self._unstable: WeakKeyDictionary[Trial, str | None] = WeakKeyDictionary()
        self._wide: list[Build | None] = []
        self._warm: set[tuple[object, ...]] = set()
        self._slowest = 0.0
        self._has_atomics = bool(re.search(r"\batomic|\batom_(add|cmpxchg|xchg)", code_of(build.subject)))

    @property
    def used_wide(self) -> bool:
        return any(self._wide)

    async def expected(self, trial: Trial) -> Expected | Undefined:
        if trial not in self._expected:
            try:
                self._expected[trial] = await self._observe(trial)
            except WorkerTimeoutError:
                self._expected[trial] = Undefined(ENDLESS)
            except KernelError as error:
                self._expected[trial] = Undefined(f"fails ({error})")
        return self._expected[trial]

    async def instability(self, trial: Trial) -> str | None:
        """Why the original's result is not a function of its arguments, if running it again shows that."""
        expected = await self.expected(trial)
        if isinstance(expected, Expected) and trial not in self._unstable:
            why = None
            try:
                if name := await self._changes(trial, expected, other_guards=True):
                    again = await self._changes(trial, expected, other_guards=False)
                    why = (
                        f"gives a different {again} each time: it races"
                        if again
                        else f"reads outside its buffers to compute {name}"
                    )
            except KernelError as error:
                why = f"fails now and then ({error})"
            self._unstable[trial] = why
        return self._unstable.get(trial)

    async def probe(
        self, trial: Trial, probe: Probe, array: Array, segments: Sequence[int]
    ) -> list[tuple[Numbers, Numbers]] | None:
        """For each segment, two results that differ by rounding alone. None if this probe cannot be made."""
        expected = await self.expected(trial)
        wide = await self.wide() if probe.wide else None
        if isinstance(expected, Undefined) or (probe.wide and wide is None):
            return None
        try:
            if wide is not None and probe.nudge.share:
                first = await self._segments(self.build, trial, probe.nudge, array, segments)
            else:
                first = [expected.segment(array, index) for index in segments]
            second = await self._segments(wide or self.build, trial, probe.nudge, array, segments)
        except KernelError:
            return None
        return list(zip(first, second, strict=True))

    async def wide(self) -> Build | None:
        """The double-precision build, if there can be one and it computes what the original does."""
        if not self._wide:
            self._wide.append(await self._widened())
        return self._wide[0]

    async def _widened(self) -> Build | None:
        subject, device, source = self.build.subject, self.worker.device, self.build.program.source
        if any(each.growth is None for case in subject.cases for each in case.spacings.values()):
            return None
        wide = widen(source, device.language, frozenset(subject.unit.functions))
        if wide is None or not (device.language is Language.CUDA or "fp64" in device.features):
            return None
        if self.reference is None or isinstance(expected := await self.expected(self.reference), Undefined):
            return None
        machine = Machines(device).wide()
        try:
            build = Build(subject, await self.worker.load(await self._compiler.build(wide)), subject, True, machine)
            for array in self.reference.arrays:
                if array.name in expected.outputs:
                    (result,) = await self._segments(build, self.reference, Nudge(), array, [0])
                    if stray_share(expected.segment(array, 0), result, 0.05) > 0.05:
                        return None
        except KernelError:
            return None
        return build

    async def _segments(
        self, build: Build, trial: Trial, nudge: Nudge, array: Array, segments: Sequence[int]
    ) -> list[Numbers]:
        scalar = "f64" if build.wide and array.scalar == "f32" else array.scalar
        async with rigged(self.worker, trial, wide=build.wide) as rig:
            await rig.fill(nudge)
            await self._run(rig, build)
            return [decode(scalar, await rig.read(array, index * SEGMENT, SEGMENT)) for index in segments]

    async def _observe(self, trial: Trial) -> Expected | Undefined:
        async with rigged(self.worker, trial) as rig:
            await rig.fill()
            before = {array.name: await rig.digest(array) for array in trial.arrays if trial.is_large}
            seconds = await self._run(rig, self.build)
            if overrun := await rig.overrun():
                return Undefined(overrun)
            digests = {array.name: await rig.digest(array) for array in trial.arrays if trial.is_large}
            outputs = {}
            for array in trial.arrays:
                if not trial.is_large or digests[array.name] != before[array.name]:
                    stored = await rig.read(array)
                    if trial.is_large or stored.tobytes() != rig.filled[array.name].tobytes():
                        outputs[array.name] = stored
        expected = Expected(outputs, digests, seconds)
        if trial.must_be_finite and finite_share(trial, expected) < 1:
            return Undefined("gives NaN or infinity")
        if not outputs and trial.has_empty_size:
            return Undefined("has nothing to do")
        self.written.update(outputs)
        return expected

    async def _changes(self, trial: Trial, expected: Expected, other_guards: bool) -> str | None:
        """A buffer that a second run leaves different by more than the order of atomic additions explains."""
        async with rigged(self.worker, trial, other_guards=other_guards) as rig:
            await rig.fill()
            await self._run(rig, self.build)
            if overrun := await rig.overrun():
                raise KernelError(f"it {overrun}")
            for array in trial.arrays:
                if trial.is_large and await rig.digest(array) == expected.digests[array.name]:
                    continue
                stored = await rig.read(array)
                slack = _ANY_FINITE if self._has_atomics else 64 * EPSILON.get(array.scalar, 0.0)
                for index in range(-(-array.count // SEGMENT)):
                    again = decode(array.scalar, stored[index * SEGMENT :][:SEGMENT])
                    if stray_share(expected.segment(array, index), again, slack):
                        return array.name
        return None

    async def _run(self, rig: Rig, build: Build) -> float:
        shape = (self.worker.generation, build.wide, rig.trial.case, rig.trial.block is None)
        warm = shape in self._warm and not rig.trial.is_large
        seconds = await rig.run(build, _WARM_SECONDS + 10 * self._slowest if warm else _COLD_SECONDS)
        self._warm.add(shape)
        self._slowest = max(self._slowest, seconds)
        return seconds


def stray_share(wanted: Numbers, got: Numbers, slack: float) -> float:
    """The share of elements that differ by more than `slack` times their own plus the mean magnitude."""
    if wanted.dtype.kind != "f":
        return float(np.mean(wanted != got))
    with np.errstate(all="ignore"):
        wanted, got = wanted.astype(np.float64), got.astype(np.float64)
        size = np.abs(np.where(np.isfinite(wanted), wanted, 0))
        close = np.abs(wanted - got) <= slack * (size + size.mean())
    return float(np.mean(~(close | (wanted == got) | (np.isnan(wanted) & np.isnan(got)))))


def finite_share(trial: Trial, expected: Expected) -> float:
    """Of the least finite output, by a sample if it is large."""
    floats = [array for array in trial.arrays if array.name in expected.outputs and array.scalar in FLOATS]
    samples = [(array, expected.outputs[array.name][:: (array.count >> 20) | 1].copy()) for array in floats]
    return min((float(np.isfinite(decode(array.scalar, sample)).mean()) for array, sample in samples), default=1.0)
