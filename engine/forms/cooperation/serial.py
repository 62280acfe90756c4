"""Writes the code with which one thread would do a whole team's work.

The lanes are taken through the kernel in step. Loops that they share out come back whole, and the steps that merge
their partial results leave no code: they are followed in a `Table`, whatever their style.
"""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.cooperation.lanes import Team, is_shared
from modelblaster.engine.forms.cooperation.parts import IDEMPOTENT, IDENTITIES, Part, is_identity
from modelblaster.engine.forms.cooperation.table import Lanes, Table, cooperates, is_collective, keeps, total
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reductions import Reduction, find_reductions
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import fresh_name, number
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Literal, Name, Select, ThreadId, Unary, as_expr
from modelblaster.engine.ir.logic import all_of, conjuncts, negate
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Barrier, Block, Body, Declare, Evaluate, For, If, Stmt
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, transform_body, walk

_MOST_STEPS = 4096
_ATOMICS: dict[str | None, str] = {"atomic_add": "+", "atomic_max": "max", "atomic_min": "min"}


@dataclass(frozen=True)
class _Defined(Stmt):
    """Where a lane's own variable gets its value, and so where totals of it are gathered."""

    source: str


class Serial:
    def __init__(self, team: Team, body: Body, taken: set[str]) -> None:
        self._team, self._source, self._taken = team, team.over_lanes(body), taken
        self._table = Table(team, self._total_of)
        self._done: list[Stmt] = []
        self._own: list[Declare] = []  # what differs between lanes is worked out again in each loop over them
        self._totals: dict[tuple[Name, str], Name] = {}
        self._busy = declared(loop for loop in find(self._source, For) if team.serial(loop))
        self._changing = assigned(self._source)
        found = [each for each in accesses_in(body) if not is_shared(each.buffer)]
        self._rereads = {each.buffer for each in found if each.changes} & {e.buffer for e in found if not e.changes}
        self._has_stored = False
        self._steps = 0

    def body(self, params: tuple[Name, ...]) -> Body:
        for param in (each for each in params if each.id in self._changing):
            self._busy.add(param.id)
            self._table.private[param.id] = [param] * self._team.size
        self._run(self._source, self._table.everyone)
        return self._with_totals(tuple(self._done))

    def _run(self, body: Body, lanes: Lanes) -> None:
        for statement in body if lanes else ():
            self._steps += 1
            match statement:
                case _ if self._steps > _MOST_STEPS:
                    raise DeclinedError("its threads merge their results in too many steps to follow")
                case Barrier() | Evaluate(Call("__syncwarp")):
                    pass
                case Declare(name, None) if is_shared(name):
                    pass
                case Declare(name, value, ()):
                    self._assign(name, value or number(0, name.type), lanes, statement)
                case Assign(target) if self._table.holds(target):
                    self._assign(expand(target), _result(statement), lanes, statement)
                case Assign() | Evaluate():
                    self._store(statement, lanes)
                case If():
                    self._branch(statement, lanes)
                case For():
                    self._loop(statement, lanes)
                case Block(inner):
                    self._run(inner, lanes)
                case _:
                    raise _unfollowed()

    def _assign(self, place: Expr, value: Expr, lanes: Lanes, origin: Stmt) -> None:
        table, of = self._table, place.type
        if any(not (each.pure or is_collective(each)) for each in find(value, Call)):
            raise _unfollowed()
        values = table.values(value, lanes)
        if not keeps(value.type, of):
            values = [table.settled(each, value.type) if isinstance(each, Part) else each for each in values]
        is_fixed = isinstance(place, Name) and place.id not in self._changing and not is_shared(place)
        worked = dict.fromkeys(e for e in values if isinstance(e, Expr) and (is_fixed or _is_worked_out(e)))
        differs = len(worked) > 1 or all(each is None for each in values)
        if differs and (own := self._own_variable(place, value, lanes)):
            values = [Part(own, 1 << lane, None) for lane in lanes]
        elif first := next(iter(worked), None):  # often only the first lane has what it takes
            knowing = [lane for lane, each in zip(lanes, values, strict=True) if each == first]
            name = self._declare(place, table.code(value, knowing), Stmt() if cooperates(origin) else origin)
            values = [name if each == first else None if each in worked else each for each in values]
        table.write(place, lanes, values)

    def _declare(self, place: Expr, value: Expr, origin: Stmt) -> Name:
        name = self._name(place)
        self._done.append(Declare(name, value, comments=origin.comments, trailing=origin.trailing))
        return name

    def _name(self, place: Expr, suffix: str = "") -> Name:
        """The author's, the first time."""
        root = next(find(place, Name))
        wanted = root.id + (suffix or "_value" * (root is not place))
        is_free = wanted == root.id and wanted not in self._busy
        name = wanted if is_free else fresh_name(wanted, self._taken | self._busy)
        self._busy.add(name)
        self._taken.add(name)
        return Name(name, of=place.type if place.type.depth else place.type.value)

    def _own_variable(self, place: Expr, value: Expr, lanes: Lanes) -> Name | None:
        try:
            code = self._table.code(value, lanes)
        except DeclinedError:
            return None
        if len(lanes) < self._team.size:
            return None
        self._own.append(Declare(name := self._name(place), code))
        self._done.append(_Defined(name.id))
        return name

    def _store(self, statement: Stmt, lanes: Lanes) -> None:
        match statement:
            case Evaluate(Call(_, (pointer, amount), op) as call) if op in _ATOMICS and len(lanes) > 1:
                whole = total(_ATOMICS[op], self._table.values(amount, lanes))
                code = self._table.settled(whole, amount.type) if isinstance(whole, Part) else None
                if code is not None and len(set(self._table.values(pointer, lanes))) == 1:
                    once = replace(call, args=(self._table.code(pointer, lanes), code))
                    return self._add_store(replace(statement, call=once))
        (serial,) = self._coded((statement,), lanes)
        if names_in(serial) & {self._team.lane.id, *declared(self._own)}:
            if len(lanes) < self._team.size or (self._rereads and self._has_stored):
                raise _unfollowed()
            return self._add_store(self._over_lanes(serial))
        found = accesses_in((serial,))
        repeats = {each.buffer for each in found if each.changes} & {each.buffer for each in found if not each.changes}
        if len(lanes) > 1 and (repeats or not is_pure(serial)):
            raise _unfollowed()
        return self._add_store(serial)

    def _add_store(self, statement: Stmt) -> None:
        self._done.append(statement)
        self._has_stored = True

    def _coded(self, body: Body, lanes: Lanes) -> Body:
        if any(self._table.holds(each.target) for each in find(body, Assign)):
            raise _unfollowed()
        serial = transform_body(body, lambda each: self._table.code(each, lanes))
        if cooperates(serial):
            raise _unfollowed()
        return serial

    def _over_lanes(self, statement: Stmt) -> For:
        if self._team.count is None:
            raise DeclinedError("what it computes depends on a block size that is not known")
        return Range(self._team.lane, as_expr(0), self._team.count).loop(drop_unused((*self._own, statement)))

    def _branch(self, branch: If, lanes: Lanes) -> None:
        tests, table = conjuncts(branch.condition), self._table
        for test in [branch.condition] if branch.otherwise else tests:
            values = table.values(test, lanes)
            if all(isinstance(each, int) for each in values):
                rest = None if branch.otherwise else all_of(each for each in tests if each is not test)
                then = branch.then if rest is None else (replace(branch, condition=rest),)
                self._run(then, [lane for lane, each in zip(lanes, values, strict=True) if each])
                return self._run(branch.otherwise, [lane for lane, each in zip(lanes, values, strict=True) if not each])
        if (choice := _as_choice(branch)) and table.holds(choice.target):
            return self._run((choice,), lanes)
        first, *others = table.values(branch.condition, lanes)
        if isinstance(first, Expr) and all(each == first for each in others):
            condition = table.code(branch.condition, lanes)
            then, otherwise = self._nested(branch.then, lanes), self._nested(branch.otherwise, lanes)
            self._done.append(replace(branch, condition=condition, then=then, otherwise=otherwise))
            return self._forget(branch)
        if names_in(branch.condition) & assigned(branch) or reads_memory(branch.condition):
            raise _unfollowed()
        self._guarded(branch.condition, branch.then, lanes)
        return self._guarded(negate(branch.condition), branch.otherwise, lanes)

    def _guarded(self, guard: Expr, body: Body, lanes: Lanes) -> None:
        """Statements under a condition whose value in each lane is not known."""
        for statement in body:
            match statement:
                case Declare(name, Expr() as value, ()) if not name.type.depth:
                    self._assign(name, Select(guard, value, number(0, name.type)), lanes, statement)
                case Assign(target) if self._table.holds(target):
                    self._assign(expand(target), Select(guard, _result(statement), target), lanes, statement)
                case _:
                    self._store(If(guard, (statement,)), lanes)

    def _nested(self, body: Body, lanes: Lanes) -> Body:
        """The code for a block that may not run."""
        outer, table, own = self._done, self._table, list(self._own)
        self._done, self._table = [], table.copy()
        self._run(body, lanes)
        inner = self._with_totals(tuple(self._done))
        self._done, self._table, self._own = outer, table, own
        return inner

    def _forget(self, statement: Stmt) -> None:
        for name in assigned(statement) & self._table.private.keys():
            self._table.private[name] = [None] * self._team.size
        if any(is_shared(each.target) for each in find(statement, Assign)):
            self._table.shared, self._table.blank = {}, None

    def _loop(self, loop: For, lanes: Lanes) -> None:
        shared_out = any(map(self._team.serial, find(loop, For)))
        merges = any(isinstance(node, Barrier) or is_collective(node) for node in walk(loop))
        if shared_out and not merges:
            return self._sweep(loop, lanes)
        if cooperates(loop) and not shared_out and self._is_counted_out(loop, lanes):
            return None
        span = counted(loop)
        if span is None or not isinstance(loop.init[0], Declare):
            raise _unfollowed()
        self._forget(loop)
        limits = [self._table.code(each, lanes) for each in (span.start, span.stop, span.step)]
        if names_in(limits) & {self._team.lane.id, *declared(self._own)}:
            raise _unfollowed()
        counter = self._name(span.name)
        self._table.private[span.name.id] = [counter] * self._team.size
        inner = self._nested(loop.body, lanes)
        self._done.append(replace(Range(counter, *limits).loop(inner), comments=loop.comments))
        return None

    def _is_counted_out(self, loop: For, lanes: Lanes) -> bool:
        """Runs a loop whose trips are known, as a tree's are."""
        before = self._table.copy(), len(self._done)
        self._run(loop.init, lanes)
        while lanes:
            values = self._table.values(loop.condition, lanes)
            if not all(isinstance(each, int) for each in values):
                self._table = before[0]
                del self._done[before[1] :]
                return False
            lanes = [lane for lane, each in zip(lanes, values, strict=True) if each]
            self._run((*loop.body, *loop.step), lanes)
        return True

    def _sweep(self, loop: For, lanes: Lanes) -> None:
        """A loop that the lanes share out, perhaps inside others that they all run."""
        table, own = self._table, declared(loop)
        targets = (expand(each.target) for each in find(loop, Assign))
        places = [each for each in dict.fromkeys(targets) if table.holds(each) and not names_in(each) & own]
        starts = [table.code(each, lanes) for each in places]
        totals = [self._declare(place, start, Stmt()) for place, start in zip(places, starts, strict=True)]
        (loop,) = transform_body((loop,), dict(zip(places, totals, strict=True)).get)
        outside = _without_shared_out((loop,), self._team)
        repeated = assigned(outside) - own or any(each.changes for each in accesses_in(outside))
        hidden = own | {each.id for each in totals}
        self._table = replace(table, private={key: row for key, row in table.private.items() if key not in hidden})
        (serial,) = self._coded(_whole((loop,), self._team), lanes)
        self._table = table
        per_lane = {self._team.lane.id, *declared(self._own)}
        if repeated or len(lanes) < self._team.size or names_in((serial, *starts)) & per_lane:
            raise _unfollowed()
        found = {each.variable.id: each for each in find_reductions((serial,)) if not each.payload}
        for place, start, name in zip(places, starts, totals, strict=True):
            op = found[name.id].op if name.id in found else ""
            if op not in IDEMPOTENT and not is_identity(op, start):
                raise _unfollowed()
            self._totals[name, op] = name
            table.write(place, lanes, (Part(name, 1 << lane, op) for lane in lanes))
        self._done.append(serial)
        self._has_stored |= any(each.changes for each in accesses_in((serial,)))

    def _total_of(self, source: Name, op: str) -> Name | None:
        if (source, op) not in self._totals and _identity(op, source.type) is not None:
            self._totals[source, op] = self._name(source, "_total" if op == "+" else f"_{op}" * op.isalpha() or "_all")
        return self._totals.get((source, op))

    def _with_totals(self, body: Body) -> Body:
        done: list[Stmt] = []
        for statement in body:
            if not isinstance(statement, _Defined):
                done.append(statement)
                continue
            for (source, op), name in self._totals.items():
                if source.id == statement.source:
                    if self._rereads and any(each.changes for each in accesses_in(tuple(done))):
                        raise _unfollowed()
                    update = Assign(name, Reduction(name, op).combine(name, source))
                    done += Declare(name, _identity(op, name.type)), self._over_lanes(update)
        return tuple(done)


