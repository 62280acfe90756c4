"""A parameter such as `float a[rows][cols]` is one buffer, and `a[i][j]` is its element `i * cols + j`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Index, Name, OpaqueExpr
from modelblaster.engine.ir.types import LONG

CHANGES = frozenset({"=", "+=", "-=", "*=", "/=", "%=", ">>=", "<<=", "&=", "|=", "^=", "++", "--"})


@dataclass(frozen=True)
class Grid(OpaqueExpr):
    """What the parameter's name means in the body. It may be subscripted, cast, or handed to a like parameter."""

    buffer: Name
    rows: tuple[Expr, ...]  # every extent but the first
    is_vast: bool = False  # its indices need 64 bits

    def element(self, subscripts: Sequence[Expr]) -> Expr | None:
        """An element, or a pointer to a row of them."""
        if len(subscripts) - len(self.rows) not in (0, 1):
            return None
        index = replace(subscripts[0], parens=False)
        index = Cast(index, of=LONG) if self.is_vast else index
        for at, extent in enumerate(self.rows, 1):
            index = index * extent + (subscripts[at] if at < len(subscripts) else 0)
        return Index(self.buffer, index) if len(subscripts) > len(self.rows) else Binary("+", self.buffer, index)


def may_change(names: set[str], words: Sequence[str]) -> bool:
    """Whether an extent's variable may come to differ from what the array was declared with, or be hidden."""
    neighbours = zip(words, words[1:], words[2:], strict=False)
    return any(
        word in names and (after in CHANGES or before in ("++", "--", "&")) for before, word, after in neighbours
    )
