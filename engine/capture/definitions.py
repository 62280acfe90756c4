"""Finds the files that define the kernels that a program launched."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from modelblaster.engine.capture.files import ProgramFiles
from modelblaster.engine.capture.fitting import fingerprint, misfit, parameters_of, usable_flags
from modelblaster.engine.capture.format import Definition, Kernel, Workload
from modelblaster.engine.capture.instances import as_instantiated
from modelblaster.engine.errors import InputError
from modelblaster.engine.ir import unit as ir
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.project.sources import nearest, text_of
from modelblaster.engine.syntax.headers import project_root
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_MOST_BUILDS = 8


class Locator:
    def __init__(self, files: ProgramFiles, spool: Path, kernels: Sequence[Kernel]) -> None:
        self._files, self._spool, self._names = files, spool, {each.bare_name for each in kernels}
        self._units: dict[tuple[Path, Language, tuple[str, ...]], ir.Unit | None] = {}

    def located(self, kernel: Kernel) -> Kernel:
        """Each build is read by itself, since its macros may choose the types."""
        builds: dict[tuple[str, ...], list[Workload]] = {}
        for each in (each for each in kernel.workloads if each.call.arguments is not None):
            builds.setdefault(each.flags, []).append(each)
        parts = (replace(kernel, workloads=tuple(each)) for each in list(builds.values())[:_MOST_BUILDS])
        return replace(kernel, definitions=tuple(dict.fromkeys(one for each in parts for one in self._defining(each))))

    def _defining(self, kernel: Kernel) -> list[Definition]:
        built = self._read(self._spool / Path(kernel.source).stem, kernel) if kernel.source else None
        found = list(self._in_files(kernel))
        if not built or not (defined := _named(built, kernel)):
            return [_definition(*each) for each in self._likeliest([e for e in found if _may_be(e[1], kernel)])]
        same = [each for each in found if fingerprint(*each) == fingerprint(built, defined[0])]
        files = [_definition(unit, own, _macros_before(unit, built)) for unit, own in self._likeliest(same)]
        return [*files, replace(_definition(built, defined[0]), file=None)]

    def _in_files(self, kernel: Kernel) -> Iterator[tuple[ir.Unit, ir.Kernel]]:
        for path in self._mentions.get((kernel.bare_name, kernel.language), ()):
            if unit := self._read(path, kernel):
                yield from ((unit, own) for own in _named(unit, kernel))

    def _likeliest(self, found: list[tuple[ir.Unit, ir.Kernel]]) -> list[tuple[ir.Unit, ir.Kernel]]:
        paths = [unit.path for unit, _ in found if unit.path]
        if len(paths) > 1:
            paths = [each for each in paths if each.stem in self._files.compiled] or paths
            paths = nearest(self._files.folder / "program", paths)
        return [each for each in found if each[0].path in paths]

    def _read(self, path: Path, kernel: Kernel) -> ir.Unit | None:
        language, workspace = Language(kernel.language), project_root(path.parent)
        given = usable_flags(kernel.workloads[0].flags, language, workspace)
        if (key := (path, language, given)) not in self._units:
            self._units[key] = None
            with suppress(InputError):
                text = text_of(path)
                flags = given if path.parent == self._spool else file_flags(path, text, workspace, given)
                self._units[key] = read_unit(text, language, path, defines_of(flags), flags)
        return self._units[key]

    @cached_property
    def _mentions(self) -> dict[tuple[str, str], list[Path]]:
        found: dict[tuple[str, str], list[Path]] = {}
        for path, language, text in self._files.with_kernels():
            for name in self._names.intersection(WORD.findall(text)):
                found.setdefault((name, language), []).append(path)
        return found


def _may_be(own: ir.Kernel, kernel: Kernel) -> bool:
    formals = as_instantiated(own, kernel.name, own.formals)
    return any(not misfit(formals, each.call) for each in kernel.workloads)


def _named(unit: ir.Unit | None, kernel: Kernel) -> list[ir.Kernel]:
    return [each for each in unit.kernels if kernel.is_called(each.qualified_name or each.name)] if unit else []


def _definition(unit: ir.Unit, kernel: ir.Kernel, flags: tuple[str, ...] = ()) -> Definition:
    return Definition(str(unit.path), fingerprint(unit, kernel), parameters_of(kernel), flags)


def _macros_before(file: ir.Unit, built: ir.Unit) -> tuple[str, ...]:
    """Those that the program wrote in front of the file's text, which the file then does not see by itself."""
    return tuple(
        f"-D{name}={_joined(macro.body)}"
        for name, macro in built.macros.items()
        if macro.params is None and macro != file.macros.get(name) and name in file.identifiers
    )


def _joined(words: Sequence[str]) -> str:
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(words))
