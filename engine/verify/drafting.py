"""Making one trial from scalars and a kind of values."""

import itertools
import random
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify import values as kinds
from modelblaster.engine.verify.arguments import arrays_for
from modelblaster.engine.verify.binding import held_in, params_of
from modelblaster.engine.verify.shapes import Shapes
from modelblaster.engine.verify.trial import Trial
from modelblaster.engine.verify.values import Values
from modelblaster.engine.workload.budgets import iteration_cost
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from modelblaster.targets.scalars import FLOATS

WITHIN_HALF = "inputs and their products lie well within the range of half precision"

_WORK = {DeviceKind.CPU: 2e6, DeviceKind.GPU: 1e8}
_EMULATED_WORK = 1.5e5
SANITIZER_WORK = {Language.OPENCL: 4e3, Language.CUDA: 1e7}
LONG_ELEMENTS = 500_000
BIG_ELEMENTS = 20_000_000

Draft = Trial | None  # None if no allowed sizes were found


class Drafter:
    """For one case of the original. The seed decides every choice."""

    def __init__(self, subject: Subject, index: int, device: Device, seed: int, precision: Precision) -> None:
        self._real_scalars = subject.cases[index].scalars
        subject = _with_telling_scalars(subject, index) if subject.cases[index].recording else subject
        self._subject, self._index, self._case = subject, index, subject.cases[index]
        self._device, self._precision, self._seed = device, precision, seed
        self._rng = random.Random(f"{seed} {index}")
        self._is_rvv = device.language is Language.RVV
        work = _EMULATED_WORK if self._is_rvv else _WORK[device.kind]
        self.shapes = Shapes(subject, index, self._rng, work / iteration_cost(subject.kernel))
        self._sizes, self._axes = self.shapes.roles.sizes, self.shapes.axes
        self.ordinary = kinds.SIGNED  # values on which the original is finite and has an effect

    def restart(self, purpose: str) -> None:
        """Makes what is drawn next independent of what was drawn before."""
        self._rng.seed(f"{self._seed} {self._index} {purpose}")

    def _has_floats(self) -> bool:
        pointers = [param.type for param in held_in(self._subject, self._index) if param.type.depth]
        fields = [leaf.type for of in pointers if of.record for leaf in of.record.layout().leaves]
        return any(of.scalar in FLOATS for of in (*pointers, *fields))

    def _with_scalars(
        self, scalars: Mapping[str, float] | None, values: Mapping[str, float], contents: Values | None = None
    ) -> Draft:
        if scalars is None:
            return None
        changed, types = dict(scalars), {param.id: param.type for param in params_of(self._subject, self._index)}
        for name, value in values.items():
            of = types[name]
            if (value < 0 and of.is_unsigned) or (of.scalar is Scalar.BOOL and value not in (0, 1)):
                return None
            changed[name] = float(value) if of.is_float else int(value)
        fits = self.shapes.allows(changed) and self.shapes.elements(changed) <= LONG_ELEMENTS
        return self._trial(changed, contents, must_be_finite=True) if fits else None

    def _trial(
        self,
        scalars: Mapping[str, float] | None,
        values: Values | None = None,
        *,
        only: str | None = None,
        slack: bool = False,
        alias: tuple[str, ...] = (),
        **details: Any,
    ) -> Draft:
        if scalars is None:
            return None
        values = values or self.ordinary
        scalars = scalars if scalars is self._case.scalars else self.shapes.as_passed(scalars)
        chosen = {name: values if only in (None, name) else self.ordinary for name in self._case.buffers}
        arrays = arrays_for(self._subject, self._index, scalars, chosen, self._rng, slack=slack, alias=alias)
        words = (f"{values.words} in {only}" if only else values.words, "buffers larger than guessed" * slack)
        relaxed = WITHIN_HALF if values.beyond_half and self._precision is Precision.RELAXED else None
        details["remarks"] = (*filter(None, words), *details.get("remarks", ()))
        details.setdefault("assumption", values.assumption or relaxed)
        return Trial(self._index, scalars, arrays, tied=values.tied, cancels=values.cancels, **details)


def _with_telling_scalars(subject: Subject, index: int) -> Subject:
    """A program's `alpha = 1`, `beta = 0` or `offset = 0` would hide mistakes from every trial."""
    case, reals = subject.cases[index], itertools.cycle((0.5, 0.75, 1.25))
    shapes, scalars = Shapes(subject, index, random.Random(0), 0), dict(case.scalars)
    for param in (each for each in params_of(subject, index) if each.id in scalars and each.id not in case.passed):
        if scalars[param.id] in ((0, 1) if param.type.is_float else (0,)) and not param.type.enumerators:
            tried = {**scalars, param.id: next(reals) if param.type.is_float else 3 if param.type.is_integer else 1}
            scalars = tried if shapes.allows(tried) else scalars
    cases = (*subject.cases[:index], replace(case, scalars=scalars), *subject.cases[index + 1 :])
    return replace(subject, cases=cases)


def made(drafts: Iterable[Draft]) -> list[Trial]:
    """Without repeats, which a kernel with few sizes would be full of."""
    distinct: dict[tuple[object, ...], Trial] = {}
    for trial in drafts:
        if trial is not None:
            distinct.setdefault((*trial.scalars.values(), trial.remarks, trial.assumption, trial.block), trial)
    return list(distinct.values())
