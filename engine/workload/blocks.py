"""The block that a kernel was written for, where its own text shows that."""

import math
from collections.abc import Iterator

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Thread, ThreadId, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body, Declare
from modelblaster.engine.ir.types import INT, Space
from modelblaster.engine.ir.walk import find
from modelblaster.engine.workload.reach import Reach

_MAX_THREADS = 1024
_USUAL = {1: 256, 2: 16, 3: 4}  # along each dimension, by their number


def implied_block(code: Body, reaches: list[Reach], rank: int) -> tuple[Expr, ...] | None:
    """From `group * 16 + local`, or a shared array with an element for each thread. Else any that it can take."""
    asked = {each.dim for each in find(code, ThreadId) if each.kind is Thread.LOCAL_SIZE}
    asked |= set(range(rank)) - {each.dim for each in find(code, ThreadId) if each.kind in (Thread.LOCAL, Thread.GROUP)}
    own = {each.dim for each in find(code, ThreadId) if each.kind in (Thread.LOCAL, Thread.GLOBAL)}
    sides = []
    for dim in range(rank):
        side = next(_spacings(reaches, dim), None) or min(_extents(code, reaches, dim), default=None)
        sides.append(side or (_USUAL[len(own)] if dim in asked & own else 0 if dim in own else 1))
    return tuple(map(as_expr, sides)) if own and 0 < math.prod(sides) <= _MAX_THREADS else None


def _spacings(reaches: list[Reach], dim: int) -> Iterator[int]:
    for poly in (each for reach in reaches for each in (*reach.facts, reach.last) if each):
        group, local = (poly.coefficient(ThreadId(kind, dim, of=INT)) for kind in (Thread.GROUP, Thread.LOCAL))
        if group and local and (side := group.divided_by(local)) and (side.constant or 0) > 1:
            yield side.constant or 0


def _extents(code: Body, reaches: list[Reach], dim: int) -> Iterator[int]:
    shapes = {each.name.id: each.shape for each in find(code, Declare) if each.name.type.space is Space.LOCAL}
    local = Poly.of(ThreadId(Thread.LOCAL, dim, of=INT))
    for reach in reaches:
        for subscript, extent in zip(reach.access.subscripts, shapes.get(reach.buffer, ()), strict=False):
            if subscript == local and isinstance(count := try_evaluate(extent), int):
                yield count - (count % 8 == 1 and count > 1)  # less the padding against bank conflicts
