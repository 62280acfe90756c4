"""Real launches that no trial can imitate. A variant could pass every check and still be wrong for the program."""

import itertools
from collections.abc import Iterable

from modelblaster.engine.capture.arguments import Arguments
from modelblaster.engine.ir.access import accesses
from modelblaster.engine.ir.effects import has_opaque
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.workload.case import Case


def hazard(kernel: Kernel, case: Case, launches: Iterable[Arguments]) -> str | None:
    """It continues "the program ..."."""
    written = _written(kernel)
    for seen in launches:
        if any(seen.call.offset):
            return f"launches `{kernel.name}` with a global offset"
        spans = {name: _span(name, seen, case) for name in seen.buffers}
        for (a, (home, start, end)), (b, (other, first, last)) in itertools.combinations(spans.items(), 2):
            if written & {a, b} and home == other and start != first and start < last and first < end:
                return f"passes overlapping parts of one buffer as `{a}` and `{b}`"
    return None


def _written(kernel: Kernel) -> set[str]:
    free = {each.id for each in kernel.params if each.type.depth and not each.type.const}
    changed = {each.buffer.id for each in accesses(kernel) if each.changes}
    is_plain = not has_opaque(kernel.body) and changed <= {each.id for each in kernel.params}
    return free & changed if is_plain else free


def _span(name: str, seen: Arguments, case: Case) -> tuple[int, int, int]:
    """Its allocation, and the bytes of it that the kernel may reach."""
    held = seen.buffers[name]
    extent = try_evaluate(case.buffers[name].elements, {**case.scalars, **seen.scalars})
    if extent is None or (case.recording and name in case.recording.unread):
        extent = held.elements if seen.is_exact else seen.room(name)
    start = held.argument.offset
    return held.argument.allocation, start, start + int(min(extent, held.elements)) * held.of.stored_bytes
