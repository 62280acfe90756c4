"""Keeps a scan or a filter serial within its thread, and moves its row through shared memory a tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.independence import inside
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reduce import find_reduce
from modelblaster.engine.ir.access import Access
from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.effects import declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Name, Select, Thread
from modelblaster.engine.ir.ranges import Range, counted, own_jumps
from modelblaster.engine.ir.statements import Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import BOOL, Scalar, Type
from modelblaster.engine.ir.walk import expand, names_in, substitute
from modelblaster.engine.rewrite.gpu.grid import Grid, Tiled, declare, return_unless
from modelblaster.engine.rewrite.gpu.layout import Layout, distinct, power_of_two
from modelblaster.engine.rewrite.gpu.staging import replacing
from modelblaster.engine.rewrite.gpu.streams import COUNTER, Stream, find_streams
from modelblaster.engine.rewrite.gpu.tiles import TileWalk, declare_tiles, place_tile, tile_bytes
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_SHAPES = ((32, 64, 128), (32, 64, 256), (16, 128, 128), (32, 32, 128), (32, 128, 256), (64, 32, 128), (128, 32, 128))
_SHORTEST = 16
_BLOCKS_TO_FILL = 4  # for each compute unit


class TileRecurrences(Technique):
    """A block takes `rows` rows, one to a thread. All its `threads` move `steps` elements of each at a time.

    Nothing is reordered, so any recurrence will do.
    """

    name = "tile-recurrences"
    summary = "A block moves its rows through shared memory, so that a loop which carries a value reads coalesced"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        found, device = _find_recurrence(context), context.device
        most_rows = power_of_two(found.layout.points / (_BLOCKS_TO_FILL * device.compute_units), 4)
        most_rows = min(most_rows, power_of_two(found.layout.extent(found.layout.axes[0])))
        settings = []
        for wanted, length, threads in _SHAPES:
            rows = min(wanted, most_rows, device.max_block)
            steps = min(wanted * length // rows, power_of_two(found.layout.extent(found.span)))
            if tile_bytes(found.streams, rows, steps) <= device.local_memory:
                settings.append({"rows": rows, "steps": steps, "threads": min(threads, rows * steps, device.max_block)})
        if not settings:
            raise DeclinedError("its tiles do not fit in shared memory")
        return distinct(settings)

    def apply(self, context: Context, params: Params) -> Rewrite:
        found, device = _find_recurrence(context), context.device
        rows, steps, threads = params["rows"], params["steps"], params["threads"]
        if tile_bytes(found.streams, rows, steps) > device.local_memory or threads > device.max_block:
            raise DeclinedError("its tiles are too large for this device")
        if rows > threads or rows * steps % threads:
            raise DeclinedError("its threads do not share a tile evenly")
        return _Writer(found, params).rewrite()


@dataclass(frozen=True)
class _Recurrence:
    layout: Layout
    before: Body
    loop: For
    span: Range
    after: Body
    streams: list[Stream]  # their elements name none of a thread's own variables, so any thread can reach them


def _find_recurrence(context: Context) -> _Recurrence:
    layout = Layout(context, with_inner_axes(find_nest(context.subject)))
    try:
        find_reduce(layout.nest)
    except DeclinedError:
        if found := max(_candidates(layout), key=lambda each: len(each.streams), default=None):
            return found
    raise DeclinedError("it has no loop that carries a value along memory, the same length for every thread")


def _candidates(layout: Layout) -> Iterator[_Recurrence]:
    nest = layout.nest
    varying = declared(nest.body) | {axis.name.id for axis in nest.axes}
    for at, loop in enumerate(nest.body):
        if not isinstance(loop, For) or not (span := counted(loop)) or not isinstance(loop.init[0], Declare):
            continue
        limits, before = (span.start, span.stop), nest.body[:at]
        if not span.is_dense or names_in(limits) & varying or reads_memory(limits) or any(own_jumps(loop.body)):
            continue
        if span.name.type.bytes < 4 or layout.extent(span) < _SHORTEST or not all(map(_can_be_skipped, before)):
            continue
        if streams := list(_streams(layout, loop, span)):
            yield _Recurrence(layout, before, loop, span, nest.body[at + 1 :], streams)


def _is_plain(statement: Stmt) -> bool:
    """Whether a thread without a row may run it."""
    return isinstance(statement, Declare) and is_pure(statement) and not reads_memory(statement)


def _can_be_skipped(statement: Stmt) -> bool:
    return not isinstance(statement, Declare) or _is_plain(statement) or _is_number(statement.name.type)


def _is_number(of: Type) -> bool:
    return not of.depth and of.lanes == 1 and of.scalar is not Scalar.UNKNOWN


def _only_if(live: Expr, body: Body) -> Iterator[Stmt]:
    """Every thread declares the variables, and those without a row do no more."""
    plain = tuple(takewhile(_is_plain, body))
    yield from plain
    for is_declaring, run in groupby(body[len(plain) :], lambda each: isinstance(each, Declare)):
        statements = tuple(run)
        yield from (_zero_unless(live, each) for each in statements) if is_declaring else [If(live, statements)]


def _zero_unless(live: Expr, statement: Stmt) -> Stmt:
    assert isinstance(statement, Declare)
    if statement.value is None or not _is_number(statement.name.type) or not names_in(statement.value):
        return statement
    return replace(statement, value=Select(live, statement.value, number(0, statement.value.type)))


def _streams(layout: Layout, loop: For, span: Range) -> Iterator[Stream]:
    nest, counter = layout.nest, span.name
    own = [each for each in inside(loop, nest.accesses) if each.statement is not loop]
    others = [each for each in nest.accesses if not any(each is mine for mine in own)]
    for stream in find_streams(loop.body, own, counter, 1):
        if stream.stored and any(each.buffer == stream.buffer and each.node not in stream.offsets for each in own):
            continue  # one step may overwrite what another stored, and a tile's stores have no order
        access = next(each for each in own if each.node in stream.offsets)
        element = substitute(expand(access.element), {counter.id: COUNTER})
        is_along = layout.step(access, counter) == 1 and layout.step(access, layout.axes[0].name) not in (0, 1)
        elsewhere = [each for each in others if each.buffer == stream.buffer]
        is_shared = (stream.stored or any(each.changes for each in elsewhere)) and elsewhere
        if is_shared and not all(_comes_before(each, access, span) for each in elsewhere):
            continue
        if is_along and not names_in(element) & declared(nest.body):
            yield replace(stream, element=element)


def _comes_before(other: Access, access: Access, span: Range) -> bool:
    """Whether it is the element that precedes the loop's first, as where a loop starts at 1."""
    assert access.index is not None
    return other.index == access.scope.poly(access.index.substitute({span.name.id: span.start - 1}).expr())


