"""The cores that can be estimated here and, on a RISC-V host, its own."""

import os
import platform
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import DeviceError, KernelError
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from modelblaster.targets.rvv.compiler import Clang
from modelblaster.targets.rvv.cores import CORES, EXTENSIONS, NATIVE, Core
from modelblaster.targets.rvv.runner import native_vlen
from modelblaster.targets.rvv.toolchain import Llvm, find_qemu, installed_llvms, is_riscv_host, missing


def find_devices() -> list[Device]:
    """The best first. Each core gets the first LLVM that has a model of it."""
    qemu = find_qemu()
    native: list[Device] = []
    found: dict[str, Device] = {}
    problem = "there is no clang 19 or later with its lld, llvm-mc and llvm-mca"
    for llvm in installed_llvms():
        if not llvm.can_link():
            problem = f"{llvm.label} finds no C library for RISC-V"
            continue
        problem = f"{llvm.label} has no model of a vector core" if qemu else "there is no qemu-riscv64 7.2 or later"
        if is_riscv_host() and not native:
            with suppress(DeviceError, KernelError):  # the host has no vector unit
                native.append(native_device(llvm))
        for name, core in CORES.items():
            if qemu and name not in found and llvm.models(name):
                found[name] = _device(core, llvm, qemu.label)
        if len(found) == len(CORES):
            break
    if not native and not found:
        raise missing(problem)
    return [*native, *(found[name] for name in CORES if name in found)]


def native_device(llvm: Llvm) -> Device:
    """On any other host the emulator stands in, which serves only to test this path."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    device = hardware_device(llvm, Path("/proc/cpuinfo").read_text(), platform.release(), memory)
    present = [each for each in EXTENSIONS if each in device.features]
    return replace(device, vector_bytes=native_vlen(Clang(llvm, present, None).compile(Source("", ())).binary) // 8)


def hardware_device(llvm: Llvm, cpuinfo: str, release: str, memory: int) -> Device:
    """With the least VLEN, as only a program that runs there can tell the real one."""
    title = re.search(r"^(?:model name|uarch)\s*: (.+)", cpuinfo, re.MULTILINE)
    isa = re.search(r"^isa\s*: (.+)", cpuinfo, re.MULTILINE)
    present = tuple(each for each in EXTENSIONS if isa and each in isa[1].split("_"))
    core = Core(NATIVE, title[1] if title else "RISC-V host", 128, present)
    return replace(_device(core, llvm, release), global_memory=memory)


def _device(core: Core, llvm: Llvm, driver: str) -> Device:
    is_native = core.name == NATIVE
    extras = {"fp16": "zvfh" in core.extensions, "emulator": find_qemu()}
    return Device(
        f"rvv:{core.name}",
        core.title,
        Language.RVV,
        DeviceKind.CPU,
        vendor=core.vendor,
        architecture=core.name,
        driver=driver,
        compiler=llvm.label,
        local_memory=0,
        max_block=1,
        vector_bytes=core.vlen // 8,
        features=frozenset({"fp64", *core.extensions, *(name for name, has in extras.items() if has)}),
        timing="measured" if is_native else "estimated",
    )
