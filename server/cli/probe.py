"""`modelblaster devices probe`."""

import sys
from argparse import Namespace
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from modelblaster.server.cli.devices import described
from modelblaster.server.cli.output import complain, print_json, say, say_rows
from modelblaster.server.settings import find_workspace, load_settings
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import LANGUAGES, choose_device, survey
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.facts.figures import Figure
from modelblaster.targets.facts.probing import Probed, probe
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language
from modelblaster.targets.remote.hosts import find_host, split_id

_NAMES = 6


async def run(arguments: Namespace) -> int:
    documents, failures = [], []
    for number, device in enumerate(await _chosen(arguments.device)):
        if sys.stderr.isatty():
            complain(f"probing {device.id}, which takes some seconds")
        try:
            probed = await probe(device)
        except DeviceError as error:
            failures.append({"id": device.id, "reason": str(error)})
            complain(str(error))
            continue
        if not probed.is_stored:
            complain(f"{cache_dir()} cannot be written, so what was found of {device.id} is not kept")
        documents.append(_document(device, probed))
        if not arguments.json:
            _show(device, probed, is_first=not number)
    if arguments.json:
        print_json({"devices": documents, "failed": failures})
    return 2 if failures else 0


async def _chosen(wanted: str | None) -> list[Device]:
    """Unless one is named, the device that `optimize` would take for each language."""
    if wanted:
        host, own = split_id(wanted)
        languages = [Language(own.partition(":")[0])] if own else (each.language for each in find_host(host).devices)
        return [await choose_device(each, wanted) for each in dict.fromkeys(languages)]
    configured = load_settings(find_workspace(Path())).devices
    present = [each for each in LANGUAGES if (await survey(each)).devices]
    if not present:
        raise DeviceError("there is no device to probe: `modelblaster doctor` says what to install")
    return [await choose_device(each, configured.get(each)) for each in present]


def _document(device: Device, probed: Probed) -> dict[str, object]:
    measurements = probed.measurements
    return described(device) | {
        "date": measurements.date,
        "was_stale": probed.was_stale,
        "figures": [asdict(each) | {"noisy": each.is_noisy} for each in measurements.figures],
        "remarks": measurements.remarks,
        "compile_probes": [asdict(each) for each in probed.features],
        "rules": [asdict(each) for each in probed.rules],
        "counters": probed.counters,
        "notes": probed.notes,
    }


def _show(device: Device, probed: Probed, *, is_first: bool) -> None:
    if not is_first:
        say()
    basis = "estimated by a model of the core, not measured" if device.estimated else "measured"
    say((device.id, "bold"), f"  {device.name}; {basis}")
    if probed.was_stale:
        say("  The driver or the compiler has changed since the last probe, whose results are replaced.")
    figures = probed.measurements.figures
    widths = [max((len(getattr(each, part)) for each in figures), default=0) for part in ("label", "text")]
    for topic, some in groupby(figures, key=lambda each: each.topic):
        say()
        say("  ", (topic, "bold"))
        for each in some:
            say(f"    {each.label:{widths[0]}}  {each.text:>{widths[1]}}", (_doubt(each), "yellow"))
    say()
    rows = [("Compiles", each.feature) for each in probed.features if each.compiles]
    rows += [("Does not", each.feature) for each in probed.features if not each.compiles]
    if names := list(dict.fromkeys(each.name for each in probed.rules)):
        more = f" and {len(names) - _NAMES} more, which --json lists" * (len(names) > _NAMES)
        rows.append(("Rules", f"a candidate is screened out if it uses {', '.join(names[-_NAMES:])}{more}"))
    rows += [("Counters", probed.counters)] * bool(probed.counters)
    say_rows([*rows, *(("Remarks", each) for each in probed.measurements.remarks)])


def _doubt(figure: Figure) -> str:
    return f"  noisy: its two best runs differ by {figure.spread:.0%}, so it is not used" if figure.is_noisy else ""
