"""Splits a loop into its edges and an interior, where no test for padding and no clamp of an index is needed."""

from dataclasses import dataclass, field, replace
from functools import reduce

from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import (
    COMPARISONS,
    LOGICAL,
    Binary,
    Call,
    Cast,
    Expr,
    Literal,
    Name,
    Node,
    Select,
    Unary,
)
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted, has_minus
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import BOOL, LONG, Scalar, common_type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, rebuild, substitute, transform, walk
from modelblaster.engine.rewrite.rvv.cost import Sizes

_TRUE, _FALSE = Literal(1, of=BOOL), Literal(0, of=BOOL)
_MOST = 0.7  # of the iterations must be in the interior


@dataclass(frozen=True)
class Interior:
    before: Expr | None  # holds for the iterations that come before it
    stop: Expr
    body: Body
    edges: int  # the iterations of the workload that are outside it


@dataclass
class _Splitter:
    """Decides each test on the counter as it goes in the middle of the workload, and notes where it stays so."""

    span: Range
    moving: set[str]
    sizes: Sizes
    firsts: list[Poly] = field(default_factory=list)  # the counter is at least each of these
    stops: list[Poly] = field(default_factory=list)  # and less than each of these

    def body(self, body: Body, values: dict[str, Expr], inner: tuple[Range, ...]) -> Body:
        """`values` has what the integer variables hold at this point."""
        done: list[Stmt] = []
        for statement in body:
            for each in self._statement(statement, values, inner):
                changed = assigned(each) | declared(each if isinstance(each, Declare) else ())
                for name in [key for key, value in values.items() if key in changed or names_in(value) & changed]:
                    del values[name]
                if (
                    isinstance(each, Declare)
                    and each.value is not None
                    and _is_index(each.name)
                    and _is_index(each.value)
                ):
                    values[each.name.id] = substitute(each.value, values)
                done.append(each)
        return tuple(done)

    def _statement(self, statement: Stmt, values: dict[str, Expr], inner: tuple[Range, ...]) -> Body:
        def rule(expr: Expr) -> Expr | None:
            return self._expr(expr, values, inner)

        match statement:
            case For() if span := counted(statement):
                steady = {
                    name: value
                    for name, value in values.items()
                    if not ({name} | names_in(value)) & assigned(statement)
                }
                span = replace(span, start=substitute(span.start, steady), stop=substitute(span.stop, steady))
                return (replace(statement, body=self.body(statement.body, steady, (span, *inner))),)
            case If(condition, then, otherwise):
                if (test := transform(condition, rule)) not in (_TRUE, _FALSE):
                    return (
                        map_bodies(replace(statement, condition=test), lambda arm: self.body(arm, dict(values), inner)),
                    )
                arm = self.body(then if test == _TRUE else otherwise, dict(values), inner)
                return (Block(arm),) if any(isinstance(each, Declare) for each in arm) else arm
            case Assign() | Declare():
                new = rebuild(statement, lambda part: transform(part, rule) if isinstance(part, Expr) else part)
                return () if isinstance(new, Assign) and not new.op and new.target == new.value else (new,)
        return (statement,)

    def _expr(self, expr: Expr, values: dict[str, Expr], inner: tuple[Range, ...]) -> Expr | None:
        def rule(part: Expr) -> Expr | None:
            return self._expr(part, values, inner)

        if not any(map(_is_test, walk(expr))):
            return expr
        if not isinstance(meaning := expand(expr), Binary | Unary | Select | Call):
            return None
        new = rebuild(meaning, lambda part: transform(part, rule) if isinstance(part, Expr) else part)
        match new:
            case Binary(op, left, right) if op in COMPARISONS:
                decided = self._decided(op, substitute(left, values), substitute(right, values), inner)
                return decided if decided is not None else None if new is meaning else new
            case Binary(op, left, right) if op in LOGICAL and {left, right} & {_TRUE, _FALSE}:
                known, other = (left, right) if left in (_TRUE, _FALSE) else (right, left)
                if (known == _TRUE) == (op == "||"):
                    return known
                return other if other.type.scalar is Scalar.BOOL else new
            case Unary("!", operand) if operand in (_TRUE, _FALSE):
                return _FALSE if operand == _TRUE else _TRUE
            case Select(condition, then, otherwise) if condition in (_TRUE, _FALSE):
                return _as(then if condition == _TRUE else otherwise, new)
            case Call(_, (a, b), "min" | "max" as op):
                if less := self._decided("<", substitute(a, values), substitute(b, values), inner, ties=True):
                    return _as(a if (less == _TRUE) == (op == "min") else b, new)
        return None if new is meaning else new

    def _decided(
        self, op: str, left: Expr, right: Expr, inner: tuple[Range, ...], ties: bool = False
    ) -> Literal | None:
        """With `ties`, either answer will do where the two are equal."""
        if not _is_index(left) or not _is_index(right):
            return None
        middle = {**self.sizes, **{each.name.id: Poly.of(each.start).value(self.sizes) or 0 for each in inner}}
        if not (gap := (Poly.of(left) - right).value(middle)):
            return None
        small, large = (left, right) if gap < 0 else (right, left)
        strict = not ties and op not in (("<=", ">") if gap < 0 else (">=", "<"))
        wanted = [Poly.of(large) - small - int(strict)]
        may_wrap = has_minus(Poly.of(small)) or any(not each.type.is_unsigned for each in find(small, Name))
        if may_wrap and any(isinstance(each, Name | Cast) and each.type.is_unsigned for each in walk((left, right))):
            wanted.append(Poly.of(small))
        limits = [self._limit(each, inner) for each in wanted]
        if None in limits or any(each.type.is_unsigned for each in find((left, right), Literal)):
            return None
        for side, limit in filter(None, limits):
            side.append(limit)
        return _TRUE if op == "!=" or op[0] == ("<" if gap < 0 else ">") else _FALSE

    def _limit(self, natural: Poly, inner: tuple[Range, ...]) -> tuple[list[Poly], Poly] | None:
        """The bound on the counter that keeps `natural` from going below zero in any of the inner loops."""
        for span in inner:
            if (slope := natural.coefficient(span.name)) is None or slope.constant is None:
                return None
            natural += slope * ((Poly.of(span.start) if slope.constant > 0 else Poly.of(span.stop) - 1) - span.name)
        slope = natural.coefficient(self.span.name)
        if slope is None or slope.constant not in (1, -1):
            return None
        rest = natural - slope * self.span.name
        if rest.names & self.moving or reads_memory(rest.atoms) or any(map(_may_trap, rest.atoms)):
            return None
        return (self.firsts, rest * -1) if slope.constant == 1 else (self.stops, rest + 1)


