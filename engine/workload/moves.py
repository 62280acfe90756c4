"""Gives each value of a variable a name of its own, which index analysis sees through. The result is only read."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Name, Select, Thread, ThreadId
from modelblaster.engine.ir.ranges import counted, increment
from modelblaster.engine.ir.statements import Assign, Block, Body, Break, Continue, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.walk import find, names_in, substitute, substitute_body, walk

_MAX_MOVES = 24  # in one block; each rewrites the rest of it
_MAX_FORKS = 3
_MAX_CHOICE = 120  # nodes, in the value that one arm of an `if` leaves


def without_moves(body: Body, own: Collection[str], forks: int = _MAX_FORKS) -> Body:
    """Turns `p += offset` into a new variable, which index analysis sees through, in the block that declares `p`."""
    done: list[Stmt] = []
    moves = 0
    rest, own = list(body), {*own, *(each.name.id for each in body if isinstance(each, Declare))}
    while rest:
        match statement := rest.pop(0):
            case Assign(Name() as name, value, op) if name.id in own and not name.type.is_float and moves < _MAX_MOVES:
                moves += 1
                moved = replace(name, id=name.id + "'")
                statement = Declare(moved, Binary(op, name, value) if op else value)
                rest = list(substitute_body(rest, {name.id: moved}))
                own.add(moved.id)
            case Assign(Name() as name, value, "") if _is_followed(name, value) and rest and moves < _MAX_MOVES:
                moves += 1  # of an outer variable, which holds this value to the end of the block
                moved = replace(name, id=f"{name.id}'{len(rest)}")
                done.append(Declare(moved, value))
                rest = list(substitute_body(rest, {name.id: moved}))
                own.add(moved.id)
            case For() if headed := _with_own_counter(statement):
                rest.insert(0, headed)
                continue
            case For() if moves < _MAX_MOVES and (stepped := _stepped(statement, own)):
                moves += 1
                loop, after = stepped
                statement, rest = replace(loop, body=without_moves(loop.body, ())), [*after, *rest]
            case If(_, then, otherwise) if forks and _points_anew(statement, own):
                arms = [without_moves(_until_exit(each, rest), own, forks - 1) for each in (then, otherwise)]
                statement, rest = replace(statement, then=arms[0], otherwise=arms[1]), []
            case If() if moves < _MAX_MOVES and (chosen := _chosen(statement, own)):
                moves += 1
                statement, merges = _merged(statement, chosen)
                rest[:0] = merges
            case If(_, then, otherwise):
                statement = replace(statement, then=without_moves(then, ()), otherwise=without_moves(otherwise, ()))
            case For() if _strides_over_grid(statement):  # a pointer that it moves is right only the first time round
                pointers = [each.id for each in find(statement.body, Name) if each.type.depth and each.id in own]
                statement = replace(statement, body=without_moves(statement.body, pointers))
            case For() | Block():
                statement = replace(statement, body=without_moves(statement.body, ()))
        done.append(statement)
    return tuple(done)


def _is_followed(name: Name, value: Expr) -> bool:
    return (name.type.is_integer or bool(name.type.depth)) and name.id not in names_in(value)


def _set_by(choice: If, own: Collection[str]) -> list[Name]:
    """The variables that its arms set, other than in a loop."""
    looped = assigned(find(choice, For))
    targets = (each.target for each in find(choice, Assign) if isinstance(each.target, Name))
    return [each for each in targets if each.id in own and each.id not in looped]


def _chosen(choice: If, own: Collection[str]) -> list[Name]:
    return [each for each in dict.fromkeys(_set_by(choice, own)) if each.type.is_integer]


def _merged(choice: If, names: list[Name]) -> tuple[If, list[Stmt]]:
    """`if (x >= w) x = w - 1;` as an `if` that changes nothing, and `x = x >= w ? w - 1 : x` to follow it."""
    (then, first), (otherwise, second) = (_with_copies(arm, names) for arm in (choice.then, choice.otherwise))
    values = {}
    for name in names:
        left = [each[name] for arm, each in ((then, first), (otherwise, second)) if not _leaves(arm)] or [name]
        values[name] = Select(choice.condition, *left) if len(set(left)) == 2 else left[0]
    if len(names) == 1:
        return replace(choice, then=then, otherwise=otherwise), [Assign(*each) for each in values.items()]
    held = {name: replace(name, id=f"{name.id}'if") for name in names}  # each value is over the old ones
    merges: list[Stmt] = [Declare(held[name], values[name]) for name in names]
    return replace(choice, then=then, otherwise=otherwise), [*merges, *(Assign(*each) for each in held.items())]


def _with_copies(arm: Body, names: list[Name]) -> tuple[Body, dict[Name, Expr]]:
    """The arm at work on copies of the variables, and what it leaves in each, in terms of what is outside it."""
    copies = {name.id: replace(name, id=f"{name.id}'arm") for name in names}
    ends = {name: replace(name, id=f"{name.id}'end") for name in names}
    first = [Declare(copies[name.id], name) for name in names]
    last = [Declare(ends[name], copies[name.id]) for name in names]
    body = without_moves((*first, *substitute_body(_spread(arm), copies), *last), (), forks=0)
    values, changing = dict[str, Expr](), assigned(body)
    for each in body:
        if isinstance(each, Declare) and each.value is not None and not each.shape and each.name.id not in changing:
            value = substitute(each.value, values)
            if not each.name.type.is_float and sum(1 for _ in walk(value)) <= _MAX_CHOICE:
                values[each.name.id] = value
    return body[: -len(names)], {name: values.get(end.id, end) for name, end in ends.items()}


def _spread(arm: Body) -> Body:
    return _spread(arm[0].body) if len(arm) == 1 and isinstance(arm[0], Block) else arm


def _leaves(arm: Body) -> bool:
    return bool(arm) and isinstance(arm[-1], Return | Break | Continue)


def _points_anew(choice: If, own: Collection[str]) -> bool:
    """Whether its arms set or move a pointer, so that what follows has to be read once for each."""
    return any(each.type.depth for each in _set_by(choice, own))


def _until_exit(arm: Body, rest: list[Stmt]) -> Body:
    return arm if _leaves(arm) else (*arm, *rest)


def _strides_over_grid(loop: For) -> bool:
    return any(each.kind in (Thread.GLOBAL_SIZE, Thread.GROUP_COUNT) for each in find(loop.step, ThreadId))


def _with_own_counter(loop: For) -> For | None:
    """`for (; i < n; i += step)`, or the same as a `while`, with a counter that is declared in its head."""
    step, body = (loop.step, loop.body) if loop.step else (loop.body[-1:], loop.body[:-1])
    if loop.init or len(step) != 1 or not (stepping := increment(step[0])) or not stepping[0].type.is_integer:
        return None
    name = stepping[0]
    own = {name.id: replace(name, id=f"{name.id}'")}
    condition, step, body = substitute(loop.condition, own), substitute_body(step, own), substitute_body(body, own)
    headed = replace(loop, init=(Declare(own[name.id], name),), condition=condition, step=step, body=body)
    return headed if counted(headed) else None


def _stepped(loop: For, own: Collection[str]) -> tuple[For, list[Stmt]] | None:
    """The loop with what it moves by a fixed step worked out from its counter, and the moves that it adds up to."""
    inner = [_stepped(each, own) if isinstance(each, For) else None for each in loop.body]
    parts = ((new[0], *new[1]) if new else (old,) for old, new in zip(loop.body, inner, strict=True))
    loop = replace(loop, body=tuple(each for part in parts for each in part))
    changes = Counter(each.target for each in find(loop.body, Assign))
    varying = assigned(loop.body) | declared(loop.body) | declared(loop.init) | assigned(loop.step)
    steps = {
        name: amount
        for name, amount in filter(None, map(increment, loop.body))
        if name.id in own and changes[name] == 1 and not name.type.is_float
        if not names_in(amount) & varying and not reads_memory(amount)
    }
    if not steps or (span := counted(loop)) is None:
        return None
    done, trips = (span.name - span.start) // span.step, (span.extent + span.step - 1) // span.step
    copies = {name.id: replace(name, id=f"{name.id}'{span.name.id}") for name in steps}
    first = [Declare(copies[name.id], Binary("+", name, done * amount)) for name, amount in steps.items()]
    after: list[Stmt] = [Assign(name, trips * amount, "+") for name, amount in steps.items()]
    return replace(loop, body=(*first, *substitute_body(loop.body, copies))), after
