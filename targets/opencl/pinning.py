"""Gives each of PoCL's threads a core of its own.

Left to itself, Linux often wakes two of them on one core, and a kernel of a few milliseconds then takes twice as long.
PoCL's own `POCL_AFFINITY=1` puts thread n on core n whatever the process may use, and aborts in a cpuset without it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def pinning() -> Iterator[None]:
    """Pins the threads that start meanwhile, if there is one for each core that this process may use.

    With any other number it is unclear which cores are free. A user who has set `POCL_AFFINITY` has decided.
    """
    before = _threads()
    yield
    started = sorted(_threads() - before)
    if started and "POCL_AFFINITY" not in os.environ and len(started) == len(cores := os.sched_getaffinity(0)):
        for thread, core in zip(started, sorted(cores), strict=True):
            with suppress(OSError):
                os.sched_setaffinity(thread, {core})


def _threads() -> set[int]:
    """None where the system does not tell."""
    return {int(each.name) for each in Path("/proc/self/task").glob("*")}
