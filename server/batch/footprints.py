"""Which files the episodes of one source file involve. It errs wide, but never takes a whole workspace."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.capture.store import captures
from modelblaster.engine.host.sources import host_sources
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.project.companions import companions
from modelblaster.engine.project.database import recorded_flags
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.project.launchers import find_launchers, widest
from modelblaster.engine.project.sources import INCLUDE, Sources, nearest, text_of
from modelblaster.engine.syntax.headers import Headers
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.files import Folders
from modelblaster.server.batch.job import Footprint
from modelblaster.targets.language import Language

_LOADED = re.compile(r"""\bload\(\s*["']([^"'\n]+)["']""")
_STATED = re.compile(r"(?<!\S)(-I|-include)[=\s]*(\S+)")


def footprint_of(unit: Unit, flags: Sequence[str], workspace: Path, copies: Path | None, *, travels: bool) -> Footprint:
    """`unit` holds the kernels of every branch. What is in the folder `copies` is no part of the program."""

    def without_copies(paths: Iterable[Path]) -> frozenset[Path]:
        return frozenset(each for each in paths if not (copies and each.is_relative_to(copies)))

    assert unit.path
    own, names = unit.path.resolve(), {each.name for each in unit.kernels}
    launchers = [each.path for each in find_launchers(own, names, workspace)] if unit.language is Language.CUDA else []
    hosts = {path for name in names for path, _ in host_sources(unit, name, workspace) if path}
    others = without_copies(each.resolve() for each in (*hosts, *launchers)) - {own}
    reach = _Reach(unit, flags, workspace)
    reach.add(unit.path, flags, [name for name, _ in unit.headers])
    for kernel in unit.kernels:
        for name in companions(unit, kernel, workspace, flags):
            reach.add(unit.path.parent / name, flags)
    for name in _LOADED.findall(unit.text):
        reach.add_array(name)
    recorded = {each: recorded_flags(each, workspace) for each in others}
    reads = frozenset(reach.files | others)
    for each in others if travels else ():
        reach.add(each, file_flags(each, text_of(each), workspace, (*flags, *recorded[each])))
    return Footprint(
        workspace,
        writes=without_copies(launchers) | {own},
        reads=reads,
        nearby=without_copies(reach.files | _rivals(unit, others, workspace)) - reads if travels else frozenset(),
        neighbours=_neighbours(own, workspace),
        routes=frozenset(reach.routes),
        flags=recorded,
        captures=_captures(unit),
    )


class _Reach:
    """Files, and all that they include under any condition."""

    def __init__(self, unit: Unit, flags: Sequence[str], workspace: Path) -> None:
        assert unit.path
        self.files: set[Path] = set()
        self.routes: set[Path] = set()
        self._folders = Folders.of(unit.path, workspace)
        self._base = unit.path.parent
        stated = _STATED.findall(" ".join(re.findall(r"@build\b.*", unit.text)))
        self._stated = [str(self._base.absolute() / name) for flag, name in stated if flag == "-I"]
        forced = (each.removeprefix("-include=") for each in flags if each.startswith("-include="))
        for name in (*forced, *(name for flag, name in stated if flag != "-I")):
            with suppress(MalformedError):
                self._folders.resolve(name)
                self.add(self._base / name, flags)

    def add(self, path: Path, flags: Sequence[str], also: Iterable[str] = ()) -> None:
        """`also` are headers that it is known to include, perhaps through a macro."""
        allowed = [each[2:] for each in flags if each.startswith("-I")]
        headers, folders = Headers(path, self._stated, allowed), [*map(Path, self._stated), *map(Path, allowed)]
        self.routes |= {path.absolute(), *folders}
        pending = [(path, list(also))]
        while pending:
            includer, names = pending.pop()
            self.files.add(includer.resolve())
            for name in (*names, *(each["name"] for each in INCLUDE.finditer(text_of(includer)))):
                if (header := headers.find(name, includer)) is None:
                    continue
                self.routes |= {
                    each.absolute() / name for each in (includer.parent, *folders) if (each / name).exists()
                }
                if header not in self.files:
                    self.files.add(header)
                    pending.append((header, []))

    def add_array(self, name: str) -> None:
        with suppress(MalformedError):
            if (path := self._folders.resolve(name)).is_file() and _is_array(path):
                self.files.add(path)
                self.routes.add(self._base.absolute() / name)


def _is_array(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY"
    return False


def _sources(own: Path, workspace: Path) -> Sources:
    return sources if (sources := Sources.recent(workspace)).is_whole else widest(own, workspace.resolve(), {})


def _neighbours(own: Path, workspace: Path) -> frozenset[Path]:
    sources = _sources(own, workspace)
    return frozenset(_with_included(sources.includers([own]) | {own}, sources) - {own})


def _rivals(unit: Unit, others: frozenset[Path], workspace: Path) -> set[Path]:
    """Files that name this one or its kernels, which decide whose a launch is and what a program is made of."""
    assert unit.path
    own = unit.path.resolve()
    sources = _sources(own, workspace)
    found = {each for each in sources.paths if own.name in sources.text(each)}
    if unit.language is Language.CUDA:
        naming = re.compile(rf"\b({'|'.join(re.escape(each.name) for each in unit.kernels)})\b")
        found |= {each for each in sources.paths if each.suffix != ".py" and naming.search(sources.text(each))}
    return _with_included(found | others | sources.includers(found | others | {own}), sources)


def _with_included(paths: set[Path], sources: Sources) -> set[Path]:
    """Without the `kernel.cu` that a file means, a node would take it to include another of that name."""
    pending = list(paths)
    while pending:
        includer = pending.pop()
        for name in (each["name"] for each in INCLUDE.finditer(sources.text(includer))):
            beside = Path(os.path.normpath(includer.parent / name))
            meant = [beside] if beside in sources.called(beside.name) else nearest(includer, sources.called(name))
            pending += (new := set(meant) - paths)
            paths |= new
    return paths


def _captures(unit: Unit) -> dict[Path, frozenset[str]]:
    names = {each.qualified_name or each.name for each in unit.kernels}
    found = {}
    for stored in captures():
        if kernels := [each for each in stored.capture.kernels if any(map(each.is_called, names))]:
            found[stored.folder] = frozenset(
                blob for each in kernels for one in each.workloads for blob in one.call.blobs
            )
    return found
