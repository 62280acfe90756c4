"""Source files as text, and back to the bytes that their author would expect."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.syntax.mending import BLOCK_COMMENT, LINE_COMMENT, QUOTED
from modelblaster.engine.syntax.quoted import embedded_program
from modelblaster.targets.language import Language

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r\n|\r|\n")
_SUFFIXES = {
    **dict.fromkeys((".cu", ".cuh"), Language.CUDA),
    **dict.fromkeys((".cl", ".ocl", ".opencl", ".clh"), Language.OPENCL),
}
C_SUFFIXES = frozenset({".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl"})
_BARE_KERNEL = re.compile(r"^[ \t]*kernel\s[^;{}]{0,200}?\bvoid\s+\w+\s*\([^;{}]*?global\s", re.MULTILINE)
# Comments and strings match too, so that nothing inside them does. An editor asks at each key, so this is no tokenizer.
_TELLING = re.compile(
    rf'{LINE_COMMENT}|{BLOCK_COMMENT}|R"\w{{0,16}}\((?s:.*?)\)\w{{0,16}}"|{QUOTED}|_(?<!\w_)_\w+|r(?<!\wr)iscv_vector\b'
)


class EmptyFileError(InputError):
    pass


@dataclass(frozen=True)
class SourceFile:
    path: Path
    raw: bytes
    text: str  # every line ends in "\n"
    encoding: str
    mark: bytes  # the byte order mark, if it has one
    line_ends: tuple[str, ...]

    def encode(self, text: str) -> bytes:
        """`text` in this file's encoding. Lines that it shares with the file keep their ends."""
        lines = text.split("\n")
        kinds = Counter(self.line_ends)
        ends = [max(kinds, key=kinds.__getitem__, default="\n")] * (len(lines) - 1) + [""]
        if len(kinds) > 1:
            old_lines = self.text.split("\n")[:-1]
            for old, new, count in SequenceMatcher(None, old_lines, lines[:-1]).get_matching_blocks():
                ends[new : new + count] = self.line_ends[old : old + count]
        try:
            return self.mark + "".join(line + end for line, end in zip(lines, ends, strict=True)).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise InputError(f"{self.path} is {self.encoding}, which has no {error.object[error.start]!r}") from None


def read_source(path: Path | str) -> SourceFile:
    return decoded(Path(path), _read(Path(path)))


def decoded(path: Path, raw: bytes) -> SourceFile:
    mark = next((mark for mark in _MARKS if raw.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or _unmarked(raw)
    try:
        text = raw[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        encoding = "latin-1"  # which maps every byte, so the file round-trips whatever its code page
        text = raw[len(mark) :].decode(encoding)
    if "\0" in text:
        raise InputError(f"{path} is a binary file, not source code")
    if not text.strip():
        raise EmptyFileError(f"{path} is empty")
    return SourceFile(path, raw, _LINE_END.sub("\n", text), encoding, mark, tuple(_LINE_END.findall(text)))


def _unmarked(raw: bytes) -> str:
    """Code is mostly ASCII, so in UTF-16 every other byte is mostly zero, and the others are not."""
    even, odd = raw[::2].count(0), raw[1::2].count(0)
    if len(raw) % 2 or len(raw) < 32 or max(even, odd) < len(raw) * 0.35 or min(even, odd) > len(raw) * 0.01:
        return "utf-8"
    return "utf-16-le" if odd > even else "utf-16-be"


def _read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}")
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return raw


def language_of(path: Path | str | None, text: str) -> Language | None:
    """By the suffix; for C and C++ files by what the code uses. None if it holds no kernels."""
    suffix = Path(path or "").suffix.lower()
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix and suffix not in C_SUFFIXES:
        return None
    if "kernel" in text and "__global__" not in text and "riscv_v" not in text and embedded_program(text):
        return Language.OPENCL
    if "kernel" in text and _BARE_KERNEL.search(text) and _BARE_KERNEL.search(_TELLING.sub(" ", text)):
        return Language.OPENCL
    if not re.search("riscv_v|__global__|__kernel", text):
        from modelblaster.engine.syntax.vector_files import uses_vectors  # which reads headers by this module

        return Language.RVV if uses_vectors(text, Path(path) if path else None) else None
    words = set(_TELLING.findall(text, 0, MAX_FILE_BYTES))
    if "riscv_vector" in words or '"riscv_vector.h"' in words or any(word.startswith("__riscv_v") for word in words):
        return Language.RVV
    if "__global__" in words:
        return Language.CUDA
    return Language.OPENCL if "__kernel" in words and "__global" in words else None
