"""Away from the ends of a row, what a stencil does about its borders comes to nothing: clamps, wraps and guards."""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.control import flatten
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure
from modelblaster.engine.ir.expressions import (
    COMPARISONS,
    Binary,
    Call,
    Cast,
    Expr,
    Literal,
    Name,
    Select,
    Unary,
    as_expr,
)
from modelblaster.engine.ir.logic import all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.types import BOOL, LONG
from modelblaster.engine.ir.walk import expand, find, names_in, rebuild, substitute, transform, transform_body
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.margins import Margins, Where

_TRUTH = {holds: Literal(int(holds), str(holds).lower(), of=BOOL) for holds in (True, False)}


def interior(layout: Layout, axis: Range) -> Nest | None:
    """The nest with `axis` cut down to where its body is simpler, and that body. None if there is no such part."""
    nest = layout.nest
    hopeful = {each.name.id for each in find(nest.body, Declare) if each.name.type.is_integer}
    while True:  # a variable that only a border's code changes can be seen through
        margins = Margins(layout, axis)
        scope = scope_for(nest.body, nest.scope)
        body = _Inside(margins).body(nest.body, Where(replace(scope, changing=scope.changing - hopeful)))
        if not (changed := hopeful & assigned(body)):
            break
        hopeful -= changed
    if not margins.starts and not margins.stops:
        return None
    limits = {"start": margins.limit("max"), "stop": margins.limit("min")}
    names = [Name(fresh_name(f"{axis.name.id}_{end}", nest.names), of=replace(LONG, const=True)) for end in limits]
    start = Declare(names[0], limits["start"], comments=("// Between these, no border is near.",), blank_before=True)
    return replace(
        nest,
        uniform=(*nest.uniform, start, Declare(names[1], limits["stop"])),
        axes=tuple(Range(axis.name, *names) if each == axis else each for each in nest.axes),
        body=drop_unused(body),
        conditions=nest.conditions + margins.conditions,
        names=nest.names | names_in(names) | declared(body),
    )


