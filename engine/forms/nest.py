"""A kernel seen as parallel loops round one body. Every nest is a Map; some are more."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from modelblaster.engine.ir.access import Access, accesses_in
from modelblaster.engine.ir.expressions import Expr, Name, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare
from modelblaster.engine.ir.types import Space


@dataclass(frozen=True)
class Dimension:
    """How one thread index of the original launch relates to the axes."""

    source: ThreadId  # a global, group or local index
    launched: ThreadId  # how many values it takes at run time
    axes: tuple[Name, ...]  # outermost first; several where the author took a flat index apart
    position: Expr  # its value at a point of the axes
    needed: Expr  # a launch with at least this many covers the axes
    strided: bool  # each thread loops on, so that every launch covers the axes


@dataclass(frozen=True)
class Nest:
    """Running `uniform`, and then `body` once at each point of `axes` in any order, is what the kernel does.

    No point reads what another writes, except through atomics. `body` has no thread indices in it, and keeps any
    guard that is not a plain bound on one axis. It takes buffers that are written to overlap no others.
    A plain C function has no `dimensions`. It may have no axes either, and then its body may end by returning a value.
    """

    uniform: tuple[Declare, ...]  # the same for every thread: `int OH = H - 2`
    axes: tuple[Range, ...]  # dense, with uniform limits; they carry the author's names
    body: Body
    dimensions: tuple[Dimension, ...]
    names: frozenset[str]  # every name in use, for `Builder`
    assumptions: tuple[str, ...]
    given: tuple[Declare, ...] = ()  # like `uniform`, but already declared by an earlier stage
    conditions: tuple[Expr, ...] = ()  # uniform; where one fails the kernel does something else. See `find_nest`.

    @cached_property
    def scope(self) -> Scope:
        """Sees through `uniform` in polynomials."""
        scope = Scope()
        for declare in (*self.given, *self.uniform):
            scope = scope.declaring(declare, keep=True)
        return scope

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        """Those to buffers, leaving out a thread's own arrays."""
        found = accesses_in(self.body, self.scope)
        return tuple(each for each in found if each.buffer.type.space is not Space.PRIVATE)

    def axis(self, name: str) -> Range:
        return next(axis for axis in self.axes if axis.name.id == name)

    def size(self, expr: Expr | Poly, scalars: Mapping[str, float]) -> int | None:
        """The value of a uniform expression, such as an axis's extent, in one case of the workload."""
        return (expr if isinstance(expr, Poly) else self.scope.poly(expr)).value(scalars)


def stride(access: Access, along: Name) -> Poly | None:
    """The elements between one point's access and the next one's. None if that varies or is not known."""
    return None if access.index is None else access.index.coefficient(along)
