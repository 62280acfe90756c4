"""In-place kernels whose own tests keep their work-items apart, as a red-black sweep's parity does.

No range proves that, but OpenCL leaves the order of work-items open, and lanes that run in step are one such order.
"""

from dataclasses import replace

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.nest import Dimension, Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.normalise.kernel import normalised
from modelblaster.engine.forms.threads import Threads
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Cast, Name, Thread, as_expr
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Body, Declare, Return
from modelblaster.engine.ir.types import INT, LONG
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.workload.case import Subject

NO_RACES = "no work-item reads what another writes, unless a barrier lies between"


def unordered_nest(subject: Subject) -> Nest:
    """With a point for each work-item that is launched. Only for schedules that keep each point's own order."""
    taken = set(subject.unit.identifiers)
    body, sources = Threads((None, None, None)).name_indices(normalised(subject, taken), taken)
    if not sources or any(each.kind is not Thread.GLOBAL for each in sources.values()) or any(find(body, Return)):
        raise DeclinedError("it does more than use its global index")
    axes, dimensions = [], []
    for index, source in sources.items():
        body, name = _under_own_name(body, index)
        launched = replace(source, kind=Thread.GLOBAL_SIZE)
        axes.append(Range(name, as_expr(0), Cast(launched, of=LONG if name.type.bytes > 4 else INT)))
        dimensions.append(Dimension(source, launched, (name,), name, launched, strided=False))
    nest = Nest((), tuple(axes), drop_unused(body), tuple(dimensions), frozenset(taken), (DISTINCT_BUFFERS, NO_RACES))
    read = {each.buffer for each in nest.accesses if each.use is not Use.WRITE}
    loaded = {each.name.id for each in find(body, Declare) if reads_memory(each)}
    updates = [each for each in nest.accesses if each.changes and each.buffer in read]
    if not updates or not all(each.use is Use.WRITE and _is_chosen(each, loaded) for each in updates):
        raise DeclinedError("nothing keeps its work-items apart")
    return nest


def _under_own_name(body: Body, index: Name) -> tuple[Body, Name]:
    """Where the index only goes into one of the author's variables, that variable is the axis."""
    match [each for each in body if index.id in names_in(each)]:
        case [Declare(name, value) as only] if value == index and name.type.is_integer and name.type.bytes >= 4:
            rest = tuple(each for each in body if each is not only)
            if name.id not in assigned(rest) | declared(rest) and name.type.lanes == 1:
                return rest, name
    return body, index


def _is_chosen(store: Access, loaded: set[str]) -> bool:
    """Whether data or a parity decides if it is made."""
    tests = [store.scope.inline(each) for each in store.guards]
    parity = any(each.op in ("%", "&", "^") for each in find(tests, Binary))
    return parity or reads_memory(tests) or bool(names_in(tests) & loaded)
