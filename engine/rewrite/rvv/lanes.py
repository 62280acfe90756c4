"""Translates the expressions of a scalar loop into vectors, a lane for each iteration."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Binary, Cast, Expr, Index, Literal, Name, Select
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, If, Stmt
from modelblaster.engine.ir.types import LONG, Scalar, Type
from modelblaster.engine.ir.walk import expand, names_in, transform
from modelblaster.engine.rewrite.rvv import carries, floats, integers, masks, memory
from modelblaster.engine.rewrite.rvv.code import Code, Op, Temp, is_vector, slot
from modelblaster.engine.rewrite.rvv.elements import Bounds, bounds, converted, is_float
from modelblaster.engine.rewrite.rvv.straighten import LOCAL, authors_name


@dataclass(frozen=True)
class Rounding:
    """How far floating-point results may stray from the author's in the last place."""

    free: bool  # reciprocals, fusing across statements, and float for accidental doubles
    fuses: bool  # the compiler fuses `a * b + c` in the original, as it does in scalar code
    has_doubles: bool = False  # among the function's arguments
    refines: bool = True  # quotients and roots may come from estimates

    @property
    def in_float(self) -> bool:
        return self.free and not self.has_doubles


@dataclass
class Lanes:
    """In the vector code, the counter and whatever moves evenly with it hold the first lane's value."""

    counter: Name
    vl: Expr
    varying: set[str]
    scope: Scope
    rounding: Rounding
    code: Code = field(default_factory=Code)
    vectors: dict[str, Temp] = field(default_factory=dict)
    evenly: dict[str, Expr] = field(default_factory=dict)  # the variables that stay scalars, and what they stand for
    known: dict[str, Bounds] = field(default_factory=dict)
    active: Expr | None = None  # the mask of the lanes that get here
    occupied: Expr | None = None  # a mask that is known to have a lane
    places: memory.Places = field(default_factory=memory.Places)
    maxima: frozenset[tuple[memory.Place | None, Expr]] = frozenset()  # elements, with a value that none exceeds
    seen: dict[tuple[Expr, int], tuple[Scope, memory.Place | None]] = field(default_factory=dict)  # for `place_of`
    separate: frozenset[str] = frozenset()  # the buffers that no other argument overlaps
    has_modes: bool = True  # fixed-point intrinsics take a rounding mode
    runs_ahead: bool = False  # the loop may be left before a later lane, whose elements then need not exist
    has_stored: bool = False  # and so may have changed those elements
    assumptions: list[str] = field(default_factory=list)

    def varies(self, expr: Expr) -> bool:
        return not self.varying.isdisjoint(names_in(expr))

    def bounds(self, expr: Expr) -> Bounds:
        return bounds(expr, self.known)

    def is_nonpositive(self, expr: Expr) -> bool:
        """Whether it is an element less the greatest of its row."""
        inner = expand(expr)
        if not isinstance(inner, Binary) or inner.op != "-" or not isinstance(element := expand(inner.left), Index):
            return False
        return (memory.place_of(self, element), inner.right) in self.maxima and not self.has_stored

    def stride(self, index: Expr) -> Poly | None:
        """How far an integer moves from lane to lane, if evenly."""
        return self.stride_of(self.scope.poly(index))

    def stride_of(self, index: Poly) -> Poly | None:
        return None if index.names & self.varying - {self.counter.id} else index.coefficient(self.counter)

    def resolved(self, element: Index) -> Index:
        """Reached straight from its buffer."""
        seen = expand(self.scope.inline(element))
        return seen if isinstance(seen, Index) else element

    def declare(self, statement: Stmt) -> None:
        """Indices are seen through, but not the integers that are data: those are in vectors already."""
        if (
            isinstance(statement, Declare)
            and statement.value is not None
            and statement.name.id not in self.scope.changing
        ):
            value = statement.value
            if statement.name.type.depth or not self.varies(value) or (value.type.is_integer and self.stride(value)):
                self.scope = self.scope.declaring(statement)

    def op(self, stem: str, element: Scalar, *args: Expr, label: str) -> Temp:
        """The common kind of intrinsic, which ends in its result's type and takes `vl` last."""
        return self.code.op(f"{stem}_{slot(element)}", element, *args, self.vl, label=label)

    def form(self, operand: Expr) -> str:
        """The letter for an operand in an intrinsic's name."""
        return "v" if is_vector(operand) else "f" if operand.type.is_float else "x"

    def binary(self, stem: str, element: Scalar, left: Expr, right: Expr, label: str) -> Temp:
        """For an operation whose operands may change places."""
        left, right = (left, right) if is_vector(left) else (right, left)
        return self.op(f"{stem}_v{self.form(right)}", element, left, right, label=label)

    def operand(self, expr: Expr, element: Scalar) -> Expr:
        """`expr` converted to `element`: a scalar if it is the same in every lane."""
        return self.vector(expr, element) if self.varies(expr) else self.scalar(expr, element)

    def vector(self, expr: Expr, element: Scalar) -> Expr:
        """`expr` converted to `element`, as by a cast."""
        if not self.varies(expr):
            value = self.scalar(expr, element)
            stem = "vfmv_v_f" if is_float(element) else "vmv_v_x"
            return self.op(stem, element, value, label="zero" if try_evaluate(value) == 0 else "splat")
        if is_float(element):
            result = floats.vector(self, expand(expr), element)
        else:
            result = integers.vector(
                self, expand(expr if not expr.type.is_float else converted(expr, element)), element
            )
        named = expr.operand if isinstance(expr, Cast) else expr
        if isinstance(named, Alias) and named.name.startswith(LOCAL):
            self.call_it(result, named.name)
        return result

    def call_it(self, value: Expr, name: str) -> None:
        if isinstance(value, Temp) and not value.label.kept:
            value.label.text, value.label.kept = authors_name(name), True

    def scalar(self, expr: Expr, element: Scalar) -> Expr:
        """With a cast only where the value changes, and literals in the element's own type."""
        while isinstance(expr, Cast) and expr.span is None and self._is_exact(expr.operand, expr.type.scalar):
            expr = expr.operand
        if expr.type.scalar is element or (not is_float(element) and self._is_exact(expr, element)):
            return self.guarded(expr)
        if isinstance(expr, Literal) and self._is_exact(expr, element):
            return number(expr.value, Type(element))
        return Cast(self.guarded(expr), of=Type(element))

    def _is_exact(self, expr: Expr, element: Scalar) -> bool:
        if is_float(element):
            return isinstance(expr, Literal) and abs(expr.value) <= 1024 and expr.value % 0.5 == 0
        return not expr.type.is_float and self.bounds(expr).fits(element)

    def guarded(self, expr: Expr) -> Expr:
        """A scalar expression that reads no memory unless some lane would have."""

        def rule(part: Expr) -> Expr | None:
            if not isinstance(part, Index) or part.type.depth or self.varies(part) or memory.exists(self, part):
                return None
            if self.runs_ahead:
                raise DeclinedError(f"`{show(part)}` may not exist once the loop is left")
            value = Select(self.some_lane(), part, number(0, part.type))
            return self.code.let(value, f"{memory.label_of(part)}_value", "")

        return expr if self.active is None or self.active == self.occupied else transform(expr, rule)

    def some_lane(self) -> Expr:
        assert self.active is not None
        return Op("vfirst_m_{b}", (self.active, self.vl), of=LONG) >= 0

    @contextmanager
    def only(self, mask: Expr) -> Iterator[None]:
        outer = self.active
        self.active = mask if outer is None else masks.both(self, outer, mask)
        yield
        self.active = outer

    def leaf(self, expr: Expr) -> Expr:
        """A variable or an element, in the type that holds it."""
        if isinstance(expr, Name) and expr.id in self.vectors:
            return self.vectors[expr.id]
        if isinstance(expr, Index):
            return memory.load(self, expr)
        if isinstance(expr, carries.Carried):
            return carries.vector(self, expr)
        raise DeclinedError(f"`{show(expr).replace(LOCAL, '')}` has no vector form")

    def select(self, choice: Select, element: Scalar) -> Expr:
        arms = [converted(each, choice.type.scalar) for each in (choice.then, choice.otherwise)]
        if not self.varies(choice.condition):
            return self._either(choice.condition, arms, element)
        condition = choice.condition
        if self.varies(arms[0]) and not self.varies(arms[1]) and (opposite := masks.opposite(condition)):
            condition, arms = opposite, arms[::-1]
        mask = masks.mask(self, condition)
        with self.only(mask):
            then, chosen = self.operand(arms[0], element), self.active or mask
        with self.only(masks.inverse(self, mask)):
            otherwise = self.vector(arms[1], element)
        return self.merged(chosen, then, otherwise)

    def merged(self, mask: Expr, then: Expr, otherwise: Expr) -> Temp:
        element, load = otherwise.type.scalar, self.code.definition(then)
        if isinstance(load, Op) and load.name.startswith("vl") and load.name.endswith("_m") and load.args[0] == mask:
            # Given a merge, clang 22 makes this of it, but forgets to keep the other lanes.
            return self.code.op(load.name + "u", element, mask, otherwise, *load.args[1:], label="chosen")
        stem = {"v": "vmerge_vvm", "x": "vmerge_vxm", "f": "vfmerge_vfm"}[self.form(then)]
        return self.op(stem, element, otherwise, then, mask, label="chosen")

    def _either(self, condition: Expr, arms: list[Expr], element: Scalar) -> Temp:
        test, result = self.guarded(condition), self.code.variable("chosen", element, None)
        bodies: list[Body] = []
        for arm in arms:
            with self.code.nested(bodies.append):
                self.code.assign(result, self.vector(arm, element))
        self.code.add(If(test, *bodies))
        return result
