"""Compiles and runs OpenCL C."""

import tempfile
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from modelblaster.targets.compiler_log import build_error, largest_nvidia_block, ptxas_report
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import BuildError, DeviceError, LaunchError, WorkerCrashError, WorkerMemoryError
from modelblaster.targets.headers import write_headers
from modelblaster.targets.opencl.devices import find_handles
from modelblaster.targets.opencl.extensions import lacking
from modelblaster.targets.opencl.images import image_over
from modelblaster.targets.opencl.memory import Memory, on_device, on_host
from modelblaster.targets.opencl.pinning import pinning
from modelblaster.targets.plan import Local, Program, Report, Source
from modelblaster.targets.worker.backend import Call, Struct

_NO_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)


class OpenclBackend:
    def __init__(self, device: Device, sanitized: bool) -> None:
        warnings.simplefilter("ignore", cl.CompilerWarning)
        self.device = device
        self.sanitized = sanitized
        with pinning() if device.vendor == "pocl" and device.kind is DeviceKind.CPU else nullcontext():
            self._handle = _find(device, sanitized)
        self._context = cl.Context([self._handle])
        self._queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._kernels: dict[str, dict[str, cl.Kernel]] = {}
        self._reports: dict[str, dict[str, Report]] = {}

    def compile(self, source: Source) -> Program:
        built = self._build(Program(source))
        reports = {entry: self._report(built, _kernel(built, entry)) for entry in source.entries}
        return Program(source, bytes(built.get_info(cl.program_info.BINARIES)[0]), {}, reports)  # type: ignore[index]

    def load(self, key: str, program: Program) -> Mapping[str, Report]:
        built = self._build(program)
        self._kernels[key] = {entry: _kernel(built, entry) for entry in program.source.entries}
        self._reports[key] = {entry: self._report(built, kernel) for entry, kernel in self._kernels[key].items()}
        return self._reports[key]

    def unload(self, key: str) -> None:
        self._kernels.pop(key, None)

    def allocate(self, size: int, guard: int, offset: int) -> Memory:
        if size + 2 * guard > self._handle.max_mem_alloc_size:
            raise WorkerMemoryError(f"a buffer of {size:,} bytes is more than {self.device.id} can allocate")
        with _faults():
            if self.device.vendor == "pocl" and self.device.kind is DeviceKind.CPU and not self.sanitized:
                return on_host(self._context, size, guard, offset)
            return on_device(self._context, size, guard)

    def free(self, memory: Memory) -> None:
        """pyopencl releases a buffer with its last reference."""

    def image(self, memory: Memory, scalar: str, lanes: int) -> Memory:
        assert isinstance(memory.view, cl.Buffer)
        try:
            return replace(memory, view=image_over(memory.view, scalar, lanes))
        except (cl.Error, KeyError) as error:
            raise LaunchError(f"{self.device.id} cannot make an image of {lanes} {scalar} a texel: {error}") from error

    def read(self, memory: Memory, start: int, out: NDArray[np.uint8]) -> None:
        with _faults():
            cl.enqueue_copy(self._queue, out, memory.whole, src_offset=memory.origin + start)

    def write(self, memory: Memory, start: int, data: NDArray[np.uint8]) -> None:
        with _faults():
            cl.enqueue_copy(self._queue, memory.whole, data, dst_offset=memory.origin + start)

    def copy(self, target: Memory, source: Memory, size: int) -> None:
        with _faults():
            cl.enqueue_copy(
                self._queue,
                target.whole,
                source.whole,
                byte_count=size,
                src_offset=source.origin,
                dst_offset=target.origin,
            ).wait()

    def run(self, calls: Sequence[Call[Memory]]) -> float:
        try:
            events = [self._enqueue(call) for call in calls if 0 not in call.grid]
        finally:
            with _faults():
                self._queue.finish()
        if not events:
            return 0.0
        with _faults():
            cl.wait_for_events(events)
            return (events[-1].profile.end - events[0].profile.start) * 1e-9

    def _enqueue(self, call: Call[Memory]) -> cl.Event:
        kernel = self._kernels[call.key].get(call.entry)
        if kernel is None:
            raise LaunchError(f"{call.entry} is not among the program's entries")
        if kernel.num_args != len(call.arguments):
            raise LaunchError(f"{call.entry} takes {kernel.num_args} arguments, not {len(call.arguments)}")
        # Some runtimes abort instead of refusing.
        local = sum(argument.size for argument in call.arguments if isinstance(argument, Local))
        local += int(self._reports[call.key][call.entry]["local_bytes"])
        if local > self._handle.local_mem_size:
            raise LaunchError(f"{call.entry} needs {local} bytes of local memory, of {self._handle.local_mem_size}")
        try:
            for index, argument in enumerate(call.arguments):
                if isinstance(argument, Local):
                    kernel.set_arg(index, cl.LocalMemory(max(argument.size, 1)))  # type: ignore[arg-type]
                elif isinstance(argument, Struct):
                    raise LaunchError("an OpenCL kernel takes no pointer inside a struct")
                else:
                    kernel.set_arg(index, argument.view if isinstance(argument, Memory) else argument)
            block = None if call.block is None else tuple(call.block)
            return cl.enqueue_nd_range_kernel(self._queue, kernel, tuple(call.grid), block, tuple(call.offset) or None)
        except cl.Error as error:
            if error.code in _NO_MEMORY:
                raise WorkerMemoryError(f"the device is out of memory ({error})") from error
            raise LaunchError(
                f"cannot launch {call.entry} with global {call.grid}, local {call.block}: {error}"
            ) from error

    def _build(self, program: Program) -> cl.Program:
        source = program.source
        nvidia = "cl_nv_compiler_options" in self._handle.extensions
        if program.binary:
            built = cl.Program(self._context, [self._handle], [program.binary])
        else:
            # NVIDIA's driver gives no report for code that it finds in its cache.
            novelty = f"\n\n__kernel void unique_{uuid.uuid4().hex}() {{}}\n" if nvidia else ""
            built = cl.Program(self._context, source.text + novelty)
        options = [flag for flag in source.flags if not flag.startswith("-I")]
        if nvidia:
            options.append("-cl-nv-verbose")
        with _header_options(source) as includes:
            try:
                built.build(options + includes)
            except cl.Error as error:
                summary, _, log = str(error).partition("\n")
                failure = build_error(log, summary)
                if extension := lacking(source.text, str(failure), self._handle.extensions.split()):
                    failure = BuildError(f"{failure} ({self.device.id} lacks {extension})", log)
                raise failure from error
        return built

    def _report(self, built: cl.Program, kernel: cl.Kernel) -> Report:
        info = cl.kernel_work_group_info
        report: dict[str, float] = {"local_bytes": kernel.get_work_group_info(info.LOCAL_MEM_SIZE, self._handle)}
        if self.device.kind is DeviceKind.GPU:
            report["private_bytes"] = kernel.get_work_group_info(info.PRIVATE_MEM_SIZE, self._handle)
        log = built.get_build_info(self._handle, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
        report |= ptxas_report(log, kernel.function_name)
        if "cl_nv_device_attribute_query" not in self._handle.extensions:
            report["max_block"] = kernel.get_work_group_info(info.WORK_GROUP_SIZE, self._handle)
        elif "registers" in report:  # NVIDIA's driver answers 256 for every kernel, and launches larger groups
            report["max_block"] = largest_nvidia_block(int(report["registers"]), self.device.max_block)
        return report


def _find(device: Device, sanitized: bool) -> cl.Device:
    """By id, or by name if another driver's absence has shifted the ids. Under oclgrind, its simulated device."""
    handles = find_handles()
    name = "Oclgrind Simulator" if sanitized else device.name
    matches = [each for each in handles if each.name == name and (sanitized or each.compiler == device.compiler)]
    if not matches:
        raise DeviceError(f"{name} is not among the OpenCL devices")
    return handles[max(matches, key=lambda each: (each.id == device.id, each.id[-2:] == device.id[-2:]))]


def _kernel(built: cl.Program, entry: str) -> cl.Kernel:
    try:
        return cl.Kernel(built, entry)
    except cl.Error as error:
        raise BuildError(f"there is no kernel named {entry}") from error


@contextmanager
def _header_options(source: Source) -> Iterator[list[str]]:
    if not source.headers:
        yield []
        return
    with tempfile.TemporaryDirectory() as root:
        yield ["-I", str(write_headers(source, Path(root)))]


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        if error.code in _NO_MEMORY:
            raise WorkerMemoryError(f"the device is out of memory ({error})") from error
        raise WorkerCrashError(f"the device faulted, probably on an illegal access ({error})") from error
