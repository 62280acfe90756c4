"""Runs the steps of one model, and keeps what lasts between its calls. Each kind of device has a subclass."""

import ast
import inspect
import math
import time
from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import torch

from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.weights import Edits, Tree, Weights, is_usable, usable_copy

Tensors = Sequence[torch.Tensor]
Shape = tuple[int, ...]


class UnavailableError(Exception):
    """This machine has no device like the one that the model was verified on."""


class Runner:
    """The `run` of `model_new.py`. Each kernel is an attribute of it."""

    def __init__(self, plan: Plan, weights: Weights, device: torch.device) -> None:
        self.device = device
        self._plan, self._weights = plan, weights
        self._edits = Edits(weights.detached[path] for path in {*self._cached_weights(), *weights.unusable})
        self._trees: tuple[Tree, ...] = ()  # the weights, and what the set-up made of them
        self._slots: dict[int, torch.Tensor] = {}
        self._views: dict[tuple[object, ...], torch.Tensor] = {}

    def __getitem__(self, kernel: str) -> Any:
        """For a kernel whose name is no attribute's."""
        return self._kernels[kernel]

    def empty(self, shape: Shape, dtype: torch.dtype = torch.float32, strides: Shape | None = None) -> torch.Tensor:
        if strides is None:
            return torch.empty(shape, dtype=dtype, device=self.device)
        return torch.empty_strided(shape, strides, dtype=dtype, device=self.device)

    def buffer(
        self, slot: int, shape: Shape, dtype: torch.dtype = torch.float32, strides: Shape | None = None
    ) -> torch.Tensor:
        """Like `empty`, in memory that is kept between calls, and shared by tensors that are never in use together."""
        key = slot, shape, dtype, strides
        if (view := self._views.get(key)) is None:
            with torch.inference_mode(False):
                if slot not in self._slots:
                    self._slots[slot] = self.empty((self._plan.buffers[slot],), torch.uint8)
                flat = self._slots[slot][: math.prod(shape) * dtype.itemsize].view(dtype)
                view = self._views[key] = flat.view(shape) if strides is None else flat.as_strided(shape, strides)
            self._share(view, self._slots[slot])
        return view

    def constant(self, name: str) -> list[float]:
        """From constants.json."""
        return self._plan.constants[name]

    def dense(self, results: Any, *orders: Shape | None, copy: bool = False) -> Any:
        """Each result without gaps, with its dimensions in that order from the slowest, or else row-major."""
        if isinstance(results, torch.Tensor):
            order = orders[0] if orders and orders[0] else tuple(range(results.ndim))
            flat = results.permute(order)
            flat = flat if is_usable(flat) and not copy else usable_copy(flat)
            return flat.permute([order.index(each) for each in range(len(order))])
        pairs = zip_longest(results, orders)
        return [self.dense(each, order, copy=copy) if isinstance(each, torch.Tensor) else each for each, order in pairs]

    def call(self, inputs: Tensors) -> Tensors:
        self._update()
        return self._plan.steps(self, *self._trees, *inputs)

    def forget(self) -> None:
        """The weights may have changed unnoticed."""
        self._edits.forget()

    def profile(self, inputs: Tensors) -> list[float]:
        marks: list[float] = []
        self._each_step(inputs, self._wait)
        self._each_step(inputs, lambda: marks.append(self._wait()))
        return [end - start for start, end in pairwise(marks)]

    def save(self, directory: Path, inputs: Tensors) -> None:
        raise NotImplementedError("only a model for RISC-V has a C program to save tensors for")

    def _offer(self, kernels: dict[str, Any]) -> None:
        self._kernels = kernels
        vars(self).update({name: each for name, each in kernels.items() if not hasattr(self, name)})

    def _cached_weights(self) -> set[str]:
        """Those of which something is kept."""
        return self._plan.folded

    def _update(self) -> None:
        if not self._edits.happened():
            return
        try:
            with torch.inference_mode(False), torch.no_grad():
                copies = {
                    path: usable_copy(self._weights.detached[path]).to(self.device) for path in self._weights.unusable
                }
                self._install(copies, self._fold(copies))
        except BaseException:
            self.forget()
            raise

    def _fold(self, copies: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return self._plan.setup(self, Tree(self._weights.detached | copies)) if self._plan.setup else {}

    def _install(self, copies: dict[str, torch.Tensor], folded: dict[str, torch.Tensor]) -> None:
        self._trees = (Tree(self._weights.detached | copies), *([Tree(folded)] if self._plan.setup else []))

    def _share(self, view: torch.Tensor, slot: torch.Tensor) -> None:
        """Called once for each view of a slot."""

    def _wait(self) -> float:
        """Until the device is idle. Gives the time."""
        return time.perf_counter()

    def _each_step(self, inputs: Tensors, tick: Callable[[], object]) -> None:
        """Runs the steps with `tick` between them, and without the changes to the model that follow them."""
        self._update()
        _ticking(self._plan.steps, self._plan.step_count)(tick, self, *self._trees, *inputs)


def _ticking(steps: Callable[..., object], count: int) -> Callable[..., object]:
    """The first `count` assignments in `steps` are one step each."""
    tree = ast.parse(inspect.getsource(steps))
    function, tick = tree.body[0], ast.parse("__tick__()").body[0]
    assert isinstance(function, ast.FunctionDef)
    last = max([at for at, each in enumerate(function.body) if isinstance(each, ast.Assign)][:count], default=-1)
    body = [tick]
    for statement in function.body[: last + 1]:
        body += [statement, tick] if isinstance(statement, ast.Assign) else [statement]
    function.body = body
    function.args.args.insert(0, ast.arg("__tick__"))
    names = dict(steps.__globals__)
    exec(compile(ast.fix_missing_locations(tree), "<profile>", "exec"), names)
    timed: Callable[..., object] = names[function.name]
    return timed
