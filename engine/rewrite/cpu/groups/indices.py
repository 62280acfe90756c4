"""Indices that follow from a work-item's place. They are worked out again wherever they are needed, and not stored."""

from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Name, ThreadId, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import has_minus
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import expand, find, names_in, substitute
from modelblaster.engine.rewrite.cpu.groups.uniform import Uniformity, blocks_of, is_outline, steps_of


def as_type(value: Expr, of: Type) -> Expr:
    if of.depth or value.type.scalar is of.scalar:
        return value
    match value:
        case Cast(inner) if all(e.is_integer for e in (of, value.type, inner.type)) and value.type.bytes >= of.bytes:
            return as_type(inner, of)  # the bits that the first cast decides are cut off
    return Cast(replace(value, parens=False), of=of.value)


@dataclass(frozen=True)
class Indices:
    uniformity: Uniformity

    @cached_property
    def declares(self) -> dict[str, Declare]:
        """In the order of their declaration."""
        found: dict[str, Declare] = {}
        group, varying = self.uniformity.group, self.uniformity.varying

        def visit(body: Body) -> None:
            for at, each in enumerate(body):
                if isinstance(each, Declare) and each.name.id in varying and _is_formula(each):
                    stored = varying - group.indices - found.keys()
                    if not names_in(each.value or ()) & stored and not names_in(each) & assigned(body[at + 1 :]):
                        found[each.name.id] = Declare(each.name, each.value)  # its comments would be repeated
                for block in blocks_of(each) if is_outline(each) else ():
                    visit(block)

        visit(group.body)
        return found

    @cached_property
    def _scope(self) -> Scope:
        body = self.uniformity.group.body
        scope = scope_for(body)
        for each in steps_of(body):
            scope = scope.declaring(each) if isinstance(each, Declare) else scope
        return scope

    def written_out(self, expr: Expr) -> Expr:
        """With no index but the axes."""
        used = (self.declares[name] for name in names_in(expr) & self.declares.keys())
        values = {each.name.id: as_type(self.written_out(each.value or each.name), each.name.type) for each in used}
        return substitute(expr, values)

    def first(self, expr: Expr, axis: Name, of: Type) -> Expr | None:
        """Its value as an `of` where `axis` is zero, if it is that much more elsewhere and does not wrap round."""
        whole = self.written_out(expr)
        if names_in(whole) & self.uniformity.varying - self.uniformity.group.indices or reads_memory(whole):
            return None
        widened = [
            e for e in find(whole, Expr) if of.bytes > 4 and e.type.scalar is Scalar.U32 and axis.id in names_in(e)
        ]
        if not is_pure(whole) or not all(map(self.is_count, [whole] if of.is_unsigned else widened)):
            return None
        rest = _without(whole, axis)
        return rest and (rest if rest == as_expr(0) else as_type(rest, of))

    def is_count(self, expr: Expr) -> bool:
        """Whether it only adds and multiplies the launch's numbers, and so is no negative one in disguise."""
        poly, indices = self._scope.poly(expr), self.uniformity.group.indices
        counts = (isinstance(each, ThreadId) or (isinstance(each, Name) and each.id in indices) for each in poly.atoms)
        return all(counts) and not has_minus(poly)


def _is_formula(declare: Declare) -> bool:
    of = declare.name.type
    is_index = bool(of.depth) or (of.lanes == 1 and (of.is_integer or of.scalar is Scalar.BOOL))
    return (
        is_index and declare.value is not None and not declare.shape and is_pure(declare) and not reads_memory(declare)
    )


def _without(expr: Expr, axis: Name) -> Expr | None:
    """A sum less its one term `axis`."""
    if not expr.type.is_integer or expr.type.bytes < 4 or expr.type.lanes > 1:
        return None
    match expand(expr):
        case Name(axis.id):
            return as_expr(0)
        case Cast(operand):
            rest = _without(operand, axis)
        case Binary("+" | "-" as op, left, right) if axis.id not in names_in(right):
            rest = _without(left, axis)
            rest = rest and (right if op == "+" and not Poly.of(rest) else Binary(op, as_type(rest, left.type), right))
        case Binary("+", left, right) if axis.id not in names_in(left):
            rest = _without(right, axis)
            rest = rest and (Binary("+", left, rest) if Poly.of(rest) else left)
        case _:
            return None
    return rest if rest is None or rest == as_expr(0) else as_type(rest, expr.type)
