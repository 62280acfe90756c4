"""Atomics that every row makes to the same columns, as for a norm's weight gradient."""

from dataclasses import dataclass, replace

from modelblaster.engine.ir.access import Access
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Index
from modelblaster.engine.ir.walk import expand, names_in
from modelblaster.engine.rewrite.gpu.atomics import Updates, find_updates
from modelblaster.engine.rewrite.gpu.holding import Staged
from modelblaster.engine.rewrite.gpu.sweeps import Rows, Sweep


@dataclass(frozen=True)
class ColumnTotal:
    """A thread takes the same columns of each row, so it can gather these in registers over several rows."""

    sweep: Sweep
    updates: Updates  # all to one element for each column


def column_totals(rows: Rows, staged: list[Staged]) -> list[ColumnTotal]:
    if any(each.sweep.around for each in staged):
        return []
    found = []
    for sweep in (each.sweep for each in staged):
        for updates in find_updates(rows.nest):
            own = [each for each in updates.accesses if _is_by_column(each, sweep, rows)]
            for index in dict.fromkeys(each.index for each in own):
                alike = tuple(each for each in own if each.index == index)
                found.append(ColumnTotal(sweep, replace(updates, accesses=alike)))
    return found


def _is_by_column(access: Access, sweep: Sweep, rows: Rows) -> bool:
    """Whether the column decides its element, and that is the same for the neighbouring rows that a block takes."""
    element, counter = expand(access.element), sweep.span.name.id
    assert isinstance(element, Index)
    if not any(access is each for each in sweep.accesses) or reads_memory(element.index):
        return False
    varying = (declared(rows.nest.body) | access.scope.changing) - {counter}
    varying |= declared(sweep.loop.body) | {rows.layout.axes[0].name.id}
    names = names_in(element) - {access.buffer.id}
    return counter in names and not names & varying
