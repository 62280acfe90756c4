"""While one thread loops, the rest of its block holds its place on the device and does nothing."""

from collections.abc import Iterator

from modelblaster.engine.hints.flow.facts import Loop, Touch
from modelblaster.engine.hints.flow.values import DATA, TEMPLATE, UNKNOWN, Value, X
from modelblaster.engine.hints.rule import ON_GPU, Finding, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.expressions import Thread, ThreadId
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.types import Space


def find(view: View) -> Iterator[Finding]:
    kinds = {event.node.kind for event in view.flow.indices if isinstance(event.node, ThreadId)}
    if kinds == {Thread.GROUP} and view.is_plain:
        yield from _whole_block(view)
    for loop in view.flow.loops:
        if not loop.place.is_lone or not loop.is_long or loop.is_shared_out or not _is_whole_job(loop):
            continue
        if any(_is_warp(guard.test) for guard in loop.place.guards):
            continue
        touch = next((each for each in loop.touches if _is_moved(each, loop)), None)
        if touch and not any(outer.place.is_lone and outer.is_long for outer in loop.place.loops):
            message = (
                f"One {view.thread} goes through {view.amount(loop.extent)} elements of `{touch.name}` while the rest "
                f"of its {view.group} waits. Give each {view.thread} a part, and merge the parts in a tree."
            )
            yield Finding(loop.node.condition, loop.place.call or loop.node, message, is_minor=view.uses_collectives)


def _whole_block(view: View) -> Iterator[Finding]:
    for loop in view.flow.loops:
        touch = next((each for each in loop.touches if _is_moved(each, loop)), None)
        if touch and loop.is_long and _is_whole_job(loop):
            message = (
                f"The kernel asks only which {view.group} it is in, so one {view.thread} goes through "
                f"{view.amount(loop.extent)} elements of `{touch.name}` and any others repeat it. "
                "Let them share the loop."
            )
            yield Finding(loop.node.condition, loop.place.call or loop.node, message, "block")


def _is_whole_job(loop: Loop) -> bool:
    """Not a loop over the block's warps, whose count is a quotient or comes from a call."""
    if loop.trips is not None:
        return loop.trips > WARP
    if loop.extent is None or loop.extent.varies & (UNKNOWN | DATA | TEMPLATE):
        return False
    return all(symbol.op != "/" for monomial in loop.extent.terms for symbol in monomial)


def _is_warp(test: Value) -> bool:
    """Whether it tests a quotient of the thread's index, which many threads share."""
    sides = (side.symbol for side in (test.symbol.operands if test.symbol else ()))
    return any(side and side.op == "/" and side.varies & X for side in sides)


def _is_moved(touch: Touch, loop: Loop) -> bool:
    return touch.target.space is not Space.PRIVATE and bool(touch.offset.varies & loop.bit)


RULE = Rule(
    "single-thread-loop",
    find,
    what="A long loop under a guard such as `threadIdx.x == 0`, or in a kernel that uses only its block's index.",
    why="Summing 256 values on one thread takes 256 dependent steps, where a tree takes 8. The block's other "
    "threads keep their registers and their place all the while.",
    quiet="loops of up to 32 trips, and loops over a block's warps.",
    kinds=ON_GPU,
    supersedes=("serial-row",),
    slow="""
__kernel void group_sums(__global const float *x, __global float *sums, __local float *part)
{
    int me = get_local_id(0);
    part[me] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me == 0) {
        for (int k = 1; k < get_local_size(0); k++)
            part[0] += part[k];
        sums[get_group_id(0)] = part[0];
    }
}""",
    fast="""
__kernel void group_sums(__global const float *x, __global float *sums, __local float *part)
{
    int me = get_local_id(0);
    part[me] = x[get_global_id(0)];
    for (int gap = get_local_size(0) / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap)
            part[me] += part[me + gap];
    }
    if (me == 0)
        sums[get_group_id(0)] = part[0];
}""",
)
