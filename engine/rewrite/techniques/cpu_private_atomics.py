"""Atomics gathered in private memory, on a CPU."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.effects import declared, is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Literal, Name, Unary, as_expr
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, If, Stmt
from modelblaster.engine.ir.types import LONG, SIZE, VOID, Type, common_type
from modelblaster.engine.ir.walk import map_bodies, names_in, walk
from modelblaster.engine.rewrite.cpu.ahead import fetches
from modelblaster.engine.rewrite.cpu.along import Along, vector_loops
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.reading import cpu_nest
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.staging import as_written, staged
from modelblaster.engine.rewrite.cpu.tiles import Cut, tiles
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_OPERATORS = {
    "add": "+",
    "sub": "+",
    "inc": "+",
    "dec": "+",
    "and": "&",
    "or": "|",
    "xor": "^",
    "min": "min",
    "max": "max",
}
_MERGES = {"+": "add", "&": "and", "|": "or", "^": "xor", "min": "min", "max": "max"}
_BATCH = 256
_MAX_BYTES = 1 << 18  # of private bins: they live on the stack of a runtime's thread


@dataclass(frozen=True)
class _Target:
    """A buffer whose atomics all gather with one operator."""

    buffer: Name
    op: str
    uses: tuple[Access, ...]
    single: Expr | None  # the one element that they all go to, if they do

    @property
    def of(self) -> Type:
        return replace(self.buffer.type.value, volatile=False)

    @property
    def identity(self) -> Expr:
        stem = {4: "INT", 8: "LONG"}[self.of.bytes]
        if self.op == "min":
            return Literal(0, f"{'U' * self.of.is_unsigned}{stem}_MAX", of=self.of)
        if self.op == "max" and not self.of.is_unsigned:
            return Literal(0, f"{stem}_MIN", of=self.of)
        return Unary("~", number(0, self.of)) if self.op == "&" else as_expr(0)


class CpuPrivateAtomics(Technique):
    """Gathers atomics (histograms, counts, extremes) in private memory, and merges them once for each part.

    A loop round `atomic_cmpxchg` that adds to a float counts as an atomic sum.

    The data is cut into `parts` for each core. Bins past the private ones still go straight to the buffer, so nothing
    is assumed of the indices. With `batch`, that many bins are first worked out in vector lanes, and then counted.
    Declines where an atomic's result is used, or its order matters.
    """

    name = "cpu-private-atomics"
    summary = "Count in private bins, and merge them with one atomic for each bin"
    stage = Stage.SCHEDULE
    kind = DeviceKind.CPU

    def space(self, context: Context) -> Sequence[Params]:
        layout = Layout(context, with_inner_axes(cpu_nest(context)))
        binned = any(each.single is None for each in _targets(layout))
        sums = (each for each in walk(layout.nest.body) if isinstance(each, Binary | Call))
        computed = any(each.op is None or each.op in ("/", "%") or each.type.is_float for each in sums)
        batched = [{"parts": 4, "batch": _BATCH}] if binned and (computed or layout.work > 2) else []
        plain = [{"parts": parts} for parts in (4, 1, 16)]
        return [*batched, *plain] if computed else [*plain, *batched]

    def apply(self, context: Context, params: Params) -> Rewrite:
        layout = Layout(context, with_inner_axes(cpu_nest(context)))
        targets, share = _targets(layout), Share(context, layout.nest, layout.lanes)
        share.assume(REORDERED_SUMS for each in targets if each.of.is_float)
        code, count = share.code, params["parts"] * context.device.compute_units
        axes = sorted(layout.nest.axes, key=lambda axis: -layout.cost(axis.name))
        cut = next((axis for axis in axes if layout.extent(axis) >= 4 * count), max(axes, key=layout.extent))
        parts = code.constant("PARTS", count, "each is gathered privately, and then merged")
        sizes = {each.buffer: _bins(code, context, each, len(targets)) for each in targets if each.single is None}
        batch = code.constant("BATCH", params["batch"], "bins are worked out at a time") if "batch" in params else None
        ahead = fetches(share, layout, axes[-1].name) if sizes and not batch else ()
        size = code.let("part_size", (cut.extent - 1) // parts + 1, LONG)
        with tiles(share, [Cut(cut, size)]) as ranges:
            private = {each.buffer: _start(code, each, sizes.get(each.buffer)) for each in targets}
            body = (*ahead, *layout.nest.body)
            for axis in reversed(axes):
                body = (ranges.get(axis.name.id, axis).loop(body, "unroll 8" if axis is axes[-1] and sizes else None),)
            body = staged(share, body, set(sizes), batch) if batch else body
            body = drop_unused(body)
            uses = [each for each in accesses_in(body, layout.nest.scope) if each.use is Use.ATOMIC]
            _write(share, layout, _privately(body, uses, private, sizes, share))
            code.blank()
            for each in targets:
                _merge(share, each, private[each.buffer], sizes.get(each.buffer))
        note = (
            "Gathers the atomics in private memory and merges them once, so that cores stop fighting over cache lines."
        )
        return share.rewrite(note, [f"One work-group's share of {context.subject.kernel.name}, gathered privately."])


def _targets(layout: Layout) -> list[_Target]:
    nest, found = layout.nest, []
    atomics = [each for each in nest.accesses if each.use is Use.ATOMIC]
    varying = declared(nest.body) | {axis.name.id for axis in nest.axes}
    for buffer in dict.fromkeys(each.buffer for each in atomics):
        uses = tuple(each for each in atomics if each.buffer == buffer)
        calls = [each.node for each in uses if isinstance(each.node, Call) and each.statement == Evaluate(each.node)]
        if len(calls) < len(uses) or not all(is_pure(call.args) for call in calls):
            raise DeclinedError(f"the result of an atomic on `{buffer.id}` is used")
        ops = {_OPERATORS.get((call.op or "").removeprefix("atomic_")) for call in calls}
        if len(ops) > 1 or (op := ops.pop()) is None or (op != "+" and buffer.type.value.is_float):
            raise DeclinedError(f"the order of the atomics on `{buffer.id}` matters")
        first = uses[0].element
        assert isinstance(first, Index)
        fixed = all(each.element == first for each in uses) and not reads_memory(first.index)
        found.append(_Target(buffer, op, uses, first if fixed and not names_in(first) & varying else None))
    if not found:
        raise DeclinedError("it has no atomics")
    return found


def _bins(code: Builder, context: Context, target: _Target, among: int) -> Expr:
    case = context.subject.cases[0]
    elements = int(try_evaluate(case.buffers[target.buffer.id].elements, case.scalars) or 1)
    count = min(max(1 << (elements - 1).bit_length(), 256), _MAX_BYTES // target.of.bytes // among)
    return code.constant(f"PRIVATE_{target.buffer.id.upper()}", count, "any others are updated in place")


def _start(code: Builder, target: _Target, bins: Expr | None) -> Name:
    if bins is None:
        return code.var(f"own_{target.buffer.id}", target.of, target.identity)
    own = code.array(f"own_{target.buffer.id}", target.of, bins)
    with code.loop("entry", 0, bins) as slot:
        code.assign(own[slot], target.identity)
    return own


def _privately(
    body: Body, uses: list[Access], private: dict[Name, Name], sizes: dict[Name, Expr], share: Share
) -> Body:
    done: list[Stmt] = []
    for statement in body:
        use = next((use for use in uses if use.statement is statement), None)
        if use is None:
            done.append(map_bodies(statement, lambda part: _privately(part, uses, private, sizes, share)))
            continue
        assert isinstance(use.node, Call) and isinstance(use.element, Index)
        own, index = private[use.buffer], as_written(use)
        if use.buffer not in sizes:
            done.append(replace(_update(own, use.node), comments=statement.comments))
            continue
        slot = share.code.name("slot", replace(common_type(index.type, index.type), const=True))
        is_private = Cast(slot, of=SIZE) < sizes[use.buffer]
        in_place = _atomically(share, replace(use.node, args=(Unary("&", use.buffer[slot]), *use.node.args[1:])))
        done.append(Declare(slot, index, comments=statement.comments))
        done.append(If(is_private, (_update(own[slot], use.node),), (in_place,)))
    return tuple(done)


def _update(own: Expr, call: Call) -> Assign:
    kind, of = (call.op or "").removeprefix("atomic_"), own.type.value
    value = call.args[1] if len(call.args) > 1 else as_expr(1)
    if value.type.scalar is not of.scalar and not (
        isinstance(value, Literal) and _OPERATORS[kind] == "+" and value.type.is_integer
    ):
        value = Cast(value, of=of)
    if kind in ("min", "max"):
        return Assign(own, Call(kind, (own, value), kind, pure=True, of=of))
    return Assign(own, value, "-" if kind in ("sub", "dec") else _OPERATORS[kind])


def _write(share: Share, layout: Layout, body: Body) -> None:
    """With its atomics gone, the loop may be a plain reduction."""
    try:
        loops = vector_loops(layout, body)
    except DeclinedError:
        share.code.add(*body)
        return
    share.assume(text for each in loops for text in each.assumptions)
    Along(share, loops, share.code.constant("LANES", layout.lanes)).write(body)


def _atomically(share: Share, call: Call) -> Stmt:
    if not call.type.is_float:
        return Evaluate(call)
    place, term = call.args
    term = Unary("-", term) if call.op == "atomic_sub" else term
    return Evaluate(share.library.call("atomic_sum", place, term, on=place[0].type, returns=VOID))


def _merge(share: Share, target: _Target, own: Name, bins: Expr | None) -> None:
    code, first = share.code, target.uses[0].node
    assert isinstance(first, Call)
    name = f"{first.name.partition('_')[0]}_{_MERGES[target.op]}"
    with ExitStack() as nesting:
        value: Expr = own
        element = target.single
        if element is None:
            slot = nesting.enter_context(code.loop("entry", 0, bins or 0))
            value, element = own[slot], target.buffer[slot]
        # One that was never touched may not exist.
        with code.when(Binary("!=", value, target.identity)):
            merge = Call(name, (Unary("&", element), value), f"atomic_{_MERGES[target.op]}", of=target.of)
            code.add(_atomically(share, merge))


TECHNIQUE = CpuPrivateAtomics()
