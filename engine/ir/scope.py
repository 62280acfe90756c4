"""Seeing through the locals that name an index or a pointer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Index, Name, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import expand, names_in, substitute, transform, walk

_MAX_NODES = 400  # locals defined by one another can double in size at each step


@dataclass(frozen=True)
class Scope:
    """The integer, boolean and pointer locals in sight that are only names for an expression."""

    changing: frozenset[str] = frozenset()  # variables and buffers whose value depends on when it is read
    values: Mapping[str, Expr] = field(default_factory=dict)
    kept: Mapping[str, Expr] = field(default_factory=dict)  # seen through by `poly`, but left by `inline`
    counters: frozenset[str] = frozenset()  # of the loops round this point
    limit: int = _MAX_NODES

    def declaring(self, declare: Declare, keep: bool = False) -> Scope:
        name, of = declare.name.id, declare.name.type
        outer = self.forgetting(name)
        wanted = of.is_integer or (of.scalar is Scalar.BOOL and not of.is_mask) or of.depth
        if declare.value is None or declare.shape or not wanted or name in self.changing:
            return outer
        value = self.inline(declare.value)
        read = names_in(value) if not of.depth else names_in(split_pointer(value)[1])
        if read & self.changing or name in names_in(value) or not is_pure(value):
            return outer
        if sum(1 for _ in walk(value)) > self.limit:
            return outer
        if not of.depth and value.type.scalar is not of.scalar:
            value = Cast(value, of=of.value)
        elif of.depth and value.type.scalar is Scalar.VOID is not of.scalar:  # C needs no cast from `void *`
            value = Cast(value, of=of)
        if keep and not of.depth:
            return replace(outer, kept={**outer.kept, name: substitute(value, self.kept)})
        return replace(outer, values={**outer.values, name: value})

    def forgetting(self, name: str) -> Scope:
        """The scope once a new variable hides `name`."""

        def valid(table: Mapping[str, Expr]) -> dict[str, Expr]:
            return {key: value for key, value in table.items() if key != name and name not in names_in(value)}

        return replace(self, values=valid(self.values), kept=valid(self.kept))

    def counting(self, name: str) -> Scope:
        """The scope inside a counted loop, where its counter holds still."""
        return replace(self.forgetting(name), changing=self.changing - {name}, counters=self.counters | {name})

    def inline(self, expr: Expr) -> Expr:
        """`expr` without those locals, and with each element reached straight from its buffer."""
        return transform(substitute(expr, self.values), _from_buffer)

    def poly(self, expr: Expr) -> Poly:
        return Poly.of(substitute(self.inline(expr), self.kept))


def split_pointer(pointer: Expr) -> tuple[Expr, Expr]:
    """A pointer as a base and an offset in elements."""
    match expand(pointer):
        case Binary("+", left, right) if right.type.depth:
            base, offset = split_pointer(right)
            return base, _plus(left, offset)
        case Binary("+" | "-" as op, left, right) if left.type.depth == 1 and not right.type.depth:
            base, offset = split_pointer(left)
            return base, _plus(offset, right) if op == "+" else offset - right
        case Unary("&", element) if isinstance(element := expand(element), Index) and not element.type.depth:
            base, offset = split_pointer(element.base)
            return base, _plus(offset, element.index)
        case Cast(inner) if inner.type.depth == pointer.type.depth and inner.type.value == pointer.type.value:
            alike = inner.type.scalar is pointer.type.scalar and inner.type.volatile == pointer.type.volatile
            if alike and inner.type.scalar is not Scalar.UNKNOWN:
                return split_pointer(inner)
    return pointer, as_expr(0)


def _plus(left: Expr, right: Expr) -> Expr:
    return replace(left, parens=False) + replace(right, parens=False)


def _from_buffer(expr: Expr) -> Expr | None:
    if not isinstance(expr, Index) or isinstance(expr.base, Name):
        return None
    base, offset = split_pointer(expr.base)
    if base is expr.base:
        return None
    return replace(expr, base=base, index=transform(_plus(offset, expr.index), _from_buffer))