def _result(assign: Assign) -> Expr:
    return Binary(assign.op, assign.target, assign.value) if assign.op else assign.value


def _as_choice(branch: If) -> Assign | None:
    """`if (c) x = a; else x = b;` as `x = c ? a : b;`"""
    match branch.then, branch.otherwise:
        case (Assign(target) as first,), ():
            return Assign(target, Select(branch.condition, _result(first), target))
        case (Assign(target) as first,), (Assign() as second,) if second.target == target:
            return Assign(target, Select(branch.condition, _result(first), _result(second)))
    return None


def _whole(body: Body, team: Team) -> Body:
    """With the outermost of the loops that are shared out made whole."""
    return tuple(
        (isinstance(each, For) and team.serial(each)) or map_bodies(each, lambda inner: _whole(inner, team))
        for each in body
    )


def _without_shared_out(body: Body, team: Team) -> Body:
    kept = (each for each in body if not (isinstance(each, For) and team.serial(each)))
    return tuple(map_bodies(each, lambda inner: _without_shared_out(inner, team)) for each in kept)


def _is_worked_out(value: Expr) -> bool:
    """Whether it deserves a name, being neither a constant nor a name already."""
    return not isinstance(value, Name) and (bool(names_in(value)) or any(find(value, ThreadId)))


def _identity(op: str, of: Type) -> Expr | None:
    if op not in ("max", "min"):
        return number(IDENTITIES[op], of) if op in IDENTITIES else None
    infinity = Literal(IDENTITIES["min"], "INFINITY", of=of)
    return None if not of.is_float else infinity if op == "min" else Unary("-", infinity)


def _unfollowed() -> DeclinedError:
    return DeclinedError("its threads cooperate in a way that could not be followed")
