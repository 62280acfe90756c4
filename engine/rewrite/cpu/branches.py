"""Reshapes branches so that they need fewer masks."""

from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.control import flatten, remove_exits
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr, Index, Name
from modelblaster.engine.ir.statements import Assign, Body, Declare, If, Return, Stmt
from modelblaster.engine.ir.unit import Function
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in


def merge_stores(body: Body, taken: set[str]) -> Body:
    """Where all arms of an `if` end by setting one element, they set a local instead, which is then stored whole."""
    done: list[Stmt] = []
    for statement in body:
        target = _last_store((statement,)) if isinstance(statement, If) else None
        if target is None or names_in(target) & (declared(statement) | assigned(statement)):
            done.append(map_bodies(statement, lambda part: merge_stores(part, taken)))
            continue
        chosen = Name(fresh_name("chosen", taken), of=target.type.value)
        taken.add(chosen.id)
        done += [Declare(chosen), *merge_stores(_redirected((statement,), chosen), taken), Assign(target, chosen)]
    return tuple(done)


def _last_store(body: Body) -> Expr | None:
    match body[: _end(body)][-1:]:
        case (Assign(target, _, ""),) if isinstance(element := expand(target), Index):
            return None if reads_memory(element.index) else target
        case (If(_, then, otherwise),) if _last_store(then) == _last_store(otherwise):
            return _last_store(then)
    return None


def _end(body: Body) -> int:
    """Less the last statements if they only set variables, as earlier merges leave: a store can wait for those."""
    waits = (isinstance(e, Assign) and isinstance(e.target, Name) and is_pure(e) and not reads_memory(e) for e in body)
    return max((at + 1 for at, can_wait in enumerate(waits) if not can_wait), default=0)


def _redirected(body: Body, to: Name) -> Body:
    *before, last = body[: _end(body)]
    last = replace(last, target=to) if isinstance(last, Assign) else map_bodies(last, lambda arm: _redirected(arm, to))
    return (*before, last, *body[_end(body) :])


def without_returns(function: Function, result: Name) -> Body:
    """The function's body, leaving its value in `result`."""

    def assigning(body: Body) -> Body:
        done: list[Stmt] = []
        for statement in body:
            if isinstance(statement, Return) and statement.value is not None:
                done += [Assign(result, statement.value, comments=statement.comments), Return()]
            else:
                done.append(map_bodies(statement, assigning))
        return tuple(done)

    body = remove_exits(assigning(flatten(function.body)))
    if any(find(body, Return)):
        raise DeclinedError(f"`{function.name}` returns from the middle of its work")
    return body
