"""Statements as source text, in the author's style."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from modelblaster.engine.ir import statements as ir
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, VectorAt, as_expr
from modelblaster.engine.ir.plain_c import C
from modelblaster.engine.ir.ranges import do_while
from modelblaster.engine.ir.statements import Body, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import names_in
from modelblaster.targets.cuda.spellings import CUDA
from modelblaster.targets.dialect import Dialect
from modelblaster.targets.language import Language
from modelblaster.targets.opencl.spellings import OPENCL

_BREAKS = (" || ", " && ", " ? ", " : ", " + ", " - ", ", ")


def dialect_of(language: Language) -> Dialect:
    return {Language.OPENCL: OPENCL, Language.CUDA: CUDA, Language.RVV: C}[language]


def show(expr: Expr, kernel: Kernel | None = None) -> str:
    """An expression for a message, as the author of `kernel` wrote it if they did."""
    return ExpressionPrinter(CUDA, spelled=kernel.spelled if kernel else {}).expr(expr)


@dataclass(frozen=True)
class Printer(ExpressionPrinter):
    style: Style = field(default_factory=Style)

    def body(self, statements: Iterable[Stmt], depth: int) -> list[str]:
        """Lines without their ends, indented `depth` levels past the margin."""
        pad = self._pad(depth)
        lines: list[str] = []
        for statement in statements:
            if statement.blank_before and lines:
                lines.append("")
            lines.extend(pad + comment for comment in statement.comments)
            own = list(self._statement(statement, depth))
            if statement.trailing:
                at = next((n for n, line in enumerate(own) if not line.lstrip().startswith("#")), None)
                if at is None:
                    own.append(pad + statement.trailing)
                else:
                    own[at] += f"  {statement.trailing}"
            lines.extend(own)
        return lines

    def simple(self, statement: Stmt) -> str:
        """A statement with no body, less its semicolon."""
        match statement:
            case ir.Declare():
                return self._declaration(statement)
            case ir.Assign() if statement in self.spelled and "\n" not in self.spelled[statement]:
                return self.spelled[statement]
            case ir.Assign(target, value, op) if access := self.half_access("store", target):
                value = Binary(op, target, value) if op else value
                value = value if value.type.is_float else Cast(value, of=target.type.value)
                return f"{access[0]}({self.expr(value)}, {access[1]})"
            case ir.Assign(VectorAt(first, lanes, False) as target, value, op) if self.dialect is OPENCL:
                stored = f"{self.expr(target)} {op} ({self.expr(value)})" if op else self.expr(value)
                return f"vstore{lanes}({stored}, 0, {self.address(first)})"
            case ir.Assign(target, value, "+" | "-" as op) if value == as_expr(1) and not target.type.is_float:
                return self.expr(target) + op * 2
            case ir.Assign(target, value, op):
                return f"{self.expr(target)} {op}= {self.expr(value)}"
            case ir.Evaluate(call):
                return self.expr(call)
            case ir.Return(value):
                return "return" if value is None else f"return {self.expr(value)}"
            case ir.Barrier(text):
                return text or self.dialect.barrier
            case ir.Break() | ir.Continue():
                return type(statement).__name__.lower()
            case ir.Opaque(text):
                return text.rstrip().removesuffix(";")
        raise TypeError(f"cannot print {statement!r}")

    def _pad(self, depth: int) -> str:
        return self.style.margin + self.style.indent * depth

    def _statement(self, statement: Stmt, depth: int) -> Iterator[str]:
        pad = self._pad(depth)
        match statement:
            case ir.Empty():
                pass
            case ir.Opaque(text):
                yield pad + text
            case ir.Block(body):
                yield from (pad + "{", *self.body(body, depth + 1), pad + "}")
            case ir.If():
                yield from self._if(statement, depth)
            case ir.For():
                if statement.pragma:
                    yield f"{pad}#pragma {statement.pragma}"
                yield from self._loop(statement, depth)
            case _:
                yield from self._wrapped(self.simple(statement) + ";", depth)

    def _loop(self, loop: ir.For, depth: int) -> list[str]:
        if (parts := do_while(loop)) is None or declared(parts[0]) & names_in(parts[1]):
            return self._under(self._loop_head(loop), loop.body, depth, _is_bare(loop.body))
        *lines, last = self._under("do", parts[0], depth, bare=False)
        return [*lines, f"{last} while ({self.expr(parts[1])});"]

    def _loop_head(self, loop: ir.For) -> str:
        if not loop.init and not loop.step:
            return f"while ({self.expr(loop.condition)})"
        init = ", ".join(
            self._declarator(each) if n and isinstance(each, ir.Declare) else self.simple(each)
            for n, each in enumerate(loop.init)
        )
        return f"for ({init}; {self.expr(loop.condition)}; {', '.join(map(self.simple, loop.step))})"

    def _if(self, branch: ir.If, depth: int, prefix: str = "") -> list[str]:
        head = f"{prefix}if ({self.expr(branch.condition)})"
        bare = not prefix and not branch.otherwise and _is_bare(branch.then)
        if bare and isinstance(branch.then[0], ir.Return | ir.Break | ir.Continue):
            return self._wrapped(f"{head} {self.simple(branch.then[0])};", depth)
        lines = self._under(head, branch.then, depth, bare)
        if not branch.otherwise:
            return lines
        first = branch.otherwise[0]
        if len(branch.otherwise) == 1 and isinstance(first, ir.If) and not (first.comments or first.trailing):
            rest = self._if(first, depth, "else ")
        else:
            rest = self._under("else", branch.otherwise, depth, bare=False)
        if self.style.brace_on_next_line:
            return lines + rest
        return [*lines[:-1], f"{lines[-1]} {rest[0].lstrip()}", *rest[1:]]

    def _under(self, head: str, body: Body, depth: int, bare: bool) -> list[str]:
        pad, inner = self._pad(depth), self.body(body, depth + 1)
        if bare:
            return self._wrapped(head, depth) + inner
        opening = self._wrapped(head if self.style.brace_on_next_line else head + " {", depth)
        return [*opening, *([pad + "{"] if self.style.brace_on_next_line else []), *inner, pad + "}"]

    def _wrapped(self, text: str, depth: int) -> list[str]:
        lines, pad = [], self._pad(depth)
        while (room := self.style.width - len(pad.expandtabs(4))) < len(text) and (cut := _break_at(text, room)):
            lines.append(pad + text[:cut].rstrip())
            text, pad = text[cut:], self._pad(depth + 2)
        return [*lines, pad + text]

    def _declaration(self, declare: ir.Declare) -> str:
        of = declare.name.type
        if declare.constant and declare.value is not None and of.is_integer and of.bytes == 4 and not of.is_unsigned:
            return self.dialect.constant.format(name=declare.name.id, value=self.expr(declare.value))
        is_pointer = of.depth > len(declare.shape)
        words = self.qualified(of, self.dialect.pointer_spaces if is_pointer else self.dialect.variable_spaces)
        if declare.constant and self.dialect is CUDA:
            words = "constexpr " + words.removeprefix("const ")
        if declare.align:
            space, _, rest = words.partition(" ") if words.startswith("__") and " " in words else ("", "", words)
            words = f"{space} {self.dialect.aligned.format(bytes=declare.align)} {rest}".lstrip()
        return f"{'extern ' * (declare.shape == (ir.DYNAMIC,))}{words} {self._declarator(declare)}"

    def _declarator(self, declare: ir.Declare) -> str:
        of = declare.name.type
        stars = "*" * (of.depth - len(declare.shape))
        restrict = f"{self.dialect.restrict} " if stars and of.restrict else ""
        extents = "".join("[]" if extent == ir.DYNAMIC else f"[{self.expr(extent)}]" for extent in declare.shape)
        value = "" if declare.value is None else f" = {self.expr(declare.value)}"
        return f"{stars}{restrict}{declare.name.id}{extents}{value}"


def _is_bare(body: Body) -> bool:
    """Whether the body reads well, and parses the same, without braces."""
    if len(body) != 1 or body[0].comments:
        return False
    if isinstance(body[0], ir.For):
        return not body[0].pragma and _is_bare(body[0].body)
    return isinstance(body[0], ir.Assign | ir.Evaluate | ir.Return | ir.Break | ir.Continue)


def _break_at(text: str, room: int) -> int:
    """Where to end a long line: after the last operator that fits, of the least deeply nested ones. 0 if nowhere."""
    if '"' in text:
        return 0
    best, nesting = (-len(text), 0, 0), 0
    for at, char in enumerate(text[:room]):
        nesting += (char in "([") - (char in ")]")
        for rank, mark in enumerate(_BREAKS):
            if at > room // 3 and text.startswith(mark, at) and at + len(mark) - 1 <= room:
                best = max(best, (-nesting, -min(rank, 4), at + len(mark)))
    return best[2]
