"""Strided loads and stores that together cover whole records, or whose stride is one element."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.vector.faults.flow import Flow, Site
from modelblaster.engine.vector.faults.swap import Swap, swap

_MOST_FIELDS = 8


@dataclass(frozen=True)
class Record:
    """Accesses that one segment load or store could make."""

    fields: tuple[tuple[int, Site], ...]  # in source order, each with its position in the record
    size: int

    @property
    def first(self) -> Site:
        return self.fields[0][1]

    @property
    def start(self) -> Expr:
        return next(site.intrinsic.operands[0] for at, site in self.fields if at == 0)


def elements_apart(flow: Flow, site: Site) -> int | None:
    """The stride of a plain strided access, if it is a fixed number of elements."""
    access = site.intrinsic
    if access.op not in ("vlse", "vsse", "vlsseg"):
        return None
    stride = try_evaluate(flow.source(access.operands[1], site.place)[0])
    return None if stride is None or stride % access.type.element.bytes else int(stride) // access.type.element.bytes


def unit_strides(flow: Flow) -> Iterator[Swap]:
    for site in flow.sites:
        if elements_apart(flow, site) == 1 and site.intrinsic.segments == 1:
            pointer, _, *value = site.intrinsic.operands
            yield swap(site, f"{site.intrinsic.op[:2]}e{8 * site.intrinsic.type.element.bytes}_v", (pointer, *value))


def records(flow: Flow) -> Iterator[Record]:
    groups: dict[tuple[int, object], list[tuple[int, Site]]] = defaultdict(list)
    for site in flow.sites:
        access, size = site.intrinsic, elements_apart(flow, site)
        if size is None or not 2 <= size <= _MOST_FIELDS or access.policy or access.segments > 1:
            continue
        if not is_pure(access.operands[0]):
            continue
        base, offset = split_pointer(access.operands[0])
        if base.type.bytes == access.type.element.bytes:
            constant = sum(factor for atoms, factor in Poly.of(offset).terms if not atoms)
            key = (id(site.place.block), access.name, access.vl, base, Poly.of(offset) - constant)
            groups[size, key].append((constant, site))
    for (size, _), members in groups.items():
        lowest = min(at for at, _ in members)
        for number in sorted({(at - lowest) // size for at, _ in members}):
            own = tuple(((at - lowest) % size, site) for at, site in members if (at - lowest) // size == number)
            if _is_whole(flow, record := Record(own, size)):
                yield record


def _is_whole(flow: Flow, record: Record) -> bool:
    """Whether a segment touches nothing past them, and they can all happen at once."""
    positions = [at for at, _ in record.fields]
    first, last = record.first.place, record.fields[-1][1].place
    access = record.first.intrinsic
    if len(set(positions)) != len(positions) or not {0, record.size - 1} <= set(positions) or access.vl is None:
        return False
    span = first.block[first.at : last.at + 1]
    moved = {name for place in span[:-1] for name in place.changes}
    if any(each.parts or each.opaque or not (each.changes or each.stores) for each in span):
        return False
    if not flow.holds(record.start, first, last) or not flow.holds(access.vl, first, last):
        return False
    if access.is_load:
        return not any(each.stores for each in span[:-1]) and not moved & names_in(record.start)
    own = {site.place for _, site in record.fields}
    loads = any(site.intrinsic.is_load for site in flow.sites if site.place in span)
    scalar_loads = any(reads_memory(place.statement) for place in span if place not in own)
    if loads or scalar_loads or len(own) != record.size or any(each.stores for each in span if each not in own):
        return False
    return all(
        _is_plain_value(site) and flow.holds(site.intrinsic.operands[2], site.place, last) for _, site in record.fields
    )


def _is_plain_value(site: Site) -> bool:
    value = site.intrinsic.operands[2]
    return is_pure(value) and not reads_memory(value)
