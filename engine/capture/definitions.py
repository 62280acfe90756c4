"""Finds the files that define the kernels that a program launched."""

import mmap
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from modelblaster.engine.capture.fitting import fingerprint, misfit, parameters_of, usable_flags
from modelblaster.engine.capture.format import Definition, Kernel
from modelblaster.engine.capture.instances import as_instantiated
from modelblaster.engine.errors import InputError
from modelblaster.engine.ir import unit as ir
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.project.sources import Sources, nearest, text_of
from modelblaster.engine.syntax.headers import project_root
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import language_of
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_SEARCH_SECONDS = 5  # the likeliest files are read first
_COMPILED_FILE = re.compile(rb"tmpxft_\w+-\d+_([\w.+-]+?)\.(?:compute_\w+\.)?cudafe1\.cpp\0")  # nvcc's name for it


class Locator:
    """Searches the projects of the working folder and of the files that the command names."""

    def __init__(self, command: Sequence[str], folder: Path, spool: Path, kernels: Sequence[Kernel]) -> None:
        self._folder, self._spool, self._names = folder, spool, {each.bare_name for each in kernels}
        self._program = Path(shutil.which(command[0]) or command[0])
        self._given = [path.resolve() for word in command if "/" in word and _is_the_users(path := folder / word)]
        self._units: dict[tuple[Path, Language, tuple[str, ...]], ir.Unit | None] = {}

    def located(self, kernel: Kernel) -> Kernel:
        if all(each.call.arguments is None for each in kernel.workloads):
            return kernel
        built = self._read(self._spool / Path(kernel.source).stem, kernel) if kernel.source else None
        defined = _named(built, kernel)[:1]
        found = list(self._in_files(kernel))
        if built and defined:
            wanted = fingerprint(built, defined[0])
            same = [(unit, own) for unit, own in found if fingerprint(unit, own) == wanted]
            files = [_definition(unit, own, _macros_before(unit, built)) for unit, own in self._likeliest(same)]
            return replace(kernel, definitions=(*files, replace(_definition(built, defined[0]), file=None)))
        fitting = [(unit, own) for unit, own in found if _may_be(own, kernel)]
        return replace(kernel, definitions=tuple(_definition(*each) for each in self._likeliest(fitting)))

    def _in_files(self, kernel: Kernel) -> Iterator[tuple[ir.Unit, ir.Kernel]]:
        for path in self._mentions.get((kernel.bare_name, kernel.language), ()):
            if unit := self._read(path, kernel):
                yield from ((unit, own) for own in _named(unit, kernel))

    def _likeliest(self, found: list[tuple[ir.Unit, ir.Kernel]]) -> list[tuple[ir.Unit, ir.Kernel]]:
        paths = [unit.path for unit, _ in found if unit.path]
        if len(paths) > 1:
            paths = [each for each in paths if each.stem in self._compiled] or paths
            paths = nearest(self._folder / "program", paths)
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
        folders = [self._folder, *(each if each.is_dir() else each.parent for each in self._given)]
        roots = {project_root(each) for each in folders} - {Path("/")}
        found: dict[tuple[str, str], list[Path]] = {}
        paths = {path for root in roots for path in Sources(root).paths if path.suffix != ".py"}
        enough = time.monotonic() + _SEARCH_SECONDS
        for path in sorted(paths, key=lambda e: (not language_of(e, ""), not e.is_relative_to(self._folder), e)):
            text = text_of(path) if time.monotonic() < enough else ""
            if ("kernel" in text or "__global__" in text) and (language := language_of(path, text)):
                for name in self._names.intersection(WORD.findall(text)):
                    found.setdefault((name, language), []).append(path)
        return found

    @cached_property
    def _compiled(self) -> set[str]:
        """The stems of the CUDA files that the program was made from, unless it is stripped."""
        with (
            suppress(OSError, ValueError),
            self._program.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program,
        ):
            return {stem.decode() for stem in _COMPILED_FILE.findall(program)}
        return set()


def _is_the_users(path: Path) -> bool:
    """An existing file that is no installed tool. Any word of a command may be asked about, such as a whole script."""
    with suppress(OSError):
        is_installed = str(path.parent) in os.get_exec_path() or (path.parent.parent / "pyvenv.cfg").exists()
        return path.exists() and not is_installed
    return False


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
