"""Evaluates the expressions of `@launch` and `@require` lines: C's integer arithmetic, with cdiv, min and max."""

import operator
import re
from collections.abc import Callable
from typing import TypeAlias

Names: TypeAlias = Callable[[str], int]
Formula: TypeAlias = Callable[[Names], int]


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda a, b: a - _quotient(a, b) * b},
]
_OPERATIONS = {op: apply for level in _LEVELS for op, apply in level.items()}
_PRECEDENCE = {"||": -2, "&&": -1} | {op: at for at, level in enumerate(_LEVELS) for op in level}
_UNARY: dict[str, Callable[[int], int]] = {"+": int, "-": operator.neg, "!": operator.not_, "~": lambda a: -a - 1}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "cdiv": lambda a, b: _quotient(a + b - 1, b),
    "min": min,
    "max": max,
}
_TOKEN = re.compile(r"\w+|[<>=!]=|<<|>>|&&|\|\||\S")


class Reader:
    """A cursor over one line. It raises `ValueError`."""

    def __init__(self, text: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(re.split(r"//|/\*|\*/", text)[0])[::-1]

    def peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def take(self, wanted: str = "") -> str:
        if not self._tokens or self.peek() != (wanted or self.peek()):
            raise ValueError(f"expected `{wanted}`, found `{self.peek()}`" if wanted else "the line ends too soon")
        return self._tokens.pop()

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def dimensions(self) -> list[Formula]:
        """`(a, b, ...)`, or one expression, which may itself start with a parenthesis."""
        before = list(self._tokens)
        if self.peek() == "(" and (len(items := self._arguments()) > 1 or self.peek() not in _PRECEDENCE):
            return items
        self._tokens = before
        return [self.expression()]

    def expression(self) -> Formula:
        condition = self._binary(min(_PRECEDENCE.values()))
        if not self.accept("?"):
            return condition
        then, _, otherwise = self.expression(), self.take(":"), self.expression()
        return lambda names: then(names) if condition(names) else otherwise(names)

    def _arguments(self) -> list[Formula]:
        self.take("(")
        items = [self.expression()]
        while self.accept(",") and self.peek() != ")":
            items.append(self.expression())
        self.take(")")
        return items

    def _binary(self, lowest: int) -> Formula:
        left = self._term()
        while (level := _PRECEDENCE.get(self.peek(), lowest - 1)) >= lowest:
            left = _joined(self.take(), left, self._binary(level + 1))
        return left

    def _term(self) -> Formula:
        token = self.take()
        if token in _UNARY:
            operand = self._term()
            return lambda names: _UNARY[token](operand(names))
        if token == "(":
            inner, _ = self.expression(), self.take(")")
            return inner
        if token in _FUNCTIONS and self.peek() == "(":
            first, second = self._arguments()
            return lambda names: _FUNCTIONS[token](first(names), second(names))
        if token.isidentifier():
            return lambda names: names(token)
        if not token[0].isdigit():
            raise ValueError(f"expected a number or a name, found `{token}`")
        digits = token.lower().rstrip("ul")
        value = int(digits, 16 if "x" in digits else 8 if digits[0] == "0" else 10)
        return lambda _: value


def _joined(op: str, left: Formula, right: Formula) -> Formula:
    if op == "&&":
        return lambda names: bool(left(names) and right(names))
    if op == "||":
        return lambda names: bool(left(names) or right(names))
    return lambda names: _OPERATIONS[op](left(names), right(names))


def evaluate(text: str, names: Names) -> int:
    reader = Reader(text)
    formula = reader.expression()
    if reader.peek():
        raise ValueError(f"expected an operator, found `{reader.peek()}`")
    return int(formula(names))
