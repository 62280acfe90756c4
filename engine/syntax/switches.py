"""A `switch` in which no case runs on into the next is read as a chain of `if` and `else`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Binary, Expr, Span
from modelblaster.engine.ir.ranges import own_jumps
from modelblaster.engine.ir.statements import Block, Body, Break, Continue, Empty, If, Opaque, Return, Stmt
from modelblaster.engine.ir.walk import find


@dataclass(frozen=True)
class Arm:
    labels: tuple[Expr | None, ...]  # None is `default`
    body: Body
    span: Span


def as_chain(selector: Expr, arms: Sequence[Arm]) -> list[Stmt] | None:
    """None if the chain might do anything else."""
    labels = [each for arm in arms for each in arm.labels if each is not None]
    if not labels or not is_pure((selector, *labels)) or selector.type.volatile:
        return None
    if any(not _leaves(arm.body) for arm in arms[:-1]) or any(True for arm in arms for _ in find(arm.body, Opaque)):
        return None
    arms = [replace(arm, body=_without_break(arm.body)) for arm in arms]
    if any(isinstance(each, Break) for arm in arms for each in own_jumps(arm.body)):
        return None
    chain = next((arm.body for arm in arms if None in arm.labels), ())
    for arm in (each for each in reversed(arms) if None not in each.labels):
        tests: list[Expr] = [Binary("==", selector, each, span=each.span) for each in arm.labels if each is not None]
        chain = (If(reduce(lambda a, b: Binary("||", a, b, span=a.span), tests), arm.body, chain, span=arm.span),)
    return list(chain) if any(None not in arm.labels for arm in arms) else None


def _last(body: Body) -> int:
    return max((at for at, each in enumerate(body) if not isinstance(each, Empty)), default=-1)


def _leaves(body: Body) -> bool:
    last = body[_last(body)] if body else None
    return _leaves(last.body) if isinstance(last, Block) else isinstance(last, Break | Continue | Return)


def _without_break(body: Body) -> Body:
    """Less the one that ends it, and less braces round the whole."""
    match body[at := _last(body)] if body else None:
        case Block(inner) as block if len(body) == 1 and not block.comments:
            return _without_break(inner)
        case Block(inner) as block:
            return (*body[:at], replace(block, body=_without_break(inner)), *body[at + 1 :])
        case Break() as last:
            notes = (*last.comments, *filter(None, [last.trailing]))
            return (*body[:at], *[Empty(comments=notes, span=last.span)] * bool(notes), *body[at + 1 :])
    return body
