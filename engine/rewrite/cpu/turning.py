"""Where each lane walks along a row of its own, square blocks are loaded by rows and transposed in registers.

That serves any loop that carries a value, such as a running sum or a filter, since each lane keeps its order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import inside, parallel_range
from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Expr, Index, Name, Select, Unary
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, For, Stmt
from modelblaster.engine.ir.types import LONG, VOID, Scalar, Type
from modelblaster.engine.ir.walk import names_in, substitute, transform_body
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.limits import wide
from modelblaster.engine.rewrite.cpu.tiles import point
from modelblaster.engine.rewrite.cpu.vectorise import Finished
from modelblaster.engine.rewrite.cpu.vectors import has_vectors


@dataclass(frozen=True)
class Row:
    """What a loop does to one element at each turn."""

    uses: tuple[Access, ...]
    behind: tuple[Access, ...]  # reads of what the turn before stored

    @property
    def is_stored(self) -> bool:
        return any(each.changes for each in self.uses)

    @property
    def is_loaded(self) -> bool:
        return self.uses[0].use is Use.READ or bool(self.uses[0].guards)


def rows_of(nest: Nest, loop: Stmt, along: Name) -> list[Row]:
    """For one of the nest's own statements. There are none unless it is a loop that is as long for every lane."""
    if not isinstance(loop, For):
        return []
    try:
        span = parallel_range(loop)
    except DeclinedError:
        return []
    if names_in((span.start, span.stop)) & {along.id, *declared(nest.body)} or reads_memory((span.start, span.stop)):
        return []
    return list(_rows(inside(loop, nest.accesses), span.name, along, nest))


def _rows(found: list[Access], counter: Name, along: Name, nest: Nest) -> Iterator[Row]:
    for first in {(each.buffer, each.index): each for each in found if not each.guards}.values():
        same = [each for each in found if each.buffer == first.buffer]
        if first.index is None or not _is_along_a_row(first, counter, along, nest):
            continue
        uses = tuple(each for each in same if each.index == first.index)
        behind = tuple(each for each in same if each.index == first.index - 1 and each.use is Use.READ)
        plain = all(len(each.loops) == 1 and each.node.type == first.element.type and each.lanes == 1 for each in same)
        spellings = [each.node for each in (*uses, *behind)]
        if not plain or sum(each.node in spellings for each in found) > len(spellings):
            continue
        if not any(each.changes for each in same):
            yield Row(uses, ())
        elif len(uses) + len(behind) == len(same) and _always(uses, Use.WRITE):
            yield from [Row(uses, behind)] if not behind or _always(behind, Use.READ) else []


def _always(found: tuple[Access, ...], use: Use) -> bool:
    return any(each.use is use and not each.guards for each in found)


def _is_along_a_row(access: Access, counter: Name, along: Name, nest: Nest) -> bool:
    element, down = access.element, stride(access, along)
    if not isinstance(element, Index) or reads_memory(element.index) or stride(access, counter) != Poly.of(1):
        return False
    known = not names_in(element) & declared(nest.body) - {counter.id}
    plain = has_vectors(element.type) and element.type.lanes == 1 and element.type.scalar is not Scalar.BOOL
    return known and plain and bool(down) and down != Poly.of(1)


def turned(nest: Nest, along: Name, library: Library, code: Builder, lanes: Expr) -> Body:
    """The nest's body, ready to be vectorised along that axis. `code` is a scratch builder."""
    for statement in nest.body:
        if isinstance(statement, For) and (rows := rows_of(nest, statement, along)):
            _Loop(statement, parallel_range(statement), along, library, code, lanes).write(rows)
        else:
            code.add(statement)
    return code.body


@dataclass(frozen=True)
class _Loop:
    loop: For
    span: Range
    along: Name
    library: Library
    code: Builder
    lanes: Expr

    def write(self, rows: list[Row]) -> None:
        code, span = self.code, self.span
        stop = wide(span.stop)
        rest = code.let(f"{span.name.id}_rest", stop - (stop - span.start) % self.lanes, LONG)
        last = {at: self._before(row, rest) for at, row in enumerate(rows) if row.behind}
        with code.loop(code.name(f"{span.name.id}_at", LONG), span.start, rest, self.lanes) as first:
            blocks = [self._block(row, first) for row in rows]
            with code.loop("turn", 0, self.lanes, unroll=True) as turn:
                places = [replace(each, of=replace(each.type, lanes=1))[turn] for each in blocks]
                held = {use.node: place for row, place in zip(rows, places, strict=True) for use in row.uses}
                values = {**held, **{use.node: name for at, name in last.items() for use in rows[at].behind}}
                code.add(point(span, first + turn), *transform_body(self.loop.body, values.get))
                code.add(*(Assign(name, places[at]) for at, name in last.items()))
            for row, block in zip(rows, blocks, strict=True):
                if row.is_stored:
                    code.add(Finished(self._moved(row, block, first, "store")))
        code.add(replace(span, start=rest).loop(self.loop.body))

    def _before(self, row: Row, rest: Name) -> Name:
        element = substitute(row.behind[0].element, {self.span.name.id: self.span.start})
        start = Select(self.span.start < rest, element, number(0, element.type))
        return self.code.var(f"{row.uses[0].buffer.id}_last", Type(element.type.scalar), start)

    def _block(self, row: Row, first: Name) -> Name:
        access = row.uses[0]
        block = self.code.name(f"{access.buffer.id}_block", Type(access.element.type.scalar, self.library.lanes, 1))
        loads = self._moved(row, block, first, "load") if row.is_loaded else ()
        self.code.add(Finished((Declare(block, shape=(self.lanes,)), *loads)))
        return block

    def _moved(self, row: Row, block: Name, first: Name, kind: str) -> Body:
        code, element = self.code.scratch(), row.uses[0].element
        transpose = Evaluate(self.library.call("transpose", block, on=Type(element.type.scalar), returns=VOID))
        with code.loop("lane", 0, self.lanes, unroll=True) as lane:
            address = Unary("&", substitute(element, {self.along.id: self.along + lane, self.span.name.id: first}))
            if kind == "load":
                code.assign(block[lane], self.library.call(kind, address, on=element.type))
            else:
                code.add(Evaluate(self.library.call(kind, address, block[lane], on=element.type, returns=VOID)))
        return (*code.body, transpose) if kind == "load" else (transpose, *code.body)
