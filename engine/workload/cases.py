"""One case from one `@workload` line and one launch, with a guess for whatever they leave out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.addresses import is_raw
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.workload.annotations import Annotations, Workload, parts_of
from modelblaster.engine.workload.assertions import asserted, pinned
from modelblaster.engine.workload.budgets import budget_for
from modelblaster.engine.workload.builds import through_macros
from modelblaster.engine.workload.case import Buffer, Case, Origin, Spacing
from modelblaster.engine.workload.contents import contents_of, is_plain
from modelblaster.engine.workload.conventions import conventional
from modelblaster.engine.workload.enums import timed_enumerator
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.extents import size_buffers, with_ranges
from modelblaster.engine.workload.launches import LaunchGuesser
from modelblaster.engine.workload.measuring import Measurer
from modelblaster.engine.workload.plain_view import plain_view, with_dispatch_seen
from modelblaster.engine.workload.reach import Reach, reaches
from modelblaster.engine.workload.runs import Run, body_of
from modelblaster.engine.workload.scalars import Shape, checked, resolve
from modelblaster.engine.workload.sightings import Sighting
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.engine.workload.strides import Strides
from modelblaster.engine.workload.unknown_types import refusal_of
from modelblaster.engine.workload.validation import validate
from modelblaster.engine.workload.variables import filling, limits_of
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language


@dataclass
class CaseMaker:
    unit: Unit
    kernel: Kernel
    kind: DeviceKind
    annotations: Annotations
    guesses: list[str] = field(default_factory=list)
    evidence: Evidence | None = None
    limits: list[Expr] = field(default_factory=list)  # on the scalars, from the sizes of the file's arrays
    _reached: dict[str, list[Reach]] = field(default_factory=dict)

    def _reaches(self, run: Run) -> list[Reach]:
        if run.entry not in self._reached:
            view = plain_view(self.unit, self.kernel)
            self._reached[run.entry] = reaches(self.unit, replace(view, body=body_of(view, run)))
        return self._reached[run.entry]

    def make(self, workload: Workload, run: Run) -> Case:
        params, run = run.params, replace(run, params=run.params + self.kernel.globals)
        types = {each.id: each.type for each in run.params if not each.type.depth}
        formulas = {name: each for name, each in run.passed.items() if _can_be_worked_out(each)}
        formulas |= {name: given.expr for name, given in workload.scalars.items()}
        self._check_stated(workload, run, resolve(formulas, {}, types), partly=True)
        self._check_types(run)
        held = contents_of(run.params, self._reaches(run), workload.buffers)
        sight = cache(partial(self.evidence.sighting, run) if self.evidence else Sighting)
        formulas |= self._enumerated([each for each in run.params if each.id in types.keys() - formulas.keys()], sight)
        names = [*types, *(name for name in formulas if name not in types)]
        launch, origin = (run.launch, run.origin) if run.launch else self._launch(workload, run, names, sight())
        names += sorted(names_in(parts_of(launch)).difference(names))
        buffers = size_buffers(self.kernel, self._reaches(run), workload.buffers, names, launch, sight, self._measured)
        buffers = {name: replace(each, holds=held.get(name)) for name, each in buffers.items()}
        names += sorted(
            names_in(e for each in buffers.values() for e in (each.elements, *(each.bounds or ()))).difference(names)
        )
        limits = list(limits_of(self.kernel, self._reaches(run), names, launch))
        requires = [*(each.expr for each in self.annotations.requires), *limits]
        strides = self._strides(run, names, launch, buffers)
        spacings = strides.spacings(names_in(each.elements for each in buffers.values()))
        formulas |= self._without_gaps({name: each for name, each in spacings.items() if name not in formulas}, sight)
        formulas |= self._as_asserted(formulas)
        requires += [each for each in self._asserted if not names_in(each) <= formulas.keys()]
        free = [name for name in names if name not in formulas]
        shape = Shape(formulas, types, buffers, launch, requires, self._reaches(run), strides.outer_sizes(), spacings)
        seen = replace(sight(), values=filling(limits, free) | dict(sight().values)) if free else Sighting()
        guessed = self._guess_scalars(shape, free, seen) if free else {}
        values = resolve(formulas, guessed, types)
        values |= self._check_stated(workload, run, values, partly=False)
        if unknown := [name for name in names if name not in values]:
            raise NeedsInputError.asking(
                f"`{unknown[0]}` has no value", self.kernel.name, f"workload {unknown[0]}=VALUE"
            )
        passed = {name: each for name, each in run.passed.items() if try_evaluate(each, values) == values.get(name)}
        self.limits += [each for each in limits if try_evaluate(each, values)]
        params = params if params != self.kernel.params else ()
        scalars = {name: values[name] for name in names}
        case = Case(
            scalars, buffers, launch, origin, run.entry, run.aliases, params, run.sites, passed, spacings=spacings
        )
        settable = {*types, *(names_in(parts_of(launch)) if origin is not Origin.GUESS else ())}  # by an annotation
        validate(replace(case, params=run.params), workload, self.annotations, settable & guessed.keys())
        self._note_sizes(buffers, workload)
        return case

    def _enumerated(self, params: list[Name], sight: Callable[[], Sighting]) -> dict[str, Expr]:
        requires = [each.expr for each in self.annotations.requires]
        chosen = {each.id: timed_enumerator(each, sight().values, requires) for each in params if each.type.enumerators}
        if chosen:
            self.guesses.append("it is timed with " + " ".join(f"{name}={each[0]}" for name, each in chosen.items()))
        return {name: as_expr(value) for name, (_, value) in chosen.items()}

    @cached_property
    def _asserted(self) -> list[Expr]:
        return list(asserted(self.unit, self.kernel)) if self.unit.language is Language.RVV else []

    def _as_asserted(self, given: Mapping[str, Expr]) -> dict[str, Expr]:
        if found := {name: each for name, each in pinned(self._asserted).items() if name not in given}:
            self.guesses.append("it asserts " + " ".join(f"{name}={spell(each)}" for name, each in found.items()))
        return found

    @cached_property
    def _measurer(self) -> Measurer:
        requires = [*(each.expr for each in self.annotations.requires), *self._asserted]
        return Measurer(self.unit, with_dispatch_seen(self.unit, self.kernel), requires)

    def _measured(self, buffer: str, read: Expr | None) -> Expr | None:
        """What is read from intrinsics is rough, so it is checked too."""
        if self.unit.language is not Language.RVV or (read and not intrinsics_in(self.kernel.body)):
            return read
        size = self._measurer.size(buffer, read)
        if size is None and (linked := through_macros(self.unit, self._measurer.strangers(buffer)) & self.unit.linked):
            raise NeedsInputError(
                f"it passes `{buffer}` to `{min(linked)}`, which another file defines, so it cannot be built on its own"
            )
        return size

    def _strides(self, run: Run, names: list[str], launch: Launch, buffers: Mapping[str, Buffer]) -> Strides:
        whole = {each.id: each.type for each in run.params if each.type.is_integer}
        steps = {name for name, value in conventional(whole).items() if value}  # of a window, say
        free = whole.keys() - run.passed.keys() - steps - names_in(parts_of(launch))
        is_launched = self.unit.language is not Language.RVV
        return Strides(self._reaches(run), with_ranges(names, launch, buffers), free, in_elements=is_launched)

    def _without_gaps(self, spacings: Mapping[str, Spacing], sight: Callable[[], Sighting]) -> dict[str, Expr]:
        """Unless the host has values for them."""
        unseen = {name: each for name, each in spacings.items() if name not in sight().values}
        dense = {name: as_expr(each.unit) if each.least is None else each.least for name, each in unseen.items()}
        if dense:
            self.guesses.append("the layout is " + " ".join(f"{name}={spell(each)}" for name, each in dense.items()))
        return dense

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
            if not (of.depth == 1 and (is_plain(of) or is_raw(of)) if of.depth else of.bytes and of.lanes == 1):
                raise refusal_of(self.unit, self.kernel, param)

    def _launch(self, workload: Workload, run: Run, scalars: list[str], seen: Sighting) -> tuple[Launch, Origin]:
        known = self.annotations.known
        guesser = LaunchGuesser(self.unit, self.kernel, self._reaches(run), workload.buffers, known, scalars)
        if run.open_launch and guesser.prefers(run.open_launch, seen.values):
            return run.open_launch, Origin.SITE
        launch = guesser.guess(seen.launch, seen.values)
        source = f", after {seen.where}" if seen.launch else ""
        self.guesses.append(f"the launch is {spell_launch(launch, self.unit.language)}{source}")
        return launch, Origin.GUESS

    def _guess_scalars(self, shape: Shape, free: list[str], seen: Sighting) -> dict[str, float]:
        counts = [name for name in free if name not in shape.types or shape.types[name].is_integer]
        counts = [name for name in counts if name not in names_in(shape.launch.block or ()) - shape.types.keys()]
        if counts and any(each.file for each in shape.buffers.values()):
            items = " ".join(f"{name}=VALUE" for name in counts)
            raise NeedsInputError(
                f"sizes cannot be guessed for data that is loaded; add to the @workload line: {items}",
                f"// @workload {items}",
            )
        guessed = shape.guess(
            free, budget_for(self.unit, self.kernel, self.kind, shape.reaches), seen.values, seen.formulas
        )
        hosts = {name: value for name, value in seen.values.items() if name in free}
        scaled = {name: value for name, value in hosts.items() if guessed[name] != value}
        source = f", where {seen.where} has {_assignments(scaled)}" if scaled else f", after {seen.where}" * bool(hosts)
        source *= bool(seen.where)
        self.guesses.append(f"the scalars are {_assignments(guessed)}{source}")
        return guessed

    def _note_sizes(self, buffers: Mapping[str, Buffer], workload: Workload) -> None:
        def item(name: str, buffer: Buffer) -> str:
            is_ranged = buffer.bounds and not (name in workload.buffers and workload.buffers[name].bounds)
            contents = f"=ints({','.join(map(spell, buffer.bounds or ()))})" if is_ranged else ""
            return f"{name}[{spell(buffer.elements)}]{contents}"

        if items := [
            item(name, each) for name, each in buffers.items() if each.origin is Origin.GUESS and not each.file
        ]:
            self.guesses.append("the buffers are " + " ".join(items))


def _can_be_worked_out(formula: Expr) -> bool:
    """A host may pass `powf(beta, t)`, say. Such a scalar is guessed like any other."""
    samples = ({name: size + at for at, name in enumerate(sorted(names_in(formula)))} for size in (3, 1009))
    return any(try_evaluate(formula, each) is not None for each in samples)


def _assignments(values: Mapping[str, float]) -> str:
    return " ".join(
        f"{name}={value if isinstance(value, int) else float(f'{value:.7g}')}" for name, value in values.items()
    )
