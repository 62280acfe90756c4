"""Tells what a group can do once from what each of its work-items must do.

The outline of a kernel is its barriers, and the branches and loops round them. All work-items take one way through it.
Every other statement is a step. Steps may be run in any way that keeps each work-item's own order, because OpenCL
promises no order between work-items until the next barrier.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure, root_of
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import own_jumps
from modelblaster.engine.ir.statements import Assign, Barrier, Block, Body, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.walk import Tree, find, map_bodies, names_in, substitute_body, walk
from modelblaster.engine.rewrite.cpu.groups.items import Group


def is_outline(statement: Stmt) -> bool:
    return any(isinstance(node, Barrier | Return) for node in walk(statement)) or any(own_jumps((statement,)))


def blocks_of(statement: Stmt) -> tuple[Body, ...]:
    match statement:
        case If(_, then, otherwise):
            return then, otherwise
        case For(init, _, step, body):
            return init, body, step
        case Block(body):
            return (body,)
    return ()


def steps_of(body: Body) -> Iterator[Stmt]:
    for statement in body:
        if is_outline(statement):
            yield from (step for block in blocks_of(statement) for step in steps_of(block))
        else:
            yield statement


def changed_by(tree: Tree) -> set[str]:
    """The variables, arrays and buffers that it assigns to."""
    return assigned(tree) | {root.id for each in find(tree, Assign) if (root := root_of(each.target))}


@dataclass(frozen=True)
class Uniformity:
    """For a group in which no variable that a step declares has a namesake; see `with_distinct_names`."""

    group: Group

    @cached_property
    def varying(self) -> frozenset[str]:
        """The variables that need not be the same in all work-items."""
        steps = list(steps_of(self.group.body))
        arrays = {each.name.id for each in steps if isinstance(each, Declare) and each.shape} - self.group.arrays
        found = self.group.indices | arrays & changed_by(steps)
        while True:
            own = [each for each in steps if not _is_common(each, found)]
            more = {each.name.id for each in own if isinstance(each, Declare)}
            more |= {name for each in own for name in assigned(each) - declared(each)}
            if more <= found:
                return frozenset(found)
            found |= more

    def is_common(self, step: Stmt) -> bool:
        """Whether to take it once is as good as for every work-item to take it."""
        return _is_common(step, self.varying)

    def check(self, body: Body) -> None:
        for each in filter(is_outline, body):
            if isinstance(each, If | For) and not self.is_common(map_bodies(each, lambda _: ())):
                raise DeclinedError(f"its work-items may part at `{show(each.condition)}`, and not all meet again")
            for block in blocks_of(each):
                self.check(block)


def _is_common(step: Stmt, varying: frozenset[str] | set[str]) -> bool:
    if names_in(step) & varying or not is_pure(step):
        return False
    found = [each for each in accesses_in((step,)) if each.buffer.id not in declared(step)]
    return {each.buffer for each in found if each.changes}.isdisjoint(e.buffer for e in found if not e.changes)


def with_distinct_names(group: Group) -> Group:
    """Renames each variable that is declared along the outline, if another has its name."""
    taken = set(group.names)
    inner = (each for each in steps_of(group.body) if not isinstance(each, Declare))
    seen = declared(inner) | group.indices

    def renamed(body: Body) -> Body:
        for at in range(len(body)):
            each = body[at]
            loop = each if isinstance(each, For) and is_outline(each) else None
            end = at + 1 if loop else len(body)
            for name in (first.name for first in (loop.init if loop else (each,)) if isinstance(first, Declare)):
                if name.id in seen:
                    new = replace(name, id=fresh_name(name.id, taken))
                    body = (*body[:at], *substitute_body(body[at:end], {name.id: new}), *body[end:])
                    taken.add(new.id)
                seen.add(name.id)
            if is_outline(body[at]):
                body = (*body[:at], map_bodies(body[at], renamed), *body[at + 1 :])
        return body

    body = renamed(group.body)
    return replace(group, body=body, names=frozenset(taken))
