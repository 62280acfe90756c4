"""A loop with one limit that moves with an axis is a loop over the widest range, under a guard."""

from dataclasses import replace

from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.walk import names_in, substitute


def widest(span: Range, nest: Nest) -> tuple[Range, Expr] | None:
    """The range that some point reaches, and the guard. `span` is over the axes and uniform names."""
    varying = declared(nest.body) | {axis.name.id for axis in nest.axes}
    moving = [each for each in (span.start, span.stop) if names_in(each) & varying]
    if len(moving) != 1 or reads_memory((span.start, span.stop)):
        return None
    limit, is_stop = moving[0], moving[0] is span.stop
    axis = next((each for each in nest.axes if names_in(limit) & varying == {each.name.id}), None)
    if axis is None or not (slope := (Poly.of(limit).coefficient(axis.name) or Poly()).constant):
        return None
    end = substitute(limit, {axis.name.id: axis.stop - 1 if (slope > 0) == is_stop else axis.start})
    end = Poly.of(end).expr() if end.type.bytes == 4 and not end.type.is_unsigned else end
    if is_stop:
        return replace(span, stop=end), span.name < limit
    return replace(span, start=end), span.name >= limit
