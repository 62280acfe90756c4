"""Getting to know the original: on which values and sizes it has a result to compare with."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.verify import values
from modelblaster.engine.verify.arguments import contents
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.oracle import ENDLESS, Expected, Oracle, Undefined, finite_share
from modelblaster.engine.verify.results import UnverifiableError
from modelblaster.engine.verify.trial import Trial
from modelblaster.engine.workload.case import Fill, Origin
from modelblaster.engine.workload.launches import blank_launch

_GRANULES = (1, 4, 16, 64, 256, 1024)


@dataclass
class Ground:
    """One case of the original, and the trials that every candidate shares."""

    battery: Battery
    workload: Trial
    expected: Expected
    quick: list[Trial]
    stale: list[Trial]
    repeats: bool  # an earlier case differs only in its scalars, so that one's trials serve
    beside: tuple[Trial, ...] = ()  # of a captured case: those at its size that are not timed

    @cached_property
    def full(self) -> list[Trial]:
        self.battery.restart("full")
        return [] if self.repeats else self.battery.full()

    @cached_property
    def big(self) -> list[Trial]:
        self.battery.restart("big")
        return [*self.beside, *([] if self.repeats else self.battery.big())]

    @cached_property
    def sanitized(self) -> list[Trial]:
        self.battery.restart("sanitized")
        return [] if self.repeats else self.battery.sanitized()


async def survey(oracle: Oracle, battery: Battery, index: int) -> Ground:
    """Raises `UnverifiableError`, or `NeedsInputError` if a guess may be at fault."""
    workload, expected, beside = await _workloads(oracle, battery, index)
    if why := await oracle.instability(workload):
        raise _refusal(oracle, index, why, workload)
    cases = oracle.build.subject.cases
    *earlier, own = (replace(case, scalars={}, recording=None, weight=1.0) for case in cases[: index + 1])
    repeats = own in earlier
    home = await _home(oracle, battery)
    oracle.reference = oracle.reference or home or workload
    stale = await _stale(oracle, home) if home and not repeats else []
    return Ground(battery, workload, expected, [] if repeats else battery.quick(), stale, repeats, beside)


async def _home(oracle: Oracle, battery: Battery) -> Trial | None:
    """A small trial that the original passes. One without guards needs sizes that are multiples of something."""
    shapes = battery.shapes
    for granule, related in itertools.product(_GRANULES, (False, True) if shapes.roles.derived else (False,)):
        shapes.granules, shapes.related = dict.fromkeys(shapes.roles.sizes, granule), related
        if home := await _sound(oracle, battery):
            for name in shapes.roles.sizes if granule > 1 and len(shapes.roles.sizes) > 1 else ():
                shapes.granules[name] = 1
                if not await _sound(oracle, battery):
                    shapes.granules[name] = granule
            return home
    shapes.granules, shapes.related = {}, False
    return await _home(oracle, battery) if battery.borrow_indices() else None


async def _sound(oracle: Oracle, battery: Battery) -> Trial | None:
    for trial in filter(None, (battery.home(), battery.home())):
        expected = await oracle.expected(trial)
        if expected == Undefined(ENDLESS) and battery.borrow_indices():  # drawn links go round in circles
            return await _sound(oracle, battery)
        if not isinstance(expected, Expected) or await oracle.instability(trial):
            break
        if expected.outputs:
            return trial
    return None


async def _stale(oracle: Oracle, home: Trial) -> list[Trial]:
    """Outputs that start as an earlier launch left them, but for a few elements: they look done, and are not."""
    expected, buffers = await oracle.expected(home), oracle.build.subject.cases[home.case].buffers
    assert isinstance(expected, Expected)
    arrays = []
    for array in home.arrays:
        is_free = all(name in buffers and buffers[name].fill is Fill.ANY for name in array.params)
        if array.name in expected.outputs and is_free:
            stored = expected.outputs[array.name].copy()
            spoilt = np.random.default_rng(array.seed).integers(0, array.count, 3)
            stored[spoilt] = contents(array)[spoilt]
            array = replace(array, preset=stored.tobytes())
        arrays.append(array)
    remarks = ("outputs that hold most of an earlier result",)
    return [] if home.is_large else [replace(home, arrays=tuple(arrays), remarks=remarks)]


async def _workloads(oracle: Oracle, battery: Battery, index: int) -> tuple[Trial, Expected, tuple[Trial, ...]]:
    """The trial to time, and others of its size. Real data may be all zeros, so drawn values are tried as well."""
    if (real := battery.captured()) is None:
        return *await _workload(oracle, battery, index), ()
    if isinstance(expected := await oracle.expected(real), Undefined):
        raise UnverifiableError(f"the original {expected.why}, {real}")
    if not expected.outputs or not finite_share(real, expected):
        return *await _workload(oracle, battery, index), (real,)
    try:
        drawn, _ = await _workload(oracle, battery, index)
    except (UnverifiableError, NeedsInputError):
        battery.ordinary = values.POSITIVE
        return real, expected, ()
    return real, expected, (drawn,)


async def _workload(oracle: Oracle, battery: Battery, index: int) -> tuple[Trial, Expected]:
    usable: list[tuple[values.Values, Trial, Expected]] = []
    refusal: Exception | None = None
    for battery.ordinary in (values.SIGNED, values.POSITIVE, values.LARGE):
        trial = battery.workload()
        expected = await oracle.expected(trial)
        if isinstance(expected, Undefined):
            refusal = refusal or _refusal(oracle, index, expected.why, trial)
            if battery.ordinary is values.POSITIVE or expected.why == ENDLESS:
                break
        elif expected.outputs and finite_share(trial, expected) > 0.999:
            return trial, expected
        elif expected.outputs:
            usable.append((battery.ordinary, trial, expected))
    if not usable:
        idle = "changes no buffer, so a kernel that does nothing would pass"
        raise refusal or _refusal(oracle, index, idle, trial)
    battery.ordinary, trial, expected = max(usable, key=lambda each: finite_share(*each[1:]))
    if not finite_share(trial, expected):
        hint = "give its inputs a range, such as `// @workload x[n]=uniform(1,2)`"
        raise UnverifiableError(f"the original gives nothing but NaN or infinity, {trial}: {hint}")
    return trial, expected


def _refusal(oracle: Oracle, index: int, why: str, trial: Trial) -> Exception:
    subject = oracle.build.subject
    case = subject.cases[index]
    message = f"the original {why}, {trial}"
    lines = []
    if guessed := [name for name, buffer in case.buffers.items() if buffer.origin is Origin.GUESS]:
        lines.append("workload " + " ".join(f"{name}[ELEMENTS]" for name in guessed))
    if case.launch_origin is Origin.GUESS:
        lines.append(blank_launch(subject.unit, subject.kernel))
    if lines and "races" not in why:
        return NeedsInputError.asking(f"{message}; how it runs was guessed", subject.kernel.name, *lines)
    if lines and (sizes := [each.id for each in subject.kernel.params if each.type.is_integer]):
        stated = " ".join(f"{name}=VALUE" for name in sizes)
        message += f"; if these are not sizes that it is written for, add above it: // @workload {stated}"
    return UnverifiableError(message)
