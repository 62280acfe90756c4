"""Which devices there are. Drivers are only ever loaded in a worker, so a broken one cannot take us down."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import DeviceError, HostError, WorkerLostError
from modelblaster.targets.language import Language
from modelblaster.targets.protocol import device_from
from modelblaster.targets.remote.hosts import find_host, note_devices, read_hosts, split_id
from modelblaster.targets.remote.transport import transport_of

LANGUAGES = (Language.CUDA, Language.OPENCL, Language.RVV)
_SECONDS = 30.0
_ID = re.compile(r"cuda(:\d+)?|opencl(:(cpu|gpu|\d+\.\d+))?|rvv(:[\w-]+)?")


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...]
    problem: str = ""  # why there are none, and what to install


_surveys: dict[Language, Survey] = {}


async def survey(language: Language, host: str = "") -> Survey:
    """Devices are remembered; their absence is not, as the user may be installing a driver. A host is always asked."""
    if host:
        return await _ask_a_host(language, host)
    if language not in _surveys:
        found = await _ask_a_worker(language)
        if not found.devices:
            return found
        _surveys[language] = found
    return _surveys[language]


async def list_devices() -> list[Device]:
    return [device for found in await asyncio.gather(*map(survey, LANGUAGES)) for device in found.devices]


async def choose_device(language: Language, wanted: str | None = None) -> Device:
    """The device that an id or alias names, or else the best one for the language."""
    host, own = split_id(wanted or "")
    if wanted and (fault := fault_in_id(wanted)):
        raise DeviceError(fault)
    if own and not own.startswith(language.value):
        raise DeviceError(f"{wanted} cannot run this file, which needs a device whose id starts with {language}:")
    found = await (survey(language, host) if host else survey(language))
    if not found.devices:
        raise DeviceError(f"{host} has no {language} device: {found.problem}" if host else found.problem)
    if not (best := _best(found.devices, language, own)):
        present = ", ".join(f"{device.id} ({device.name})" for device in found.devices)
        raise DeviceError(f"there is no device {wanted}; {host or 'this machine'} has {present}")
    return best


def fault_in_id(id: str) -> str | None:
    """Why it can name no device, as far as that shows without asking any."""
    host, own = split_id(id)
    if (host and host not in read_hosts()) or not (id == host or _ID.fullmatch(own)):
        hosts = "".join(f"{name}, " for name in read_hosts())
        return f"unknown device {id!r}: use {hosts}cuda:N, opencl:cpu, opencl:gpu, opencl:PLATFORM.DEVICE or rvv:CORE"
    return None


def kind_of_id(id: str) -> DeviceKind | None:
    """The kind of device that an id means, where the id tells. For a host: of its OpenCL device, as last seen."""
    host, id = split_id(id)
    with suppress(DeviceError):
        if host and (best := _best(find_host(host).devices, Language.OPENCL, id)):
            return best.kind
    if id == "opencl:gpu" or id.partition(":")[0] == "cuda":
        return DeviceKind.GPU
    return DeviceKind.CPU if id == "opencl:cpu" or id.partition(":")[0] == "rvv" else None


def _best(devices: tuple[Device, ...], language: Language, wanted: str) -> Device | None:
    suited = (each for each in devices if each.language is language)
    matching = (each for each in suited if wanted in ("", each.at_home.id, language.value, f"{language}:{each.kind}"))
    return max(matching, key=_merit, default=None)


def _merit(device: Device) -> tuple[bool, bool, bool, int]:
    # Compute units do not compare across vendors: an integrated GPU reports more than a card does.
    card = device.vendor in ("nvidia", "amd")
    return device.kind is DeviceKind.GPU, card, device.vendor == "pocl", device.compute_units


async def _ask_a_host(language: Language, name: str) -> Survey:
    transport = transport_of(name)
    try:
        devices = tuple(map(transport.host.adopt, await transport.devices(language)))
    except HostError:
        raise
    except DeviceError as error:
        return Survey((), str(error))
    note_devices(name, language, devices)
    return Survey(devices)


async def _ask_a_worker(language: Language) -> Survey:
    from modelblaster.targets.process import Process  # loads numpy, which the callers of kind_of_id do without

    # No sandbox: no kernel is involved, and it could hide a device.
    process = Process(sandboxed=False)
    try:
        reply, _ = await process.request({"op": "devices", "language": language}, timeout=_SECONDS)
    except DeviceError as error:
        return Survey((), str(error))
    except WorkerLostError as error:
        return Survey(
            (), f"the {language} driver failed while listing devices ({error}): install it afresh, or remove it"
        )
    finally:
        await process.close()
    return Survey(tuple(map(device_from, reply["devices"])))
