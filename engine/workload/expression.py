"""Reads the expressions of an annotation: C arithmetic over names, with `cdiv`, `min` and `max`."""

import math
import re
from collections.abc import Mapping

from modelblaster.engine.ir.expressions import Binary, Call, Expr, Literal, Name, Select, Unary
from modelblaster.engine.ir.types import DOUBLE, INT, LONG

_MAX_TERMS = 100  # in one expression, which also bounds its depth
_FUNCTIONS = ("cdiv", "min", "max")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_WORDS = {"true": 1, "false": 0, "INFINITY": math.inf}

_TOKEN = re.compile(r'"[^"]*"|//.*|\.?\d(?:[eE][+-]|[\w.])*|\w+(?:(?:\.|::)\w+)*|[<>=!]=|<<|>>|&&|\|\||\S')
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})[uUlL]{0,3}")
_FLOAT = re.compile(r"((?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)[fF]?")


class MalformedError(Exception):
    """What is wrong with an annotation. Whoever catches it adds the line."""


class Parser:
    """A cursor over one annotation. `known` gives the meaning of names; any other becomes an `int` variable."""

    def __init__(self, text: str, known: Mapping[str, Expr] | None = None) -> None:
        self._tokens: list[str] = [token for token in _TOKEN.findall(text) if not token.startswith("//")][::-1]
        self._known = known or {}
        self._terms = 0

    def peek(self) -> str:
        """The next token, or "" at the end."""
        return self._tokens[-1] if self._tokens else ""

    def accept(self, token: str) -> bool:
        if self.peek() != token:
            return False
        self._tokens.pop()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`")

    def unexpected(self, wanted: str) -> MalformedError:
        found = f"`{self.peek()[:40]}`" if self._tokens else "the end of the line"
        return MalformedError(f"expected {wanted}, found {found}")

    def name(self, wanted: str = "a name") -> str:
        if not re.split(r"[.:]", self.peek())[0].isidentifier():
            raise self.unexpected(wanted)
        return self._tokens.pop()

    def string(self) -> str:
        if len(self.peek()) < 2 or not self.peek().startswith('"'):
            raise self.unexpected("a file name in double quotes")
        return self._tokens.pop()[1:-1]

    def expression(self) -> Expr:
        self._terms = 0
        return self._conditional()

    def arguments(self) -> tuple[Expr, ...]:
        """`(a, b, ...)`."""
        self._terms = 0
        return self._arguments()

    def dimensions(self) -> tuple[Expr, ...]:
        """`(a, b, ...)`, or one expression, which may itself start with a parenthesis."""
        before = list(self._tokens)
        if self.peek() == "(":
            items = self.arguments()
            if len(items) > 1 or self.peek() not in _PRECEDENCE:
                return items
        self._tokens = before
        return (self.expression(),)

    def _arguments(self) -> tuple[Expr, ...]:
        self.expect("(")
        items = [self._conditional()]
        while self.accept(",") and self.peek() != ")":
            items.append(self._conditional())
        self.expect(")")
        return tuple(items)

    def _conditional(self) -> Expr:
        condition = self._binary(0)
        if not self.accept("?"):
            return condition
        then = self._conditional()
        self.expect(":")
        return Select(condition, then, self._conditional())

    def _binary(self, lowest: int) -> Expr:
        left = self._term()
        while _PRECEDENCE.get(self.peek(), -1) >= lowest:
            op = self._tokens.pop()
            left = Binary(op, left, self._binary(_PRECEDENCE[op] + 1))
        return left

    def _term(self) -> Expr:
        self._terms += 1
        if self._terms > _MAX_TERMS:
            raise MalformedError(f"an expression has more than {_MAX_TERMS} terms")
        if self.peek() in ("+", "-", "!", "~"):
            return Unary(self._tokens.pop(), self._term())
        if self.accept("("):
            inner = self._conditional()
            self.expect(")")
            return inner
        if self.peek().lstrip(".")[:1].isdigit():
            return _number(self._tokens.pop())
        name = self.name("a number or a name")
        if self.peek() == "(":
            return self._call(name)
        if name in _WORDS:
            return Literal(_WORDS[name], name, of=DOUBLE if name == "INFINITY" else INT)
        return self._known.get(name) or Name(name, of=INT)

    def _call(self, name: str) -> Expr:
        if name not in _FUNCTIONS:
            raise MalformedError(f"`{name[:40]}` is not a function here; there are cdiv, min and max")
        args = self._arguments()
        if len(args) != 2:
            raise MalformedError(f"`{name}` takes two arguments")
        return Call(name, args, name, True, of=Binary("+", *args).type)


def parse_expression(text: str, known: Mapping[str, Expr] | None = None) -> Expr:
    parser = Parser(text, known)
    expr = parser.expression()
    if parser.peek():
        raise parser.unexpected("an operator")
    return expr


def _number(token: str) -> Literal:
    if match := _INTEGER.fullmatch(token):
        digits = match[1].lower()
        value = int(digits, 16 if "x" in digits else 8 if digits[0] == "0" else 10)
        return Literal(value, of=INT if value < 2**31 else LONG)
    if match := _FLOAT.fullmatch(token):
        return Literal(float(match[1]), match[1], of=DOUBLE)
    raise MalformedError(f"`{token[:40]}` is not a number")
