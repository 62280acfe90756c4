"""What each launch of a C program takes on its RISC-V core."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from modelblaster.engine.errors import InputError
from modelblaster.engine.precision import Precision
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.estimator import Estimator
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.roles import count_iterations
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import CYCLE, Device, DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Program

Run = tuple[str, str, Mapping[str, int]]  # a kernel's name and text, and the sizes that it is called with


def profile(runs: Sequence[Run], device: str) -> list[float]:
    """For the runtime, which has no event loop."""

    async def chosen() -> list[float]:
        return await seconds_of(runs, await choose_device(Language.RVV, device))

    return asyncio.run(chosen())


async def seconds_of(runs: Sequence[Run], device: Device) -> list[float]:
    """On made-up contents. An estimate is in cycles times `CYCLE`, and is made once for each text and sizes."""
    keys = [json.dumps([name, text, sorted(sizes.items())]) for name, text, sizes in runs]
    found = {}
    for key, run in dict(zip(keys, runs, strict=True)).items():
        found[key] = await (_remembered(key, run, device) if device.estimated else _measured(_subject(run), device))
    return [found[key] for key in keys]


def _subject(run: Run) -> Subject:
    name, text, sizes = run
    unit = read_unit(text, Language.RVV)
    if not (kernel := next((each for each in unit.kernels if each.name == name), None)):
        raise InputError(f"kernels/{name}.c has no complete function `{name}`")
    subject = make_subject(unit, kernel, DeviceKind.CPU)
    case = subject.cases[0]
    return replace(subject, cases=(replace(case, scalars={**case.scalars, **sizes}),))


async def _measured(subject: Subject, device: Device) -> float:
    async with Judge(subject, device, seed=0) as judge:
        return (await judge.baseline()).seconds


async def _remembered(key: str, run: Run, device: Device) -> float:
    digest = hashlib.sha256(f"{device.id} {device.compiler} {key}".encode()).hexdigest()
    path = cache_dir() / "cycles" / digest
    with suppress(OSError, ValueError):
        return int(path.read_text()) * CYCLE
    cycles = await _estimated(_subject(run), device)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(cycles))
    return cycles * CYCLE


async def _estimated(subject: Subject, device: Device) -> int:
    """A launch that is too long to trace is estimated at a smaller size, and scaled by its iterations."""
    small = affordable(subject, device)
    whole, part = (count_iterations(subject, 0, each.cases[0].scalars) for each in (subject, small))
    async with aclosing(Estimator(device, [Battery(small, 0, device, 0, Precision.STRICT).workload()])) as estimator:
        return round(await estimator.cycles(Build(small, Program(source_of(small)), small)) * whole / part)
