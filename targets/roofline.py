"""A device's bandwidth, arithmetic rate and launch cost: measured on first use, then remembered."""

import hashlib
import json
import math
import os
import statistics
import time
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

from modelblaster.targets import load
from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device, DeviceKind, Roofline
from modelblaster.targets.errors import DeviceError, KernelError
from modelblaster.targets.generator import Distribution
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Argument, Launch, Program, Source
from modelblaster.targets.portable import portable_source
from modelblaster.targets.remote.transport import beside
from modelblaster.targets.rvv import probes as rvv_probes
from modelblaster.targets.scalars import value

_STREAM_BYTES = {DeviceKind.CPU: 1 << 26, DeviceKind.GPU: 1 << 29}
_OPERATIONS_A_ROUND = 2 * 48  # as in probes.cl
_ARITHMETIC_SECONDS = {DeviceKind.CPU: 0.002, DeviceKind.GPU: 0.01}  # on a CPU, short enough to fit a time slice
_PROBE_SECONDS = 0.25
_MOST_RUNS = 40
_MOST_MEASUREMENTS = 4


@dataclass(frozen=True)
class _Record:
    limits: Roofline
    measurements: int = 1
    doubtful: bool = False


_measured: dict[Path, _Record] = {}  # also for when the cache cannot be written


async def roofline(device: Device) -> Roofline:
    """Figures in doubt are measured again by the next process that finds the machine quiet. They can only improve."""
    path = _cache_file(device)
    if path not in _measured:
        record = _recall(path)
        if record is None:
            _remember(path, _Record(await beside(device, measure), doubtful=await _is_disturbed(device)))
        elif record.doubtful and record.measurements < _MOST_MEASUREMENTS and not await _is_disturbed(device):
            limits = _better(record.limits, await beside(device, measure))
            _remember(path, _Record(limits, record.measurements + 1, await _is_disturbed(device)))
        else:
            _measured[path] = record
    return _measured[path].limits


def doubt(device: Device) -> None:
    """For when a kernel seems to beat the limits. Its work is an estimate, so it does not set them itself."""
    path = _cache_file(device)
    if (record := _measured.get(path)) and not record.doubtful and not device.estimated:
        _remember(path, replace(record, doubtful=True))


async def _is_disturbed(device: Device) -> bool:
    return await beside(device, load.disturbs)


def _better(old: Roofline, new: Roofline) -> Roofline:
    return Roofline(
        max(old.bandwidth, new.bandwidth), max(old.flops, new.flops), min(old.launch_seconds, new.launch_seconds)
    )


async def measure(device: Device) -> Roofline:
    """The best of many short runs, since interference only ever slows one."""
    try:
        async with Worker(device) as worker:
            if device.language is Language.RVV:
                return await rvv_probes.limits(worker)
            program = await worker.build(_probes(device))
            async with worker.exclusive():
                flops = await _flops(worker, program)  # first, as it wakes a GPU's clocks
                return Roofline(await _bandwidth(worker, program), flops, await _launch_seconds(worker, program))
    except KernelError as error:
        raise DeviceError(f"cannot measure {device.id}: {error}") from error


async def _bandwidth(worker: Worker, program: Program) -> float:
    device = worker.device
    size = min(_STREAM_BYTES[device.kind], 1 << (device.global_memory // 16).bit_length() - 1)
    source, target = await worker.allocate(size, guard=0), await worker.allocate(size, guard=0)
    # Real pages on a CPU; on a GPU, values that its memory cannot compress.
    if device.kind is DeviceKind.GPU:
        await worker.fill(source, "f32", Distribution(), seed=0)
    else:
        await worker.copy(source, target)
    launch = _launch(device, program, "stream", (source, target), size // device.vector_bytes)
    return 2 * size / await _best_seconds(worker, launch, flush=True)


async def _flops(worker: Worker, program: Program) -> float:
    device = worker.device
    threads = device.compute_units * (1024 if device.kind is DeviceKind.CPU else 8192)
    lanes = threads * _lanes(device)
    data = await worker.allocate(4 * lanes, guard=0)
    await worker.fill(data, "f32", Distribution(), seed=0)

    def launch(rounds: int) -> Launch:
        arguments = (data, value("i32", rounds), value("f32", 0.5), value("f32", 0.25))
        return _launch(device, program, "arithmetic", arguments, threads)

    trial = max(min(await worker.time([[launch(32)]] * 3, flush=False)), 1e-6)
    rounds = max(16, round(32 * _ARITHMETIC_SECONDS[device.kind] / trial))
    return lanes * rounds * _OPERATIONS_A_ROUND / await _best_seconds(worker, launch(rounds), flush=False)


async def _best_seconds(worker: Worker, launch: Launch, *, flush: bool) -> float:
    seconds = await worker.time([[launch]] * 2, flush=flush)  # the first may compile it
    deadline = time.monotonic() + _PROBE_SECONDS
    while len(seconds) < _MOST_RUNS and time.monotonic() < deadline:
        seconds += await worker.time([[launch]] * 2, flush=flush)
    return max(min(seconds), 1e-6)


async def _launch_seconds(worker: Worker, program: Program) -> float:
    launch = _launch(worker.device, program, "idle", (await worker.allocate(4, guard=0),), 1)
    return max(statistics.median(await worker.time([[launch] * 8] * 9, flush=False)) / 8, 1e-9)


def _launch(device: Device, program: Program, entry: str, arguments: tuple[Argument, ...], threads: int) -> Launch:
    block = math.gcd(threads, 256, device.max_block)
    return Launch(
        program, entry, arguments, (threads // block if device.language is Language.CUDA else threads,), (block,)
    )


def _lanes(device: Device) -> int:
    return device.vector_bytes // 4 if device.kind is DeviceKind.CPU else 1


def _probes(device: Device) -> Source:
    if device.language is Language.RVV:
        return rvv_probes.probe_source()
    wide = f"float{device.vector_bytes // 4}"
    flags = (f"-DWIDE={wide}", f"-DLANES={wide if _lanes(device) > 1 else 'float'}")
    return portable_source("probes.cl", ("idle", "stream", "arithmetic"), flags)


def _cache_file(device: Device) -> Path:
    identity = [device.language, device.name, device.driver, device.compiler, device.compute_units, _probes(device).key]
    return cache_dir() / "rooflines" / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]}.json"


def _recall(path: Path) -> _Record | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(path.read_bytes())
        record = _Record(Roofline(**stored["limits"]), int(stored["measurements"]), bool(stored["doubtful"]))
        if all(0 < limit < math.inf for limit in astuple(record.limits)):
            return record
    return None


def _remember(path: Path, record: _Record) -> None:
    _measured[path] = record
    draft = path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps(asdict(record)))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
