"""Everything about a device, found out afresh."""

from dataclasses import dataclass
from itertools import groupby

from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device
from modelblaster.targets.facts import counters
from modelblaster.targets.facts.features import Support, features_of
from modelblaster.targets.facts.figures import MEASUREMENTS, Measurements
from modelblaster.targets.facts.measuring import measure
from modelblaster.targets.facts.notes import notes_on
from modelblaster.targets.facts.rules import Rule, confirm, forget, rules_for
from modelblaster.targets.language import Language
from modelblaster.targets.remote.transport import beside


@dataclass(frozen=True)
class Probed:
    measurements: Measurements
    features: list[Support]
    rules: list[Rule]
    counters: str  # whether Nsight Compute reads them; empty for a device that it does not serve
    notes: tuple[str, ...]
    was_stale: bool
    is_stored: bool


async def probe(device: Device) -> Probed:
    was_stale = MEASUREMENTS.is_stale(device)
    measurements = await beside(device, measure)
    is_stored = MEASUREMENTS.write(device, measurements)
    await _confirm_again(device)
    features = await features_of(device, afresh=True)
    counted, notes = await beside(device, _counters), await notes_on(device)
    return Probed(measurements, features, rules_for(device), counted, notes, was_stale, is_stored)


async def _confirm_again(device: Device) -> None:
    """Headers can change under a compiler of the same version. The catalogue's rules come back with its probes."""
    rules = rules_for(device)
    forget(device, rules)
    learnt = (each for each in rules if each.origin == "failed build")
    async with Compiler(device) as compiler:
        for (settings, flags), some in groupby(learnt, key=lambda each: (each.settings, each.flags)):
            await confirm(compiler, [each.name for each in some], "failed build", settings, flags)


async def _counters(device: Device) -> str:
    if device.language is not Language.CUDA:
        return ""
    ncu = await counters.ncu_for(device)
    refusal = await counters.trial(device, ncu) if ncu else "Nsight Compute is not installed"
    return f"not read: {refusal}" if refusal else "read by Nsight Compute"
