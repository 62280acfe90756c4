"""The host code as evidence about one kernel. It is read only when something has to be guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from modelblaster.engine.host.dry_run import Findings, dry_run
from modelblaster.engine.host.state import SeenLaunch
from modelblaster.engine.host.values import Number
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.workload.runs import Run, entry_of
from modelblaster.engine.workload.sightings import Sighting, sighting_of
from modelblaster.targets.cuda.spellings import CUDA
from modelblaster.targets.language import Language

_DEFINE = re.compile(r"-D\s*(\w+)=([\w.+\-]+)")


@dataclass(frozen=True)
class Evidence:
    unit: Unit
    kernel: Kernel
    workspace: Path | None = None
    flags: Sequence[str] = ()

    @cached_property
    def _findings(self) -> Findings:
        if self.unit.language is Language.RVV or not self.kernel.body:
            return Findings()
        return dry_run(self.unit, self.kernel.name, self.workspace, self.flags)

    def _seen(self, run: Run) -> SeenLaunch | None:
        """At one of the run's sites if it can be, and on the way that the program takes by default."""
        spans = [self.unit.sites_of(self.kernel)[at].span for at in run.sites]
        count = len(self.kernel.params)
        fitting = [each for each in self._findings.launches if all(at < count for at in each.args)]

        def rank(seen: SeenLaunch) -> tuple[bool, int, int]:
            known = sum(
                bool(each.bytes or (each.number and each.number.value is not None)) for each in seen.args.values()
            )
            return not any(start <= seen.offset < end for start, end in spans), -known, seen.detours

        return min(fitting, key=rank, default=None)

    def sighting(self, run: Run) -> Sighting:
        seen, found = self._seen(run), self._findings
        own = sighting_of(seen, found.quantities, self.unit, self.kernel, run.params) if seen else Sighting()
        # A kernel that the program does not reach most likely takes the sizes of those that it does.
        if not (found.others and all(each.id not in own.values for each in run.params)):
            return own
        whole = [each.id for each in run.params if each.type.is_integer and each.id not in own.formulas]
        nearest = max(found.others, key=lambda each: (len(_named(each, whole)), -each.detours))
        borrowed = _named(nearest, whole)
        return replace(own, where=nearest.where, values={**own.values, **borrowed}) if borrowed else own

    def macro(self, name: str) -> str | None:
        """The value that the host builds it with."""
        return dict(_DEFINE.findall(" ".join(self._findings.build_options))).get(name)

    def instantiated(self, run: Run) -> Run | None:
        """With the template arguments that were seen, for a launch that leaves them to its callers."""
        if (seen := self._seen(run)) is None:
            return None
        names = self.kernel.template_params
        given: dict[str, Type | Number | None] = {
            param.type.spelling or "": arg.type
            for at, param in enumerate(self.kernel.params)
            if param.type.depth and (arg := seen.args.get(at))
        }
        given |= dict(zip(names, seen.template_args, strict=False))
        types = {
            name: replace(of.value, spelling=None)
            for name in names
            if isinstance(of := given.get(name), Type) and of.bytes
        }
        values = {
            name: int(each.value)
            for name in names
            if isinstance(each := given.get(name), Number) and each.value is not None
        }
        if len(types) + len(values) < len(names):
            return None
        texts = [ExpressionPrinter(CUDA).type(types[name]) if name in types else str(values[name]) for name in names]
        params = tuple(_typed(each, types.get(each.type.spelling or "")) for each in self.kernel.params)
        constants: dict[str, Expr] = {name: as_expr(value) for name, value in values.items()}
        return replace(run, entry=f"{entry_of(self.kernel)}<{', '.join(texts)}>", params=params, constants=constants)


def _named(seen: SeenLaunch, names: Sequence[str]) -> dict[str, float]:
    values = {name: seen.variables[name].value for name in names if name in seen.variables}
    return {name: value for name, value in values.items() if isinstance(value, int)}


def _typed(param: Name, of: Type | None) -> Name:
    return replace(param, of=replace(param.type, scalar=of.scalar, lanes=of.lanes)) if of else param
