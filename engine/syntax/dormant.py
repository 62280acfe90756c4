"""Kernels in `#if` branches that are taken only when the host defines a macro, as a library's optional ones are."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.flags import defines_of

_MOST_READINGS = 24


def with_dormant(unit: Unit, flags: Sequence[str] = ()) -> Unit:
    """With those kernels too, each read under the macros that it needs. They get hints, but cannot be run."""
    pending = list(unit.dormant)
    for _ in range(_MOST_READINGS):
        names = {each.name for each in unit.kernels}
        if not (pending := [each for each in pending if not each.kernels <= names]):
            break
        needed = pending.pop(0).flags
        try:
            other = read_unit(unit.text, unit.language, unit.path, defines_of([*flags, *needed]), flags)
        except InputError:
            continue
        taken = {each.span for each in unit.kernels}
        new = [
            replace(each, needs=needed) for each in other.kernels if each.name not in names and each.span not in taken
        ]
        pending += [each._replace(flags=needed + each.flags) for each in other.dormant if each not in unit.dormant]
        unit = replace(
            unit,
            kernels=tuple(sorted([*unit.kernels, *new], key=lambda each: each.span)),
            functions={**other.functions, **unit.functions},
            sites=(*unit.sites, *(site for each in new for site in other.sites_of(each))),
        )
    return unit
