"""Runs in a process of its own, and optimises one problem after another as the command would."""

import asyncio
import os
from contextlib import AsyncExitStack, redirect_stderr
from functools import cache
from pathlib import Path

from bench.models.tasks import Record
from modelblaster.engine.episode.results import Options
from modelblaster.engine.errors import DEBUG
from modelblaster.engine.model.client import ModelWorker, reusing_workers
from modelblaster.engine.model.loop.optimize import optimize_model
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.program import Implementation
from modelblaster.targets.device import Device
from modelblaster.targets.roofline import roofline

_SLOWEST = 8
_TRIFLE = """
import torch
class Model(torch.nn.Conv1d):
    def __init__(self): super().__init__(2, 2, 1)
def get_inputs(): return [torch.ones(2, 2, 2)]
"""


@cache
def _runner() -> tuple[asyncio.Runner, AsyncExitStack]:
    runner, stack = asyncio.Runner(), AsyncExitStack()
    runner.run(stack.enter_async_context(reusing_workers()))
    return runner, stack


def warm(device: Device, folder: Path) -> None:
    """Loads PyTorch and measures the device, which would else come out of the first problem's budget alone."""

    async def export() -> None:
        async with ModelWorker(Problem(folder / "trifle.py", _TRIFLE), device) as worker:
            await worker.export()
        await roofline(device)

    _runner()[0].run(export())


def search(record: Record, problem: Problem, device: Device, options: Options, out: Path) -> Record:
    """Its journal goes beside `out`."""
    os.environ[DEBUG] = "1"
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.with_name(f"{out.name}.log").open("w") as journal, redirect_stderr(journal):
        result = _runner()[0].run(optimize_model(problem, device, options, out))
    record.status, record.reason, record.verified = result.status.value, result.reason, result.verified
    record.speedup, record.elapsed, record.checks = result.speedup, round(result.seconds, 1), list(result.checks)
    left = (each for each in result.partitions if each.implementation is Implementation.FALLBACK)
    record.fallbacks = sorted({f"{'+'.join(each.ops)} ({each.reason})" for each in left})
    record.collapses = list(result.collapses)
    record.kept = list(dict.fromkeys(each.change for each in result.decisions if each.kept))
    slowest = sorted(result.partitions, key=lambda each: -(each.seconds or 0))[:_SLOWEST]
    record.steps = [("+".join(each.ops), str(each.tuning or each.implementation), each.seconds) for each in slowest]
    return record
