"""A tile in shared memory through which a block turns a stream, and the walk of its threads over that tile."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.types import Space
from modelblaster.engine.rewrite.gpu.grid import Grid, Tiled, declare, return_unless
from modelblaster.engine.rewrite.gpu.streams import Stream


def tile_bytes(streams: list[Stream], rows: int, columns: int) -> int:
    return sum(each.buffer.type.bytes for each in streams) * rows * (columns + 4)


def declare_tiles(code: Builder, streams: list[Stream], rows: Tiled, columns: Tiled) -> list[tuple[Stream, Name]]:
    def tile(buffer: Name) -> Name:
        padded = columns.size + max(4 // buffer.type.bytes, 1)
        return code.array(f"{buffer.id}_tile", buffer.type, rows.size, padded, space=Space.LOCAL)

    code.comment("The padding puts each element of a tile's column in another bank.", blank=False)
    return [(each, tile(each.buffer)) for each in streams]


def place_tile(code: Builder, grid: Grid, own: Sequence[Tiled], others: Sequence[Tiled]) -> dict[Tiled, Name]:
    """Where this block's tile starts on its `own` axes. Declares its one point on each of the `others`."""
    corners = grid.corners(code)
    firsts = {tile: code.let(f"{tile.axis.name.id}0", corners[tile.axis.name.id], tile.index_type) for tile in own}
    for tile in others:
        declare(code, tile.axis.name, corners[tile.axis.name.id])
    return_unless(code, grid.has_work({tile: tile.axis.name for tile in others}))
    return firsts


@dataclass(frozen=True)
class TileWalk:
    code: Builder
    lane: Expr
    threads: Expr
    firsts: Mapping[Tiled, Expr]  # where the tile starts on each of its two axes

    @contextmanager
    def each_point(self, fast: Tiled, slow: Tiled) -> Iterator[tuple[Expr, Expr]]:
        """Gives a point's place in the tile, along the axis on which threads are neighbours and along the other."""
        code, lane, threads = self.code, self.lane, self.threads
        with code.loop("k", 0, fast.size * slow.size // threads, unroll=True) as k:
            if evaluate(threads, {}) % evaluate(fast.size, {}) == 0:
                steps = lane % fast.size, lane // fast.size + k * (threads // fast.size)
            else:
                steps = (k * threads + lane) % fast.size, (k * threads + lane) // fast.size
            places = [
                code.let(f"{tile.axis.name.id}_in_tile", step) for tile, step in zip((fast, slow), steps, strict=True)
            ]
            for tile, place in zip((fast, slow), places, strict=True):
                declare(code, tile.axis.name, self.firsts[tile] + place)
            with code.when(all_of(test for tile in (slow, fast) for test in tile.holds(tile.axis.name))):
                yield places[0], places[1]
