"""Stores to the fields of a record, such as a pixel's channels, are held back so that they can be made together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Literal, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Body, Break, Continue, Declare, For, Return, Stmt
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, substitute_body, walk
from modelblaster.engine.rewrite.cpu.shuffles import MAX_STRIDE


@dataclass(frozen=True)
class StoreFields(Stmt):
    """Each of `values` goes that many of `offsets` past `first`."""

    first: Index
    offsets: tuple[int, ...]
    values: tuple[Expr, ...]


def with_whole_records(nest: Nest) -> Nest:
    """An axis that runs over a record's few fields becomes a loop, so that each point stores a whole record."""
    stores = [each for each in nest.accesses if each.changes]
    for axis in nest.axes if len(nest.axes) > 1 and stores else ():
        few = try_evaluate(axis.start) == 0 and try_evaluate(axis.stop) in range(2, MAX_STRIDE + 1)
        if few and all(stride(each, axis.name) == Poly.of(1) for each in stores):
            others = tuple(each for each in nest.axes if each is not axis)
            shared = tuple(takewhile(partial(_is_shared, axis=axis, changing=assigned(nest.body)), nest.body))
            return replace(nest, axes=others, body=(*shared, axis.loop(nest.body[len(shared) :])))
    return nest


def _is_shared(statement: Stmt, axis: Range, changing: set[str]) -> bool:
    if not isinstance(statement, Declare) or statement.shape or not is_pure(statement):
        return False
    return not names_in(statement) & {axis.name.id, *changing}


def held_back(body: Body, width: int, is_buffer: Callable[[Name], bool], taken: set[str]) -> Body | None:
    """`body` starts with a store into a record of `width` fields. None if no later store can join it."""
    found = accesses_in(body)
    first = next(each for each in found if each.statement is body[0] and each.use is Use.WRITE)
    target = expand(first.node)
    if first.index is None or not isinstance(target, Index) or reads_memory(target.index):
        return None
    fields = {0: 0}  # offset: the statement that stores it
    for at, statement in enumerate(body[1:], 1):
        nodes = list(walk(statement))
        own = [each for each in found if any(each.statement is node for node in nodes)]
        leaves = any(isinstance(node, Break | Continue | Return) for node in nodes)
        if len(fields) == width or leaves or names_in(target) & (assigned(statement) | declared(statement)):
            break
        near = [each for each in own if not _elsewhere(each, first, is_buffer)]
        gaps = [_gap(each, first) for each in near]
        if any(gap is None or gap in fields or max(gap, *fields) - min(gap, *fields) >= width for gap in gaps):
            break
        if stored := [gap for each, gap in zip(near, gaps, strict=True) if each.changes and gap is not None]:
            if not isinstance(statement, Assign) or not is_pure(statement):
                break
            fields[stored[0]] = at
    return _rewritten(body, target, first.buffer, fields, taken) if len(fields) > 1 else None


def _elsewhere(access: Access, store: Access, is_buffer: Callable[[Name], bool]) -> bool:
    """A pointer that was set further out may lead anywhere."""
    distinct = access.buffer != store.buffer and is_buffer(access.buffer) and is_buffer(store.buffer)
    return distinct or access.buffer.type.space is not store.buffer.type.space


def _gap(access: Access, store: Access) -> int | None:
    if access.buffer != store.buffer or access.index is None or store.index is None or access.loops:
        return None
    return (access.index - store.index).constant if access.element.type == store.element.type else None


def _rewritten(body: Body, target: Index, buffer: Name, fields: dict[int, int], taken: set[str]) -> Body:
    done, low, values = list(body), min(fields), []
    for offset, at in sorted(fields.items()):
        store = body[at]
        assert isinstance(store, Assign)
        values.append(Name(fresh_name(f"{buffer.id}_{offset - low}", taken), of=replace(target.type.value, const=True)))
        taken.add(values[-1].id)
        value = Binary(store.op, store.target, store.value) if store.op else store.value
        done[at] = Declare(values[-1], value, comments=store.comments, trailing=store.trailing)
    offsets = tuple(offset - low for offset in sorted(fields))
    done.insert(max(fields.values()) + 1, StoreFields(target.base[target.index + low], offsets, tuple(values)))
    return tuple(done)


def in_own_records(body: Body, along: Name) -> dict[Expr, int]:
    """The elements of records whose every field each lane uses, and which field each is. No other core has a part."""
    found, elements = accesses_in(body), dict[Expr, int]()
    for first in {each.buffer: each for each in found}.values():
        same = [each for each in found if each.buffer == first.buffer]
        gaps = [_gap(each, first) for each in same]
        certain = {gap for each, gap in zip(same, gaps, strict=True) if gap is not None and not each.guards}
        whole = certain == set(gaps) and max(certain) - min(certain) + 1 == len(certain)
        if whole and stride(first, along) == Poly.of(len(certain)):
            elements |= {expand(each.node): (gap or 0) - min(certain) for each, gap in zip(same, gaps, strict=True)}
    spellings = {(expand(each.node), each.index) for each in found}
    return {node: at for node, at in elements.items() if sum(node == each for each, _ in spellings) == 1}


def field_by_field(body: Body, taken: set[str]) -> Body:
    """With the loops written out that store the few fields of a record."""
    done: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, lambda inner: field_by_field(inner, taken))
        done += (_turns(statement, taken) if isinstance(statement, For) else None) or (statement,)
    return tuple(done)


def _turns(loop: For, taken: set[str]) -> Body | None:
    span = counted(loop)
    if span is None or not span.is_dense or not isinstance(loop.init[0], Declare):
        return None
    start, stop = try_evaluate(span.start), try_evaluate(span.stop)
    if not isinstance(start, int) or not isinstance(stop, int) or not 1 < stop - start <= MAX_STRIDE:
        return None
    stores = [each for each in accesses_in(loop.body) if each.changes and each.buffer.type.space is Space.GLOBAL]
    steps = (each.index and each.index.coefficient(span.name) for each in stores if not each.loops)
    if not any(step and step.constant in (1, -1) for step in steps):
        return None
    if any(isinstance(node, Break | Continue) or getattr(node, "constant", False) for node in walk(loop.body)):
        return None
    done: list[Stmt] = []
    for turn in range(start, stop):
        values: dict[str, Expr] = {span.name.id: Literal(turn, of=span.name.type.value)}
        for declare in find(loop.body, Declare):
            values[declare.name.id] = own = replace(declare.name, id=fresh_name(f"{declare.name.id}_{turn}", taken))
            taken.add(own.id)
        done += substitute_body(loop.body, values)
    return tuple(done)
