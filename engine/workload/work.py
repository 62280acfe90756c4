"""How often one thread's loops go round."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Expr, Select
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.reach import Reach

_PLACES = (0.371, 0.613, 0.829)  # of the threads that are sampled, as shares of the launch


class Loop(NamedTuple):
    extent: Poly | None  # the largest, over the scalars
    step: Poly | None
    counter: str
    start: Expr  # as they are for one thread
    stop: Expr
    is_clipped: bool  # by a `min` or its like, so that `extent` may be a whole axis for a small window


Nest = list[Loop]


def nests_of(reaches: list[Reach], bounds: Bounds) -> list[Nest]:
    def loops(reach: Reach) -> Iterator[Loop]:
        poly = reach.access.scope.poly
        for span in filter(None, map(counted, reach.access.loops)):
            start, stop = poly(span.start), poly(span.stop)
            is_clipped = any(isinstance(each, Call | Select) for each in (stop - start).atoms)
            extent, step = bounds.upper(stop - start, reach.facts), bounds.upper(poly(span.step), [])
            yield Loop(extent, step, span.name.id, start.expr(), stop.expr(), is_clipped)

    return [list(loops(each)) for each in {tuple(map(id, each.access.loops)): each for each in reaches}.values()]


def iterations(nest: Nest, launch: Launch, values: Mapping[str, float]) -> int:
    """Of the innermost loop."""
    extents = [(each.extent.value(values) if each.extent else None) or 1 for each in nest]
    if any(each.is_clipped for each in nest):
        samples = zip(*(_sampled(nest, launch, values, place) for place in _PLACES), strict=True)
        longest = (max(filter(None, each), default=0) for each in samples)
        extents = [seen if seen > 0 else most for seen, most in zip(longest, extents, strict=True)]
    steps = ((each.step.value(values) if each.step else None) or 1 for each in nest)
    return math.prod(max(extent // max(step, 1), 1) for extent, step in zip(extents, steps, strict=True))


def _sampled(nest: Nest, launch: Launch, values: Mapping[str, float], place: float) -> Iterator[int | None]:
    """The extent of each clipped loop, for one thread."""
    known = dict(values)
    for dim, size in enumerate(launch.size):
        block = (try_evaluate(launch.block[dim], values) if launch.block else None) or 1
        groups = (try_evaluate(size, values) or 1) // (1 if launch.in_blocks else block)
        ids = {"local": int(place * block), "group": int(place * groups), "local_size": block, "group_count": groups}
        ids |= {"global": int(place * groups * block), "global_size": groups * block}
        known |= {f"{kind}.{dim}": value for kind, value in ids.items()}
    for loop in nest:
        start, stop = try_evaluate(loop.start, known), try_evaluate(loop.stop, known)
        if start is not None and stop is not None:
            known[loop.counter] = int(start + place * (stop - start))
        yield int(stop - start) if loop.is_clipped and start is not None and stop is not None else None
