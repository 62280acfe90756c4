"""Tells the formats apart."""

import tokenize
from dataclasses import replace
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.formats.exported import read_exported
from modelblaster.engine.model.formats.sol import DEFINITION, WORKLOADS, read_sol
from modelblaster.engine.model.problem import Problem


def read_problem(path: Path, *, evaluating: bool = False, workload: int = 0) -> Problem:
    """A KernelBench file, an exported `.pt2`, or a SOL-ExecBench problem with one of its workloads, counted from 0."""
    path = path.absolute()
    try:
        return replace(_read(path, workload), evaluating=evaluating)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except (UnicodeError, SyntaxError):
        raise InputError(f"{path} is not Python text, an exported .pt2 or a SOL-ExecBench problem") from None


def _read(path: Path, workload: int) -> Problem:
    if path.is_dir():
        if not (path / DEFINITION).exists():
            raise InputError(f"{path} is a folder without a {DEFINITION}: name the model's file")
        return read_sol(path / DEFINITION, workload)
    if path.suffix == ".json" or path.name == WORKLOADS:
        return read_sol(path.with_name(DEFINITION) if path.name == WORKLOADS else path, workload)
    if path.suffix == ".pt2":
        return read_exported(path)
    with tokenize.open(path) as file:
        return Problem(path, file.read())
