"""Runs a device's microbenchmarks: when asked to, and again once its driver or compiler has changed."""

from datetime import UTC, datetime

from modelblaster.targets import load
from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError, HostError, KernelError
from modelblaster.targets.facts import microbenchmarks, vector_costs
from modelblaster.targets.facts.figures import MEASUREMENTS, Measurements, size_text
from modelblaster.targets.language import Language
from modelblaster.targets.remote.transport import beside


async def measure(device: Device) -> Measurements:
    is_busy = await load.disturbs(device)
    is_rvv = device.language is Language.RVV
    try:
        async with Worker(device) as worker:
            figures = await (vector_costs if is_rvv else microbenchmarks).measure(worker)
    except KernelError as error:
        raise DeviceError(f"cannot measure {device.id}: {error}") from error
    remarks = list(vector_costs.remarks(device) if is_rvv else ())
    if not is_rvv and max((each.value for each in figures if each.unit == "bytes"), default=0) < device.cache / 1.5:
        remarks.append(
            f"The driver reports a cache of {size_text(device.cache)}, and one thread got less of it: "
            "it may be divided, or shared with other work."
        )
    if is_busy:
        remarks.append("Other programs were using the cores, which may have made these figures worse.")
    return Measurements(tuple(figures), tuple(remarks), f"{datetime.now(UTC):%Y-%m-%d}")


async def renew(device: Device) -> None:
    """Measures a device that was probed under another driver or compiler. A failure is not tried again."""
    if MEASUREMENTS.is_stale(device):
        try:
            MEASUREMENTS.write(device, await beside(device, measure))
        except HostError:
            raise
        except DeviceError as error:
            MEASUREMENTS.write(device, Measurements(remarks=(str(error),)))
