"""One case from one `@workload` line and one launch, with a guess for whatever they leave out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.workload.annotations import Annotations, Workload
from modelblaster.engine.workload.case import Buffer, Case, Origin
from modelblaster.engine.workload.extents import size_buffers
from modelblaster.engine.workload.launches import guess_launch
from modelblaster.engine.workload.plain_view import plain_view
from modelblaster.engine.workload.reach import Reach, reaches
from modelblaster.engine.workload.runs import Run
from modelblaster.engine.workload.scalars import Shape, budget_for, checked, resolve
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.engine.workload.validation import validate
from modelblaster.targets.device import DeviceKind

_ONLY_NUMBERS = "only numbers and pointers to numbers can be passed"


@dataclass
class CaseMaker:
    unit: Unit
    kernel: Kernel
    kind: DeviceKind
    annotations: Annotations
    guesses: list[str] = field(default_factory=list)

    @cached_property
    def _reaches(self) -> list[Reach]:
        return reaches(self.unit, plain_view(self.unit, self.kernel))

    def make(self, workload: Workload, run: Run) -> Case:
        types = {each.id: each.type for each in run.params if not each.type.depth}
        formulas = {**run.passed, **{name: given.expr for name, given in workload.scalars.items()}}
        stated = resolve(formulas, {}, types)
        self._check_stated(workload, run, stated, partly=True)
        self._check_types(run)
        names = [*types, *(name for name in formulas if name not in types)]
        launch = run.launch or self._guess_launch(workload, names)
        names += sorted(names_in(launch.size).difference(names))
        buffers = size_buffers(self.kernel, self._reaches, workload.buffers, names, launch)
        shape = Shape(
            formulas, types, buffers, launch, [each.expr for each in self.annotations.requires], self._reaches
        )
        guessed = self._guess_scalars(shape, [name for name in names if name not in formulas])
        values = resolve(formulas, guessed, types)
        values |= self._check_stated(workload, run, values, partly=False)
        if unknown := [name for name in names if name not in values]:
            raise NeedsInputError.asking(
                f"`{unknown[0]}` has no value", self.kernel.name, f"workload {unknown[0]}=VALUE"
            )
        passed = {name: each for name, each in run.passed.items() if try_evaluate(each, values) == values.get(name)}
        params = run.params if run.params != self.kernel.params else ()
        scalars = {name: values[name] for name in names}
        case = Case(scalars, buffers, launch, run.origin, run.entry, run.aliases, params, run.sites, passed)
        validate(replace(case, params=run.params), workload, self.annotations, set(guessed))
        self._note_sizes(buffers)
        return case

    def _check_stated(
        self, workload: Workload, run: Run, values: Mapping[str, float], partly: bool
    ) -> dict[str, float]:
        types = {each.id: each.type for each in run.params if each.type.scalar is not Scalar.UNKNOWN}
        exact = {}
        for name, given in workload.scalars.items():
            if not partly or names_in(given.expr) <= set(values):
                with given.line.blamed():
                    exact[name] = checked(name, given.expr, values, types.get(name))
        return exact

    def _check_types(self, run: Run) -> None:
        for param in run.params:
            of = param.type
            if of.bytes and of.depth <= 1 and (of.depth or of.lanes == 1):
                continue
            name = of.spelling or of.scalar
            is_macro = not of.bytes and name.isupper() and name not in self.kernel.template_params
            lines = [f"// @build -D{name}=float"] * is_macro
            fix = f"if the host defines it, add: {lines[0]}" if lines else _ONLY_NUMBERS
            kind = "an array of pointers" if of.depth > 1 else f"of type `{name}`"
            raise NeedsInputError(f"`{param.id}` is {kind}, for which no values can be made; {fix}", *lines)

    def _guess_launch(self, workload: Workload, scalars: list[str]) -> Launch:
        launch = guess_launch(self.unit, self.kernel, self._reaches, workload.buffers, self.annotations.known, scalars)
        self.guesses.append(f"the launch is {spell_launch(launch, self.unit.language)}")
        return launch

    def _guess_scalars(self, shape: Shape, free: list[str]) -> dict[str, float]:
        if not free:
            return {}
        counts = [name for name in free if name not in shape.types or shape.types[name].is_integer]
        if counts and any(each.file for each in shape.buffers.values()):
            items = " ".join(f"{name}=VALUE" for name in counts)
            raise NeedsInputError(
                f"sizes cannot be guessed for data that is loaded; add to the @workload line: {items}",
                f"// @workload {items}",
            )
        guessed = shape.guess(free, budget_for(self.unit.language, self.kind))
        self.guesses.append("the scalars are " + " ".join(f"{name}={value}" for name, value in guessed.items()))
        return guessed

    def _note_sizes(self, buffers: Mapping[str, Buffer]) -> None:
        guessed = {name: each for name, each in buffers.items() if each.origin is Origin.GUESS and not each.file}
        if guessed:
            sizes = (f"{name}[{spell(each.elements)}]" for name, each in guessed.items())
            self.guesses.append("the buffers are " + " ".join(sizes))
