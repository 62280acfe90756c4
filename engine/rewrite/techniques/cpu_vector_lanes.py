"""One output a lane, on a CPU."""

from collections.abc import Sequence
from itertools import product

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.nest import stride
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.cpu.across import Across
from modelblaster.engine.rewrite.cpu.ahead import leading
from modelblaster.engine.rewrite.cpu.along import vector_loops
from modelblaster.engine.rewrite.cpu.interior import interior
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.reading import cpu_nest
from modelblaster.engine.rewrite.cpu.records import with_whole_records
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.turning import rows_of
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_HOPELESS = 6  # whole-vector loads for each access
_SHORT_ROW = 2  # vectors


class CpuVectorLanes(Technique):
    """Computes neighbouring outputs in the lanes of a vector, along the axis on which memory is most contiguous.

    Conditions become masks, and loops inside the body run for all lanes at once, so this serves elementwise kernels,
    stencils, column reductions, direct convolutions and all-pairs kernels alike. `vectors` and `rows` make a register
    block of several vectors that go through those loops together. With `stream`, large outputs bypass the cache;
    with `fetch`, large inputs are asked for ahead. With `interior`, the ends of each row are done one by one, and the
    vectors between them drop the clamps, wraps and guards that only matter there. With `turn`, each lane walks a
    row of its own through blocks that are transposed in registers, which suits running sums and other recurrences.
    Declines where the body has atomics, or types that have no vectors.
    """

    name = "cpu-vector-lanes"
    summary = "Compute neighbouring outputs in the lanes of explicit vectors"
    stage = Stage.SCHEDULE
    kind = DeviceKind.CPU

    def space(self, context: Context) -> Sequence[Params]:
        layout, axis, lanes = _choose_axis(context)
        looped = any(each.loops for each in layout.nest.accesses) or layout.work < 2
        if _carries_along_rows(layout, axis):
            turning = {"rows": 1, "vectors": 1, "stream": 0, "fetch": 0, "turn": 1}
            self.apply(context, turning)
            return [turning]
        if layout.cost(axis.name) > _HOPELESS * layout.work and _runs_along_its_loops(layout):
            raise DeclinedError("its lanes would lie far apart, while its loops run along memory")
        streams = (1, 0) if layout.streamable else (0,)
        blocks = _blocks(layout, axis, lanes) if looped else [(1, 1)]
        fetches = (1, 0) if leading(layout, axis.name, layout.nest.accesses) else (0,)
        settings = [
            {"rows": rows, "vectors": vectors, "stream": stream, "fetch": fetch}
            for (rows, vectors), stream, fetch in product(blocks, streams, fetches)
        ]
        if interior(layout, axis) is not None:
            counts = [
                n
                for n in (((4, 2, 1) if layout.repeatable else (1, 2, 4)) if looped else (1,))
                if n == 1 or 2 * n * lanes <= layout.extent(axis)
            ]
            inside = [
                {"rows": 1, "vectors": vectors, "stream": stream, "fetch": fetches[0], "interior": 1}
                for vectors, stream in product(counts, streams)
            ]
            settings = [*inside[:1], *settings[:1], *inside[1:], *settings[1:]]
        self.apply(context, settings[0])
        return settings

    def apply(self, context: Context, params: Params) -> Rewrite:
        layout, axis, lanes = _choose_axis(context)
        row_axis = _row_axis(layout, axis) if params["rows"] > 1 else None
        if params["rows"] > 1 and row_axis is None:
            raise DeclinedError("no second axis shares its loads")
        whole = None
        if params.get("interior"):
            if row_axis or (inner := interior(layout, axis)) is None:
                raise DeclinedError("it has no borders to take apart from single rows")
            whole, layout, axis = layout.nest, Layout(context, inner), inner.axis(axis.name.id)
        share = Share(context, layout.nest, lanes)
        stream, fetch, turn = (bool(params.get(name)) for name in ("stream", "fetch", "turn"))
        if turn and (params["rows"] > 1 or params["vectors"] > 1):
            raise DeclinedError("blocks are transposed for one vector at a time")
        Across(share, layout, axis, params["vectors"], row_axis, params["rows"], stream, fetch, turn, whole).write()
        note = f"Computes {lanes} neighbouring values of `{axis.name.id}` at once in vector registers"
        note += ", through transposed blocks" * turn
        note += " with no tests for the borders" * (whole is not None)
        block = params["rows"] * params["vectors"]
        note += f", {block} vectors at a time" * (block > 1) + ", and stores past the cache" * params["stream"]
        about = [
            f"One work-group's share of {context.subject.kernel.name}, for {lanes} values of {axis.name.id} at once."
        ]
        return share.rewrite(note + ".", about)


