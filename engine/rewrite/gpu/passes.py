"""One pass of a team along its row: the front in vectors or from registers, and the rest as the author wrote it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Cast, Expr, Name, Select, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body, Empty, For
from modelblaster.engine.ir.walk import substitute
from modelblaster.engine.rewrite.gpu.alignment import Alignment
from modelblaster.engine.rewrite.gpu.atomics import redirected
from modelblaster.engine.rewrite.gpu.column_totals import ColumnTotal, column_totals
from modelblaster.engine.rewrite.gpu.grid import declare
from modelblaster.engine.rewrite.gpu.holding import Staged, reused, stage_rows
from modelblaster.engine.rewrite.gpu.staging import Stager, uncommented
from modelblaster.engine.rewrite.gpu.streams import Stream
from modelblaster.engine.rewrite.gpu.sweeps import Rows, Sweep
from modelblaster.targets.language import Language

Arrays = Mapping[object, Name]  # by a stream's key
_GUARDED_LOADS = 8  # NVIDIA's GPUs have seven predicate registers, and each guarded load in flight keeps one


@dataclass(frozen=True)
class Traffic:
    """How a thread moves its share of a row."""

    lanes: int = 1  # elements in a vector
    held: int = 0  # vectors that stay in registers from pass to pass
    batch: int = 1  # if none do, the vectors that are loaded before any is used
    rounds: int = 1  # rows that a team takes in turn, gathering its columns' atomics in registers


class PassWriter:
    """Declares its constants when made. A thread takes the same elements in every pass."""

    def __init__(self, code: Builder, rows: Rows, threads: Expr, traffic: Traffic) -> None:
        self._code, self._rows, self._threads = code, rows, threads
        self._staged = stage_rows(rows, traffic.lanes)
        self._kept = {stream.key for stream in reused(self._staged)} if traffic.held else set()
        self.totals = column_totals(rows, self._staged) if traffic.held and traffic.rounds > 1 else []
        self._holds = bool(self._kept or self.totals)
        if not self._holds and traffic.lanes * traffic.batch == 1:
            self._staged = []
        self._lanes = traffic.lanes if self._staged else 1
        self._width = code.constant("VEC", self._lanes) if self._lanes > 1 else as_expr(1)
        what = "vectors" if self._lanes > 1 else "values"
        self._items: Expr | None = None
        if self._holds:
            self._items = code.constant("HELD", traffic.held, f"{what} that a thread keeps in registers")
        elif self._staged and traffic.batch > 1:
            self._items = code.constant("BATCH", traffic.batch, f"{what} that a thread loads before it waits")
        self._stager = Stager(code, self._lanes, self._width)
        self._arrays: dict[object, Name] = {}
        self._parts: list[tuple[ColumnTotal, Name]] = []
        self._front: Expr | None = None
        self._lane: Expr = as_expr(0)
        self._live: Expr | None = None

    @property
    def preamble(self) -> tuple[str, ...]:
        return self._stager.preamble

    def begin(self, lane: Expr, live: Expr | None) -> None:
        self._lane, self._live = lane, live
        self._code.blank()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Goes round the rows that a team takes in turn, and then applies their columns' totals."""
        code, shape = self._code, (self._items or 1, self._width)
        code.comment("This thread's share of each column's total, over the rows of its block.")
        self._parts = [
            (each, code.array(f"{each.updates.buffer.id}_part", each.updates.type, *shape)) for each in self.totals
        ]
        with self._each_column() as (item, lane):
            for total, part in self._parts:
                code.assign(part[item][lane], total.updates.identity)
        code.blank()
        yield
        code.blank()
        with self._each_column() as (item, lane):
            position = (item * self._threads + self._lane) * self._width + lane
            column = code.let("column", position, self._rows.main.span.name.type)
            for total, part in self._parts:
                counter = total.sweep.span.name
                value = column if column.type.value == counter.type.value else Cast(column, of=counter.type.value)
                element = substitute(total.updates.accesses[0].element, {counter.id: value})
                total.updates.apply(code, element, part[item][lane])

    @contextmanager
    def _each_column(self) -> Iterator[tuple[Expr, Expr]]:
        code = self._code
        with (
            code.loop("k", 0, self._items or 1, unroll=True) as item,
            code.loop("e", 0, self._width, unroll=True) as lane,
        ):
            yield item, lane

    def write(self, sweep: Sweep) -> None:
        code, outermost = self._code, (*sweep.around, sweep.loop)[0]
        staged = next((each for each in self._staged if each.sweep is sweep), None)
        if staged is not None:
            self._front = self._front or self._declare_front(sweep)
            new = [each for each in staged.streams if each.key in self._kept and each.key not in self._arrays]
            self._arrays |= self._load(sweep, new, "row", as_expr(0))
        if outermost.comments or outermost.blank_before:
            code.add(Empty(comments=outermost.comments, blank_before=outermost.blank_before))
        self._within(sweep.around, lambda: self._loops(sweep, staged))

    def _within(self, around: tuple[For, ...], write: Callable[[], None]) -> None:
        if not around:
            write()
            return
        with self._code.nested(lambda body: replace(around[0], body=body, comments=(), blank_before=False)):
            self._code.add(*around[0].body[:-1])
            self._within(around[1:], write)

    def _loops(self, sweep: Sweep, staged: Staged | None) -> None:
        code, span, body = self._code, sweep.span, sweep.loop.body
        start, unroll = span.start, 4
        if staged is not None:
            assert self._front is not None
            self._front_part(staged, self._front)
            if self._lanes == 1 and not self._holds:
                return
            start = Select(self._front > start, self._front, start) if Poly.of(start) else self._front
            body, unroll = uncommented(body), int(self._holds)  # unrolled, it would take the row's registers
        with code.when(self._live), code.loop(span.name, start + self._lane, span.stop, self._threads, unroll):
            code.add(*body)

    def _declare_front(self, sweep: Sweep) -> Expr:
        code, stop = self._code, sweep.span.stop
        whole = stop - stop % self._width
        if self._holds and self._items:
            code.comment(
                "The front of the row stays in registers from pass to pass. What does not fit, or is not aligned,",
                "is left to the plain loop that ends each pass.",
            )
            room = code.constant("ROOM", self._threads * self._items * self._width)
            whole = Select(stop < room, whole, room)
        elif self._lanes > 1:
            code.comment("Whole vectors first. A plain loop takes the tail, or all of a row that is not aligned.")
        usable = [self._live]
        if self._lanes > 1:
            streams = [stream for each in self._staged for stream in each.streams]
            usable.append(code.let("aligned", Alignment(self._rows.layout, self._lanes).test(streams, self._width)))
        test = all_of(usable)
        whole = whole if test is None else Select(test, whole, as_expr(0))
        return stop if whole == stop else code.let("front", whole, sweep.span.name.type)

    def _front_part(self, staged: Staged, front: Expr) -> None:
        code, sweep = self._code, staged.sweep
        counter, step = sweep.span.name, self._threads * self._width
        if self._holds:
            with self._each_item(sweep, as_expr(0)) as (item, first):
                self._vector(staged, first, self._arrays, item)
        elif self._items:
            base = code.scratch().name(f"{counter.id}_batch", counter.type.value)
            with code.loop(base, 0, front, step * self._items):
                arrays = self._load(sweep, [each for each in staged.streams if each.loaded], "v", base)
                with self._each_item(sweep, base) as (item, first):
                    self._vector(staged, first, arrays, item)
        else:
            start = code.scratch().name(f"{counter.id}0", counter.type.value)
            with code.loop(start, self._lane * self._width, front, step, unroll=2):
                self._vector(staged, start, {}, as_expr(0))

    @contextmanager
    def _each_item(self, sweep: Sweep, base: Expr, clamped: bool = False) -> Iterator[tuple[Expr, Expr]]:
        """Gives each vector's number, and where it starts."""
        code, first, front = self._code, sweep.span.name, self._front
        assert self._items is not None and front is not None
        if clamped:
            code.comment(
                "Past the end it loads the last again, as guards would let few loads start at once.", blank=False
            )
        is_some = front > 0 if clamped and self._holds else None
        with code.when(is_some), code.loop("k", 0, self._items, unroll=True) as item:
            position = base + (item * self._threads + self._lane) * self._width
            if clamped:
                position = code.let("wanted", position, first.type)
                position = Select(position < front, position, front - self._width)
            if self._lanes > 1:
                first = code.let(f"{first.id}0", position, first.type)
            else:
                declare(code, first, position)
            with code.when(None if clamped else first < front):
                yield item, first

    def _load(self, sweep: Sweep, streams: list[Stream], suffix: str, base: Expr) -> dict[object, Name]:
        if self._items is None:
            return {}
        arrays: dict[object, Name] = {each.key: self._stager.array(each, suffix, self._items) for each in streams}
        if loaded := [each for each in streams if each.loaded]:
            with self._each_item(sweep, base, clamped=self._are_many(loaded)) as (item, first):
                for stream in loaded:
                    self._stager.load(stream, arrays[stream.key][item], first)
        return arrays

    def _are_many(self, loaded: list[Stream]) -> bool:
        written = {each.buffer for each in self._rows.nest.accesses if each.changes}
        is_deep = self._code.language is Language.CUDA and evaluate(self._items or as_expr(1), {}) > _GUARDED_LOADS
        return is_deep and written.isdisjoint(each.buffer for each in loaded)

    def _vector(self, staged: Staged, first: Expr, arrays: Arrays, item: Expr) -> None:
        stager, sweep = self._stager, staged.sweep
        slots: list[tuple[Stream, Expr]] = []
        for stream in staged.streams:
            if stream.key in arrays:
                slots.append((stream, arrays[stream.key][item]))
            elif self._lanes > 1:
                slots.append((stream, stager.array(stream, "v")))
                if stream.loaded:
                    stager.load(stream, slots[-1][1], first)
        if self._lanes == 1:
            self._point(sweep, stager.rewired(self._gathered(sweep, item, as_expr(0)), slots, None))
        else:
            with self._code.loop("e", 0, self._width, unroll=True) as lane:
                declare(self._code, sweep.span.name, first + lane)
                self._point(sweep, stager.rewired(self._gathered(sweep, item, lane), slots, lane))
        for stream, slot in slots:
            if stream.stored and not (stream.key in self._kept and self._is_stored_later(stream, staged)):
                stager.store(stream, slot, first)

    def _gathered(self, sweep: Sweep, item: Expr, lane: Expr) -> Body:
        body = sweep.loop.body
        parts = [
            total.updates.into(self._code, part[item][lane]) for total, part in self._parts if total.sweep is sweep
        ]
        return redirected(body, {key: change for each in parts for key, change in each.items()}) if parts else body

    def _point(self, sweep: Sweep, body: Body) -> None:
        with self._code.when(sweep.span.name >= sweep.span.start if Poly.of(sweep.span.start) else None):
            self._code.add(*body)

    def _is_stored_later(self, stream: Stream, staged: Staged) -> bool:
        at = next(n for n, each in enumerate(self._staged) if each is staged)
        later = (other for each in self._staged[at + 1 :] for other in each.streams)
        return any(other.stored and other.key == stream.key for other in later)
