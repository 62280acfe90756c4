"""Passes along a row in vector lanes, on a CPU."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.shared_work import with_shared_work
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.rewrite.cpu.along import Along, VectorLoop, vector_loops
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.reading import cpu_nest
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.tiles import Cut, tiles
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind


class CpuVectorPasses(Technique):
    """Runs the loops inside each work-item in vector lanes: softmax, norms, matrix-vector products, argmax.

    A reduction with any operator keeps `vectors` vectors of partial results, which are merged after its loop. With
    `fetch`, the busiest loop asks for the next row ahead; with `stream`, large outputs bypass the cache. Declines where
    no loop is long enough and free of carried values, or where every loop strides through memory.
    """

    name = "cpu-vector-passes"
    summary = "Run each work-item's loops in explicit vectors, with several accumulators"
    stage = Stage.SCHEDULE
    kind = DeviceKind.CPU

    def space(self, context: Context) -> Sequence[Params]:
        layout, loops = _read(context)
        trips = [each.trips or layout.lanes for each in loops if each.reductions]
        counts = [n for n in (4, 2) if trips and all(_fills(trip, n * layout.lanes) for trip in trips)]
        if not trips and any(each.is_outer for each in loops):
            counts = [4, 8, 2]
        large = any(layout.outgrows_cache(access.buffer) for each in loops for access in each.accesses)
        looped = {access.buffer.id for each in loops for access in each.accesses}
        options = product([*counts, 1], (1, 0) if large else (0,), (1, 0) if layout.streamable & looped else (0,))
        return [{"vectors": vectors, "fetch": fetch, "stream": stream} for vectors, fetch, stream in options]

    def apply(self, context: Context, params: Params) -> Rewrite:
        layout, loops = _read(context)
        share = Share(context, layout.nest, layout.lanes)
        lanes = share.code.constant("LANES", layout.lanes)
        copies = None
        if params["vectors"] > 1:
            gathers = any(each.reductions for each in loops)
            note = "of partial results, so that steps overlap" if gathers else "that go through the loops together"
            copies = share.code.constant("VECTORS", params["vectors"], note)
        axes = layout.outermost_first(layout.nest.axes)
        streamed = layout.streamable if params["stream"] else frozenset()
        with tiles(share, [Cut(axis) for axis in axes]):
            Along(share, loops, lanes, copies, streamed, axes[-1].name if params["fetch"] else None).write(
                layout.nest.body
            )
        counters = " and ".join(dict.fromkeys(each.span.name.id for each in loops))
        note = f"Runs {layout.lanes} iterations at once in vector registers, which the compiler does not do by itself"
        note += ", fetches the next row ahead" * params["fetch"] + ", stores past the cache" * params["stream"]
        about = [
            f"One work-group's share of {context.subject.kernel.name}, for {layout.lanes} values of {counters} at once."
        ]
        share.assume(text for each in loops for text in each.assumptions)
        return share.rewrite(note + ".", about)


def _read(context: Context) -> tuple[Layout, list[VectorLoop]]:
    nest = cpu_nest(context)
    # The fast path runs only under a launch that covers every axis, so it may share the work out differently.
    layout = Layout(context, replace(with_shared_work(nest), dimensions=nest.dimensions))
    loops = vector_loops(layout, layout.nest.body)
    own = sum(layout.cost(each.span.name, each.accesses) for each in loops)
    inside = [access for each in loops for access in each.accesses]
    for axis in layout.nest.axes:
        contiguous = any(each.index and each.index.coefficient(axis.name) == Poly.of(1) for each in inside)
        if contiguous and layout.extent(axis) >= layout.lanes and 4 * layout.cost(axis.name, inside) < own:
            raise DeclinedError(f"its loops stride through memory, which lies along `{axis.name.id}`")
    return layout, loops


def _fills(trips: int, step: int) -> bool:
    """Whether steps of this size leave little to the scalar loop, and are enough to pay for merging."""
    return trips >= 4 * step and trips % step * 32 <= trips


TECHNIQUE = CpuVectorPasses()
