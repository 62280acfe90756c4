"""Gives a new name to each local that hides another variable, so that a guard on the one says nothing of the other."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from modelblaster.engine.ir.statements import Body, Declare, For, Stmt
from modelblaster.engine.ir.walk import map_bodies, substitute_body


def without_shadows(body: Body, visible: Collection[str]) -> Body:
    done, rest, names = list[Stmt](), list(body), set(visible)
    while rest:
        for at in range(len(_declared(rest[0]))):
            if (name := _declared(rest[0])[at].name).id in names:
                reach = 1 if isinstance(rest[0], For) else len(rest)
                rest[:reach] = substitute_body(rest[:reach], {name.id: replace(name, id=f"{name.id}'{len(names)}s")})
        statement = rest.pop(0)
        inner = names | {each.name.id for each in _declared(statement)}
        done.append(map_bodies(statement, partial(without_shadows, visible=inner)))
        names = names if isinstance(statement, For) else inner
    return tuple(done)


def _declared(statement: Stmt) -> list[Declare]:
    heads = statement.init if isinstance(statement, For) else (statement,)
    return [each for each in heads if isinstance(each, Declare) and not each.shape]
