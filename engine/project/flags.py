"""The flags of one file: its entry in `compile_commands.json`, a capture, the settings, and its headers' folders."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.capture.builds import captured_flags
from modelblaster.engine.project.database import recorded_flags
from modelblaster.engine.project.sources import INCLUDE, Sources, nearest, period, text_of
from modelblaster.engine.project.switches import vector_switches
from modelblaster.engine.syntax.headers import Headers
from modelblaster.engine.syntax.source import C_SUFFIXES

# A project's file of the same name is not what these mean.
_SYSTEM = re.compile(
    r"[^.]*|(sys|linux|thrust|cub|cuda|torch|ATen|c10|CL|OpenCL|GL|hip|cooperative_groups)/.*"
    r"|(assert|complex|ctype|errno|fcntl|fenv|float|getopt|inttypes|limits|malloc|math|memory|omp|pthread|signal"
    r"|std\w+|strings?|time|unistd|windows|cuda|cuda_(runtime\w*|fp\d+|bf16)|cublas\w*|mma|riscv_vector)\.h"
)
_FOR_DEVICE = re.compile(r"\b__(device|global)__\b|riscv_v")
_MOST_HEADERS = 200

_Include = tuple[str, str]  # its opening mark, and the name


def file_flags(path: Path, text: str, workspace: Path | None, given: Sequence[str] = ()) -> tuple[str, ...]:
    """All have passed the allow-list. `given` are the settings', which win. It runs nothing, and never raises."""
    if workspace is None:
        return tuple(given)
    flags = (*recorded_flags(path, workspace), *captured_flags(path, text, workspace), *given)
    folders = tuple(flag[2:] for flag in flags if flag.startswith("-I"))
    stated = tuple(re.findall(r"(?<!\S)-I\s*(\S+)", " ".join(re.findall(r"@build\b.*", text))))
    found, headers = _missing_folders(path, _includes(text), stated, folders, workspace, period())
    is_c = path.suffix.lower() in C_SUFFIXES
    switches = vector_switches({**headers, path: text}, flags) if is_c else []
    return (*flags, *(f"-I{each}" for each in found), *switches)


def _includes(text: str) -> tuple[_Include, ...]:
    return tuple((each["mark"], each["name"]) for each in INCLUDE.finditer(text) if not _SYSTEM.fullmatch(each["name"]))


@lru_cache(maxsize=64)
def _missing_folders(
    path: Path, own: Sequence[_Include], stated: Sequence[str], folders: Sequence[str], workspace: Path, period: int
) -> tuple[list[str], dict[Path, str]]:
    """For each header that is not in a known folder, that of the one nearest file of its name. Also every header."""
    added: list[str] = []
    headers, seen, pending = Headers(path, stated, folders), dict[Path, str](), [(path, own)]
    while pending and len(seen) < _MOST_HEADERS:
        includer, includes = pending.pop()
        for mark, name in includes:
            header = headers.find(name, includer)
            if header is None and ".." not in name and (header := _sought(path, mark, name, workspace)):
                added.append(str(header.parents[len(Path(name).parts) - 1]))
                headers = Headers(path, stated, [*folders, *added])
            if header and header not in seen:
                seen[header] = text_of(header)
                pending.append((header, _includes(seen[header])))
    return list(dict.fromkeys(added)), seen


def _sought(path: Path, mark: str, name: str, workspace: Path) -> Path | None:
    """One in angle brackets is taken only if it holds device code: most are for the host, and slow to read."""
    found = nearest(path.resolve(), Sources.recent(workspace).called(name))
    if len(found) != 1 or not found[0].parents[len(Path(name).parts) - 1].is_relative_to(workspace.resolve()):
        return None
    return found[0] if mark == '"' or _FOR_DEVICE.search(text_of(found[0])) else None
