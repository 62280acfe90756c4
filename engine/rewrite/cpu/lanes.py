"""Expressions, evaluated in several lanes at once.

A value is uniform (left as written), linear (kept as lane 0's, with a stride) or a vector. The first two kinds stay
scalars, so the author's index arithmetic survives and neighbouring elements are seen to be neighbours.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import reads_memory, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Select, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.types import INT, Scalar, Type, common_type
from modelblaster.engine.ir.unit import Function
from modelblaster.engine.ir.walk import Tree, expand, find, names_in
from modelblaster.engine.rewrite.cpu import memory
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.maths import TESTS, vector_call
from modelblaster.engine.rewrite.cpu.vectors import as_mask, choose, converted, has_vectors, is_vector, spread
from modelblaster.engine.rewrite.definitions import bodies_of


@dataclass(frozen=True)
class Lanes:
    """What is known at one place in the code. Nested blocks and conditions get a copy."""

    library: Library
    clone: Callable[[Call, bool], str]  # defines the vector form of one of the author's functions
    written: frozenset[str] = frozenset()  # buffers
    streamed: frozenset[str] = frozenset()  # buffers to store past the cache
    own: dict[Expr, int] = field(default_factory=dict)  # see `in_own_records`
    changing: frozenset[str] = frozenset()  # variables
    strides: dict[str, Poly] = field(default_factory=dict)
    vectors: dict[str, Name] = field(default_factory=dict)  # a `bool` is held as a mask
    existing: set[Expr] = field(default_factory=set)  # elements that every lane has read already
    mask: Expr | None = None  # the lanes that run here
    reached: bool = True  # whether at least one surely does

    def nested(self) -> Lanes:
        return replace(self, strides=dict(self.strides), vectors=dict(self.vectors), existing=set(self.existing))

    def under(self, mask: Expr) -> Lanes:
        return replace(self.nested(), mask=Binary("&", self.mask, mask) if self.mask else mask, reached=False)

    def varies(self, expr: Expr) -> bool:
        return any(name in self.strides or name in self.vectors for name in names_in(expr))

    def stride(self, expr: Expr) -> Poly | None:
        """How far an integer or a pointer moves from one lane to the next, if that is the same for all."""
        if not self.varies(expr):
            return Poly()
        expr = expand(expr)
        if expr.type.depth and not isinstance(expr, Name):
            base, offset = split_pointer(expr)
            parts = (self.stride(base), self.stride(offset)) if isinstance(base, Name) else (None, None)
            return None if parts[0] is None or parts[1] is None else parts[0] + parts[1]
        if isinstance(expr, Name):
            return self.strides.get(expr.id)
        if not expr.type.is_integer or names_in(expr) & set(self.vectors):
            return None
        index, total = Poly.of(expr), Poly()
        for name in sorted(index.names & set(self.strides)):
            step = index.coefficient(Name(name, of=INT))
            if step is None or step.names & set(self.strides) or reads_memory(step.atoms):
                return None
            total += step * self.strides[name]
        return total

    def vector(self, expr: Expr, of: Type) -> Expr:
        """The value as a vector of `of`."""
        return spread(self.value(expr), of.vector(self.library.lanes))

    def value(self, expr: Expr) -> Expr:
        """A vector, or a scalar if it is the same in every lane."""
        if not self.varies(expr):
            return self._uniform(expr)
        if expr.type.lanes > 1 or not has_vectors(expr.type):
            raise DeclinedError(f"`{show(expr)}` has no vector type")
        return replace(self._varying(expand(expr)), parens=expr.parens)

    def _uniform(self, expr: Expr) -> Expr:
        if self.reached or self.mask is None or not self.may_fault(expr):
            return expr
        return Select(self.library.any_lane(self.mask), expr, number(0, expr.type))

    def may_fault(self, expr: Tree) -> bool:
        divides = (each for each in find(expr, Binary) if each.op in "/%" and each.type.is_integer)
        unsafe = any(Poly.of(each.right).constant in (None, 0, -1) for each in divides)
        return unsafe or any(each not in self.existing for each in find(expr, Index))

    def _varying(self, expr: Expr) -> Expr:
        of = expr.type
        if of.scalar is Scalar.BOOL or (isinstance(expr, Call) and expr.op in TESTS):
            return converted(Unary("-", self.mask_of(expr)), INT.vector(self.library.lanes))
        match expr:
            case Name(name):
                return self.vectors.get(name) or self._counting(expr)
            case Index():
                return self._element(expr)
            case Cast(operand):
                return self.vector(operand, of)
            case Unary("+" | "-" | "~" as op, operand):
                return Unary(op, self.vector(operand, of))
            case Binary():
                return self._arithmetic(expr)
            case Select():
                return self._select(expr, lambda lanes, arm: lanes.vector(arm, of))
            case Call(_, (otherwise, then, condition), "select"):
                return choose(self.mask_of(condition), self.vector(then, of), self.vector(otherwise, of))
            case Call():
                return self._call(expr)
        raise DeclinedError(f"`{show(expr)}` has no vector form")

    def _counting(self, name: Name) -> Expr:
        of = name.type.vector(self.library.lanes)
        steps: Expr = ir.Construct(tuple(map(as_expr, range(of.lanes))), of=of)
        stride = self.strides[name.id]
        if stride.constant != 1:
            steps = Binary("*", steps, Cast(stride.expr(), of=name.type.value))
        return Binary("+", name, steps)

    def _operand(self, expr: Expr, of: Type) -> Expr:
        """Scalars of a lower rank widen by themselves beside a vector."""
        value = self.value(expr)
        if is_vector(value):
            return converted(value, of.vector(self.library.lanes))
        return Cast(value, of=INT) if value.type.scalar is Scalar.BOOL else value

    def _arithmetic(self, expr: Binary) -> Expr:
        of = expr.type
        if expr.op in ("<<", ">>"):
            return Binary(expr.op, self.vector(expr.left, of), self._operand(expr.right, of))
        left, right = self._operand(expr.left, of), self._operand(expr.right, of)
        divides, wide = expr.op in "/%" and of.is_integer, of.vector(self.library.lanes)
        if divides and of.bytes == 4 and self.library.has_doubles and Poly.of(expr.right).constant is None:
            operands = (replace(spread(each, wide), parens=False) for each in (left, right))
            return self.library.call("quotient" if expr.op == "/" else "modulo", *operands, on=of)
        if divides and self.mask and Poly.of(expr.right).constant in (None, 0, -1):
            right = choose(self.mask, spread(right, wide), spread(as_expr(1), wide))
        return Binary(expr.op, left, right)

    def _select(self, expr: Select, arm: Callable[[Lanes, Expr], Expr]) -> Expr:
        if not self.varies(expr.condition):
            then, otherwise = arm(self.nested(), expr.then), arm(self.nested(), expr.otherwise)
            return Select(self.value(expr.condition), then, otherwise)
        mask = self.mask_of(expr.condition)
        return choose(mask, arm(self.under(mask), expr.then), arm(self.under(Unary("~", mask)), expr.otherwise))

    def _call(self, call: Call) -> Expr:
        if not call.pure:
            raise DeclinedError(f"`{call.name}` must run once for each element")
        if call.op is not None:
            return vector_call(self.library, call, self.vector)
        unit = self.library.subject.unit
        if (function := unit.followed.get(call.name)) is None or (
            function.has_directives and call.name in unit.borrowed
        ):
            raise DeclinedError(f"`{call.name}` is defined in another file")
        if self.mask is not None and self.may_fault(function.body):
            raise DeclinedError(f"`{call.name}` may fault in the lanes for which it is not called")
        mask = [self.mask] if self.mask is not None and self._may_go_astray(function) else []
        name, params = self.clone(call, bool(mask)), function.params
        args = tuple(self.vector(arg, param.type) for arg, param in zip(call.args, params, strict=True))
        return Call(name, (*args, *mask), name, pure=True, of=call.type.vector(self.library.lanes))

    def _may_go_astray(self, function: Function) -> bool:
        """Whether values that the author's test keeps from it could make it loop for ever, or fault further in."""
        body = bodies_of(self.library.subject.unit, function)
        spans = map(counted, find(body, For))
        return self.may_fault(body) or any(span is None or names_in(span.extent) for span in spans)

    def mask_of(self, condition: Expr) -> Expr:
        """All ones in the lanes where it holds."""
        wanted = self.library.mask
        if not self.varies(condition):
            return Cast(Select(self.value(condition), as_expr(-1), as_expr(0)), of=wanted)
        match condition := expand(condition):
            case Name(name) if condition.type.scalar is Scalar.BOOL:
                return self.vectors[name]
            case Unary("!", operand):
                return Unary("~", self.mask_of(operand))
            case Binary("&&" | "||" as op, left, right):
                first = self.mask_of(left)
                return Binary(op[0], first, self.under(first if op == "&&" else Unary("~", first)).mask_of(right))
            case Binary(op, left, right) if op in ir.COMPARISONS and not left.type.depth:
                of = common_type(left.type, right.type)
                return as_mask(Binary(op, self._operand(left, of), self._operand(right, of)), of, wanted)
            case Call(_, (operand,), op) if op in TESTS:
                return as_mask(replace(condition, args=(self.value(operand),)), operand.type, wanted)
            case Select():
                return self._select(condition, Lanes.mask_of)
            case Cast(operand) if condition.type.scalar is Scalar.BOOL:
                return self.mask_of(operand)
        if condition.type.scalar is Scalar.BOOL or condition.type.depth:
            raise DeclinedError(f"`{show(condition)}` has no vector form")
        return self.mask_of(Binary("!=", condition, as_expr(0)))

    def own_element(self, element: Index) -> Expr | None:
        """An element of an array that each lane has for itself, which is kept as an array of vectors."""
        if (array := root_of(element)) is None or array.id not in self.vectors:
            return None
        if self.varies(element.index):
            raise DeclinedError(f"lanes would use different elements of `{array.id}`")
        base = expand(element.base)
        if isinstance(base, Index) and (row := self.own_element(base)) is not None:
            return Index(row, element.index)
        if base != array:
            raise DeclinedError(f"`{array.id}` is used through a pointer")
        return Index(self.vectors[array.id], element.index)

    def place(self, element: Index) -> memory.Place:
        base, offset = split_pointer(element.base)
        index = offset + element.index
        own, step = self.stride(base), self.stride(index)
        if own is None or (own and not isinstance(base, Name)):
            raise DeclinedError(f"where `{show(element)}` is could not be followed")
        if not self.reached and self.may_fault(index):
            step = None  # lane 0's address would be worked out even where no lane wants it
        of = common_type(index.type, INT)
        if not own and not of.is_unsigned and (self.reached or not self.may_fault(index)):
            base, index = self._without_uniform_terms(base, index)
        offsets = self.vector(index, of)
        if own:
            counting = ir.Construct(tuple(map(as_expr, range(self.library.lanes))), of=offsets.type)
            offsets = Binary("+", offsets, Binary("*", counting, Cast(own.expr(), of=of)))
            if of.is_unsigned and own.constant != 1:
                raise DeclinedError(f"`{show(element)}` has an unsigned index on a moving pointer")
        return memory.Place(element, None if step is None else own + step, base, offsets)

    def _without_uniform_terms(self, base: Expr, index: Expr) -> tuple[Expr, Expr]:
        """Moves them to the pointer, so that the rows of a stencil can share their offsets."""
        if isinstance(index, Binary) and index.op == "+" and self.varies(index):
            for same, rest in ((index.left, index.right), (index.right, index.left)):
                if not self.varies(same) and rest.type.value == index.type.value:
                    return self._without_uniform_terms(base + same, rest)
        return base, index

    def _element(self, element: Index) -> Expr:
        if (own := self.own_element(element)) is not None:
            return own
        mask = None if element in self.existing else self.mask
        buffer = root_of(element)
        read_only = buffer is not None and (buffer.type.const or not self.written)
        loaded = memory.load(self.library, self.place(element), mask, read_only, self.own.get(element))
        if mask is None and not names_in(element) & self.changing and not reads_memory(element.index):
            self.existing.add(element)
        return loaded
