"""What a C function asserts about its scalars. A guess has to meet that, but no variant may rely on it."""

import re
from collections.abc import Iterable, Iterator

from modelblaster.engine.forms.normalise.control import flatten
from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name
from modelblaster.engine.ir.logic import conjuncts, negate
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Declare, Evaluate, If, Opaque, Stmt
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import expand, names_in
from modelblaster.engine.workload.plain_view import with_dispatch_seen

_STOPS = re.compile(r"abort|panic|fatal|trap|unreachable|assert_fail|^_?exit$")


def asserted(unit: Unit, kernel: Kernel) -> Iterator[Expr]:
    """With what the helpers assert that it hands its own parameters to."""
    yield from _own(kernel)
    for statement in with_dispatch_seen(unit, kernel).body:
        call = statement.call if isinstance(statement, Evaluate) else None
        if isinstance(call, Call) and (helper := unit.functions.get(call.name)):
            same = {param.id for param, arg in zip(helper.params, call.args, strict=False) if arg == param}
            yield from (each for each in _own(helper) if names_in(each) <= same)


def _own(function: Function) -> Iterator[Expr]:
    scope = Scope(frozenset(assigned(function.body)))
    scalars = {each.id for each in function.params if each.type.is_integer}
    for statement in flatten(function.body):
        if isinstance(statement, Declare):
            scope = scope.declaring(statement)
        elif (condition := _condition(statement)) is not None:
            parts = (each for each in conjuncts(scope.inline(condition)) if is_pure(each) and not reads_memory(each))
            yield from (each for each in parts if set() < names_in(each) <= scalars)


def _condition(statement: Stmt) -> Expr | None:
    match statement:
        case Evaluate(Call("assert", (condition,))):
            return condition
        case If(fails, (*_, Evaluate(Call(name))), ()) if _STOPS.search(name):
            return negate(fails)
        case If(fails, (*_, Opaque(text)), ()) if _STOPS.search(text.partition("(")[0]):
            return negate(fails)
    return None


def pinned(conditions: Iterable[Expr]) -> dict[str, Expr]:
    """The scalars that have to equal a constant."""
    found = {}
    for condition in conditions:
        match expand(condition):
            case Binary("==", Name(name), other) | Binary("==", other, Name(name)) if not names_in(other):
                found[name] = other
    return found
