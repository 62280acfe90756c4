"""Ties a plan to one instance of the model, for as long as that keeps its structure and its weights stay in place."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from modelblaster.engine.model.output.runtime import guard
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import Runner, Tensors, UnavailableError
from modelblaster.engine.model.output.runtime.structure import Structure
from modelblaster.engine.model.output.runtime.weights import Assigned, Edits, Weights, find, is_usable, usable_copy

_MEAN, _COUNTER = "running_mean", "num_batches_tracked"


class Binding:
    def __init__(self, plan: Plan, model: nn.Module, verified: dict[str, str]) -> None:
        self.is_touched = False  # someone has had the weights in hand since the last call
        self._plan, self._lock = plan, threading.Lock()
        self._type = "cuda" if plan.device["language"] == "cuda" else "cpu"
        self._runners: dict[torch.device, Any] = {}
        own = {path: find(model, path) for path in plan.weights}
        self._structure = Structure(model, (own[path] for path in plan.assigned))
        self._assigned = Assigned(model, ())
        # Batch norm's kernel changes its statistics without PyTorch counting that, but this it does count.
        means = (path for path in plan.weights if path.endswith(_MEAN) and path not in plan.updated)
        counters = (find(model, path.removesuffix(_MEAN) + _COUNTER) for path in means)
        self._batches = Edits(each for each in counters if each is not None)
        devices = (each.device for each in own.values() if isinstance(each, torch.Tensor))
        self._device = next((each for each in devices if each.type == self._type), None)
        self._weights = Weights({}, set(), set(), self._type)
        self._reason = self._structure.difference(verified) if verified else None
        self._reason = self._reason or guard.why_not_modes(model, plan.training) or self._take(model, own)
        # Weights move without a change of structure, and may move back.
        self._refused = [each for each in own.values() if self._reason and isinstance(each, torch.Tensor)]
        self._seen = list(map(_looks, self._refused))

    def is_current(self) -> bool:
        if self._refused and list(map(_looks, self._refused)) != self._seen:
            return False
        return self._structure.is_current() and not self._weights.have_moved()

    def why_not(self, inputs: Sequence[Any]) -> str | None:
        if reason := self._reason or guard.why_not_now(self._type):
            return reason
        device = self._device or self._device_of(inputs)
        if reason := guard.why_not_inputs(self._plan, inputs, device):
            return reason
        if torch.is_grad_enabled() and any(
            each.requires_grad for each in (*inputs, *self._weights.own, *self._structure.constants)
        ):
            return "gradients are wanted (call it under torch.no_grad())"
        if self._plan.updated_inputs and (reason := guard.why_not_changeable(self._plan, inputs, self._weights.own)):
            return reason
        if device not in self._runners:
            with self._lock:
                self._runners[device] = self._open(device)
        runner = self._runners[device]
        return runner if isinstance(runner, str) else None

    def call(self, inputs: Tensors) -> Tensors:
        usable = [each if is_usable(each) else usable_copy(each) for each in inputs]
        with self._lock:
            outputs = self._runner(inputs).call(usable)
            self._assigned.give()
        if self._plan.updated_inputs:
            for name, given, used in zip(self._plan.inputs, inputs, usable, strict=True):
                if name in self._plan.updated_inputs and used is not given:
                    given.copy_(used)
        return outputs

    def lend(self, inputs: Tensors, use: Callable[[Runner, Tensors], Any]) -> Any:
        with self._lock:
            return use(self._runner(inputs), list(map(usable_copy, inputs)))

    def _runner(self, inputs: Tensors) -> Runner:
        """Ready for a call."""
        runner: Runner = self._runners[self._device or self._device_of(inputs)]
        self._assigned.take()
        if self._batches.happened() or self.is_touched:
            self.is_touched = False
            runner.forget()
        return runner

    def _device_of(self, inputs: Sequence[Any]) -> torch.device:
        """For a model without weights."""
        if inputs and isinstance(inputs[0], torch.Tensor) and (own := inputs[0].device).type == self._type:
            return own
        has_gpu = self._type == "cuda" and torch.cuda.is_available()
        return torch.device("cuda", torch.cuda.current_device()) if has_gpu else torch.device(self._type)

    def _take(self, model: nn.Module, own: dict[str, Any]) -> str | None:
        device, host = self._device or torch.device(self._type), torch.device("cpu")
        for path, tensor in own.items():
            is_left_behind = path in self._plan.attributes and getattr(tensor, "device", None) == host
            if reason := guard.why_not_tensor(path, tensor, host if is_left_behind else device):
                return reason
        self._assigned = Assigned(model, self._plan.assigned)
        self._weights = Weights(own | self._assigned.copies, self._plan.aligned, self._plan.updated, self._type)
        awkward = self._plan.updated.intersection(self._weights.unusable)
        return f"`{min(awkward)}`, which the model changes, is not contiguous and aligned" if awkward else None

    def _open(self, device: torch.device) -> Any:
        """What runs the steps, or why nothing can."""
        try:
            return self._plan.back_end(self._plan, self._weights, device)
        except UnavailableError as error:
            return f"the kernels cannot run here: {error}"


def import_back_end(language: str) -> Callable[[Plan, Weights, torch.device], Any]:
    """Only that of the folder's own language has been copied."""
    try:
        if language == "cuda":
            from modelblaster.engine.model.output.runtime.cuda_streams import Streams

            return Streams
        if language == "opencl":
            from modelblaster.engine.model.output.runtime.opencl import OpenclRunner

            return OpenclRunner
        from modelblaster.engine.model.output.runtime.rvv_runner import RvvRunner

        return RvvRunner
    except ImportError as error:
        return partial(_refuse, f"{error}; pip install {'pyopencl' if language == 'opencl' else 'cuda-bindings'}")


def _refuse(reason: str, *_: object) -> None:
    raise UnavailableError(reason)


def _looks(tensor: torch.Tensor) -> object:
    return tensor.device, tensor.dtype, None if is_lazy(tensor) else tensor.shape
