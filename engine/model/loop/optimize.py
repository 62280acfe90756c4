"""From a PyTorch model to a folder with a `ModelNew` that is confirmed to be the same, and if it can be, faster."""

import asyncio
import hashlib
import secrets
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.episode.clock import Clock
from modelblaster.engine.episode.experience import scope_of
from modelblaster.engine.episode.results import Options, Progress, Status
from modelblaster.engine.llm.client import Client
from modelblaster.engine.model.client import ModelWorker
from modelblaster.engine.model.graph import Graph
from modelblaster.engine.model.loop import report
from modelblaster.engine.model.loop.advisor import Advisor
from modelblaster.engine.model.loop.assistants import Assistants, cores
from modelblaster.engine.model.loop.budget import Budget
from modelblaster.engine.model.loop.builds import RefusedError
from modelblaster.engine.model.loop.costs import Costs
from modelblaster.engine.model.loop.episodes import Episodes
from modelblaster.engine.model.loop.heats import Heats
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.lowerer import Lowerer
from modelblaster.engine.model.loop.memory import Memory
from modelblaster.engine.model.loop.outcome import outcome
from modelblaster.engine.model.loop.partitions import left_to_pytorch
from modelblaster.engine.model.loop.proposals import Proposer
from modelblaster.engine.model.loop.publishing import check_destination, publish
from modelblaster.engine.model.loop.results import Baseline, ModelResult
from modelblaster.engine.model.loop.search import Search
from modelblaster.engine.model.loop.shelf import Shelf
from modelblaster.engine.model.loop.trials import Trials
from modelblaster.engine.model.loop.vetter import Vetter
from modelblaster.engine.model.loop.workbench import Workbench
from modelblaster.engine.model.problem import NotExportableError, Problem
from modelblaster.engine.model.program import Implementation
from modelblaster.targets.device import Device, Roofline
from modelblaster.targets.discovery import choose_device, fault_in_id
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language
from modelblaster.targets.remote.hosts import split_id
from modelblaster.targets.roofline import roofline

_LEAST_TO_SCHEDULE = 8.0  # seconds of budget; less than that goes on loading PyTorch and the first check
_LEAST_TO_EXPORT = 30.0  # seconds
_SLACK = 1.0  # seconds past the budget that are not worth a warning
_ORIGINAL = "ModelNew runs the original's own code"


async def choose_model_device(wanted: str | None, configured: Mapping[Language, str] = MappingProxyType({})) -> Device:
    """The one that is named; or else CUDA's, if both the machine and PyTorch have it; or else OpenCL's."""
    if wanted and (fault := fault_in_id(wanted)):
        raise DeviceError(fault)
    if wanted and split_id(wanted)[0]:
        raise DeviceError(f"a model cannot run on the host {split_id(wanted)[0]}: run this command there instead")
    if wanted:
        return await choose_device(Language(wanted.partition(":")[0]), wanted)
    local = {language: each for language, each in configured.items() if not split_id(each)[0]}
    with suppress(DeviceError, metadata.PackageNotFoundError):
        if not metadata.version("torch").endswith("+cpu"):
            return await choose_device(Language.CUDA, local.get(Language.CUDA))
    return await choose_device(Language.OPENCL, local.get(Language.OPENCL))


def has_library(device: Device) -> bool:
    """Whether PyTorch runs on it, and so is both the baseline and a rival to each of our kernels."""
    return device.language is Language.CUDA


async def optimize_model(
    problem: Problem,
    device: Device,
    options: Options,
    out: Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_cancel: Callable[[ModelResult], None] | None = None,
    on_gain: Callable[[ModelResult], None] | None = None,
) -> ModelResult:
    """Raises `InputError` for a model that does not run, and before any work for an `out` that cannot be used.

    Without `out` the folder goes into the cache. If it is cancelled, what has been confirmed is written all the same,
    and given to `on_cancel`. `on_gain` is given each faster model as it is confirmed, in a folder that does not last.
    """
    if out:
        check_destination(out)
    run = _Run(problem, device, options, out or _cached(problem, device), on_progress)
    async with AsyncExitStack() as stack:
        try:
            await run.search(stack, on_gain)
        except asyncio.CancelledError:
            if run.is_worth_keeping():
                result = await run.conclude(interrupted=True)
                if on_cancel:
                    on_cancel(result)
            raise
        except DeviceError as error:
            return replace(run.blank, status=Status.FAILED, reason=str(error))
        return await run.conclude()


def _cached(problem: Problem, device: Device) -> Path:
    key = hashlib.sha256(f"{problem.path}\n{device.id}".encode(errors="replace")).hexdigest()
    return cache_dir() / "models" / f"{problem.name}-{key[:8]}"


