"""The classes that launches are made of: `dim3`, vectors, strings and OpenCL's C++ wrappers."""

import re
from collections.abc import Sequence

from modelblaster.engine.host.arithmetic import converted, number
from modelblaster.engine.host.expressions import allocation
from modelblaster.engine.host.values import Cell, KernelHandle, Memory, Number, Pointer, Record, Value
from modelblaster.engine.ir.types import INT, Type


def constructed(kind: str, args: Sequence[Value], element: Type) -> Value:
    """None for any other class. `element` is its template argument."""
    match kind, args:
        case "dim3" | "NDRange", [Record() | Pointer() as other]:
            return _shape(extents_of(other, 3), kind)
        case "dim3" | "NDRange", _:
            return _shape(args, kind)
        case "vector" | "device_vector" | "host_vector", [Number() as count, *_]:
            return allocation(count, element)
        case "Buffer", [_, _, Number() as size, *rest]:
            return filled(Pointer(Memory(size)), next(iter(rest), None))
        case "stringstream" | "ostringstream", []:
            return Pointer(Memory(typical=Cell("text", value="")))
        case _ if re.fullmatch(r"make_[a-z]+[234]", kind):
            return Record({axis: Cell(axis, value=each) for axis, each in zip("xyzw", args, strict=False)})
        case "Kernel", [_, str(name), *_]:
            return KernelHandle(name=name)
    return None


def _shape(extents: Sequence[Value], kind: str) -> Record:
    padded = [*extents, *[number(1)] * 3 * (kind == "dim3")]
    values = (converted(each, INT) if isinstance(each, Number) else None for each in padded)
    return Record({axis: Cell(axis, INT, each) for axis, each in zip("xyz", values, strict=False)})


def extents_of(value: Value, rank: int) -> list[Value]:
    """Of a `dim3`, an array or a number, as far as they have been set."""
    match value:
        case Record(fields):
            return [fields[axis].value for axis in "xyz"[:rank] if axis in fields]
        case Pointer(memory, _, int(offset)):
            return [memory.cells[at].value for at in range(offset, offset + rank) if at in memory.cells]
    return [value]


def filled(buffer: Pointer, source: Value) -> Pointer:
    """A new buffer that starts as a copy."""
    if isinstance(source, Pointer):
        buffer.memory.typical.value = source.memory.typical.value
    return buffer
