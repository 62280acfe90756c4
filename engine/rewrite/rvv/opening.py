"""The loops inside a vector loop, in the form that suits lanes: alike for all of them, and written out if short."""

from collections.abc import Mapping
from dataclasses import replace

from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Construct, Expr, Index, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted, has_minus
from modelblaster.engine.ir.statements import Assign, Body, Declare, Empty, For, If, Stmt
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, substitute, transform_body
from modelblaster.engine.rewrite.rvv.elements import converted
from modelblaster.engine.rewrite.rvv.jam import unrolled
from modelblaster.engine.rewrite.rvv.straighten import varying_names, versioned

_SHORT = 4  # iterations, for a loop that is written out
_SHORT_INTEGER = 5  # sums of known length stay narrow, which is worth more code
_SHORT_PADDED = 7  # each tap's mask can then be made before the loops round it
_MOST_STATEMENTS = 30

Tables = Mapping[str, Expr]


def tables_in(body: Body) -> Tables:
    """The constant arrays of integers. Knowing their values keeps a filter's sums narrow."""
    found = {each.id: each.contents for each in find(body, Name) if each.contents is not None}
    declares = [each for each in find(body, Declare) if each.name.type.depth]
    names = [each.name.id for each in declares]
    own = {each.name.id: each.value for each in declares if each.shape and each.name.type.const and each.value}
    return {name: value for name, value in (found | own).items() if names.count(name) == (name in own)}


def opened(loop: For, tables: Tables) -> For:
    """Interleaved fields and the ranges of small sums then show."""
    counters = declared(loop.init)
    varying = varying_names(loop.body, span.name) if (span := counted(loop)) else set()

    def visit(body: Body) -> Body:
        done: list[Stmt] = []
        for statement in body:
            statement = map_bodies(statement, visit)
            if isinstance(statement, For):
                statement = _from_common_start(statement, counters) or statement
            done += (_written_out(statement, varying) if isinstance(statement, For) else None) or (statement,)
        return tuple(done)

    return replace(loop, body=_with_constants(visit(loop.body), tables))


def _written_out(loop: For, varying: set[str]) -> Body | None:
    integers = all(each.type.is_integer or each.type.depth for each in find(loop, Index))
    most = _SHORT_PADDED if _is_padded(loop, varying) else _SHORT_INTEGER if integers else _SHORT
    written = None if any(find(loop.body, For)) else unrolled(loop, most)
    return written if written and len(list(find(written, Stmt))) <= _MOST_STATEMENTS * (1 + 2 * integers) else None


def _is_padded(loop: For, varying: set[str]) -> bool:
    tests = [each.condition for each in find(loop.body, If)]
    is_of_places = not reads_memory(tests) and not any(each.type.is_float for each in find(tests, Expr))
    return is_of_places and bool(names_in(tests) & varying)


def _from_common_start(loop: For, outer: set[str]) -> For | None:
    """A window from `i - w` to `i + w` is one from `-w` to `w`, which is the same for every `i`."""
    span = counted(loop)
    if span is None or not isinstance(loop.init[0], Declare) or reads_memory((span.start, span.stop)):
        return None
    moving = Poly(frozenset(term for term in Poly.of(span.start).terms if names_in(term[0]) & outer))
    limits = [Poly.of(each) - moving for each in (span.start, span.stop)]
    names = {each.id: each for each in find((span.start, span.stop), Name)}
    of = span.name.type.value
    if not moving or limits[1].names & outer or any(each.type.scalar is not of.scalar for each in names.values()):
        return None
    if of.is_unsigned and any(map(has_minus, (moving, *limits))):
        return None
    origin, start, stop = (substitute(each.expr(), names) for each in (moving, *limits))
    offset = Name(versioned(f"{span.name.id}_offset"), of=of)
    head = replace(span, name=offset, start=start, stop=stop).loop((Declare(span.name, origin + offset), *loop.body))
    return replace(loop, init=head.init, condition=head.condition, step=head.step, body=head.body)


def _with_constants(body: Body, tables: Tables) -> Body:
    def rule(expr: Expr) -> Expr | None:
        entry = _entry(expr, tables) if isinstance(expr, Index) and expr.type.is_integer else None
        value = None if entry is None else try_evaluate(converted(entry, expr.type.scalar))
        return None if value is None or abs(value) >= 2**31 else number(value, (expr + expr).type)

    folded = transform_body(body, rule) if tables else body
    return body if folded == body else drop_unused(tuple(map(_plainer, folded)))


def _entry(expr: Expr, tables: Tables) -> Expr | None:
    """Braces that are left out hide which row a value is in."""
    if not isinstance(expr := expand(expr), Index):
        return tables.get(expr.id) if isinstance(expr, Name) else None
    row, at = _entry(expr.base, tables), try_evaluate(expr.index)
    if not isinstance(row, Construct) or at not in range(len(row.items)):
        return None
    return row.items[int(at or 0)] if all(each.type.depth == expr.type.depth for each in row.items) else None


def _plainer(statement: Stmt) -> Stmt:
    """`sum += p * -1` as `sum -= p`, and nothing for `sum += p * 0`."""
    match statement:
        case Assign(Name() as total, Binary("*", left, right) as product, "+") if total.type == product.type:
            for value, factor in ((left, try_evaluate(right)), (right, try_evaluate(left))):
                if factor == 0 and product.type.is_integer:
                    return Empty(comments=statement.comments)
                if factor and product.type.is_integer:
                    size = value if abs(factor) == 1 else value * number(abs(factor), product.type)
                    return replace(statement, value=size, op="+" if factor > 0 else "-")
    return map_bodies(statement, lambda inner: tuple(map(_plainer, inner)))
