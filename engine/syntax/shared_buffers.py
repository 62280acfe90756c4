"""Which of a launch's pointer arguments may be in one allocation."""

import re
from collections.abc import Sequence

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.walk import expand, expand_all
from modelblaster.engine.syntax.launches import HostLaunch

_ACCESSOR = re.compile(r"(\.|->)(data\w*|get|begin|ptr)\b")

_Choices = frozenset[tuple[Expr, bool]]  # conditions, and how each came out
_Bases = set[tuple[Expr, _Choices]]


def shared_buffers(launch: HostLaunch, params: Sequence[Name]) -> tuple[tuple[str, ...], ...]:
    groups: list[tuple[_Bases, list[str]]] = []
    for param, arg in zip(params, launch.args, strict=True):
        if param.type.depth:
            bases, names = _bases(arg, launch), [param.id]
            for group in [group for group in groups if _meet(group[0], bases)]:
                groups.remove(group)
                bases, names = bases | group[0], group[1] + names
            groups.append((bases, names))
    order = [param.id for param in params]
    return tuple(tuple(sorted(names, key=order.index)) for _, names in groups if len(names) > 1)


def _meet(some: _Bases, others: _Bases) -> bool:
    """`odd ? a : b` and `odd ? b : a` never do."""
    return any(
        base == other and not any((condition, not holds) in theirs for condition, holds in choices)
        for base, choices in some
        for other, theirs in others
    )


def _bases(pointer: Expr, launch: HostLaunch) -> _Bases:
    """The allocations that a pointer may be in, each with the choices that lead there."""
    bases: _Bases = set()
    pending = [(pointer, _Choices(), True)]
    while pending:
        written, choices, is_current = pending.pop()
        onward: list[Expr] = []
        match expr := expand(written):
            case ir.Cast(inner):
                onward = [inner]
            case ir.Unary("&", element) if isinstance(element := expand(element), ir.Index):
                onward = [element.base]
            case ir.Binary("+" | "-", left, right):
                onward = [right if right.type.depth else left]
            case ir.Select(test, then, otherwise) if is_current and is_pure(test) and not reads_memory(test):
                arms = ((then, True), (otherwise, False))
                pending += [(arm, choices | {(expand_all(test), holds)}, True) for arm, holds in arms]
            case ir.Select(_, then, otherwise):
                onward = [then, otherwise]
            case ir.Member(ir.Name() as tensor, "data"):
                bases.add((tensor, choices))
            case ir.Literal() | ir.Call():
                pass
            case ir.OpaqueExpr(text) if re.search(r"\(|\bnew\b", text) and not _ACCESSOR.search(text):
                pass  # each call may give a new buffer
            case _ if (expr, choices) not in bases:
                bases.add((expr, choices))
                earlier = launch.state.maybe.get(expr.id, []) if isinstance(expr, Name) else []
                pending += [(each, choices, False) for each in earlier]
        pending += [(each, choices, is_current) for each in onward]
    return bases
