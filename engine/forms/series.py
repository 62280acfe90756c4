"""Sums one after another for each output, as in a recurrent cell's `x W + h U`."""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.contraction import Contraction, find_contraction
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.statements import Declare, For
from modelblaster.engine.ir.walk import names_in


@dataclass(frozen=True)
class Series:
    """At each point: the prologue of `whole`, the loops of each of `parts` in turn, and the epilogue of `whole`."""

    whole: Contraction  # with the sums, guards and steps of all the parts; its loops are only the first one's
    parts: tuple[Contraction, ...]


def find_series(nest: Nest) -> Series | None:
    """None unless there are several loops, with only declarations before and between them."""
    places = [at for at, statement in enumerate(nest.body) if isinstance(statement, For)]
    if len(places) < 2 or not all(isinstance(each, For | Declare) for each in nest.body[: places[-1]]):
        return None
    loops, epilogue = [nest.body[at] for at in places], nest.body[places[-1] + 1 :]
    prologue = tuple(each for each in nest.body[: places[-1]] if isinstance(each, Declare))
    sums = {name for loop in loops for name in assigned(loop) - declared(loop)}
    for at, statement in enumerate(nest.body[: places[-1]]):
        if isinstance(statement, Declare) and (
            names_in(statement.value or ()) & sums or statement.name.id in names_in(nest.body[:at])
        ):
            raise DeclinedError(f"`{statement.name.id}` cannot be declared before its loops")
    parts = tuple(find_contraction(replace(nest, body=(*prologue, loop, *epilogue))) for loop in loops)
    for loop, part in zip(loops, parts, strict=True):
        others = sums - {each.variable.id for each in part.reductions}
        if names_in(loop) & others or any(each.op != "+" for each in part.reductions):
            raise DeclinedError("its loops are not sums that are independent of one another")
    whole = replace(
        parts[0],
        nest=nest,
        prologue=tuple(
            each for each in prologue if any(each in part.prologue for part in parts) or declared(each) & sums
        ),
        guards=tuple(guard for part in parts for guard in part.guards),
        step=tuple(statement for part in parts for statement in part.step),
        reductions=tuple({each.variable: each for part in parts for each in part.reductions}.values()),
        assumptions=tuple(dict.fromkeys(text for part in parts for text in part.assumptions)),
    )
    return Series(whole, parts)
