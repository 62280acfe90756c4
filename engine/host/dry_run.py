"""Runs a host program on paper, with its default inputs, and notes what it gives each kernel.

Nothing is compiled or executed. Where a branch cannot be decided both ways are taken, and whatever is not understood is
passed over, so the findings say what is likely and never what is certain.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.host.calls import Function
from modelblaster.engine.host.instances import instantiate
from modelblaster.engine.host.program import Program
from modelblaster.engine.host.sources import Source, host_sources
from modelblaster.engine.host.state import ExhaustedError, Quantity, SeenLaunch, State
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.syntax.tree import MisreadError


@dataclass(frozen=True)
class Findings:
    launches: tuple[SeenLaunch, ...] = ()
    quantities: Mapping[str, Quantity] = field(default_factory=dict)  # the names in their formulas
    build_options: tuple[str, ...] = ()  # as given to OpenCL's compiler
    others: tuple[SeenLaunch, ...] = ()  # the launches of other kernels


def dry_run(unit: Unit, kernel: str, workspace: Path | None, flags: Sequence[str]) -> Findings:
    found = _run(host_sources(unit, kernel, workspace), tuple(flags))
    own = tuple(each for each in found.launches if each.kernel == kernel)
    return replace(found, launches=own, others=tuple(each for each in found.launches if each.kernel != kernel))


@lru_cache(maxsize=4)
def _run(sources: tuple[Source, ...], flags: tuple[str, ...]) -> Findings:
    try:
        state = State(Program(sources, flags))
    except InputError:  # past a limit, which is no fault of the kernel's
        return Findings()
    for entry in state.program.entries():
        with suppress(ExhaustedError, RecursionError, InputError):
            Function.of(state, entry).enter([])
    for instance in state.program.instances:
        with suppress(ExhaustedError, RecursionError, InputError, MisreadError):
            instantiate(state, instance)
    return Findings(tuple(state.launches), state.quantities, tuple(state.build_options))
