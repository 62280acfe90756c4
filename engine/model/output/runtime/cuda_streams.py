"""Runs the steps on CUDA. Each stream has buffers and graphs of its own, so that none has to wait for another."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch

from modelblaster.engine.model.output.runtime.cuda_graphs import Graphs, precisions
from modelblaster.engine.model.output.runtime.cuda_kernels import load_kernels
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import Runner, Tensors
from modelblaster.engine.model.output.runtime.weights import Weights

_C: Any = torch._C
_MOST_STREAMS = 8
_CYCLES_A_SECOND = 2e9


class Streams:
    def __init__(self, plan: Plan, weights: Weights, device: torch.device) -> None:
        if device not in plan.built:
            plan.built[device] = load_kernels(plan, device.index)
        self._plan, self._weights, self._device = plan, weights, device
        self._runners: dict[int, CudaRunner] = {}

    def call(self, inputs: Tensors) -> Tensors:
        return self._current().call(inputs)

    def profile(self, inputs: Tensors) -> list[float]:
        return self._current().profile(inputs)

    def save(self, *arguments: Any) -> None:
        self._current().save(*arguments)

    def forget(self) -> None:
        for each in self._runners.values():
            each.forget()

    def _current(self) -> "CudaRunner":
        stream = _C._cuda_getCurrentRawStream(self._device.index)
        if stream and torch.cuda.is_current_stream_capturing():
            # The user's graph gets the set-up too, and memory of its own: it outlives whatever is kept here.
            return CudaRunner(self._plan, self._weights, self._device, with_graphs=False)
        if stream not in self._runners:
            if len(self._runners) >= _MOST_STREAMS:
                del self._runners[next(iter(self._runners))]
            self._runners[stream] = CudaRunner(self._plan, self._weights, self._device, self._plan.cuda_graph)
        return self._runners[stream]


class CudaRunner(Runner):
    def __init__(self, plan: Plan, weights: Weights, device: torch.device, with_graphs: bool) -> None:
        super().__init__(plan, weights, device)
        self._graphs = Graphs(device, may_copy=not plan.updated_inputs) if with_graphs else None
        self._derived: list[torch.Tensor] = []
        self._offer(plan.built[device])

    def tuned_convolution(self, *arguments: Any) -> torch.Tensor:
        """`aten.convolution` as under `cudnn.benchmark`, which is left as the user has set it."""
        cudnn = torch.backends.cudnn
        repeatable = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
        return torch._convolution(*arguments, True, repeatable, cudnn.enabled, precisions()[1] == "tf32")  # type: ignore[no-any-return,call-overload]

    def call(self, inputs: Tensors) -> Tensors:
        self._update()
        return self._graphs.call(self._steps, inputs) if self._graphs else self._steps(inputs)

    def profile(self, inputs: Tensors) -> list[float]:
        stream, events = torch.cuda.current_stream(self.device), list[Any]()

        def tick() -> None:
            events.append(torch.cuda.Event(enable_timing=True))  # type: ignore[no-untyped-call]
            events[-1].record(stream)

        with torch.cuda.device(self.device):
            self._each_step(inputs, tick)
            queueing = _seconds(lambda: self._each_step(inputs, tick))
            events.clear()
            # The device is kept busy until all is queued, so that the events time it and not this interpreter.
            torch.cuda._sleep(int(min(2 * queueing + 1e-3, 0.5) * _CYCLES_A_SECOND))  # type: ignore[no-untyped-call]
            self._each_step(inputs, tick)
            stream.synchronize()
        return [start.elapsed_time(end) * 1e-3 for start, end in pairwise(events)]

    def _steps(self, inputs: Tensors) -> Tensors:
        return self._plan.steps(self, *self._trees, *inputs)

    def _install(self, copies: dict[str, torch.Tensor], folded: dict[str, torch.Tensor]) -> None:
        derived = [*copies.values(), *folded.values()]
        if self._graphs and self._derived:  # graphs hold their addresses
            torch._foreach_copy_(self._derived, derived)
        else:
            self._derived = derived
            super()._install(copies, folded)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
