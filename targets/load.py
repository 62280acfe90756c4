"""Whether other programs are using the machine's cores."""

import asyncio
import os
from pathlib import Path

from modelblaster.targets.device import Device, DeviceKind

_SAMPLE_SECONDS = 0.1
_BUSY_SHARE = 0.2


async def disturbs(device: Device) -> bool:
    """Whether they would spoil a timing on the device."""
    return device.kind is DeviceKind.CPU and not device.estimated and not device.host and await is_busy()


async def is_busy() -> bool:
    """False where the system does not tell. The load average is no use: it lags by a minute."""
    try:
        idle, total = _ticks()
        await asyncio.sleep(_SAMPLE_SECONDS)
        later_idle, later_total = _ticks()
    except (OSError, ValueError, AttributeError):
        return False
    return later_idle - idle < (1 - _BUSY_SHARE) * (later_total - total)


def _ticks() -> tuple[int, int]:
    """Idle and in all, over the cores that this process may use."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = [[int(each) for each in row[1:9]] for row in rows if row and row[0] in cores]
    return sum(sum(row[3:5]) for row in ticks), sum(map(sum, ticks))
