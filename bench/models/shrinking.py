"""Makes a KernelBench problem small by editing the integers that size it, whatever they are called.

Each try is run on the meta device. It is kept if the model still runs, costs less, and has not become trivial:
no dimension has shrunk to one, and no norm to a handful of elements.
"""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from modelblaster.engine.model.pytorch.watching import tensors_in, terms

_CAPS = (1024, 256, 128, 64, 32, 16, 8)
_ELEMENT, _OPERATION = 2, 2000  # what each costs, in multiply-adds
_MOST_OPERATIONS = 2500
_HOPELESS = 1000  # times the work asked for, from which a batch of one is worth its triviality


@dataclass(frozen=True)
class _Knob:
    start: int  # in bytes
    end: int
    value: int


@dataclass
class Run:
    work: float = 0
    operations: int = 0
    input_bytes: int = 0
    weight_bytes: int = 0
    largest_bytes: int = 0
    inputs: list[tuple[int, ...]] = field(default_factory=list)
    trivial: set[tuple[str, int]] = field(default_factory=set)  # operations, with their number of unit dimensions


class _TooLongError(Exception):
    pass


def shrink(text: str, work: int, row: int) -> str:
    """`work` is in multiply-adds. The last dimension of the first input stays at least `row`, if it was."""
    search = _Search(text, work, row)
    for cap in _CAPS:
        search.lower_to(cap)
    search.lower_small_ones(least=2)
    if search.run.work > work * _HOPELESS:
        search.lower_small_ones(least=1)
    if search.run.work <= work:
        search.tell_apart()
    return search.text(search.values)


