"""Which tile of the outputs a block computes, and the launch that covers them all."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import product

from modelblaster.engine.forms.contraction import Contraction
from modelblaster.engine.forms.nest import stride
from modelblaster.engine.ir.build import Builder, cdiv
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Alias, Binary, Cast, Expr, Literal, Name, Select, Thread, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.logic import all_of, negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.types import UINT
from modelblaster.engine.ir.walk import names_in, substitute
from modelblaster.engine.rewrite.gpu.contraction.flat import Flat, empty
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language


def after(origin: Expr, offset: Expr) -> Expr:
    """`origin + offset`, without parentheses round a sum."""
    if isinstance(offset, Binary) and offset.op == "+":
        return after(origin, offset.left) + offset.right
    return origin + offset


@dataclass(frozen=True)
class Spread:
    """The positions that one thread holds: runs of `run` neighbours, `gap` apart, from `first` on."""

    first: Expr
    count: Expr
    gap: Expr
    run: int = 1

    def start(self, index: Expr) -> Expr:
        """The first position of the run that holds number `index`."""
        return self.first + index // self.run * self.gap

    def at(self, index: Expr) -> Expr:
        return self.start(index) + index % self.run

    def after(self, origin: Expr) -> "Spread":
        return Spread(origin + self.first, self.count, self.gap, self.run)


@dataclass(frozen=True)
class Tiled:
    """A flat range, and the part of it that the block is at."""

    flat: Flat
    tile: Expr
    count: Expr  # of the whole range
    origin: Expr

    def clamped(self, code: Builder, position: Expr) -> Expr:
        """Past the end, the last position: somewhere that is safe to read, for a result that nobody stores."""
        last = self.count - 1
        if position.type.scalar is last.type.scalar:
            return code.call("min", position, last)
        return Select(position < self.count, position, last)

    @property
    def is_whole(self) -> Expr:
        return self.origin + self.tile <= self.count


def side_of(form: Contraction, names: tuple[Name, ...], label: str, subject: Subject) -> Flat:
    """The axes in the order in which they are stored, so that neighbouring positions are neighbours in memory."""
    nest = form.nest
    axes = sorted((nest.axis(name.id) for name in names), key=lambda axis: -store_stride(form, axis, subject))
    wide = any(each.changes and getattr(each.element, "index", as_expr(0)).type.bytes > 4 for each in nest.accesses)
    return Flat(nest, tuple(axes), label, wide)


def store_stride(form: Contraction, axis: Range, subject: Subject) -> float:
    store = next((each for each in form.nest.accesses if each.changes), None)
    step = store and stride(store, axis.name)
    return abs(step.value(subject.cases[0].scalars) or float("inf")) if step else float("inf")


def begin(code: Builder, form: Contraction) -> None:
    """The author's uniform locals, and the way out when there are no outputs.

    OpenCL leaves that to the launch, as PoCL miscompiles some barriers that follow a `return`.
    """
    code.blank()
    code.add(*form.nest.uniform)
    conditions = list(dict.fromkeys(each for each in map(empty, form.nest.axes) if each is not None))
    if conditions and code.language is Language.CUDA:
        code.return_if(reduce(lambda left, right: Binary("||", left, right), conditions))


def count_steps(code: Builder, depth: Flat, wanted: str = "depth") -> Expr:
    """The number of steps of the reduction, or something less than one if there are none."""
    if depth.is_plain:
        return _named(code, depth, wanted)
    doubts = [each for each in map(empty, depth.ranges) if each is not None]
    safe = len(doubts) < 2 and not depth.type.is_unsigned
    runs = None if safe else all_of(map(negate, dict.fromkeys(doubts)))
    return code.let(wanted, depth.extent if runs is None else Select(runs, depth.extent, as_expr(0)), depth.type)


def steps_of_tile(code: Builder, form: Contraction, depth: Flat, sides: Iterable[Tiled]) -> Expr:
    """In a triangle, a tile goes only as far as its last row or column does."""
    steps = count_steps(code, depth)
    for side, guard in product(sides, form.guards):
        if depth.is_plain and side.flat.is_plain and isinstance(guard, Binary) and guard.op in ("<", "<="):
            place = side.flat.ranges[0].name
            beyond = (Poly.of(guard.right) - place + int(guard.op == "<=")).constant
            if guard.left == depth.ranges[0].name and beyond is not None:
                reach = side.origin + side.tile + (beyond - 1)
                return code.let("reach", Select(reach < steps, reach, steps), depth.type)
    return steps


def introduce_loop(code: Builder, form: Contraction, *lines: str) -> None:
    """What the author wrote above their loop goes above the one that replaces it, before `lines`."""
    theirs = [line for each in form.nest.body if isinstance(each, For) for line in each.comments]
    code.comment(*(line.removeprefix("//").removeprefix(" ") for line in theirs if line.startswith("//")), *lines)


def name_thread(code: Builder) -> Name:
    """Unsigned, which makes dividing it a shift."""
    return code.let("tid", code.thread(Thread.LOCAL), UINT)


def place_block(
    code: Builder, batch: Flat, form: Contraction, *sides: tuple[Flat, Expr], sharing: Expr | int = 1
) -> list[Tiled]:
    """Takes the block's number apart. The grid has one dimension, as the others are limited to 65535."""
    block: Expr = code.let("tile", code.thread(Thread.GROUP) // sharing)
    done: list[Tiled] = []
    for number, (flat, tile) in reversed(list(enumerate(sides))):
        count = _named(code, flat, f"{flat.label}s")
        index = block
        if number or batch.ranges:
            tiles = code.let(f"{flat.stem}_tiles", cdiv(count, tile))
            index, block = block % tiles, block // tiles
        wide = Cast(index, of=flat.type) if flat.type.bytes > 4 else index
        done.insert(0, Tiled(flat, tile, count, code.let(f"first_{flat.stem}", wide * tile, flat.type)))
    batch.bind(code, block, (*form.prologue, *form.guards, *form.step, *form.epilogue))
    return done


def launch_of(code: Builder, threads: Expr, batch: Flat, *sides: tuple[Flat, Expr], sharing: Expr | int = 1) -> Launch:
    """`sharing` blocks work on each tile."""
    derived = declared(batch.nest.uniform)

    def count(flat: Flat) -> Expr:
        if code.language is Language.CUDA:
            return flat.extent
        plain = [isinstance(each, Name | Literal | Alias) and not names_in(each) & derived for each in flat.extents]
        return _product(
            each if sure else code.call("max", each, 0) for each, sure in zip(flat.extents, plain, strict=True)
        )

    blocks = _product([count(batch), *(cdiv(count(flat), tile) for flat, tile in sides)])
    for declare in reversed(batch.nest.uniform):
        if (value := declare.value) is not None:
            same = value.type.scalar is declare.name.type.scalar
            blocks = substitute(blocks, {declare.name.id: value if same else Cast(value, of=declare.name.type.value)})
    return Launch((blocks * sharing,), (threads,), in_blocks=True)


def _product(factors: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: left * right, factors, as_expr(1))


def _named(code: Builder, flat: Flat, wanted: str) -> Expr:
    extent = flat.extent
    return extent if isinstance(extent, Name | Literal | Alias) else code.let(wanted, extent, flat.type)
