"""Writes a sum of products for the tensor cores: a ring of tiles in shared memory, and a tile of sums for each warp."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.expressions import Binary, Call, Construct, Expr, Name, Operand, Unary, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.logic import all_of, negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import Printer, show
from modelblaster.engine.ir.statements import Body, Evaluate, Opaque, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import BOOL, FLOAT, UINT, VOID, Scalar, Space, Type
from modelblaster.engine.rewrite.gpu.contraction.blocks import BlockWriter
from modelblaster.engine.rewrite.gpu.contraction.epilogue import finish
from modelblaster.engine.rewrite.gpu.contraction.fetch import Fetch
from modelblaster.engine.rewrite.gpu.contraction.grid import (
    Spread,
    Tiled,
    after,
    count_steps,
    introduce_loop,
    name_thread,
)
from modelblaster.engine.rewrite.gpu.contraction.mma import KINDS, Helpers
from modelblaster.engine.rewrite.gpu.contraction.outputs import COUNTERS, Outputs
from modelblaster.engine.rewrite.gpu.contraction.product import Product, Staged
from modelblaster.engine.rewrite.gpu.contraction.tensor_shape import FRAGMENT, Shape
from modelblaster.engine.rewrite.gpu.contraction.vectors import WIDEST, is_multiple
from modelblaster.engine.workload.case import Subject

_NOWHERE = (as_expr(0), as_expr(0))


class TensorWriter(BlockWriter):
    def __init__(self, code: Builder, product: Product, shape: Shape, subject: Subject) -> None:
        unit, kernel = subject.unit, subject.kernel.name
        helpers = Helpers(unit.text[: subject.kernel.span.start], unit.identifiers)
        self.printer = Printer(code.dialect, Style.of(unit, subject.kernel), spelled=subject.kernel.spelled)
        self._first_step = code.name(f"first_{product.depth.stem}", product.depth.type)
        super().__init__(code, product, kernel, (shape.rows, shape.cols), shape.threads)
        self.shape, self.helpers = shape, helpers
        self.staged = sorted(product.staged, key=lambda each: each.side)
        self.element = self.staged[0].element.type.value
        self.piece = WIDEST // self.element.bytes
        self.depth = code.constant("DEPTH", shape.slices * 2 * self.piece, "steps that are staged at a time")
        self.slices = code.constant("SLICES", self.depth // (2 * self.piece), "instructions along the depth")
        self.stages = code.constant("STAGES", shape.stages, "tiles in shared memory: one in use, the rest arriving")
        self.warp = [
            code.constant("WARP_ROWS", shape.warp_rows, "sums that one warp keeps in registers"),
            code.constant("WARP_COLS", shape.warp_cols),
        ]
        self.shared = [self._declare_shared(each) for each in self.staged]

    def write(self) -> None:
        code, product = self.code, self.product
        sides = self._begin_block()
        depth = Tiled(product.depth, self.depth, count_steps(code, product.depth), as_expr(0))
        tid = name_thread(code)
        self.lane = code.let("lane", tid % WARP, UINT)
        across = self.tiles[1] // self.warp[1]
        self.corner = [
            code.let("warp_row", tid // WARP // across * self.warp[0]),
            code.let("warp_col", tid // WARP % across * self.warp[1]),
        ]
        spreads = [
            Spread(code.let("my_row", self.corner[0] + self.lane // 4), self.warp[0] // 8, as_expr(8)),
            Spread(code.let("my_col", self.corner[1] + self.lane % 4 * 2), self.warp[1] // 4, as_expr(8), 2),
        ]
        outputs = Outputs(product.form, sides, spreads)
        code.comment("Where this lane starts to read the warp's fragments.")
        self.reads = [self._declare_reads(each) for each in self.staged]
        code.comment("The elements of each tile that this thread fetches.")
        fetches = [self._share_out(each, (sides[each.side], depth), tid) for each in self.staged]
        for fetch in fetches:
            fetch.prepare(code)
        fast = self._declare_fast([each for each in fetches if each.lanes > 1], depth)
        code.blank()
        outputs.declare(code)
        self._loop(outputs, fetches, fast, depth.count)
        stored = [each.element.type for each in product.form.nest.accesses if each.changes]
        finish(code, outputs, vectors=all(each.lanes == 1 and each.is_float for each in stored))

    def _declare_shared(self, staged: Staged) -> Name:
        extents = [self.tiles[staged.side], self.depth][:: 1 if staged.along_depth else -1]
        return self.code.array(f"{staged.stem}_tile", self.element, self.stages, *extents, space=Space.LOCAL, align=128)

    def _share_out(self, staged: Staged, within: tuple[Tiled, Tiled], tid: Expr) -> Fetch:
        lanes = self.piece if staged.is_dense else 1
        fits = (self.shape.rows, self.shape.cols)[staged.side] <= self.shape.threads * lanes
        return Fetch.declare(self.code, staged, within, (tid, self.threads), lanes, fits and not staged.along_depth)

    def _declare_fast(self, dense: list[Fetch], depth: Tiled) -> Expr | None:
        ends = [is_multiple((depth if each.staged.along_depth else each.side).count, each.lanes) for each in dense]
        condition = all_of(dict.fromkeys([*(part for each in dense for part in each.aligned()), *ends]))
        return condition and self.code.let("in_vectors", condition, BOOL)

    def _call(self, helper: str, *args: Operand, of: Type = VOID, template: str = "") -> Call:
        return Call(self.helpers(helper) + template, tuple(map(as_expr, args)), of=of)

    def _address(self, staged: Staged, stage: Expr, own: Sequence[Expr], further: Sequence[Expr] = _NOWHERE) -> Expr:
        """The element `further` on from a thread's `own` place and step.

        The permutation repeats every 8 lines, so whole eights are added to the base, where they cost nothing.
        """
        order = slice(None, None, 1 if staged.along_depth else -1)
        (line, at), (down, across) = own[order], further[order]
        tile: Expr = self.shared[staged.side][stage]
        if all(factor % 8 == 0 for _, factor in Poly.of(down).terms):
            tile += down
        else:
            line += down
        pointer = replace(self.element, depth=1)
        return self._call("swizzled", tile, line, at + across, of=pointer)

    def _loop(self, outputs: Outputs, fetches: list[Fetch], fast: Expr | None, steps: Expr) -> None:
        code = self.code
        copy_tile = self._declare_copy(fetches, fast, steps)
        introduce_loop(
            code, outputs.form, "Each turn works on the oldest tile, and starts to replace the last one used."
        )
        lead = code.constant("LEAD", (self.stages - 1) * self.depth)
        with code.loop(self._first_step, 0, lead, self.depth, unroll=True) as first:
            code.add(copy_tile(first))
        with code.loop(self._first_step, 0, steps, self.depth) as first:
            stage = code.let("stage", first // self.depth % self.stages)
            code.add(Evaluate(self._call("wait_for_copies", template=f"<{show(self.stages - 2)}>")))
            code.barrier()
            code.add(copy_tile(first + lead))
            parts = [
                code.array(f"{each.stem}_part", UINT, self.slices, self.warp[each.side] // FRAGMENT, 4)
                for each in self.staged
            ]
            with code.loop("slice", 0, self.slices, unroll=True) as at:
                for each, part in zip(self.staged, parts, strict=True):
                    self._load(each, part[at], stage, at * (2 * self.piece))
                if not self.shape.rounded:
                    self._multiply(outputs, parts, at)
            if self.shape.rounded:
                self._multiply_rounded(outputs, parts)
        code.add(Evaluate(self._call("wait_for_copies", template="<0>")))

    def _declare_copy(self, fetches: list[Fetch], fast: Expr | None, steps: Expr) -> Callable[[Expr], Stmt]:
        """A lambda, for which the IR has no node, so its body is printed here."""
        code, first = self.code, self._first_step
        name, printer = code.name("copy_tile").id, self.printer

        def wrap(body: Body) -> Stmt:
            head = f"const auto {name} = [&]({printer.type(first.type)} {first.id}) {{"
            return Opaque("\n".join([head, *printer.body(body, 2), *printer.body([Opaque("};")], 1)]))

        code.blank()
        with code.nested(wrap):
            stage = code.let("stage", first // self.depth % self.stages)
            dense = [each for each in fetches if each.lanes > 1]
            for fetch in (each for each in fetches if each.lanes == 1):
                self._copy_elements(fetch, stage, steps)
            if fast is not None:
                with code.when(negate(fast)):
                    for fetch in dense:
                        self._copy_elements(fetch, stage, steps)
                code.comment(
                    "No branch round these, so that the compiler can put them between the multiplications.", blank=False
                )
                for fetch in dense:
                    self._copy_runs(fetch, stage, steps, fast)
            code.add(Evaluate(self._call("commit_copies")))
        return lambda step: Evaluate(Call(name, (step,), of=VOID))

    def _copy_elements(self, fetch: Fetch, stage: Expr, steps: Expr) -> None:
        code = self.code
        # The rare way stays rolled up, so that it costs the usual one no registers.
        with code.loop("e", 0, fetch.count, unroll=True if fetch.lanes == 1 else 4) as e:
            value = fetch.guarded(code, e, self._first_step, steps)
            code.assign(code.let("to", self._address(fetch.staged, stage, fetch.within(e)))[0], value)

    def _copy_runs(self, fetch: Fetch, stage: Expr, steps: Expr, fast: Expr) -> None:
        code = self.code
        with code.loop("e", 0, fetch.count, fetch.lanes, unroll=True) as e:
            element, place, step = fetch.run_at(code, e, self._first_step)
            further = [as_expr(0), e // fetch.lanes * fetch.gap][:: -1 if not fetch.downwards else 1]
            to = code.let("to", self._address(fetch.staged, stage, (fetch.place, fetch.step), further))
            inside = Binary("&&", place < fetch.side.count, step < steps)
            code.add(Evaluate(self._call("copy_async_if", fast, to, Unary("&", element), inside)))

    def _quarter(self, staged: Staged, number: Expr) -> tuple[Expr, Expr]:
        """A fragment is four quarters, halved along the side and along the depth in the order that `mma` wants."""
        side, depth = [number % 2, number // 2][:: -1 if staged.side else 1]
        return side * 8, depth * self.piece

    def _by_element(self, staged: Staged) -> bool:
        """The instruction that transposes knows only 16-bit elements."""
        return self.element.scalar is Scalar.F32 and not staged.along_depth

    def _declare_reads(self, staged: Staged) -> tuple[Expr, Expr]:
        lane = self.lane
        if self._by_element(staged):
            place, step = lane // 4, lane % 4
        else:
            place, step = self._quarter(staged, lane // 8)
            place, step = (place + lane % 8, step) if staged.along_depth else (place, step + lane % 8)
        place = self.code.let(
            f"{staged.stem}_read_{self.product.sides[staged.side].stem}", after(self.corner[staged.side], place)
        )
        return place, self.code.let(f"{staged.stem}_read_step", step)

    def _load(self, staged: Staged, part: Expr, stage: Expr, step: Expr) -> None:
        code, own = self.code, self.reads[staged.side]
        with code.loop(COUNTERS[staged.side], 0, self.warp[staged.side] // FRAGMENT, unroll=True) as index:
            further = index * FRAGMENT, step
            if not self._by_element(staged):
                helper = "load_fragment" if staged.along_depth else "load_fragment_transposed"
                code.add(Evaluate(self._call(helper, part[index], self._address(staged, stage, own, further))))
            if self.element.scalar is Scalar.F32:
                with code.loop("q", 0, 4, unroll=True) as q:
                    bits: Expr = part[index][q]
                    if self._by_element(staged):
                        place, at = self._quarter(staged, q)
                        value = self._address(staged, stage, (own[0] + place, own[1] + at), further)[0]
                        bits = Call("__float_as_uint", (value,), of=UINT)
                    code.assign(part[index][q], self._call("round_to_tf32", bits, of=UINT))

    @contextmanager
    def _fragments(self) -> Iterator[tuple[Expr, Expr]]:
        with (
            self.code.loop(COUNTERS[0], 0, self.warp[0] // FRAGMENT, unroll=True) as ti,
            self.code.loop(COUNTERS[1], 0, self.warp[1] // 8, unroll=True) as tj,
        ):
            yield ti, tj

    def _mma(self, sums: list[Expr], parts: list[Name], at: Expr, ti: Expr, tj: Expr) -> None:
        operands = parts[0][at][ti], Unary("&", parts[1][at][tj // 2][tj % 2 * 2])
        self.code.add(Evaluate(self._call(f"mma_{KINDS[self.element.scalar]}", *sums, *operands)))

    def _multiply(self, outputs: Outputs, parts: list[Name], at: Expr) -> None:
        total = self.product.form.reductions[0].variable
        with self._fragments() as (ti, tj):
            self._mma([Unary("&", outputs.held(total, (2 * ti + row, 2 * tj))) for row in (0, 1)], parts, at, ti, tj)

    def _multiply_rounded(self, outputs: Outputs, parts: list[Name]) -> None:
        code, total = self.code, self.product.form.reductions[0].variable
        code.comment("Tensor cores round towards zero, which would bias a long sum, so they add up one tile only.")
        with self._fragments() as (ti, tj):
            zero = Construct((number(0, FLOAT),), of=replace(FLOAT, depth=1))
            fresh = code.array("fresh", FLOAT, 4, value=zero)
            with code.loop("slice", 0, self.slices, unroll=True) as at:
                self._mma([fresh, fresh + 2], parts, at, ti, tj)
            with code.loop("q", 0, 4, unroll=True) as q:
                code.assign(outputs.held(total, (2 * ti + q // 2, 2 * tj + q % 2)), fresh[q], "+")
