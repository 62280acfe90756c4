"""Choices about memory that need the whole graph: what kernels would each work out again, and copies that can go."""

from collections.abc import Collection, Iterable

from modelblaster.engine.model.lowering.memory import Memory
from modelblaster.engine.model.lowering.values import Value


def store_what_is_shared(memory: Memory) -> None:
    """From the outputs back, so that the last tensor that two kernels have in common is the one that is stored."""
    kernels: dict[Value, set[Value]] = {}
    for value in sorted(_reached(memory.homes), key=lambda each: -each.serial):
        users = kernels.get(value, set())
        if value not in memory.homes and len(users) > 1 and not value.is_view and memory.is_costly(value):
            memory.store(value)
        for operand in value.operands:
            kernels.setdefault(operand, set()).update({value} if value in memory.homes else users)


def _reached(roots: Iterable[Value]) -> set[Value]:
    found, pending = set(), list(roots)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += value.operands
    return found


def concatenate_in_place(memory: Memory, pinned: Collection[str]) -> None:
    """A piece that is stored anyway is stored in its place in the whole. PyTorch sees the `pinned` storages."""
    for whole in memory.joined.values():
        for copy in whole.operands:
            home, place = memory.homes.get(copy.operands[0]), memory.homes[copy]
            is_alone = home and home.name not in pinned and home.storage.shape == copy.shape
            if home and is_alone and home.storage.order == place.storage.order:
                memory.move(home.name, place)
                del memory.homes[copy]