def _choose_axis(context: Context) -> tuple[Layout, Range, int]:
    """A flat index is left whole if no part of it fills a vector, or if short parts would make no access cheaper."""
    split = _cheapest_axis(context, split=True)
    if split and split[0].extent(split[1]) >= _SHORT_ROW * split[2]:
        return split
    try:
        whole = _cheapest_axis(context, split=False)
    except DeclinedError:
        if split is None:
            raise
        return split
    if split and (whole is None or _cost(*split) < _cost(*whole)):
        return split
    if whole is None:
        raise DeclinedError("it has too few outputs to fill a vector")
    return whole


def _cheapest_axis(context: Context, split: bool) -> tuple[Layout, Range, int] | None:
    layout = Layout(context, with_whole_records(with_inner_axes(cpu_nest(context, split, in_step=True))))
    widths = [lanes for lanes in (16, 8, 4) if lanes <= layout.lanes]
    options = [(layout, axis, lanes) for axis in layout.nest.axes for lanes in widths if layout.extent(axis) >= lanes]
    return min(options, key=lambda each: _cost(*each), default=None)


def _cost(layout: Layout, axis: Range, lanes: int) -> float:
    return layout.cost(axis.name) / lanes


def _runs_along_its_loops(layout: Layout) -> bool:
    try:
        loops = vector_loops(layout, layout.nest.body)
    except DeclinedError:
        return False
    return sum(layout.cost(each.span.name, each.accesses) for each in loops) < 2 * layout.work


def _carries_along_rows(layout: Layout, axis: Range) -> bool:
    """Whether a long loop walks a row for each point, and cannot itself run in lanes."""
    try:
        parallel = [each.loop for each in vector_loops(layout, layout.nest.body)]
    except DeclinedError:
        parallel = []
    serial = (each for each in layout.nest.body if not any(loop in parallel for loop in find(each, For)))
    rows = (row for each in serial for row in rows_of(layout.nest, each, axis.name))
    return any(layout.repeats(row.uses[0]) >= 4 * layout.lanes for row in rows)


def _row_axis(layout: Layout, axis: Range) -> Range | None:
    """The axis along which the most vector loads inside loops are the same."""

    def shared(other: Range) -> int:
        loads = [each for each in layout.nest.accesses if each.loops and axis.name.id in each.subscripts[-1].names]
        return sum(
            layout.repeats(each) for each in loads if (step := stride(each, other.name)) is not None and not step
        )

    others = [each for each in layout.nest.axes if each != axis and layout.extent(each) > 1 and shared(each)]
    return max(others, key=shared) if others and layout.repeatable else None


def _blocks(layout: Layout, axis: Range, lanes: int) -> list[tuple[int, int]]:
    """Rows and vectors, those that waste least and load least for their size first."""
    across = -(-layout.extent(axis) // lanes)
    if (row_axis := _row_axis(layout, axis)) is None:
        strided = any(each.loops and layout.outgrows_cache(each.buffer) for each in layout.nest.accesses)
        order = (8, 4, 16, 2, 1) if strided and layout.work > 256 else (2, 1, 4)
        cores = layout.context.device.compute_units
        return [(1, count) for count in order if count == 1 or count <= min(across, layout.points // lanes // cores)]
    down = layout.extent(row_axis)

    def effort(block: tuple[int, int]) -> float:
        rows, vectors = block
        return -(-down // rows) * -(-across // vectors) * (rows * vectors + rows / 2 + vectors + 2)

    fitting = [(r, v) for r, v in product((2, 4, 6, 8), (1, 2, 3, 4)) if (r + 1) * v <= layout.registers - 2]
    return sorted(fitting, key=effort)[:6]


TECHNIQUE = CpuVectorLanes()
