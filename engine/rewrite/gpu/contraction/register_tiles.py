"""Writes a product as tiles in shared memory, under a tile of results in each thread's registers."""

from dataclasses import dataclass

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Expr, Name, Select, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.statements import Break, If
from modelblaster.engine.ir.types import BOOL, Space, Type
from modelblaster.engine.rewrite.gpu.cluster import Cluster
from modelblaster.engine.rewrite.gpu.contraction.blocks import BlockWriter
from modelblaster.engine.rewrite.gpu.contraction.epilogue import finish, order_reads
from modelblaster.engine.rewrite.gpu.contraction.fetch import Fetch
from modelblaster.engine.rewrite.gpu.contraction.grid import (
    Spread,
    Tiled,
    introduce_loop,
    name_thread,
    steps_of_tile,
)
from modelblaster.engine.rewrite.gpu.contraction.outputs import COUNTERS, Outputs, carried_by
from modelblaster.engine.rewrite.gpu.contraction.product import Product, Staged
from modelblaster.engine.rewrite.gpu.contraction.slices import Slices
from modelblaster.engine.rewrite.gpu.contraction.vectors import WIDEST, copy_vector, lanes_of
from modelblaster.targets.device import Device

_MAX_RESULT_BYTES = 512  # half of a thread's registers
RUN = 4  # neighbouring results of one thread, so that it reads shared memory 16 bytes at a time

Room = tuple[tuple[int, int, Type], int]  # the side, padding and type of a shared tile, and its number among such


@dataclass(frozen=True)
class Shape:
    rows: int
    cols: int
    depth: int
    each_rows: int
    each_cols: int
    buffers: int = 2
    vectors: int = 1
    blocks: int = 0  # that the compiler should fit on a multiprocessor, or 0 to leave that to it
    order: int = 0  # of a step's results: by rows, by rows to and fro, by columns to and fro, by columns
    slices: int = 1  # groups of threads that share out the steps of a tile

    @property
    def group(self) -> int:
        return self.rows // self.each_rows * (self.cols // self.each_cols)

    @property
    def threads(self) -> int:
        return self.group * self.slices

    def tile(self, staged: Staged) -> int:
        return (self.rows, self.cols)[staged.side]

    def lanes(self, staged: Staged) -> int:
        lanes = lanes_of(staged.element.type) if self.vectors and staged.is_dense else 1
        return lanes if self.tile(staged) * self.depth % (self.threads * lanes) == 0 else 1

    def goes_downwards(self, staged: Staged) -> bool:
        """In a deep tile, a thread that stayed at one step would read short pieces, or store to one bank."""
        tile, at_once = self.tile(staged), self.threads * self.lanes(staged)
        if at_once == self.threads or self.threads % tile:
            return False
        return self.depth > 16 and at_once // tile >= 8 if staged.along_depth else at_once // self.depth < 32

    def padding(self, staged: Staged) -> int:
        """Elements after each line of a tile, which put a warp's stores to it in different banks."""
        return RUN if staged.along_depth or self.lanes(staged) == 1 else 0

    def rooms(self, product: Product) -> dict[Staged, Room]:
        """The products of a series take turns in the shared tiles that suit them."""
        kinds = [(each.side, self.padding(each), each.element.type.value) for each in product.staged]
        return {each: (kinds[at], kinds[:at].count(kinds[at])) for at, each in enumerate(product.staged)}

    def shared_tiles(self, product: Product) -> dict[Room, Staged]:
        """Each with the first operand that it holds."""
        found: dict[Room, Staged] = {}
        for part in product.series or (product,):
            found |= {room: each for each, room in self.rooms(part).items() if room not in found}
        return found

    def shared_bytes(self, product: Product) -> int:
        tiles = self.shared_tiles(product).values()
        lines = ((self.tile(each) + self.padding(each)) * each.element.type.bytes for each in tiles)
        partial = self.rows * self.cols * sum(name.type.bytes for name in carried_by(product.form))
        return self.buffers * self.depth * sum(lines) + partial * (self.slices > 1)

    @property
    def divides(self) -> bool:
        """Whether the threads share out a tile's elements and its results evenly."""
        pairs = ((self.rows, self.each_rows), (self.cols, self.each_cols))
        if min(self.depth, self.slices, *pairs[0], *pairs[1]) < 1 or self.buffers not in (1, 2) or self.depth % RUN:
            return False
        if any(each % RUN or tile % each for tile, each in pairs) or self.rows // self.each_rows % 2:
            return False
        even = all(tile * self.depth % self.threads == 0 for tile, _ in pairs)
        return even and self.threads % self.depth == 0 and self.depth % self.slices == 0


def result_bytes(product: Product) -> int:
    return sum(max(name.type.bytes, 4) for name in carried_by(product.form))


