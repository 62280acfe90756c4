"""Which kernel of a file goes next: the one with the largest share of time, decayed by failures to improve it.

Each has a budget of its own, so this decides what has been gained when a run is stopped early.
"""

import hashlib
import math
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.capture.finding import captured_for
from modelblaster.engine.episode.work import estimate_work
from modelblaster.engine.verify.roles import count_iterations
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device, Roofline
from modelblaster.targets.home import cache_dir

DECAY = 0.5  # for each episode that left the kernel as it was


def promise(subject: Subject, device: Device, limits: Roofline) -> float:
    """From a capture or the source: to time every kernel first would spend budgets that are not yet theirs."""
    if (found := captured_for(subject.unit, subject.kernel)) and not found.objection:
        return found.seconds * DECAY ** _failures(subject, device)
    work = estimate_work(subject, device.kind)
    seconds = work.accessed_bytes / limits.bandwidth + work.operations / limits.flops
    if math.isnan(seconds):  # some loop's length depends on the data
        iterations = sum(count_iterations(subject, at, case.scalars) for at, case in enumerate(subject.cases))
        seconds = iterations * 8 / limits.bandwidth
    return seconds * DECAY ** _failures(subject, device)


def note_failure(subject: Subject, device: Device) -> None:
    """One byte for each, as appending needs no lock."""
    with suppress(OSError):
        (path := _tally(subject, device)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(b".")


def _failures(subject: Subject, device: Device) -> int:
    try:
        return _tally(subject, device).stat().st_size
    except OSError:
        return 0


def _tally(subject: Subject, device: Device) -> Path:
    """An edit to the kernel, or another driver or compiler, gives it a fresh start."""
    text = "\n".join((device.name, device.driver, device.compiler, subject.unit.text[slice(*subject.kernel.span)]))
    return cache_dir() / "unimproved" / hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
