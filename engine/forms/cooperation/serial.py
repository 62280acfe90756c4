"""Writes the code with which one thread would do a whole team's work.

The lanes are taken through the kernel in step. Loops that they share out come back whole, and the steps that merge
their partial results leave no code: they are followed in a `Table`, whatever their style.
"""

from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.forms.cooperation.lanes import SIZE, Team, is_shared
from modelblaster.engine.forms.cooperation.output import Output, rereads
from modelblaster.engine.forms.cooperation.parts import IDEMPOTENT, Part, is_identity
from modelblaster.engine.forms.cooperation.table import Lanes, Table, cooperates, is_collective, keeps, total
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.dead import drop_dead
from modelblaster.engine.forms.reductions import find_reductions
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Select, Thread, ThreadId, as_expr
from modelblaster.engine.ir.logic import all_of, conjuncts, negate
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Barrier, Block, Body, Declare, Evaluate, For, If, Stmt
from modelblaster.engine.ir.walk import Tree, children, expand, find, map_bodies, names_in, transform_body, walk

_MOST_STEPS = 4096
_ATOMICS: dict[str | None, str] = {"atomic_add": "+", "atomic_max": "max", "atomic_min": "min"}


class _UnfollowedError(DeclinedError):
    """Its message does not yet say where."""


