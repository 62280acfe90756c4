"""What each launch of a C program takes on its RISC-V core."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.output.c_program_sizes import traceable
from modelblaster.engine.precision import Precision
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.battery import Battery
from modelblaster.engine.verify.binding import Build
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.rig import rigged
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.client import TIMEOUT, Worker
from modelblaster.targets.compiler import Compiler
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
    keys = [json.dumps([device.id, device.compiler, name, text, sorted(sizes.items())]) for name, text, sizes in runs]
    distinct, found = iter(dict(zip(keys, runs, strict=True)).items()), dict[str, float]()

    async def take_turns() -> None:
        async with aclosing(_Tracer(device)) as tracer:
            for key, run in distinct:
                found[key] = await (tracer.seconds(key, run) if device.estimated else _measured(run, device))

    turns = [asyncio.create_task(take_turns()) for _ in range(Compiler(device).parallelism)]
    try:
        await asyncio.gather(*turns)
    finally:
        for each in turns:
            each.cancel()
        await asyncio.gather(*turns, return_exceptions=True)
    return [found[key] for key in keys]


def _subject(run: Run) -> Subject:
    name, text, sizes = run
    unit = read_unit(text, Language.RVV)
    if not (kernel := next((each for each in unit.kernels if each.name == name), None)):
        raise InputError(f"kernels/{name}.c has no complete function `{name}`")
    return _at(make_subject(unit, kernel, DeviceKind.CPU), sizes)


def _at(subject: Subject, sizes: Mapping[str, float]) -> Subject:
    case = subject.cases[0]
    return replace(subject, cases=(replace(case, scalars={**case.scalars, **sizes}),))


async def _measured(run: Run, device: Device) -> float:
    async with Judge(_subject(run), device, seed=0) as judge:
        return (await judge.baseline()).seconds


class _Tracer:
    """One worker for many kernels, since starting it takes as long as an estimate."""

    def __init__(self, device: Device) -> None:
        self._device, self._worker = device, Worker(device)

    async def aclose(self) -> None:
        await self._worker.close()

    async def seconds(self, key: str, run: Run) -> float:
        path = cache_dir() / "cycles" / hashlib.sha256(key.encode()).hexdigest()
        with suppress(OSError, ValueError):
            return int(path.read_text()) * CYCLE
        cycles = await self._cycles(_subject(run))
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(cycles))
        return cycles * CYCLE

    async def _cycles(self, subject: Subject) -> int:
        sizes, factor = traceable(subject, subject.cases[0].scalars)
        small = _at(subject, sizes)
        build = Build(small, Program(source_of(small)), small)
        async with rigged(self._worker, Battery(small, 0, self._device, 0, Precision.STRICT).workload()) as rig:
            await rig.fill()
            estimates = [await self._worker.estimate(each, timeout=5 * TIMEOUT) for each in rig.plan(build)]
        await self._worker.unload(build.program)
        return max(round(sum(each.cycles for each in estimates) * factor), 1)
