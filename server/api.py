"""The public Python API, which is this one function.

from modelblaster.server.api import optimize

faster, report = optimize(model.eval(), [x], budget=60)
"""

import asyncio
import json
import os
import tempfile
import weakref
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from modelblaster.engine.episode.results import Options, Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.model.loop.optimize import choose_model_device, optimize_model
from modelblaster.engine.model.loop.results import DEFAULT_BUDGET, ModelResult
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.precision import Precision
from modelblaster.server.cli.inputs import settings_for
from modelblaster.server.cli.model_report import model_json
from modelblaster.server.settings import find_workspace
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language

if TYPE_CHECKING:
    from torch import Tensor, nn

__all__ = ["DeviceError", "InputError", "Optimized", "optimize"]


class Optimized(NamedTuple):
    model: "nn.Module"  # shares its weights with the one that was given, and is that one if nothing was gained
    report: dict[str, Any]  # what `modelblaster model --json` prints


def optimize(
    model: "nn.Module",
    args: "Sequence[Any] | Tensor",
    kwargs: Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    budget: float = DEFAULT_BUDGET,
    max_evals: int | None = None,
    seed: int | None = None,
    precision: str = "strict",
    out: str | os.PathLike[str] | None = None,
    use_llm: bool = True,
) -> Optimized:
    """A faster module for calls like `model(*args, **kwargs)`, in the mode that the model is in, without gradients.

    Any other call runs the model's own `forward`. The options are those of `modelblaster model`, but the device
    goes by where the tensors are: that GPU, or OpenCL for tensors on the host. Raises `InputError` or `DeviceError`.
    """
    from modelblaster.engine.model.pytorch import handing  # imports torch, as the caller has

    if precision not in list(Precision) or not budget > 0:
        raise InputError('`precision` is "strict" or "relaxed", and `budget` a positive number of seconds')
    settings = settings_for(find_workspace(Path.cwd()))
    options = Options(budget, max_evals, seed, Precision(precision), llm=settings.llm if use_llm else None)
    scratch = tempfile.TemporaryDirectory(prefix="modelblaster-")
    try:
        problem, gpu = handing.hand_over(model, args, kwargs or {}, Path(scratch.name))
        if device and (device if device.startswith("cuda") else None) != gpu:
            raise InputError(f"the tensors are on {gpu or 'the host'}, where {device} cannot take them")
        wanted = device or gpu or settings.devices.get(Language.OPENCL)
        result = _finish(_optimize(problem, wanted, options, Path(out) if out else Path(scratch.name, "out")))
        faster = handing.take_back(model, result.folder) if result.folder and _has_kernels(result) else model
    except BaseException:
        scratch.cleanup()
        raise
    for copy in Path(scratch.name).rglob("*.pt"):
        copy.unlink()
    if faster is model:
        scratch.cleanup()
    else:  # its kernels are read from there
        weakref.finalize(type(faster), scratch.cleanup)
    report = model_json(result if out else replace(result, folder=None))
    return Optimized(faster, json.loads(json.dumps({"schema": 1, **report})))


def _has_kernels(result: ModelResult) -> bool:
    """Where PyTorch has no back end, running there at all is a gain."""
    return result.status is Status.IMPROVED or bool(result.folder and (result.folder / "verified.json").exists())


async def _optimize(problem: Problem, wanted: str | None, options: Options, out: Path) -> ModelResult:
    device = await (choose_model_device(wanted) if wanted else choose_device(Language.OPENCL))
    try:
        return await optimize_model(problem, device, options, out)
    except InputError as error:
        raise InputError(str(error).replace(str(problem.path), problem.name)) from None


def _finish(work: Coroutine[Any, Any, ModelResult]) -> ModelResult:
    """In a thread, since a notebook already runs an event loop in this one. An interrupt cancels it."""
    started: Future[asyncio.Task[Any]] = Future()

    async def main() -> ModelResult:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(asyncio.run, main())
        try:
            return done.result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # it has just ended
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise
