"""Small changes to a kernel's text, in its author's layout."""

import re
from collections.abc import Iterable, Iterator, Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.expressions import Alias, Call, Expr, Index, Node, Span
from modelblaster.engine.ir.printer import Printer, dialect_of
from modelblaster.engine.ir.statements import For, If, Return, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import children, find
from modelblaster.engine.rewrite.splice import line_start, patched
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language

_PRAGMA_ABOVE = re.compile(r"#[ \t]*pragma[^\n]*\s*\Z")


def written_parts(node: Node) -> list[Expr]:
    """The expressions directly below that have text of their own: of a macro, only the arguments."""
    parts = node.args or () if isinstance(node, Alias) else children(node)
    return [part for part in parts if isinstance(part, Expr)]


def written(node: Node) -> Iterator[Expr]:
    for part in written_parts(node):
        yield part
        yield from written(part)


def listed(items: Iterable[str]) -> str:
    """For a note: `a`, `b` and `c`."""
    *first, last = [f"`{item}`" for item in dict.fromkeys(items)]
    if len(first) > 2:
        return f"{', '.join(first[:2])} and {len(first) - 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def _fast_path(unit: Unit, kernel: Kernel) -> str | None:
    """The helper to which a branch at the kernel's start hands buffers, before it returns."""
    first = kernel.body[0] if kernel.body else None
    if not (isinstance(first, If) and first.then and isinstance(first.then[-1], Return)):
        return None
    calls = (call for call in find(first.then, Call) if call.name in unit.functions)
    return next((call.name for call in calls if any(arg.type.depth for arg in call.args)), None)


class Text:
    def __init__(self, subject: Subject) -> None:
        self.unit, self.kernel = subject.unit, subject.kernel
        if self.kernel.unprintable:
            raise DeclinedError(f"not all of its code can be seen: {self.kernel.unprintable}")
        if helper := _fast_path(self.unit, self.kernel):
            raise DeclinedError(f"it leaves its work to `{helper}`, and its own body is only a fallback")
        self.is_cuda = self.unit.language is Language.CUDA
        self.is_c = self.unit.language is Language.RVV
        self.style = Style.of(self.unit, self.kernel)
        self.printer = Printer(dialect_of(self.unit.language), self.style, spelled=self.kernel.spelled)
        self._code = code_only(self.unit.text)
        self.replacements: list[Patch] = []  # of expressions; `of` and `surround` apply those that they cover
        self._taken = set(self.unit.identifiers)

    def span(self, node: Node) -> Span:
        assert node.span is not None
        return node.span

    def can_patch(self, node: Node) -> bool:
        """Whether its span is its own text, with no pasted macro or split statement at either end."""
        if node.span is None:
            return False
        start, end = node.span
        if isinstance(node, Index) and not node.type.depth and self._code[end : end + 8].lstrip().startswith("->"):
            return False  # the `p[0]` that `p->x` is read as
        return not any(first <= start < last or first < end <= last for first, last in self.kernel.recast)

    def can_surround(self, statement: Stmt) -> bool:
        """Whether lines can be put before and after it."""
        if statement.span is None or any(first <= statement.span.start < last for first, last in self.kernel.recast):
            return False
        if not isinstance(statement, For) or not statement.pragma:
            return True
        return self._start(statement) < statement.span.start or self.of(statement).startswith("__attribute__")

    def of(self, node: Node, patches: Iterable[Patch] = ()) -> str:
        return self._between(self.span(node), patches)

    def patches(self, loops: Iterable[Patch] = ()) -> tuple[Patch, ...]:
        """The patches that `surround` gave, and the replacements that none of them covers."""
        return tuple(self._outermost(self.kernel.span, loops))

    def _outermost(self, span: Span, patches: Iterable[Patch]) -> list[Patch]:
        """A patch has already taken in any that lie within it."""
        found: list[Patch] = []
        for each in sorted([*patches, *self.replacements], key=lambda each: (each.span.start, -each.span.end)):
            if not span.start <= each.span.start <= each.span.end <= span.end:
                continue
            if not found or found[-1].span.end <= each.span.start:
                found.append(each)
            elif found[-1].span.end < each.span.end:
                raise DeclinedError("two parts of the edit overlap")
        return found

    def _between(self, span: Span, patches: Iterable[Patch]) -> str:
        inside = self._outermost(span, patches)
        moved = (Patch(Span(each.span.start - span.start, each.span.end - span.start), each.text) for each in inside)
        return patched(self.unit.text[span.start : span.end], moved)

    def fresh(self, wanted: str) -> str:
        name = fresh_name(wanted, self._taken)
        self._taken.add(name)
        return name

    def type_name(self, of: Type) -> str:
        return self.printer.type(of)

    def indentation(self, statement: Stmt) -> str:
        text = self.unit.text
        line = text[line_start(text, self.span(statement).start) : self.span(statement).start]
        return line[: len(line) - len(line.lstrip())]

    def _start(self, statement: Stmt) -> int:
        """With the pragma above a loop."""
        start = self.span(statement).start
        above = _PRAGMA_ABOVE.search(self._code, max(start - 400, 0), start)
        return above.start() if above and isinstance(statement, For) and statement.pragma else start

    def surround(
        self, statement: Stmt, inner: Iterable[Patch], before: Sequence[str], after: Sequence[str], guard: Expr | None
    ) -> Patch:
        """One patch for the statement with `inner` applied and lines round it, all under `if (guard)` if given."""
        text, pad, step = self.unit.text, self.indentation(statement), self.style.indent
        start, end = self._start(statement), self._end(statement)
        starts_line = not text[line_start(text, start) : start].strip()
        start = line_start(text, start) if starts_line else start
        own = self._between(Span(start, end), inner)
        lines = [*(pad + line for line in before), own if starts_line else pad + own, *(pad + line for line in after)]
        block = "\n".join(lines)
        head_end = len(self._code[:start].rstrip())
        is_bare = self._code[head_end - 1] not in ";{}"  # the body of an `if` or a loop, without braces
        if guard is not None:
            opening = f"if ({self.printer.expr(guard)})" + (f"\n{pad}{{" if self.style.brace_on_next_line else " {")
            block = f"{pad}{opening}\n{_indented(block, step)}\n{pad}}}"
        if not is_bare:
            return Patch(Span(start, end), block if starts_line else block.lstrip())
        outer = pad.removesuffix(step) if starts_line else pad
        comments = text[head_end:start].rstrip()
        block = block if starts_line else _indented(block, step)
        return Patch(Span(head_end, end), f" {{{comments}\n{block}\n{outer}}}")

    def _end(self, statement: Stmt) -> int:
        """With the comment that ends its last line."""
        end = self.span(statement).end
        comment = re.compile(r"[ \t]*//[^\n]*").match(self.unit.text, end)
        return comment.end() if comment else end


def _indented(block: str, step: str) -> str:
    return "\n".join(step + line if line.strip() and line[0] != "#" else line for line in block.split("\n"))
