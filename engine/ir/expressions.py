"""Expressions. They have no side effects, except for a `Call` that is not pure and an `OpaqueExpr`.

Equality is structural: spans and spellings do not count. Arithmetic operators and subscripts build
nodes, so that a schedule can write `tile[row * WIDTH + 1]`.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

from modelblaster.engine.ir.types import BOOL, INT, UNKNOWN, Type, common_type

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
LOGICAL = frozenset({"&&", "||"})


class Span(NamedTuple):
    """Offsets into a file's text, in code points."""

    start: int
    end: int


@dataclass(frozen=True)
class Node:
    span: Span | None = field(default=None, compare=False, kw_only=True, repr=False)

    def at(self, span: Span, **layout: object) -> Self:
        """As `replace`, in a fraction of the time: the reader places every node."""
        node = object.__new__(type(self))
        object.__setattr__(node, "__dict__", {**vars(self), "span": span, **layout})
        return node


@dataclass(frozen=True)
class Expr(Node):
    # The author wrote parentheses round it. The span leaves them out.
    parens: bool = field(default=False, compare=False, kw_only=True, repr=False)

    __iter__ = None  # or `__getitem__` would make every expression an endless sequence

    @property
    def type(self) -> Type:
        raise NotImplementedError

    def __add__(self, other: Operand) -> Expr:
        return arithmetic("+", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return arithmetic("+", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return arithmetic("-", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return arithmetic("-", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return arithmetic("*", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return arithmetic("*", other, self)

    def __floordiv__(self, other: Operand) -> Expr:
        return arithmetic("/", self, other)

    def __mod__(self, other: Operand) -> Expr:
        return arithmetic("%", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return Binary("<", self, as_expr(other))

    def __le__(self, other: Operand) -> Expr:
        return Binary("<=", self, as_expr(other))

    def __gt__(self, other: Operand) -> Expr:
        return Binary(">", self, as_expr(other))

    def __ge__(self, other: Operand) -> Expr:
        return Binary(">=", self, as_expr(other))

    def __getitem__(self, index: Operand) -> Index:
        return Index(self, as_expr(index))


Operand = Expr | int


@dataclass(frozen=True)
class Typed(Expr):
    """An expression whose type does not follow from its operands."""

    of: Type = field(default=UNKNOWN, kw_only=True, repr=False)

    @property
    def type(self) -> Type:
        return self.of


@dataclass(frozen=True)
class Literal(Typed):
    """A number. `INFINITY`, `FLT_MAX`, `M_PI`, `true` and `sizeof(float)` are literals with a text."""

    value: int | float
    text: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Name(Typed):
    id: str
    # An array of arrays is read as one buffer, so is printed with a cast.
    spelling: str | None = field(default=None, compare=False, kw_only=True, repr=False)
    contents: Expr | None = field(default=None, compare=False, kw_only=True, repr=False)  # of a file's constant array


class Thread(StrEnum):
    GLOBAL = "global"
    LOCAL = "local"
    GROUP = "group"
    LOCAL_SIZE = "local_size"
    GROUP_COUNT = "group_count"
    GLOBAL_SIZE = "global_size"


@dataclass(frozen=True)
class ThreadId(Typed):
    """`threadIdx.x`, `get_global_id(1)` and their like. CUDA's global index is read as its three parts."""

    kind: Thread
    dim: int


@dataclass(frozen=True)
class Alias(Expr):
    """A use of a macro, a file-level constant or a one-expression helper: printed by name, analysed by meaning.

    It means `template` with each `Name` in `params` replaced by its argument; see `walk.expand`.
    A macro for which that differs from pasting text is read as its expansion instead.
    """

    name: str
    template: Expr
    params: tuple[str, ...] = ()
    args: tuple[Expr, ...] | None = None  # None if it takes no parentheses

    @property
    def type(self) -> Type:
        return self.template.type


@dataclass(frozen=True)
class Unary(Expr):
    op: str  # + - ! ~ &    `*p` is read as `p[0]`
    operand: Expr

    @property
    def type(self) -> Type:
        inner = self.operand.type
        if self.op == "&":
            return inner.addressed()
        return BOOL if self.op == "!" else common_type(inner, inner)


@dataclass(frozen=True)
class Binary(Expr):
    op: str
    left: Expr
    right: Expr

    @property
    def type(self) -> Type:
        if self.op in COMPARISONS or self.op in LOGICAL:
            return BOOL
        left = self.left.type
        return common_type(left, left if self.op in ("<<", ">>") else self.right.type)


@dataclass(frozen=True)
class Select(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def type(self) -> Type:
        then = self.then.type
        return then if then.depth else common_type(then, self.otherwise.type)


@dataclass(frozen=True)
class Cast(Typed):
    """A conversion to `of`. One that is spelled as a call (`__half2float`, `static_cast<T>`) names it."""

    operand: Expr
    function: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Index(Expr):
    base: Expr
    index: Expr

    @property
    def type(self) -> Type:
        return self.base.type.subscripted()


@dataclass(frozen=True)
class Member(Typed):
    """A struct's field or a vector's lanes. `p->x` is read as `p[0].x`."""

    base: Expr
    name: str


@dataclass(frozen=True)
class Call(Typed):
    """A call. `op` says which built-in it is, the same in every dialect, and is None for the user's functions.

    Maths goes by its double-precision C name (`exp`, `fmax`, `fabs`, `rsqrt`, `fma`), the overloaded `min`, `max`
    and `abs` by theirs, approximations as `fast_exp`, and atomics by their OpenCL names (`atomic_add`, `atomic_inc`;
    CUDA's wrapping `atomicInc` is `atomic_inc_wrap`). A RISC-V vector intrinsic goes by its explicit name, as in
    `vfadd_vv_f32m1`. A pure call depends on its arguments' values alone.
    """

    name: str
    args: tuple[Expr, ...]
    op: str | None = None
    pure: bool = False
    spelling: str | None = field(default=None, compare=False, kw_only=True, repr=False)  # a macro that gives `name`

    @property
    def is_atomic(self) -> bool:
        return (self.op or "").startswith("atomic")


@dataclass(frozen=True)
class Construct(Typed):
    """A vector from its lanes, or with a `depth` the braces that initialise an array."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class VectorAt(Expr):
    """`lanes` neighbouring values in memory, from `first` on, to load or to store as one.

    If `aligned`, the address is a multiple of their total size, as CUDA always needs it to be.
    """

    first: Expr
    lanes: int
    aligned: bool = False

    @property
    def type(self) -> Type:
        return self.first.type.vector(self.lanes)


@dataclass(frozen=True)
class OpaqueExpr(Typed):
    """Text that was not understood. It may read and write anything."""

    text: str


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Literal(value, of=INT)


_FOLDS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod}


def arithmetic(op: str, left: Operand, right: Operand) -> Expr:
    """`left op right`, less the integer noise (`+ 0`, `* 1`) that generated indices would be full of."""
    left, right = as_expr(left), as_expr(right)
    a, b = (each.value if isinstance(each, Literal) and each.type == INT else None for each in (left, right))
    if a is not None and b is not None and (op in "+-*" or (a >= 0 and b > 0)):
        return Literal(_FOLDS[op](a, b), of=INT)
    if not (left.type.is_float or right.type.is_float):
        if (op in "+-" and b == 0) or (op in "*/" and b == 1):
            return left
        if (op == "+" and a == 0) or (op == "*" and a == 1):
            return right
        if (op == "*" and 0 in (a, b)) or (op == "%" and b == 1):
            return Literal(0, of=INT)
        if op in "+-" and b is not None and (offset := _offset(left)) is not None:
            return arithmetic("+", offset[0], offset[1] + int(b if op == "+" else -b))
        if op in "+-" and b is not None and b < 0:
            return Binary("-" if op == "+" else "+", left, Literal(-b, of=INT))
    return Binary(op, left, right)


def _offset(expr: Expr) -> tuple[Expr, int] | None:
    """`n - 1` as (n, -1)."""
    match expr:
        case Binary("+" | "-" as op, base, Literal(int(amount)) as literal) if literal.type == INT:
            return base, amount if op == "+" else -amount
    return None
