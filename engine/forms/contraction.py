"""The Contraction form: a reduction whose operands are each reused along some axis."""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import inside, parallel_range
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.normalise.folds import without_partial_sums
from modelblaster.engine.forms.reductions import Reduction, find_reductions
from modelblaster.engine.forms.triangles import widest
from modelblaster.engine.ir.access import Access, scope_for
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.logic import conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, For, If, Stmt
from modelblaster.engine.ir.walk import find, map_bodies, names_in, transform_body


@dataclass(frozen=True)
class Operand:
    """An element that changes as the loops run."""

    element: Expr  # as it stands in `Contraction.step`: over axes, counters and uniform names only
    index: Poly
    axes: tuple[Name, ...]  # those that it depends on; it is reused along the others
    is_conditional: bool  # read only under a condition inside `step`, so it may not exist otherwise


@dataclass(frozen=True)
class Contraction:
    """At each point: `prologue`; `step` wherever all `guards` hold, over all `loops`; then `epilogue`."""

    nest: Nest
    prologue: Body  # declares the reductions' variables, and what `step` and `epilogue` use; stores nothing
    loops: tuple[Range, ...]  # outermost first, with uniform limits
    guards: tuple[Expr, ...]  # over axes and counters, such as a convolution's padding
    step: Body  # with index locals and pointers seen through
    epilogue: Body
    reductions: tuple[Reduction, ...]
    operands: tuple[Operand, ...]
    assumptions: tuple[str, ...]

    def sides(self) -> tuple[tuple[Name, ...], tuple[Name, ...], tuple[Name, ...]]:
        """The axes that only one group of operands depends on, those that only the other does, and the rest.

        For `A[i][k] * B[k][j]` that is (i), (j), (). All-pairs kernels, where one side is read before the loop, have
        an empty first group.
        """
        groups = list(dict.fromkeys(operand.axes for operand in self.operands))
        widest = [group for group in groups if not any(set(group) < set(other) for other in groups)]
        if len(widest) > 2:
            raise DeclinedError("its operands are reused along more than two groups of axes")
        names = [axis.name for axis in self.nest.axes]
        if len(widest) == 1:
            return (), tuple(name for name in names if name not in widest[0]), widest[0]
        first, second = (tuple(n for n in one if n not in other) for one, other in (widest, widest[::-1]))
        return first, second, tuple(name for name in names if name not in first + second)


def find_contraction(nest: Nest) -> Contraction:
    summed = tuple(map_bodies(each, without_partial_sums) for each in nest.body)
    nest = nest if summed == nest.body else replace(nest, body=summed)
    loops = [at for at, statement in enumerate(nest.body) if any(find(statement, For))]
    if len(loops) != 1 or not isinstance(outer := nest.body[loops[0]], For):
        raise DeclinedError("its work is not one reduction for each output")
    prologue, epilogue = nest.body[: loops[0]], nest.body[loops[0] + 1 :]
    if not all(isinstance(each, Declare) and not each.shape and is_pure(each) for each in prologue):
        raise DeclinedError("it does more than declare variables before its loop")
    own = inside(outer, nest.accesses)
    written = {access.buffer for access in nest.accesses if access.changes}
    if clash := next((access for access in own if access.buffer in written), None):
        raise DeclinedError(f"its loop uses `{clash.buffer.id}`, which is written")
    scope = _declaring(scope_for(nest.body, nest.scope), prologue)
    spans, guards, step = _loop_nest(outer, scope, nest)
    reductions = find_reductions(outer.body)
    if not reductions:
        raise DeclinedError("its loop gathers nothing")
    reordered = any(each.op in "+*" and each.variable.type.is_float for each in reductions)
    return Contraction(
        nest=nest,
        prologue=drop_unused((*prologue, If(guards[0] if guards else spans[0].stop, (*step, *epilogue))))[:-1],
        loops=spans,
        guards=guards,
        step=step,
        epilogue=epilogue,
        reductions=reductions,
        operands=_operands(own, spans, guards, nest),
        assumptions=tuple(dict.fromkeys((*nest.assumptions, *[REORDERED_SUMS] * reordered))),
    )


