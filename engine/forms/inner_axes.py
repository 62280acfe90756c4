"""A loop that is all a thread does, and whose iterations are independent, is one more axis."""

from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import check_independent, inside, parallel_range
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.accumulators import promote_accumulators
from modelblaster.engine.forms.normalise.declarations import fold_first_values, unshadow
from modelblaster.engine.forms.normalise.interchange import outputs_outermost
from modelblaster.engine.forms.triangles import widest
from modelblaster.engine.ir.access import Use, scope_for
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Body, Declare, For, If
from modelblaster.engine.ir.walk import find, names_in


def with_inner_axes(nest: Nest) -> Nest:
    """The nest with every such loop made an axis. These axes belong to no `Dimension`."""
    while True:
        try:
            nest = _absorb(_outputs_outermost(_counting_by_one(nest)))
        except DeclinedError:
            squared = replace(nest, body=_squared(nest.body, nest))
            more = nest if squared.body == nest.body else with_inner_axes(squared)
            return more if len(more.axes) > len(nest.axes) else nest


def _squared(body: Body, nest: Nest) -> Body:
    """With the first triangular loop that gathers nothing made a whole one."""
    loop = body[-1] if body else None
    if not isinstance(loop, For) or assigned(loop.body) - declared(loop.body):
        return body
    if (
        (span := counted(loop))
        and span.is_dense
        and isinstance(loop.init[0], Declare)
        and (whole := widest(span, nest))
    ):
        return (*body[:-1], replace(whole[0].loop((If(whole[1], loop.body),)), comments=loop.comments))
    return (*body[:-1], replace(loop, body=_squared(loop.body, nest)))


def _counting_by_one(nest: Nest) -> Nest:
    """`for (i = 0; i < n; i += 2)` as a loop over the pairs."""
    loop = nest.body[-1] if nest.body else None
    if not isinstance(loop, For) or (span := counted(loop)) is None or not isinstance(loop.init[0], Declare):
        return nest
    step, of = Poly.of(span.step).constant or 0, span.name.type.value
    if step < 2 or Poly.of(span.start) or of.bytes < 4:
        return nest
    turn = Name(fresh_name(f"{span.name.id}_turn", nest.names), of=of)
    counter = Declare(replace(span.name, of=replace(of, const=True)), turn * span.step)
    dense = Range(turn, span.start, (span.stop + (step - 1)) // span.step).loop((counter, *loop.body))
    return replace(nest, body=(*nest.body[:-1], dense), names=nest.names | {turn.id})


def _outputs_outermost(nest: Nest) -> Nest:
    """A thread that adds to a whole row at each step, as in an i-k-j product, as one that finishes each output."""
    assumptions = list(nest.assumptions)
    body = outputs_outermost(nest.body, scope_for(nest.body, nest.scope), assumptions)
    if body == nest.body:
        return nest
    taken = set(nest.names)
    outer = (names_in(body) - declared(body)) | declared(nest.uniform) | {axis.name.id for axis in nest.axes}
    body = fold_first_values(promote_accumulators(unshadow(body, outer, taken), taken, nest.scope))
    return replace(nest, body=body, names=frozenset(taken), assumptions=tuple(dict.fromkeys(assumptions)))


def _absorb(nest: Nest) -> Nest:
    *before, loop = nest.body or (None,)
    head = tuple(each for each in before if isinstance(each, Declare) and not each.shape and is_pure(each))
    if not isinstance(loop, For) or len(head) < len(before):
        raise DeclinedError("a thread does more than one loop")
    span = parallel_range(loop)
    varying = declared(head) | {axis.name.id for axis in nest.axes}
    if names_in((span.start, span.stop)) & varying or reads_memory((span.start, span.stop)):
        raise DeclinedError("the loop's range differs between threads")
    own = inside(loop, nest.accesses)
    written = {access.buffer for access in own if access.changes}
    early = [access for access in nest.accesses if not access.loops and access.use is Use.READ]
    if assigned(loop.body) - declared(loop.body) or any(access.buffer in written for access in early):
        raise DeclinedError("the loop carries a value")
    extents = [nest.scope.poly(each.extent) for each in (*nest.axes, span)]
    extents += [nest.scope.poly(inner.extent) for each in find(loop.body, For) if (inner := counted(each))]
    assumptions = check_independent(loop, span, nest.accesses, extents)
    return replace(nest, axes=(*nest.axes, span), body=head + loop.body, assumptions=nest.assumptions + assumptions)
