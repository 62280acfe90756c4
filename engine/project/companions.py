"""An OpenCL program is often put together from several files. This finds those that a kernel's file comes after."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.sources import Sources, nearest, text_of
from modelblaster.engine.syntax.isolation import isolated
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.quoted import unquoted
from modelblaster.engine.syntax.tokens import tokenize
from modelblaster.engine.workload.flags import defines_of

_DEFINED = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(\w+)|\btypedef\b(?:[^;{}]|\{[^{}]*\})*?(\w+)\s*;"
    r"|^\w[\w \t*]*[ \t*](\w+)\s*\([^;{}]*\)\s*\{",
    re.MULTILINE,
)
_SUFFIXES = (".cl", ".clh", ".opencl", ".h")
_FOR_HOST = re.compile(r"#[ \t]*include[ \t]*<")
_KERNEL = re.compile(r"\b__kernel\b|^\s*kernel\s", re.MULTILINE)
_MOST = 8


def companions(unit: Unit, kernel: Kernel, workspace: Path, flags: Sequence[str]) -> list[str]:
    """In order, and named from the kernel's folder. None unless they define all that the kernel was found to lack."""
    untyped = {each.type.spelling or "" for each in kernel.params if not each.type.stored_bytes}
    lacking = {name for name in (*kernel.undefined, *untyped) if not name.startswith(("image", "sampler_t"))}
    if unit.path is None or not lacking - {"void"}:
        return []
    own, text = unit.path.resolve(), isolated(unit.device_text, unit.parts, unit.headers, kernel.name)
    defined = {each: _defined(text_of(each)) for each in _related(own, Sources.recent(workspace))}
    defined = {each: names for each, names in defined.items() if kernel.name not in names}  # or it is another version
    chosen: list[Path] = []
    while defined and len(chosen) < _MOST:
        forced = (*flags, *(f"-include={each}" for each in chosen))
        try:
            words = set(preprocess(text, unit.language, unit.path, defines_of(flags), forced).words)
        except InputError:
            return []
        if kernel.name not in words:  # one of them chooses another branch
            return []
        missing = words.difference(_defined(text), *(defined[each] for each in chosen))
        gains = {each: len(names & missing) for each, names in defined.items()}
        if not (most := max(gains.values())):
            break
        chosen = _ordered([*chosen, nearest(own, [each for each in gains if gains[each] == most])[0]], defined)
    is_whole = not lacking.difference({"void"}, _defined(text), *(defined[each] for each in chosen))
    return [os.path.relpath(each, own.parent) for each in chosen] if is_whole else []


def _related(own: Path, sources: Sources) -> Iterator[Path]:
    """Those that a source names together with it, and those without kernels in its folder or one above."""
    naming = [text for each in sources.paths if each != own and own.name in (text := sources.text(each))]
    for path in (each for each in sources.paths if each.suffix.lower() in _SUFFIXES and each != own):
        is_above = path.suffix != ".h" and path.parent in own.parents and not _KERNEL.search(text_of(path))
        is_named = any(re.search(rf'["/]{re.escape(path.name)}"', text) for text in naming if path.name in text)
        if (is_above or is_named) and not _FOR_HOST.search(text_of(path)):
            yield path


def _defined(text: str) -> set[str]:
    return {name for match in _DEFINED.findall(text) for name in match if name}


def _ordered(paths: list[Path], defined: Mapping[Path, set[str]]) -> list[Path]:
    """Each after those whose names it uses. Failing that, what was needed last comes first."""
    used = {each: {token.text for token in tokenize(unquoted(text_of(each)))} - defined[each] for each in paths}
    uses = {(each, other): len(used[each] & defined[other]) for each in paths for other in paths}
    graph = {each: [other for other in paths if uses[each, other] > uses[other, each]] for each in paths}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        return [paths[-1], *paths[:-1]]
