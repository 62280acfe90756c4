"""What a `void *` or a `char *` holds: whatever the kernel casts it to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.addresses import is_raw
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.workload.annotations import BufferNote
from modelblaster.engine.workload.case import Fill
from modelblaster.engine.workload.enums import enumerated_range
from modelblaster.engine.workload.reach import Reach
from modelblaster.targets.opencl.spellings import OPENCL

_BYTE = Type(Scalar.U8)


def contents_of(params: Iterable[Name], reaches: Sequence[Reach], notes: Mapping[str, BufferNote]) -> dict[str, Type]:
    """A `char *` is left out if its bytes are to be taken as they are."""
    found = {}
    for param in (each for each in params if is_raw(each.type)):
        is_void, note = param.type.scalar is Scalar.VOID, notes.get(param.id)
        views = _views(each.view for each in reaches if each.buffer == param.id)
        if len(views) == 1 and views[0].stored_bytes > 1 and is_plain(views[0]) and not views[0].enumerators:
            if is_void or not (note and note.fill is Fill.LOAD):
                found[param.id] = views[0]
        elif is_void:
            found[param.id] = _in_bytes(param, views)
    return found


def is_plain(of: Type) -> bool:
    """Whether values can be made for it."""
    if of.enumerators:
        return enumerated_range(of) is not None
    leaves = (each.type for each in of.record.layout().leaves) if of.record else ()
    return bool(of.bytes or (of.record and not any(each.depth or each.enumerators for each in leaves)))


def _views(types: Iterable[Type]) -> list[Type]:
    """The distinct ones. Vectors count as their lanes, and integers beside one struct as its fields."""
    plain = (of.element if of.bytes else of.value for of in types)
    views = list({(of.scalar, of.spelling): of for of in plain}.values())
    others = [of for of in views if not of.is_integer]
    return others if len(others) == 1 and others[0].record else views


def _in_bytes(param: Name, views: list[Type]) -> Type:
    """Any bytes make whole numbers, but no sensible reals."""
    if param.type.space is Space.LOCAL or all(of.is_integer or of.scalar is Scalar.VOID for of in views):
        return views[0] if len(views) == 1 and views[0].is_integer else _BYTE
    names = " and as ".join(f"`{ExpressionPrinter(OPENCL).type(of)}`" for of in views if of.scalar is not Scalar.VOID)
    why = "no one kind of values suits it" if len(views) > 1 else "no values can be made for that"
    raise NeedsInputError(f"`{param.id}` is a `void *` that the kernel takes as {names}, and {why}")


def as_held(param: Name, of: Type | None) -> Name:
    """The parameter as if it had been declared with the type of its contents."""
    return replace(param, of=replace(of, depth=1, space=param.type.space, const=param.type.const)) if of else param
