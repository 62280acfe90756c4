"""Neighbouring windows overlap, so with one output a thread each element is loaded by many threads."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from modelblaster.engine.hints.distances import is_dense
from modelblaster.engine.hints.flow.facts import Loop, Touch
from modelblaster.engine.hints.flow.values import DATA, IN_BLOCK, LOCAL, THREADS, ZERO, Symbol
from modelblaster.engine.hints.rule import Finding, Rule, Severity
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.access import Use
from modelblaster.targets.device import DeviceKind

MANY_POINTS = 5
NEAR = 4  # elements


def find(view: View) -> Iterator[Finding]:
    if view.is_vectorised or view.cooperates or (view.flow.arrays and not _has_one_output(view)):
        return
    reads: defaultdict[str, list[Touch]] = defaultdict(list)
    for touch in view.hot_touches:
        if touch.use is Use.READ and touch.offset.varies & IN_BLOCK and not touch.offset.varies & DATA:
            reads[touch.name].append(touch)
    remedy = f", or stage a tile in {view.local_memory}." if view.kind is DeviceKind.GPU else ", in vectors."
    for name, touches in reads.items():
        touches = [touch for touch in touches if any(is_dense(touch, bit) for bit in LOCAL)]
        touches.sort(key=lambda touch: _window(view, touch) is None)
        if touches and (times := _window(view, touches[0]) or _points(touches)):
            message = (
                f"Each element of `{name}` is loaded by {times} {view.thread}s, whose windows overlap. "
                f"Compute several neighbouring outputs in each {view.thread}{remedy}"
            )
            yield Finding(touches[0].node, touches[0].place.anchor, message, "reuse")


def _has_one_output(view: View) -> bool:
    """Then its arrays hold a window, as a median's do, and no block of outputs."""
    writes = [touch for touch in view.global_touches if touch.use is not Use.READ]
    return len(writes) == 1 and not writes[0].place.loops


def _window(view: View, touch: Touch) -> str | None:
    """The size of a window that loops slide over."""
    by_threads = [step.terms for bit in LOCAL if (step := touch.offset.step(bit)) and step is not ZERO]
    steps = ((loop, touch.offset.step(loop.bit)) for loop in touch.place.loops if not loop.is_shared_out)
    loops = [loop for loop, step in steps if step and any(e.terms in by_threads for e in (step, ZERO.plus(step, -1)))]
    if not loops or any(map(_is_ragged, loops)):
        return None
    if any(loop.extent and loop.extent.varies & THREADS for loop in loops):
        return "many"
    if all(loop.trips for loop in loops):
        size = math.prod(loop.trips or 1 for loop in loops)
        return str(size) if size >= MANY_POINTS else None
    return view.amount(loops[0].extent) if len(loops) == 1 else "many"


def _is_ragged(loop: Loop) -> bool:
    """It runs from the thread's own place to a far end, and is not just cut short at an edge."""
    if not (loop.start and loop.start.varies & THREADS and loop.extent and loop.extent.varies & THREADS):
        return False
    return not (loop.start.symbol and _is_edge(loop.start.symbol))


def _points(touches: list[Touch]) -> str | None:
    """The number of points that are written out. Planes, as in `x[i]` and `x[n + i]`, are no window."""
    points = list({touch.offset.key: touch for touch in touches}.values())
    if len(points) < MANY_POINTS:
        return None
    gaps = (one.offset.plus(other.offset, -1).constant for one, other in combinations(points[:16], 2))
    is_clamped = any(_is_edge(symbol) for each in points for monomial in each.offset.terms for symbol in monomial)
    overlaps = is_clamped or any(gap and abs(gap) <= NEAR * points[0].width for gap in gaps)
    return str(len(points)) if overlaps else None


def _is_edge(symbol: Symbol) -> bool:
    """A clamp, or a neighbour's index that wraps round."""
    if symbol.op == "%":
        return symbol.operands[1].terms.keys() <= symbol.operands[0].terms.keys()
    return symbol.op == "either"


RULE = Rule(
    "stencil-rereads",
    find,
    what="A stencil or a sliding window of five or more points, in a thread that computes one output.",
    why="The cache serves the repeats, but each is still a load instruction. A thread that computes a few "
    "neighbouring outputs keeps the overlap in registers.",
    quiet="smaller windows, and kernels with vectors, local memory or an array of outputs.",
    techniques=("stage-halo", "coalesce", "cpu-vector-lanes"),
    severity=Severity.INFORMATION,
    supersedes=("narrow-access",),
    slow="""
__kernel void smooth(__global const float *x, __global float *y)
{
    int i = get_global_id(0);
    y[i] = 0.2f * (x[i] + x[i + 1] + x[i + 2] + x[i + 3] + x[i + 4]);
}""",
    fast="""
__kernel void smooth(__global const float *x, __global float *y)
{
    int i = get_global_id(0);
    float8 w = (float8)(vload4(i, x), vload4(i + 1, x));
    vstore4(0.2f * (w.s0123 + w.s1234 + w.s2345 + w.s3456 + w.s4567), i, y);
}""",
)
