"""How the Map schedule fits its blocks and vectors to a nest."""

from dataclasses import dataclass

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.rewrite.gpu.alignment import WIDEST, Alignment
from modelblaster.engine.rewrite.gpu.grid import starts_near_zero
from modelblaster.engine.rewrite.gpu.interior import Interior, Settle
from modelblaster.engine.rewrite.gpu.layout import Layout, power_of_two
from modelblaster.engine.rewrite.gpu.streams import Stream, find_streams
from modelblaster.engine.rewrite.technique import Params


@dataclass(frozen=True)
class PointShape:
    across: int  # threads along the contiguous axis
    down: int  # threads along the next one
    lanes: int  # neighbouring points in a vector
    items: int  # vectors to a thread: one under another, or on a single axis a block's width apart
    settle: Settle = Settle.NOTHING  # what the fast path leaves to the slow one
    planes: bool = False  # a thread's vectors lie along the third axis, not the second
    rounds: int = 1  # times that a block moves on to more points


def vector_streams(layout: Layout, lanes: int) -> list[Stream]:
    """The streams along the contiguous axis that are worth staging."""
    nest, inner = layout.nest, layout.axes[0]
    if lanes > 1 and not starts_near_zero(inner):
        return []
    found = find_streams(nest.body, nest.accesses, inner.name, lanes)
    siblings = {each.buffer: [other for other in found if other.buffer == each.buffer] for each in found}
    if lanes == 1:  # a stencil's reads are better left in its formula
        return [each for each in found if each.stored or len(siblings[each.buffer]) == 1]
    allows = Alignment(layout, lanes).allows
    return [each for each in found if all(map(allows, siblings[each.buffer] if each.stored else [each]))]


def widest_lanes(layout: Layout) -> int:
    """The points in a vector that gives the narrowest stream its full width. 1 if nothing can move in vectors."""
    for lanes in (16, 8, 4, 2):
        sizes = [stream.buffer.type.bytes for stream in vector_streams(layout, lanes)]
        if sizes and lanes * min(sizes) <= WIDEST and lanes * max(sizes) <= 2 * WIDEST:
            return lanes
    return 1


def point_shape(layout: Layout, params: Params) -> PointShape:
    """Fits a block of `threads` to the workload's extents, so that few of them are idle."""
    threads, lanes, items = params["threads"], params["vector"], params["items"]
    if threads > layout.context.device.max_block:
        raise DeclinedError(f"a block of {threads} threads is too large for this device")
    inner, *outer = layout.axes
    across, down, planes = threads, 1, bool(params.get("planes")) and len(outer) > 1
    if outer:
        vectors = -(-layout.extent(inner) // lanes)
        across = power_of_two(vectors, high=threads if layout.is_of_blocks(outer[0]) else params.get("width", threads))
        while across > WARP and -vectors % across > vectors // 8:
            across //= 2
        most = [1 if layout.is_of_blocks(axis) else layout.extent(axis) for axis in outer]
        items = min(items, most[planes])
        down = power_of_two(most[0] / (1 if planes else items), high=threads // across)
    return PointShape(across, down, lanes, items, Settle(params.get("interior", 0)), planes, params.get("rounds", 1))


def inside(layout: Layout, settle: Settle) -> Layout | None:
    """The nest as the fast path sees it, if that is any simpler."""
    nest = layout.nest
    interior = Interior(layout, {axis.name.id: (axis.name, axis.name) for axis in layout.axes[:2]}, settle)
    body = interior.simplified(nest.body)
    return layout.with_body(body) if interior.conditions else None
