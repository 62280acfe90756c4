"""Expressions to values, noting each access, call and division on the way."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from modelblaster.engine.hints.flow import values as v
from modelblaster.engine.hints.flow.facts import Event, Flow, Place, Touch
from modelblaster.engine.hints.flow.pointers import converted, pointing, size_of
from modelblaster.engine.hints.flow.threads import THREAD_VALUES
from modelblaster.engine.hints.flow.values import Symbol, Target, Value, number, of_symbol, unknown
from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.expressions import Expr, Name, Node, Thread
from modelblaster.engine.ir.statements import Empty
from modelblaster.engine.ir.types import Scalar, Space
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import expand

_CLAMPS = ("min", "max", "clamp")
_FOLDS = {"/": operator.floordiv, "%": operator.mod, "&": operator.and_, "|": operator.or_, "^": operator.xor}


class Evaluator:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.flow = Flow()
        self.place = Place(Empty())
        self.order = 0
        self.variables: dict[str, Value] = {}
        self._known: dict[object, Value] = {}  # so that one quotient, written twice, is one symbol
        self._macro: Expr | None = None
        for param in kernel.params:
            space = param.type.space if param.type.space in (Space.LOCAL, Space.CONSTANT) else Space.GLOBAL
            self.variables[param.id] = (
                pointing(Target(param, space, size_of(param.type)))
                if param.type.depth
                else of_symbol(Symbol(v.RUNTIME, param), param.type.is_float)
            )

    def value(self, expr: Expr) -> Value:
        return _HANDLERS.get(type(expr), Evaluator._opaque)(self, expr)

    def call_helper(self, call: ir.Call, args: list[Value]) -> Value | None:
        raise NotImplementedError

    def event(self, node: Node, *operands: Value) -> Event:
        self.order += 1
        return Event(node, self.place, self.order, operands)

    def touch(self, expr: Expr, use: Use, stored: Value | None = None) -> Value | None:
        """Notes an access to the element that `expr` is, and gives what is there. None if it is no element."""
        inner, lanes, member = expand(expr), 1, None
        while isinstance(inner, ir.Member | ir.VectorAt):
            if isinstance(inner, ir.Member):
                member, inner = inner.name, expand(inner.base)
            else:
                lanes, inner = inner.lanes, expand(inner.first)
        if not isinstance(inner, ir.Index):
            return None
        address = self.combine("+", self._base(inner), self.value(inner.index), inner)
        target = address.target
        if target is None:
            return unknown(address.varies | v.DATA | v.UNKNOWN)
        if target.shape:
            return pointing(target._replace(shape=target.shape[1:]), address)
        self._note(expr, address, target, use, target.size * lanes, member, stored)
        if target.space in (Space.GLOBAL, Space.CONSTANT):
            is_float = target.buffer.type.scalar[0] in "fb" and target.buffer.type.scalar is not Scalar.BOOL
            return of_symbol(Symbol(address.varies | v.DATA, expr, "load", (address,)), is_float)
        return unknown(address.varies | self.changing())

    def changing(self) -> int:
        """What the contents of an array or of a shared variable may depend on."""
        return sum(loop.bit for loop in self.place.loops) | v.DATA | v.UNKNOWN

    def combine(self, op: str, left: Value, right: Value, node: Node) -> Value:
        if left.target or right.target:
            return self._move(op, left, right)
        if op in ("/", "%"):
            self.flow.divisions.append(self.event(node, left, right))
            is_extent = left.varies & ~(v.RUNTIME | v.TEMPLATE)  # as in `i % cols`, and not `(width - 3) / stride`
            (self.flow.limits if is_extent else self.flow.scales).update(*right.terms)
        if op in ir.COMPARISONS or op in ir.LOGICAL:
            if op[0] in "<>" and (left.varies | right.varies) & ~v.RUNTIME:
                self._compared(left)
                self._compared(right)
            return of_symbol(Symbol(left.varies | right.varies, None, op, (left, right)))
        if left.is_float or right.is_float:
            return unknown(left.varies | right.varies, is_float=True)
        if op in ("+", "-"):
            return left.plus(right, 1 if op == "+" else -1)
        if op == "*":
            return left.times(right)
        return self._divide(op, left, right, node)

    def either(self, choices: tuple[Value, ...], varies: int = 0) -> Value:
        for each in choices:
            varies |= each.varies
        merged = of_symbol(Symbol(varies, None, "either", choices), any(each.is_float for each in choices))
        target = choices[0].target
        return pointing(target, merged) if target and all(each.target == target for each in choices) else merged

    def forget(self, expr: Expr, varies: int) -> None:
        """The variable that `expr` is, or is a field of, takes a value that is not followed."""
        while isinstance(expr := expand(expr), ir.Member):
            expr = expr.base
        if isinstance(expr, Name) and (old := self.variables.get(expr.id)) and not old.target:
            self.variables[expr.id] = unknown(old.varies | varies, old.is_float, expr.id)

    def _base(self, element: ir.Index) -> Value:
        """A struct's field that is subscripted counts as a buffer of its own, since the layout is not known."""
        field = element.base
        if not isinstance(field, ir.Member):
            return self.value(field)
        record = self._address(field.base) if isinstance(field.base, ir.Index) else self.value(field.base)
        is_argument = isinstance(field.base, Name) and any(each.id == field.base.id for each in self.kernel.formals)
        space = record.target.space if record.target else Space.GLOBAL if is_argument else Space.PRIVATE
        start = unknown(record.varies | v.UNKNOWN) if record.varies & ~v.RUNTIME else v.ZERO
        return pointing(Target(Name(field.name, of=field.type), space, size_of(field.type)), start)

    def _note(
        self, node: Expr, at: Value, to: Target, use: Use, width: int, member: str | None, stored: Value | None = None
    ) -> None:
        self.order += 1
        shown = node if node.span and self.kernel.span.start <= node.span.start else self._macro or node
        touch = Touch(shown, self.place, self.order, to, at, width, use, member, stored)
        self.flow.touches.append(touch)
        element = size_of(to.buffer.type)
        if to.space is not Space.PRIVATE and width > element and (element > 1 or width > min(to.size, 4)):
            self.flow.moves_vectors = True  # bytes that are read as floats are only an untyped buffer
        for loop in self.place.loops:
            loop.touches.append(touch)
            loop.varies |= at.varies

    def _compared(self, value: Value) -> None:
        moving = [each for each in value.terms if len(each) > 1 and any(symbol.varies & ~v.RUNTIME for symbol in each)]
        scales = {symbol for monomial in moving for symbol in monomial}
        self.flow.scales |= scales
        self.flow.limits.update(symbol for monomial in value.terms for symbol in monomial if symbol not in scales)

    def _move(self, op: str, left: Value, right: Value) -> Value:
        pointer, by = (left, right) if left.target else (right, left)
        if op not in ("+", "-") or by.target or not pointer.target:
            return unknown(left.varies | right.varies | v.RUNTIME)
        for extent in pointer.target.shape:
            by = by.times(extent)
        return pointing(pointer.target, pointer.plus(by, pointer.target.size * (1 if op == "+" else -1)))

    def _divide(self, op: str, left: Value, right: Value, node: Node) -> Value:
        size, whole = right.constant, left.constant
        if size is not None and op in ("<<", ">>") and 0 <= size < 64:
            if op == "<<":
                return left.times(number(1 << size))
            op, right, size = "/", number(1 << size), 1 << size
        if whole is not None and size and whole >= 0 and size > 0 and op in _FOLDS:
            return number(_FOLDS[op](whole, size))
        if op == "&" and size and size > 0 and not size & (size + 1):
            op, right, size = "%", number(size + 1), size + 1
        if op == "/" and size and (exact := left.over(size)):
            return exact
        key = (op, left.key, right.key)
        if key not in self._known:
            shown = node if isinstance(node, Expr) else None
            self._known[key] = of_symbol(Symbol(left.varies | right.varies, shown, op, (left, right)))
        return self._known[key]

    def _literal(self, expr: ir.Literal) -> Value:
        if not expr.of.is_float:
            return number(int(expr.value))
        if expr.of.scalar is Scalar.F64 and (not self.flow.doubles or self.flow.doubles[-1] is not self.place):
            self.flow.doubles.append(self.place)
        return unknown(0, is_float=True)

    def _name(self, expr: Name) -> Value:
        if found := self.variables.get(expr.id):
            return found
        if expr.of.depth:
            return pointing(Target(expr, expr.of.space, size_of(expr.of), (unknown(0),) * (expr.of.depth - 1)))
        if expr.of.space is Space.LOCAL:
            return unknown(self.changing(), expr.of.is_float, expr.id)
        if expr.id not in self._known:
            is_macro = expr.id in self.kernel.undefined or expr.of.scalar is Scalar.UNKNOWN
            varies = v.TEMPLATE if expr.id in self.kernel.template_params else 0 if is_macro else v.RUNTIME
            self._known[expr.id] = of_symbol(Symbol(varies, expr), expr.of.is_float)
        return self._known[expr.id]

    def _thread(self, expr: ir.ThreadId) -> Value:
        if expr.kind in (Thread.LOCAL, Thread.GLOBAL, Thread.GROUP):
            self.flow.indices.append(self.event(expr))
        return THREAD_VALUES[expr.kind, expr.dim]

    def _alias(self, expr: ir.Alias) -> Value:
        outer, self._macro = self._macro, self._macro or expr
        found = self.value(expand(expr))
        self._macro = outer
        return found

    def _unary(self, expr: ir.Unary) -> Value:
        if expr.op == "&":
            return self._address(expand(expr.operand))
        inner = self.value(expr.operand)
        if expr.op == "+" or (expr.op == "-" and not inner.is_float):
            return inner if expr.op == "+" else v.ZERO.plus(inner, -1)
        return of_symbol(Symbol(inner.varies, None, expr.op, (inner,)), inner.is_float and expr.op == "-")

    def _address(self, of: Expr) -> Value:
        if isinstance(of, ir.Member) and isinstance(base := expand(of.base), ir.Index):
            of = base
        if isinstance(of, ir.Index):
            return self.combine("+", self._base(of), self.value(of.index), of)
        if isinstance(of, Name) and of.id not in self.variables:
            return pointing(Target(of, of.of.space, size_of(of.of)))
        self.forget(of, self.changing())
        return unknown(v.UNKNOWN)

    def _binary(self, expr: ir.Binary) -> Value:
        return self.combine(expr.op, self.value(expr.left), self.value(expr.right), expr)

    def _select(self, expr: ir.Select) -> Value:
        test = self.value(expr.condition)
        return self.either((self.value(expr.then), self.value(expr.otherwise)), test.varies)

    def _cast(self, expr: ir.Cast) -> Value:
        return converted(self.value(expr.operand), expr.of)

    def _element(self, expr: ir.Index | ir.Member | ir.VectorAt) -> Value:
        if found := self.touch(expr, Use.READ):
            return found
        whole = self.value(expr.first if isinstance(expr, ir.VectorAt) else expr.base)
        key = (whole.key, expr.name if isinstance(expr, ir.Member) else "")
        if key not in self._known:
            self._known[key] = of_symbol(Symbol(whole.varies, expr), expr.type.is_float)
        return self._known[key]

    def _call(self, expr: ir.Call) -> Value:
        args = [self.value(arg) for arg in expr.args]
        self.flow.calls.append(self.event(expr, *args))
        if expr.op is None and (result := self.call_helper(expr, args)):
            return result
        if expr.op in _CLAMPS and args and not any(arg.is_float for arg in args):
            return self.either(tuple(args))
        varies = 0
        for arg in args:
            varies |= arg.varies
            if arg.target:
                use = Use.ATOMIC if expr.is_atomic else Use.ESCAPE
                self._note(expr, arg, arg.target, use, arg.target.size, None)
        if not expr.pure:
            varies |= self.changing() if args else v.UNKNOWN
            for loop in self.place.loops:
                loop.has_calls |= bool(args)
        return of_symbol(Symbol(varies, expr, expr.op or ""), expr.of.is_float)

    def _construct(self, expr: ir.Construct) -> Value:
        varies = 0
        for item in expr.items:
            varies |= self.value(item).varies
        return unknown(varies, expr.of.is_float)

    def _opaque(self, expr: Expr) -> Value:
        if isinstance(expr, ir.OpaqueExpr) and expr.text.isidentifier():  # a size, by a macro from an unseen header
            return self._known.setdefault(expr.text, unknown(v.RUNTIME, name=expr.text))
        self.flow.is_partial = True
        return unknown(self.changing())


_HANDLERS: dict[type, Callable[[Evaluator, Any], Value]] = {
    ir.Literal: Evaluator._literal,
    ir.Name: Evaluator._name,
    ir.ThreadId: Evaluator._thread,
    ir.Alias: Evaluator._alias,
    ir.Unary: Evaluator._unary,
    ir.Binary: Evaluator._binary,
    ir.Select: Evaluator._select,
    ir.Cast: Evaluator._cast,
    ir.Call: Evaluator._call,
    ir.Construct: Evaluator._construct,
    **dict.fromkeys((ir.Index, ir.Member, ir.VectorAt), Evaluator._element),
}
