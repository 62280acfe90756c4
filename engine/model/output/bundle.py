"""Copies the runtime, with the parts of `targets` that it shares, into one flat package."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from modelblaster.targets.language import Language

_RUNTIME = "modelblaster.engine.model.output.runtime"
_BACK_ENDS = {Language.CUDA: "cuda_streams", Language.OPENCL: "opencl", Language.RVV: "rvv_runner"}
_DATA = re.compile(r'with_name\(["\'](\w+\.cu)["\']\)')
_IMPORT = re.compile(rf"^( *)from ({re.escape(_RUNTIME)}|modelblaster\.targets|\.)([\w.]*) import (\w*)", re.MULTILINE)


@cache
def runtime_files(language: Language | None) -> dict[str, str]:
    """The text of each. A model without kernels needs only the loader."""
    wanted = ["__init__", "load", *(["model", _BACK_ENDS[language]] if language else [])]
    pending = [f"{_RUNTIME}.{each}" for each in wanted]
    others = {f"{_RUNTIME}.{each}" for each in _BACK_ENDS.values()}
    files: dict[str, str] = {}
    while pending:
        module = pending.pop()
        if (name := f"{_flat(module)}.py") in files:
            continue
        path = _path(module)
        assert path, module
        text = path.read_text(encoding="utf-8")
        pending += (each for each in _imported(text) if each not in others)
        files[name] = _IMPORT.sub(_relative, text)
        files |= {each: path.with_name(each).read_text(encoding="utf-8") for each in _DATA.findall(text)}
    return files


def _imported(text: str) -> Iterator[str]:
    return (_source(each)[0] for each in _IMPORT.finditer(text))


def _source(found: re.Match[str]) -> tuple[str, bool]:
    """The module that an import needs, and whether it is imported as a whole."""
    module = (f"{_RUNTIME}." if found[2] == "." else found[2]) + found[3]
    is_whole = bool(found[4] and _path(f"{module}.{found[4]}"))
    return (f"{module}.{found[4]}" if is_whole else module), is_whole


def _relative(found: re.Match[str]) -> str:
    module, is_whole = _source(found)
    if not is_whole:
        return f"{found[1]}from .{_flat(module)} import {found[4]}"
    return f"{found[1]}from . import {_flat(module)}" + f" as {found[4]}" * (_flat(module) != found[4])


def _flat(module: str) -> str:
    return module.removeprefix(f"{_RUNTIME}.").removeprefix("modelblaster.").replace(".", "_")


def _path(module: str) -> Path | None:
    """Found without importing it, which would bring in torch."""
    _, top, *parts = module.split(".")
    spec = find_spec(f"modelblaster.{top}")
    assert spec and spec.origin
    path = Path(spec.origin).parent.joinpath(*parts).with_suffix(".py")
    return path if path.is_file() else None
