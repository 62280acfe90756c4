"""The loops of a function, and which of them can run in lanes or several rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import parallel_range
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.effects import assigned, declared, is_pure, root_of
from modelblaster.engine.ir.expressions import Call, Name
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Block, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.walk import find, map_bodies, names_in
from modelblaster.engine.rewrite.rvv import cost
from modelblaster.engine.rewrite.rvv.dependence import Freedom, freedom
from modelblaster.engine.rewrite.rvv.reading import Reading


@dataclass(frozen=True)
class Numbered(For):
    """A loop that can be found again once the code round it is rewritten."""

    number: int = 0


@dataclass(frozen=True)
class Surroundings:
    scope: Scope
    sizes: cost.Sizes
    runs: float = 1  # how often this place is reached in the workload

    def past(self, statement: Stmt) -> "Surroundings":
        if not isinstance(statement, Declare):
            return self
        root = root_of(statement.value) if statement.value is not None and statement.name.type.depth else None
        moves = root is not None and f"*{root.id}" in self.scope.changing
        scope = self.scope.forgetting(statement.name.id) if moves else self.scope.declaring(statement)
        return Surroundings(scope, cost.after(statement, self.sizes), self.runs)

    def inside(self, statement: Stmt) -> "Surroundings":
        if not isinstance(statement, For):
            return self
        scope = self.scope.counting(span.name.id) if (span := counted(statement)) else self.scope
        return Surroundings(scope, cost.within(statement, self.sizes), self.runs * cost.trips(statement, self.sizes))

    @staticmethod
    def of(body: Body, sizes: cost.Sizes) -> "Surroundings":
        """A pointer that moves is marked with a star, since `changing` also has those that are only stored through."""
        return Surroundings(scope_for(body, Scope(frozenset(f"*{name}" for name in assigned(body)))), sizes)


@dataclass(frozen=True)
class Site:
    loop: Numbered
    around: Surroundings
    outer: tuple[int, ...]  # the loops that hold it, the nearest first
    earlier: Body  # the statements before it in its block


def numbered(body: Body) -> Body:
    count = 0

    def visit(part: Body) -> Body:
        nonlocal count
        done = []
        for statement in part:
            if isinstance(statement, For):
                count += 1
                statement = Numbered(**{**vars(statement), "number": count})
            done.append(map_bodies(statement, visit))
        return tuple(done)

    return visit(body)


def sites_in(body: Body, around: Surroundings, outer: tuple[int, ...] = ()) -> Iterator[Site]:
    for at, statement in enumerate(body):
        if isinstance(statement, Numbered):
            yield Site(statement, around, outer, body[:at])
            yield from sites_in(statement.body, around.inside(statement), (statement.number, *outer))
        elif isinstance(statement, If):
            yield from sites_in(statement.then, around, outer)
            yield from sites_in(statement.otherwise, around, outer)
        elif isinstance(statement, Block):
            yield from sites_in(statement.body, around, outer)
        around = around.past(statement)


def side_by_side(loop: For, around: Surroundings, reading: Reading) -> tuple[Range, Freedom]:
    """Raises `DeclinedError` unless only variables tie the loop's iterations to one another."""
    span = parallel_range(loop)
    name = span.name.id
    if any(each.type.is_scalable for each in find(loop, Name)) or not is_pure(loop):
        call = next((each.name for each in find(loop, Call) if not each.pure), None)
        raise DeclinedError(reading.obstacle or f"the loop over `{name}` calls `{call}`")
    if span.name.type.bytes < 4:
        raise DeclinedError(f"the counter `{name}` is too narrow to step by whole vectors")
    if volatile := sorted(each.id for each in find(loop, Name) if each.type.volatile):
        raise DeclinedError(f"`{volatile[0]}` is volatile")
    if exposed := sorted(names_in(loop) & reading.facts.exposed):
        raise DeclinedError(f"`{exposed[0]}` may change through a pointer")
    if moved := sorted(
        each.id for each in find(loop, Name) if each.type.depth and each.id in assigned(loop) - declared(loop)
    ):
        raise DeclinedError(f"where `{moved[0]}` points could not be followed")
    return span, freedom(loop, span, around.scope, reading.facts)
