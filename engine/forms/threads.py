"""Replaces thread indices, however they are spelled, by plain variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned
from modelblaster.engine.ir.expressions import Alias, Cast, Expr, Name, Node, Thread, ThreadId, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body, Declare
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import (
    expand,
    find,
    map_bodies,
    names_in,
    rebuild,
    substitute_body,
    transform,
    transform_body,
)

COUNTS = {Thread.GLOBAL: Thread.GLOBAL_SIZE, Thread.GROUP: Thread.GROUP_COUNT, Thread.LOCAL: Thread.LOCAL_SIZE}


@dataclass(frozen=True)
class Threads:
    """Reads thread indices for launches whose block sizes, where they are constant, are `block`."""

    block: tuple[int | None, ...]

    def poly(self, expr: Expr) -> Poly:
        def known(each: Expr) -> Expr | None:
            is_size = isinstance(each, ThreadId) and each.kind is Thread.LOCAL_SIZE
            return as_expr(size) if isinstance(each, ThreadId) and is_size and (size := self.block[each.dim]) else None

        return Poly.of(transform(Poly.of(expr).expr(), known))

    def name_indices(self, body: Body, taken: set[str]) -> tuple[Body, dict[Name, ThreadId]]:
        """The body over new variables, and the index for which each stands."""
        sources: dict[Name, ThreadId] = {}
        for dim in sorted({each.dim for each in _indices(body)}):
            of = next(each.type for each in _indices(body))
            whole = ThreadId(Thread.GLOBAL, dim, of=of)
            name = _new_name("index", whole, taken)
            summed = without_parts(body, partial(self._is_part, dim=dim))
            joined = transform_body(summed, partial(self._join, name=name, whole=whole))
            if not _indices(joined, dim):
                body, sources[name] = joined, whole
                continue
            body = _replace(body, whole, Poly.of(whole).expr())
            for kind in sorted({each.kind for each in _indices(body, dim)}):
                part = ThreadId(kind, dim, of=of)
                name = _new_name("block" if kind is Thread.GROUP else "lane", part, taken)
                body, sources[name] = _replace(body, part, name), part
        return body, sources

    def _is_whole(self, expr: Expr, dim: int) -> bool:
        return not _indices((self.poly(expr) - self.poly(ThreadId(Thread.GLOBAL, dim))).atoms, dim)

    def _is_part(self, value: Expr, dim: int) -> bool:
        is_whole = any(each.type.is_integer and self._is_whole(each, dim) for each in find(value, Expr))
        return not is_whole and any(each.dim == dim for each in find(value, ThreadId))

    def _join(self, expr: Expr, name: Name, whole: ThreadId) -> Expr:
        """Puts `name` for each smallest part of `expr` that holds the whole index."""
        if not _indices(expr, whole.dim):
            return expr
        inner = expand(expr) if isinstance(expr, Alias) else expr
        inner = rebuild(inner, lambda part: self._join(part, name, whole) if isinstance(part, Expr) else part)
        if not _indices(inner, whole.dim) or not inner.type.is_integer or not self._is_whole(inner, whole.dim):
            return inner
        offset, wide = self.poly(inner) - self.poly(whole), inner.type.bytes > name.type.bytes
        # The sum is no narrower than the author's, or it would overflow on large buffers.
        first = Cast(name, of=inner.type.value) if wide else name
        joined = first + offset.expr(wide=inner.type.bytes > INT.bytes)
        same = joined.type.scalar is inner.type.scalar
        return joined if same else Cast(joined, of=inner.type.value)


def without_parts(body: Body, is_part: Callable[[Expr], bool], changing: set[str] | None = None) -> Body:
    """Removes locals such as `int tx = threadIdx.x`, so that the sums they are part of can be seen."""
    changing = assigned(body) if changing is None else changing
    for at, statement in enumerate(body):
        if not isinstance(statement, Declare) or (value := statement.value) is None:
            continue
        of = statement.name.type
        steady = of.is_integer and of.bytes >= 4 and not names_in(statement) & changing
        if steady and not names_in(value) and is_part(value):
            typed = value if value.type.scalar is of.scalar else Cast(value, of=of.value)
            rest = substitute_body(body[at + 1 :], {statement.name.id: typed})
            return without_parts(body[:at] + rest, is_part, changing)
    return tuple(map_bodies(each, lambda part: without_parts(part, is_part, changing)) for each in body)


def _indices(tree: Node | Body | set[Expr], dim: int | None = None) -> list[ThreadId]:
    return [each for each in find(tree, ThreadId) if each.kind in COUNTS and dim in (None, each.dim)]


def _new_name(stem: str, source: ThreadId, taken: set[str]) -> Name:
    name = fresh_name(f"{stem}_{'xyz'[source.dim]}", taken)
    taken.add(name)
    return Name(name, of=source.type if source.type.is_integer else INT)


def _replace(body: Body, part: ThreadId, by: Expr) -> Body:
    def rule(each: Expr) -> Expr | None:
        return by if isinstance(each, ThreadId) and replace(each, of=part.type) == part else None

    return transform_body(body, rule)
