"""What works on this machine, what does not, and the command that would mend it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.targets import sandbox
from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import LANGUAGES, survey
from modelblaster.targets.errors import DeviceError, KernelError
from modelblaster.targets.facts import counters
from modelblaster.targets.language import Language
from modelblaster.targets.opening import sandbox_refusal
from modelblaster.targets.plan import Launch
from modelblaster.targets.portable import idle_source
from modelblaster.targets.remote.hosts import Host, read_hosts
from modelblaster.targets.remote.transport import transport_of
from modelblaster.targets.rvv import probes as rvv_probes
from modelblaster.targets.sanitizers import Sanitizer, sanitizers_for
from modelblaster.targets.worker.confine import FILE_BYTES, memory

_NAMES = {Language.CUDA: "CUDA", Language.OPENCL: "OpenCL", Language.RVV: "RISC-V vector toolchain"}
_SANITIZERS = {
    Language.CUDA: ("compute-sanitizer", "install the CUDA toolkit and put its bin folder on PATH"),
    Language.OPENCL: ("oclgrind", "apt install oclgrind"),
}


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str = ""


async def diagnose(languages: Sequence[Language] = LANGUAGES) -> list[Finding]:
    """Builds and runs a kernel on each device, so a finding is what happened and not what should."""
    findings = [finding for each in await asyncio.gather(*map(_language, languages)) for finding in each]
    limits = f"{memory() / 2**30:.0f} GiB of host memory, files of {FILE_BYTES >> 20} MiB, no core dumps"
    return [*findings, Finding("workers", True, f"allow-listed environment, {limits}")]


async def diagnose_hosts() -> list[Finding]:
    try:
        hosts = read_hosts().values()
    except DeviceError as error:
        return [Finding("hosts", False, str(error))]
    return [finding for each in await asyncio.gather(*map(_host, hosts)) for finding in each]


async def _host(host: Host) -> list[Finding]:
    name = f"host {host.name}"
    try:
        await asyncio.gather(*(survey(each, host.name) for each in LANGUAGES))  # which renews the list of its devices
        findings = await transport_of(host.name).diagnose()
    except (DeviceError, KernelError) as error:
        return [Finding(name, False, f"{host.url}: {error}")]
    return [Finding(name, True, host.url), *(replace(each, name=f"{host.name}: {each.name}") for each in findings)]


async def _language(language: Language) -> list[Finding]:
    found = await survey(language)
    if not found.devices:
        detail, _, fix = found.problem.rpartition(": install ")
        return [Finding(_NAMES[language], False, detail or found.problem, f"install {fix}" if detail else "")]
    if language is Language.RVV:
        return await _toolchain(found.devices)
    *devices, sanitizer = await asyncio.gather(
        *(_device(device) for device in found.devices), _sanitizer(found.devices[0])
    )
    counted = [await _counters(found.devices[0])] if language is Language.CUDA else []
    return [finding for each in (*devices, sanitizer, counted) for finding in each]


async def _toolchain(devices: tuple[Device, ...]) -> list[Finding]:
    """The cores share their tools, so one kernel tries them all."""
    name, first = _NAMES[Language.RVV], devices[0]
    try:
        async with Worker(first) as worker:
            await rvv_probes.limits(worker)
            sandboxed = await worker.sandboxed()
    except (DeviceError, KernelError) as error:
        return [Finding(name, False, f"it cannot run a kernel: {error}", "install it afresh")]
    cores = [
        Finding(each.id, True, f"{each.name}, VLEN {8 * each.vector_bytes}, {each.compiler}; times are {each.timing}")
        for each in devices
    ]
    tools = f"{first.compiler} with lld and llvm-mca, {devices[-1].driver}"
    return [Finding(name, True, tools), *cores, _sandbox(first, sandboxed)]


async def _device(device: Device) -> list[Finding]:
    try:
        sandboxed = await _try_a_kernel(device)
    except (DeviceError, KernelError) as error:
        return [Finding(device.id, False, f"{device.name} cannot run a kernel: {error}", "update its driver")]
    return [Finding(device.id, True, f"{device.name}, driver {device.driver}"), _sandbox(device, sandboxed)]


def _sandbox(device: Device, sandboxed: bool) -> Finding:
    name = f"sandbox for {device.id}"
    if sandboxed:
        return Finding(name, True, "bubblewrap: no network, and no view of your home or workspace")
    exposed = "kernels can reach your files and the network"
    if not sandbox.bubblewrap():
        return Finding(name, False, f"bubblewrap is not installed, so {exposed}", "apt install bubblewrap")
    detail = f"bubblewrap does not work here, so {exposed}: {sandbox_refusal(device)}"
    return Finding(name, False, detail, "allow unprivileged user namespaces")


async def _sanitizer(device: Device) -> list[Finding]:
    name, install = _SANITIZERS[device.language]
    tools = sanitizers_for(device)
    if not tools:
        return [Finding(name, False, "not installed, so winners are checked without it", install)]
    try:
        await _try_a_kernel(device, tools[0])
    except (DeviceError, KernelError) as error:
        return [Finding(name, False, f"installed, but does not work here: {error}")]
    return [Finding(name, True, "checks winners for races and accesses out of bounds")]


async def _counters(device: Device) -> Finding:
    name, without = "Nsight Compute", "so states come from the source and not from hardware counters"
    if not (ncu := await counters.ncu_for(device)):
        return Finding(name, False, f"not installed, {without}", "install it, and put ncu on PATH")
    if refusal := await counters.trial(device, ncu):
        return Finding(name, False, f"it reads nothing here, {without}: {refusal}")
    return Finding(name, True, "reads the hardware counters from which states come")


async def _try_a_kernel(device: Device, sanitizer: Sanitizer | None = None) -> bool:
    async with Worker(device, sanitizer=sanitizer) as worker:
        await worker.run([Launch(await worker.build(idle_source()), "idle", (await worker.allocate(4),), (1,), (1,))])
        return await worker.sandboxed()
