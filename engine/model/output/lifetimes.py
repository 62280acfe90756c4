"""What each step reads and writes, and which storages can take turns in one buffer."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from modelblaster.engine.model.output.c_program_stages import Stage
from modelblaster.engine.model.program import Call, Launch, Program, Storage

Line: TypeAlias = Launch | Call | Stage


def reads_of(line: Line, program: Program) -> tuple[str, ...]:
    if isinstance(line, Call):
        return tuple(program.views[each].storage for each in line.node.operands)
    return line.takes if isinstance(line, Stage) else line.reads


def writes_of(line: Line) -> tuple[str, ...]:
    if isinstance(line, Call):
        return tuple(filter(None, line.node.results))
    return line.gives if isinstance(line, Stage) else line.writes


def bytes_of(storage: Storage) -> int:
    bits = re.search(r"\d+", storage.dtype)
    return storage.size * (max(int(bits[0]) // 8, 1) if bits else 1)


def last_uses(lines: Sequence[Line], program: Program, kept: Iterable[str]) -> dict[str, int]:
    """Those that are `kept` are in use until after the last line."""
    found = {name: at for at, line in enumerate(lines) for name in (*reads_of(line, program), *writes_of(line))}
    return found | dict.fromkeys(kept, len(lines))


def assign_slots(
    lines: Sequence[Line], program: Program, kept: Iterable[str], fresh: Collection[str]
) -> tuple[dict[str, int], list[int]]:
    """The slot of each storage that kernels write, but for the `fresh` ones, and the bytes of each slot."""
    last = last_uses(lines, program, kept)
    slots: dict[str, int] = {}
    sizes: list[int] = []
    busy_until: list[int] = []
    for at, line in enumerate(lines):
        for name in line.writes if isinstance(line, Launch) else ():
            if name in slots or name in fresh or not (size := bytes_of(program.storages[name])):
                continue
            free = [slot for slot, end in enumerate(busy_until) if end < at]
            if not free:
                free.append(len(sizes))
                sizes.append(0)
                busy_until.append(0)
            # The tightest that is large enough, or else the one that has to grow least.
            slot = slots[name] = min((sizes[each] < size, abs(sizes[each] - size), each) for each in free)[2]
            sizes[slot], busy_until[slot] = max(sizes[slot], size), last[name]
    return slots, sizes
