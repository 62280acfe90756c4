"""Turns data through a tile in shared memory, so that reads and writes both run along memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import Access, Use, scope_for
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.effects import declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr, Thread
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Declare, If
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.rewrite.gpu.grid import Grid, Tiled
from modelblaster.engine.rewrite.gpu.layout import Layout, power_of_two
from modelblaster.engine.rewrite.gpu.staging import replacing
from modelblaster.engine.rewrite.gpu.streams import Stream, find_streams
from modelblaster.engine.rewrite.gpu.tiles import TileWalk, declare_tiles, place_tile, tile_bytes
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_SHAPES = (
    (64, 64, 256),
    (64, 64, 512),
    (32, 32, 128),
    (32, 64, 256),
    (64, 32, 256),
    (32, 32, 256),
    (32, 128, 256),
    (128, 32, 256),
)
_NEAR = 4  # elements between neighbours that still count as running along memory
_LARGEST_WINDOW = 64  # reads of one operand for each point; longer loops call for other schedules


class TileTranspose(Technique):
    """Transposes and permutes, with any formula applied on the way.

    A tile spans `read` points along the axis on which the input is contiguous, and `write` along the output's.
    It holds the input, or the results if a point reads a window of the input, as in pooling.
    """

    name = "tile-transpose"
    summary = "Data is turned through a padded tile in shared memory, so that both reads and writes are coalesced"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        turn = _find_turn(context)
        most_read, most_write = (power_of_two(turn.layout.extent(axis), 2) for axis in (turn.read, turn.write))
        found: list[Params] = []
        for read, write, threads in _SHAPES:
            # What a thin axis cannot use of the tile goes to the other one.
            area = read * write
            read = min(max(read, area // most_write), most_read)
            write = min(area // read, most_write)
            setting = {"read": read, "write": write, "threads": min(threads, read * write, context.device.max_block)}
            if setting not in found and turn.bytes(setting) <= context.device.local_memory:
                found.append(setting)
        if not found:
            raise DeclinedError("its tiles do not fit in shared memory")
        return found

    def apply(self, context: Context, params: Params) -> Rewrite:
        turn = _find_turn(context)
        if turn.bytes(params) > context.device.local_memory or params["threads"] > context.device.max_block:
            raise DeclinedError("its tiles are too large for this device")
        if params["read"] * params["write"] % params["threads"]:
            raise DeclinedError("its threads do not share a tile evenly")
        return _Writer(turn, params).rewrite()


@dataclass(frozen=True)
class _Turn:
    layout: Layout
    write: Range  # the axis along which the output lies
    read: Range
    streams: list[Stream]  # that go through tiles: reads along `read`, or else writes along `write`
    guard: Expr | None  # holds wherever they are read or written

    def bytes(self, params: Params) -> int:
        return tile_bytes(self.streams, params["write"], params["read"])


def _find_turn(context: Context) -> _Turn:
    layout = Layout(context, with_inner_axes(find_nest(context.subject)))
    nest = layout.nest
    guard, guarded = _guard(layout)
    stores = [each for each in nest.accesses if each.use is Use.WRITE]
    if not stores:
        raise DeclinedError("it stores nothing but by atomics")
    write = min(nest.axes, key=lambda axis: layout.waste(axis.name, stores))
    for read in (axis for axis in layout.axes if axis is not write):
        streams = _results(guarded, write, read) or [each for each in _along(guarded, read, write) if not each.stored]
        if streams:
            return _Turn(layout, write, read, streams, guard)
    raise DeclinedError("it reads along the same axis as it writes")


def _lying(layout: Layout, along: Range, across: Range) -> list[Access]:
    return [
        each
        for each in layout.nest.accesses
        if 0 < (layout.step(each, along.name) or 0) < min(layout.step(each, across.name) or 0, _NEAR + 1)
    ]


def _along(layout: Layout, along: Range, across: Range) -> list[Stream]:
    nodes = {each.node for each in _lying(layout, along, across)}
    found = find_streams(layout.nest.body, layout.nest.accesses, along.name, 1)
    return [each for each in found if nodes & set(each.offsets)]


def _results(layout: Layout, write: Range, read: Range) -> list[Stream]:
    """Where reads are in short loops, which no tile of the input could stand for."""
    windows = [[counted(loop) for loop in each.loops] for each in _lying(layout, read, write) if each.loops]
    sizes = [prod(layout.extent(span) if span else inf for span in each) for each in windows]
    if not sizes or max(sizes) > _LARGEST_WINDOW:
        return []
    results = [each for each in _along(layout, write, read) if each.stored and not each.loaded]
    # A store that is put off would pass one that is not, and the two may meet, as on a diagonal.
    tiled = {node for each in results for node in each.offsets}
    partly = {each.buffer for each in layout.nest.accesses if each.node not in tiled}
    return [each for each in results if each.buffer not in partly]


def _guard(layout: Layout) -> tuple[Expr | None, Layout]:
    """The condition round a whole body, such as a flat index's bound, and the body without it."""
    *head, branch = layout.nest.body
    scope = scope_for(layout.nest.body, layout.nest.scope)
    for each in head:
        if not isinstance(each, Declare):
            return None, layout
        scope = scope.declaring(each)
    if not isinstance(branch, If) or branch.otherwise:
        return None, layout
    guard = scope.inline(branch.condition)
    if names_in(guard) & declared(layout.nest.body) or reads_memory(guard) or not is_pure(guard):
        return None, layout
    return guard, layout.with_body((*head, *branch.then))


