"""How much work a guessed workload may be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.expressions import Call
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find
from modelblaster.engine.workload.reach import Reach
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language


class Budget(NamedTuple):
    elements: int  # in all buffers
    steps: int  # of the innermost loop
    depth: int  # those of one thread
    leeway: float = 4  # how many times all that a host's own sizes may take
    widest: float = math.inf  # a struct of more bytes than this counts as several elements


# Guessed sizes grow until they reach one of these: past the caches, yet quick enough to time many times.
_BUDGETS = {
    DeviceKind.CPU: Budget(2**23 + 2**21, 2**27, 2**27),
    DeviceKind.GPU: Budget(2**27 + 2**25, 2**34, 2**20, leeway=1.5),
}
_EMULATED = Budget(3 * 2**12, 2**18, 2**18, widest=8)  # every instruction is traced and replayed
_COSTLY = frozenset({"pow", "exp", "log", "sin", "cos", "tan", "tanh", "erf", "sqrt"})
_WAIT = 16  # how many plain steps of a GPU's thread one slow step counts as


def iteration_cost(kernel: Kernel) -> int:
    """Roughly, in multiply-adds. A transcendental function is many."""
    return min(1 + 3 * sum(call.op in _COSTLY for call in find(kernel.body, Call)), 8)


def budget_for(unit: Unit, kernel: Kernel, kind: DeviceKind, reaches: Sequence[Reach]) -> Budget:
    if unit.language is Language.RVV:
        return _EMULATED
    budget = _BUDGETS[kind]
    waits = kind is DeviceKind.GPU and (_updates_memory(reaches) or _calls_a_loop(unit, kernel))
    return budget._replace(steps=budget.steps // iteration_cost(kernel), depth=budget.depth // (_WAIT if waits else 1))


def _updates_memory(reaches: Sequence[Reach]) -> bool:
    """In a loop, so that each step of a thread waits for the one before to reach memory."""
    looped = [each.access for each in reaches if each.access.loops and each.access.buffer.type.space is Space.GLOBAL]
    return any(each.changes and each.use is not Use.ATOMIC for each in looped)


def _calls_a_loop(unit: Unit, kernel: Kernel) -> bool:
    """From a loop of its own. A helper's steps are not counted unless they reach a buffer."""
    helpers = unit.followed
    called = {call.name for loop in find(kernel.body, For) for call in find(loop.body, Call) if call.pure}
    return any(True for name in called & helpers.keys() for _ in find(helpers[name].body, For))
