"""The expressions of a rehearsal: what its integers and pointers come to, and which bytes they reach."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from modelblaster.engine.ir.addresses import step_of
from modelblaster.engine.ir.evaluate import BINARY, CALLS, UNARY
from modelblaster.engine.ir.expressions import (
    COMPARISONS,
    Binary,
    Call,
    Cast,
    Expr,
    Index,
    Literal,
    Member,
    Name,
    OpaqueExpr,
    Select,
    Unary,
    as_expr,
)
from modelblaster.engine.ir.records import POINTER_BYTES
from modelblaster.engine.ir.types import LONG, Scalar, Type, common_type
from modelblaster.engine.ir.walk import children, expand
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector import mnemonics as ops
from modelblaster.engine.vector.intrinsics import Intrinsic, decode

_COPIES = frozenset({"memcpy", "memmove", "memset"})
_IDLE = frozenset({"assert", "prefetch"})


class Pointer(NamedTuple):
    buffer: str
    offset: int | None  # in bytes


Value = int | Pointer | None  # None is data, or a pointer to something of the function's own
Step = Callable[[], Value]


def is_followed(of: Type) -> bool:
    return bool(of.depth) or of.is_integer or (of.scalar is Scalar.BOOL and not of.is_scalable)


class Addresses:
    def __init__(self) -> None:
        self.slots = ChainMap[str, int]()  # where the variables in scope are in `values`
        self.values: list[Value] = []
        self.ends: dict[str, int] = {}  # for each buffer, the byte after the last that was reached
        self.lost: set[str] = set()  # the buffers that were reached at an unknown place
        self.vlen = 0
        self.strangers = defaultdict[str, set[str]](set)  # for each buffer, the unknown functions that were given it

    def called(self, call: Call) -> Step | None:
        """For a function whose body is known."""
        raise NotImplementedError

    def value(self, expr: Expr) -> Step:
        return self._step(expr) or (lambda: None)

    def effects(self, exprs: Iterable[Expr], callee: str = "") -> Step | None:
        """For values that go where they are not followed, so that a pointer among them is lost."""
        steps = [step for each in exprs if (step := self._step(each))]

        def run() -> None:
            for step in steps:
                if isinstance(value := step(), Pointer):
                    self.lost.add(value.buffer)
                    self.strangers[value.buffer].add(callee)

        return run if steps else None

    def forgetting(self, text: str) -> Step:
        """Text that was not understood may do anything with the variables that it names."""
        slots = [self.slots[word] for word in WORD.findall(text) if word in self.slots]
        callees = re.findall(r"(\w+)\s*\(", text)

        def run() -> None:
            for slot in slots:
                if isinstance(value := self.values[slot], Pointer):
                    self.lost.add(value.buffer)
                    self.strangers[value.buffer].update(callees)
                else:
                    self.values[slot] = None

        return run

    def _step(self, expr: Expr) -> Step | None:
        """None if it has neither a value to follow nor an access."""
        values = self.values
        match expr := expand(expr):
            case Literal(int(number)) if is_followed(expr.type):
                return lambda: number
            case Name(name) if name in self.slots and is_followed(expr.type):
                slot = self.slots[name]
                return lambda: values[slot]
            case Unary("&", operand):
                return self._address(expand(operand))
            case Index(base, index):
                place, size = self._moved(base, index, 1), _element_bytes(base.type)
                return lambda: self._reach(place(), size)
            case Cast(operand) if is_followed(expr.type):
                return self.value(operand) if expr.type.depth else _lifted(_wrapping(expr.type), self.value(operand))
            case Unary(op, operand) if is_followed(expr.type):
                return _lifted(UNARY[op], self._number(operand))
            case Binary() if is_followed(expr.type):
                return self._binary(expr)
            case Select(condition, then, otherwise):
                return _selected(self.value(condition), self.value(then), self.value(otherwise))
            case Call():
                return self._call(expr)
            case OpaqueExpr(text):
                return self.forgetting(text)
        return self.effects(each for each in children(expr) if isinstance(each, Expr))

    def _address(self, place: Expr) -> Step | None:
        match place:
            case Index(base, index):
                return self._moved(base, index, 1)
            case Name(name):
                return self.forgetting(name)
            case Member():  # the whole struct counts as reached
                return self._step(place)
        return None

    def _number(self, expr: Expr) -> Step:
        """A pointer counts as an address, so that it can be compared with another and is not null."""
        step = self.value(expr)
        if not expr.type.depth:
            return step
        return lambda: at.offset + 2**40 if isinstance(at := step(), Pointer) and at.offset is not None else None

    def _binary(self, expr: Binary) -> Step:
        op, left, right = expr.op, expr.left, expr.right
        if expr.type.depth:
            pointer, count = (left, right) if left.type.depth else (right, left)
            return self._moved(pointer, count, -1 if op == "-" else 1)
        first, second = self._number(left), self._number(right)
        if op in ("&&", "||"):
            return _logical(op == "||", first, second)
        if op == "-" and right.type.depth:
            size = _element_bytes(left.type)
            return _lifted(lambda a, b: (a - b) // size, first, second)
        operation, wrapped = BINARY[op], _wrapping(common_type(left.type, right.type))
        if op in COMPARISONS:
            return _lifted(lambda a, b: operation(wrapped(a), wrapped(b)), first, second)
        return _lifted(lambda a, b: wrapped(operation(a, b)), first, second)

    def _moved(self, pointer: Expr, count: Expr, sign: int) -> Step:
        start, by = self.value(pointer), self.value(count)
        size, signed = sign * _element_bytes(pointer.type), _wrapping(LONG)

        def run() -> Value:
            at, far = start(), by()
            if not isinstance(at, Pointer):
                return None
            if at.offset is None or not isinstance(far, int) or not size:
                return Pointer(at.buffer, None)
            return Pointer(at.buffer, at.offset + signed(far) * size)

        return run

    def _reach(self, at: Value, size: Value) -> None:
        if not isinstance(at, Pointer):
            return
        if at.offset is None or not isinstance(size, int):
            self.lost.add(at.buffer)
        elif at.offset + size > self.ends.get(at.buffer, 0):
            self.ends[at.buffer] = at.offset + size

    def _call(self, call: Call) -> Step | None:
        name = call.name.removeprefix("__builtin_")
        if found := decode(call):
            return self._intrinsic(found)
        if call.op in CALLS and call.type.is_integer:
            return _lifted(CALLS[call.op], *map(self.value, call.args))
        if name in _COPIES and len(call.args) == 3:
            return partial(self._copy, *map(self.value, call.args))
        return None if name in _IDLE else self.called(call) or self.effects(call.args, call.name)

    def _copy(self, target: Step, source: Step, size: Step) -> None:
        for pointer in (target, source):
            self._reach(pointer(), size())

    def _intrinsic(self, call: Intrinsic) -> Step | None:
        if call.op == "vlenb":
            return lambda: self.vlen // 8
        ratio = call.type.ratio
        asked = self.value(call.vl if call.vl is not None else as_expr(2**31))
        length = _lifted(lambda count: min(count % 2**64, self.vlen // ratio), asked)
        if call.is_setvl or (call.op, call.form) == ("vcpop", "m"):  # at most, every lane is counted
            inner = self.effects(call.operands)
            return (lambda: inner() or length()) if inner else length
        at = next((n for n, each in enumerate(call.operands) if each.type.depth and not each.type.lmul), None)
        if call.pure or at is None or call.op in ops.INDEXED or call.op.endswith(("ff", "m")):
            return self.effects(each for each in call.args if each is not call.vl)
        width = call.type.element.bytes * call.segments
        pointer, signed = self.value(call.operands[at]), _wrapping(LONG)
        stride = self.value(call.operands[at + 1] if call.op in ops.STRIDED else as_expr(width))
        rest = self.effects(each for each in call.args if each.type.is_scalable) or (lambda: None)

        def run() -> None:
            count, step = length(), stride()
            if not isinstance(count, int) or not isinstance(step, int):
                self._reach(pointer(), None)
            elif count:
                self._reach(pointer(), max((count - 1) * signed(step), 0) + width)
            rest()

        return run


def _element_bytes(pointer: Type) -> int:
    """0 if that is unknown."""
    return POINTER_BYTES if pointer.depth > 1 else step_of(pointer)


def _wrapping(of: Type) -> Callable[[int], int]:
    if not of.is_integer:
        return bool if of.scalar is Scalar.BOOL and not of.depth else int
    count = 1 << 8 * of.bytes
    least = 0 if of.is_unsigned else -count // 2
    return lambda number: (number - least) % count + least


def _lifted(operation: Callable[..., int], *operands: Step) -> Step:
    def run() -> Value:
        numbers = [each() for each in operands]
        try:
            return None if None in numbers else operation(*numbers)
        except (ArithmeticError, TypeError, ValueError):
            return None

    return run


def _logical(decisive: bool, first: Step, second: Step) -> Step:
    def run() -> Value:
        if (a := first()) is not None and bool(a) is decisive:
            return decisive
        if (b := second()) is not None and bool(b) is decisive:
            return decisive
        return None if None in (a, b) else not decisive

    return run


def _selected(condition: Step, then: Step, otherwise: Step) -> Step:
    def run() -> Value:
        if (holds := condition()) is not None:
            return then() if holds else otherwise()
        return larger(then(), otherwise())

    return run


def larger(a: Value, b: Value) -> Value:
    """What stands for either of two values."""
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    if isinstance(a, Pointer) and isinstance(b, Pointer) and a.offset is not None and b.offset is not None:
        return max(a, b, key=lambda each: each.offset or 0)
    return next((Pointer(each.buffer, None) for each in (a, b) if isinstance(each, Pointer)), None)
