"""Remaps threads so that neighbours touch neighbouring memory, a few vectors to a thread."""

from collections.abc import Sequence
from itertools import zip_longest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.ir.access import Access
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.gpu.interior import Settle
from modelblaster.engine.rewrite.gpu.layout import Layout, distinct
from modelblaster.engine.rewrite.gpu.point_shape import inside, point_shape, widest_lanes
from modelblaster.engine.rewrite.gpu.points import PointWriter
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_LONG_ROW = 256
_SHORT_LOOP = range(8)


class Coalesce(Technique):
    """Any kernel with independent outputs: elementwise, broadcasts, stencils, gathers and pooling.

    A block of `threads` is at most `width` wide. Each thread takes `items` vectors of `vector` points, in a row each
    or with `planes` in a plane each. From `interior` 1 the fast path unrolls small windows, and from 2 it leaves out
    the tests for edges. With `flat`, a flat index stays in one piece.
    """

    name = "coalesce"
    summary = "Neighbouring threads take neighbouring elements, in 128-bit vectors and several to a thread"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        layout = _layout(context, flat=False)
        found = _settings(layout)
        windows, edges = inside(layout, Settle.WINDOWS), inside(layout, Settle.EDGES)
        simpler = [_settings(edges, Settle.EDGES)] if edges else []
        if windows and (edges is None or edges.nest.body != windows.nest.body):
            # In short rows most warps have a thread at an edge, and would take both paths.
            simpler.insert(int(layout.extent(layout.axes[0]) >= _LONG_ROW), _settings(windows, Settle.WINDOWS))
        if simpler:
            found = _in_turn([*(each[:10] for each in simpler), found[:4]])
        flat = _layout(context, flat=True)
        if len(flat.nest.axes) < len(layout.nest.axes):
            others = [{**each, "flat": 1} for each in _settings(flat)[:3]]
            narrow = layout.extent(layout.axes[0]) < WARP and not simpler
            found = [*others, *found] if narrow else [*found[:4], *others, *found[4:]]
        return found

    def apply(self, context: Context, params: Params) -> Rewrite:
        layout = _layout(context, bool(params["flat"]))
        code = Builder.for_unit(context.subject.unit, layout.nest.names)
        writer = PointWriter(code, layout, point_shape(layout, params))
        writer.work(layout.nest.body)
        each = params["vector"] * params["items"]
        note = f"Neighbouring threads take neighbouring elements along `{layout.axes[0].name.id}`"
        if each > 1:
            note += f", {each} each{' in vectors' * (params['vector'] > 1)}, so that more loads are in flight"
        return writer.rewrite(note + ".", layout.nest.assumptions)


def _layout(context: Context, flat: bool) -> Layout:
    layout = Layout(context, with_inner_axes(find_nest(context.subject, split=not flat)))
    if layout.axes[0].name.type.bytes < 4:
        raise DeclinedError("its counter is too narrow to number a block's points")
    return layout


def _settings(layout: Layout, settle: Settle = Settle.NOTHING) -> list[Params]:
    lanes, axes = widest_lanes(layout), len(layout.nest.axes)
    reads = [each for each in layout.nest.accesses if not each.changes]
    loops = any(find(layout.nest.body, For))
    is_stencil = axes > 1 and (loops or len({each.buffer for each in reads}) < len(reads))
    vectors = [(lanes, 1, 256), (lanes, 2, 256), (lanes, 4, 256), (lanes, 2, 128)] if lanes > 1 else []
    if is_stencil:
        vectors[:2] = reversed(vectors[:2])  # a thread's second row reuses its first one's loads
    scalars = [(1, 4, 256), (1, 8, 256), (1, 2, 256), (1, 4, 128), (1, 1, 256)]
    if loops and not settle and not _has_only_short_loops(layout):
        shapes = [(1, 1, 256), (1, 2, 256), (1, 1, 128)]  # its own loops keep a thread busy
    elif any(layout.step(each, layout.axes[0].name) not in (0, 1) for each in reads):
        shapes = [*scalars[:2], *vectors[:2], *scalars[2:]]  # vectors would spread its reads still wider
    else:
        shapes = [*vectors[:2], scalars[0], *vectors[2:], *scalars[1:]]
    found: list[Params] = []
    for width in (32, 128) if is_stencil else (256,):
        for vector, items, wanted in shapes if width != 128 else shapes[:3]:
            threads = min(wanted, layout.context.device.max_block)
            setting = {"vector": vector, "items": items, "threads": threads, "width": min(width, threads)}
            for planes in (1, 0) if items > 1 and axes > 2 and _reaches_along(layout, reads, 2) else (0,):
                found.append({**setting, "planes": planes, "interior": int(settle), "flat": 0})
    return distinct(found)


def _has_only_short_loops(layout: Layout) -> bool:
    spans = map(counted, find(layout.nest.body, For))
    return all(span and Poly.of(span.extent).constant in _SHORT_LOOP for span in spans)


def _reaches_along(layout: Layout, reads: list[Access], axis: int) -> bool:
    """Whether a point reads what its neighbour on that axis does."""
    name = layout.axes[axis].name
    indices = {(each.buffer, each.index) for each in reads if each.index is not None}
    moving = [(buffer, index) for buffer, index in indices if name.id in index.names]
    return any((buffer, index.substitute({name.id: name + by})) in indices for buffer, index in moving for by in (1, 2))


def _in_turn(lists: list[list[Params]]) -> list[Params]:
    return [each for group in zip_longest(*lists) for each in group if each is not None]


TECHNIQUE = Coalesce()
