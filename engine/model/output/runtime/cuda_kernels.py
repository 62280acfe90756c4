"""Compiles the kernels with NVRTC, and launches them on torch's current stream through the driver API."""

import ctypes
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from cuda.bindings import driver

from modelblaster.engine.model.output.runtime.cache import cached
from modelblaster.engine.model.output.runtime.kernel_file import KernelFile, KernelFileError, build_all
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import UnavailableError
from modelblaster.targets.cuda.headers import headers_for
from modelblaster.targets.cuda.nvrtc import Nvrtc, version
from modelblaster.targets.errors import BuildError, DeviceError
from modelblaster.targets.plan import Source

_C: Any = torch._C
_ADDRESS = torch.Tensor.data_ptr
_SLOT = 8  # bytes for each argument. The driver takes from its start as many as the parameter has


def load_kernels(plan: Plan, index: int) -> dict[str, "Kernel"]:
    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
    if architecture != plan.device["architecture"].rstrip("af"):
        raise UnavailableError(f"this GPU is {architecture}, and they were verified on {plan.device['architecture']}")
    try:
        version()
    except DeviceError:
        raise UnavailableError("NVRTC is missing") from None
    built = build_all(plan.kernels, lambda file: compile_file(file, plan.device["architecture"]))
    _checked(driver.cuInit(0))
    context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))
    return {each.name: Kernel(each, *built[each.name], context, index) for each in plan.kernels}


def compile_file(file: KernelFile, architecture: str) -> tuple[bytes, dict[str, bytes]]:
    """The cubin, and its name for each entry."""
    source = Source(file.text, tuple(each.name for each in file.entries), file.flags, file.headers)

    def build() -> bytes:
        try:
            program = Nvrtc(architecture).compile(source)
        except BuildError as error:
            raise KernelFileError(file.path, error) from None
        return " ".join(program.symbols[each] for each in source.entries).encode() + b"\n" + program.binary

    symbols, _, cubin = cached([architecture, version(), source.key, headers_for(source)], build).partition(b"\n")
    return cubin, dict(zip(source.entries, symbols.split(), strict=True))


class Kernel:
    def __init__(self, file: KernelFile, cubin: bytes, symbols: dict[str, bytes], context: Any, index: int) -> None:
        self._file, self._context, self._index = file, context, index
        self._prepared: dict[tuple[int, ...], _Prepared] = {}
        self._lock = threading.Lock()  # the arguments lie in one place until the driver has copied them
        self._allowed = dict.fromkeys(symbols, 0)  # bytes of dynamic shared memory
        with self._in_context():
            # It is never unloaded: a graph that the user has captured may launch it at any time.
            module = _checked(driver.cuModuleLoadData(cubin))
            self._functions = {name: _checked(driver.cuModuleGetFunction(module, symbols[name])) for name in symbols}

    def __call__(self, /, *reads: torch.Tensor, out: Any, **sizes: int) -> Any:
        tensors = (*reads, *out) if type(out) is tuple else (*reads, out)
        stream = _C._cuda_getCurrentRawStream(self._index)
        with self._lock:
            if (launch := self._prepared.get(key := tuple(sizes.values()))) is None:
                launch = self._prepared[key] = self._prepare(len(tensors), sizes)
            if launch.is_empty:
                return out
            launch.pack(launch.arguments, 0, *map(_ADDRESS, tensors))
            # Another device's context may be current, or none: torch sets it only when a thread first needs it.
            if _C._cuda_getDevice() != self._index or driver.cuLaunchKernel(*launch.head, stream, launch.table, 0)[0]:
                with self._in_context():
                    _checked(driver.cuLaunchKernel(*launch.head, stream, launch.table, 0))
        return out

    def _prepare(self, buffers: int, sizes: dict[str, int]) -> "_Prepared":
        launch = self._file.launch(buffers, sizes)
        function, (shared,) = self._functions[launch.entry], launch.geometry.get("shared", (0,))
        if shared > self._allowed[launch.entry]:  # beyond 48 KB, static memory included, a kernel has to ask
            most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with self._in_context():
                _checked(driver.cuFuncSetAttribute(function, most, shared))
            self._allowed[launch.entry] = shared
        shape = [size for each in ("grid", "block") for size in (*launch.geometry[each], 1, 1)[:3]]
        values = bytes(_SLOT * buffers) + b"".join(each.ljust(_SLOT, b"\0") for each in launch.sizes)
        return _Prepared((function, *shape, shared), values, buffers, is_empty=0 in shape[:3])

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        except _DriverError as error:
            raise KernelFileError(self._file.path, f"the driver answers {error}") from None
        finally:
            driver.cuCtxPopCurrent()


class _Prepared:
    """All of a launch but its stream and the addresses of its buffers."""

    def __init__(self, head: tuple[Any, ...], values: bytes, buffers: int, is_empty: bool) -> None:
        self.head, self.is_empty = head, is_empty
        self.arguments = (ctypes.c_uint64 * (len(values) // _SLOT)).from_buffer_copy(values)
        self.pack = struct.Struct(f"<{buffers}Q").pack_into
        start = ctypes.addressof(self.arguments)
        self._pointers = (ctypes.c_void_p * len(self.arguments))(*range(start, start + len(values), _SLOT))
        self.table = ctypes.addressof(self._pointers)


class _DriverError(RuntimeError):
    pass


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise _DriverError(result[0].name)
    return result[-1]
