"""What the workload's sizes say about how a nest walks memory. This only guides choices."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod

from modelblaster.engine.forms.in_place import shared_buffers
from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, Thread
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.rewrite.technique import Context

_UNKNOWN_TRIPS = 32
_SCATTERED = 16  # the cost of loading lanes one by one, in whole-vector loads
_CACHE_PER_CORE = 1 << 20


@dataclass(frozen=True)
class Layout:
    context: Context
    nest: Nest

    @cached_property
    def scalars(self) -> dict[str, float]:
        case = self.context.subject.cases[0]
        values = dict(case.scalars)
        blocks = case.launch.block_shape(case.scalars) or (1, 1, 1)
        for dim, (threads, block) in enumerate(zip(case.launch.threads(case.scalars), blocks, strict=False)):
            values[f"{Thread.LOCAL_SIZE}.{dim}"] = block
            values[f"{Thread.GROUP_COUNT}.{dim}"] = threads // max(block, 1)
        return values

    def size(self, value: Expr | Poly) -> int | None:
        return self.nest.size(value, self.scalars)

    def extent(self, span: Range) -> int:
        found = self.size(span.extent)
        return _UNKNOWN_TRIPS if found is None else max(found, 1)

    @property
    def points(self) -> int:
        return prod(map(self.extent, self.nest.axes))

    @property
    def lanes(self) -> int:
        """As many as fill a register with the buffers' elements, or with `int` if those are narrower."""
        doubles = any(each.element.type.scalar is Scalar.F64 for each in self.nest.accesses)
        return min(max(self.context.device.vector_bytes // (8 if doubles else 4), 4), 16)

    @property
    def registers(self) -> int:
        device = self.context.device
        return 32 if device.vector_bytes >= 64 or device.architecture.startswith(("arm", "aarch64")) else 16

    def repeats(self, access: Access) -> int:
        """How often it runs at each point."""
        spans = [counted(loop) for loop in access.loops]
        trips = [span and access.scope.poly(span.extent).value(self.scalars) for span in spans]
        return prod(trip or _UNKNOWN_TRIPS for trip in trips)

    @cached_property
    def work(self) -> int:
        """Accesses at each point."""
        return max(sum(map(self.repeats, self.nest.accesses)), 1)

    def step(self, access: Access, along: Name) -> int | None:
        found = stride(access, along)
        return None if found is None else self.size(found)

    def cost(self, along: Name, found: Iterable[Access] | None = None) -> float:
        """Of the accesses for one vector of lanes along an axis or a counter, in whole-vector loads."""

        def one(access: Access) -> float:
            step = stride(access, along)
            if step is None:
                return _SCATTERED / 2
            apart = step.constant
            if apart is None and (apart := self.size(step)) != 1:  # such as BLAS's `incx`, which gets a fast path
                return _SCATTERED
            return min(abs(apart), _SCATTERED / 2) * (1.5 if access.changes else 1) or 0.5

        return sum(one(each) * self.repeats(each) for each in (self.nest.accesses if found is None else found))

    def outermost_first(self, axes: Iterable[Range]) -> list[Range]:
        """In the order in which the output lies in memory."""
        outputs = [each for each in self.nest.accesses if each.use is Use.WRITE] or self.nest.accesses
        return sorted(axes, key=lambda axis: -sum(abs(self.step(each, axis.name) or 0) for each in outputs))

    @property
    def repeatable(self) -> bool:
        """Whether running a point twice does no harm."""
        return not any(each.changes and each.buffer.id in self._read for each in self.nest.accesses)

    @cached_property
    def _read(self) -> set[str]:
        """With those that a launch makes one with them."""
        read = {each.buffer.id for each in self.nest.accesses if each.use is not Use.WRITE}
        return read.union(*(group for group in shared_buffers(self.context.subject) if read.intersection(group)))

    def outgrows_cache(self, buffer: Name) -> bool:
        case = self.context.subject.cases[0]
        elements = buffer.id in case.buffers and try_evaluate(case.buffers[buffer.id].elements, case.scalars)
        each = 1 if elements and case.buffers[buffer.id].holds else buffer.type.bytes
        return (elements or 0) * each > _CACHE_PER_CORE * self.context.device.compute_units

    @property
    def streamable(self) -> frozenset[str]:
        """The large buffers that are only written."""
        written = {each.buffer for each in self.nest.accesses if each.changes and each.buffer.id not in self._read}
        return frozenset(each.id for each in written if each.type.bytes >= 4 and self.outgrows_cache(each))

    def tile(self, extent: int, others: int, wanted: int, least: int = 1) -> int:
        """A power of two times `least`, near `wanted`, that leaves every core several tiles."""
        size = least
        plenty = 8 * self.context.device.compute_units
        while size < min(wanted, extent) and others * -(-extent // (size * 2)) >= plenty:
            size *= 2
        return size
