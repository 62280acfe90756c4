"""Integer polynomials, in which index expressions are compared. Overflow is taken not to happen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import (
    Binary,
    Call,
    Cast,
    Expr,
    Literal,
    Name,
    Thread,
    ThreadId,
    Unary,
    as_expr,
)
from modelblaster.engine.ir.types import INT, LONG
from modelblaster.engine.ir.walk import expand, expand_all, find, names_in, substitute

# Atoms in a fixed order, repeated for powers. An atom is whatever is no sum or product: `n`, `i / 4`, `map[i]`.
Monomial = tuple[Expr, ...]

_MAX_TERMS = 256


def _monomial(atoms: Iterable[Expr]) -> Monomial:
    return tuple(sorted(atoms, key=repr))


def _order(monomial: Monomial) -> tuple[int, list[str]]:
    return len(monomial), [repr(atom) for atom in reversed(monomial)]


@dataclass(frozen=True)
class Poly:
    terms: frozenset[tuple[Monomial, int]] = frozenset()

    @staticmethod
    def _sum(terms: Iterable[tuple[Monomial, int]]) -> Poly:
        total: Counter[Monomial] = Counter()
        for monomial, factor in terms:
            total[monomial] += factor
        return Poly(frozenset(term for term in total.items() if term[1]))

    @staticmethod
    def _atom(atom: Expr) -> Poly:
        return Poly(frozenset({((atom,), 1)}))

    @staticmethod
    def of(expr: Expr | int | Poly) -> Poly:
        """A global index comes out as group * local size + local index, however it was written."""
        if isinstance(expr, Poly):
            return expr
        if isinstance(expr, int):
            return Poly._sum([((), expr)])
        match expr := expand(expr):
            case Literal(value) if not expr.type.is_float:
                return Poly.of(int(value))
            case Name(name):
                return Poly._atom(Name(name, of=INT) if expr.type.is_integer else expr)
            case ThreadId(kind, dim):
                return _thread(kind, dim)
            case Cast(operand) if expr.type.is_integer and expr.type.bytes >= 4 and operand.type.is_integer:
                return Poly.of(operand)
            case Unary("+" | "-" as op, operand) if expr.type.is_integer:
                return Poly.of(operand) * (1 if op == "+" else -1)
            case Binary() if expr.type.is_integer:
                return _binary(expr)
            case Call() if (product := written_out(expr)) is not None:
                return Poly.of(product)
        return Poly._atom(expand_all(expr))

    def __add__(self, other: Poly | Expr | int) -> Poly:
        return Poly._sum([*self.terms, *Poly.of(other).terms])

    def __sub__(self, other: Poly | Expr | int) -> Poly:
        return self + Poly.of(other) * -1

    def __mul__(self, other: Poly | Expr | int) -> Poly:
        return Poly._sum((_monomial(a + b), m * n) for a, m in self.terms for b, n in Poly.of(other).terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def constant(self) -> int | None:
        """The value, if it is just a number."""
        return None if any(monomial for monomial, _ in self.terms) else sum(factor for _, factor in self.terms)

    @property
    def atoms(self) -> set[Expr]:
        return {atom for monomial, _ in self.terms for atom in monomial}

    @property
    def names(self) -> set[str]:
        """Every variable that it depends on, inside atoms too."""
        return names_in(self.atoms)

    def coefficient(self, variable: Expr) -> Poly | None:
        """How far it moves when `variable` grows by one. None if that is not the same at every step."""
        (atom,) = Poly.of(variable).atoms
        if any(other != atom and _mentions(other, atom) for other in self.atoms):
            return None
        if any(monomial.count(atom) > 1 for monomial, _ in self.terms):
            return None
        return Poly._sum((tuple(a for a in m if a != atom), factor) for m, factor in self.terms if atom in m)

    def substitute(self, values: Mapping[str, Expr]) -> Poly:
        return Poly.of(substitute(self.expr(), values))

    def divided_by(self, divisor: Poly) -> Poly | None:
        """The exact quotient, if there is one."""
        if not divisor:
            return None
        lead, lead_factor = max(divisor.terms, key=lambda term: _order(term[0]))
        quotient, rest = Poly(), self
        while rest:
            monomial, factor = max(rest.terms, key=lambda term: _order(term[0]))
            if factor % lead_factor or Counter(lead) - Counter(monomial):
                return None
            step = Poly._sum([(_monomial((Counter(monomial) - Counter(lead)).elements()), factor // lead_factor)])
            quotient, rest = quotient + step, rest - step * divisor
        return quotient

    def expr(self, wide: bool = False) -> Expr:
        """As an expression in `int` arithmetic, for messages and for evaluation. If `wide`, products have 64 bits."""
        total = as_expr(0)
        for monomial, factor in sorted(self.terms, key=lambda term: (term[1] > 0, _order(term[0])), reverse=True):
            if wide and len(monomial) + (abs(factor) > 1) > 1:
                monomial = (Cast(monomial[0], of=LONG), *monomial[1:])
            product = reduce(lambda a, b: a * b, monomial, as_expr(abs(factor)))
            if factor < 0 and total == as_expr(0):
                total = Unary("-", product)
            else:
                total = total + product if factor > 0 else total - product
        return total

    def value(self, scalars: Mapping[str, float]) -> int | None:
        found = try_evaluate(self.expr(), scalars)
        return None if found is None else int(found)


def written_out(call: Call) -> Expr | None:
    """`mad24` and `mul24` are defined only where they are the plain product."""
    if call.op not in ("mad24", "mul24") or call.type.lanes > 1 or len(call.args) != 2 + (call.op == "mad24"):
        return None
    return reduce(lambda a, b: Binary("+", a, b), call.args[2:], Binary("*", *call.args[:2]))


def _mentions(expr: Expr, atom: Expr) -> bool:
    if isinstance(atom, Name):
        return atom.id in names_in(expr)
    return any(atom in Poly.of(each).atoms for each in find(expr, ThreadId))


def _thread(kind: Thread, dim: int) -> Poly:
    def part(which: Thread) -> Poly:
        return Poly._atom(ThreadId(which, dim, of=INT))

    if kind is Thread.GLOBAL:
        return part(Thread.GROUP) * part(Thread.LOCAL_SIZE) + part(Thread.LOCAL)
    return part(Thread.GROUP_COUNT) * part(Thread.LOCAL_SIZE) if kind is Thread.GLOBAL_SIZE else part(kind)


def _binary(expr: Binary) -> Poly:
    left, right = Poly.of(expr.left), Poly.of(expr.right)
    if expr.op in ("+", "-"):
        return left + right if expr.op == "+" else left - right
    if expr.op == "*" and len(left.terms) * len(right.terms) <= _MAX_TERMS:
        return left * right
    if expr.op == "<<" and right.constant in range(63):
        return left * (1 << (right.constant or 0))
    atom = replace(expr, left=left.expr(), right=right.expr())
    folded = try_evaluate(atom)
    return Poly._atom(atom) if folded is None else Poly.of(int(folded))
