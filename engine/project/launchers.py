"""Finds the other files of a workspace that launch a CUDA file's kernels or include it, or call an OpenCL file's."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.unit import Launcher, Unit
from modelblaster.engine.project.database import recorded_flags
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.project.sources import Sources, nearest
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.leads import needs_lead
from modelblaster.engine.syntax.mending import BLOCK_COMMENT, LINE_COMMENT, QUOTED
from modelblaster.engine.syntax.quoted import unquoted
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import language_of
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_PROSE = re.compile(f"{LINE_COMMENT}|{BLOCK_COMMENT}|{QUOTED}")
_BY_NAME = re.compile(r"cu(Module|Library)Get(Function|Kernel)|[gG]et_?(function|kernel)|RawKernel")
_MOST_LEADS = 3  # includers that are tried


def with_launchers(
    unit: Unit,
    workspace: Path | None,
    flags: Sequence[str] = (),
    opened: Mapping[Path, str] = MappingProxyType({}),
    may_edit: Callable[[Path], bool] = lambda path: True,
) -> Unit:
    """The unit with the launches that other files hold. The texts in `opened` stand for what is on disk."""
    if unit.language is Language.RVV or unit.path is None or workspace is None or not unit.kernels:
        return unit
    if unit.language is Language.OPENCL:
        callers = tuple(_callers(unit.path, unit.text, {each.name for each in unit.kernels}, workspace, opened))
        return replace(unit, launchers=callers, escaping=unit.escaping.union(*(each.fixed for each in callers)))
    launchers = []
    for each in find_launchers(unit.path, {each.name for each in unit.kernels}, workspace, opened):
        own = file_flags(each.path, each.text, workspace, (*flags, *recorded_flags(each.path, workspace)))
        is_free = may_edit(each.path) and (each.path in opened or os.access(each.path, os.W_OK))
        launchers.append(replace(each, flags=own, defines=defines_of(own), fixed=each.fixed if is_free else each.named))
    if not launchers:
        return unit
    read = read_unit(unit.text, unit.language, unit.path, defines_of(flags), flags, (), _led(unit, flags, launchers))
    return with_dormant(read, flags) if any(each.needs for each in unit.kernels) else read


def find_launchers(
    path: Path, names: Collection[str], workspace: Path, opened: Mapping[Path, str] = MappingProxyType({})
) -> list[Launcher]:
    """Without their flags. It parses nothing."""
    own = path.resolve()
    sources = widest(own, workspace.resolve(), opened)
    includers = sources.includers([own]) - {own}
    outermost = {each for each in includers if not sources.includers([each])}
    found = {each: Launcher(each, sources.text(each), is_outermost=each in outermost) for each in includers}
    texts = {each: sources.text(each) for each in sources.paths if each != own}
    for name in names:
        for each, is_certain in _users(name, own, includers, texts, sources):
            old = found.get(each) or Launcher(each, texts[each])
            kernels = old.kernels if each.suffix == ".py" else old.kernels | {name}
            found[each] = replace(old, kernels=kernels, fixed=old.fixed if is_certain else old.fixed | {name})
    return [found[each] for each in sorted(found)]


def _callers(
    path: Path, text: str, names: Collection[str], workspace: Path, opened: Mapping[Path, str]
) -> Iterator[Launcher]:
    """OpenCL files that call its kernels as functions. A host may join any two, so an `#include` is not asked for."""
    own = path.resolve()
    sources = widest(own, workspace.resolve(), opened)
    is_string = unquoted(text) != text  # so that a file which includes it is the host's
    includers = set() if is_string else sources.includers([own])
    for each in sources.paths:
        named = [name for name in names if name in sources.text(each)] if each != own else []
        if named and (each in includers or language_of(each, sources.text(each)) is Language.OPENCL):
            code = _PROSE.sub(" ", sources.text(each))
            if called := frozenset(name for name in named if _calls(code, re.escape(name), each in includers)):
                yield Launcher(each, sources.text(each), fixed=called)


def _calls(code: str, name: str, is_includer: bool) -> bool:
    """A file that defines a namesake means that one."""
    if not is_includer and re.search(rf"\b{name}\s*\([^;{{}}]*\)\s*{{", code):
        return False
    return len(re.findall(rf"\b{name}\s*\(", code)) > len(re.findall(rf"\bvoid\s+{name}\s*\(", code))


def widest(path: Path, workspace: Path, opened: Mapping[Path, str]) -> Sources:
    """The workspace, or if that is past the limit the largest folder round the file that is not."""
    for folder in (each for each in reversed(path.parents[1:]) if each.is_relative_to(workspace)):
        if (sources := Sources(folder, opened)).is_whole:
            return sources
    return Sources(path.parent, opened)


def _users(
    name: str, own: Path, includers: set[Path], texts: Mapping[Path, str], sources: Sources
) -> Iterator[tuple[Path, bool]]:
    """The files in which `name` may mean this kernel, and whether it can mean no other."""
    word, exact = re.compile(rf"\b{re.escape(name)}\b"), re.escape(name)
    naming = {each: text for each, text in texts.items() if name in text and word.search(text)}
    codes = {each: code for each, text in naming.items() if word.search(code := _PROSE.sub(" ", text))}
    codes = {each: code for each, code in codes.items() if each.suffix != ".py"}
    heads = {
        each: re.findall(rf"\b__global__\b[^;{{}}]*?\b{exact}\s*\([^;{{}}]*([;{{])", codes[each]) for each in codes
    }
    rivals = {each for each, ends in heads.items() if "{" in ends} - includers
    taken = rivals | sources.includers(rivals)
    declaring = {each for each, ends in heads.items() if ";" in ends}
    declaring |= sources.includers(declaring)
    launch = re.compile(rf"\b{exact}\s*(<[^;{{}}]*>\s*)?<<\s*<")
    for each, text in naming.items():
        if each in includers and each in codes:
            yield each, True
        elif each in codes and each not in taken and (each in declaring or launch.search(codes[each])):
            closest = nearest(each, [own, *rivals])
            if own in closest or closest[0].parent != each.parent:
                yield each, not rivals or (closest == [own] and own.parent == each.parent)
        elif each not in taken and _looks_up(name, text) and (own.stem in text or own in nearest(each, [own, *rivals])):
            yield each, False


def _looks_up(name: str, text: str) -> bool:
    """Whether it may load the kernel by its name, as the driver's interface and Python's bindings do."""
    return (f'"{name}"' in text or f"'{name}'" in text) and bool(_BY_NAME.search(text))


def _led(unit: Unit, flags: Sequence[str], launchers: Iterable[Launcher]) -> list[Launcher]:
    """Marks the includer that the file has to be read after, if it does not stand alone."""
    launchers = list(launchers)
    outermost = sorted((each for each in launchers if each.is_outermost), key=lambda each: not each.kernels)
    for each in outermost[:_MOST_LEADS]:
        led = [replace(other, leads=other is each) for other in launchers]
        try:
            if needs_lead(unit, defines_of(flags), flags, led):
                return led
        except InputError:
            continue
    return launchers
