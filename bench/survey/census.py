"""Counts the kernels of a checkout by pattern alone, with none of the reader's code, to hold the reader against.

It sees every branch of an #if, and cannot see a kernel whose name a macro writes.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = frozenset({".cu", ".cuh", ".cl", ".opencl", ".ocl", ".c", ".h", ".cc", ".cpp", ".hpp"})
_OPENCL = frozenset({".cl", ".opencl", ".ocl"})
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_RAW_FENCE = re.compile(r'^R"\(|^\)"', re.MULTILINE)  # a .cl file that its host includes as a string
_ATTRIBUTE = re.compile(r"\b(?:__launch_bounds__|__attribute__|__cluster_dims__|__maxnreg__)\s*\(")
_BRACKET = re.compile(r"[(){}]")
_NAME = r"(\w+)\s*(?:<[^(){};]*>\s*)?\("
_CUDA = re.compile(rf"\b__global__\b[^(){{}};]*?\b{_NAME}")
_CL = re.compile(rf"\b(?:__kernel|kernel)\b[^(){{}};]*?\bvoid\s+{_NAME}")
_FUNCTION = re.compile(rf"^\w[^(){{}};=]*?\b{_NAME}", re.MULTILINE)
_INTRINSIC = re.compile(r"\b__riscv_v|vsetvl", re.IGNORECASE)
_VECTOR = re.compile(r"\bv(?:b?float|u?int|bool)\d\w*_t\b")  # what takes or returns one is a helper


def source_files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if Path(name).suffix.lower() in _SUFFIXES)


def kernels_in(path: Path) -> list[str]:
    """The name of each kernel that is defined, once however many branches or overloads define it."""
    try:
        raw = path.read_bytes()
    except OSError:
        return []
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "latin-1", "replace").replace("\r", "")
    is_opencl = path.suffix.lower() in _OPENCL
    if not (is_opencl or "__global__" in text or _INTRINSIC.search(text)):
        return []
    code = _without_attributes(_DIRECTIVE.sub("", _NOT_CODE.sub(" ", _RAW_FENCE.sub("", text))))
    if is_opencl or "__global__" in code:
        found = [name for name, _, _ in _definitions(_CL if is_opencl else _CUDA, code)]
    else:
        functions = list(_definitions(_FUNCTION, code))
        called = {name for name, _, _ in functions if any(re.search(rf"\b{name}\b", body) for *_, body in functions)}
        on_buffers = [each for each in functions if re.search(r"[*\[]", each[1]) and not _VECTOR.search(each[1])]
        found = [name for name, _, body in on_buffers if _INTRINSIC.search(body) and name not in called]
    return list(dict.fromkeys(found))


def _definitions(pattern: re.Pattern[str], code: str) -> Iterator[tuple[str, str, str]]:
    """Each one's name, signature and body."""
    at = 0
    while match := pattern.search(code, at):
        at = _after_brackets(code, match.end() - 1)
        if opening := re.compile(r"\s*\{").match(code, at):
            start, at = at, _after_brackets(code, opening.end() - 1)
            yield match[1], code[match.start() : start], code[start:at]
            at = at if pattern is _FUNCTION else start  # the branches of an #if may leave braces unbalanced


def _without_attributes(code: str) -> str:
    while match := _ATTRIBUTE.search(code):
        code = code[: match.start()] + code[_after_brackets(code, match.end() - 1) :]
    return code


def _after_brackets(code: str, opening: int) -> int:
    depth = 0
    for match in _BRACKET.finditer(code, opening):
        depth += 1 if match[0] in "({" else -1
        if not depth:
            return match.end()
    return len(code)
