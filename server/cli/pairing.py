"""Which kernel of a candidate file to hold against each of the original's."""

import os
from dataclasses import replace
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.unit import Kernel, Launcher, Unit
from modelblaster.engine.project.sources import text_of
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.lines import lines_of
from modelblaster.engine.workload.variants import variant_of
from modelblaster.server.cli.inputs import named
from modelblaster.targets.language import Language


def pair_kernels(unit: Unit, other: Unit, name: str | None, entry: str | None) -> list[tuple[Kernel, str]]:
    """By name. A lone kernel with a new name stands for a lone missing one, and a variant for its original."""
    kernels = named(unit, name)
    if not kernels:
        raise InputError(f"{unit.path} holds no " + (f"kernel `{name}`" if name else "complete kernel"))
    if entry and len(kernels) > 1:
        raise InputError(f"{unit.path} has several kernels, so --entry needs --kernel")
    if entry:
        return [(kernels[0], entry)]
    unmatched = [each for each in unit.kernels if not named(other, each.name)]
    new = [each for each in other.kernels if not named(unit, each.name)]
    pairs = []
    for kernel in kernels:
        twin = next(iter(named(other, kernel.name)), None)
        variant = twin and variant_of(other, twin)
        if twin is None:
            pairs.append((kernel, new[0].name if len(new) == len(unmatched) == 1 else kernel.name))
        elif variant not in new or _own_text(unit, kernel) != _own_text(other, twin):
            pairs.append((kernel, kernel.name))
        if variant and variant in new:
            pairs.append((kernel, variant.name))
    return pairs


def in_place_of(original: Subject, other: Unit, entry: str) -> Subject:
    """The original with the other files that go with the candidate, which may be in a copy of the workspace."""
    original = _with_launchers_of(original, other, entry)
    unit = original.unit
    ours, theirs = (_headers(each, original.build_flags) for each in (replace(other, path=unit.path), other))
    # As launchers, they stand for what is on disk.
    changed = (Launcher(path, text_of(theirs[name])) for name, path in ours.items() if theirs.get(name, path) != path)
    return replace(original, unit=replace(unit, launchers=(*unit.launchers, *changed)))


def _headers(unit: Unit, flags: tuple[str, ...]) -> dict[str, Path]:
    code = preprocess(unit.text, unit.language, unit.path, defines_of(flags), flags)
    return {each.name: each.path for each in reversed(code.headers)}


def _with_launchers_of(original: Subject, other: Unit, entry: str) -> Subject:
    unit = original.unit
    if not (unit.language is Language.CUDA and unit.launchers and unit.path and other.path):
        return original
    here, there = unit.path.resolve(), other.path.resolve()

    def counterpart(file: Launcher) -> Launcher:
        path = (there.parent / os.path.relpath(file.path, here.parent)).resolve()
        return replace(file, text=(path != there and text_of(path)) or file.text)

    launchers = tuple(map(counterpart, unit.launchers))
    if launchers == unit.launchers and _launch_lines(other, entry) - _launch_lines(unit, original.kernel.name):
        launchers = tuple(replace(each, kernels=frozenset()) for each in launchers)  # it says how to launch it
    return replace(original, unit=replace(unit, launchers=launchers))


def _launch_lines(unit: Unit, name: str) -> set[str]:
    return {line.text for each in named(unit, name) for line in lines_of(unit, each) if line.tag == "launch"}


def _own_text(unit: Unit, kernel: Kernel) -> list[str]:
    spans = (kernel.header, kernel.span, *kernel.depends, *(site.span for site in unit.sites_of(kernel)))
    return [unit.text[start:end] for start, end in spans]
