"""Runs in a process of its own, apart from the search: shrinks, checks what was written, and times it on a GPU."""

import asyncio
import copy
import faulthandler
import gc
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from bench.models import shrinking, speed_of_light
from bench.models.second_opinion import second_opinion
from bench.models.tasks import Record
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.pytorch.candidates import Candidate, load_model_new
from modelblaster.engine.model.pytorch.session import torch_device
from modelblaster.engine.model.pytorch.subject import Subject, one_line
from modelblaster.engine.model.pytorch.timing import rounds
from modelblaster.targets import lock
from modelblaster.targets.device import Device

_SEED = 987_654
_ROUNDS, _LEAST_ROUNDS, _TIMING_SECONDS = 100, 10, 0.5

warnings.simplefilter("ignore")
faulthandler.enable()


def prepare(problem: Problem, work: int | None, row: int, folder: Path) -> tuple[Problem, int, int]:
    """The problem to run, the bytes of a GPU that it may take, and its number of operations."""
    if work and problem.path.suffix == ".py":
        path = folder / problem.path.name
        if not path.exists():
            path.write_text(shrinking.shrink(problem.text, work, row))
        return replace(problem, path=path, text=path.read_text()), 0, 0
    try:
        run = shrinking.measure(problem.text)
    except Exception:  # the search will say why
        return problem, 0, 0
    # Eager's and our results, and one or two tensors in float64; and the weights of several models.
    return problem, 3 * run.input_bytes + 4 * run.largest_bytes + 9 * run.weight_bytes, run.operations


class Rivals:
    """Eager and torch.compile, on one problem."""

    def __init__(self, problem: Problem, device: Device) -> None:
        sys.path.insert(0, str(problem.path.parent))
        self.subject, self._device = Subject(problem, torch_device(device), _SEED), device
        self._compiled: torch.nn.Module | None = None
        self._is_armed = False

    def compile(self) -> None:
        """Beside the search. The kernels first run, and so tune themselves, only when the device is quiet."""
        from torch._inductor.compile_fx import compile_fx

        def backend(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Callable[..., object]:
            plain, compiled = copy_of(graph), compile_fx(graph, inputs)
            return lambda *args: (compiled if self._is_armed else plain)(*args)

        torch.compiler.reset()
        call, compiled = self.subject.inputs(_SEED), torch.compile(self._original(), backend=backend)
        compiled(*call.args, **call.kwargs)
        self._compiled = compiled

    def time(self, folder: Path) -> dict[str, float]:
        subject, models = self.subject, {"eager": self._original(), "compile": self._compiled}
        models["ours"] = subject.build(load_model_new(folder))
        sides = {name: Candidate(each) for name, each in models.items() if each is not None}
        call = subject.inputs(_SEED)
        sides["ours"].warm(call)

        async def alone() -> dict[str, float]:
            async with lock.exclusive(self._device):
                self._is_armed, taken, ends = True, [], None
                for each in islice(rounds(list(sides.values()), call, subject.device), _ROUNDS):
                    taken.append(each)
                    if len(taken) >= _LEAST_ROUNDS and time.monotonic() > ends:
                        break
                    ends = ends or time.monotonic() + _TIMING_SECONDS
                # The lower quartile, as other problems compile and warm up without the lock.
                quartiles = (statistics.quantiles(each)[0] for each in zip(*taken, strict=True))
                seconds = dict(zip(sides, quartiles, strict=True))
                if subject.problem.path.suffix == ".json":
                    seconds["light"] = speed_of_light.seconds(subject.model, call, subject.device)
                return seconds

        return asyncio.run(alone())

    def _original(self) -> torch.nn.Module:
        return self.subject.build(self.subject.module.Model)


def copy_of(graph: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Inductor edits the graph that it is given."""
    return torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))


_current: list[Rivals] = []


def begin(problem: Problem, device: Device, is_timed: bool) -> str:
    """Why torch.compile failed, if it did."""
    _current.clear()
    with _tidily():
        _current.append(Rivals(problem, device))
        try:
            if is_timed:
                _current[0].compile()
        except Exception as error:
            return f"torch.compile: {one_line(error)}"
    return ""


def finish(record: Record, folder: Path, is_timed: bool) -> Record:
    with _tidily():
        rivals = _current.pop()
        record.wrong, record.errors = second_opinion(rivals.subject, folder)
        gc.collect()
        record.seconds = rivals.time(folder) if is_timed else {}
        del rivals
        torch.compiler.reset()
    return record


@contextmanager
def _tidily() -> Iterator[None]:
    try:
        with torch.no_grad():
            yield
    finally:
        if torch.cuda.is_initialized():
            gc.collect()
            torch.cuda.empty_cache()