@dataclass(frozen=True)
class _Inside:
    margins: Margins

    def body(self, body: Body, where: Where) -> Body:
        done: list[Stmt] = []
        for statement in body:
            for new in self._statement(statement, where):
                done.append(new)
                where = replace(where, scope=where.scope.declaring(new)) if isinstance(new, Declare) else where
        return tuple(done)

    def _statement(self, statement: Stmt, where: Where) -> Body:
        match statement:
            case If(condition, then, otherwise):
                test = self.value(condition, where)
                if (holds := _known(test)) is None:
                    arms = self.body(then, where), self.body(otherwise, where)
                    return (replace(statement, condition=test, then=arms[0], otherwise=arms[1]),)
                arm = self.body(then if holds else otherwise, where)
                return (Block(arm),) if any(isinstance(each, Declare) for each in arm) else arm
            case For():
                return (self._loop(statement, where),)
            case Block(inner):
                return (replace(statement, body=self.body(inner, where)),)
        (new,) = transform_body((statement,), lambda each: self.value(each, where))
        return () if isinstance(new, Assign) and not new.op and new.target == new.value else (new,)

    def _loop(self, loop: For, where: Where) -> For:
        if len(loop.init) != 1 or not isinstance(first := loop.init[0], Declare):
            return loop
        (first,) = self._statement(first, where)
        loop, tests = replace(loop, init=(first,)), conjuncts(loop.condition)
        if (span := counted(replace(loop, condition=tests[0]))) is None or not span.is_dense:
            return loop
        inner = Where(where.scope.counting(span.name.id), (*where.loops, span))
        own = expand(tests[0])
        sides = rebuild(own, lambda part: self.value(part, where) if isinstance(part, Expr) else part)
        others = (each for test in tests[1:] if not _known(each := self.value(test, inner)))
        loop = replace(loop, condition=all_of((sides, *others)) or sides)
        loop = self._from_zero(loop, where)
        span = counted(loop) or span
        return replace(loop, body=self.body(loop.body, Where(where.scope.counting(span.name.id), (*where.loops, span))))

    def _from_zero(self, loop: For, where: Where) -> For:
        """A window that moves along with the axis is as long for every lane."""
        along, nest = self.margins.axis.name, self.margins.layout.nest
        if (span := counted(loop)) is None or span.extent.type.is_unsigned or not isinstance(loop.init[0], Declare):
            return loop
        if not where.scope.poly(span.start).coefficient(along) or along.id in where.scope.poly(span.extent).names:
            return loop
        turn = Name(fresh_name(f"{span.name.id}_turn", nest.names), of=span.name.type.value)
        extent = _typed(where.scope.poly(span.extent), span.extent)
        return Range(turn, as_expr(0), extent).loop((Declare(span.name, span.start + turn), *loop.body))

    def value(self, expr: Expr, where: Where) -> Expr:
        if self.margins.axis.name.id not in names_in(where.scope.inline(expr)) or not is_pure(expr):
            return transform(expr, lambda each: None if each is expr else self.value(each, where))
        meaning = expand(expr)
        inner = rebuild(meaning, lambda part: self.value(part, where) if isinstance(part, Expr) else part)
        found = self._simpler(inner, where)
        if found is None:
            return expr if inner is meaning else inner
        same = found.type.scalar is expr.type.scalar or _known(found) is not None or expr.type.depth
        return replace(found, parens=False) if same else Cast(found, of=expr.type.value)

    def _simpler(self, expr: Expr, where: Where) -> Expr | None:
        match expr:
            case Binary(op) if op in COMPARISONS:
                holds = self.margins.decide(expr, where)
                return None if holds is None else _TRUTH[holds]
            case Unary("!", operand) if (holds := _known(operand)) is not None:
                return _TRUTH[not holds]
            case Binary("&&" | "||" as op, left, right):
                for one, other in ((left, right), (right, left)):
                    if (holds := _known(one)) is not None and other.type == one.type:
                        return other if holds == (op == "&&") else one
            case Select(condition, then, otherwise) if (holds := _known(condition)) is not None:
                return then if holds else otherwise
            case Call(_, (a, b), "min" | "max" as op) if (
                holds := self.margins.decide(Binary("<=", a, b), where)
            ) is not None:
                return a if holds == (op == "min") else b
            case Call(_, (value, low, high), "clamp"):
                tests = (Binary(">=", value, low), Binary("<=", value, high))
                return value if all(self.margins.decide(each, where) for each in tests) else None
            case Call(_, (value,), "abs") if self.margins.decide(Binary(">=", value, as_expr(0)), where):
                return value
            case Binary("%") if expr.type.is_integer:
                return self._unwrapped(expr, where)
            case Call(op=None) if expr.type.is_integer:
                return self._helper(expr, where)
        return None

    def _unwrapped(self, remainder: Binary, where: Where) -> Expr | None:
        value, period = (self.margins.middle(each, where) for each in (remainder.left, remainder.right))
        if value is None or not period or not 0 <= value < 3 * period:
            return None
        rest = Poly.of(remainder.left) - Poly.of(remainder.right) * (value // period)
        seen = where.scope.poly(simple := _typed(rest, remainder))
        return simple if self.margins.hold([seen, where.scope.poly(remainder.right) - 1 - seen], where) else None

    def _helper(self, call: Call, where: Where) -> Expr | None:
        """One of the author's functions, such as `wrap(i, n)`, if its branches can be decided."""
        function = self.margins.layout.context.subject.unit.functions.get(call.name)
        if function is None or [each.type.value for each in function.params] != [each.type.value for each in call.args]:
            return None
        values = {param.id: arg for param, arg in zip(function.params, call.args, strict=True)}
        todo = list(flatten(function.body))
        while todo:
            match todo.pop(0):
                case Return(Expr() as result):
                    return self.value(substitute(result, values), where)
                case Declare(name, Expr() as new) | Assign(Name() as name, new, "") if (
                    new.type.value == name.type.value
                ):
                    values[name.id] = self.value(substitute(new, values), where)
                case If(test, then, otherwise) if (
                    holds := _known(self.value(substitute(test, values), where))
                ) is not None:
                    if declared(then if holds else otherwise):
                        return None
                    todo[:0] = then if holds else otherwise
                case _:
                    return None
        return None


def _known(expr: Expr) -> bool | None:
    return next((holds for holds, literal in _TRUTH.items() if expr == literal), None)


def _typed(poly: Poly, like: Expr) -> Expr:
    """Over the variables of `like`, with their own types."""
    return substitute(poly.expr(), {name.id: name for name in find(like, Name)})
