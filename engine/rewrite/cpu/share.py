"""A fast path in which each work-group does its share of a nest's points.

The groups split the tiles evenly among them, which is right for every local size. Launches that cover part of the
data, and sizes that are too small to tile, are left to the kernel's own code.
"""

from collections.abc import Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Alias, Cast, Expr, Thread, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.types import LONG, Scalar
from modelblaster.engine.ir.walk import aliases_in, expand_all, substitute, transform
from modelblaster.engine.rewrite.cpu.fast_path import FOR_A_CPU, FastPath, no_offset
from modelblaster.engine.rewrite.cpu.limits import split_constant
from modelblaster.engine.rewrite.cpu.widening import narrowed_in, widened
from modelblaster.engine.rewrite.technique import Context, Rewrite

_COMMENTS = (
    "// On a CPU a work-group runs on one core, so its first work-item does the whole group's share.",
    "// Small sizes, and launches that cover only part of the data, go on to the plain code below.",
)


class Share(FastPath):
    def __init__(self, context: Context, nest: Nest, lanes: int) -> None:
        wide = any(each.element.type.scalar is Scalar.F64 for each in nest.accesses)
        super().__init__(context, nest.names, lanes, wide, sorted({each.source.dim for each in nest.dimensions}))
        self.nest = nest
        self.group, self.groups = self.code.name("group", LONG), self.code.name("groups", LONG)
        self._least: dict[Expr, int] = {}
        self._conditions += nest.conditions
        self.assume((*nest.assumptions, FOR_A_CPU))
        self.code.add(*nest.uniform)

    def need(self, span: Range, extent: int) -> None:
        """Leaves ranges that are shorter than `extent` to the original code."""
        start = self.nest.scope.poly(span.start).constant
        if start is None:
            self.require(Cast(span.stop, of=LONG) - span.start >= extent)
        else:
            self._least[span.stop] = max(self._least.get(span.stop, start), start + extent)

    def rewrite(self, note: str, about: Sequence[str]) -> Rewrite:
        """`about` is the function's comment."""
        body = widened(drop_unused(self.code.body), narrowed_in(self.nest.body))
        place = dict(zip((self.group, self.groups), self._position(), strict=True))
        return self.calling(self.define("share", about, body, place), note, _COMMENTS)

    def _position(self) -> tuple[Expr, Expr]:
        group, groups = as_expr(0), as_expr(1)
        for dim in reversed(self.dims):
            count = self.code.thread(Thread.GROUP_COUNT, dim)
            group, groups = group * count + self.code.thread(Thread.GROUP, dim), groups * count
        return group, groups

    def _applies(self) -> Expr:
        nest = self.nest
        conditions = [no_offset(dim) for dim in self.dims]
        for each in nest.dimensions:
            if not each.strided and nest.scope.poly(each.needed) != Poly.of(each.launched):
                conditions.append(each.launched >= each.needed)
        for stop, least in self._least.items():
            known = nest.scope.poly(stop).constant
            if known is not None and known < least:
                raise DeclinedError("its ranges are too short for a vector")
            rest, offset = split_constant(stop)
            conditions += [rest >= least - offset] if known is None else []
        whole = all_of(dict.fromkeys((*conditions, *self._conditions)))
        assert whole is not None
        own = declared(self.context.subject.kernel.body)  # not yet in sight at the top of the kernel
        whole = transform(whole, lambda e: expand_all(e) if isinstance(e, Alias) and aliases_in(e) & own else None)
        for declare in reversed(nest.uniform):
            value = (
                expand_all(declare.value or declare.name)
                if aliases_in(declare) & own
                else declare.value or declare.name
            )
            exact = value.type.scalar is declare.name.type.scalar
            whole = substitute(whole, {declare.name.id: value if exact else Cast(value, of=declare.name.type.value)})
        return whole
