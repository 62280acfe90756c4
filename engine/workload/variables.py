"""What the declarations of `__constant__` and `__device__` arrays say about a workload."""

from collections.abc import Collection, Iterator, Sequence

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Literal, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import DOUBLE
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.case import Buffer, Fill, Origin
from modelblaster.engine.workload.reach import Reach


def declared_buffers(kernel: Kernel) -> dict[str, Buffer]:
    buffers = {}
    for _, variable, count, initial in (each for each in kernel.symbols if each.length):
        buffer = Buffer(as_expr(count or 1), Fill.ANY if initial is None else Fill.ZEROS, origin=Origin.SITE)
        if initial and variable.type.value.is_float:
            buffer = Buffer(buffer.elements, Fill.UNIFORM, (Literal(initial, of=DOUBLE),) * 2, origin=Origin.SITE)
        elif initial:
            bounds = as_expr(int(initial)), as_expr(int(initial) + 1)
            buffer = Buffer(buffer.elements, Fill.INTS, bounds, origin=Origin.SITE)
        buffers[variable.id] = buffer
    return buffers


def limits_of(kernel: Kernel, reaches: Sequence[Reach], scalars: Collection[str], launch: Launch) -> Iterator[Expr]:
    """What keeps the indices inside those arrays. No guard band lies round them to show when they are not."""
    counts, bounds = {each.variable.id: each.length for each in kernel.symbols}, Bounds(scalars, launch, lambda _: None)
    for reach in reaches:
        last = bounds.upper(reach.last, reach.facts) if counts.get(reach.buffer) and reach.last else None
        if last is not None and names_in(last.expr()):
            yield (last + 1).expr() <= (counts[reach.buffer] or 0)


def filling(limits: Sequence[Expr], free: Collection[str]) -> dict[str, float]:
    """Values with which those arrays are used in full, as a program most likely does."""
    values: dict[str, float] = {}
    for limit in limits:
        names = sorted(names_in(limit).intersection(free) - values.keys())
        size = 0
        for step in (1 << power for power in reversed(range(17))):
            size += step * bool(try_evaluate(limit, values | dict.fromkeys(names, size + step)))
        values |= dict.fromkeys(names if size else (), size)
    return values
