"""The state of a dry run: variables, what was launched, and a way back from a branch."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from modelblaster.engine.host.arithmetic import binary, converted, number
from modelblaster.engine.host.program import Definition, Program
from modelblaster.engine.host.values import Cell, Memory, Number, Pointer, Record, TemplateArgument, Value
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.types import DOUBLE, INT, Type
from modelblaster.engine.ir.walk import names_in, walk
from modelblaster.engine.syntax.scope import Scope
from modelblaster.engine.syntax.tree import Tree

_MAX_STEPS = 60_000  # expressions and statements, for a whole program
_MAX_FORMULA = 80  # nodes; a longer one becomes a quantity of its own
_MAX_LAUNCHES = 400
_NAMELESS = ("element", "value", "argument", "extent")


class ExhaustedError(Exception):
    """The dry run has taken all the steps that it may. What it has seen so far stands."""


class Quantity(NamedTuple):
    name: str  # of the first variable or macro that held it
    value: float | None


@dataclass(frozen=True)
class Argument:
    """What a kernel is given for one parameter."""

    number: Number | None = None
    bytes: Number | None = None  # of a buffer's whole allocation, or of local memory
    spread: tuple[Number, Number] | None = None  # of the whole numbers in it
    type: Type | None = None  # of the elements
    fields: Mapping[str, Argument] = field(default_factory=dict)  # of a struct or a vector
    address: object = None  # equal for two arguments only if they are the same pointer


@dataclass(frozen=True)
class SeenLaunch:
    kernel: str
    where: str  # "main.c:120"
    offset: int  # of the launch in that file's text
    args: Mapping[int, Argument]
    size: tuple[Number, ...]  # blocks in CUDA, work-items in OpenCL; empty if they are not known
    block: tuple[Number, ...] | None
    shared: Number | None = None
    template_args: tuple[TemplateArgument, ...] = ()
    variables: Mapping[str, Number] = field(default_factory=dict)  # of the host function, at the launch
    symbols: Mapping[str, Argument] = field(default_factory=dict)  # what was last copied to the device's variables
    is_offset: bool = False  # OpenCL's global ids do not start from 0
    detours: int = 0  # the branches on the way that the program's defaults do not take


@dataclass
class Frame:
    """One call of a function."""

    definition: Definition
    scope: Scope  # its types
    cells: ChainMap[str, Cell] = field(default_factory=ChainMap)
    returned: Value = None

    @property
    def tree(self) -> Tree:
        return self.definition.tree


def _inside_borders(filling: Value) -> Number | None:
    """What a loop has filled an array with, once single elements are set apart: those are likely to be its ends."""
    if not (isinstance(filling, Number) and filling.spread):
        return None
    low, high = filling.spread
    return replace(filling, spread=(binary("+", low, number(1)), binary("-", high, number(1))))


class State:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.launches: list[SeenLaunch] = []
        self.quantities: dict[str, Quantity] = {}  # by their names in formulas
        self.build_options: list[str] = []
        self.globals: dict[str, Cell] = {}
        self.symbols = Record()
        self.pointed_to: dict[Expr, Memory] = {}  # by the unknown values that were cast to pointers
        self.loops = 0  # skimmed ones that are under way
        self.detours = 0
        self.outside: tuple[str, int] | None = None  # where the program's own file called into the header in hand
        self._steps = 0
        self._writes: list[tuple[Cell, Value]] = []

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS or len(self.launches) >= _MAX_LAUNCHES:
            raise ExhaustedError

    def quantity(self, name: str, value: float | None = None, is_real: bool = False) -> Number:
        """A number with an identity, so that it is recognised wherever it turns up."""
        symbol = f"{name}@{len(self.quantities)}"
        self.quantities[symbol] = Quantity(name, value)
        return Number(Name(symbol, of=DOUBLE if is_real else INT), value)

    def read(self, cell: Cell) -> Value:
        """What nothing has set is some value all the same, and the same one each time."""
        if cell.value is None:
            is_pointer = cell.type.depth and not cell.within
            cell.value = Pointer(Memory()) if is_pointer else self.quantity(cell.name, None, cell.type.is_float)
            cell.value = self.fitted(cell, cell.value)
        return cell.value

    def write(self, cell: Cell, value: Value) -> None:
        value = self.fitted(cell, value)
        writes = {cell: value}
        if cell.within:
            writes[cell.within.typical] = (not self.loops and _inside_borders(cell.within.typical.value)) or value
        for each, new in writes.items():
            self._writes.append((each, each.value))
            each.value = new

    def fitted(self, cell: Cell, value: Value) -> Value:
        """As a variable holds it."""
        if isinstance(value, Pointer) and cell.type.depth and cell.type.bytes:
            return replace(value, of=cell.type.subscripted())
        if not isinstance(value, Number):
            return value
        if cell.type.depth and value.value is None:
            return None
        value = converted(value, cell.type)
        if isinstance(value.expr, Name) and (held := self.quantities[value.expr.id]).name in _NAMELESS:
            self.quantities[value.expr.id] = held._replace(name=cell.name)
        is_long = next(islice(walk(value.expr), _MAX_FORMULA, None), None) is not None
        if is_long or not names_in(value.expr):
            return replace(self.quantity(cell.name, value.value, value.expr.type.is_float), spread=value.spread)
        return value

    @contextmanager
    def undone(self) -> Iterator[dict[Cell, Value]]:
        """Takes back what happens inside, and gives the values that it left."""
        start = len(self._writes)
        left: dict[Cell, Value] = {}
        try:
            yield left
        finally:
            while len(self._writes) > start:
                cell, old = self._writes.pop()
                left.setdefault(cell, cell.value)
                cell.value = old

    @contextmanager
    def detour(self) -> Iterator[None]:
        """For code that the program's defaults skip, and other inputs may reach."""
        self.detours += 1
        try:
            with self.undone():
                yield
        finally:
            self.detours -= 1
