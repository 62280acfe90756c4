"""Asks for memory before it is needed. The hardware does so too, but stops at the end of each page."""

from collections.abc import Iterable

from modelblaster.engine.forms.nest import stride
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, Unary
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body, Evaluate, Stmt
from modelblaster.engine.ir.types import VOID, Space
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.share import Share

_PAGE_BYTES = 4096


def fetch(library: Library, element: Expr, ahead: Expr) -> Stmt:
    address = Binary("+", Unary("&", element), ahead)
    return Evaluate(library.call("fetch", address, on=element.type, returns=VOID))


def fetches(share: Share, layout: Layout, along: Name) -> Body:
    """Statements that ask for each large input a page ahead of where the nest's body reads it."""
    found = leading(layout, along, layout.nest.accesses)
    if not found:
        return ()
    ahead = share.code.constant("FETCH_AHEAD", _PAGE_BYTES // found[0].element.type.bytes, "elements")
    return tuple(fetch(share.library, each.element, ahead) for each in found)


def can_name(access: Access, unknown: set[str]) -> bool:
    """Whether its address can be worked out anywhere without the variables in `unknown`, and without a fault."""
    element = access.element
    if not isinstance(element, Index) or access.buffer.type.space is not Space.GLOBAL or reads_memory(element.index):
        return False
    return not names_in(element) & unknown and not any(each.op in "/%" for each in find(element, Binary))


def leading(layout: Layout, along: Name, found: Iterable[Access]) -> list[Access]:
    """For each large buffer that is read from end to end, the access that is furthest ahead."""
    nest, furthest = layout.nest, dict[Name, Access]()
    origin = {**layout.scalars, **{axis.name.id: 0 for axis in nest.axes}}

    def offset(access: Access) -> tuple[int, int]:
        moving = sum(bool(stride(access, axis.name)) for axis in nest.axes)
        return moving, (access.index and access.index.value(origin)) or 0

    for access in found:
        runs_on = access.use is Use.READ and stride(access, along) == Poly.of(1)
        if runs_on and layout.outgrows_cache(access.buffer) and can_name(access, declared(nest.body)):
            furthest[access.buffer] = max(furthest.get(access.buffer, access), access, key=offset)
    return list(furthest.values())