class _Writer:
    def __init__(self, found: _Recurrence, params: Params) -> None:
        self._found = found
        subject, nest = found.layout.context.subject, found.layout.nest
        self._code = code = Builder.for_unit(subject.unit, nest.names)
        self._threads = code.launch_constant(subject.kernel.name, "THREADS", params["threads"])
        first, *outer = found.layout.axes
        self._rows = Tiled(first, code.launch_constant(subject.kernel.name, "ROWS", params["rows"]))
        self._steps = Tiled(found.span, code.constant("STEPS", params["steps"], "elements of each row in a tile"))
        self._others = list(map(Tiled, outer))
        self._grid = Grid(subject, nest, [self._rows, *self._others])

    def rewrite(self) -> Rewrite:
        code, found, span = self._code, self._found, self._found.span
        code.add(*found.layout.nest.uniform)
        tiles = declare_tiles(code, found.streams, self._rows, self._steps)
        lane = code.let("lane", code.thread(Thread.LOCAL))
        first_row, live = self._place(lane)
        code.add(*_only_if(live, found.before))
        counter = code.name(f"{span.name.id}0", span.name.type.value)
        with code.loop(counter, span.start, span.stop, self._steps.size) as first_step:
            walk = TileWalk(code, lane, self._threads, {self._rows: first_row, self._steps: first_step})
            self._copy(walk, [each for each in tiles if each[0].loaded], is_loading=True)
            code.barrier()
            with code.when(live):
                self._run(tiles, lane, first_step)
            code.barrier()
            self._copy(walk, [each for each in tiles if each[0].stored], is_loading=False)
        if found.after:
            with code.when(live):
                code.add(*found.after)
        names = " and ".join(dict.fromkeys(f"`{each.buffer.id}`" for each in found.streams))
        return Rewrite(
            f"The block moves {names} through shared memory, so that neighbouring threads touch neighbouring elements.",
            drop_unused(code.body),
            launch=self._grid.launch(self._threads),
            bound_block=True,
            constants=code.constants,
            assumptions=found.layout.nest.assumptions,
        )

    def _place(self, lane: Expr) -> tuple[Name, Name]:
        """Names this thread's row. Gives the block's first, and the test that the thread has one."""
        code, rows, axis = self._code, self._rows, self._rows.axis
        first = place_tile(code, self._grid, [rows], self._others)[rows]
        return_unless(code, self._grid.has_work({rows: first}))
        code.comment("Threads without a row only help to move the tiles.", blank=False)
        live = code.let("live", Binary("&&", lane < rows.size, first + lane < axis.stop), BOOL)
        declare(code, axis.name, Select(live, first + lane, first))
        return first, live

    def _copy(self, walk: TileWalk, tiles: list[tuple[Stream, Name]], *, is_loading: bool) -> None:
        if tiles:
            with walk.each_point(self._steps, self._rows) as (step, row):
                for stream, tile in tiles:
                    sides = tile[row][step], stream.at(self._found.span.name)
                    self._code.assign(*(sides if is_loading else sides[::-1]))

    def _run(self, tiles: list[tuple[Stream, Name]], lane: Expr, first: Expr) -> None:
        code, span, steps = self._code, self._found.span, self._steps.size
        end = code.let(f"{span.name.id}_end", Select(span.stop - first < steps, span.stop, first + steps), first.type)
        with code.loop(span.name, first, end, unroll=8):
            values = {node: tile[lane][span.name - first] for stream, tile in tiles for node in stream.offsets}
            code.add(*replacing(self._found.loop.body, values))


TECHNIQUE = TileRecurrences()
