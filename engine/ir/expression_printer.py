"""Expressions and types as source text."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.expressions import Expr, Node
from modelblaster.engine.ir.scalable import name_of
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import expand
from modelblaster.targets.dialect import Dialect
from modelblaster.targets.language import Language

_LEVELS = ["?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_PREFIX = len(_LEVELS)
_POSTFIX = _PREFIX + 1
_BITWISE = frozenset({"|", "^", "&", "<<", ">>"})
_INTEGER_SUFFIXES = {Scalar.U32: "u", Scalar.I64: "L", Scalar.U64: "UL"}


@dataclass(frozen=True)
class ExpressionPrinter:
    dialect: Dialect
    spelled: Mapping[Node, str] = field(default_factory=dict, kw_only=True)

    def type(self, of: Type) -> str:
        """The type of the values, without qualifiers."""
        if of.spelling:
            return of.spelling
        if of.lmul:
            return name_of(of)
        scalar = self.dialect.scalars.get(of.scalar, "auto")
        return scalar if of.lanes == 1 else f"{self.dialect.vector_stems.get(of.scalar, scalar)}{of.lanes}"

    def qualified(self, of: Type, spaces: Mapping[str, str]) -> str:
        const = of.const and of.space is not Space.CONSTANT
        words = [spaces.get(of.space), "const" if const else "", "volatile" if of.volatile else "", self.type(of)]
        return " ".join(word for word in words if word)

    def pointer(self, of: Type) -> str:
        return f"{self.qualified(of, self.dialect.pointer_spaces)} {'*' * of.depth}"

    def expr(self, expr: Expr, above: int = 0) -> str:
        """The text of `expr`, in parentheses if it binds less tightly than the level `above`."""
        text, level = self._bare(expr)
        if not isinstance(expr, ir.Literal | ir.Name) and (written := self.spelled.get(expr)) is not None:
            text = re.sub(r"\s*\n\s*", " ", written) if "//" not in written else text
        return f"({text})" if level < above or (expr.parens and above and level < _PREFIX) else text

    def address(self, element: Expr) -> str:
        element = expand(element)
        if isinstance(element, ir.Index) and element.index == ir.as_expr(0):
            return self.expr(element.base)
        if isinstance(element, ir.Index) and element.type.as_float:  # it may not be subscripted, even for its address
            return self.expr(element.base + element.index)
        return "&" + self.expr(element, _PREFIX)

    def half_access(self, verb: str, place: Expr) -> tuple[str, str] | None:
        """The function that loads or stores storage-only halves at `place`, and its last two arguments."""
        match expand(place):
            case ir.Index(base, index) if place.type.as_float and not place.type.depth:
                return f"v{verb}_half", self._list((index, base))
            case ir.VectorAt(first, lanes, aligned) if first.type.as_float:
                return f"v{verb}{'a' * aligned}_half{lanes}", f"0, {self.address(first)}"
        return None

    def _list(self, items: tuple[Expr, ...]) -> str:
        return ", ".join(self.expr(item) for item in items)

    def _handed(self, args: tuple[Expr, ...]) -> str:
        """A helper takes an array of arrays as it was declared, and not as one buffer."""
        if self.dialect.language is Language.RVV:
            return self._list(args)
        return ", ".join(arg.id if isinstance(arg, ir.Name) and arg.type.depth else self.expr(arg) for arg in args)

    def _bare(self, expr: Expr) -> tuple[str, int]:
        if isinstance(expr, ir.Index | ir.VectorAt) and (access := self.half_access("load", expr)):
            return f"{access[0]}({access[1]})", _POSTFIX
        match expr:
            case ir.Unary("&", element) if element.type.as_float and isinstance(expand(element), ir.Index):
                return self.address(element), _PRECEDENCE["+"]
            case ir.Literal():
                text = expr.text or self._number(expr)
                return text, _PREFIX if text[0] in "-(" else _POSTFIX
            case ir.ThreadId(kind, dim):
                text = self.dialect.thread_ids[kind].format(axis="xyz"[dim], dim=dim)
                return text, min((_PRECEDENCE[op] for op in "+*" if op in text), default=_POSTFIX)
            case ir.Unary(op, operand):
                inner = self.expr(operand, _PREFIX)
                return (f"{op}({inner})" if inner[0] == op != "!" else op + inner), _PREFIX
            case ir.Binary(op, left, right):
                level = _PRECEDENCE[op]
                return f"{self._side(left, op, level)} {op} {self._side(right, op, level + 1)}", level
            case ir.Select(condition, then, otherwise):
                return f"{self.expr(condition, 1)} ? {self.expr(then, 1)} : {self.expr(otherwise)}", 0
            case ir.Call("min" | "max" as op, (a, b)) if self.dialect.language is Language.RVV and expr.op == op:
                return self._bare(ir.Select(a < b if op == "min" else a > b, a, b))  # C has no such functions
            case ir.Call(_, (operand,), "bit_cast"):
                return f"__builtin_bit_cast({self.type(expr.type)}, {self.expr(operand)})", _POSTFIX
            case ir.Cast(operand, None):
                target = self.pointer(expr.type) if expr.type.depth else self.type(expr.type)
                return f"({target}){self.expr(operand, _PREFIX)}", _PREFIX
            case ir.VectorAt() if expr.aligned or self.dialect.language is not Language.OPENCL:
                return self._aligned_vector(expr), _PREFIX
            case ir.Construct() if self.dialect.language is Language.OPENCL and not expr.type.depth:
                return self._postfix(expr), _PREFIX
            case ir.OpaqueExpr(text):
                return text, _POSTFIX if re.fullmatch(r"[\w:.]+(\([^()]*\))?", text) else -1
        return self._postfix(expr), _POSTFIX

    def _postfix(self, expr: Expr) -> str:
        match expr:
            case ir.Name(name):
                return expr.spelling or name
            case ir.Alias(name, _, _, None):
                return name
            case ir.Alias(name, _, _, tuple(args)):
                return f"{name}({self._handed(args)})"
            case ir.Call(name, args, None):
                return f"{expr.spelling or name}({self._handed(args)})"
            case ir.Call(name, args):
                return f"{expr.spelling or name}({self._list(args)})"
            case ir.Cast(operand, function):
                return f"{function}({self.expr(operand)})"
            case ir.Index(base, index):
                return f"{self.expr(base, _POSTFIX)}[{self.expr(index)}]"
            case ir.Member(base, name):
                return f"{self.expr(base, _POSTFIX)}.{name}"
            case ir.Construct(items) if expr.type.depth:
                return f"{{{self._list(items)}}}"
            case ir.Construct(items) if expr.type.record and expr.type.lanes == 1:
                of = self.type(expr.type)
                head = of.removeprefix("struct ") if self.dialect.language is Language.CUDA else f"({of})"
                return f"{head}{{{self._list(items)}}}"
            case ir.Construct(items):
                return self.dialect.construct.format(type=self.type(expr.type), lanes=self._list(items))
            case ir.VectorAt(first, lanes):
                return f"vload{lanes}(0, {self.address(first)})"
        raise TypeError(f"cannot print {expr!r}")

    def _side(self, operand: Expr, op: str, level: int) -> str:
        """Adds the parentheses that compilers ask for round mixed bitwise and logical operators."""
        mixed = isinstance(operand, ir.Binary) and operand.op != op
        if mixed and (op in _BITWISE or (op == "||" and getattr(operand, "op", "") == "&&")):
            level = _PREFIX
        return self.expr(operand, level)

    def _aligned_vector(self, vector: ir.VectorAt) -> str:
        element = vector.first.type
        pointer = self.pointer(Type(element.scalar, vector.lanes, 1, element.space, element.const))
        address = self.address(vector.first)
        if self.dialect.language is Language.CUDA:
            return f"*reinterpret_cast<{pointer}>({address})"
        return f"*({pointer}){address if re.fullmatch(r'&.*|[A-Za-z_0-9]+', address) else f'({address})'}"

    def _number(self, literal: ir.Literal) -> str:
        value, of = literal.value, literal.type
        if of.scalar is Scalar.BOOL:
            return str(int(value)) if self.dialect.language is Language.RVV else "true" if value else "false"
        if not of.is_float:
            return f"{int(value)}{_INTEGER_SUFFIXES.get(of.scalar, '')}"
        if math.isfinite(value):
            text = repr(float(value)) + ("" if of.scalar is Scalar.F64 else "f")
        else:
            text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"({self.type(of)}){text}" if of.bytes < 4 else text
