"""The source files that a command's program may have been made from."""

import mmap
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from modelblaster.engine.project.sources import Sources, text_of
from modelblaster.engine.syntax.headers import project_root
from modelblaster.engine.syntax.source import language_of
from modelblaster.targets.language import Language

_SEARCH_SECONDS = 5
_COMPILED_FILE = re.compile(rb"tmpxft_\w+-\d+_([\w.+-]+?)\.(?:compute_\w+\.)?cudafe1\.cpp\0")  # nvcc's name for it
_BUILD_FOLDER = re.compile(r"_?build.*|cmake-build.*|bin|out|debug|release", re.IGNORECASE)
_FUNCTION = re.compile(r"\b(\w+)\s*[(<]")


@dataclass(frozen=True)
class ProgramFiles:
    """Those in the projects of the working folder and of the paths that the command names."""

    command: Sequence[str]
    folder: Path

    def with_kernels(self) -> Iterator[tuple[Path, Language, str]]:
        """With their texts. The likeliest come first, and a vast folder is not read to its end."""
        given = [path.resolve() for word in self.command if "/" in word and _is_the_users(path := self.folder / word)]
        folders = [self.folder, *(each if each.is_dir() else each.parent for each in given)]
        roots = {_above_builds(project_root(each)) for each in folders} - {Path("/")}
        paths = {path for root in roots for path in Sources(root).paths if path.suffix != ".py"}
        enough = time.monotonic() + _SEARCH_SECONDS
        for path in sorted(paths, key=lambda e: (not language_of(e, ""), not e.is_relative_to(self.folder), e)):
            if time.monotonic() > enough:
                return
            text = text_of(path)
            if (language_of(path, "") or "kernel" in text or "__global__" in text) and (
                found := language_of(path, text)
            ):
                yield path, found, text

    def cuda_names(self) -> set[str]:
        """Of all that looks like a function in a CUDA file."""
        texts = (text for _, language, text in self.with_kernels() if language is Language.CUDA)
        return {name for text in texts for name in _FUNCTION.findall(text)}

    @cached_property
    def compiled(self) -> set[str]:
        """The stems of the CUDA files that the program was made from, unless it is stripped."""
        with (
            suppress(OSError, ValueError),
            Path(shutil.which(self.command[0]) or self.command[0]).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program,
        ):
            return {stem.decode() for stem in _COMPILED_FILE.findall(program)}
        return set()


def _above_builds(folder: Path) -> Path:
    """A project that nothing marks is often run from its build folder."""
    return _above_builds(folder.parent) if _BUILD_FOLDER.fullmatch(folder.name) else folder


def _is_the_users(path: Path) -> bool:
    """An existing file that is no installed tool. Any word of a command may be asked about, such as a whole script."""
    with suppress(OSError):
        is_installed = str(path.parent) in os.get_exec_path() or (path.parent.parent / "pyvenv.cfg").exists()
        return path.exists() and not is_installed
    return False