class _Search:
    def __init__(self, text: str, work: int, row: int) -> None:
        self._source, self._work = text.encode(), work
        self._knobs = sorted(_knobs(text), key=lambda knob: knob.start)
        self.values = {knob: knob.value for knob in self._knobs}
        self.run = measure(text)
        self._row = min(row, _row_of(self.run))
        self._tried: dict[str, Run | None] = {}

    def text(self, values: dict[_Knob, int]) -> str:
        source = self._source
        for knob in reversed(self._knobs):
            if values[knob] != knob.value:
                source = source[: knob.start] + str(values[knob]).encode() + source[knob.end :]
        return source.decode()

    def lower_to(self, cap: int) -> None:
        """All at once if that works and is not too much; else those that are equal, and then each alone."""
        changes = {knob: _halved(value, cap) for knob, value in self.values.items() if value > cap}
        if not changes or self.run.work <= self._work or self._try(changes, floor=self._work / 3):
            return
        ordered = sorted(changes, key=lambda knob: (-self.values[knob], -knob.value))
        groups = [list(group) for _, group in groupby(ordered, key=lambda knob: knob.value)]
        for group in [*groups, *([knob] for knob in ordered)]:
            if self.run.work > self._work and all(self.values[knob] > cap for knob in group):
                self._try({knob: changes[knob] for knob in group})

    def lower_small_ones(self, least: int) -> None:
        """Batches and numbers of layers, but not the sizes of filters."""
        for knob, value in sorted(self.values.items(), key=lambda item: -item[0].value):
            if self.run.work > self._work and least < value <= 2 * _CAPS[-1]:
                for lower in dict.fromkeys((least, max(least, value // 2))):
                    run = self._measured(self.values | {knob: lower})
                    matters = run and (run.inputs != self.run.inputs or run.operations < self.run.operations)
                    if matters and self._try({knob: lower}, gain=0.8, may_be_trivial=least == 1):
                        break

    def tell_apart(self) -> None:
        """Sizes that have become equal would hide a kernel that takes one for the other."""
        for original in sorted({knob.value for knob in self._knobs}):
            group = [knob for knob in self._knobs if knob.value == original != self.values[knob]]
            others = {value for knob, value in self.values.items() if knob not in group}
            if group and (value := self.values[group[0]]) in others and value >= _CAPS[-1]:
                for other in (value * 3 // 4, value * 5 // 4, value * 3 // 2):
                    if other not in others and self._try(dict.fromkeys(group, other), gain=1.6):
                        break

    def _try(self, changes: dict[_Knob, int], gain: float = 1, floor: float = 0, may_be_trivial: bool = False) -> bool:
        run = self._measured(self.values | changes)
        if run is None or not floor <= run.work <= self.run.work * gain or _row_of(run) < self._row:
            return False
        if run.trivial - self.run.trivial and math.isfinite(self.run.work) and not may_be_trivial:
            return False
        self.values, self.run = self.values | changes, run
        return True

    def _measured(self, values: dict[_Knob, int]) -> Run | None:
        if (text := self.text(values)) not in self._tried:
            try:
                self._tried[text] = measure(text)
            except Exception:
                self._tried[text] = None
        return self._tried[text]


def _halved(value: int, cap: int) -> int:
    """Halving keeps what divided it, and an odd size stays odd."""
    while value > cap:
        value = value // 2 | value % 2
    return value


def _row_of(run: Run) -> int:
    return run.inputs[0][-1] if run.inputs and run.inputs[0] else 1


def _knobs(text: str) -> Iterator[_Knob]:
    """Integer constants in the assignments at the top of the file, and in the functions that make inputs."""
    starts = [0]
    for line in text.encode().splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    pending: list[ast.AST] = [
        each
        for each in ast.parse(text).body
        if isinstance(each, ast.Assign | ast.AnnAssign)
        or getattr(each, "name", "") in ("get_inputs", "get_init_inputs")
    ]
    while pending:
        node = pending.pop()
        if (value := _integer(node)) is None:
            pending += ast.iter_child_nodes(node)
        elif value > 1:
            yield _Knob(
                starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset, value
            )


def _integer(node: ast.AST) -> int | None:
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if isinstance(node, ast.UnaryOp) and _integer(node.operand) is not None:
        return 0
    if isinstance(node, ast.BinOp) and None not in (left := _integer(node.left), right := _integer(node.right)):
        return {ast.Mult: int.__mul__, ast.Add: int.__add__, ast.Pow: pow}.get(type(node.op), lambda *_: None)(
            left, right
        )
    return None


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default:
            return 0
        if self.run is None:  # initialising weights that do not exist
            return args[0] if func._opname.endswith("_") else func(*args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        if not func.is_view and (made := tensors_in(result)):
            self._count(func._opname, made[0], terms(func, args, result))
        return result

    def _count(self, name: str, made: torch.Tensor, folded: int) -> None:
        is_product = name == "convolution" or name.endswith(("mm", "mv"))
        self.run.work += made.numel() * (_ELEMENT + folded * is_product) + _OPERATION
        self.run.operations += 1
        self.run.largest_bytes = max(self.run.largest_bytes, made.nbytes)
        self.run.trivial.add((name, made.shape.count(1) if made.numel() or "empty" in name else -1))
        if "norm" in name and folded < 8:
            self.run.trivial.add((name, -folded))
        if self.run.operations > _MOST_OPERATIONS:
            raise _TooLongError


def measure(text: str) -> Run:
    names: dict[str, Any] = {"__name__": "shrunk"}
    with torch.no_grad(), torch.device("meta"), _Counting() as counting:
        exec(compile(text, "shrunk", "exec"), names)
        model, inputs = names["Model"](*names.get("get_init_inputs", list)()), names["get_inputs"]()
        held = [*tensors_in(inputs), *model.parameters(), *model.buffers()]
        run = counting.run = Run(_ELEMENT * sum(each.numel() for each in held))
        run.inputs = [tuple(each.shape) for each in tensors_in(inputs)]
        run.input_bytes = sum(each.nbytes for each in tensors_in(inputs))
        run.weight_bytes = sum(each.nbytes for each in held) - run.input_bytes
        try:
            model(*inputs)
        except _TooLongError:
            run.work = math.inf
    return run
