"""A streaming kernel reaches the memory's bandwidth only with enough bytes in flight."""

from collections.abc import Iterator

from modelblaster.engine.hints.distances import is_dense, is_still
from modelblaster.engine.hints.flow.facts import Touch
from modelblaster.engine.hints.flow.values import X
from modelblaster.engine.hints.rule import Finding, Rule, Severity
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.access import Use
from modelblaster.targets.device import DeviceKind

VECTOR_BYTES = {DeviceKind.GPU: 16, DeviceKind.CPU: 32}
MANY_ACCESSES = 4
CHANNELS = 4  # a loop of up to this many trips is over a pixel


def find(view: View) -> Iterator[Finding]:
    touches = view.hot_touches
    if view.is_vectorised or view.cooperates or view.flow.is_partial or view.flow.arrays:
        return
    loops = [loop for loop in view.flow.loops if not loop.is_shared_out and (loop.trips or CHANNELS + 1) > CHANNELS]
    dense = [touch for touch in touches if _is_streamed(touch) and not touch.member and touch.target.buffer.type.bytes]
    if loops:  # each thread goes down a column, and what it stores afterwards matters little
        dense = [touch for touch in dense if touch.width <= 2 and _goes_down(touch) and not view.is_deliberate]
    elif not any(touch.use is Use.WRITE for touch in dense):
        return
    if not dense or not all(_is_streamed(each) or is_still(each) or _is_subsampled(each) for each in touches):
        return
    narrowest = min(dense, key=lambda touch: touch.width)
    width = narrowest.width
    count = len({(touch.name, touch.use, touch.offset.key) for touch in touches})
    if width <= 2:
        cost = f"moves {width} byte{'s' * (width > 1)} of `{narrowest.name}` at a time"
    elif width == 4 and count >= MANY_ACCESSES:
        cost = f"makes {count} separate accesses of 4 bytes for one element"
    else:
        return
    size = VECTOR_BYTES[view.kind]
    message = f"Each {view.thread} {cost}. Take {min(size // width, 16)} neighbouring elements in each, as vectors."
    yield Finding(narrowest.node, narrowest.place.anchor, message, "reuse")


def _goes_down(touch: Touch) -> bool:
    loop = touch.place.long_loop
    step = touch.offset.step(loop.bit) if loop else None
    return step is not None and step.constant is None


def _is_subsampled(touch: Touch) -> bool:
    """As an image's colour planes are, at `x / 2`."""
    moving = [symbol for monomial in touch.offset.terms for symbol in monomial if symbol.varies & X]
    return touch.use is Use.READ and all(each.op == "/" and each.operands[1].constant for each in moving)


def _is_streamed(touch: Touch) -> bool:
    """Densely, or as one channel of a pixel."""
    step = touch.offset.step(X)
    return is_dense(touch) or (touch.width == 1 and step is not None and step.constant in (2, 3, 4))


RULE = Rule(
    "narrow-access",
    find,
    what="An elementwise kernel that moves one or two bytes at a time, or four bytes in four or more accesses.",
    why="A load instruction costs the same whether it brings 1 byte or 16, and a thread can have only so many "
    "outstanding. Vector accesses move the same data with fewer of them.",
    quiet="short streams of floats such as saxpy, which have little to gain; floats in loops; kernels with "
    "arrays or strides.",
    techniques=("coalesce", "cpu-vector-lanes"),
    severity=Severity.INFORMATION,
    slow="""
__kernel void invert(__global uchar *pixels)
{
    int i = get_global_id(0);
    pixels[i] = ~pixels[i];
}""",
    fast="""
__kernel void invert(__global uchar *pixels)
{
    int i = get_global_id(0);
    vstore16(~vload16(i, pixels), i, pixels);
}""",
)
