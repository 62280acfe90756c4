"""The serial code as it is written, with the loops over a team's lanes that it needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from modelblaster.engine.forms.cooperation.lanes import Team, is_shared
from modelblaster.engine.forms.cooperation.parts import IDENTITIES
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import fresh_name, number
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Expr, Literal, Name, Unary, as_expr
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, Stmt
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.walk import Tree, find, names_in


@dataclass(frozen=True)
class _Defined(Stmt):
    """Where a lane's own variable gets its value, and so where totals of it are gathered."""

    source: str


class Output:
    def __init__(self, team: Team, source: Body, taken: set[str], busy: set[str]) -> None:
        """New names avoid `taken`. The author's are used once each, unless they are `busy`."""
        self.statements: list[Stmt] = []
        self.totals: dict[tuple[Name, str], Name] = {}
        self._team, self._taken, self._busy = team, taken, busy
        self._own: list[Declare] = []  # what differs between lanes is worked out again in each loop over them
        self._rereads = rereads(source)
        self._has_stored = False

    def name(self, place: Expr, suffix: str = "") -> Name:
        root = next(find(place, Name))
        wanted = root.id + (suffix or "_value" * (root is not place))
        is_free = wanted == root.id and wanted not in self._busy
        name = wanted if is_free else fresh_name(wanted, self._taken | self._busy)
        self._busy.add(name)
        self._taken.add(name)
        return Name(name, of=place.type if place.type.depth else place.type.value)

    def add(self, statement: Stmt) -> None:
        self.statements.append(statement)
        self._has_stored |= any(each.changes for each in accesses_in((statement,)))

    def declare(self, place: Expr, value: Expr, origin: Stmt) -> Name:
        self.add(Declare(name := self.name(place), value, comments=origin.comments, trailing=origin.trailing))
        return name

    def declare_own(self, place: Expr, value: Expr) -> Name:
        """A variable that has another value in each lane."""
        self._check_unchanged()
        self._own.append(Declare(name := self.name(place), value))
        self.statements.append(_Defined(name.id))
        return name

    def differs(self, code: Tree) -> bool:
        """Whether it does between lanes."""
        return bool(names_in(code) & {self._team.lane.id, *declared(self._own)})

    def add_for_each_lane(self, statement: Stmt) -> None:
        self._check_unchanged()
        self.add(self._over_lanes(statement))

    def total_of(self, source: Name, op: str) -> Name | None:
        if (source, op) not in self.totals and _identity(op, source.type) is not None:
            self.totals[source, op] = self.name(source, f"_{op}" if op.isalpha() else "_total")
        return self.totals.get((source, op))

    @contextmanager
    def block(self) -> Iterator[list[Stmt]]:
        """What is written meanwhile is in the list afterwards."""
        outer, own, inner = self.statements, len(self._own), list[Stmt]()
        self.statements = []
        yield inner
        for statement in self.statements:
            inner += self._gathering(statement.source) if isinstance(statement, _Defined) else (statement,)
        self.statements, self._own = outer, self._own[:own]

    def _gathering(self, variable: str) -> Iterator[Stmt]:
        for (source, op), total in self.totals.items():
            if source.id == variable:
                yield Declare(total, _identity(op, total.type))
                yield self._over_lanes(Assign(total, Reduction(total, op).combine(total, source)))

    def _over_lanes(self, statement: Stmt) -> For:
        if self._team.count is None:
            raise DeclinedError("what it computes depends on a block size that is not known")
        return Range(self._team.lane, as_expr(0), self._team.count).loop(drop_unused((*self._own, statement)))

    def _check_unchanged(self) -> None:
        if self._rereads and self._has_stored:
            raise DeclinedError("what its threads read at first may have been written since")


def rereads(body: Body) -> set[Name]:
    """The buffers that are both read and written."""
    found = [each for each in accesses_in(body) if not is_shared(each.buffer)]
    return {each.buffer for each in found if each.changes} & {each.buffer for each in found if not each.changes}


def _identity(op: str, of: Type) -> Expr | None:
    if op not in ("max", "min"):
        return number(IDENTITIES[op], of) if op in IDENTITIES else None
    infinity = Literal(IDENTITIES["min"], "INFINITY", of=of)
    return None if not of.is_float else infinity if op == "min" else Unary("-", infinity)
