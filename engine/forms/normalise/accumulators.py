"""`out[i] += ...` in a loop becomes a local that is stored once. This takes buffers not to overlap."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from modelblaster.engine.ir.access import Access, Use, accesses_in, scope_for
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Expr, Index, Name, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Break, Continue, Declare, For, If, Return, Stmt
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, transform_body, walk


def promote_accumulators(body: Body, taken: set[str], outer: Scope | None = None, guarded: bool = False) -> Body:
    scope = scope_for(body, outer)
    if not any(isinstance(node, Return | Break | Continue) for node in walk(body)):
        while (found := next(_accumulators(body, scope, guarded), None)) is not None:
            run, uses = found
            body = (*body[: run.start], *_promote(body[run], uses, taken), *body[run.stop :])
    done = []
    for statement in body:
        inner = scope
        if isinstance(statement, For):
            for counter in declared(statement.init):
                inner = inner.counting(counter)
        within = guarded or isinstance(statement, If | For)
        done.append(map_bodies(statement, partial(promote_accumulators, taken=taken, outer=inner, guarded=within)))
        if isinstance(statement, Declare):
            scope = scope.declaring(statement)
    return tuple(done)


def _accumulators(body: Body, scope: Scope, guarded: bool) -> Iterator[tuple[slice, list[Access]]]:
    """The uses of each element that a loop updates or reads back, in a run of `body` where nothing else touches it."""
    found = accesses_in(body, scope)
    inner = declared(each for each in body if not isinstance(each, Declare))
    for update in found:
        index = update.index
        if update.use is not Use.WRITE or index is None:
            continue
        if not update.loops and not _is_read_back(update, found):
            continue
        of = update.element.type
        if update.buffer.type.space is not Space.GLOBAL or of.volatile or not of.bytes:
            continue
        if names_in(update.element.index if isinstance(update.element, Index) else ()) & (scope.changing | inner):
            continue
        rivals = [each for each in found if each.buffer == update.buffer]
        uses = [each for each in rivals if each.index == index]
        spellings = [each.node for each in uses]
        if sum(each.node in spellings for each in found) > len(uses):
            continue  # `y[at]` means another element where `at` is another local
        if not (others := [each for each in rivals if not _is_comparable(each, index)]):
            if any(_is_own(each, guarded) for each in uses):
                yield slice(0, len(body)), uses
        elif update.loops and any(not each.loops and not each.guards for each in uses):
            at, stops = _touching(body, [update])[0], [-1, *_touching(body, others), len(body)]
            run = slice(max(n for n in stops if n <= at) + 1, min(n for n in stops if n >= at))
            if at not in stops and not update.guards:
                yield run, [each for each in uses if _touching(body[run], [each])]


def _touching(body: Body, uses: list[Access]) -> list[int]:
    owners = {id(use.statement) for use in uses}
    return [at for at, statement in enumerate(body) if any(id(node) in owners for node in walk(statement))]


def _is_read_back(store: Access, found: list[Access]) -> bool:
    """`mean[row] = sum / n`, and then a loop that uses `mean[row]`."""
    after = next(n for n, each in enumerate(found) if each is store)
    looped = (each for each in found[after:] if each.loops and each.buffer == store.buffer)
    return not store.guards and any(each.index == store.index for each in looped)


def _is_own(use: Access, guarded: bool) -> bool:
    """Whether the element exists, and is this thread's, even if the loops round `use` make no iterations.

    A loop whose length differs between threads can be all that keeps a thread from an element.
    """
    heads = [replace(loop, body=()) for loop in use.loops]
    deciding = set(find(transform_body(heads, use.scope.inline), ThreadId))
    return not use.guards and (not deciding or (guarded and deciding <= set(find(use.element, ThreadId))))


def _is_comparable(access: Access, index: Poly) -> bool:
    plain = access.use in (Use.READ, Use.WRITE) and isinstance(expand(access.node), Index)
    return plain and access.index is not None and (access.index - index).constant is not None


def _promote(body: Body, uses: list[Access], taken: set[str]) -> Body:
    touching = _touching(body, uses)
    first, last = touching[0], touching[-1]
    local = Name(fresh_name(_name_for(uses), taken), of=uses[0].element.type.value)
    taken.add(local.id)
    element = uses[0].element if isinstance(body[first], For | If) else uses[0].node
    nodes = [use.node for use in uses]

    def to_local(expr: Expr) -> Expr | None:
        return local if expr in nodes else None

    middle: list[Stmt] = list(transform_body(body[first : last + 1], to_local))
    start, end = middle[0], middle[-1]
    if isinstance(start, Assign) and start.target == local and not start.op and local.id not in names_in(start.value):
        middle[0] = Declare(local, start.value, comments=start.comments, trailing=start.trailing)
    else:
        middle.insert(0, Declare(local, element))
    if isinstance(end, Assign) and end.target == local and not end.op:
        middle[-1] = replace(end, target=element)
    else:
        while last + 1 < len(body) and _is_store_of_local(body[last + 1], uses[0].buffer):
            last += 1
            middle.append(body[last])
        middle.append(Assign(element, local))
    return (*body[:first], *middle, *body[last + 1 :])


def _is_store_of_local(statement: Stmt, buffer: Name) -> bool:
    """Such as an earlier promotion left. Stores to one buffer read best in the order of their updates."""
    if not isinstance(statement, Assign) or statement.op or not isinstance(statement.value, Name):
        return False
    return isinstance(statement.target, Index) and statement.target.base == buffer


def _name_for(uses: list[Access]) -> str:
    """`y_sum`, or `force_sum1` for `force[3 * i + 1]`."""
    adds = any(isinstance(use.statement, Assign) and use.statement.op in ("+", "-") for use in uses if use.loops)
    terms = dict(uses[0].index.terms) if uses[0].index else {}
    offset = terms.get((), 0)
    numbered = offset >= 0 and any(monomial and factor > 1 for monomial, factor in terms.items())
    role = "sum" if adds else "acc" if any(use.changes and use.loops for use in uses) else "value"
    return f"{uses[0].buffer.id}_{role}{offset if numbered else ''}"
