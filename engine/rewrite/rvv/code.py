"""Vector code before its LMUL is chosen.

A loop is translated once. Its types and intrinsics have placeholders, as in `vfadd_vv_{f32}`, that a `Grouping` fills
in. Every result is a `Temp` of its own, which keeps counting registers simple; `tidy` makes that readable afterwards.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from modelblaster.engine.ir.effects import reads_memory
from modelblaster.engine.ir.expressions import Expr, Name, Operand, Typed, as_expr
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, Stmt
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import names_in

MASK = "{b}"
_serial = count()


@dataclass
class Label:
    """What to call a `Temp`."""

    text: str
    kept: bool = False  # it is the author's name, or has a comment, so the variable is not folded into its use
    changes: bool = False


@dataclass(frozen=True)
class Temp(Name):
    """A variable of ours. Its type is that of an element."""

    shape: str = field(default="", kw_only=True, compare=False)  # "{f32}", "{u8}x3", "{b}", "f32m1"; none for a scalar
    label: Label = field(default_factory=lambda: Label(""), kw_only=True, compare=False)

    @staticmethod
    def new(label: str, of: Type, shape: str = "", changes: bool = False) -> "Temp":
        return Temp(f"%{next(_serial)}", of=of, shape=shape, label=Label(label, changes, changes))


@dataclass(frozen=True)
class Op(Typed):
    """An intrinsic, by its explicit name less the prefix."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class MathsOp(Op):
    """One of the helper functions, such as `exp`."""

    nonpositive: bool = False


@dataclass(frozen=True)
class Merge(Op):
    """A reduction of a whole register group. `step` does the same to two vectors, lane by lane."""

    step: str = ""


def slot(element: Scalar) -> str:
    return MASK if element is Scalar.BOOL else f"{{{element}}}"


def is_vector(expr: Expr) -> bool:
    return isinstance(expr, Temp) and bool(expr.shape)


@dataclass(frozen=True)
class Grouping:
    """SEW / LMUL, which all the vectors of a loop share: each has VLEN / `ratio` lanes."""

    ratio: int

    def __getitem__(self, key: str) -> str:
        if key == "b":
            return f"b{self.ratio}"
        width = int(key[1:])
        return f"{key}m{width // self.ratio}" if width >= self.ratio else f"{key}mf{self.ratio // width}"

    def fill(self, template: str) -> str:
        return template.format_map(self)

    def lmul(self, template: str) -> float:
        """That of the widest vector in a type or in an intrinsic's name."""
        return widest(template) / self.ratio or 1


def widest(template: str) -> int:
    return max(map(int, re.findall(r"\{[a-z](\d+)\}", template)), default=0)


def fields_of(template: str) -> int:
    return int(match[1]) if (match := re.search(r"\}x(\d)", template)) else 1


class Code:
    """Collects statements, and computes nothing twice."""

    def __init__(self) -> None:
        self.statements: list[Stmt] = []
        self._known: dict[Expr, Temp] = {}
        self._remarks: list[Stmt] = []
        self.buffers: dict[Expr, str] = {}  # what each load reads, if no other pointer reaches there

    def remark(self, source: Stmt) -> None:
        """The comments of the author's statement go on the next one."""
        if source.comments or source.trailing or source.blank_before:
            self._remarks.append(source)

    def add(self, statement: Stmt) -> None:
        for source in reversed(self._remarks):
            comments = (*source.comments, *filter(None, [source.trailing]), *statement.comments)
            statement = replace(statement, comments=comments, blank_before=source.blank_before)
        self._remarks = []
        self.statements.append(statement)

    def let(self, value: Expr, label: str, shape: str) -> Temp:
        if value not in self._known:
            self._known[value] = Temp.new(label, value.type, shape)
            self.add(Declare(self._known[value], value))
        return self._known[value]

    def definition(self, name: Expr) -> Expr | None:
        """What `name` was computed as, if that would give the same now."""
        return next((value for value, holder in self._known.items() if holder == name), None)

    def recall(self, value: Expr, holder: Expr) -> None:
        if isinstance(holder, Temp) and not holder.label.changes:
            self._known[value] = holder

    def op(self, name: str, element: Scalar, *args: Operand, label: str, shape: str | None = None) -> Temp:
        return self.let(Op(name, tuple(map(as_expr, args)), of=Type(element)), label, shape or slot(element))

    def variable(self, label: str, element: Scalar, value: Expr | None) -> Temp:
        name = Temp.new(label, Type(element), slot(element), changes=True)
        self.add(Declare(name, value))
        return name

    def held(self, value: Expr) -> Expr:
        """The value as it is now, whatever is assigned later."""
        if isinstance(value, Temp) and value.label.changes:
            return self.let(value, value.label.text, value.shape)
        return value

    def assign(self, target: Name, value: Expr) -> None:
        self.add(Assign(target, value))
        self.forget({target.id})

    def store(self, name: str, *args: Expr, buffer: str | None = None) -> None:
        """What was loaded from other buffers than `buffer` still holds."""
        self.add(Evaluate(Op(name, args)))
        known = self._known.items() if buffer else ()
        spared = {value: held for value, held in known if self.buffers.get(value, buffer) != buffer}
        self.forget(set(), memory=True)
        self._known |= spared

    def forget(self, names: set[str], memory: bool = False) -> None:
        def stale(value: Expr) -> bool:
            loads = (isinstance(value, Op) and value.name.startswith("vl")) or reads_memory(value)
            return (memory and loads) or bool(names & names_in(value))

        self._known = {value: name for value, name in self._known.items() if not stale(value)}

    @contextmanager
    def nested(self, take: Callable[[Body], None]) -> Iterator[None]:
        """Collects a body for `take`. What the body changes must be forgotten both before and after."""
        outer = self.statements, dict(self._known), self._remarks
        self.statements, self._remarks = [], []
        yield
        body = tuple(self.statements)
        self.statements, self._known, self._remarks = outer
        take(body)
