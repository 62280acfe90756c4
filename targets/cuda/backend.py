"""Runs CUDA through the driver API."""

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from modelblaster.targets.cuda.devices import start_driver
from modelblaster.targets.cuda.nvrtc import Nvrtc
from modelblaster.targets.cuda.status import checked
from modelblaster.targets.device import Device
from modelblaster.targets.errors import BuildError, LaunchError, WorkerMemoryError
from modelblaster.targets.plan import Local, Program, Report, Source
from modelblaster.targets.worker.backend import Call, Struct

_ALIGNMENT = 512  # of cudaMalloc
_ATTRIBUTE = driver.CUfunction_attribute
_REPORTED = {
    "registers": _ATTRIBUTE.CU_FUNC_ATTRIBUTE_NUM_REGS,
    "local_bytes": _ATTRIBUTE.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    "private_bytes": _ATTRIBUTE.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
    "max_block": _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
}
_PAUSE = Source(
    "__global__ void pause(long long cycles) { for (long long start = clock64(); clock64() - start < cycles;); }",
    ("pause",),
)
_PAUSE_CYCLES = 150_000  # for each thing to be queued; about 0.1 ms


@dataclass(frozen=True)
class Memory:
    allocation: int
    address: int  # what a kernel is given
    size: int


@dataclass(frozen=True)
class _Function:
    handle: Any
    widths: list[int] | None  # bytes in each parameter, where the driver tells


