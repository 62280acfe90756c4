"""`modelblaster devices`."""

import sys
from argparse import Namespace
from dataclasses import asdict

from modelblaster.server.cli.output import complain, print_json, say, say_rows, say_table
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import LANGUAGES, list_devices, survey
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from modelblaster.targets.remote.adding import add_host, remove_host
from modelblaster.targets.remote.hosts import Host, read_hosts
from modelblaster.targets.remote.transport import Setup


async def run(arguments: Namespace) -> int:
    if arguments.action == "probe":
        from modelblaster.server.cli import probe  # loads what a mere listing does without

        return await probe.run(arguments)
    if arguments.action:
        return await (_add if arguments.action == "add" else _remove)(arguments)
    devices = await list_devices()
    present = {device.language for device in devices}
    missing = {str(each): (await survey(each)).problem for each in LANGUAGES if each not in present}
    try:
        hosts = list(read_hosts().values())
    except DeviceError as error:
        complain(str(error))
        hosts = []
    _show([*devices, *(device for host in hosts for device in host.devices)], missing, hosts, arguments.json)
    return 0


async def _add(arguments: Namespace) -> int:
    interactive = sys.stdin.isatty() and sys.stderr.isatty()
    setup = Setup(complain, interactive=interactive, python=arguments.python, ndk=arguments.ndk)
    host, missing = await add_host(arguments.name, arguments.url, setup)
    _show(list(host.devices), {str(language): why for language, why in missing.items()}, [host], arguments.json)
    return 0


async def _remove(arguments: Namespace) -> int:
    if left := await remove_host(arguments.name):
        complain(f"{arguments.name} is forgotten, but its files stay there: {left}")
    if arguments.json:
        print_json({"removed": arguments.name, "cleaned": not left})
    elif not left:
        say(f"Removed {arguments.name}.")
    return 0


def _show(devices: list[Device], missing: dict[str, str], hosts: list[Host], as_json: bool) -> None:
    if as_json:
        named = [{"name": host.name, "url": host.url} for host in hosts]
        print_json({"devices": [described(each) for each in devices], "missing": missing, "hosts": named})
        return
    rows = [_row(device) for device in devices]
    if rows:
        say_table(["Id", "Kind", "Name", "Units", "Memory"], rows, numeric=2)
    notes = [*missing.items(), *((host.name, f"{host.url}, as last seen") for host in hosts)]
    if rows and notes:
        say()
    say_rows(notes, indent=0)


def described(device: Device) -> dict[str, object]:
    return asdict(device) | {"features": sorted(device.features)}


def _row(device: Device) -> list[str]:
    name = f"{device.name}, VLEN {8 * device.vector_bytes}" if device.language is Language.RVV else device.name
    if device.estimated:
        return [device.id, device.kind.upper(), f"{name} (estimated)", "", ""]
    return [device.id, device.kind.upper(), name, str(device.compute_units), f"{device.global_memory / 2**30:.1f} GiB"]
