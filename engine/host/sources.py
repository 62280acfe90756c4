"""Finds the files that a kernel's host code is in. They are only read, and only inside the workspace."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.project.sources import Sources, nearest
from modelblaster.targets.language import Language

_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu"})
_MAX_LEVELS = 2  # of folders above the kernel's own
_MAX_FILES = 4
_MAX_LENGTH = 300_000  # of one
_MAX_CALLER = 50_000
_MAIN = re.compile(r"\bmain\s*\(")
_CALLED = re.compile(r"\b(\w+)\s*[(<]")
_DEFINED = re.compile(r"^(?![ \t#/])[^\n(){};]*?\b(\w+)\s*\([^{};]{0,2000}\)\s*\{", re.MULTILINE)

Source = tuple[Path | None, str]


def host_sources(unit: Unit, kernel: str, workspace: Path | None) -> tuple[Source, ...]:
    """The nearest file that launches the kernel, then those that lead to it from a `main`."""
    is_cuda = unit.language is Language.CUDA
    handed = rf"[(,=]\s*&?{kernel}\s*[<,);]"  # to a function or a variable that launches it
    in_cuda = rf"|\b{kernel}\s*(<[^;]*)?<< ?<|Kernel\s*\([^;,]*\b{kernel}\b|{handed}"
    launching = re.compile(rf'"{kernel}"' + in_cuda * is_cuda)
    is_own = is_cuda and launching.search(unit.text)
    is_whole = is_cuda and _MAIN.search(unit.text)
    if unit.path is None or workspace is None or is_whole:
        return ((unit.path, unit.text),) if is_own or is_whole else ()
    path, sources = unit.path.resolve(), Sources.recent(workspace)
    top = path.parents[min(_MAX_LEVELS, len(path.parents) - 1)]
    texts = {each: sources.text(each) for each in sources.paths if each.is_relative_to(top)} | {path: unit.text}
    texts = {each: text for each, text in texts.items() if len(text) <= _MAX_LENGTH or each == path}
    found = [path] if is_own else [each for each, text in texts.items() if kernel in text and launching.search(text)]
    found = nearest(path, [each for each in found if each == path or not _serves_another(texts[each], path, kernel)])[
        :1
    ]
    if found and found[0].suffix not in _SUFFIXES:
        compiled = sorted(each for each in sources.includers(found) if _is_compiled(each, texts))
        found = nearest(path, compiled)[:1] or found
    while 0 < len(found) < _MAX_FILES and not any(_MAIN.search(texts[each]) for each in found):
        if (caller := _caller(found, texts)) is None:
            break
        found.append(caller)
    if not any(_MAIN.search(texts[each]) for each in found):  # a library, whose sizes are its users' to choose
        found = found[:1] + [each for each in found[1:2] if len(texts[each]) <= _MAX_CALLER]
    return tuple((each, texts[each]) for each in found)


def _is_compiled(path: Path, texts: Mapping[Path, str]) -> bool:
    return path.suffix in _SUFFIXES and path in texts


def _serves_another(host: str, kernels: Path, kernel: str) -> bool:
    """Another program's kernel may have the same name. Its host then defines it, or names another file."""
    if re.search(rf"__global__[^;{{]*\b{kernel}\s*\([^;{{]*\{{", host):
        return True
    return kernels.name not in host and bool(re.search(r'\w\.(o?cl|opencl)"', host))


def _caller(files: list[Path], texts: Mapping[Path, str]) -> Path | None:
    defined = frozenset[str]().union(*(_defined(texts[each]) for each in files))
    near = (each for each in texts if each not in files and each.is_relative_to(files[0].parent.parent))
    calls = {each: defined & _called(texts[each]) for each in near if each.suffix in _SUFFIXES}
    callers = nearest(files[0], [each for each, names in calls.items() if names and names - _defined(texts[each])])
    return max(callers, key=lambda each: bool(_MAIN.search(texts[each])), default=None)


@lru_cache(maxsize=1024)
def _called(text: str) -> frozenset[str]:
    return frozenset(_CALLED.findall(text))


@lru_cache(maxsize=256)
def _defined(text: str) -> frozenset[str]:
    return frozenset(_DEFINED.findall(text)) - {"if", "for", "while", "switch"}
