"""Launches that pass one buffer for two arguments, as `relu(x, x)` does."""

from itertools import product

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.host.callers import Overlap
from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.expressions import Name, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import INT
from modelblaster.engine.workload.case import Subject


def shared_buffers(subject: Subject) -> list[tuple[str, ...]]:
    return [group for case in subject.cases for group in case.aliases]


def check_in_place(subject: Subject, body: Body) -> None:
    """Raises `DeclinedError` unless each element is stored once, after all its reads, by the thread that read it.

    Loads can then be made early and stores late, as for distinct buffers.
    """
    groups = shared_buffers(subject)
    found = accesses_in(body) if groups else []
    for group in groups:
        own = [each for each in found if each.buffer.id in group]
        if any(each.changes for each in own) and not _is_stored_last(own):
            raise DeclinedError(f"a launch passes one buffer as both `{group[0]}` and `{group[1]}`")


def _is_stored_last(own: list[Access]) -> bool:
    *reads, store = own
    if store.use is not Use.WRITE or any(each.changes for each in reads) or (place := _place(store)) is None:
        return False
    return all(_place(each) == place and each.element.type == store.element.type for each in reads)


def _place(access: Access) -> tuple[Poly, ...] | None:
    """The index, and the range of the one loop that moves it along, whatever that calls its counter."""
    index = access.index
    if index is None or access.lanes > 1 or index.names & access.scope.changing or len(access.loops) > 1:
        return None
    if not access.loops:
        return (index,)
    span = counted(access.loops[0])
    if span is None or not index.coefficient(span.name):
        return None
    limits = (access.scope.poly(each) for each in (span.start, span.stop, span.step))
    return index.substitute({span.name.id: Name("#", of=INT)}), *limits


def check_calls(overlaps: list[Overlap], body: Body) -> None:
    """Raises `DeclinedError` unless the function computes in those calls what it does for distinct buffers."""
    if not overlaps:
        return
    found, local = list(enumerate(accesses_in(body))), declared(body)
    lost = [each for _, each in found if each.buffer.id in local and not each.subscripts]
    for first, second, is_shifted in overlaps:
        own = [(at, each) for at, each in found if each.buffer.id in (first, second)]
        pairs = [(a, b) for a, b in product(own, own) if a[1].changes and a[1].buffer != b[1].buffer]
        is_plain = not is_shifted and not lost and not {first, second} & assigned(body)
        if pairs and not (is_plain and all(n < m and _is_own_part(store, other) for (m, store), (n, other) in pairs)):
            raise DeclinedError(f"a call in this file passes one buffer as both `{first}` and `{second}`")


def _is_own_part(store: Access, read: Access) -> bool:
    """Whether each turn of the loops round both reads just the element or the row that it goes on to store."""
    shared = [loop for loop in store.loops if any(loop is each for each in read.loops)]
    if store.index is None or read.index is None or store.element.type.bytes != read.element.type.bytes:
        return False
    if not all((span := counted(loop)) and store.index.coefficient(span.name) for loop in shared):
        return False
    inner = declared(each for access in (store, read) for loop in access.loops[len(shared) :] for each in loop.init)
    start, other = (each.substitute(dict.fromkeys(inner, as_expr(0))) for each in (store.index, read.index))
    return not shared or (start == other and not start.names & store.scope.changing)
