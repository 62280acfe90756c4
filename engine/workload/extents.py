"""Each buffer's size and contents: as annotated, or guessed from how the kernel indexes it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from modelblaster.engine.errors import RECORD, NeedsInputError
from modelblaster.engine.ir.effects import reads_memory
from modelblaster.engine.ir.expressions import Expr, Name, OpaqueExpr, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Declare, Opaque
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import find, names_in, walk
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.annotations import BufferNote
from modelblaster.engine.workload.bounds import Bounds, larger
from modelblaster.engine.workload.case import Buffer, Fill, Origin
from modelblaster.engine.workload.enums import enumerated_range
from modelblaster.engine.workload.files import largest_value
from modelblaster.engine.workload.indices import holds_offsets, implied_range
from modelblaster.engine.workload.reach import Reach
from modelblaster.engine.workload.sightings import Sighting
from modelblaster.engine.workload.spelling import ceiling, spell
from modelblaster.engine.workload.variables import declared_buffers

_MAX_BOUND = 60  # nodes


def size_buffers(
    kernel: Kernel,
    reaches: list[Reach],
    notes: Mapping[str, BufferNote],
    scalars: Collection[str],
    launch: Launch,
    sight: Callable[[], Sighting] = Sighting,
    measure: Callable[[str, Expr | None], Expr | None] = lambda _, size: size,
) -> dict[str, Buffer]:
    """What the kernel's indices leave open is measured, or else taken from the host's allocations."""
    unfilled = (each for each in kernel.inputs if each.id not in notes or notes[each.id].fill is Fill.ANY)
    ranges = {each.id: span for each in unfilled if each.type.depth and (span := enumerated_range(each.type))}
    declared = declared_buffers(kernel)

    def largest_in(name: str) -> Poly | None:
        return Poly.of(ranges[name][1]) - 1 if name in ranges else _largest(notes.get(name))

    while True:
        known = {*scalars, *names_in(each for span in ranges.values() for each in span)}
        sizes, steering = _indexed(kernel, reaches, notes, bounds := Bounds(known, launch, largest_in))
        unranged = [name for name in steering if name not in ranges]
        found = {name: sight().ranges[name] for name in unranged if name in sight().ranges} or {
            name: span for name in unranged if (span := implied_range(name, reaches, bounds))
        }
        if not found:
            break
        ranges |= found
    if steering:
        raise _ask_for_ranges(kernel, steering, sizes, reaches)
    sizes |= {name: measure(name, size) for name, size in sizes.items() if not _stated(notes.get(name))}
    allocated = {name for name, size in sizes.items() if name not in declared and _defers(size, notes.get(name), sight)}
    allocated = {name for name in allocated if name in sight().sizes}
    sizes |= {name: sight().sizes[name] for name in allocated}
    if unknown := [name for name, size in sizes.items() if size is None]:
        line = " ".join(["workload", *(f"{name}[ELEMENTS]" for name in unknown)])
        raise NeedsInputError.asking(
            f"the size of {_listed(unknown)} cannot be read from the kernel", kernel.name, line
        )
    buffers = {
        name: Buffer(size, Fill.INTS, ranges[name], origin=Origin.GUESS)
        if name in ranges
        else _buffer(size, notes.get(name), declared.get(name))
        for name, size in sizes.items()
        if size is not None
    }
    return {name: replace(each, is_allocation=name in allocated) for name, each in buffers.items()}


def _defers(size: Expr | None, note: BufferNote | None, sight: Callable[[], Sighting]) -> bool:
    """Whether the host's allocation would serve better. A long bound comes from a kernel that has no guard."""
    return size is None or (not _stated(note) and len(list(walk(size))) > _MAX_BOUND and bool(sight().where))


