"""Each language's back end, imported only when it is asked for."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language

if TYPE_CHECKING:
    from typing import Any

    from modelblaster.targets.worker.backend import Backend, Compile


def devices(language: Language) -> list[Device]:
    with _importing(language, runs=True):
        if language is Language.CUDA:
            from modelblaster.targets.cuda.devices import find_devices

            return find_devices()
        if language is Language.RVV:
            from modelblaster.targets.rvv.devices import find_devices as find_rvv_devices

            return find_rvv_devices()
        from modelblaster.targets.opencl.devices import find_devices as find_opencl_devices

        return find_opencl_devices()


def backend(device: Device, sanitized: bool) -> "Backend[Any]":
    with _importing(device.language):
        if device.language is Language.CUDA:
            from modelblaster.targets.cuda.backend import CudaBackend

            return CudaBackend(device, sanitized)
        if device.language is Language.RVV:
            from modelblaster.targets.rvv.backend import RvvBackend

            return RvvBackend(device, sanitized)
        from modelblaster.targets.opencl.backend import OpenclBackend

        return OpenclBackend(device, sanitized)


def compiler(device: Device) -> "Compile":
    if device.language is Language.RVV:
        from modelblaster.targets.rvv.compiler import Clang

        return Clang.of(device).compile
    if device.language is not Language.CUDA:
        return backend(device, sanitized=False).compile
    with _importing(device.language):
        from modelblaster.targets.cuda.nvrtc import Nvrtc

        return Nvrtc(device.architecture).compile


@contextmanager
def _importing(language: Language, *, runs: bool = False) -> Iterator[None]:
    if language is Language.OPENCL:
        from modelblaster.targets.opencl.runtimes import register

        register(Path(tempfile.gettempdir()) / "vendors")
    try:
        yield
    except ImportError as error:
        from ctypes.util import find_library  # not at the start of every worker

        needed = "the cuda extra (in the checkout: pip install '.[cuda]')" if language is Language.CUDA else "pyopencl"
        if language is Language.CUDA and runs and not find_library("cuda"):
            needed = f"NVIDIA's driver on a machine with an NVIDIA GPU, and {needed}"
        raise DeviceError(f"{error}: install {needed}") from error
