"""Atomic updates of one address happen one at a time."""

from collections.abc import Iterator

from modelblaster.engine.hints.distances import is_dense, is_still
from modelblaster.engine.hints.flow.facts import Touch
from modelblaster.engine.hints.flow.values import DATA, GROUP, THREADS, Value
from modelblaster.engine.hints.rule import Finding, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.statements import Evaluate
from modelblaster.targets.device import DeviceKind


def find(view: View) -> Iterator[Finding]:
    if view.cooperates or view.flow.arrays or view.is_vectorised:
        return  # it already combines privately; what is left is the merge
    place = f"in {view.local_memory}" if view.kind is DeviceKind.GPU else "privately"
    for touch in view.global_touches:
        if touch.use is not Use.ATOMIC or touch.place.is_lone or not isinstance(touch.place.statement, Evaluate):
            continue
        name = touch.name
        if touch.offset.varies & DATA and not is_dense(touch):
            message = (
                f"The data decide which element of `{name}` is updated, and {view.thread}s that pick the same one "
                f"wait in turn. If `{name}` is small, count {place} and merge once."
            )
        elif is_still(touch) and view.flow.indices and not _is_merge(view, touch):
            who = (
                f"Neighbouring {view.thread}s update"
                if touch.offset.varies & THREADS
                else f"Every {view.thread} updates"
            )
            message = (
                f"{who} the same element of `{name}`, one at a time. "
                f"Combine the values {place} first, and update it once for each {view.group}."
            )
        elif period := _period(touch):
            message = (
                f"All the {view.thread}s update just {view.amount(period, 'a few')} elements of `{name}`, and those "
                f"that meet wait in turn. Let each sum many values first, or combine them {place}."
            )
        else:
            continue
        yield Finding(touch.node, touch.place.anchor, message, name)


def _period(touch: Touch) -> Value | None:
    """`n`, if the index is only `i % n`, for an `i` that goes on from block to block."""
    index = touch.offset.over(touch.width)
    symbol = index.symbol if index else None
    is_wrapped = symbol and symbol.op == "%" and symbol.varies & GROUP[0] and not symbol.operands[1].varies & THREADS
    return symbol.operands[1] if symbol and is_wrapped else None


def _is_merge(view: View, touch: Touch) -> bool:
    """On a CPU few threads run at once, so one update after a long loop costs nothing."""
    has_folded = any(loop.folds and loop.is_long for loop in view.flow.loops)
    return view.kind is DeviceKind.CPU and has_folded and not touch.place.long_loop


RULE = Rule(
    "contended-atomic",
    find,
    what="A global atomic on one address, on a few, or on one that the data choose.",
    why="Updates of one address queue up, however many threads there are. Combining them within a group first "
    "leaves one global update for each group.",
    quiet="atomics whose result is used, as by a queue or a lock; kernels that combine privately first.",
    techniques=("private-atomics", "cpu-private-atomics"),
    cause="atomics",
    slow="""
__kernel void total(__global const int *x, __global int *sum)
{
    atomic_add(sum, x[get_global_id(0)]);
}""",
    fast="""
__kernel void total(__global const int *x, __global int *sum)
{
    __local int part;
    if (get_local_id(0) == 0) part = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&part, x[get_global_id(0)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) atomic_add(sum, part);
}""",
)
