"""Loops that count down, test last, run to an end pointer or take long steps get a counter that goes up by one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.footprints import check_apart
from modelblaster.engine.forms.normalise.declarations import counter_name
from modelblaster.engine.forms.normalise.progress import (
    Room,
    at_least,
    bump,
    bumps_of,
    known_after,
    room_in,
    test_first,
    typed,
)
from modelblaster.engine.forms.reductions import find_reductions
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Literal, Name, as_expr
from modelblaster.engine.ir.logic import conjuncts, negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted, has_minus, own_jumps
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.types import INT, LONG, Scalar, Type
from modelblaster.engine.ir.walk import (
    find,
    map_bodies,
    names_in,
    substitute,
    substitute_body,
    transform,
    transform_body,
)

_Known = Mapping[str, Expr]
_Facts = tuple[Expr, ...]


@dataclass
class Counting:
    """Leaves dead assignments behind, and may put two declarations of one name in sight of each other."""

    busy: set[str]
    taken: set[str]
    everything: bool  # also the loops that `counted` understands, if they take long steps or move other variables
    keeps_order: bool = False  # else a loop that runs backwards is turned round where that changes nothing
    far: bool = False  # a pointer that steps by a variable may go further than an `int` counts
    assumptions: list[str] = field(default_factory=list)

    def body(self, body: Body, known: _Known, facts: _Facts = ()) -> Body:
        done: list[Stmt] = []
        for statement in body:
            for each in self._statement(statement, known, facts):
                done.append(each)
                known, facts = known_after(known, each), _holding(facts, each)
            if isinstance(statement, If) and statement.then and isinstance(statement.then[-1], Return):
                facts += _holding(tuple(conjuncts(negate(statement.condition))), statement)
        return tuple(done)

    def _statement(self, statement: Stmt, known: _Known, facts: _Facts) -> Body:
        match statement:
            case If(condition, then, otherwise):
                then = self.body(then, known, (*facts, *conjuncts(condition)))
                otherwise = self.body(otherwise, known, (*facts, *conjuncts(negate(condition))))
                return (replace(statement, then=then, otherwise=otherwise),)
            case Block(inner):
                return (replace(statement, body=self.body(inner, known, facts)),)
            case For():
                loop = replace(
                    statement, body=self.body(statement.body, known_after(known, statement), _holding(facts, statement))
                )
                for first in loop.init:
                    known = known_after(known, first)
                return self._counted(loop, known, _holding(facts, Block(loop.init))) or (loop,)
        return (statement,)

    def _counted(self, written: For, known: _Known, facts: _Facts) -> Body | None:
        loop, runs_once = test_first(written)
        steps, span = _steady_steps(loop), counted(loop)
        if any(own_jumps(loop.body)) or (span and (not self.everything or (span.is_dense and len(steps) < 2))):
            return None
        if not self.everything and _indexes_downwards(loop, steps):
            return None  # `plain_folds` turns it round
        if span and span.is_dense and isinstance(loop.init[0], Declare):
            return _keeping_counter(loop, span, steps, known, self.far)
        if (trips := _trips(loop, runs_once, steps, known, facts)) is None:
            return None
        used = [name for name in steps if _is_used(loop, {name: steps[name]})]
        counter = Name(counter_name(self.busy, self.taken), of=trips.of)
        walk = _Walk(loop, steps, known, counter, trips.stop, self.far)
        backwards = bool(used) and all(has_minus(steps[name]) for name in used)
        backwards &= self.everything and not self.keeps_order
        result = self._turned(walk) if backwards else None
        own = next((name for name in used if walk.is_counter(name)), None)
        result = result or walk.from_first(own if self.far else None)
        if own is not None and own.id not in names_in(result):
            result = _only(substitute_body((result,), {counter.id: replace(counter, id=own.id)}))
        return (*loop.init, result, *_moves(steps, trips.count, loop))

    def _turned(self, walk: "_Walk") -> For | None:
        """The loop from its last iteration to its first, if the order does not matter."""
        loop = walk.loop(Poly.of(walk.stop) - 1 - walk.counter)
        try:
            reductions = find_reductions(loop.body, walk.counter)
            assumed = check_apart(loop, Scope())
        except DeclinedError:
            return None
        if assumed or any(each.payload for each in reductions) or any(find(loop, Return)) or not is_pure(loop):
            return None
        self.assumptions += [REORDERED_SUMS for each in reductions if each.op in "+*" and each.variable.type.is_float]
        return loop


def _only(body: Body) -> For:
    assert isinstance(body[0], For)
    return body[0]


def _holding(facts: _Facts, statement: Stmt) -> _Facts:
    changed = assigned(statement) | declared(statement)
    return tuple(fact for fact in facts if not names_in(fact) & changed and not reads_memory(fact))


def _steady_steps(loop: For) -> dict[Name, Poly]:
    moving = assigned((*loop.body, *loop.step)) | declared(loop.body)
    steady = {name: amounts for name, amounts in bumps_of(loop).items() if not names_in(amounts) & moving}
    return {name: sum(map(Poly.of, amounts), Poly()) for name, amounts in steady.items()}


def _is_used(loop: For, steps: Mapping[Name, Poly]) -> bool:
    return bool({name.id for name in steps} & names_in(_without_steps((*loop.body, *loop.step), steps)))


def _indexes_downwards(loop: For, steps: Mapping[Name, Poly]) -> bool:
    match loop.condition:
        case Binary(">" | ">=", counter) if len(steps) == len(loop.step) == 1:
            return not counter.type.is_unsigned and _is_used(loop, steps)
    return False


def _without_steps(body: Body, steps: Mapping[Name, Poly]) -> list[Stmt]:
    return [each for each in body if (step := bump(each)) is None or step[0] not in steps]


@dataclass(frozen=True)
class _Trips:
    stop: Expr  # may be below zero
    count: Expr
    of: Type


def _trips(loop: For, runs_once: bool, steps: Mapping[Name, Poly], known: _Known, facts: _Facts) -> _Trips | None:
    room, first = room_in(loop.condition), room_in(substitute(loop.condition, known))
    if room is None or first is None or not is_pure(loop.condition) or reads_memory(loop.condition):
        return None
    if room.left.names & (assigned((*loop.body, *loop.step)) - {name.id for name in steps}):
        return None
    later = room.left.substitute({name.id: Name(name.id, of=INT) + step.expr() for name, step in steps.items()})
    pace, total = (room.left - later).constant, first.left
    if pace and pace < 0 and room.exact:
        pace, total = -pace, total * -1
    pointers = {name.id for name in find((loop, *known.values()), Name) if name.type.depth}
    if not pace or pace < 0 or total.names & pointers or _starts_wrapped(room, steps, known):
        return None
    like = (loop, *known.values())
    # Where an unsigned count starts at zero, a `do` loop wraps round and overruns: that is no valid input.
    counts_down = room.of.is_unsigned and any(Poly.of(name) == room.left for name in steps)
    if runs_once and not (room.exact or counts_down or _is_positive(total, facts, known)):
        stop = at_least(total + (pace - 1), pace, like) // pace
        return _Trips(stop, stop, _counter_type(stop, room))
    total += 0 if room.exact else pace - 1
    if (whole := total.divided_by(Poly.of(pace))) is not None:
        total, pace = whole, 1
    count = at_least(total, 0, like) // pace
    stop = count if count.type.is_unsigned else typed(total, like) // pace
    return _Trips(stop, count, _counter_type(stop, room))


def _starts_wrapped(room: Room, steps: Mapping[Name, Poly], known: _Known) -> bool:
    """A counter that starts below zero compares as a huge one."""
    rising = (name for name, step in steps.items() if name.id in room.left.names and not has_minus(step))
    return room.of.is_unsigned and any(has_minus(Poly.of(known.get(name.id, name))) for name in rising)


def _counter_type(stop: Expr, room: Room) -> Type:
    return stop.type.value if names_in(stop) else INT if room.of == LONG else room.of.value


def _is_positive(total: Poly, facts: _Facts, known: _Known) -> bool:
    if total.constant is not None:
        return total.constant > 0
    for room in filter(None, (room_in(substitute(fact, known)) for fact in facts)):
        if room.exact and room.of.is_unsigned and total in (room.left, room.left * -1) and not has_minus(total):
            return True
        if not room.exact and (gap := (total - room.left).constant) is not None and gap >= 0:
            return True
    return False


@dataclass(frozen=True)
class _Walk:
    source: For
    steps: Mapping[Name, Poly]
    known: _Known
    counter: Name
    stop: Expr
    far: bool

    def is_counter(self, name: Name) -> bool:
        return not name.type.depth and self.steps[name].constant in (1, -1) and name.id in self.known

    def from_first(self, own: Name | None) -> For:
        """A counter that goes up from a number keeps its values, as in `for (i = 1; i + 1 < n; i++)`."""
        rises = own is not None and self.steps[own].constant == 1 and own.type.value == self.counter.type
        first = max(Poly.of(self.known[own.id]).constant or 0, 0) if own and rises else 0
        span = Range(self.counter, as_expr(first), self.stop + first)
        return recounted(self.source, span, self.body(Poly.of(self.counter) - first))

    def loop(self, done: Poly) -> For:
        """With `done` iterations of the original before each of its own."""
        return recounted(self.source, Range(self.counter, as_expr(0), self.stop), self.body(done))

    def body(self, done: Poly) -> Body:
        moved = {name: step * done for name, step in self.steps.items()}
        body: list[Stmt] = []
        comments: tuple[str, ...] = ()
        for statement in (*self.source.body, *self.source.step):
            if (step := bump(statement)) and step[0] in moved:
                moved[step[0]] += step[1]
                comments += statement.comments
                continue
            values = {name.id: self._value(name, by) for name, by in moved.items() if name != self.counter}
            statement = replace(statement, comments=comments + statement.comments)
            body += transform_body(substitute_body((statement,), values), _from_buffer)
            comments = ()
        return tuple(body)

    def _value(self, name: Name, by: Poly) -> Expr:
        like = (self.source, self.counter, self.stop, *self.known.values())
        if name.type.depth:
            is_far = self.far and self.steps[name].constant is None
            return name + (transform(typed(by, like), _in_long) if is_far else typed(by, like))
        start = self.known.get(name.id, name)
        start = name if names_in(start) & assigned(self.source) - {each.id for each in self.steps} else start
        value = typed(by + start, like)
        alike = value.type.scalar is name.type.scalar or (
            not has_minus(by + start) and value.type.bytes >= name.type.bytes
        )
        return value if alike else Cast(value, of=name.type.value)


def _in_long(expr: Expr) -> Expr | None:
    if not isinstance(expr, Binary) or expr.op != "*" or expr.type != INT:
        return None
    return (_in_long(expr.left) or Cast(expr.left, of=LONG)) * expr.right


def recounted(loop: For, span: Range, body: Body) -> For:
    """Another loop in the place of `loop`, with its comments."""
    new = span.loop(body)
    return replace(loop, init=new.init, condition=new.condition, step=new.step, body=body)


def _from_buffer(expr: Expr) -> Expr | None:
    return Scope().inline(expr) if isinstance(expr, Index) else None


def _keeping_counter(loop: For, span: Range, steps: Mapping[Name, Poly], known: _Known, far: bool) -> Body | None:
    if reads_memory((span.start, span.stop)) or names_in(span.start) & assigned(loop.body):
        return None
    extent = Poly.of(span.extent)
    body = _Walk(loop, steps, known, span.name, span.extent, far).body(Poly.of(span.name) - span.start)
    others = {name: step for name, step in steps.items() if name != span.name}
    step = (Assign(span.name, as_expr(1), "+"),)
    return replace(loop, step=step, body=body), *_moves(others, at_least(extent, 0, loop), loop)


def _moves(steps: Mapping[Name, Poly], count: Expr, loop: For) -> Body:
    """Where the loop leaves its variables."""
    moves = []
    for name, step in steps.items():
        back = all(factor < 0 for _, factor in step.terms)
        size = typed(step * -1 if back else step, loop)
        trips = Cast(count, of=LONG) if count.type.scalar is Scalar.U32 and names_in(size) else count
        moves.append(Assign(name, trips * size, "-" if back else "+"))
    return tuple(moves)


def plain_counts(body: Body, running: frozenset[Poly] = frozenset()) -> Body:
    """Inside a loop of `n` iterations, `max(n, 0)` is `n`."""

    def rule(expr: Expr) -> Expr | None:
        match expr:
            case Call(_, (count, Literal(0)), "max") if count.type.is_integer and Poly.of(count) in running:
                return count
        return None

    done: list[Stmt] = []
    for statement in body:
        span = counted(statement) if isinstance(statement, For) else None
        inner = running | {Poly.of(span.extent)} if span else running
        changed = assigned(statement) | declared(statement)
        inner = frozenset(each for each in inner if not each.names & changed)
        if isinstance(statement, For | If | Block):
            done.append(map_bodies(statement, partial(plain_counts, running=inner)))
        else:
            done += transform_body((statement,), rule)
            running = inner
    return tuple(done)
