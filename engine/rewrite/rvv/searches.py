"""Loops that do nothing until a test holds, and then leave. Vectors skip to that iteration."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.logic import all_of, conjuncts, negate
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Break, Declare, Empty, For, If, Return, Stmt
from modelblaster.engine.ir.types import LONG
from modelblaster.engine.rewrite.rvv import masks
from modelblaster.engine.rewrite.rvv.code import MASK, Op

if TYPE_CHECKING:
    from modelblaster.engine.rewrite.rvv.lanes import Lanes


@dataclass(frozen=True)
class Stop(Stmt):
    """The counter stays at the first lane for which the condition holds."""

    condition: Expr


def as_search(loop: For) -> For | None:
    limit, *tests = conjuncts(loop.condition)
    body = [each for each in loop.body if not isinstance(each, Empty)]
    match body, all_of(tests):
        case [], Expr() as goes_on:
            stop = Stop(negate(goes_on))
        case [*_, If(condition, (*_, Break() | Return()), ())], None:
            stop = Stop(condition)
        case _:
            return None
    search = replace(loop, condition=limit, body=(*body[:-1], stop))
    if not all(isinstance(each, Declare) for each in body[:-1]) or not is_pure(search.body):
        return None
    span = counted(search)
    return replace(search, init=(Declare(span.name, span.start),)) if span else None


def stop(lanes: Lanes, statement: Stop) -> None:
    hits = masks.mask(lanes, statement.condition)
    first = lanes.code.let(Op(f"vfirst_m_{MASK}", (hits, lanes.vl), of=LONG), "first", "")
    lanes.code.add(If(first >= 0, (Assign(lanes.counter, first, "+"), Break())))