class _Run:
    _bench: Workbench  # once the model has been exported, or has refused to be

    def __init__(
        self, problem: Problem, device: Device, options: Options, out: Path, show: Callable[[Progress], None] | None
    ) -> None:
        self.problem, self.device, self.options, self.out, self._show = problem, device, options, out, show
        baseline = Baseline.EAGER if has_library(device) else Baseline.PLAIN
        self.blank = ModelResult(problem.name, Status.UNCHANGED, device, baseline, precision=options.precision)
        self._clock = Clock(options.budget)
        self._memory = Memory(device)
        self._graph: Graph | None = None
        self._search: Search | None = None
        self._refusal = ""  # why no lowering of it can be offered

    async def search(self, stack: AsyncExitStack, on_gain: Callable[[ModelResult], None] | None) -> None:
        device, options = self.device, self.options
        seed = secrets.randbits(32) if options.seed is None else options.seed
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="modelblaster-", ignore_cleanup_errors=True))
        )
        worker = await stack.enter_async_context(
            ModelWorker(self.problem, device, seed=seed, precision=options.precision)
        )
        self._announce("preparing the device")
        limits = await roofline(device)  # found once, outside the budget
        self._clock = Clock(options.budget)
        self._announce("exporting the model")
        assistants = await stack.enter_async_context(Assistants())
        await assistants.warm((cores() - 1) * (options.budget >= _LEAST_TO_SCHEDULE or device.estimated))
        patience = max(options.budget, _LEAST_TO_EXPORT)  # after which the original is the result in any case
        consulting = asyncio.create_task(self._memory.consult())
        try:
            self._graph, interface = await (worker.export(patience) if has_library(device) else worker.export())
        except NotExportableError as error:
            self._bench, self._refusal = Workbench(worker, error.interface, scratch, Budget(self._clock)), str(error)
            return
        finally:
            await consulting
        note(f"exported {len(self._graph.nodes)} nodes")
        self._bench = Workbench(worker, interface, scratch, Budget(self._clock))
        self._search = await self._assemble(stack, assistants, limits)
        if on_gain:
            self._search.securer.on_gain = lambda: on_gain(self._result(self.blank))
        try:
            await self._search.run(self._graph)
        except RefusedError as error:
            self._refusal = f"no lowering of it could be verified: {error}"

    async def _assemble(self, stack: AsyncExitStack, assistants: Assistants, limits: Roofline) -> Search:
        device, options, bench = self.device, self.options, self._bench
        kernels = Kernels(
            Costs(device, limits, scope_of(device), self._memory.precedents), Shelf(device, options.precision)
        )
        lowerer = Lowerer(device.language, assistants)
        stack.push_async_callback(lowerer.close)
        heats = Heats(kernels, bench, assistants, options)
        proposer = Proposer(heats, lowerer, self._memory, options.precision, has_library=has_library(device))
        episodes = Episodes(heats, self._announce)
        advisor = None
        if options.llm:
            advisor = Advisor(await stack.enter_async_context(Client(options.llm, self._clock.deadline)), proposer)
            stack.push_async_callback(advisor.close)
        return Search(Trials(proposer, episodes, Vetter(kernels, bench, lowerer)), advisor, self._announce)

    def is_worth_keeping(self) -> bool:
        """An interrupted run must not put its baseline in the place of an earlier run's result."""
        secured = self._search and self._search.standing.secured
        return bool(secured and (secured.comparison or not (self.out / "model_new.py").exists()))

    async def conclude(self, *, interrupted: bool = False) -> ModelResult:
        warnings = []
        if (overrun := -self._clock.left) > _SLACK:
            warnings.append(f"a verified model took {overrun:.1f} s more than the budget of {self._clock.budget:g} s")
        result = self._result(replace(self.blank, interrupted=interrupted, warnings=tuple(warnings)))
        if result.folder:
            folder, trouble = publish(result.folder, self.out)
            result = replace(result, folder=folder, warnings=(*result.warnings, *filter(None, [trouble])))
        if self._search and (secured := self._search.standing.secured):
            self._search.kernels.shelve(secured.build)
        await self._memory.learn(result.decisions)
        return replace(result, warnings=(*result.warnings, *self._memory.warnings))

    def _result(self, blank: ModelResult) -> ModelResult:
        """In a folder of the search's, with its report."""
        result = replace(outcome(self._search, blank) if self._search else blank, seconds=self._clock.elapsed)
        result = result if result.folder else self._as_it_was(result)
        if result.folder:
            (result.folder / report.FILE).write_text(report.markdown(result), "utf-8", "backslashreplace")
        return result

    def _as_it_was(self, result: ModelResult) -> ModelResult:
        reason = self._refusal or result.reason
        if self.device.language is Language.RVV:  # no PyTorch there
            return replace(result, status=Status.FAILED, reason=reason)
        kind = Implementation.FALLBACK if self._refusal else Implementation.LIBRARY
        partitions = left_to_pytorch(self._graph, kind, self._refusal)
        return replace(
            result, reason=reason, partitions=partitions, checks=(_ORIGINAL,), folder=self._bench.written(None)
        )

    def _announce(self, message: str) -> None:
        note(message)
        if self._show:
            secured = self._search and self._search.standing.secured
            verified = secured.comparison.speedup if secured and secured.comparison else None
            best = self._search.securer.best_so_far() if self._search else None
            fraction = min(self._clock.elapsed / self._clock.budget, 1.0)
            self._show(Progress(self.problem.name, message, fraction, best, verified, self.device.estimated))