def _is_test(node: Node) -> bool:
    return (isinstance(node, Binary) and node.op in COMPARISONS) or (
        isinstance(node, Call) and node.op in ("min", "max")
    )


def _is_index(expr: Expr) -> bool:
    return expr.type.is_integer and expr.type.bytes >= 4


def _may_trap(atom: Expr) -> bool:
    return any(each.op in ("/", "%") and not isinstance(expand(each.right), Literal) for each in find(atom, Binary))


def _as(value: Expr, whole: Expr) -> Expr:
    return value if value.type.scalar is whole.type.scalar else Cast(value, of=whole.type.value)


def interior_of(loop: For, span: Range, sizes: Sizes) -> Interior | None:
    """None if the loop has no edges, or is mostly edges. `sizes` are those halfway through it."""
    moving = assigned(loop) | declared(loop)
    splitter = _Splitter(span, moving, sizes)
    body = drop_unused(splitter.body(loop.body, {}, ()))
    firsts = _greatest([Poly.of(span.start), *splitter.firsts])
    stops = [each * -1 for each in _greatest([each * -1 for each in (Poly.of(span.stop), *splitter.stops)])]
    values = [[each.value(sizes) for each in side] for side in (firsts, stops, [Poly.of(span.extent)])]
    if body == loop.body or not body or any(None in side for side in values) or reads_memory((span.start, span.stop)):
        return None
    first, stop, extent = (pick(each or 0 for each in side) for pick, side in zip((max, min, min), values, strict=True))
    if stop - first < _MOST * extent:
        return None
    # A polynomial forgets its variables' types, and a limit may be below zero.
    names = {each.id: Cast(each, of=LONG) if each.type.is_unsigned else each for each in find(loop, Name)}
    early = [names[span.name.id] < substitute(each.expr(), names) for each in firsts if each != Poly.of(span.start)]
    end = reduce(lambda a, b: _extreme("min", a, b), (substitute(each.expr(), names) for each in stops))
    end = _extreme("max", end, Poly().expr()) if span.name.type.is_unsigned else end
    return Interior(reduce(lambda a, b: Binary("||", a, b), early) if early else None, end, body, extent - stop + first)


def _greatest(limits: list[Poly]) -> list[Poly]:
    """Without those that another is known to exceed."""
    return [each for each in dict.fromkeys(limits) if not any(((other - each).constant or 0) > 0 for other in limits)]


def _extreme(op: str, a: Expr, b: Expr) -> Expr:
    return Call(op, (a, b), op, pure=True, of=common_type(a.type, b.type))
