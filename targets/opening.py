"""Starts a worker on a device: in a sandbox where that works, and else without."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from modelblaster.targets import sandbox
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import DeviceError, KernelError, WorkerTimeoutError
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language
from modelblaster.targets.process import Process
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.transport import Channel, transport_of

_START_SECONDS = 60.0
_refusals: dict[tuple[Device, tuple[str, ...], bool], str] = {}  # why the sandbox failed, or "" once it has worked


async def open_device(
    device: Device,
    *,
    launcher: Sequence[str] = (),
    sanitized: bool = False,
    compile_only: bool = False,
    specialise: bool = True,
) -> Channel:
    """Only the first start may fall back, and it has seen no kernel, so none can talk its way out of the sandbox."""
    if device.host and not sanitized:  # oclgrind simulates a device, which it can do here
        return await transport_of(device.host).open(device.at_home, compile_only=compile_only, specialise=specialise)
    options = {"compile_only": compile_only, "sanitized": sanitized, "specialise": specialise}
    opening = [{"op": "open", "device": asdict(device), **options}]
    key = (device, tuple(launcher), compile_only)
    untried = sandbox.bubblewrap() and key not in _refusals
    # A sanitizer may refuse a device only at the first launch. RVV's tools are tried on opening.
    if (untried or sanitized) and not compile_only and device.language is not Language.RVV:
        opening.append({"op": "rehearse"})
    if not untried:
        return await _start(device, launcher, opening, sandboxed=bool(sandbox.bubblewrap()) and not _refusals[key])
    try:
        process, refusal = await _start(device, launcher, opening, sandboxed=True), ""
    except DeviceError as error:
        if isinstance(error.__cause__, WorkerTimeoutError):
            raise
        process, refusal = await _start(device, launcher, opening, sandboxed=False), str(error.__cause__ or error)
    _refusals.setdefault(key, refusal)
    return process


def sandbox_refusal(device: Device) -> str:
    """Why bubblewrap, though installed, could not be used for a device that has been opened."""
    return _refusals.get((device, (), False), "")


def _driver_cache(device: Device) -> Path | None:
    """NVIDIA's OpenCL driver compiles kernels of its own for every context, unless it has them cached."""
    if (device.language, device.vendor) != (Language.OPENCL, "nvidia"):
        return None
    folder = cache_dir() / "nvidia"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


async def _start(device: Device, launcher: Sequence[str], requests: list[Message], *, sandboxed: bool) -> Process:
    process = Process(
        sandboxed=sandboxed, gpu=device.kind is DeviceKind.GPU, launcher=launcher, driver_cache=_driver_cache(device)
    )
    try:
        for request in requests:
            await process.request(request, timeout=_START_SECONDS)
    except (DeviceError, KernelError) as error:
        await process.close()
        failure = DeviceError(f"cannot open {device.id}: {error}")
        failure.log = process.log
        raise failure from error
    return process
