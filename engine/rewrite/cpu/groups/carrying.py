"""Values that a work-item keeps from one phase to another. The group holds them in arrays, an element an item."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import mul

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.declarations import sunk
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.types import INT, Scalar
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.rewrite.cpu.groups.items import Group
from modelblaster.engine.rewrite.cpu.groups.phases import Phase
from modelblaster.engine.rewrite.cpu.groups.uniform import changed_by

_MOST_BYTES = 1 << 18  # they are on the stack


@dataclass(frozen=True)
class Carrier:
    group: Group
    variables: dict[str, Declare]  # those that phases declare at their top level
    arrays: dict[str, Name]  # for those of them that are carried
    counters: tuple[Name, ...]  # for copying an item's own arrays

    @staticmethod
    def declaring(code: Builder, group: Group, phases: list[Phase], declares: list[Declare]) -> "Carrier":
        """`declares` are of the variables that each work-item has for itself."""
        variables = {each.name.id: each for each in declares}
        carried = [each for each in variables.values() if any(_comes_in(each, phase.steps) for phase in phases)]
        if pointer := next((each for each in carried if each.name.type.depth > len(each.shape)), None):
            raise DeclinedError(f"each work-item keeps its own `{pointer.name.id}` across a barrier")
        sizes = (e.name.type.stored_bytes * prod(int(try_evaluate(n) or _MOST_BYTES) for n in e.shape) for e in carried)
        if group.size * sum(sizes) > _MOST_BYTES:
            raise DeclinedError("its work-items keep too much across barriers")
        if carried:
            code.comment("What each work-item keeps from one loop to the next.")
        arrays = {}
        for each in carried:
            of = INT if each.name.type.scalar is Scalar.BOOL else each.name.type
            count = reduce(mul, (*each.shape, *(axis.stop for axis in reversed(group.axes))))
            arrays[each.name.id] = code.array(f"{each.name.id}_of", of, count)
        depth = max((len(each.shape) for each in carried), default=0)
        return Carrier(group, variables, arrays, tuple(code.name("at") for _ in range(depth)))

    def round(self, steps: Body) -> Body:
        """A phase's steps, between the loads and the stores of what they carry."""
        used, changed, own = names_in(steps), changed_by(steps), _declared_by(steps)
        loads: list[Stmt] = []
        stores: list[Stmt] = []
        for name, declare in ((name, each) for name, each in self.variables.items() if name in used):
            if _comes_in(declare, steps):
                loads += self._load(declare)
            elif name not in own:
                steps = sunk(declare.name, steps) or steps
                steps = steps if name in _declared_by(steps) else (replace(declare, value=None), *steps)
            if name in self.arrays and (name in changed or (name in own and declare.value is not None)):
                stores += self._copy(declare, lambda variable, kept: Assign(kept, variable))
        return (*loads, *steps, *stores)

    def _load(self, declare: Declare) -> Body:
        if not declare.shape:
            return self._copy(declare, lambda _, kept: Declare(declare.name, kept))
        array = replace(declare.name, of=replace(declare.name.type, const=False))
        return Declare(array, shape=declare.shape), *self._copy(declare, Assign)

    def _copy(self, declare: Declare, move: Callable[[Expr, Expr], Stmt]) -> Body:
        spans = [Range(counter, as_expr(0), stop) for counter, stop in zip(self.counters, declare.shape, strict=False)]
        variable = reduce(lambda array, span: array[span.name], spans, as_expr(declare.name))
        index = reduce(lambda at, span: at * span.stop + span.name, (*spans, *reversed(self.group.axes)), as_expr(0))
        copy = move(variable, self.arrays[declare.name.id][index])
        return (reduce(lambda inner, span: span.loop((inner,), "unroll"), reversed(spans), copy),)


def _declared_by(steps: Body) -> set[str]:
    return {each.name.id for each in steps if isinstance(each, Declare)}


def _comes_in(declare: Declare, steps: Body) -> bool:
    """Whether the steps may read, or leave as it is, the value that an earlier phase gave."""
    name = declare.name
    if name.id not in names_in(steps) or name.id in _declared_by(steps):
        return False
    own = None if declare.shape else sunk(name, steps)
    return own is None or name.id not in _declared_by(own)
