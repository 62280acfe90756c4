"""Real launches that no trial can imitate. A variant could pass every check and still be wrong for the program."""

import itertools
from collections.abc import Iterable, Sequence

from modelblaster.engine.capture.arguments import Arguments
from modelblaster.engine.ir.access import accesses
from modelblaster.engine.ir.effects import has_opaque
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.workload.case import Case


def hazard(kernel: Kernel, cases: Sequence[Case], launches: Iterable[Arguments]) -> str | None:
    """It continues "the program ...". `cases` are those that were made from some of the launches."""
    written = _written(kernel)
    tried = [set(group) for case in cases for group in case.aliases]
    for seen in launches:
        if any(seen.call.offset) and not any(case.recording and case.recording.offset for case in cases):
            return f"gives `{kernel.name}` a global offset in a launch that cannot be repeated"
        spans = {name: _span(name, seen, next(iter(cases), None)) for name in seen.buffers}
        for (a, (home, start, end)), (b, (other, first, last)) in itertools.combinations(spans.items(), 2):
            if not (written & {a, b} and home == other and start < last and first < end):
                continue
            if start != first:
                return f"passes overlapping parts of one buffer as `{a}` and `{b}`"
            if not any({a, b} <= group for group in tried):
                return f"passes one buffer as both `{a}` and `{b}` in a launch that cannot be repeated"
    return None


def _written(kernel: Kernel) -> set[str]:
    free = {each.id for each in kernel.params if each.type.depth and not each.type.const}
    changed = {each.buffer.id for each in accesses(kernel) if each.changes}
    is_plain = not has_opaque(kernel.body) and changed <= {each.id for each in kernel.params}
    return free & changed if is_plain else free


def _span(name: str, seen: Arguments, case: Case | None) -> tuple[int, int, int]:
    """Its allocation, and the bytes of it that the kernel may reach."""
    held = seen.buffers[name]
    extent = try_evaluate(case.buffers[name].elements, {**case.scalars, **seen.scalars}) if case else None
    if extent is None or (case and case.recording and name in case.recording.unread):
        extent = held.elements if seen.is_exact else seen.room(name)
    start = held.argument.offset
    return held.argument.allocation, start, start + int(min(extent, held.elements)) * held.of.stored_bytes
