"""Runs a C function's integers and pointers without its data, to see how far into each buffer it goes.

A test of data is followed both ways, and leaves each variable with the larger of its two values.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name
from modelblaster.engine.ir.statements import (
    Assign,
    Block,
    Break,
    Continue,
    Declare,
    Evaluate,
    For,
    If,
    Opaque,
    Return,
    Stmt,
)
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.workload.addresses import Addresses, Pointer, Step, Value, is_followed, larger

_MAX_STATEMENTS = 60_000  # in the loops of one run
_MAX_CALL_DEPTH = 4


class _Jump(Enum):
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()


class _TooLongError(Exception):
    pass


_Action = Callable[[], _Jump | None]


class Rehearsal(Addresses):
    """The function is turned into closures once, as it is run many times."""

    def __init__(self, unit: Unit, kernel: Kernel) -> None:
        super().__init__()
        self._helpers = unit.functions
        self._params = {each: self._declare(each) for each in kernel.params}
        self._results = [self._slot()]
        self._room = 0
        self._main = self._body(kernel.body)

    def extents(self, scalars: Mapping[str, int], vlen: int) -> dict[str, int | None] | None:
        """The elements that each buffer needs, or None for one that was lost track of. None if it runs too long."""
        self.vlen, self.ends, self.lost, self._room = vlen, {}, set(), _MAX_STATEMENTS
        self.values[:] = [None] * len(self.values)
        for param, slot in self._params.items():
            self.values[slot] = Pointer(param.id, 0) if param.type.depth else scalars.get(param.id)
        try:
            self._main()
        except _TooLongError:
            return None
        return {
            each.id: None if each.id in self.lost else -(-self.ends.get(each.id, 0) // (each.type.stored_bytes or 1))
            for each in self._params
            if each.type.depth
        }

    def _body(self, body: Iterable[Stmt]) -> _Action:
        self.slots = self.slots.new_child()
        action = self._sequence(body)
        self.slots = self.slots.parents
        return action

    def _sequence(self, body: Iterable[Stmt]) -> _Action:
        actions = [action for each in body if (action := self._statement(each))]

        def run() -> _Jump | None:
            self._room -= len(actions)
            for action in actions:
                if jump := action():
                    return jump
            return None

        return run

    def _statement(self, statement: Stmt) -> _Action | None:
        match statement:
            case Declare(name, value, shape):
                slot = self._declare(name)
                return self._setting(slot, name, value) if value and not shape else self._doing(value)
            case Assign(target, value, op) if isinstance(own := expand(target), Name) and own.id in self.slots:
                return self._setting(self.slots[own.id], own, Binary(op, own, value) if op else value)
            case Assign(target, value):
                return self._doing(target, value)
            case Evaluate(Cast()):
                return None
            case Evaluate(call):
                return self._doing(call)
            case If(condition, then, otherwise):
                return self._choice(self.value(condition), self._body(then), self._body(otherwise))
            case For():
                return self._loop(statement)
            case Block(inner):
                return self._body(inner)
            case Return(value):
                keep = value and self._setting(self._results[-1], Name("", of=value.type), value)
                return lambda: (keep and keep()) or _Jump.RETURN
            case Break() | Continue():
                return lambda: _Jump.BREAK if isinstance(statement, Break) else _Jump.CONTINUE
            case Opaque(text):
                return _without_result(self.forgetting(text))
        return None

    def _setting(self, slot: int, name: Name, value: Expr) -> _Action | None:
        if not is_followed(name.type):
            return self._doing(value)
        values, step = self.values, self.value(Cast(value, of=name.type))
        return lambda: values.__setitem__(slot, step())

    def _doing(self, *exprs: Expr | None) -> _Action | None:
        step = self.effects(each for each in exprs if each is not None)
        return step and _without_result(step)

    def _choice(self, condition: Step, then: _Action, otherwise: _Action) -> _Action:
        values = self.values

        def run() -> _Jump | None:
            if (holds := condition()) is not None:
                return then() if holds else otherwise()
            before = values[:]
            jump, first = then(), values[:]
            values[:] = before
            if other := otherwise():
                values[:] = first
            elif not jump:
                values[:] = [a if a is b else larger(a, b) for a, b in zip(first, values, strict=True)]
            return other and jump

        return run

    def _loop(self, loop: For) -> _Action:
        self.slots = self.slots.new_child()
        start, condition = self._sequence(loop.init), self.value(loop.condition)
        body, step = self._body(loop.body), self._sequence(loop.step)
        self.slots = self.slots.parents

        def run() -> _Jump | None:
            start()
            while condition() != 0:
                self._room -= 1
                if self._room < 0:
                    raise _TooLongError
                if (jump := body()) in (_Jump.BREAK, _Jump.RETURN):
                    return jump if jump is _Jump.RETURN else None
                step()
            return None

        return run

    def called(self, call: Call) -> Step | None:
        helper = self._helpers.get(call.name)
        if helper is None or len(helper.params) != len(call.args) or len(self._results) > _MAX_CALL_DEPTH:
            return None
        return self._entered(helper, call)

    def _entered(self, helper: Function, call: Call) -> Step:
        own = {each.id: self._slot() for each in helper.params}
        passing = [self._setting(own[each.id], each, arg) for each, arg in zip(helper.params, call.args, strict=True)]
        outer, self.slots = self.slots, ChainMap(own)
        self._results.append(self._slot())
        actions = [*filter(None, passing), self._body(helper.body)]
        self.slots, result = outer, self._results.pop()

        def run() -> Value:
            for action in actions:
                action()
            return self.values[result]

        return run

    def _declare(self, name: Name) -> int:
        self.slots[name.id] = self._slot()
        return self.slots[name.id]

    def _slot(self) -> int:
        self.values.append(None)
        return len(self.values) - 1


def _without_result(step: Step) -> _Action:
    def run() -> None:
        step()

    return run
