"""Compiles CUDA C++ to a cubin. No GPU or driver is needed."""

from collections.abc import Iterator
from typing import Any

from cuda.bindings import nvrtc

from modelblaster.targets.compiler_log import build_error, ptxas_report
from modelblaster.targets.cuda.headers import PRELUDE, headers_for, include_folders
from modelblaster.targets.errors import BuildError, DeviceError
from modelblaster.targets.plan import Program, Source

_NAME = b"modelblaster_source.cu"  # which no file of the user's has, or including that one would fail


def version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "NVRTC is missing: install the cuda extra (in the checkout: pip install '.[cuda]')"
        ) from error
    return major, minor


class Nvrtc:
    def __init__(self, architecture: str, *, line_info: bool = False) -> None:
        self._options = [f"--gpu-architecture={architecture}", "--ptxas-options=-v", f"--pre-include={PRELUDE}"]
        self._options += ["--device-as-default-execution-space", *(f"-I{folder}" for folder in include_folders())]
        self._options.append("--disable-warnings")  # mostly of our own macros, defined again
        if version() >= (12, 9):
            self._options.append("--no-cache")  # which would load the driver, and lose the report on a hit
        if line_info:
            self._options.append("--generate-line-info")

    def compile(self, source: Source) -> Program:
        headers = headers_for(source)
        texts, names = [text.encode() for text in headers.values()], [name.encode() for name in headers]
        handle = _checked(nvrtc.nvrtcCreateProgram(source.text.encode(), _NAME, len(headers), texts, names))
        try:
            for entry in source.entries:
                _checked(nvrtc.nvrtcAddNameExpression(handle, entry.encode()))
            options = [option.encode() for option in (*self._options, *_translated(source.flags))]
            (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
            log = _fetch(handle, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace")
            if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                raise _explain(log.rstrip("\0"), status.name)
            symbols = {e: _checked(nvrtc.nvrtcGetLoweredName(handle, e.encode())).decode() for e in source.entries}
            cubin = _fetch(handle, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        finally:
            nvrtc.nvrtcDestroyProgram(handle)
        reports = {entry: ptxas_report(log, symbol) for entry, symbol in symbols.items() if not entry.startswith("&")}
        return Program(source, cubin, symbols, reports)


def _translated(flags: tuple[str, ...]) -> Iterator[str]:
    """nvcc's flags as NVRTC takes them. It always optimises, and the architecture is the device's."""
    yield from (flag for flag in flags if not flag.startswith(("-I", "-O", "-std", "--std", "-arch", "--expt-")))
    yield "--std=c++20" if any(flag.endswith("std=c++20") for flag in flags) else "--std=c++17"


def _explain(log: str, status: str) -> BuildError:
    error = build_error(log, status)
    if log.lstrip().startswith("__nv_name_map"):
        return BuildError(f"there is no such kernel: {str(error).partition(': ')[2]}", log)
    return error


def _fetch(handle: Any, size_of: Any, contents_of: Any) -> bytes:
    contents = bytearray(_checked(size_of(handle)))
    _checked(contents_of(handle, contents))
    return bytes(contents)


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise BuildError(f"NVRTC failed with {result[0].name}")
    return result[-1]
