"""An estimate of the least time that a problem could take. SOL-ExecBench's examples come without one."""

import time
from collections.abc import Callable
from functools import cache

import torch
from torch.utils.flop_counter import FlopCounterMode

from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.watching import tensors_in


def seconds(model: torch.nn.Module, call: Call, device: torch.device) -> float:
    """The longer of moving each input and output once, and of its products, at the best rates that PyTorch reaches."""
    with FlopCounterMode(display=False) as counter:
        outputs = tensors_in(model(*call.args, **call.kwargs))
    moved = sum(each.nbytes for each in (*call.tensors, *outputs)) / _bandwidth(device)
    flops = counter.get_total_flops()
    dtype = max(call.tensors, key=lambda each: each.nbytes).dtype
    return max(moved, flops / _flops(device, dtype) if flops else 0)


@cache
def _bandwidth(device: torch.device) -> float:
    source = torch.ones(1 << (28 if device.type == "cuda" else 25), device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / _best(lambda: target.copy_(source), device)


@cache
def _flops(device: torch.device, dtype: torch.dtype) -> float:
    size = 8192 if device.type == "cuda" else 512
    square = torch.randn(size, size, dtype=dtype, device=device)
    return 2 * size**3 / _best(lambda: square @ square, device)


def _best(work: Callable[[], object], device: torch.device) -> float:
    taken = []
    for _ in range(6):
        started = time.perf_counter()
        work()
        getattr(torch, device.type).synchronize()
        taken.append(time.perf_counter() - started)
    return min(taken)