class Serial:
    def __init__(self, team: Team, body: Body, params: tuple[Name, ...], taken: set[str]) -> None:
        self._team, self._source = team, team.over_lanes(body)
        self._changing = assigned(self._source)
        moved = [each for each in params if each.id in self._changing]
        busy = declared(loop for loop in find(self._source, For) if team.serial(loop)) | names_in(moved)
        self._output = Output(team, body, taken, busy)
        self._table = Table(team, self._output.total_of, {each.id: [each] * team.size for each in moved})
        self._steps = 0

    def body(self) -> Body:
        body = drop_dead(self._nested(self._source, self._table.everyone))
        if any(map(self._team.spans_grid, find(self._source, For))):
            self._check_only_gathered(body)
        return body

    def _check_only_gathered(self, body: Body) -> None:
        """A team gets other elements than it had, so its totals may only go into one for the whole grid."""
        totals = dict(self._output.totals.keys())
        for statement in body:
            match statement:
                case For((Declare(_, ThreadId(Thread.GROUP)),), _, _, work):
                    rest: Tree = transform_body(work, lambda each: as_expr(0) if each in totals else None)
                case Evaluate(Call(_, (pointer, Name() as part), op)) if totals.get(part, "") == _ATOMICS.get(op):
                    rest = pointer
                case Declare(_, Expr() as value):
                    rest = value
                case _:
                    raise _unfollowed()
            if any(find(rest, ThreadId)) or names_in(rest) & names_in(totals) or self._output.differs(rest):
                raise _unfollowed()

    def _run(self, body: Body, lanes: Lanes) -> None:
        for statement in body if lanes else ():
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise DeclinedError("its threads merge their results in too many steps to follow")
            try:
                self._step(statement, lanes)
            except _UnfollowedError as error:
                raise DeclinedError(f"{error}{_where(statement)}") from None

    def _step(self, statement: Stmt, lanes: Lanes) -> None:
        match statement:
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
        is_fixed &= all(each == values[0] for each in values)
        worked = dict.fromkeys(e for e in values if isinstance(e, Expr) and (is_fixed or _is_worked_out(e)))
        differs = len(worked) > 1 or all(each is None for each in values)
        if differs and (own := self._own_variable(place, value, lanes)):
            values = [Part(own, 1 << lane, None) for lane in lanes]
        elif first := next(iter(worked), None):  # often only the first lane has what it takes
            knowing = [lane for lane, each in zip(lanes, values, strict=True) if each == first]
            name = self._output.declare(place, table.code(value, knowing), Stmt() if cooperates(origin) else origin)
            values = [name if each == first else None if each in worked else each for each in values]
        table.write(place, lanes, values)

    def _own_variable(self, place: Expr, value: Expr, lanes: Lanes) -> Name | None:
        with suppress(DeclinedError):
            if len(lanes) == self._team.size:
                return self._output.declare_own(place, self._table.code(value, lanes))
        return None

    def _store(self, statement: Stmt, lanes: Lanes) -> None:
        match statement:
            case Evaluate(Call(_, (pointer, amount), op) as call) if op in _ATOMICS and len(lanes) > 1:
                whole = total(_ATOMICS[op], self._table.values(amount, lanes))
                code = self._table.settled(whole, amount.type) if isinstance(whole, Part) else None
                if code is not None and len(set(self._table.values(pointer, lanes))) == 1:
                    once = replace(call, args=(self._table.code(pointer, lanes), code))
                    return self._output.add(replace(statement, call=once))
        (serial,) = self._coded((statement,), lanes)
        if self._output.differs(serial) and len(lanes) == self._team.size:
            return self._output.add_for_each_lane(serial)
        if self._output.differs(serial) or (len(lanes) > 1 and (rereads((serial,)) or not is_pure(serial))):
            raise _unfollowed()
        return self._output.add(serial)

    def _coded(self, body: Body, lanes: Lanes) -> Body:
        if any(self._table.holds(each.target) for each in find(body, Assign)):
            raise _unfollowed()
        serial = transform_body(body, lambda each: self._table.code(each, lanes))
        if cooperates(serial):
            raise _unfollowed()
        return serial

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
            self._output.add(replace(branch, condition=condition, then=then, otherwise=otherwise))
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
        table, self._table = self._table, self._table.copy()
        with self._output.block() as inner:
            self._run(body, lanes)
        self._table = table
        return tuple(inner)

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
        if self._output.differs(limits):
            raise _unfollowed()
        counter = self._output.name(span.name)
        self._table.private[span.name.id] = [counter] * self._team.size
        inner = self._nested(loop.body, lanes)
        self._output.add(replace(Range(counter, *limits).loop(inner), comments=loop.comments))
        return None

    def _is_counted_out(self, loop: For, lanes: Lanes) -> bool:
        """Runs a loop whose trips are known, as a tree's are."""
        before = self._table.copy(), len(self._output.statements)
        self._run(loop.init, lanes)
        while lanes:
            values = self._table.values(loop.condition, lanes)
            if not all(isinstance(each, int) for each in values):
                self._table = before[0]
                del self._output.statements[before[1] :]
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
        totals = [self._output.declare(place, start, Stmt()) for place, start in zip(places, starts, strict=True)]
        region = transform_body((loop,), dict(zip(places, totals, strict=True)).get)
        outside = _without_shared_out(region, self._team)
        repeated = assigned(outside) - own or any(each.changes for each in accesses_in(outside))
        hidden = own | {each.id for each in totals}
        self._table = replace(table, private={key: row for key, row in table.private.items() if key not in hidden})
        (serial,) = self._coded(_whole(region, self._team), lanes)
        self._table = table
        if repeated or len(lanes) < self._team.size or self._output.differs((serial, *starts)):
            raise _unfollowed()
        found = {each.variable.id: each for each in find_reductions((serial,)) if not each.payload}
        for place, start, name in zip(places, starts, totals, strict=True):
            op = found[name.id].op if name.id in found else ""
            if op not in IDEMPOTENT and not is_identity(op, start):
                raise _unfollowed()
            self._output.totals[name, op] = name
            table.write(place, lanes, (Part(name, 1 << lane, op) for lane in lanes))
        self._output.add(serial)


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


def _unfollowed() -> DeclinedError:
    return _UnfollowedError("its threads cooperate in a way that could not be followed")


def _where(statement: Stmt) -> str:
    part = next((each for each in children(statement) if isinstance(each, Expr)), None)
    if part is None or SIZE.id in names_in(part) or any(find(part, ThreadId)):  # not as the author wrote it
        return ""
    return f", {'under' if isinstance(statement, If | For) else 'at'} `{show(part)}`"
