"""Replays a model's steps as a CUDA graph, for one stream."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch

from modelblaster.engine.model.output.runtime.runner import Tensors

Steps = Callable[[Tensors], Tensors]

_C: Any = torch._C
_MOST_COPIED = 8 << 20  # bytes of input, which take about as long to copy as one launch does
_MOST_GRAPHS = 8
_MOST_SIGHTINGS = 64


def precisions() -> tuple[str, ...]:
    """Of float32 products, convolutions and recurrent layers. A graph keeps those that it was captured with."""
    if ask := getattr(_C, "_get_fp32_precision_getter", None):
        return ask("cuda", "matmul"), ask("cuda", "conv"), ask("cuda", "rnn")
    allowed = torch.backends.cuda.matmul.allow_tf32, *[torch.backends.cudnn.allow_tf32] * 2
    return tuple("tf32" if each else "ieee" for each in allowed)


@dataclass(frozen=True)
class _Graph:
    graph: Any
    copies: list[torch.Tensor]  # of the inputs, unless it reads them where they are
    outputs: Tensors


class Graphs:
    """Small inputs are copied to where the graph expects them. Large ones get a graph for an address that recurs.

    A first call runs as usual. That loads the kernels and lets the libraries choose theirs, and unlike a warm-up it
    leaves running statistics and random numbers as one call should.
    """

    def __init__(self, device: torch.device, may_copy: bool) -> None:
        self._device, self._may_copy = device, may_copy
        self._is_copying: bool | None = None
        self._graphs: dict[object, _Graph] = {}
        self._sightings: set[object] = set()
        self._has_failed = False

    def call(self, steps: Steps, inputs: Tensors) -> Tensors:
        if self._is_copying is None:
            self._is_copying = self._may_copy and sum(each.nbytes for each in inputs) <= _MOST_COPIED
        addresses = () if self._is_copying else tuple(each.data_ptr() for each in inputs)
        key = addresses, precisions(), _C._get_deterministic_algorithms(), _C._get_cudnn_deterministic()
        if (found := self._graphs.get(key) or self._capture(key, steps, inputs)) is None:
            return steps(inputs)
        if len(found.copies) == 1:
            found.copies[0].copy_(inputs[0])
        elif found.copies:
            torch._foreach_copy_(found.copies, list(inputs))
        found.graph.replay()
        return [each.clone() for each in found.outputs]

    def _capture(self, key: object, steps: Steps, inputs: Tensors) -> _Graph | None:
        sighting = key, threading.get_ident()  # the libraries set themselves up for each thread
        if self._has_failed or len(self._graphs) >= _MOST_GRAPHS:
            return None
        if sighting not in self._sightings:
            if len(self._sightings) >= _MOST_SIGHTINGS:
                self._sightings.clear()
            self._sightings.add(sighting)
            return None
        try:
            with torch.inference_mode(False), torch.no_grad(), torch.cuda.device(self._device):
                self._graphs[key] = self._record(steps, inputs)
        except RuntimeError as error:
            self._has_failed = True
            reason = str(error).partition("\n")[0]
            logging.getLogger("modelblaster").warning("ModelNew goes on without a CUDA graph: %s", reason)
        return self._graphs.get(key)

    def _record(self, steps: Steps, inputs: Tensors) -> _Graph:
        copies = [torch.empty_like(each) for each in inputs] if self._is_copying else []
        graph: Any = torch.cuda.CUDAGraph()
        # They never run at once, and their outputs are copied out straight away, so one pool serves them all.
        pool = next((each.graph.pool() for each in self._graphs.values()), None)
        own, side = torch.cuda.current_stream(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(own)
        try:
            with torch.cuda.stream(side), _uncollected():
                graph.capture_begin(pool=pool, capture_error_mode="thread_local")
                try:
                    outputs = steps(copies or inputs)
                except BaseException:
                    with suppress(RuntimeError):
                        graph.capture_end()
                    raise
                graph.capture_end()
        finally:
            own.wait_stream(side)
        return _Graph(graph, copies, outputs)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Collecting another model's graph would spoil the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
