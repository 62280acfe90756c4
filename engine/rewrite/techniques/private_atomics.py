"""Gathers a block's atomics in shared memory or registers, and applies them once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Index, Name, Thread, Unary, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import Body, Evaluate, Stmt
from modelblaster.engine.ir.types import INT, SIZE, UINT, Space
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.rewrite.gpu.atomics import Updates, call_of, find_updates, redirected
from modelblaster.engine.rewrite.gpu.layout import Layout, distinct, power_of_two
from modelblaster.engine.rewrite.gpu.merge import Team, merge
from modelblaster.engine.rewrite.gpu.point_shape import point_shape, widest_lanes
from modelblaster.engine.rewrite.gpu.points import PointWriter
from modelblaster.engine.rewrite.gpu.strided import summing_nest
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_BLOCKS_PER_UNIT = 4
_SPARE = 4096  # bytes of shared memory left for merging totals


class PrivateAtomics(Technique):
    """Histograms, and sums or extremes that every thread adds to one address.

    A block keeps `copies` of the bins, and each of its `threads` takes `rounds` times `items` vectors of `vector`
    points. A bin past those that the workload has still goes straight to memory, so nothing is assumed of the data.
    """

    name = "private-atomics"
    summary = "Each block gathers its atomics in shared memory or registers, and applies them once"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        plan, device = _plan(context), context.device
        lanes = widest_lanes(plan.layout)
        items, threads = 4 if lanes <= 4 else 2, min(512 if plan.bytes <= 16384 else 1024, device.max_block)
        most = 1
        while plan.bytes and most < WARP and plan.bytes * most * 2 <= device.local_memory - _SPARE:
            most *= 2
        # Every block ends with atomics of its own, so there are only as many as fill the device a few times.
        rounds = power_of_two(plan.layout.points / (threads * lanes * items * device.compute_units * _BLOCKS_PER_UNIT))
        usual = {"vector": lanes, "items": items, "threads": threads, "rounds": rounds, "copies": 1}
        if any(each.type.is_float for each, _ in plan.binned) or lanes > 4:
            usual["copies"] = most  # there, it is shared memory that is the limit
        changes: list[Params] = [{}, {"copies": 1}, {"copies": most}, {"rounds": rounds * 2}]
        changes += [{"rounds": max(rounds // 2, 1)}, {"threads": threads // 2, "rounds": rounds * 2}]
        changes += [{"copies": min(most, 8)}, {"items": items // 2, "rounds": rounds * 2}, {"vector": 1, "items": 8}]
        return distinct({**usual, **change} for change in changes)

    def apply(self, context: Context, params: Params) -> Rewrite:
        plan = _plan(context)
        if plan.bytes * params["copies"] > context.device.local_memory - _SPARE:
            raise DeclinedError("that many copies of the bins do not fit in shared memory")
        return _Writer(plan, params).rewrite()


@dataclass(frozen=True)
class _Plan:
    layout: Layout
    totals: list[Updates]  # to one address
    binned: list[tuple[Updates, int]]  # with the number of bins

    @property
    def bytes(self) -> int:
        return sum(updates.type.bytes * count for updates, count in self.binned)


def _plan(context: Context) -> _Plan:
    layout = Layout(context, with_inner_axes(summing_nest(context.subject)))
    found = find_updates(layout.nest)
    if not found:
        raise DeclinedError("it has no atomic sum, extreme or mask whose result goes unused")
    plan = _Plan(layout, [each for each in found if each.depends_on(layout.nest) == set()], [])
    for updates in (each for each in found if each not in plan.totals):
        sizes = [
            layout.size(case.buffers[updates.buffer.id].elements)
            for case in context.subject.cases
            if updates.buffer.id in case.buffers
        ]
        count = max((size or 0 for size in sizes), default=0)
        if count > 0 and plan.bytes + count * updates.type.bytes <= context.device.local_memory - _SPARE:
            plan.binned.append((updates, count))
    if not plan.totals and not plan.binned:
        raise DeclinedError(f"`{found[0].buffer.id}` does not fit in shared memory")
    return plan


class _Writer:
    def __init__(self, plan: _Plan, params: Params) -> None:
        self._plan = plan
        self._code = code = Builder.for_unit(plan.layout.context.subject.unit, plan.layout.nest.names)
        shape = point_shape(plan.layout, params)
        self._points = PointWriter(code, plan.layout, shape)
        self._threads = self._points.across * self._points.down
        self._copies = code.constant("COPIES", params["copies"]) if params["copies"] > 1 and plan.binned else None
        lane = code.thread(Thread.LOCAL, 1) * self._points.across if shape.down > 1 else as_expr(0)
        self._lane = code.let("lane", lane + code.thread(Thread.LOCAL))

    def rewrite(self) -> Rewrite:
        code, plan, nest = self._code, self._plan, self._plan.layout.nest
        totals = [(each, code.var(f"{each.buffer.id}_part", each.type, each.identity)) for each in plan.totals]
        changes = {key: change for each, total in totals for key, change in each.into(code, total).items()}
        bins = [(each, *self._declare_bins(each, count)) for each, count in plan.binned]
        for updates, array, count in bins:
            changes |= {
                id(each.statement): self._to_bins(updates, each.element, array, count) for each in updates.accesses
            }
        if bins:
            code.barrier()
        code.blank()
        self._points.work(redirected(nest.body, changes))
        code.blank()
        if bins:
            code.barrier()
        for updates, array, count in bins:
            self._flush(updates, array, count)
        merge(code, Team(self._lane, self._threads), [each.reduction(code, total) for each, total in totals])
        for updates, total in totals:
            updates.apply(code, updates.accesses[0].element, total, Binary("==", self._lane, as_expr(0)))
        changed = [*plan.totals, *(each for each, _ in plan.binned)]
        names = " and ".join(f"`{each.buffer.id}`" for each in changed)
        assumptions = dict.fromkeys([*nest.assumptions, *(text for each in changed for text in each.assumptions)])
        note = f"Each block gathers its updates to {names} privately and applies them once, so few atomics contend."
        return self._points.rewrite(note, tuple(assumptions))

    def _declare_bins(self, updates: Updates, size: int) -> tuple[Name, Expr]:
        code, copies = self._code, self._copies
        code.comment("This block's own bins. Any past these are updated in place.")
        count = code.constant("BINS", size)
        array = code.array(f"block_{updates.buffer.id}", updates.type, count * (copies or 1), space=Space.LOCAL)
        with code.loop("slot", self._lane, count * (copies or 1), self._threads) as slot:
            code.assign(array[slot], updates.identity)
        return array, count

    def _to_bins(self, updates: Updates, element: Expr, array: Name, count: Expr) -> Callable[[Stmt], Body]:
        outer = self._code.scratch()

        def update(statement: Stmt) -> Body:
            code, call, whole = outer.scratch(), call_of(statement), expand(element)
            assert isinstance(whole, Index)
            base, offset = split_pointer(call.args[0])
            index = offset if base == updates.buffer else whole.index
            if not isinstance(index, Name):
                index = code.let("bin", index, index.type if index.type.bytes >= 4 else INT)
                outer.name(index.id)
            slot = index * self._copies + self._lane % self._copies if self._copies else index
            unsigned = index if index.type.is_unsigned else Cast(index, of=SIZE if index.type.bytes > 4 else UINT)
            with code.when(unsigned < count):
                code.add(Evaluate(replace(call, args=(Unary("&", array[slot]), *call.args[1:]))))
            with code.otherwise():
                code.add(Evaluate(replace(call, args=(Unary("&", updates.buffer[index]), *call.args[1:]))))
            return code.body

        return update

    def _flush(self, updates: Updates, array: Name, count: Expr) -> None:
        code, copies = self._code, self._copies
        with code.loop("slot", self._lane, count, self._threads) as slot:
            amount: Expr = array[slot]
            if copies:
                amount = code.var("total", updates.type, updates.identity)
                with code.loop("copy", 0, copies) as copy:
                    # Each thread starts at another copy, and so in another bank.
                    part = array[slot * copies + (copy + self._lane) % copies]
                    code.assign(amount, updates.reduction(code, amount).combine(amount, part))
            updates.apply(code, updates.buffer[slot], amount)


TECHNIQUE = PrivateAtomics()
