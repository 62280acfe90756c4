"""Finds the OpenCL device again, perhaps on another machine, and builds the kernels for it."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import pyopencl as cl

from modelblaster.engine.model.output.runtime.cache import cached
from modelblaster.engine.model.output.runtime.kernel_file import KernelFile, KernelFileError, build_all
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import UnavailableError
from modelblaster.targets.compiler_log import build_error
from modelblaster.targets.opencl.pinning import pinning
from modelblaster.targets.opencl.runtimes import register


class Programs:
    def __init__(self, plan: Plan) -> None:
        with pinning() if plan.device["vendor"] == "pocl" else nullcontext():
            self._device = _find(plan.device)
        self.context = cl.Context([self._device])
        self.shares_memory = bool(self._device.type & cl.device_type.CPU)
        # PoCL works in the host's memory itself, at any alignment. Another runtime may keep a copy of its own.
        self.is_coherent = self.shares_memory and _is_pocl(self._device)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            self.built = build_all(plan.kernels, self._build)

    def _build(self, file: KernelFile) -> cl.Program:
        device, fresh = self._device, list[cl.Program]()
        options = [*file.flags, *(["-I", str(file.path.parent)] if file.headers else [])]

        def build() -> bytes:
            fresh.append(cl.Program(self.context, file.text).build(options))
            return bytes(fresh[0].get_info(cl.program_info.BINARIES)[0])  # type: ignore[index]

        try:
            compiler = device.name, device.driver_version, device.platform.version
            binary = cached([compiler, file.text, file.flags, file.headers], build)
            built: cl.Program = fresh[0] if fresh else cl.Program(self.context, [device], [binary]).build(options)
            return built
        except cl.Error as error:
            summary, _, log = str(error).partition("\n")
            raise KernelFileError(file.path, build_error(log, summary)) from None


def _find(verified: Mapping[str, str]) -> cl.Device:
    """The same device, or else one of its kind under the same runtime. A verdict does not carry to another."""
    devices = _devices()
    if not devices:
        raise UnavailableError("there is no OpenCL device")
    kind = cl.device_type.CPU if verified["kind"] == "cpu" else ~cl.device_type.CPU
    alike = [each for each in devices if each.type & kind and _is_of(each, verified["vendor"])]
    if not alike:
        raise UnavailableError(f"there is no OpenCL device like {verified['name']} ({verified['vendor']})")
    return max(alike, key=lambda each: (each.name.strip() == verified["name"], _place(each) == verified["index"]))


def _devices() -> list[cl.Device]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        chosen = "OCL_ICD_VENDORS" in os.environ
        register(Path(folder))  # the loader reads it once, here
        with suppress(cl.Error):
            for platform in cl.get_platforms():
                with suppress(cl.Error):
                    found += [each for each in platform.get_devices() if each.available and each.compiler_available]
        if not chosen:
            os.environ.pop("OCL_ICD_VENDORS", None)
    return found


def _is_pocl(device: cl.Device) -> bool:
    return "Portable Computing Language" in device.platform.name


def _is_of(device: cl.Device, vendor: str) -> bool:
    if not device.type & cl.device_type.CPU:
        return vendor in device.vendor.lower().replace("advanced micro", "amd advanced micro")
    return vendor == "pocl" if _is_pocl(device) else vendor in device.platform.vendor.lower()


def _place(device: cl.Device) -> str:
    return str(device.platform.get_devices().index(device))
