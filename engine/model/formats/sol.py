"""A SOL-ExecBench problem: a definition with a reference function, and workloads that give its sizes."""

import ast
import operator
from collections.abc import Callable, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.problem import Problem

DEFINITION = "definition.json"
WORKLOADS = "workload.jsonl"

_Read = TypeVar("_Read", bound=BaseModel)
_OPERATIONS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: float(base) ** exponent,  # overflows at once, where an integer would grow for hours
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_DRAWS = {
    **dict.fromkeys(("float64", "float32", "float16", "bfloat16"), "torch.randn({shape}, dtype=torch.{dtype})"),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), "torch.randn({shape}).clamp(-2, 2).to(torch.{dtype})"),
    **dict.fromkeys(("int64", "int32", "int16"), "torch.randint(-1024, 1024, {shape}, dtype=torch.{dtype})"),
    "int8": "torch.randint(-128, 128, {shape}, dtype=torch.int8)",
    "bool": "torch.randint(0, 2, {shape}, dtype=torch.bool)",
}
_TEXT = """\
{reference}


# The problem's workload {number}, in KernelBench's form.

import pathlib
import torch

AXES = {axes}
{custom}

class Model(torch.nn.Module):
    def forward({parameters}):
        return globals()["run"]({arguments})


def get_inputs():
{preamble}    return [
{inputs}    ]
"""


class _Axis(BaseModel):
    type: Literal["const", "var", "expr"]
    value: int | None = None
    expression: str = ""


class _Tensor(BaseModel):
    shape: list[str | int] | None = None
    dtype: str


class _Definition(BaseModel):
    axes: dict[str, _Axis]
    inputs: dict[str, _Tensor]
    reference: str
    custom_inputs_entrypoint: str | None = None


class _Input(BaseModel):
    type: Literal["random", "scalar", "safetensors", "custom"] = "random"
    value: bool | int | float | None = None
    path: str = ""
    tensor_key: str = ""


class _Workload(BaseModel):
    axes: dict[str, int]
    inputs: dict[str, _Input] = {}


def workloads_of(definition: Path) -> list[str]:
    return [line for line in definition.with_name(WORKLOADS).read_text(encoding="utf-8").splitlines() if line.strip()]


def read_sol(path: Path, number: int) -> Problem:
    definition, lines = _parsed(_Definition, path.read_text(encoding="utf-8"), str(path)), workloads_of(path)
    if not 0 <= number < len(lines):
        raise InputError(f"{path.with_name(WORKLOADS)} has {len(lines)} workloads, counted from 0: none is {number}")
    workload = _parsed(_Workload, lines[number], f"{path.with_name(WORKLOADS)}, workload {number}")
    sources = {name: workload.inputs.get(name, _Input()) for name in definition.inputs}
    try:
        files = {each.path: _find(path, each.path) for each in sources.values() if each.type == "safetensors"}
        return Problem(path, _text(definition, workload, sources, number), attachments=tuple(files.values()))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parsed(kind: type[_Read], text: str, where: str) -> _Read:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = f"`{'.'.join(map(str, first['loc']))}`: " if first["loc"] else ""
        raise InputError(f"{where} is not in SOL-ExecBench's format: {place}{first['msg']}") from None


def _text(definition: _Definition, workload: _Workload, sources: Mapping[str, _Input], number: int) -> str:
    entry = definition.custom_inputs_entrypoint
    if odd := [name for name in (*sources, entry or "run") if not name.isidentifier() or iskeyword(name)]:
        raise ValueError(f"`{odd[0]}` is not a name that Python allows")
    kinds = {each.type for each in sources.values()}
    if "custom" in kinds and not entry:
        raise ValueError("the workload has custom inputs, but there is no `custom_inputs_entrypoint`")
    axes = _axes(definition, workload)
    scalars = {name: each.value for name, each in sources.items() if each.type == "scalar"}
    preamble = "    custom = CUSTOM_INPUTS(dict(AXES), torch.get_default_device())\n" * ("custom" in kinds)
    return _TEXT.format(
        reference=definition.reference.rstrip(),
        number=number,
        axes=axes | scalars,
        custom=f"CUSTOM_INPUTS = {entry}\n" if entry else "",
        parameters=", ".join(["self", *sources]),
        arguments=", ".join(sources),
        preamble="    from safetensors.torch import load_file\n\n" * ("safetensors" in kinds) + preamble,
        inputs="".join(
            f"        {_input(name, each, sources[name], axes)},\n" for name, each in definition.inputs.items()
        ),
    )


def _input(name: str, tensor: _Tensor, source: _Input, axes: Mapping[str, int]) -> str:
    match source.type:
        case "scalar":
            return repr(source.value)
        case "custom":
            return f"custom[{name!r}]"
        case "safetensors":
            return f"load_file(pathlib.Path(__file__).with_name({Path(source.path).name!r}))[{source.tensor_key!r}]"
    if tensor.dtype not in _DRAWS:
        raise ValueError(f"`{name}` is of the type {tensor.dtype}, which is not supported")
    shape = tuple(_size(str(each), axes) for each in tensor.shape or ())
    drawn = _DRAWS[tensor.dtype].format(shape=shape, dtype=tensor.dtype)
    return drawn if tensor.shape is not None else f"{drawn}.item()"


def _axes(definition: _Definition, workload: _Workload) -> dict[str, int]:
    found = workload.axes | {name: each.value for name, each in definition.axes.items() if each.value is not None}
    for name, each in definition.axes.items():
        if each.type == "expr":
            found[name] = _size(each.expression, found)
        elif name not in found:
            raise ValueError(f"the workload gives no value for the axis `{name}`")
    return found


def _size(expression: str, axes: Mapping[str, int]) -> int:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return axes[name]
            case ast.BinOp(left, op, right):
                return _OPERATIONS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand):
                return _OPERATIONS[type(op)](value(operand))
        raise LookupError

    try:
        if (size := value(ast.parse(expression, mode="eval").body)) == int(size) >= 0:
            return int(size)
    except (SyntaxError, LookupError, ArithmeticError, TypeError):
        pass
    raise ValueError(f"`{expression}` is not a size in terms of the axes")


def _find(definition: Path, relative: str) -> Path:
    """A workload names its data from the root of the data set, which is some folder above."""
    for folder in definition.parents:
        if (folder / relative).is_file():
            return folder / relative
    raise ValueError(f"the workload's data, {relative}, is not in this folder or any above it")