def _declaring(scope: Scope, body: Body) -> Scope:
    for statement in body:
        if isinstance(statement, Declare):
            scope = scope.declaring(statement)
    return scope


def _loop_nest(outer: For, scope: Scope, nest: Nest) -> tuple[tuple[Range, ...], tuple[Expr, ...], Body]:
    """The ranges and guards down to the innermost body, and that body."""
    spans: list[Range] = []
    guards: list[Expr] = []
    carried: list[Stmt] = []  # declarations between the loops, which move into the innermost one
    varying = declared(nest.body) | {axis.name.id for axis in nest.axes}
    body: Body = (outer,)
    while body and all(isinstance(each, Declare) for each in body[:-1]):
        inner, last = _declaring(scope, body), body[-1]
        if isinstance(last, For):
            span = parallel_range(last)
            span = replace(span, start=inner.inline(span.start), stop=inner.inline(span.stop))
            if names_in((span.start, span.stop)) & varying or reads_memory((span.start, span.stop)):
                if (whole := widest(span, nest)) is None:
                    raise DeclinedError(f"the range of `{span.name.id}` differs from one output to the next")
                span = whole[0]
                guards.append(whole[1])
            spans.append(span)
            scope, below = inner.counting(span.name.id), last.body
        elif isinstance(last, If) and not last.otherwise and _is_positional(inner.inline(last.condition), spans, nest):
            guards += conjuncts(inner.inline(last.condition))
            scope, below = inner, last.then
        else:
            break
        carried += body[:-1]
        body = below
    if any(each.shape for each in find(carried, Declare)):
        raise DeclinedError("it keeps an array between its loops")
    if any(find(body, For)) or assigned(body) & declared(carried):
        raise DeclinedError("its loops do not nest one inside the other")
    return tuple(spans), tuple(guards), drop_unused(_seen_through((*carried, *body), scope))


def _seen_through(body: Body, scope: Scope) -> Body:
    done: list[Stmt] = []
    for statement in body:
        if isinstance(statement, If):
            arms = _seen_through(statement.then, scope), _seen_through(statement.otherwise, scope)
            done.append(
                replace(statement, condition=scope.inline(statement.condition), then=arms[0], otherwise=arms[1])
            )
        elif isinstance(statement, Declare):
            done.append(replace(statement, value=statement.value and scope.inline(statement.value)))
            scope = scope.declaring(statement) if statement.name.id not in scope.values else scope
        else:
            done += transform_body((statement,), scope.inline)
    return tuple(done)


def _is_positional(expr: Expr, spans: list[Range] | tuple[Range, ...], nest: Nest) -> bool:
    local = declared(nest.body) - {span.name.id for span in spans}
    return not names_in(expr) & local and not reads_memory(expr) and is_pure(expr)


def _operands(own: list[Access], spans: tuple[Range, ...], guards: tuple[Expr, ...], nest: Nest) -> tuple[Operand, ...]:
    counters = {span.name.id for span in spans}
    operands: dict[Expr, Operand] = {}
    for access in own:
        if access.index is None or access.lanes != 1 or not _is_positional(access.index.expr(), spans, nest):
            raise DeclinedError(f"where `{show(access.node)}` is depends on data")
        if access.index.names & counters:
            axes = tuple(axis.name for axis in nest.axes if axis.name.id in access.index.names)
            if len(axes) == len(nest.axes):
                raise DeclinedError(f"no two outputs use the same `{show(access.node)}` at the same step")
            extra = [each for each in access.guards if not set(conjuncts(access.scope.inline(each))) <= set(guards)]
            operands.setdefault(access.element, Operand(access.element, access.index, axes, bool(extra)))
    if not operands:
        raise DeclinedError("its loop reads nothing that could be reused")
    return tuple(operands.values())
