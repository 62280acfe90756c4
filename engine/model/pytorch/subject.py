"""The user's model, loaded: how to build it, its inputs, and the tensors that it holds."""

import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import torch
from torch import nn

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.pytorch.calling import Call

State: TypeAlias = dict[str, torch.Tensor]
_Made = TypeVar("_Made")

MODULE = "modelblaster_subject"


class Subject:
    def __init__(self, problem: Problem, device: torch.device, seed: int = 0) -> None:
        self.problem, self.device, self.seed = problem, device, seed
        self.has_libraries = device.type == "cuda"  # that a generated kernel has to beat
        self.module = sys.modules[MODULE] = ModuleType(MODULE)
        self._file = self.module.__file__ = str(problem.path)
        linecache.cache[self._file] = (len(problem.text), None, problem.text.splitlines(keepends=True), self._file)
        with self.blamed():
            exec(compile(problem.text, self._file, "exec", dont_inherit=True), vars(self.module))
        if missing := [name for name in ("Model", "get_inputs") if not callable(getattr(self.module, name, None))]:
            raise InputError(
                f"{problem.path} does not define `{missing[0]}`: it needs a class `Model`, a function `get_inputs` "
                "and, if the constructor takes arguments, `get_init_inputs`"
            )
        with self.blamed():
            self.model = self.build(self.module.Model)

    def constructor_arguments(self) -> list[Any]:
        torch.manual_seed(self.seed)
        return self._listed("get_init_inputs") if hasattr(self.module, "get_init_inputs") else []

    def build(self, kind: Callable[..., nn.Module]) -> nn.Module:
        """Under the same seed every time, so that what is outside the `state_dict` is the same too."""
        model = self._on_device(lambda: kind(*self.constructor_arguments()))
        if not isinstance(model, nn.Module):
            raise InputError(f"{self.problem.path}: `Model` is not a torch.nn.Module")
        model.to(self.device)
        if self.problem.evaluating:
            model.eval()
        if any(map(nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):  # the first call sizes them
            call = self.inputs(self.seed)
            with torch.no_grad():
                model(*call.args, **call.kwargs)
        return model

    def inputs(self, seed: int) -> Call:
        def make() -> Call:
            torch.manual_seed(seed)
            return Call(tuple(self._listed("get_inputs")), dict(getattr(self.module, "get_keyword_inputs", dict)()))

        with self.blamed():
            return self._on_device(make).map(lambda tensor: tensor.detach().to(self.device))

    def local_files(self) -> tuple[str, ...]:
        folder = self.problem.path.parent
        return tuple(sorted(str(file.relative_to(folder)) for file in modules_under(folder).values()))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """What goes wrong meanwhile is the file's fault."""
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.place(error)}: {one_line(error)}") from error

    def place(self, error: BaseException) -> str:
        """The last line of the user's file that the error went through."""
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == self._file
        ]
        if isinstance(error, SyntaxError) and error.filename == self._file and error.lineno:
            lines.append(error.lineno)
        return f"{self._file}:{lines[-1]}" if lines and self.problem.path.suffix == ".py" else self._file

    def _listed(self, function: str) -> list[Any]:
        found = getattr(self.module, function)()
        if not isinstance(found, list | tuple):
            raise InputError(f"{self.problem.path}: `{function}` must return a list, not {type(found).__name__}")
        return list(found)

    def _on_device(self, make: Callable[[], _Made]) -> _Made:
        """Gigabytes of random numbers take the host seconds, but some code works only there."""
        if self.device.type != "cpu":
            try:
                with self.device:
                    return make()
            except (RuntimeError, TypeError):
                pass
        return make()


def one_line(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {message[:300]}".removesuffix(": ")


def modules_under(folder: Path) -> dict[str, Path]:
    """The loaded modules that were found by way of this folder, and not in an environment inside it."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name != MODULE and isinstance(file, str) and file.startswith(f"{folder}/"):
            top = Path(file).relative_to(folder).parts[0]
            if top.partition(".")[0] == name.partition(".")[0]:
                found[name] = Path(file)
    return found


def attributes_of(model: nn.Module) -> State:
    """The tensors that are neither parameters nor buffers."""
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor)
    }


def state_of(model: nn.Module) -> State:
    return dict(model.named_parameters()) | dict(model.named_buffers()) | attributes_of(model)


@contextmanager
def unchanged(model: nn.Module) -> Iterator[None]:
    """Takes back whatever is assigned meanwhile to the attributes and buffers of its modules."""
    tables = [table for each in model.modules() for table in (vars(each), each._buffers)]
    saved = [dict(each) for each in tables]
    try:
        yield
    finally:
        for table, content in zip(tables, saved, strict=True):
            table.clear()
            table.update(content)


def run(model: nn.Module, state: State, call: Call, seed: int) -> tuple[Any, State]:
    """The result with these tensors in place of the model's own, and what they are afterwards.

    Only parameters and inputs can be changed by it.
    """
    given = {name: each if isinstance(each, nn.Parameter) else each.clone() for name, each in state.items()}
    torch.manual_seed(seed)
    with unchanged(model):
        return torch.func.functional_call(model, given, call.args, call.kwargs), given
