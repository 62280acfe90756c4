"""Statements. Comments and blank lines ride on the statement that follows them."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelblaster.engine.ir.expressions import Expr, Name, Node
from modelblaster.engine.ir.types import INT


@dataclass(frozen=True)
class Stmt(Node):
    # Whole comments with their markers, the first of each without its indentation.
    comments: tuple[str, ...] = field(default=(), compare=False, kw_only=True, repr=False)
    trailing: str | None = field(default=None, compare=False, kw_only=True, repr=False)
    blank_before: bool = field(default=False, compare=False, kw_only=True, repr=False)


Body = tuple[Stmt, ...]


DYNAMIC = Name("#dynamic", of=INT)  # the extent of an `extern __shared__` array, which the launch sets


@dataclass(frozen=True)
class Declare(Stmt):
    """One variable. `int a, b;` is read as two. An array's type has one `depth` for each extent."""

    name: Name
    value: Expr | None = None
    shape: tuple[Expr, ...] = ()
    align: int | None = None
    constant: bool = False  # known at compile time: constexpr, or an enumerator


@dataclass(frozen=True)
class Assign(Stmt):
    """`target op= value`, or a plain assignment if `op` is empty. `i++` is read as `i += 1`."""

    target: Expr
    value: Expr
    op: str = ""


@dataclass(frozen=True)
class Evaluate(Stmt):
    """A call made for its effect, or a value that is cast to `void`."""

    call: Expr


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class For(Stmt):
    """Any loop. A `while` has no `init` and no `step`; for `do`, see `ranges.do_while`."""

    init: Body
    condition: Expr
    step: Body
    body: Body
    pragma: str | None = field(default=None, compare=False)  # what follows `#pragma`: "unroll 4"


@dataclass(frozen=True)
class Block(Stmt):
    body: Body


@dataclass(frozen=True)
class Return(Stmt):
    value: Expr | None = None


@dataclass(frozen=True)
class Break(Stmt):
    pass


@dataclass(frozen=True)
class Continue(Stmt):
    pass


@dataclass(frozen=True)
class Barrier(Stmt):
    """Waits for the whole block. `text` is the call as written, if it is not the usual one."""

    text: str | None = None


@dataclass(frozen=True)
class Empty(Stmt):
    """Does nothing. It carries the comments that end a block."""


@dataclass(frozen=True)
class Opaque(Stmt):
    """Text that was not understood, semicolon included. It may do anything, so nothing moves across it."""

    text: str
