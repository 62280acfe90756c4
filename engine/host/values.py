"""What a host variable can hold. `None` stands for anything that is not followed."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.types import UNKNOWN, Type


@dataclass(frozen=True)
class Number:
    """Both a formula over the program's named quantities and, if they are all known, its value."""

    expr: Expr
    value: float | None
    spread: tuple[Number, Number] | None = None  # it takes many values, from the first up to just below the second


@dataclass(eq=False)
class Cell:
    """A variable, a field or an element."""

    name: str
    type: Type = UNKNOWN
    value: Value = None
    loops: int = 0  # how many skimmed loops were under way when it was made
    within: Memory | None = None  # the allocation that it is some element of


@dataclass(eq=False)
class Memory:
    bytes: Number | None = None
    count: Number | None = None  # of a container's elements
    cells: dict[int, Cell] = field(default_factory=dict)  # the elements that were reached by a known index
    typical: Cell = field(default_factory=lambda: Cell("element"))  # what was last stored in any element


@dataclass(frozen=True)
class Pointer:
    memory: Memory
    of: Type = UNKNOWN  # of the elements
    offset: int | None = 0  # in elements


@dataclass(eq=False)
class Record:
    """A struct or an object. Its fields come to be as they are named."""

    fields: dict[str, Cell] = field(default_factory=dict)

    def cell(self, name: str) -> Cell:
        return self.fields.setdefault(name, Cell(name))


@dataclass(frozen=True)
class Routine:
    """A function that is passed round: one of the program's by name, or a lambda."""

    name: str
    closure: object = None
    arguments: tuple[TemplateArgument, ...] = ()


@dataclass(frozen=True)
class Pack:
    """What `Args... args` stands for."""

    cells: tuple[Cell, ...]


@dataclass(eq=False)
class KernelHandle(Record):
    """An OpenCL kernel, whose fields are its arguments by number."""

    name: str = ""


Value = Number | Pointer | Record | Routine | Pack | str | None
TemplateArgument = Type | Number | Routine | None


def address_of(cell: Cell) -> Pointer:
    return Pointer(Memory(cells={0: cell}), cell.type)


def target_of(value: Value) -> Cell | None:
    """The variable that a pointer points to."""
    return value.memory.cells.get(value.offset or 0) if isinstance(value, Pointer) else None


def is_known(value: Value) -> bool:
    return value.value is not None if isinstance(value, Number) else value is not None


def text_of(value: Value) -> str:
    """With a blank for what is not known."""
    held = value.memory.typical.value if isinstance(value, Pointer) else value
    if isinstance(held, Number) and held.value is not None:
        return str(held.value)
    return held if isinstance(held, str) else "VALUE"
