"""Statements: follows variables through branches, loops and helpers."""

import math
from collections.abc import Mapping

from modelblaster.engine.hints.flow import loops
from modelblaster.engine.hints.flow import values as v
from modelblaster.engine.hints.flow.expressions import Evaluator
from modelblaster.engine.hints.flow.facts import Array, Flow, Guard, Loop, Place, pins_thread
from modelblaster.engine.hints.flow.pointers import converted, pointing, size_of
from modelblaster.engine.hints.flow.values import Symbol, Target, Value, of_symbol, unknown
from modelblaster.engine.ir import statements as ir
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.expressions import Call, Expr, Index, Literal, Name
from modelblaster.engine.ir.statements import Body, Stmt
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.unit import Function, Kernel
from modelblaster.engine.ir.walk import expand, names_in, walk

_MAX_DEPTH = 3  # of helpers that call helpers
_MAX_EVENTS = 600  # after which helpers are no longer entered
_EXITS = (ir.Return, ir.Break, ir.Continue)


def scan(kernel: Kernel, helpers: Mapping[str, Function]) -> Flow:
    scanner = _Scanner(kernel, helpers)
    try:
        scanner.body(kernel.body)
    except RecursionError:
        return Flow(is_partial=True)
    return scanner.flow


class _Scanner(Evaluator):
    def __init__(self, kernel: Kernel, helpers: Mapping[str, Function]) -> None:
        super().__init__(kernel)
        self._helpers = helpers
        self._results: list[list[Value]] = []  # what each helper that is being read returns
        self._unnamed: dict[Symbol, Expr | None] = {}  # how each was written before a variable took it

    def body(self, body: Body) -> None:
        outer = self.place
        hidden = self._statements(body)
        self._restore(hidden)
        self.place = outer

    def call_helper(self, call: Call, args: list[Value]) -> Value | None:
        helper = self._helpers.get(call.name)
        is_affordable = len(self._results) < _MAX_DEPTH and self.order < _MAX_EVENTS
        if helper is None or len(helper.params) != len(args) or not is_affordable:
            self.flow.is_partial |= any(arg.target for arg in args)
            changed = (
                () if call.pure else (arg for arg in call.args if not (isinstance(arg, Name) and arg.of.is_integer))
            )
            for arg in changed:
                self.forget(arg, self.changing())
            return None
        variables, place = self.variables, self.place
        given = {param.id: converted(arg, param.type) for param, arg in zip(helper.params, args, strict=True)}
        self.variables, self.place = dict(given), place._replace(call=place.call or call)
        self._results.append([])
        self._statements(helper.body)
        results, left = self._results.pop(), self.variables
        self.variables, self.place = variables, place
        for param, arg in zip(helper.params, call.args, strict=True):
            if not call.pure and left.get(param.id) is not given[param.id]:  # it may be a reference
                self.forget(arg, self.changing())
        return results[0] if len(results) == 1 else self.either(tuple(results)) if results else unknown(v.UNKNOWN)

    def _statements(self, body: Body) -> dict[str, Value | None]:
        """Returns the variables that its declarations hid."""
        hidden: dict[str, Value | None] = {}
        for statement in body:
            place = self.place = Place(statement, *self.place[1:])
            if isinstance(statement, ir.Declare):
                hidden.setdefault(statement.name.id, self.variables.get(statement.name.id))
                self._declare(statement)
            elif isinstance(statement, ir.Assign):
                self._assign(statement)
            elif isinstance(statement, ir.If):
                self._branch(statement, place)
            elif isinstance(statement, ir.For):
                self._loop(statement, place)
            else:
                self._other(statement)
        return hidden

    def _other(self, statement: Stmt) -> None:
        if isinstance(statement, ir.Block):
            self.body(statement.body)
        elif isinstance(statement, ir.Evaluate):
            self.value(statement.call)
        elif isinstance(statement, ir.Barrier):
            self.flow.barriers.append(self.event(statement))
        elif isinstance(statement, ir.Return) and self._results:
            self._results[-1] += [self.value(statement.value)] if statement.value is not None else []
        elif isinstance(statement, _EXITS):
            self.flow.exits.append(self.event(statement))
        elif isinstance(statement, ir.Opaque):
            self.flow.is_partial = True
            for loop in self.place.loops:
                loop.has_calls = True

    def _restore(self, hidden: dict[str, Value | None]) -> None:
        for name, value in hidden.items():
            if value is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = value

    def _declare(self, declare: ir.Declare) -> None:
        name, of = declare.name, declare.name.type
        value = self.value(declare.value) if declare.value is not None else None
        if declare.shape:
            shape = tuple(map(self.value, declare.shape))
            extents = [each.constant or 0 for each in shape]
            self.flow.arrays.append(Array(declare, self.place, math.prod(extents) or None))
            self.variables[name.id] = pointing(Target(name, of.space, size_of(of), shape[1:]))
        elif of.space is Space.LOCAL and (value is None or not of.depth):
            self.variables.pop(name.id, None)
        else:
            self._set(name, unknown(0, of.is_float) if value is None else converted(value, of))

    def _set(self, name: Name, value: Value) -> None:
        if (symbol := value.symbol) and symbol.op not in ("index", "size") and not isinstance(symbol.node, Name):
            self._unnamed[symbol] = symbol.node
            symbol.node = name  # messages use the author's word for it
        self.variables[name.id] = value
        for loop in self.place.loops:
            loop.varies |= value.varies

    def _assign(self, assign: ir.Assign) -> None:
        given, target = self.value(assign.value), expand(assign.target)
        value = self.combine(assign.op, self.value(assign.target), given, assign) if assign.op else given
        if not isinstance(target, Name):
            if self.touch(assign.target, Use.WRITE, value) is None:
                self.forget(target, value.varies)
            for loop in self.place.loops:
                loop.varies |= value.varies
        elif target.id in self.variables:
            self._set(target, converted(value, target.of))
            if self.place.loops and given.varies & self.place.loops[-1].bit and self._is_fold(value):
                self.place.loops[-1].folds.append((target.id, given, self.place))

    def _is_fold(self, value: Value) -> bool:
        tests = [guard.test for guard in self.place.guards[len(self.place.loops[-1].place.guards) :]]
        return any(each.varies & v.CARRIED and each.varies & v.DATA for each in (value, *tests))

    def _branch(self, branch: ir.If, place: Place) -> None:
        test = self.value(branch.condition)
        self.flow.branches.append(self.event(branch, test))
        for loop in place.loops:
            loop.varies |= test.varies
        before, outcomes = self.variables, []
        after = place
        for holds, arm in ((True, branch.then), (False, branch.otherwise)):
            self.variables = dict(before) if arm else before
            if arm:
                self.place = _given(place, Guard(test, holds, branch.condition, branch))
                self.body(arm)
            last = next((each for each in reversed(arm) if not isinstance(each, ir.Empty)), None)
            if isinstance(last, _EXITS):
                after = _given(after, Guard(test, not holds, branch.condition, branch, last))
            else:
                outcomes.append(self.variables)
        self.place, self.variables = after, outcomes[0] if outcomes else before
        if len(outcomes) == 2:
            for name, other in outcomes[1].items():
                if (one := self.variables.get(name, other)) is not other:
                    self.variables[name] = self.either((one, other), test.varies)

    def _loop(self, node: ir.For, place: Place) -> None:
        hidden = self._statements(node.init)
        loop = Loop(node, v.FIRST_LOOP << len(self.flow.loops), place, is_halving=loops.is_halving(node))
        self.flow.loops.append(loop)
        changed = {name: bump for name, bump in loops.changes(node).items() if name in self.variables}
        before = {name: self.variables[name] for name in changed}
        loop.inputs = dict(self.variables)
        self._enter(loop, changed, before)
        self.place = place._replace(loops=(*place.loops, loop))
        loop.test = self.value(node.condition)
        loop.varies |= loop.test.varies
        loops.count(loop, loop.test)
        self.body(node.body)
        self.body(node.step)
        inside = (loop.bit << len(self.flow.loops)) - loop.bit  # its bit, and those of the loops in it
        for name, old in before.items():
            varies = (old.varies | loop.varies) & ~inside & ~(0 if place.loops else v.CARRIED)
            new = unknown(varies, old.is_float, name)
            self.variables[name] = pointing(old.target, new) if old.target else new
        self._restore(hidden)
        self.place = place

    def _enter(self, loop: Loop, changed: dict[str, loops.Bump | None], before: dict[str, Value]) -> None:
        """Gives each variable that the loop changes its value at the top of any iteration."""
        trip = of_symbol(Symbol(loop.bit, None, "index"))
        counters = [e.target.id for e in loop.node.step if isinstance(e, ir.Assign) and isinstance(e.target, Name)]
        for name, old in before.items():
            symbol = old.symbol
            if symbol and symbol in self._unnamed and isinstance(symbol.node, Name) and symbol.node.id == name:
                symbol.node = self._unnamed.pop(symbol)  # that word is about to mean something else
            bump = changed[name]
            if bump and not old.is_float and self._is_steady(bump[0], changed):
                step = v.ZERO.plus(self.value(bump[0]), bump[1])
                self.variables[name] = self.combine("+", old, step.times(trip), loop.node)
            else:
                step, new = None, unknown(old.varies | loop.bit | v.CARRIED, old.is_float, name)
                self.variables[name] = pointing(old.target, new) if old.target else new
            if loop.counter is None and (name in counters or (step and not counters)):
                loop.counter, loop.start, loop.step = name, old, step

    def _is_steady(self, amount: Expr, changed: Mapping[str, object]) -> bool:
        if isinstance(amount, Literal):
            return True
        outside = (*self.variables, *self.kernel.undefined, *self.kernel.template_params)
        is_plain = not any(isinstance(node, Index | Call) and not getattr(node, "pure", False) for node in walk(amount))
        return is_plain and all(name in outside and name not in changed for name in names_in(amount))


def _given(place: Place, guard: Guard) -> Place:
    is_lone = place.is_lone or pins_thread(guard.test, guard.holds)
    return Place(place.statement, place.loops, (*place.guards, guard), is_lone, place.call)
