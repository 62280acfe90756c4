"""Adding a host, and removing it."""

import asyncio
from dataclasses import replace

from modelblaster.targets.discovery import LANGUAGES, survey
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from modelblaster.targets.remote.hosts import Host, find_host, forget_host, is_name, read_hosts, store_host
from modelblaster.targets.remote.transport import Setup, transport_for


async def add_host(name: str, url: str, setup: Setup) -> tuple[Host, dict[Language, str]]:
    """With why each other language has no device. A host with none at all is not kept."""
    if not is_name(name):
        raise DeviceError(
            f"{name!r} cannot name a host: use letters, digits, `.`, `_` and `-`, and none of {', '.join(Language)}"
        )
    if (known := read_hosts().get(name)) and known.url != url:
        raise DeviceError(f"{name} is already {known.url}: run `modelblaster devices remove {name}` first")
    transport = transport_for(Host(name, url))
    transport.host = host = replace(transport.host, details=await transport.install(setup))
    surveys = dict(zip(LANGUAGES, await asyncio.gather(*(survey(each, name) for each in LANGUAGES)), strict=True))
    missing = {language: found.problem for language, found in surveys.items() if not found.devices}
    if not (devices := tuple(device for found in surveys.values() for device in found.devices)):
        reasons = "; ".join(f"{language}: {problem}" for language, problem in missing.items())
        await _clean_up(host)  # as `devices remove` will not know of it
        raise DeviceError(f"{url} has no device that can run kernels ({reasons})")
    store_host(host := replace(host, devices=devices))
    return host, missing


async def remove_host(name: str) -> str:
    """It is forgotten even if it cannot be reached. Gives the reason why its files stay there, if they do."""
    host = find_host(name)
    forget_host(name)
    return await _clean_up(host)


async def _clean_up(host: Host) -> str:
    """Unless its files serve a host that is kept: the same under another name, or one that shares its home."""
    folder = host.details.get("folder")
    if any(each.url == host.url or (folder and each.details.get("folder") == folder) for each in read_hosts().values()):
        return ""
    try:
        await transport_for(host).uninstall()
    except DeviceError as error:
        return str(error)
    return ""
