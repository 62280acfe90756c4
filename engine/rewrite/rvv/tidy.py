"""Makes generated code read as written code does: short steps are joined, and variables get names."""

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.expressions import Call, Expr, Name
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, Evaluate, For, Stmt
from modelblaster.engine.ir.walk import aliases_in, find, map_bodies, names_in, substitute_body
from modelblaster.engine.rewrite.rvv.code import Temp, fields_of


def joined(body: Body, fits: Callable[[Stmt, int], bool], depth: int = 1) -> Body:
    """A result that only the next statement uses moves into it, if the line stays short."""
    uses = Counter(each.id for each in find(body, Temp))
    done: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, lambda inner: joined(inner, fits, depth + 1))
        while done and isinstance(statement, Declare | Assign | Evaluate) and isinstance(last := done[-1], Declare):
            name, value = last.name, last.value
            if not isinstance(name, Temp) or value is None or uses[name.id] != 2 or name.id not in names_in(statement):
                break
            (both,) = substitute_body((statement,), {name.id: value})
            is_copy = getattr(statement, "value", None) == name
            is_load = isinstance(value, Call) and (value.op or "").startswith(("vl", "vget"))
            if name.label.changes or not (is_copy or (not name.label.kept and not is_load and fits(both, depth))):
                break
            statement = replace(both, comments=last.comments + both.comments, blank_before=done.pop().blank_before)
        done.append(statement)
    return tuple(done)


@dataclass
class _Names:
    busy: set[str]
    given: dict[str, Expr] = field(default_factory=dict)
    constants: dict[tuple[Expr, object], Expr] = field(default_factory=dict)  # such as `vlmax`, by their values

    def inner(self) -> "_Names":
        return _Names(set(self.busy), dict(self.given), dict(self.constants))

    def give(self, temp: Temp) -> Name:
        text = temp.label.text
        name = Name(
            text if text not in self.busy else fresh_name(text + "_" * text[-1].isdigit(), self.busy | {text + "_"}),
            of=temp.type,
        )
        self.busy.add(name.id)
        self.given[temp.id] = name
        return name


def named(body: Body, reserved: Set[str]) -> Body:
    return _block(body, _Names(set(reserved)))


def _block(body: Body, names: _Names) -> Body:
    names.busy |= _mentioned(body)
    last_use = {name: at for at, statement in enumerate(body) for name in names_in(statement)}
    own: dict[str, Temp] = {}  # the latest holder of each name that this block declares
    done: list[Stmt] = []
    remarks: Stmt | None = None
    for at, statement in enumerate(body):
        if remarks:
            statement = replace(
                statement, comments=remarks.comments + statement.comments, blank_before=remarks.blank_before
            )
        remarks = None
        if isinstance(statement, Declare) and isinstance(temp := statement.name, Temp):
            is_length = isinstance(statement.value, Call) and (statement.value.op or "").startswith("vsetvlmax")
            key = (statement.value if is_length and statement.value else temp, temp.type)
            if key in names.constants:
                names.given[temp.id], remarks = names.constants[key], statement
                continue
            # A variable whose value is no longer needed takes the next value of its name.
            free = (
                name
                for name, old in own.items()
                if (old.label.text, old.type) == (temp.label.text, temp.type) and last_use[old.id] <= at
            )
            is_reusable = not temp.type.const and fields_of(temp.shape) == 1
            if statement.value is not None and is_reusable and (again := next(free, None)):
                names.given[temp.id] = Name(again, of=temp.type)
                statement = _as_assignment(statement, statement.value)
            else:
                again = names.give(temp).id
            own[again] = temp
            names.constants[key] = names.given[temp.id]
        done.append(_statement(statement, names))
    return _counters_once(tuple(done))


def _statement(statement: Stmt, names: _Names) -> Stmt:
    names = names.inner()
    if isinstance(statement, For):
        names.busy |= _mentioned((statement,)) | names_in(statement.init)
        for each in statement.init:
            if isinstance(each, Declare) and isinstance(each.name, Temp):
                names.give(each.name)
    statement = map_bodies(statement, lambda inner: _block(inner, names.inner()))
    return substitute_body((statement,), names.given)[0]


def _mentioned(body: Body) -> set[str]:
    """The names that a variable declared in this block could hide, or clash with."""
    nested = {
        each.name.id for statement in body if not isinstance(statement, Declare) for each in find(statement, Declare)
    }
    direct = {each.name.id for each in body if isinstance(each, Declare)}
    return (names_in(body) - nested) | direct | aliases_in(body) | {call.name for call in find(body, Call)}


def _as_assignment(declare: Declare, value: Expr) -> Assign:
    return Assign(declare.name, value, comments=declare.comments, blank_before=declare.blank_before)


def _counters_once(body: Body) -> Body:
    """A counter that two loops share is declared before them, and so may meet another of its name."""
    seen: dict[str, Name] = {}
    done: list[Stmt] = []
    for at, statement in enumerate(body):
        if isinstance(statement, Declare) and (old := seen.get(statement.name.id)):
            if old.type != statement.name.type or statement.value is None or statement.shape or old.type.const:
                return (*done, Block(_counters_once(body[at:])))
            statement = _as_assignment(statement, statement.value)
        elif isinstance(statement, Declare):
            seen[statement.name.id] = statement.name
        done.append(statement)
    return tuple(done)