class CudaBackend:
    def __init__(self, device: Device, sanitized: bool) -> None:
        self.device = device
        self.sanitized = sanitized
        start_driver()
        handle = checked(driver.cuDeviceGet(int(device.id.partition(":")[2])))
        checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(handle))))
        self._stream = driver.CUstream(0)
        self._events = [checked(driver.cuEventCreate(0)) for _ in range(2)]
        self._compiler = Nvrtc(device.architecture, line_info=sanitized)
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, dict[str, _Function]] = {}
        self._variables: dict[str, dict[str, tuple[int, int]]] = {}  # the address and size of each

    def compile(self, source: Source) -> Program:
        return self._compiler.compile(source)

    def load(self, key: str, program: Program) -> Mapping[str, Report]:
        if not program.binary:
            program = self.compile(program.source)
        module = self._modules[key] = checked(
            driver.cuModuleLoadData(program.binary), BuildError, "cannot load the code"
        )
        functions = self._functions[key] = {}
        reports = {}
        variables = self._variables[key] = {}
        for entry, symbol in program.symbols.items():
            if entry.startswith("&"):
                status, address, size = driver.cuModuleGetGlobal(module, symbol.encode())
                checked((status,), BuildError, f"no variable {entry[1:]}")
                variables[entry] = int(address), int(size)
                continue
            handle = checked(driver.cuModuleGetFunction(module, symbol.encode()), BuildError, f"no kernel {entry}")
            functions[entry] = _Function(handle, _widths(handle))
            asked = {name: checked(driver.cuFuncGetAttribute(which, handle)) for name, which in _REPORTED.items()}
            reports[entry] = {**program.reports.get(entry, {}), **asked}
        return reports

    def unload(self, key: str) -> None:
        if self._functions.pop(key, None) is not None:
            del self._variables[key]
            checked(driver.cuModuleUnload(self._modules.pop(key)))

    def allocate(self, size: int, guard: int, offset: int) -> Memory:
        if size > self.device.global_memory:
            raise WorkerMemoryError(f"a buffer of {size:,} bytes is more than {self.device.id} can allocate")
        origin = -(-guard // _ALIGNMENT) * _ALIGNMENT + offset
        allocation = int(checked(driver.cuMemAlloc(max(origin + size + guard, 1))))
        return Memory(allocation, allocation + origin, size)

    def free(self, memory: Memory) -> None:
        checked(driver.cuMemFree(memory.allocation))

    def image(self, memory: Memory, scalar: str, lanes: int) -> Memory:
        raise LaunchError("images are for OpenCL kernels")

    def read(self, memory: Memory, start: int, out: NDArray[np.uint8]) -> None:
        checked(driver.cuMemcpyDtoH(out.ctypes.data, memory.address + start, out.size))

    def write(self, memory: Memory, start: int, data: NDArray[np.uint8]) -> None:
        checked(driver.cuMemcpyHtoD(memory.address + start, data.ctypes.data, data.size))

    def copy(self, target: Memory, source: Memory, size: int) -> None:
        checked(driver.cuMemcpyDtoD(target.address, source.address, size))

    def run(self, calls: Sequence[Call[Memory]]) -> float:
        launches = [self._prepare(call) for call in calls]
        start, end = self._events
        held = [each for call in calls for each in self._set_variables(call)]
        if not self.sanitized:
            # The device is kept busy until all is queued, so that the events time it and not this interpreter.
            cycles = struct.pack("<q", _PAUSE_CYCLES * (len(calls) + 1))
            self._prepare(Call(self._pause, "pause", [cycles], [1], [1]))()
        checked(driver.cuEventRecord(start, self._stream))
        for launch in launches:
            launch()
        checked(driver.cuEventRecord(end, self._stream))
        for memory, address, size in held:
            checked(driver.cuMemcpyDtoD(memory.address, address, size))
        checked(driver.cuCtxSynchronize())
        return float(checked(driver.cuEventElapsedTime(start, end))) * 1e-3

    def _set_variables(self, call: Call[Memory]) -> list[tuple[Memory, int, int]]:
        """Gives the buffers that stand for a variable, each with that variable's address and size."""
        held = []
        for entry, value in call.symbols.items():
            address, size = self._variables[call.key][entry]
            given = value.size if isinstance(value, Memory) else len(_bytes_of(value))
            if given < size or (given > size and not isinstance(value, Memory)):
                raise LaunchError(f"`{entry[1:]}` has {size} bytes, not {given}")
            if isinstance(value, Memory):
                checked(driver.cuMemcpyDtoD(address, value.address, size))
                held.append((value, address, size))
            else:
                checked(driver.cuMemcpyHtoD(address, _bytes_of(value), size))
        return held

    @cached_property
    def _pause(self) -> str:
        self.load("pause", Program(_PAUSE))
        return "pause"

    def _prepare(self, call: Call[Memory]) -> Callable[[], None]:
        function = self._functions[call.key].get(call.entry)
        if function is None:
            raise LaunchError(f"{call.entry} is not among the program's entries")
        doing = f"cannot launch {call.entry} with grid {call.grid}, block {call.block}, {call.shared} shared bytes"
        if call.block is None or max(*call.grid, *call.block, call.shared) >= 2**31 or call.shared < 0:
            raise LaunchError(doing)
        values = [ctypes.create_string_buffer(raw, len(raw)) for raw in _arguments(call, function)]
        if call.shared:  # beyond 48 KB, a kernel has to ask
            most = _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(function.handle, most, call.shared), LaunchError, doing)
        shape = [*[*call.grid, 1, 1][:3], *[*call.block, 1, 1][:3]]

        def launch() -> None:
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            table = ctypes.addressof(pointers) if values else 0
            checked(
                driver.cuLaunchKernel(function.handle, *shape, call.shared, self._stream, table, 0), LaunchError, doing
            )

        return launch


def _arguments(call: Call[Memory], function: _Function) -> list[bytes]:
    """The driver trusts the caller, and would read past a value that is too short."""
    values = []
    for argument in call.arguments:
        if isinstance(argument, Local):
            raise LaunchError("CUDA has no __local arguments: size dynamic shared memory in the launch")
        values.append(_bytes_of(argument))
    widths = [len(value) for value in values]
    if function.widths is not None and widths != function.widths:
        raise LaunchError(f"{call.entry} takes arguments of {function.widths} bytes, not {widths}")
    return values


def _bytes_of(argument: Memory | bytes | Struct[Memory]) -> bytes:
    if not isinstance(argument, Struct):
        return struct.pack("<Q", argument.address) if isinstance(argument, Memory) else argument
    raw = bytearray(argument.raw)
    for offset, memory in argument.pointers.items():
        struct.pack_into("<Q", raw, offset, memory.address)
    return bytes(raw)


def _widths(function: Any) -> list[int] | None:
    widths: list[int] = []
    with suppress(RuntimeError):  # a driver older than CUDA 12.4
        while (found := driver.cuFuncGetParamInfo(function, len(widths)))[0] == driver.CUresult.CUDA_SUCCESS:
            widths.append(int(found[2]))
        return widths
    return None