def _indexed(
    kernel: Kernel, reaches: list[Reach], notes: Mapping[str, BufferNote], bounds: Bounds
) -> tuple[dict[str, Expr | None], dict[str, str]]:
    """The sizes as far as the indices show them, and for each buffer of indices without a range one that it indexes."""
    pointers = [each for each in kernel.inputs if each.type.depth]
    unranged = {each.id for each in pointers if each.id not in notes or notes[each.id].fill is Fill.ANY}
    declared = declared_buffers(kernel)
    sizes: dict[str, Expr | None] = {}
    steering: dict[str, str] = {}
    for pointer in pointers:
        stated = declared[pointer.id].elements if pointer.id in declared else _stated(notes.get(pointer.id))
        own = [reach for reach in reaches if reach.buffer == pointer.id and (not stated or _depends_on_data(reach))]
        last: Poly | None = Poly()
        for reach in own:
            bound = None if reach.last is None else bounds.upper(reach.last, reach.facts)
            if bound is None and reach.last is not None:
                steering |= {name: pointer.id for name in bounds.blamed if name in unranged}
            bound = _in_elements(bound, reach.per)
            last = None if bound is None or last is None else larger(last, bound) if last else bound
        hidden = not own and _in_opaque_text(pointer, kernel)
        sizes[pointer.id] = stated or (None if last is None or hidden else (last + 1).expr())
    return sizes, steering


def _in_elements(bound: Poly | None, per: int) -> Poly | None:
    if bound is None or per == 1:
        return bound
    whole = Poly(frozenset((each, factor // per) for each, factor in (bound + 1).terms if factor % per == 0))
    return whole + ceiling((bound + 1 - whole * per).expr(), as_expr(per)) - 1 if bound + 1 - whole * per else whole - 1


def _depends_on_data(reach: Reach) -> bool:
    return reads_memory(atom for poly in (reach.last, *reach.facts) if poly for atom in poly.atoms)


def _stated(note: BufferNote | None) -> Expr | None:
    return None if note is None else note.elements or (None if note.stored is None else as_expr(note.stored))


def _buffer(size: Expr, note: BufferNote | None, declared: Buffer | None) -> Buffer:
    if declared and (note is None or note.fill is Fill.ANY):
        return declared
    origin = Origin.ANNOTATION if declared or (note and note.elements) else Origin.GUESS
    return Buffer(size, note.fill, note.bounds, note.file, origin) if note else Buffer(size, origin=origin)


def with_ranges(scalars: Collection[str], launch: Launch, buffers: Mapping[str, Buffer]) -> Bounds:
    """Bounds that know what the buffers of indices hold."""

    def largest_in(name: str) -> Poly | None:
        return _largest(buffers.get(name))

    return Bounds(scalars, launch, largest_in)


def _largest(note: BufferNote | Buffer | None) -> Poly | None:
    if note is None:
        return None
    if note.file:
        return Poly.of(largest_value(note.file))
    if note.bounds and not note.bounds[1].type.is_float:
        return Poly.of(note.bounds[1]) - 1
    return Poly() if note.fill is Fill.ZEROS else None


def _in_opaque_text(pointer: Name, kernel: Kernel) -> bool:
    """Itself, or through a pointer that was set from it."""
    names = {pointer.id}
    for each in find(kernel.body, Declare):
        if each.name.type.depth and each.value is not None and names & names_in(each.value):
            names.add(each.name.id)
    texts = (node.text for node in walk(kernel.body) if isinstance(node, Opaque | OpaqueExpr))
    return any(names.intersection(WORD.findall(text)) for text in texts)


def _ask_for_ranges(
    kernel: Kernel, steering: Mapping[str, str], sizes: Mapping[str, Expr | None], reaches: list[Reach]
) -> NeedsInputError:
    def size_of(name: str, otherwise: str) -> str:
        size = sizes[name]  # one that names a guess, such as a count of threads, would mean nothing in the line
        return spell(size) if size and names_in(size) <= {each.id for each in kernel.inputs} else otherwise

    whole = {each.id for each in kernel.inputs if each.type.value.is_integer}

    def contents(name: str) -> str:
        fill = Fill.ASCENDING if holds_offsets(name, reaches) else Fill.INTS
        return f"{fill}(0,{size_of(steering[name], 'LIMIT')})" if name in whole else "uniform(LOW,HIGH)"

    items = [f"{name}[{size_of(name, 'ELEMENTS')}]={contents(name)}" for name in steering]
    items += [
        f"{name}[ELEMENTS]"
        for name, size in sizes.items()
        if size is None and name not in {*steering, *steering.values()}
    ]
    first = next(iter(steering))
    return NeedsInputError.asking(
        f"the contents of {_listed(steering)} decide what is accessed, so random ones would go out of bounds",
        kernel.name,
        " ".join(["workload", *items]),
        otherwise=f'give real data, as in {first}=load("{first}.npy"), or {RECORD}',
    )


def _listed(names: Collection[str]) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