def objection_to(shape: Shape, product: Product, device: Device) -> str | None:
    if not shape.divides:
        return "the threads cannot share out such a tile evenly"
    if shape.threads > device.max_block:
        return f"a block cannot have {shape.threads} threads on this device"
    if shape.shared_bytes(product) > device.local_memory:
        return "such tiles do not fit in shared memory"
    if shape.slices > 1 and any(each.payload for each in product.form.reductions):
        return "which of two equal extremes it keeps depends on the order of its loop"
    if shape.each_rows * shape.each_cols * result_bytes(product) > _MAX_RESULT_BYTES:
        return "so many results do not fit in a thread's registers"
    return None


class TileWriter(BlockWriter):
    def __init__(
        self, code: Builder, product: Product, shape: Shape, kernel: str, cluster: Cluster | None = None
    ) -> None:
        """A cluster needs a shape with slices."""
        super().__init__(code, product, kernel, (shape.rows, shape.cols), shape.threads)
        self.shape = shape
        self.depth = code.constant("DEPTH", shape.depth, "steps that are staged at a time")
        self.each = [
            code.constant("THREAD_ROWS", shape.each_rows, "results that one thread keeps in registers"),
            code.constant("THREAD_COLS", shape.each_cols),
        ]
        self.slices = None
        if shape.slices > 1:
            self.slices = Slices(code, product.form, self.threads, self.each, shape.slices, cluster)
            self.sharing = cluster.launched if cluster else self.sharing
        self.shared = {room: self._declare_shared(each) for room, each in shape.shared_tiles(product).items()}

    def write(self) -> None:
        code, product = self.code, self.product
        sides = self._begin_block()
        steps = None if product.series else steps_of_tile(code, product.form, product.depth, sides)
        tid = name_thread(code)
        outputs = Outputs(product.form, sides, self._place_thread(self.slices.place(tid) if self.slices else tid))
        if steps is None:
            self._compute_series(outputs, tid)
        else:
            self._compute(outputs, steps, tid)
        order_reads(code, product.form)
        wide = all(lanes_of(each.element.type) == RUN for each in product.form.nest.accesses if each.changes)
        with code.when(self.slices.merge(outputs) if self.slices else None):
            finish(code, outputs, vectors=bool(self.shape.vectors) and wide)

    def _compute(self, outputs: Outputs, steps: Expr, tid: Expr) -> None:
        """Declares one tile of results, and runs the reduction over it."""
        fetches, fast = self._plan_fetches(outputs, steps, tid)
        self._declare(outputs)
        self._loop(outputs, fetches, fast, steps)

    def _compute_series(self, outputs: Outputs, tid: Expr) -> None:
        code, whole = self.code, self.product
        self._declare(outputs)
        for part in whole.series:
            self.product = part
            code.blank()
            with code.block():
                steps = steps_of_tile(code, part.form, part.depth, outputs.sides)
                self._loop(outputs, *self._plan_fetches(outputs, steps, tid), steps)
        self.product = whole

    def _declare(self, outputs: Outputs) -> None:
        self.code.blank()
        outputs.declare(self.code, self.slices.first_values(outputs) if self.slices else None)

    def _plan_fetches(self, outputs: Outputs, steps: Expr, tid: Expr) -> tuple[list[Fetch], Expr | None]:
        """With the condition under which they go in vectors."""
        code, product, sides = self.code, self.product, outputs.sides
        code.comment("The elements of each tile that this thread fetches.")
        depth = Tiled(product.depth, self.depth, steps, as_expr(0))
        fetches = [self._share_out(each, (sides[each.side], depth), tid) for each in product.staged]
        for fetch in fetches:
            fetch.prepare(code)
        return fetches, self._declare_fast([each for each in fetches if each.lanes > 1])

    def _declare_shared(self, staged: Staged) -> Name:
        padding = self.shape.padding(staged)
        buffers = [as_expr(2)] if self.shape.buffers == 2 else []
        shape = [*buffers, self.depth, self.tiles[staged.side] + padding]
        return self.code.array(f"{staged.stem}_tile", staged.element.type, *shape, space=Space.LOCAL, align=WIDEST)

    def _place_thread(self, tid: Expr) -> list[Spread]:
        code = self.code
        code.comment("A thread's results come in runs of 4. Threads pair up, so that a warp reads fewer addresses.")
        down, across = (
            code.constant(name, tile * RUN // each)
            for name, tile, each in zip(("ROW_GAP", "COL_GAP"), self.tiles, self.each, strict=True)
        )
        pair = tid // 2 * RUN
        firsts = code.let("my_row", (pair // across * 2 + tid % 2) * RUN), code.let("my_col", pair % across)
        return [
            Spread(first, each, count, RUN)
            for first, each, count in zip(firsts, self.each, (down, across), strict=True)
        ]

    def _share_out(self, staged: Staged, within: tuple[Tiled, Tiled], tid: Expr) -> Fetch:
        lanes, downwards = self.shape.lanes(staged), self.shape.goes_downwards(staged)
        return Fetch.declare(self.code, staged, within, (tid, self.threads), lanes, downwards)

    def _declare_fast(self, dense: list[Fetch]) -> Expr | None:
        conditions = [each.side.is_whole for each in dense] + [part for each in dense for part in each.aligned()]
        if (condition := all_of(dict.fromkeys(conditions))) is None:
            return None
        return self.code.let("in_vectors", condition, BOOL)

    def _loop(self, outputs: Outputs, fetches: list[Fetch], fast: Expr | None, steps: Expr) -> None:
        code, flat = self.code, self.product.depth
        start, steps = self.slices.of_block(steps, self.depth, flat) if self.slices else (as_expr(0), steps)
        introduce_loop(
            code, self.product.form, "Each turn starts to read one tile, and meanwhile works on the one before."
        )
        with code.loop(code.name(f"first_{flat.stem}", flat.type), start, steps + self.depth, self.depth) as first:
            buffer = code.let("buffer", first // self.depth % 2) if self.shape.buffers == 2 else None
            held = [
                code.array(
                    f"{each.staged.stem}_next",
                    each.staged.element.type,
                    each.count,
                    align=WIDEST if each.lanes > 1 else None,
                )
                for each in fetches
            ]
            with code.when(first < steps):
                self._read(list(zip(fetches, held, strict=True)), fast, first, steps)
            with code.when(first > start):
                self._multiply(outputs, buffer and 1 - buffer, first - self.depth, steps)
            if buffer is None:
                code.barrier()
            with code.when(first < steps):
                for fetch, values in zip(fetches, held, strict=True):
                    with code.loop("e", 0, fetch.count, unroll=True) as e:
                        place, step = fetch.within(e)
                        value = values[e] if fetch.staged.scale is None else fetch.staged.scale * values[e]
                        code.assign(self._tile(fetch.staged, buffer)[step][place], value)
            code.barrier()

    def _tile(self, staged: Staged, buffer: Expr | None) -> Expr:
        tile = self.shared[self.shape.rooms(self.product)[staged]]
        return tile if buffer is None else tile[buffer]

    def _read(self, fetches: list[tuple[Fetch, Name]], fast: Expr | None, first: Expr, steps: Expr) -> None:
        code = self.code

        def one_by_one(in_vectors: bool) -> None:
            for fetch, values in fetches:
                if (fetch.lanes > 1) == in_vectors:
                    with code.loop("e", 0, fetch.count, unroll=True) as e:
                        code.assign(values[e], fetch.guarded(code, e, first, steps))

        if fast is not None:
            with code.when(all_of((fast, first + self.depth <= steps))):
                for fetch, values in fetches:
                    if fetch.lanes > 1:
                        with code.loop("e", 0, fetch.count, fetch.lanes, unroll=True) as e:
                            copy_vector(code, values[e], fetch.run_at(code, e, first)[0], fetch.lanes)
            with code.otherwise():
                one_by_one(in_vectors=True)
        one_by_one(in_vectors=False)

    def _multiply(self, outputs: Outputs, buffer: Expr | None, first: Expr, steps: Expr) -> None:
        code, product = self.code, self.product
        count = self.depth // self.slices.count if self.slices else self.depth
        with code.loop("turn" if self.slices else "step", 0, count, unroll=product.pads or RUN) as turn:
            s = code.let("step", self.slices.own * count + turn) if self.slices else turn
            if not product.pads:
                code.add(If(first + s >= steps, (Break(),)))
            product.depth.bind(code, first + s, outputs.on(product.step, [as_expr(0)] * 2))
            parts = {}
            for each in product.staged:
                spread = outputs.spreads[each.side]
                parts[each] = code.array(f"{each.stem}_part", each.element.type, spread.count)
                with code.loop(COUNTERS[each.side], 0, spread.count, unroll=True) as index:
                    code.assign(parts[each][index], self._tile(each, buffer)[s][spread.at(index)])
            self._update(outputs, parts)

    def _update(self, outputs: Outputs, parts: dict[Staged, Name]) -> None:
        """The order makes a few percent of difference, through the registers that the compiler picks."""
        code, (outer, inner) = self.code, (1, 0) if self.shape.order >= 2 else (0, 1)
        zigzag = self.shape.order in (1, 2)
        with (
            code.loop(COUNTERS[outer], 0, self.each[outer], unroll=True) as slow,
            code.loop("along" if zigzag else COUNTERS[inner], 0, self.each[inner], unroll=True) as fast,
        ):
            if zigzag:
                code.comment("To and fro, so that each result shares an operand with the last.", blank=False)
                fast = code.let(COUNTERS[inner], Select(slow % 2, self.each[inner] - 1 - fast, fast))
            indices = [slow, fast][:: -1 if outer else 1]
            step = self.product.step_on({each: part[indices[each.side]] for each, part in parts.items()})
            outputs.add_clamped(code, outputs.on(step, indices), indices)
