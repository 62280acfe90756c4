"""Loops in the shape that gives the longest runs of neighbouring elements."""

from dataclasses import replace
from functools import reduce

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import parallel_range
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Name, Select, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Body, Declare, For, Stmt
from modelblaster.engine.ir.types import LONG
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, substitute, substitute_body, transform_body


def reshaped(body: Body, taken: set[str]) -> Body:
    """The iterations keep their order."""
    return _with_counts(_reshaped(body, taken), taken)


def _with_counts(body: Body, taken: set[str]) -> Body:
    """A bound that has a test in it gets a name, since the vector code repeats it."""
    done: list[Stmt] = []
    for statement in (map_bodies(each, lambda inner: _with_counts(inner, taken)) for each in body):
        span = _steady(statement) if isinstance(statement, For) else None
        if isinstance(statement, For) and span and any(map(_is_our_test, find(span.stop, Expr))):
            wanted = f"{span.name.id}_stop" if Poly.of(span.start) else "elements"
            count = Name(fresh_name(wanted, taken), of=replace(span.stop.type, const=True))
            taken.add(count.id)
            done.append(Declare(count, span.stop, comments=statement.comments, blank_before=statement.blank_before))
            statement = replace(statement, condition=span.name < count, comments=(), blank_before=False)
        done.append(statement)
    return tuple(done)


def _reshaped(body: Body, taken: set[str]) -> Body:
    done: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, lambda inner: _reshaped(inner, taken))
        if isinstance(statement, For) and (span := _from_zero(statement)):
            statement = _joined(statement, span) or _parted(statement, span, taken) or statement
        done.append(statement)
    return tuple(done)


def _is_our_test(expr: Expr) -> bool:
    return expr.span is None and (isinstance(expr, Select) or (isinstance(expr, Call) and expr.op == "max"))


def _from_zero(loop: For) -> Range | None:
    return span if (span := _steady(loop)) and not Poly.of(span.start) else None


def _steady(loop: For) -> Range | None:
    try:
        span = parallel_range(loop)
    except DeclinedError:
        return None
    return span if not reads_memory(span.stop) and span.name.type.bytes >= 4 else None


def _joined(loop: For, rows: Range) -> For | None:
    """Rows that follow on in memory, with nothing to do for each but its elements, are one long row."""
    *head, inner = loop.body or (None,)
    declares = [each for each in head if isinstance(each, Declare) and is_pure(each) and not reads_memory(each)]
    if not isinstance(inner, For) or len(declares) < len(head) or (columns := _from_zero(inner)) is None:
        return None
    if any(find(inner.body, For)) or names_in(columns.stop) & declared(loop):
        return None
    scope = reduce(Scope.declaring, declares, scope_for(loop.body)).counting(columns.name.id)
    # The count of elements fits an `int` if the author's index did.
    is_wide = any(each.type.is_integer and each.type.bytes == 8 for each in find(declares, Expr))
    narrow = all(each.index.type.bytes == 4 for each in find(inner, Index)) and not is_wide
    at = replace(columns.name, of=columns.name.type if narrow or columns.name.type.bytes == 8 else LONG)

    mark = Name("#", of=at.type)

    def along(expr: Expr) -> Expr | None:
        if not isinstance(expr, Index) or not isinstance(seen := expand(scope.inline(expr)), Index):
            return None
        index = scope.poly(seen.index)
        step = index.coefficient(columns.name)
        if not step or step.constant is None or index.coefficient(rows.name) != step * columns.stop:
            return None
        rest = index - step * (Poly.of(rows.name) * columns.stop + columns.name)
        return Index(seen.base, step.expr() * mark + rest.expr()) if rest.constant is not None else None

    body = transform_body(inner.body, along)
    if mark.id not in names_in(body) or names_in(body) & {rows.name.id, at.id, *declared(declares)}:
        return None
    if (count := _count(rows.stop, columns.stop, at)) is None:
        return None
    whole = Range(at, columns.start, count).loop(substitute_body(body, {mark.id: at}))
    return replace(whole, comments=loop.comments + inner.comments, blank_before=loop.blank_before)


def _count(height: Expr, width: Expr, counter: Name) -> Expr | None:
    sizes = [each for each in (height, width) if (Poly.of(each).constant or 0) <= 0]
    if any(each.type.is_unsigned != counter.type.is_unsigned for each in sizes):
        return None
    count = (Cast(height, of=counter.type) if height.type.bytes < counter.type.bytes else height) * width
    return Select(height > 0, count, as_expr(0)) if len(sizes) == 2 and not counter.type.is_unsigned else count


def _parted(loop: For, span: Range, taken: set[str]) -> For | None:
    """A loop over `i` up to `m * n` that uses `i / n` or `i % n` is two loops."""
    parts = [each for each in find(loop.body, Binary) if each.op in ("/", "%") and each.left == span.name]
    if not parts or names_in(width := parts[0].right) & (assigned(loop) | declared(loop)) or reads_memory(width):
        return None
    height = Poly.of(span.stop).divided_by(Poly.of(width))
    if height is None or width.type != span.name.type or span.stop.type != span.name.type:
        return None
    row, column = (replace(span.name, id=fresh_name(f"{span.name.id}_{part}", taken)) for part in ("row", "column"))
    taken.update((row.id, column.id))
    values: dict[Expr, Expr] = {Binary("/", span.name, width): row, Binary("%", span.name, width): column}
    body = drop_unused(transform_body(loop.body, (values | {span.name: row * width + column}).get))
    names = {each.id: each for each in find(span.stop, Name)}
    whole = Range(row, span.start, substitute(height.expr(), names)).loop(
        (Range(column, span.start, width).loop(body),)
    )
    return replace(whole, comments=loop.comments, blank_before=loop.blank_before)
