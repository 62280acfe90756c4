"""Puts a kernel in terms of a thread's place in its team."""

from dataclasses import dataclass, replace

from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory, root_of
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, For, Stmt
from modelblaster.engine.ir.types import BOOL, INT, Space
from modelblaster.engine.ir.walk import find, map_bodies, names_in, rebuild, substitute, substitute_body, transform_body

SIZE = Name("#size", of=INT)  # of a team that is a block's whole width
_BLOCK, _BLOCKS = ThreadId(Thread.GROUP, 0, of=INT), ThreadId(Thread.GROUP_COUNT, 0, of=INT)
_WARP_OPERANDS = {"/": WARP, "%": WARP, ">>": 5, "&": WARP - 1}


@dataclass(frozen=True)
class Team:
    """Neighbouring threads along x that work on one row."""

    lane: Name
    size: int
    is_warp: bool
    count: Expr | None  # `size` over the kernel's parameters, if every launch is known to have it

    def over_lanes(self, body: Body) -> Body:
        """What is left of the thread indices is that of a launch with one thread for each team."""
        starts = names_in(each for loop in find(body, For) for each in (*loop.init, *loop.step))
        return self._inlined(transform_body(body, self._index), assigned(body), starts)

    def serial(self, loop: For) -> For | None:
        """The loop that makes every iteration, if this one deals them out among the lanes."""
        span = counted(loop)
        width = span and (Poly.of(span.start).coefficient(self.lane) or Poly()).constant
        if not span or not width or not isinstance(first := loop.init[0], Declare):
            return None
        if self.spans_grid(loop):
            return replace(replace(span, start=_BLOCK, step=_BLOCKS).loop(loop.body), comments=loop.comments)
        if Poly.of(span.step).substitute({SIZE.id: as_expr(self.size)}).constant != width * self.size:
            return None
        start = substitute(span.start, {self.lane.id: as_expr(0)})
        start = start if (known := Poly.of(start).constant) is None else as_expr(known)
        step = replace(span, step=as_expr(width)).loop(()).step
        return replace(loop, init=(replace(first, value=start),), step=step)

    def spans_grid(self, loop: For) -> bool:
        """Whether it deals its iterations out among all threads. Its serial form deals them out among the teams."""
        if self.is_warp or (span := counted(loop)) is None:
            return False
        sizes = {SIZE.id: as_expr(self.size)}
        start, step = (Poly.of(each).substitute(sizes) for each in (span.start, span.step))
        return start == Poly.of(_BLOCK * self.size + self.lane) and step == Poly.of(_BLOCKS * self.size)

    def _index(self, expr: Expr) -> Expr | None:
        if isinstance(expr, Name) and expr == self.count:
            return SIZE
        if not isinstance(expr, ThreadId) or expr.dim:
            return None
        if self.is_warp:
            return {Thread.LOCAL: expr * WARP + self.lane, Thread.LOCAL_SIZE: expr * WARP}.get(expr.kind)
        return {
            Thread.LOCAL: self.lane,
            Thread.LOCAL_SIZE: SIZE,
            Thread.GLOBAL: replace(expr, kind=Thread.GROUP) * SIZE + self.lane,
            Thread.GLOBAL_SIZE: replace(expr, kind=Thread.GROUP_COUNT) * SIZE,
        }.get(expr.kind)

    def _inlined(self, body: Body, changing: set[str], starts: set[str]) -> Body:
        """Without the locals that name a lane's index, or a place in shared memory."""
        done: list[Stmt] = []
        while body:
            (first,), body = transform_body(body[:1], self._simplified), body[1:]
            if isinstance(first, Declare) and (value := self._aliased(first, changing, starts)) is not None:
                body = substitute_body(body, {first.name.id: value})
            else:
                done.append(map_bodies(first, lambda inner: self._inlined(inner, changing, starts)))
        return tuple(done)

    def _aliased(self, declare: Declare, changing: set[str], starts: set[str]) -> Expr | None:
        of, value, own = declare.name.type, declare.value, {self.lane.id, SIZE.id}
        if value is None or declare.shape or names_in(declare) & changing or not is_pure(value):
            return None
        if of.depth:
            return value if is_shared(value) or names_in(value) & own else None
        is_index = of == BOOL or (of.is_integer and of.bytes >= 4 and value.type.is_integer)
        is_local = names_in(value) <= own and not any(find(value, ThreadId))
        is_needed = is_local or self.is_warp or declare.name.id in starts
        return value if is_index and is_needed and names_in(value) & own and not reads_memory(value) else None

    def _simplified(self, expr: Expr) -> Expr | None:
        if not self.is_warp:
            return Scope().inline(expr) if isinstance(expr, Index) else None
        expr = rebuild(expr, lambda part: (isinstance(part, Expr) and self._simplified(part)) or part)
        if isinstance(expr, Binary) and Poly.of(expr.right).constant == _WARP_OPERANDS.get(expr.op, ()):
            for rest in (self.lane, as_expr(0)) if expr.type.is_integer else ():
                if (warps := (Poly.of(expr.left) - rest).divided_by(Poly.of(WARP))) is not None:
                    return warps.expr() if expr.op in ("/", ">>") else rest
        return Scope().inline(expr) if isinstance(expr, Index) else expr


def is_shared(expr: Expr) -> bool:
    root = root_of(expr)
    return root is not None and root.type.space is Space.LOCAL
