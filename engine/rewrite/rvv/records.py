"""Arrays of structs whose fields have one type, as arrays of numbers: `p[i].y` is element `3 * i + 1` of `p`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Literal, Member, Name, as_expr
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, For, Stmt
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, rebuild, transform, transform_body


@dataclass(frozen=True)
class _Array:
    param: Name
    numbers: Name  # the same memory
    fields: list[str]


def _arrays(params: Sequence[Name]) -> dict[str, _Array]:
    found = {}
    for param in params:
        record = param.type.record if param.type.depth == 1 else None
        if record and record.layout().scalar and not any(each.length or each.type.record for each in record.fields):
            of = replace(param.type, scalar=record.fields[0].type.scalar, spelling=record.fields[0].type.spelling)
            cast = f"(({'const ' * of.const}{of.spelling} *){param.id})"
            numbers = Name(param.id, of=replace(of, record=None), spelling=cast)
            found[param.id] = _Array(param, numbers, [each.name for each in record.fields])
    return found


def as_numbers(body: Body, params: Sequence[Name], taken: set[str]) -> Body:
    """`body` itself, if any of the structs is still used whole."""
    if not (arrays := {name: each for name, each in _arrays(params).items() if name not in assigned(body)}):
        return body
    flat = drop_unused(_flat(_without_copies(body, taken), arrays, scope_for(body)))
    return body if any(each.id in arrays and each.type.record for each in find(flat, Name)) else flat


def _without_copies(body: Body, taken: set[str]) -> Body:
    """`Point p = points[i];` as a variable for each field that is read."""
    for at, each in enumerate(body):
        if not isinstance(each, Declare) or not each.name.type.record or not isinstance(each.value, Index):
            continue
        rest, name = body[at + 1 :], each.name
        reads = [use for use in find(rest, Member) if use.base == name]
        if name.type.depth or name.id in assigned(rest) or len(reads) != list(find(rest, Name)).count(name):
            continue
        own: dict[Expr, Expr] = {}
        declares: list[Stmt] = []
        for use in dict.fromkeys(reads):
            own[use] = variable = Name(fresh_name(f"{name.id}_{use.name}", taken), of=use.type.value)
            taken.add(variable.id)
            declares.append(Declare(variable, replace(use, base=each.value), comments=each.comments * (not declares)))
        return _without_copies((*body[:at], *declares, *transform_body(rest, own.get)), taken)
    return tuple(map_bodies(each, partial(_without_copies, taken=taken)) for each in body)


def _flat(body: Body, arrays: dict[str, _Array], scope: Scope) -> Body:
    def rule(expr: Expr) -> Expr | None:
        if not isinstance(expr, Member) or not isinstance(whole := expand(scope.inline(expr.base)), Index):
            return None
        if not isinstance(whole.base, Name) or not (array := arrays.get(whole.base.id)):
            return None
        return array.numbers[len(array.fields) * transform(whole.index, rule) + array.fields.index(expr.name)]

    done: list[Stmt] = []
    for statement in body:
        inner = scope
        for counter in names_in(statement.step) if isinstance(statement, For) else ():
            inner = inner.counting(counter) if counter not in assigned(getattr(statement, "body", ())) else inner
        statement = rebuild(statement, lambda part: transform(part, rule) if isinstance(part, Expr) else part)
        done.append(map_bodies(statement, partial(_flat, arrays=arrays, scope=inner)))
        if isinstance(statement, Declare) and statement.name.type.depth:
            scope = scope.declaring(statement)
    return tuple(done)


def as_fields(body: Body, params: Sequence[Name]) -> Body:
    """Undoes `as_numbers` wherever the index still shows the field."""
    arrays = _arrays(params)

    def rule(expr: Expr) -> Expr | None:
        array = arrays.get(expr.base.id) if isinstance(expr, Index) and isinstance(expr.base, Name) else None
        if not isinstance(expr, Index) or array is None or expr.type.record:
            return None
        count = len(array.fields)
        match expr.index:
            case Binary("+", Binary("*", Literal(size), index), Literal(int(field))) if size == count > field >= 0:
                pass
            case Binary("*", Literal(size), index) if size == count:
                field = 0
            case Literal(int(at)):
                index, field = as_expr(at // count), at % count
            case _:
                return None
        return Member(array.param[transform(index, rule)], array.fields[field], of=Type(expr.type.scalar))

    return transform_body(body, rule) if arrays else body
