"""The bytes that a kernel must move and the operations that it does, estimated from its source."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields, replace

from modelblaster.engine.episode.executions import Executions, thread_values
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.function import counted_body
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.ir.access import Access, Use, accesses
from modelblaster.engine.ir.effects import has_opaque, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import children, find, map_bodies, names_in, walk
from modelblaster.engine.vector.lift import lift
from modelblaster.engine.workload.case import Case, Subject
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

CACHE_LINE = 64
_CHEAP_CALLS = {"fma": 2, "mad": 2, "fmax": 1, "fmin": 1, "max": 1, "min": 1, "fabs": 1, "abs": 1}
_COSTLY_CALL = 8  # exp, sqrt and their like, in plain operations


@dataclass
class Work:
    """A count that the source does not settle is NaN."""

    needed_bytes: float = 0.0  # each element that is read or written, once
    accessed_bytes: float = 0.0  # every access to global memory
    strided_bytes: float = 0.0
    atomic_bytes: float = 0.0
    atomics: float = 0.0
    operations: float = 0.0  # floating-point
    double_operations: float = 0.0


_UNKNOWN = Work(*[math.nan] * len(fields(Work)))


def estimate_work(subject: Subject, kind: DeviceKind, costly_stride: int = CACHE_LINE) -> Work:
    """Summed over the cases, as times are."""
    if subject.unit.language is Language.RVV:
        try:
            subject = replace(subject, kernel=_in_plain_loops(subject))
        except DeclinedError:
            return _UNKNOWN
    elif subject.unit.functions:
        subject = replace(subject, kernel=_with_helpers(subject))
    each_case = [
        [case.weight * count for count in astuple(_of_case(subject, case, kind, costly_stride))]
        for case in subject.cases
    ]
    return Work(*map(sum, zip(*each_case, strict=True)))


def _in_plain_loops(subject: Subject) -> Kernel:
    """Scalar code, with counters in place of bumped pointers."""
    kernel = lift(subject.kernel, subject.unit)
    body, _ = counted_body(subject.unit, kernel, set(subject.unit.identifiers), subject.requires)
    return replace(kernel, body=body)


def _with_helpers(subject: Subject) -> Kernel:
    """Written out where they are called. A rewrite may not move a helper's constants, but a count may."""

    def plain(body: Body) -> Body:
        return tuple(replace(e, constant=False) if isinstance(e, Declare) else map_bodies(e, plain) for e in body)

    helpers = {name: replace(each, body=plain(each.body)) for name, each in subject.unit.functions.items()}
    unit = replace(subject.unit, functions=helpers)
    return replace(subject.kernel, body=inline_helpers(unit, subject.kernel, set(unit.identifiers)))


def _global_accesses(kernel: Kernel, case: Case) -> Iterator[Access]:
    """One through a pointer that moves is put down to the buffer in which that started, at no known index."""
    roots = {param.id: param for param in kernel.params if param.id in case.buffers}
    for each in find(kernel.body, Declare):
        if each.name.type.depth and each.value is not None and (root := root_of(each.value)) and root.id in roots:
            roots[each.name.id] = roots[root.id]
    for access in accesses(kernel):
        if buffer := roots.get(access.buffer.id):
            subscripts = access.subscripts if buffer.id == access.buffer.id else ()
            yield replace(access, buffer=buffer, subscripts=subscripts, lanes=_lanes(access, buffer))


def _lanes(access: Access, buffer: Name) -> int:
    """A cast pointer, or a function that is handed one, moves as much as the vector in question."""
    values = (access.node, *access.node.args) if isinstance(access.node, Call) else (access.node,)
    vectors = (each.type.lanes for each in values if not each.type.depth)
    return max(access.lanes, max(vectors, default=1) // buffer.type.lanes)


def _of_case(subject: Subject, case: Case, kind: DeviceKind, costly_stride: int) -> Work:
    if has_opaque(subject.kernel.body):
        return _UNKNOWN
    runs = Executions(subject.kernel.body, case)
    work = Work()
    by_buffer: defaultdict[str, list[Access]] = defaultdict(list)
    for access in _global_accesses(subject.kernel, case):
        by_buffer[access.buffer.id].append(access)
        moved = runs.of(access.statement) * access.lanes * access.buffer.type.stored_bytes
        work.accessed_bytes += moved
        work.atomic_bytes += moved * (access.use is Use.ATOMIC)
        work.atomics += runs.of(access.statement) * (access.use is Use.ATOMIC)
        work.strided_bytes += moved * (_stride(access, case, kind) >= costly_stride)
    work.needed_bytes = sum(_needed_bytes(uses, case, runs) for uses in by_buffer.values())
    for statement in runs.statements.values():
        for of, cost in _operations(statement):
            work.operations += runs.of(statement) * cost * of.lanes
            work.double_operations += runs.of(statement) * cost * of.lanes * (of.scalar is Scalar.F64)
    if not runs.bounded:
        work.accessed_bytes = work.operations = math.nan
    calls = (each.node for uses in by_buffer.values() for each in uses if each.lanes == 1 and runs.of(each.statement))
    if any(isinstance(call, Call) and call.name in subject.unit.functions for call in calls):
        work.accessed_bytes = math.nan  # a helper that could not be written out makes accesses of its own
    return work


def _needed_bytes(uses: list[Access], case: Case, runs: Executions) -> float:
    buffer = uses[0].buffer
    size = try_evaluate(case.buffers[buffer.id].elements, case.scalars) or 0
    reads = [] if uses[0].use is Use.WRITE else [each for each in uses if each.use is not Use.WRITE]
    writes = [each for each in uses if each.use in (Use.WRITE, Use.ATOMIC)]

    def touched(some: list[Access]) -> float:
        if any(each.use is Use.ESCAPE or (each.loops and not runs.bounded) for each in some):
            return size
        counts = {(each.index, runs.of(each.statement) * each.lanes) for each in some}
        return min(size, sum(count for _, count in counts))

    return (touched(reads) + touched(writes)) * buffer.type.stored_bytes


def _stride(access: Access, case: Case, kind: DeviceKind) -> float:
    """Bytes to the next thread's access, or on a CPU the next iteration's. 0 if it uses much of what it fetches."""
    width = access.lanes * access.buffer.type.stored_bytes
    if access.index is None or 2 * width >= CACHE_LINE:
        return 0
    values = thread_values(case, [0, 0, 0])
    counters = [span.name.id for loop in access.loops if (span := counted(loop))]
    values |= dict.fromkeys(counters, 0)
    step = counters[-1] if counters and kind is DeviceKind.CPU else "local.0"
    here, there = access.index.value(values), access.index.value(values | {step: 1})
    stride = 0 if here is None or there is None else abs(there - here) * access.buffer.type.stored_bytes
    return stride if stride >= 4 * width else 0


def _operations(statement: Stmt) -> Iterator[tuple[Type, int]]:
    if isinstance(statement, Assign) and statement.op and statement.target.type.is_float:
        yield statement.target.type, 1
    for node in walk(part for part in children(statement) if isinstance(part, Expr)):
        is_load = isinstance(node, Call) and node.op is None and any(each.type.depth for each in node.args)
        if isinstance(node, Binary | Call) and node.type.is_float and names_in(node) and not is_load:
            yield node.type, _CHEAP_CALLS.get(node.op or "", _COSTLY_CALL) if isinstance(node, Call) else 1
