"""The host code as evidence about one kernel. It is read only when something has to be guessed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from modelblaster.engine.host.dry_run import Findings, dry_run
from modelblaster.engine.host.state import SeenLaunch
from modelblaster.engine.host.values import Number, Routine, TemplateArgument
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.workload.runs import Run, entry_of
from modelblaster.engine.workload.sightings import Sighting, sighting_of
from modelblaster.targets.cuda.spellings import CUDA
from modelblaster.targets.language import Language

_DEFINE = re.compile(r"-D\s*(\w+)(?:=([\w.+\-]+))?")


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

    def _launches(self, run: Run) -> list[SeenLaunch]:
        """Those at the run's sites if there are any. The best known come first, then those of the default inputs."""
        spans = [self.unit.sites_of(self.kernel)[at].span for at in run.sites]
        count = len(self.kernel.formals)
        fitting = [each for each in self._findings.launches if all(at < count for at in each.args)]
        own = [each for each in fitting if any(start <= each.offset < end for start, end in spans)]
        return sorted(own or fitting, key=lambda each: (-_known(each), not each.size, each.detours))

    def _seen(self, run: Run) -> SeenLaunch | None:
        launches = self._launches(run)
        alike = (each for each in launches if self.kernel.template_params and self._as(run, each) == run)
        return next(alike, launches[0] if launches else None)

    def sighting(self, run: Run) -> Sighting:
        seen, found = self._seen(run), self._findings
        own = sighting_of(seen, found.quantities, self.unit, self.kernel, run.params) if seen else Sighting()
        # A kernel that the program does not reach most likely takes the sizes of those that it does.
        if not (found.others and all(each.id not in own.values for each in run.params)):
            return own
        whole = [each.id for each in run.params if each.type.is_integer and each.id not in own.formulas]
        nearest = max(found.others, key=lambda each: (len(_named(each, whole)), -each.detours))
        borrowed = _named(nearest, whole)
        return (
            replace(own, where=nearest.where, values={**own.values, **borrowed})
            if len(borrowed) == len(whole) > 0
            else own
        )

    def aliased(self, run: Run) -> list[Run]:
        """The run, once for each way in which the host was seen to give its pointers one buffer."""
        pointers = [each for each in run.params if each.type.depth]
        patterns = []
        for seen in self._launches(run):
            groups = defaultdict[object, list[str]](list)
            for param in pointers:
                if (arg := seen.args.get(self.kernel.position_of(param))) and arg.address:
                    groups[arg.address].append(param.id)
            patterns.append(tuple(tuple(each) for each in groups.values() if len(each) > 1))
        return [run] if run.aliases else [replace(run, aliases=each) for each in dict.fromkeys(patterns)] or [run]

    def offset_at(self, run: Run) -> str | None:
        """Where the host gives the kernel a global offset."""
        return next((each.where for each in self._launches(run) if each.is_offset), None)

    def macro(self, name: str) -> str | None:
        """The value that the host builds it with."""
        return self.macros.get(name)

    @cached_property
    def macros(self) -> dict[str, str]:
        """Those of the host's first build that defines any. A bare `-DNAME` has an empty value."""
        options = self._findings.build_options if self.unit.language is Language.OPENCL else ()
        return next(filter(None, (dict(_DEFINE.findall(each)) for each in options)), {})

    def instantiated(self, run: Run) -> list[Run]:
        """Once for each set of template arguments that was seen, for a launch that leaves them to its callers."""
        runs = filter(None, (self._as(run, each) for each in self._launches(run)))
        return list({each.entry: each for each in runs}.values())

    def _as(self, run: Run, seen: SeenLaunch) -> Run | None:
        names, params = self.kernel.template_params, self.kernel.params
        given: dict[str, TemplateArgument] = {  # a launch site knows the type of a scalar that is not its caller's
            param.type.spelling or "": replace(param.type, spelling=None)
            for param in run.params
            if run.sites and param.type.bytes and not param.type.depth
        }
        given |= {
            param.type.spelling or "": arg.type
            for param in params
            if param.type.depth and (arg := seen.args.get(self.kernel.position_of(param)))
        }
        given |= (explicit := dict(zip(names, seen.template_args, strict=False)))
        texts, types, constants = list[str](), dict[str, Type](), dict[str, Expr]()
        for name in names:
            match given.get(name):
                case Type() as of if of.bytes:
                    types[name] = replace(of.value, spelling=None)
                    texts.append(_type_text(of))
                case Type(spelling=str(spelling)) as of if name in explicit and spelling not in names:
                    types[name] = of
                    texts.append(spelling)
                case Number(value=int(value)):
                    constants[name] = as_expr(value)
                    texts.append(str(value))
                case Routine() as function if text := _spelled(function):
                    texts.append(text)
                case _:
                    return None
        params = tuple(_typed(each, types.get(each.type.spelling or "")) for each in params)
        return replace(run, entry=f"{entry_of(self.kernel)}<{', '.join(texts)}>", params=params, constants=constants)


def _type_text(of: Type) -> str:
    """Overloads tell apart the 64-bit integers, and CUDA's own are for `long long`."""
    if of.scalar is Scalar.U64 and of.lanes == 1:
        return "size_t" if of.spelling == "size_t" else "unsigned long long"
    return ExpressionPrinter(CUDA).type(replace(of.value, spelling=None))


def _spelled(argument: TemplateArgument) -> str | None:
    match argument:
        case Type() if argument.bytes:
            return _type_text(argument)
        case Number(value=int(value)):
            return str(value)
        case Routine(name, _, inner) if name and all(texts := [_spelled(each) or "" for each in inner]):
            return name + f"<{', '.join(texts)}>" * bool(texts)
    return None


def _known(seen: SeenLaunch) -> int:
    return sum(bool(each.bytes or (each.number and each.number.value is not None)) for each in seen.args.values())


def _named(seen: SeenLaunch, names: Sequence[str]) -> dict[str, float]:
    held = ((name, seen.variables[name].value) for name in names if name in seen.variables)
    return {name: int(value or 0) for name, value in held if isinstance(value, int)}


def _typed(param: Name, of: Type | None) -> Name:
    return replace(param, of=replace(param.type, scalar=of.scalar, lanes=of.lanes, record=of.record)) if of else param
