"""Memory is fetched a line at a time. A GPU wants neighbouring threads in one line, a CPU successive iterations."""

from collections.abc import Iterator

from modelblaster.engine.hints.distances import apart, wide_step
from modelblaster.engine.hints.flow.facts import Touch
from modelblaster.engine.hints.flow.values import X
from modelblaster.engine.hints.rule import Finding, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.statements import Assign
from modelblaster.engine.ir.types import Space
from modelblaster.targets.device import DeviceKind


def find(view: View) -> Iterator[Finding]:
    if view.is_vectorised or (view.block and view.block[0] == 1 and max(view.block) > 1):
        return
    staged = {id(each.place.statement) for each in view.flow.touches if _fills_array(view, each)}
    for touch in view.hot_touches:
        loop = touch.place.long_loop if view.kind is DeviceKind.CPU else None
        step = wide_step(view, touch, loop.bit if loop else X)
        if step is None or id(touch.place.statement) in staged:
            continue
        if loop:
            message = (
                f"Successive iterations {apart(view, touch, step)}, so each touches a new cache line for one value. "
                "Make the inner loop run along memory, or compute several neighbouring outputs at once."
            )
        else:
            cost = "needs a memory transaction" if view.kind is DeviceKind.GPU else "touches a cache line"
            message = (
                f"Neighbouring {view.thread}s {apart(view, touch, step)}, so each {cost} of its own. "
                f"Give neighbouring {view.thread}s neighbouring elements, or go through a tile."
            )
        yield Finding(touch.node, touch.place.anchor, message, touch.name, is_minor=view.is_deliberate)


def _fills_array(view: View, touch: Touch) -> bool:
    """What is copied into an array is used many times, so the order of the copy matters little."""
    is_kept = touch.target.space is Space.PRIVATE or (touch.target.space is Space.LOCAL and view.kind is DeviceKind.CPU)
    statement = touch.place.statement
    return is_kept and touch.use is Use.WRITE and isinstance(statement, Assign) and not statement.op


RULE = Rule(
    "strided-global-access",
    find,
    what="An access that puts neighbouring threads, or on a CPU successive iterations, 64 bytes or more apart.",
    why="A GPU serves a warp's accesses to one line in one transaction, and scattered ones in up to 32. A CPU runs "
    "a work-item's loop to its end, so there it is the loop that should run along memory.",
    quiet="kernels that move vectors; copies into a private array; one thread's store; accesses outside the "
    "kernel's long loops; a stride that the caller chooses, such as BLAS's `incx`.",
    techniques=(
        "coalesce",
        "tile-transpose",
        "tile-recurrences",
        "share-rows",
        "subgroup-rows",
        "register-tiles",
        "stage-halo",
        "cpu-vector-lanes",
        "cpu-transposed-blocks",
        "cpu-packed-blocks",
    ),
    cause="strided",
    slow="""
__kernel void halve(__global float *image, int height, int width)
{
    int i = get_global_id(0);
    if (i < height * width)
        image[(i % height) * width + i / height] *= 0.5f;
}""",
    fast="""
__kernel void halve(__global float *image, int height, int width)
{
    int i = get_global_id(0);
    if (i < height * width)
        image[i] *= 0.5f;
}""",
)
