"""The files that a command is given, each with its workspace's settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from modelblaster.engine.errors import InputError, no_kernels
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.project.sources import is_foreign
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import C_SUFFIXES, SourceFile, language_of, read_source
from modelblaster.engine.workload.flags import defines_of
from modelblaster.server.cli.output import complain
from modelblaster.server.settings import Settings, find_workspace, load_settings
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Input:
    source: SourceFile
    language: Language | None  # None for a file in which there can be no kernel
    workspace: Path
    settings: Settings

    @cached_property
    def flags(self) -> tuple[str, ...]:
        return file_flags(self.source.path, self.source.text, self.workspace, self.settings.build_flags)

    def read(self) -> Unit:
        if self.language is None:
            raise no_kernels(self.source.path)
        with naming(self.source.path):
            return read_unit(self.source.text, self.language, self.source.path, defines_of(self.flags), self.flags)

    def beside(self, other: "Input") -> "Input":
        """Plain C that is compared with RISC-V vector code is read as such."""
        is_plain = self.language is None and self.source.path.suffix.lower() in C_SUFFIXES
        return replace(self, language=Language.RVV) if is_plain and other.language is Language.RVV else self

    def device(self, asked: str | None) -> str | None:
        return asked or (self.language and self.settings.devices.get(self.language))


def open_input(path: Path, *, lenient: bool = False) -> Input:
    source = read_source(path)
    workspace = find_workspace(path)
    return Input(source, language_of(path, source.text), workspace, settings_for(workspace, lenient))


@cache
def settings_for(workspace: Path, lenient: bool = False) -> Settings:
    settings = load_settings(workspace, lenient=lenient)
    for warning in settings.warnings:
        complain(warning)
    return settings


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Makes sure that an error says which file it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def named(unit: Unit, name: str | None) -> list[Kernel]:
    return [each for each in unit.kernels if name in (None, *unit.names_of(each))]


def kernel_files(folder: Path) -> Iterator[Path]:
    """In order, leaving out hidden folders, installed packages and links that lead elsewhere."""
    root = folder.resolve()
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: complain(f"{error.filename}: {error.strerror}")
    ):
        folders[:] = sorted(name for name in folders if not is_foreign(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_file() and path.resolve().is_relative_to(root) and _may_hold_kernels(path):
                yield path


def _may_hold_kernels(path: Path) -> bool:
    if path.suffix.lower() not in C_SUFFIXES:
        return language_of(path, "") is not None
    try:
        return language_of(path, read_source(path).text) is not None
    except InputError:
        return False
