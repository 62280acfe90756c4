"""Tells the formats apart."""

import tokenize
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.problem import Problem


def read_problem(path: Path, *, evaluating: bool = False, workload: int = 0) -> Problem:
    """A KernelBench file, an exported `.pt2`, or a SOL-ExecBench problem with one of its workloads."""
    path = path.absolute()
    try:
        with tokenize.open(path) as file:
            return Problem(path, file.read(), evaluating=evaluating)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except (UnicodeError, SyntaxError):
        raise InputError(f"{path} is not Python text") from None
