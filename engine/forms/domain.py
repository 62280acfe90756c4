"""Works out the axes that a kernel's guards and index arithmetic describe."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, as_expr
from modelblaster.engine.ir.logic import MIRRORED, all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import has_minus
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, If
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import Rule, expand, find, names_in, naming, substitute, transform, transform_body


@dataclass
class OpenAxis:
    name: Name
    origin: str  # the variable of the thread index that it came from
    start: Expr = field(default_factory=lambda: as_expr(0))
    stop: Expr | None = None
    named: bool = False  # by the author
    implied: Expr | None = None  # a stop that the guards left in the body enforce by themselves


@dataclass
class Domain:
    """A body as a run of declarations and conditions (`head`) before the rest. Its methods move facts into `axes`."""

    axes: list[OpenAxis]
    positions: dict[str, Expr]  # each thread index over the axes
    fixed: set[str]  # names that are the same in every thread
    rest: Body
    head: list[Declare | Expr] = field(default_factory=list)
    uniform: list[Declare] = field(default_factory=list)
    conditions: list[Expr] | None = None  # that the axes rely on; None where they may rely on none

    @property
    def body(self) -> Body:
        body, conditions = self.rest, list[Expr]()
        for item in (*reversed(self.head), None):
            if isinstance(item, Expr):
                conditions.insert(0, item)
                continue
            if (guard := all_of(conditions)) is not None:
                body, conditions = (If(guard, body),), []
            body = (item, *body) if item else body
        return body

    @property
    def scope(self) -> Scope:
        scope = Scope(frozenset(assigned(self.rest)))
        for declare in self.uniform:
            scope = scope.declaring(declare, keep=True)
        for item in self.head:
            if isinstance(item, Declare):
                scope = scope.declaring(item)
        return scope

    def is_uniform(self, expr: Expr) -> bool:
        return names_in(expr) <= self.fixed and not reads_memory(expr) and is_pure(expr)

    def rewrite(self, rule: Rule) -> None:
        self.head = [
            transform(item, rule) if isinstance(item, Expr) else _as_declare(transform_body((item,), rule))
            for item in self.head
        ]
        self.rest = transform_body(self.rest, rule)
        self.positions = {name: transform(position, rule) for name, position in self.positions.items()}

    def peel(self) -> None:
        """Moves leading declarations, and guards round all the rest, into `head` or `uniform`."""
        changing = assigned(self.rest)
        while self.rest:
            first = self.rest[0]
            if isinstance(first, Declare) and is_pure(first):
                self.rest = self.rest[1:]
                if first.name.id not in changing and self._can_hoist(first):
                    self.uniform.append(first)
                    self.fixed.add(first.name.id)
                else:
                    self.head.append(first)
            elif isinstance(first, If) and len(self.rest) == 1 and not first.otherwise and is_pure(first.condition):
                self.head += self._conditions(first.condition)
                self.rest = first.then
            else:
                break

    def _can_hoist(self, declare: Declare) -> bool:
        if declare.value is None or declare.shape or not self.is_uniform(declare.value):
            return False
        divisions = (each for each in find(declare, Binary) if each.op in ("/", "%") and each.type.is_integer)
        return not any(self.tests(each.right) for each in divisions)

    def tests(self, divisor: Expr) -> bool:
        """Whether a condition in `head` that is the same in every thread may be what keeps `divisor` from zero."""
        switches = (item for item in self.head if isinstance(item, Expr) and self.is_uniform(item))
        return bool(names_in(divisor)) and any(True for _ in switches)

    def _conditions(self, condition: Expr) -> list[Expr]:
        flags = {name: value for name, value in self.scope.values.items() if not value.type.is_integer}
        tests = {name: value for name, value in flags.items() if not value.type.depth}
        return conjuncts(substitute(condition, tests))

    def adopt_names(self) -> None:
        """An axis takes the name of the local that holds it, or holds it plus a uniform offset."""
        changing = assigned(self.rest)
        for item in list(self.head):
            if not isinstance(item, Declare) or item.value is None or item.name.id in changing:
                continue
            of = item.name.type
            if not of.is_integer or of.bytes < 4 or of.lanes > 1:
                continue
            value = self.scope.poly(item.value)
            for axis in self.axes:
                offset = value - axis.name
                if not axis.named and (shift := self._shift(axis, item, offset)) is not None:
                    self._rename(axis, item, shift)
                    return self.adopt_names()

    def _shift(self, axis: OpenAxis, declare: Declare, offset: Poly) -> int | Expr | None:
        """Where the local starts, if it can stand for the axis."""
        is_whole = axis.name.id == axis.origin
        if offset.constant is not None:
            return offset.constant if offset.constant == 0 or (is_whole and offset.constant > 0) else None
        assert declare.value is not None
        parts = (each for each in find(declare.value, Expr) if each.type.value == declare.name.type.value == INT)
        own = next((each for each in parts if self.is_uniform(each) and self.scope.poly(each) == offset), None)
        if own is None or self.conditions is None or not is_whole or axis.stop is not None or Poly.of(axis.start):
            return None
        self.conditions.append(replace(own, parens=False) >= 0)
        return replace(own, parens=False)

    def _rename(self, axis: OpenAxis, declare: Declare, offset: int | Expr) -> None:
        name = replace(declare.name, of=declare.name.type.value)
        self.head = [item for item in self.head if not (isinstance(item, Declare) and item.name == name)]
        old = name - offset
        if old.type.bytes < axis.name.type.bytes or old.type.is_unsigned != axis.name.type.is_unsigned:
            old = Cast(old, of=axis.name.type) if axis.name.id == axis.origin or old.type.bytes < 8 else old
        self.positions = {key: substitute(at, {axis.name.id: name - offset}) for key, at in self.positions.items()}
        self.rewrite(naming({axis.name.id: old}))
        axis.name, axis.start, axis.named = name, axis.start + offset, True
        axis.stop = axis.stop and axis.stop + offset

    def absorb_bounds(self) -> None:
        """Conditions that bound one axis become its limits."""
        scope = self.scope
        self.head = [item for item in self.head if not (isinstance(item, Expr) and self._absorb(item, scope))]

    def _absorb(self, condition: Expr, scope: Scope) -> bool:
        condition = expand(condition)
        if not isinstance(condition, Binary) or condition.op not in MIRRORED:
            return False
        op, side, limit = condition.op, condition.left, condition.right
        if self.is_uniform(side):
            op, side, limit = MIRRORED[op], limit, side
        if not self.is_uniform(limit) or not (side.type.is_integer and limit.type.is_integer):
            return False
        if op in (">", ">=") and side.type.is_unsigned and has_minus(scope.poly(limit)):
            return False  # a limit below zero compares as a huge one
        for axis in self.axes:
            offset = scope.poly(side) - axis.name
            # An unsigned difference wraps round, which makes one comparison two bounds.
            wraps = (side.type.is_unsigned or limit.type.is_unsigned) and (offset.constant or 0) < 0
            if offset.constant is not None and not wraps:
                if offset.constant and limit.type.is_unsigned:
                    return False
                return _tighten(axis, op, limit - offset.constant, scope)
        return False


def _as_declare(body: Body) -> Declare:
    assert isinstance(body[0], Declare)
    return body[0]


def _tighten(axis: OpenAxis, op: str, limit: Expr, scope: Scope) -> bool:
    limit = replace(limit, parens=False)
    if op == "==":
        if scope.poly(limit) != scope.poly(axis.start):
            return False
        op = "<="
    if op == "!=":
        if scope.poly(limit) == scope.poly(axis.start):
            op = ">"
        elif axis.stop is not None and scope.poly(limit) + 1 == scope.poly(axis.stop):
            op = "<"
        else:
            return False
    if op in ("<", "<="):
        stop = limit if op == "<" else limit + 1
        gap = -1 if axis.stop is None else (scope.poly(stop) - scope.poly(axis.stop)).constant
        if gap is not None and gap < 0:
            axis.stop = stop
        return gap is not None
    start = limit if op == ">=" else limit + 1
    gap = (scope.poly(start) - scope.poly(axis.start)).constant
    if gap is None:
        # A limit such as `radius` may be negative, where the threads still start at zero.
        if start.type.scalar is not axis.start.type.scalar or any(find(axis.start, Call)):
            return False
        axis.start = Call("max", (start, axis.start), "max", pure=True, of=start.type)
    elif gap > 0:
        axis.start = start
    return True
