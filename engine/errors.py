"""Failures that are the user's to fix. Each message is one line that names the cause."""

from pathlib import Path

DEBUG = "MODELBLASTER_DEBUG"
BLANKS = ("VALUE", "ELEMENTS", "LIMIT", "LOW", "HIGH", "GLOBAL", "LOCAL", "GRID", "BLOCK", "BYTES")
RECORD = "record a real launch: modelblaster capture -- PROGRAM"


class InputError(Exception):
    """Unreadable input, a malformed annotation or an exceeded limit."""


class SignatureError(InputError):
    """A candidate cannot be given the original's arguments."""


class NeedsInputError(Exception):
    """A kernel cannot run until the user supplies a fact. The message names it and the line to add."""

    def __init__(self, message: str, *lines: str) -> None:
        super().__init__(message)
        self.lines = lines  # whole comment lines for above the kernel, with `BLANKS` to fill in; none if none can help

    @classmethod
    def asking(cls, fact: str, kernel: str, *annotations: str, otherwise: str = "") -> "NeedsInputError":
        lines = tuple(f"// @{each}" for each in annotations)
        return cls(f"{fact}; add above `{kernel}`: {' and '.join(lines)}{otherwise and f' (or {otherwise})'}", *lines)


def internal_error(error: Exception) -> str:
    """For one that is ours to fix instead."""
    return f"internal error: {type(error).__name__}: {error}"


def no_kernels(path: Path) -> InputError:
    advice = "; a C file is taken for RISC-V vector code if it includes <riscv_vector.h>" * (path.suffix == ".c")
    return InputError(f"{path} holds no CUDA, OpenCL or RISC-V vector kernel{advice}")
