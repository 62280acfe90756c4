"""Parameters that choose a layout, such as BLAS's transpose flags or an image's channels, keep their workload's values.

The fast path then runs only for those values, and the kernel's own code serves the others.
"""

from collections import Counter
from dataclasses import replace

from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Literal, Name, Select, Unary
from modelblaster.engine.ir.logic import negate
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Block, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.walk import (
    expand,
    find,
    map_bodies,
    names_in,
    substitute,
    substitute_body,
    transform,
    transform_body,
    walk,
)
from modelblaster.engine.rewrite.cpu.shuffles import MAX_STRIDE
from modelblaster.engine.workload.case import Subject


def with_flags_settled(subject: Subject) -> tuple[Subject, tuple[Expr, ...]]:
    """The kernel with only the arms that its workload takes, and the conditions under which that is what it does."""
    body, scalars = subject.kernel.body, _steady_integers(subject)
    choices = [node for node in walk(body) if isinstance(node, If | Select)]
    tested = Counter(name.id for each in choices if _is_test(each.condition) for name in find(each.condition, Name))
    used = Counter(name.id for name in find(body, Name))
    flags = {name: value for name, value in scalars.items() if used[name] == tested[name] > 0}
    looped = {id(node) for loop in find(body, For) for node in walk(loop.body)}
    settled = {
        each.condition: bool(value)
        for each in choices
        if names_in(each.condition) and _is_test(each.condition) and _chooses_layout(each, id(each) in looped)
        if (value := try_evaluate(each.condition, flags)) is not None and names_in(each.condition) <= set(flags)
    }
    if not settled:
        return subject, ()
    conditions = tuple(replace(each if holds else negate(each), parens=False) for each, holds in settled.items())
    return replace(subject, kernel=replace(subject.kernel, body=_taken_arms(body, settled))), conditions


def with_fields_counted(subject: Subject, nest: Nest) -> Nest:
    """A parameter that says how many fields a stored record has, if they are few, becomes that number."""
    scalars, counts = _steady_integers(subject), dict[Name, Expr]()
    for store in (each for each in nest.accesses if each.changes):
        for span in (*nest.axes, *filter(None, map(counted, store.loops))):
            few = isinstance(span.stop, Name) and 1 < scalars.get(span.stop.id, 0) <= MAX_STRIDE
            if few and isinstance(span.stop, Name) and stride(store, span.name) == Poly.of(1):
                counts[span.stop] = Literal(scalars[span.stop.id], of=span.stop.type.value)
    if not counts:
        return nest
    values = {name.id: value for name, value in counts.items()}
    return replace(
        nest,
        uniform=tuple(each for each in substitute_body(nest.uniform, values) if isinstance(each, Declare)),
        axes=tuple(replace(each, stop=substitute(each.stop, values)) for each in nest.axes),
        body=substitute_body(nest.body, values),
        conditions=(*nest.conditions, *(Binary("==", name, value) for name, value in counts.items())),
    )


def _steady_integers(subject: Subject) -> dict[str, int]:
    """The parameters that have one value in every case, and that the kernel neither changes nor hides."""
    body, first = subject.kernel.body, subject.cases[0].scalars
    params = {each.id for each in subject.kernel.params if each.type.is_integer} - assigned(body) - declared(body)
    same = (name for name in params & set(first) if all(case.scalars[name] == first[name] for case in subject.cases))
    return {name: int(first[name]) for name in same}


def _is_test(condition: Expr) -> bool:
    """Made only of variables that are tested for truth or for one value."""
    match expand(condition):
        case Unary("!", operand):
            return _is_test(operand)
        case Binary("&&" | "||", left, right):
            return _is_test(left) and _is_test(right)
        case Binary("==" | "!=", left, right):
            return isinstance(left, Name) and not names_in(right) and (try_evaluate(right) or 0) >= 0
    return isinstance(expand(condition), Name)


def _chooses_layout(choice: If | Select, looped: bool) -> bool:
    """A flag that only adds a step, such as `if (relu)`, costs nothing and stays."""
    if isinstance(choice, Select) and (choice.type.depth or not choice.type.is_float):
        return True
    if isinstance(choice, If):
        arms = (*choice.then, *choice.otherwise)
        moved = (each for each in find(arms, Name) if each.id in assigned(arms))
        if any(not each.type.is_float or each.type.depth for each in moved) or any(find(arms, For)):
            return True
    return looped and reads_memory(choice.then) and reads_memory(choice.otherwise)


def _taken_arms(body: Body, settled: dict[Expr, bool]) -> Body:
    def chosen(expr: Expr) -> Expr | None:
        if not isinstance(expr, Select) or expr.condition not in settled:
            return None
        arm = expr.then if settled[expr.condition] else expr.otherwise
        same = arm.type.depth or arm.type.scalar is expr.type.scalar
        return transform(arm, chosen) if same else None

    done: list[Stmt] = []
    for statement in body:
        if isinstance(statement, If) and statement.condition in settled:
            arm = _taken_arms(statement.then if settled[statement.condition] else statement.otherwise, settled)
            done += (Block(arm),) if declared(arm) else arm
        else:
            done += transform_body((map_bodies(statement, lambda inner: _taken_arms(inner, settled)),), chosen)
    return tuple(done)
