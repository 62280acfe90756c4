"""Threads that each sum a grid-stride loop, and then add that to a total, as one thread for each element."""

from dataclasses import replace

from modelblaster.engine.forms.cooperation.table import cooperates
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.independence import inside, parallel_range
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reductions import find_reductions
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Name, as_expr
from modelblaster.engine.ir.launch import WARP, Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Body, Declare, For
from modelblaster.engine.ir.walk import expand, find, names_in
from modelblaster.engine.rewrite.gpu.atomics import call_of, find_updates
from modelblaster.engine.workload.case import Origin, Subject

_SOME_GRIDS = (7, 12)


def summing_nest(subject: Subject) -> Nest:
    """Also where only the host knows the grid, as when it goes by the device, if the result is the same for any."""
    try:
        return unstrided(find_nest(subject, split=False))
    except DeclinedError:
        functions = (subject.kernel, *subject.unit.followed.values())
        if not any(call.is_atomic for each in functions for call in find(each.body, Call)):
            raise
        is_free = not any(cooperates(each.body) for each in functions)
        trials = (_under_grid(subject, each, is_free) for each in _SOME_GRIDS)
        one, other = (unstrided(find_nest(each, split=False)) for each in trials)
        if one.dimensions or one != other:
            raise
        return one


def _under_grid(subject: Subject, blocks: int, is_free: bool) -> Subject:
    """If its threads are free of one another, their block is varied too, and then need not be known."""
    cases = []
    for case in subject.cases:
        block = case.launch.block_shape(case.scalars) or ()
        if len(block) != 1 or (case.launch_origin is Origin.GUESS and not is_free):
            cases.append(case)
            continue
        launch = Launch((as_expr(blocks),), (as_expr(blocks * WARP if is_free else block[0]),), in_blocks=True)
        cases.append(replace(case, launch=launch, launch_origin=Origin.ANNOTATION))
    return replace(subject, cases=tuple(cases))


def unstrided(nest: Nest) -> Nest:
    """The author's number of threads then limits nothing. Any other nest comes back as it is."""
    at = next((n for n, each in enumerate(nest.body) if not isinstance(each, Declare)), None)
    if at is None or len(nest.axes) != 1 or not isinstance(loop := nest.body[at], For):
        return nest
    head, tail = nest.body[:at], nest.body[at + 1 :]
    try:
        whole = _whole_range(nest, loop)
        _check_only_sums(nest, head, loop, tail)
    except DeclinedError:
        return nest
    body = drop_unused((*_one_step(head, loop.body), *tail))
    if nest.axes[0].name.id in names_in(body) or declared(head) & names_in(whole.stop):
        return nest
    return replace(nest, axes=(whole,), body=body, dimensions=())


def _one_step(head: Body, step: Body) -> Body:
    """`float sum = 0; sum += x;` reads better as `float sum = x;`"""
    for at, statement in enumerate(step):
        if isinstance(statement, Assign) and isinstance(name := statement.target, Name) and statement.op == "+":
            rest = tuple(each for each in head if declared(each) != {name.id})
            if len(rest) < len(head) and name.id not in names_in((*rest, *step[:at])):
                head, step = rest, (*step[:at], Declare(name, statement.value), *step[at + 1 :])
    return (*head, *step)


def _whole_range(nest: Nest, loop: For) -> Range:
    """What the loops of all the threads cover between them."""
    (axis,), span, own = nest.axes, counted(loop), inside(loop, nest.accesses)
    if span is None or not own or not isinstance(loop.init[0], Declare) or Poly.of(axis.start):
        raise DeclinedError("its loop is not counted")
    poly = own[0].scope.poly
    if poly(span.start) != Poly.of(axis.name) or poly(span.step) != poly(axis.stop):
        raise DeclinedError("its loop does not step by the number of threads")
    if any(each.use is Use.WRITE for each in own):
        raise DeclinedError("a thread may come back to what it stored")
    if reads_memory(span.stop) or axis.name.id in names_in(span.stop):
        raise DeclinedError("its loop's end differs between threads")
    return parallel_range(Range(span.name, as_expr(0), span.stop).loop(loop.body))


def _check_only_sums(nest: Nest, head: Body, loop: For, tail: Body) -> None:
    """Each variable that the loop changes is a sum from zero, and all that follows is to add each to a total."""
    zeros = {each.name for each in head if isinstance(each, Declare) and each.value and try_evaluate(each.value) == 0}
    sums = {each.variable for each in find_reductions(loop.body) if each.op == "+"} & zeros
    carried = assigned(loop.body) - declared(loop.body)
    adds = [use for each in find_updates(nest) if each.op == "+" for use in each.accesses]
    if carried != {each.id for each in sums} or not is_pure(head) or reads_memory(head):
        raise DeclinedError("its loop does more than sum")
    for statement in tail:
        use = next((each for each in adds if each.statement is statement), None)
        amount = expand(call_of(statement).args[-1]) if use else None
        if use is None or not isinstance(amount, Name) or amount not in sums or names_in(use.element) & carried:
            raise DeclinedError("it does more than add its sums to totals")
        if amount.type.scalar is not use.element.type.scalar:
            raise DeclinedError("a sum is converted on its way to the total")
