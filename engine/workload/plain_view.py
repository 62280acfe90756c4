"""A C function with its intrinsics lifted and its loops counted, from which its buffers' sizes can be read."""

import re
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.function import counted_body
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.ir.effects import declared, has_opaque
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, For, Opaque, Stmt
from modelblaster.engine.ir.types import SIZE
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, map_bodies, transform, transform_body
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector import mnemonics as ops
from modelblaster.engine.vector.intrinsics import Intrinsic, decode, intrinsics_in
from modelblaster.engine.vector.lift import lift
from modelblaster.engine.vector.lifting.symbols import smaller_of
from modelblaster.targets.language import Language

_CALL = re.compile(r"(\w+)\s*\(([\w\s,]*)\)\s*;")
_ONE = Literal(1, of=SIZE)


def plain_view(unit: Unit, kernel: Kernel) -> Kernel:
    if unit.language is not Language.RVV or has_opaque((kernel := with_dispatch_seen(unit, kernel)).body):
        return kernel
    taken = set(unit.identifiers)
    try:
        kernel = lift(kernel, unit)
    except DeclinedError:
        kernel = replace(kernel, body=_one_lane(inline_helpers(unit, kernel, taken)))
    return replace(kernel, body=counted_body(unit, kernel, taken | declared(kernel.body))[0])


def with_dispatch_seen(unit: Unit, kernel: Kernel) -> Kernel:
    """A `switch` that only hands the parameters on to one helper or another, as a call to each in turn."""
    params = {each.id: each for each in kernel.params}

    def seen(statement: Stmt) -> Body:
        if not isinstance(statement, Opaque) or not statement.text.startswith("switch"):
            return (statement,)
        rest, calls = code_only(statement.text), list[Stmt]()
        for call in _CALL.finditer(rest):
            names = WORD.findall(call[2])
            if (helper := unit.functions.get(call[1])) and params.keys() >= set(names):
                calls.append(Evaluate(Call(helper.name, tuple(map(params.__getitem__, names)), of=helper.returns)))
                rest = rest.replace(call[0], "")
        return (
            (statement,) if any(params[each].type.depth for each in params.keys() & WORD.findall(rest)) else (*calls,)
        )

    return replace(kernel, body=tuple(each for statement in kernel.body for each in seen(statement)))


def _one_lane(body: Body) -> Body:
    """What it would reach if every strip had one element. The values are wrong, but the sizes are a good guess."""
    values = [(each.name, each.value) for each in find(body, Declare) if each.value is not None]
    values += [
        (each.target, each.value) for each in find(body, Assign) if isinstance(each.target, Name) and not each.op
    ]
    used = {each.vl for _, each in intrinsics_in(body)}
    lengths = {name.id for name, value in values if name.type.is_integer and _is_length(value, name in used)}
    changed = {each.target for each in find(body, Assign)}
    fixed = {name.id: value for name, value in values if name not in changed and _constant(value) is not None}

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Name) and expr.id in lengths:
            return _ONE
        if not isinstance(expr, Call) or (call := decode(expr)) is None or (call.pure and not call.is_setvl):
            return None
        width = _constant(fixed.get(call.vl.id, call.vl) if isinstance(call.vl, Name) else call.vl) or 1
        if call.is_setvl:
            return as_expr(width)
        args = tuple(transform(each, rule) for each in expr.args)
        return _reached(call, replace(expr, args=args), width)

    return transform_body(_without(body, lengths), rule)


def _constant(value: Expr | None) -> int | None:
    call = value and decode(value)
    known = try_evaluate(call.vl if call and call.is_setvl and call.vl else value) if value else None
    return known if isinstance(known, int) else None


def _is_length(value: Expr, is_used_as_one: bool) -> bool:
    sets = any(each.is_setvl for _, each in intrinsics_in(value)) and not any(
        each.op == "*" for each in find(value, Binary)
    )
    return _constant(value) is None and (sets or (is_used_as_one and smaller_of(value) is not None))


def _without(body: Body, lengths: set[str]) -> Body:
    """Without the statements that set a length."""

    def keeps(statement: Stmt) -> bool:
        name = statement.name if isinstance(statement, Declare) else getattr(statement, "target", None)
        return not (isinstance(name, Name) and name.id in lengths)

    done: list[Stmt] = []
    for statement in filter(keeps, body):
        if isinstance(statement, For):
            statement = replace(
                statement, init=_without(statement.init, lengths), step=_without(statement.step, lengths)
            )
        done.append(map_bodies(statement, lambda inner: _without(inner, lengths)))
    return tuple(done)


def _reached(call: Intrinsic, written: Call, width: int) -> Expr:
    """The call with its pointer replaced by the last element that it reaches."""
    at = next((n for n, each in enumerate(written.args) if each.type.depth and not each.type.lmul), None)
    if at is None or call.op in ops.INDEXED or (pointer := written.args[at]).type.bytes != call.type.element.bytes:
        return written
    step = written.args[at + 1] // pointer.type.bytes if call.op in ops.STRIDED else as_expr(call.segments)
    last = pointer[step * (width - 1) + (call.segments - 1)]
    return replace(written, name="#reaches", args=(*written.args[:at], last, *written.args[at + 1 :]))
