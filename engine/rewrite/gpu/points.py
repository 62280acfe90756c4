"""The Map schedule: neighbouring threads take neighbouring elements, a few vectors to a thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Expr, Name, Thread, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.rewrite.gpu.alignment import Alignment
from modelblaster.engine.rewrite.gpu.grid import Grid, Tiled, declare
from modelblaster.engine.rewrite.gpu.interior import Interior, strongest
from modelblaster.engine.rewrite.gpu.layout import Layout
from modelblaster.engine.rewrite.gpu.point_shape import PointShape, vector_streams
from modelblaster.engine.rewrite.gpu.staging import Stager, uncommented
from modelblaster.engine.rewrite.gpu.streams import Stream
from modelblaster.engine.rewrite.technique import Rewrite


class PointWriter:
    """Declares a block's place when made. `work` then writes what its threads do."""

    def __init__(self, code: Builder, layout: Layout, shape: PointShape) -> None:
        self._code, self._layout, self._shape = code, layout, shape
        inner, *outer = layout.axes
        self.across = self._constant("THREADS_X" if shape.down > 1 else "THREADS", shape.across)
        self.down = self._constant("THREADS_Y", shape.down)
        self._width = self._constant("VEC", shape.lanes)
        self._items = self._constant("PLANES" if shape.planes else "ROWS" if outer else "UNROLL", shape.items)
        self._rounds = self._constant("ROUNDS", shape.rounds)
        self._stager = Stager(code, shape.lanes, self._width)
        sizes = [self.across * self._width, *([self.down] if outer else []), *[as_expr(1)] * (len(outer) - 1)]
        deep = 1 + shape.planes if outer else 0
        self._stride = sizes[deep]  # on the axis with the items, what a block covers with one item to a thread
        if not outer and shape.lanes > 1 and shape.items * shape.rounds > 1:
            self._stride = code.constant("STEP", self._stride, "points from one of a thread's vectors to the next")
        sizes[deep] = sizes[deep] * self._items * self._rounds
        self._inner = Tiled(inner, sizes[0], aligned=True)
        self._outer = [Tiled(axis, size) for axis, size in zip(outer, sizes[1:], strict=True)]
        self._deep = self._outer[shape.planes] if outer else None
        self._grid = Grid(layout.context.subject, layout.nest, [self._inner, *self._outer])
        self._launch = self._grid.launch(*([self.across, self.down] if shape.down > 1 else [self.across]))
        code.add(*layout.nest.uniform)

    def _constant(self, name: str, value: int) -> Expr:
        kernel = self._layout.context.subject.kernel.name
        return as_expr(1) if value == 1 else self._code.launch_constant(kernel, name, value)

    def work(self, body: Body) -> None:
        """Runs `body`, which stands for the nest's own, at each point. Every thread comes out at the end."""
        code, shape = self._code, self._shape
        corners = self._grid.corners(code)
        for tile in self._outer:
            if tile is self._outer[0]:
                corners[tile.axis.name.id] += self._thread(1) * (self._items if tile is self._deep else 1)
            if tile is not self._deep:
                declare(code, tile.axis.name, corners[tile.axis.name.id])
        column, row = corners[self._inner.axis.name.id] + self._thread(0) * self._width, None
        with self._loop("turn", self._rounds, unroll=False) as turn:
            done = self._stride * self._items * (turn or 0)
            if self._deep is None:
                column = self._first(self._inner, column + done, shape.lanes * shape.items)
            else:
                row = self._first(self._deep, corners[self._deep.axis.name.id] + done, shape.items)
                column = self._first(self._inner, column, shape.lanes)
            if shape.lanes * shape.items > 1 or shape.settle:
                self._both_paths(body, row, column)
            else:
                self._checked(body, row, column)

    def _thread(self, dim: int) -> Expr:
        return self._code.thread(Thread.LOCAL, dim) if (self._shape.across, self._shape.down)[dim] > 1 else as_expr(0)

    def _first(self, tile: Tiled, value: Expr, points: int) -> Name:
        if points > 1:
            return self._code.let(f"{tile.axis.name.id}0", value, tile.index_type)
        declare(self._code, tile.axis.name, value)
        return tile.axis.name

    def _both_paths(self, body: Body, row: Expr | None, column: Expr) -> None:
        code, lanes = self._code, self._shape.lanes
        spans = {self._inner: (column, column + (self._width - 1))}
        if self._deep and row:
            spans[self._deep] = (row, row + (self._items - 1))
        else:
            spans[self._inner] = (column, column + (self._items - 1) * self._stride + (self._width - 1))
        settle = self._shape.settle
        interior = Interior(self._layout, {tile.axis.name.id: span for tile, span in spans.items()}, settle)
        body_inside = interior.simplified(body) if settle else body
        streams = vector_streams(self._layout.with_body(body_inside), lanes)
        tests = [test for tile, span in spans.items() for test in self._holds(tile, *span)] + self._outer_bounds()
        if lanes > 1 and streams:
            tests.insert(0, code.let("aligned", Alignment(self._layout, lanes).test(streams, self._width)))
        code.blank()
        with code.when(all_of(strongest([*tests, *interior.conditions]))):
            self._staged(body_inside, streams, row, column)
        with code.otherwise():
            code.comment("The edges, and whatever else the path above cannot take, go a point at a time.")
            self._checked(uncommented(body), row, column)

    def _holds(self, tile: Tiled, first: Expr, last: Expr | None = None) -> list[Expr]:
        return self._grid.has_work({tile: first}) if tile.size == as_expr(1) else tile.holds(first, last)

    def _outer_bounds(self) -> list[Expr]:
        """For the axes on which a thread has one point."""
        single = [tile for tile in self._outer if tile is not self._deep]
        shared = [tile for tile in single if tile.size != as_expr(1)]
        whole = self._grid.has_work({tile: tile.axis.name for tile in single if tile not in shared})
        return [*whole, *(test for tile in shared for test in tile.holds(tile.axis.name))]

    def _checked(self, body: Body, row: Expr | None, column: Expr) -> None:
        tests = [test for tile in (self._deep, self._inner) if tile for test in self._holds(tile, tile.axis.name)]
        with (
            self._each_item(row, column, unroll=False) as (_, first),
            self._each_lane(first, unroll=False),
            self._code.when(all_of([*self._outer_bounds(), *tests])),
        ):
            self._code.add(*body)

    def _staged(self, body: Body, streams: list[Stream], row: Expr | None, column: Expr) -> None:
        code, stager = self._code, self._stager
        outer = [self._items] if self._shape.items > 1 else []
        arrays = [(stream, stager.array(stream, "v", *outer)) for stream in streams]
        if loaded := [pair for pair in arrays if pair[0].loaded]:
            if outer:
                code.comment("Start every load before waiting for any.", blank=False)
            with self._each_item(row, column) as (item, first):
                for stream, array in loaded:
                    stager.load(stream, _slot(array, item), first)
        with self._each_item(row, column) as (item, first), self._each_lane(first) as lane:
            code.add(*stager.rewired(body, [(stream, _slot(array, item)) for stream, array in arrays], lane))
        if stored := [pair for pair in arrays if pair[0].stored]:
            with self._each_item(row, column) as (item, first):
                for stream, array in stored:
                    stager.store(stream, _slot(array, item), first)

    @contextmanager
    def _loop(self, name: str, count: Expr, unroll: bool) -> Iterator[Name | None]:
        if count == as_expr(1):
            yield None
        else:
            with self._code.loop(name, 0, count, unroll=unroll) as counter:
                yield counter

    @contextmanager
    def _each_item(self, row: Expr | None, column: Expr, unroll: bool = True) -> Iterator[tuple[Name | None, Expr]]:
        """Gives the item's number, and where its vector starts."""
        with self._loop("k", self._items, unroll) as item:
            if item and row and self._deep:
                declare(self._code, self._deep.axis.name, row + item)
            elif item is not None:
                column = column + item * self._stride
                if self._shape.lanes == 1:
                    column = self._first(self._inner, column, 1)
            yield item, column

    @contextmanager
    def _each_lane(self, first: Expr, unroll: bool = True) -> Iterator[Name | None]:
        with self._loop("e", self._width, unroll) as lane:
            if lane is not None:
                declare(self._code, self._inner.axis.name, first + lane)
            yield lane

    def rewrite(self, note: str, assumptions: tuple[str, ...]) -> Rewrite:
        code = self._code
        return Rewrite(
            note,
            drop_unused(code.body),
            launch=self._launch,
            bound_block=True,
            constants=code.constants,
            preamble=self._stager.preamble,
            assumptions=assumptions,
        )


def _slot(array: Expr, item: Expr | None) -> Expr:
    return array if item is None else array[item]