class _Writer:
    def __init__(self, turn: _Turn, params: Params) -> None:
        self._turn = turn
        subject, nest = turn.layout.context.subject, turn.layout.nest
        self._code = code = Builder.for_unit(subject.unit, nest.names)
        self._threads = code.launch_constant(subject.kernel.name, "THREADS", params["threads"])
        self._read, self._write = (
            Tiled(axis, code.launch_constant(subject.kernel.name, f"TILE_{axis.name.id.upper()}", params[key]))
            for key, axis in (("read", turn.read), ("write", turn.write))
        )
        self._others = [Tiled(axis) for axis in turn.layout.axes if axis not in (turn.read, turn.write)]
        self._grid = Grid(subject, nest, [self._write, self._read, *self._others])

    def rewrite(self) -> Rewrite:
        code, turn, nest = self._code, self._turn, self._turn.layout.nest
        code.add(*nest.uniform)
        tiles = declare_tiles(code, turn.streams, self._write, self._read)
        lane = code.let("lane", code.thread(Thread.LOCAL))
        walk = TileWalk(
            code, lane, self._threads, place_tile(code, self._grid, [self._write, self._read], self._others)
        )
        holds_results = turn.streams[0].stored
        code.comment(f"Read with neighbouring threads along {turn.read.name.id}.")
        with walk.each_point(self._read, self._write) as (along_read, along_write):
            step = self._compute if holds_results else self._copy
            step([(stream, tile[along_write][along_read]) for stream, tile in tiles])
        code.barrier()
        code.comment(f"Write with them along {turn.write.name.id}.")
        with walk.each_point(self._write, self._read) as (along_write, along_read):
            step = self._copy if holds_results else self._compute
            step([(stream, tile[along_write][along_read]) for stream, tile in tiles])
        names = " and ".join(dict.fromkeys(f"`{each.buffer.id}`" for each in turn.streams))
        return Rewrite(
            f"A tile of {names} is turned in shared memory, so that reads and writes both run along memory.",
            drop_unused(code.body),
            launch=self._grid.launch(self._threads),
            bound_block=True,
            constants=code.constants,
            assumptions=nest.assumptions,
        )

    def _compute(self, slots: list[tuple[Stream, Expr]]) -> None:
        values = {node: slot for stream, slot in slots for node in stream.offsets}
        self._code.add(*replacing(self._turn.layout.nest.body, values))

    def _copy(self, slots: list[tuple[Stream, Expr]]) -> None:
        code, turn = self._code, self._turn
        with code.when(turn.guard):
            for stream, slot in slots:
                if stream.stored:
                    code.assign(stream.at(turn.write.name), slot)
                else:
                    code.assign(slot, stream.at(turn.read.name))


TECHNIQUE = TileTranspose()
