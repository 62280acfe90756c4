"""Reads a file of kernels/: which of its kernels to launch, and how."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from modelblaster.engine.model.output.runtime.arithmetic import Reader, evaluate

_Built = TypeVar("_Built")

_NOT_CODE = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\n|[^\n])*", re.DOTALL | re.MULTILINE)
_DEFINITION = re.compile(r"\b(?:__global__|__kernel|kernel)\b[^{;]*?(\w+)\s*\(([^()]*)\)\s*\{")
_ANNOTATION = re.compile(r"^[ \t]*(?://[/!]*|/\*[*!]*|\*)[ \t]*@(\w+)(.*)$", re.MULTILINE)
_CONSTANT = re.compile(
    r"^(?:[ \t]*#[ \t]*define|(?:(?:static|const|constexpr|__constant|constant) )+(?:unsigned )?\w+)"
    r"[ \t]+(\w+)[ \t=]+([^;\n]+)",
    re.MULTILINE,
)
_VARIANT = "// A faster {} that needs its own launch"
_WIDE = re.compile(r"\b(u?long|s?size_t|ptrdiff_t|u?int64_t)\b")


class KernelFileError(RuntimeError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path.parent.name}/{path.name}: {reason}")


@dataclass(frozen=True)
class Entry:
    """One kernel of a file."""

    name: str
    parameters: Mapping[str, str]  # the declaration of each
    notes: Sequence[tuple[str, str]]  # the annotations above it

    def noted(self, tag: str) -> list[str]:
        return [text for each, text in self.notes if each == tag]


@dataclass(frozen=True)
class Launch:
    entry: str
    geometry: Mapping[str, tuple[int, ...]]  # as `@launch` names it: global and local, or grid, block and shared
    sizes: Sequence[bytes]  # the arguments that follow the buffers
    images: Sequence[tuple[int, int]]  # and those that follow these: which buffer each shows, and its lanes


class KernelFile:
    """It holds the kernel of its name, and perhaps a faster one that an episode has added beside that."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        self.text = path.read_text(encoding="utf-8")
        beside = sorted(path.parent.glob("*.*h")) if "#include" in self.text else []
        self.headers = tuple((each.name, each.read_text(encoding="utf-8")) for each in beside)
        lines = (text.partition(" //")[0] for tag, text in _ANNOTATION.findall(self.text) if tag == "build")
        self.flags = tuple(flag for line in lines for flag in shlex.split(re.sub(r"(\s-[DUI])\s+", r"\1", line)))
        defined = (flag[2:].partition("=") for flag in self.flags if flag.startswith("-D"))
        self._constants = {"true": "1", "false": "0", **dict(_CONSTANT.findall(self.text))}
        self._constants |= {name: value or "1" for name, _, value in defined}
        self.entries = self._find_entries()  # the better first

    def launch(self, buffers: int, sizes: Mapping[str, int]) -> Launch:
        try:
            for entry in self.entries:
                values = _bound(entry, buffers, sizes)
                names = partial(self._value, values)
                if all(evaluate(each, names) for each in entry.noted("require")):
                    widths = {name: 8 if _WIDE.search(entry.parameters[name]) else 4 for name in values}
                    raw = [value.to_bytes(widths[name], "little", signed=True) for name, value in values.items()]
                    return Launch(entry.name, _geometry(entry, names), raw, _images(entry))
            raise ValueError("its @require line does not hold")
        except (ValueError, ArithmeticError, RecursionError) as error:
            given = " ".join(f"{name}={value}" for name, value in sizes.items())
            raise KernelFileError(self.path, f"cannot launch{f' with {given}' if given else ''}: {error}") from None

    def _value(self, sizes: Mapping[str, int], name: str) -> int:
        if name in sizes:
            return sizes[name]
        if name not in self._constants:
            raise ValueError(f"`{name}` is neither a parameter nor a constant")
        return evaluate(self._constants[name], partial(self._value, sizes))

    def _find_entries(self) -> list[Entry]:
        code = _NOT_CODE.sub(lambda found: " " * len(found[0]), self.text)
        own, variants, start = [], [], 0
        for found in _DEFINITION.finditer(code):
            above, start = self.text[start : found.start(1)], found.end()
            declared = (re.search(r"\w+\s*(\[\w*\]\s*)?$", each) for each in found[2].split(","))
            parameters = {each[0].partition("[")[0].strip(): each.string for each in declared if each}
            entry = Entry(found[1], parameters, _ANNOTATION.findall(above))
            if entry.name == self.name:
                own.append(entry)
            elif _VARIANT.format(self.name) in above:
                variants.append(entry)
        if not own and not variants:
            raise KernelFileError(self.path, f"there is no kernel named {self.name}")
        return [*variants, *own]


def build_all(files: Sequence[KernelFile], build: Callable[[KernelFile], _Built]) -> dict[str, _Built]:
    """Side by side: the compilers let go of the interpreter."""
    with ThreadPoolExecutor(min(12, os.cpu_count() or 1)) as threads:
        return dict(zip((each.name for each in files), threads.map(build, files), strict=True))


def _bound(entry: Entry, buffers: int, sizes: Mapping[str, int]) -> dict[str, int]:
    """The value of each size parameter: by name if the names are the same, and else by position."""
    names = [name for name, declared in entry.parameters.items() if "image1d_buffer_t" not in declared]
    pointers = [name for name in names if re.search(r"[*\[]", entry.parameters[name])]
    if pointers != names[:buffers] or len(names) != buffers + len(sizes):
        raise ValueError(f"`{entry.name}` must take {buffers} buffers and then {len(sizes)} sizes")
    if set(names[buffers:]) == set(sizes):
        return {name: sizes[name] for name in names[buffers:]}
    return dict(zip(names[buffers:], sizes.values(), strict=True))


def _geometry(entry: Entry, names: Callable[[str], int]) -> dict[str, tuple[int, ...]]:
    reader, found = Reader(" ".join(entry.noted("launch")[-1:])), {}
    while reader.peek():
        key, _ = reader.take(), reader.take("=")
        found[key] = tuple(int(each(names)) for each in reader.dimensions())
        reader.accept(",")
    if "global" not in found and not {"grid", "block"} <= set(found):
        raise ValueError(f"`{entry.name}` needs an @launch line")
    return found


def _images(entry: Entry) -> list[tuple[int, int]]:
    noted = (each for line in entry.noted("image") for each in re.findall(r"(\w+)=(r|rgba)\((\w+)\)", line))
    order = list(entry.parameters)
    shown = {name: (order.index(buffer), len(channels)) for name, channels, buffer in noted}
    return [shown[name] for name in order if name in shown]
