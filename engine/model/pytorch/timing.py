"""Times whole calls in turn, under PyTorch's flags as the user's file leaves them."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch

from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.candidates import Candidate
from modelblaster.engine.verify import interval

_MOST_PAIRS = 400
_WORTH_PROVING = 1.05
_OVERTIME = 4  # times the seconds allowed
_MOST_PROFILES = 5
_WARM_CALLS = 3  # a CUDA graph is captured on the second
_FLUSH_BYTES = 1 << 28


def rounds(sides: Sequence[Candidate], call: Call, device: torch.device) -> Iterator[list[float]]:
    """The seconds of one call of each, over and over, in a new order each time."""
    clock = _gpu_clock(device) if device.type == "cuda" else _host_clock
    for side in sides:
        side.warm(call)
        for _ in range(_WARM_CALLS * (device.type == "cuda")):
            side(call)
    while True:
        seconds = {side: clock(side, call) for side in random.sample(sides, len(sides))}
        yield [seconds[side] for side in sides]


def pairs(sides: Sequence[Candidate], call: Call, device: torch.device, seconds: float) -> list[tuple[float, float]]:
    found: list[tuple[float, float]] = []
    started = 0.0
    for before, after in islice(rounds(sides, call, device), _MOST_PAIRS):
        found.append((before, after))
        started = started or time.monotonic() - before - after  # the warm-up does not count
        is_due = len(found) >= interval.LEAST_PAIRS and len(found) % (1 + len(found) // 16) == 0
        if is_due and _is_enough(found, (time.monotonic() - started) / max(seconds, 1e-3)):
            break
    return found


def profile(candidate: Candidate, call: Call, seconds: float) -> list[float]:
    """The median of each step, over the passes that fit."""
    passes: list[list[float]] = []
    started = time.monotonic()
    while not passes or (time.monotonic() - started) * (1 + 1 / len(passes)) < seconds:
        passes.append(candidate.model._profile(*call.args, **call.kwargs))
        if len(passes) == _MOST_PROFILES or passes[0] in passes[1:]:  # an estimate never changes
            break
    return [statistics.median_low(each) for each in zip(*passes, strict=True)]


def _is_enough(found: list[tuple[float, float]], spent: float) -> bool:
    """`spent` is a share of the time allowed."""
    comparison = interval.compare(found)
    low, high = comparison.interval
    if comparison.speedup > _WORTH_PROVING and not comparison.is_faster:  # more pairs outvote the disturbed ones
        return spent > _OVERTIME
    if len(found) < interval.SIGN_TEST_PAIRS:
        return spent > 1
    return high < 1.02 * low or spent > (0.15 if low > 1.1 or high < 1.03 else 0.3 if low > 1.03 else 1)


def _host_clock(side: Candidate, call: Call) -> float:
    started = time.perf_counter()
    side(call)
    return time.perf_counter() - started


def _gpu_clock(device: torch.device) -> Callable[[Candidate, Call], float]:
    flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]

    def clock(side: Candidate, call: Call) -> float:
        torch.cuda.synchronize()
        flush.zero_()
        start.record()
        side(call)
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end)) / 1000

    return clock
