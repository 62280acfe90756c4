"""Cuts a kernel's `@workload` to what an episode can run many times. The model itself is timed at its real size."""

import math
import re
from collections.abc import Mapping

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.annotations import Annotations, read_annotations
from modelblaster.engine.workload.files import Folders
from modelblaster.targets.device import Device, DeviceKind

MOST_BYTES = {DeviceKind.GPU: 1 << 29, DeviceKind.CPU: 1 << 27}
MOST_OPERATIONS = {DeviceKind.GPU: 4e10, DeviceKind.CPU: 4e8}  # some tenths of a second for a draft
_AMPLE_THREADS = 1 << 22  # still fill a GPU when each of a schedule's threads does the work of 64
_BLOCKS_TO_FILL = 8  # for each compute unit, where each of the draft's few threads will become a block
_MOST_CUT = 8  # of a launch that has few threads to begin with


def cut(text: str, device: Device, moved: float, operations: float) -> str:
    """Halves the outer sizes first, as the best schedule depends more on a row's length than on their number."""
    excess = max(moved / MOST_BYTES[device.kind], operations / MOST_OPERATIONS[device.kind])
    if excess <= 1 or device.estimated or not (notes := _annotations(text, device)):  # an emulated episode cuts its own
        return text
    workload = notes.workloads[0]
    sizes = {name: int(try_evaluate(each.expr, {}) or 0) for name, each in workload.scalars.items()}
    return with_workload(text, _halved(sizes, notes, excess, device))


def with_workload(text: str, sizes: Mapping[str, int]) -> str:
    def resized(line: re.Match[str]) -> str:
        return re.sub(r"(?<= )(\w+)=(\d+)(?!\S)", lambda each: f"{each[1]}={sizes.get(each[1], each[2])}", line[0])

    return re.sub("@workload.*", resized, text)


def _annotations(text: str, device: Device) -> Annotations | None:
    try:
        unit = read_unit(text, device.language)
        notes = unit.kernels and read_annotations(unit, unit.kernels[0], device.kind, Folders(None, None), {})
    except InputError:
        return None
    return notes if notes and notes.launch and notes.workloads[0].line else None


def _halved(sizes: Mapping[str, int], notes: Annotations, excess: float, device: Device) -> dict[str, int]:
    launch = notes.launch
    assert launch
    threads = math.prod(launch.threads(sizes))
    if device.kind is DeviceKind.GPU and threads >= _AMPLE_THREADS:
        least = float(_AMPLE_THREADS)
    else:
        least = max(_BLOCKS_TO_FILL * device.compute_units, threads / _MOST_CUT * (device.kind is DeviceKind.GPU))
    now = dict(sizes)
    for name in (each for each in sizes if each in names_in(launch.size)):
        bearable = 1 if now == sizes else _MOST_CUT  # an inner size shapes the schedule
        while excess > bearable and now[name] > 1:
            half = now | {name: now[name] // 2}
            if math.prod(launch.threads(half)) < least or not all(try_evaluate(e.expr, half) for e in notes.requires):
                break
            now, excess = half, excess / 2
    return now
