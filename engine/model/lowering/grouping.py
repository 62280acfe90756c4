"""Neighbouring tensors of one shape are computed by one kernel, as a mean is with its variance."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.lowering.loops import Loops
from modelblaster.engine.model.lowering.memory import MOST_BUFFERS, MOST_TERMS, Memory
from modelblaster.engine.model.lowering.rewriting import Rewriting
from modelblaster.engine.model.lowering.terms import Apply, Kind, Term
from modelblaster.engine.model.lowering.values import Reader, Value, working_type

_MOST_BUFFERS = 2 * MOST_BUFFERS


def loops_of(memory: Memory, values: Sequence[Value], reader: Reader) -> Loops:
    """What one of them would read of another at the same point, it takes from the formula."""
    loops = memory.loops(values, reader)
    known: dict[Term, Term] = {}
    stores = []
    for target, term in loops.stores:
        stores.append((target, term := Rewriting(done=dict(known)).term(term) if known else term))
        known[target if term.dtype == target.dtype else Apply(term.dtype, "cast", (target,))] = term
    return replace(loops, stores=tuple(stores))


def go_together(memory: Memory, values: Sequence[Value]) -> bool:
    if len({tuple(extent for extent in each.shape if extent > 1) for each in values}) > 1:
        return False
    if any(working_type(each.dtype) != each.dtype for each in values[:-1]):
        return False  # it is rounded as it is stored
    loops = loops_of(memory, values, Reader(memory.homes))
    read, written = {each.storage for each in loops.loads}, {target.storage for target, _ in loops.stores}
    if read & written or len(written) < len(values) or any(f.kind in (Kind.PRODUCT, Kind.SCAN) for f in loops.folds):
        return False
    is_small = len(read) + len(written) <= _MOST_BUFFERS and len(loops.terms) <= MOST_TERMS
    return is_small and not (loops.folds and (loops.has_guarded_pass or any(loops.tidied().misfits())))
