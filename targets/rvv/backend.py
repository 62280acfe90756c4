"""Runs RISC-V vector functions, each program in processes of its own that share the worker's buffers."""

import itertools
import mmap
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets.device import Device
from modelblaster.targets.errors import LaunchError, WorkerMemoryError
from modelblaster.targets.plan import Local, Machine, Program, Report, Source
from modelblaster.targets.rvv.compiler import Clang
from modelblaster.targets.rvv.replay import Replay
from modelblaster.targets.rvv.runner import Pointer, Runner, emulator, layout, native_launcher, write_program
from modelblaster.targets.rvv.toolchain import llvm_labelled
from modelblaster.targets.rvv.trace import LOG_OPTIONS, Trace, read_trace
from modelblaster.targets.worker.backend import Call, Struct

_MOST_RUNNERS = 16


@dataclass(frozen=True)
class Memory:
    file: int
    data: NDArray[np.uint8]
    origin: int
    size: int


class RvvBackend:
    def __init__(self, device: Device, sanitized: bool) -> None:
        self.device, self.sanitized = device, sanitized
        self._folder = Path(tempfile.mkdtemp())
        self._files = itertools.count(1)
        self._entries: dict[str, tuple[str, ...]] = {}
        self._runners: dict[tuple[str, ...], Runner] = {}  # by command, the least recently used first
        self._launcher(Machine())  # an emulator that the sandbox hides is found out on opening

    def compile(self, source: Source) -> Program:
        return self._clang.compile(source)

    def load(self, key: str, program: Program) -> Mapping[str, Report]:
        program = program if program.binary else self.compile(program.source)
        self.unload(key)
        write_program(self._folder / key, program.binary)
        self._entries[key] = program.source.entries
        return program.reports

    def unload(self, key: str) -> None:
        for command in [each for each in self._runners if each[-1] == str(self._folder / key)]:
            self._runners.pop(command).close()
        (self._folder / key).unlink(missing_ok=True)

    def allocate(self, size: int, guard: int, offset: int) -> Memory:
        (origin, length), file = layout(size, guard, offset), next(self._files)
        try:
            if length > shutil.disk_usage(self._folder).free:
                raise MemoryError
            with (self._folder / str(file)).open("w+b") as stream:
                stream.truncate(length)
                return Memory(file, np.frombuffer(mmap.mmap(stream.fileno(), length), np.uint8), origin, size)
        except (OSError, MemoryError) as error:
            raise WorkerMemoryError(f"a buffer of {size:,} bytes is more than {self.device.id} can allocate") from error

    def free(self, memory: Memory) -> None:
        (self._folder / str(memory.file)).unlink()

    def image(self, memory: Memory, scalar: str, lanes: int) -> Memory:
        raise LaunchError(f"{self.device.id} has no images")

    def read(self, memory: Memory, start: int, out: NDArray[np.uint8]) -> None:
        out[:] = memory.data[memory.origin + start :][: out.size]

    def write(self, memory: Memory, start: int, data: NDArray[np.uint8]) -> None:
        memory.data[memory.origin + start :][: data.size] = data

    def copy(self, target: Memory, source: Memory, size: int) -> None:
        self.write(target, 0, source.data[source.origin :][:size])

    def run(self, calls: Sequence[Call[Memory]]) -> float:
        """Under the emulator the seconds tell how long to wait, and nothing of the code's speed."""
        return sum(map(self._run, calls))

    def estimate(self, call: Call[Memory]) -> tuple[int, dict[str, float]]:
        """Cycles on the device's core and the mix of instructions, from the trace of one call."""
        return self._replay.estimate(self.trace(call))

    def trace(self, call: Call[Memory]) -> Trace:
        log, sink = os.pipe()
        with os.fdopen(log, "rb") as stream:
            try:
                command = [*self._launcher(Machine()), *LOG_OPTIONS, f"/dev/fd/{sink}", str(self._folder / call.key)]
                runner = Runner(command, self._folder, keep=[sink])
            finally:
                os.close(sink)
            try:
                runner.send(*self._request(call), Machine(), timed=False)
                runner.hang_up()
                trace = read_trace(stream)
                runner.wait_until_ready()
                runner.seconds()
            finally:
                runner.close()
        return trace

    def _run(self, call: Call[Memory]) -> float:
        request, machine = self._request(call), call.machine
        command = (*self._launcher(machine), str(self._folder / call.key))
        if not (runner := self._runners.pop(command, None)):
            if len(self._runners) >= _MOST_RUNNERS:
                self._runners.pop(next(iter(self._runners))).close()
            runner = Runner(command, self._folder)
            runner.wait_until_ready()
        runner.send(*request, machine, timed=machine == Machine() and not self.device.estimated)
        seconds = runner.seconds()
        self._runners[command] = runner  # not after a fault, which ends it
        return seconds

    def _launcher(self, machine: Machine) -> list[str]:
        if machine.vlen or self.device.estimated:
            return emulator(machine.vlen or 8 * self.device.vector_bytes, machine.ones)
        return native_launcher(8 * self.device.vector_bytes)

    def _request(self, call: Call[Memory]) -> tuple[int, list[Pointer | bytes]]:
        if call.entry not in self._entries[call.key]:
            raise LaunchError(f"{call.entry} is not among the program's entries")
        arguments: list[Pointer | bytes] = []
        for each, extent in itertools.zip_longest(call.arguments, call.extents):
            if isinstance(each, Local | Struct):
                raise LaunchError(f"{self.device.id} takes no local memory, and no struct by value")
            if isinstance(each, Memory):
                arguments.append(Pointer(each.file, each.data.size, each.origin, extent or each.size))
            else:
                arguments.append(each)
        return self._entries[call.key].index(call.entry), arguments

    @cached_property
    def _clang(self) -> Clang:
        return Clang.of(self.device)

    @cached_property
    def _replay(self) -> Replay:
        return Replay(llvm_labelled(self.device.compiler), self.device.architecture)
