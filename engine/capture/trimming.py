"""Keeps a capture within its size cap. What took the most time keeps its contents."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.capture.format import Call, Kernel, Workload

MOST_TIMED = 3  # of one kernel's workloads, in an episode
_ENOUGH = 0.9  # of a kernel's time


def chosen(workloads: Sequence[Workload]) -> list[Workload]:
    """Those that an episode times: the ones that take nearly all the time, and one of each manner."""
    usable = sorted((each for each in workloads if each.call.arguments is not None), key=lambda each: -each.seconds)
    taken: list[Workload] = []
    for each in usable:
        is_short = sum(one.seconds for one in taken) < _ENOUGH * sum(one.seconds for one in usable)
        is_new = all(_manner(each.call) != _manner(one.call) for one in taken)
        if is_new or (is_short and len(taken) < MOST_TIMED):
            taken.append(each)
    return taken


def _manner(call: Call) -> list[object]:
    """What a variant may get wrong whatever the sizes: shared buffers, null pointers and a global offset."""
    addresses = [each.address if each.kind == "buffer" else None for each in call.arguments or ()]
    return [any(call.offset), *(each and addresses.index(each) for each in addresses)]


def size_of(blob: str) -> int:
    return int(blob.rpartition("-")[2])


def within(cap: int, kernels: Sequence[Kernel]) -> list[Kernel]:
    """The first workload of each kernel comes before the second of any. A kernel with no known source keeps nothing."""
    ranked = [
        (place, -workload.seconds, workload)
        for kernel in kernels
        if kernel.definitions
        for flags in dict.fromkeys(each.flags for each in kernel.workloads)
        for place, workload in enumerate(chosen([each for each in kernel.workloads if each.flags == flags]))
    ]
    kept: set[str | None] = set()
    for *_, workload in sorted(ranked, key=lambda each: each[:2]):
        for blob in sorted(workload.call.blobs, key=size_of):
            if blob not in kept and size_of(blob) <= cap:
                kept.add(blob)
                cap -= size_of(blob)

    def trimmed(workload: Workload) -> Workload:
        return replace(workload, call=workload.call.keeping(kept))

    return [replace(kernel, workloads=tuple(map(trimmed, kernel.workloads))) for kernel in kernels]


def lacks_contents(call: Call) -> bool:
    buffers = [each for each in call.arguments or () if each.kind == "buffer"]
    return bool({each.address for each in buffers} - {each.address for each in buffers if each.contents})
