"""Groups of threads, in a block or a cluster, that compute the same tile, each over its own slice of the steps."""

from collections.abc import Callable, Sequence
from functools import partial

from modelblaster.engine.forms.contraction import Contraction
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import Builder, cdiv
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Name, Select, as_expr
from modelblaster.engine.ir.statements import Assign, Stmt
from modelblaster.engine.ir.types import UINT, Space
from modelblaster.engine.rewrite.gpu.cluster import Cluster, read_from, reading_others
from modelblaster.engine.rewrite.gpu.contraction.flat import Flat
from modelblaster.engine.rewrite.gpu.contraction.outputs import Outputs


def fold(reduction: Reduction, total: Expr, part: Expr) -> Stmt:
    if reduction.identity is not None:
        return Assign(total, part, reduction.op)
    return Assign(total, reduction.combine(total, part))


class Slices:
    def __init__(
        self, code: Builder, form: Contraction, threads: Expr, each: Sequence[Expr], count: int, cluster: Cluster | None
    ) -> None:
        self.code, self._cluster = code, cluster
        self.count = code.constant("SLICES", count, "groups of threads that share out the steps")
        self._group = code.constant("GROUP", threads // self.count)
        self._partial = {
            one: code.array(f"{one.variable.id}_partial", one.variable.type, *each, self._group, space=Space.LOCAL)
            for one in form.reductions
        }

    def place(self, tid: Expr) -> Expr:
        """Declares a thread's slice, and gives its number within that slice's group."""
        self.own = self.code.let("slice", tid // self._group)
        self._member = self.code.let("member", tid % self._group, UINT)
        return self._member

    def of_block(self, steps: Expr, depth: Expr, flat: Flat) -> tuple[Expr, Expr]:
        """Where this block's steps start and end. Each block of a cluster takes whole tiles of `depth` steps."""
        code, cluster = self.code, self._cluster
        if cluster is None:
            return as_expr(0), steps
        code.comment("The blocks of a cluster share out the steps.")
        share = code.let("share", cdiv(steps, depth * cluster.size) * depth, flat.type)
        start = code.let(f"start_{flat.stem}", cluster.rank * share, flat.type)
        return start, code.let(f"end_{flat.stem}", Select(start + share < steps, start + share, steps), flat.type)

    def first_values(self, outputs: Outputs) -> dict[Name, Expr]:
        """Only the first slice starts from the author's value, where counting it twice would matter."""
        firsts = outputs.first_values
        return {
            each.variable: Select(self._leads, firsts[each.variable], each.identity)
            for each in self._partial
            if each.identity is not None and try_evaluate(firsts[each.variable]) != try_evaluate(each.identity)
        }

    def merge(self, outputs: Outputs) -> Expr:
        """Gives the condition under which a thread then has whole results."""
        code = self.code
        code.comment("The first group gathers the others' results.")
        with code.loop("other", 1, self.count) as other:
            self._offer(outputs, self._is(other))
            code.barrier()
            with code.when(self._is(0)):
                self._gather(outputs, lambda slot: slot)
            code.barrier()
        if self._cluster:
            code.comment("Then the first block gathers the others'.")
            self._offer(outputs, self._is(0))
            with reading_others(code), code.when(self._leads), code.loop("other", 1, self._cluster.size) as other:
                self._gather(outputs, partial(read_from, other))
        return self._leads

    def _offer(self, outputs: Outputs, who: Expr) -> None:
        with self.code.when(who), outputs.each(self.code) as (ti, tj):
            for each, slots in self._partial.items():
                self.code.assign(slots[ti][tj][self._member], outputs.held(each.variable, (ti, tj)))

    def _gather(self, outputs: Outputs, read: Callable[[Expr], Expr]) -> None:
        with outputs.each(self.code) as (ti, tj):
            for each, slots in self._partial.items():
                self.code.add(fold(each, outputs.held(each.variable, (ti, tj)), read(slots[ti][tj][self._member])))

    @property
    def _leads(self) -> Expr:
        first = self._is(0)
        return Binary("&&", Binary("==", self._cluster.rank, as_expr(0)), first) if self._cluster else first

    def _is(self, number: Expr | int) -> Expr:
        return Binary("==", self.own, as_expr(number))
