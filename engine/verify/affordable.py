"""Workloads small enough to emulate and trace, and captured ones short enough to time many times.

A core's model knows no caches, so once the loops are long a larger size only repeats the same cycles.
"""

import math
import random
from collections.abc import Mapping
from dataclasses import replace

from modelblaster.engine.verify.roles import count_iterations, product
from modelblaster.engine.verify.shapes import Scalars, Shapes
from modelblaster.engine.verify.trial import HOST_ELEMENTS
from modelblaster.engine.workload.budgets import iteration_cost
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language

MOST_WORK = 1.2e6  # innermost iterations
LONGEST_SECONDS = 1.2  # an episode runs the original some twenty times

_ON_A_BOARD = 8e6, 1 << 22  # iterations and elements: emulated for the checks, but not traced, and past the caches
_BRIEF_SECONDS = 0.5
_BEST_RATE = {DeviceKind.CPU: 2e9, DeviceKind.GPU: 1e13}  # innermost iterations in a second, for a plain kernel


def affordable(subject: Subject, device: Device) -> Subject:
    """The subject itself, unless a workload has to shrink. A note then says to what."""
    is_board = bool(device.host) and device.language is Language.RVV
    if not device.estimated and not is_board:
        return _briefer(subject, device)
    work, elements = _ON_A_BOARD if is_board else (MOST_WORK, HOST_ELEMENTS)
    cases, notes = list(subject.cases), []
    for index, case in enumerate(subject.cases):
        scalars = _shrunk(Shapes(subject, index, random.Random(0), work / iteration_cost(subject.kernel)), elements)
        if changed := [name for name in scalars if scalars[name] != case.scalars[name]]:
            cases[index] = replace(case, scalars=scalars)
            old, new = (" ".join(f"{name}={each[name]}" for name in changed) for each in (case.scalars, scalars))
            notes.append(f"{old} is too large to emulate, so the workload became {new}")
    return replace(subject, cases=tuple(cases), guesses=(*subject.guesses, *notes)) if notes else subject


def _briefer(subject: Subject, device: Device) -> Subject:
    """Real indices hold only at their own size, so a launch that has any stays as it is."""
    cases, notes = list(subject.cases), []
    for index, case in enumerate(subject.cases):
        if case.recording is None or any(each.bounds for each in case.buffers.values()):
            continue
        cost = count_iterations(subject, index, case.scalars)
        is_unknown = not case.recording.seconds or case.recording.device != device.name
        seconds = max(case.recording.seconds, cost / _BEST_RATE[device.kind] * is_unknown)
        if seconds <= LONGEST_SECONDS:
            continue
        shapes = Shapes(subject, index, random.Random(0), cost * _BRIEF_SECONDS / seconds)
        scalars = shapes.as_passed(_shrunk(shapes, math.inf))
        if changed := " ".join(f"{name}={value}" for name, value in scalars.items() if value != case.scalars[name]):
            recording = replace(case.recording, counts={}, files={}, seconds=_BRIEF_SECONDS, device=device.name)
            cases[index] = replace(
                case, scalars=scalars, recording=recording, weight=case.weight * cost / shapes.cost(scalars)
            )
            notes.append(f"that is too long to repeat often, so {changed} and made-up contents stand in for it")
    if not notes:
        return subject
    most = max(each.weight for each in cases)
    cases = [replace(each, weight=each.weight / most) for each in cases]
    return replace(subject, cases=tuple(cases), captured=(*subject.captured, *notes))


def _shrunk(shapes: Shapes, elements: float) -> Scalars:
    """Halves the longest axis in turn, which keeps the workload's proportions and its alignment."""
    scalars = dict(shapes.case.scalars)
    while shapes.cost(scalars) > shapes.work or shapes.elements(scalars) > elements:
        free = (name for name in shapes.axes if name not in shapes.roles.derived and scalars[name] > 1)
        halves = (_halved(shapes, scalars, name) for name in sorted(free, key=lambda name: -scalars[name]))
        if (smaller := next(filter(shapes.allows, halves), None)) is None:
            break
        scalars = smaller
    return scalars


def _halved(shapes: Shapes, scalars: Mapping[str, float], name: str) -> Scalars:
    size = int(scalars[name])
    unit = min(size & -size, 64, size // 2)
    result = {**scalars, name: size // 2 // unit * unit}
    for derived, (factors, offset) in shapes.roles.derived.items():
        result[derived] = max(product(factors, result) + offset, 1)
    return shapes.with_gaps_kept(scalars, result)
