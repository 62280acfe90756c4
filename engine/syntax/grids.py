"""A C parameter such as `float a[rows][cols]` is one buffer, and `a[i][j]` is its element `i * cols + j`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, OpaqueExpr

CHANGES = frozenset({"=", "+=", "-=", "*=", "/=", "%=", ">>=", "<<=", "&=", "|=", "^=", "++", "--"})


@dataclass(frozen=True)
class Grid(OpaqueExpr):
    """What the parameter's name means in the body. Only its subscripts are understood."""

    buffer: Name
    rows: tuple[Expr, ...]  # every extent but the first

    def element(self, subscripts: Sequence[Expr]) -> Expr | None:
        """An element, or a pointer to a row of them."""
        if len(subscripts) - len(self.rows) not in (0, 1):
            return None
        index = replace(subscripts[0], parens=False)
        for at, extent in enumerate(self.rows, 1):
            index = index * extent + (subscripts[at] if at < len(subscripts) else 0)
        return Index(self.buffer, index) if len(subscripts) > len(self.rows) else Binary("+", self.buffer, index)


def grid_of(param: Name, rows: tuple[Expr, ...]) -> Grid:
    of = replace(param.type, depth=1)
    cast = f"(({'const ' * of.const}{of.spelling} *){param.id})"
    return Grid(param.id, replace(param, of=of, spelling=cast), rows)


def may_change(names: set[str], words: Sequence[str]) -> bool:
    """Whether an extent's variable may come to differ from what the array was declared with, or be hidden."""
    neighbours = zip(words, words[1:], words[2:], strict=False)
    return any(
        word in names and (after in CHANGES or before in ("++", "--", "&")) for before, word, after in neighbours
    )
