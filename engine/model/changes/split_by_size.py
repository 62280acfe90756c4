"""Layers share a kernel, but on a GPU a schedule for rows of 12,544 idles on rows of 49. Each gets a copy to tune."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site
from modelblaster.engine.model.program import Kernel, Launch, Program
from modelblaster.engine.model.workloads import with_workload
from modelblaster.targets.device import DeviceKind

_SPREAD = 3  # launches share a copy if their innermost sizes are within this factor
_AMPLE = 8192  # and if both are at least this


class SplitBySize(Change):
    name = "split-by-size"
    summary = "layers of very different sizes have kernels of their own"
    is_opening = True

    def sites(self, context: Context) -> Sequence[Site]:
        return [WHOLE] if context.device.kind is DeviceKind.GPU and not context.plan.split_by_size else []

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return replace(context.plan, split_by_size=True)


def split(program: Program) -> Program:
    kernels, moved = dict(program.kernels), {}
    for kernel in program.kernels.values():
        launches = [each for each in program.steps if isinstance(each, Launch) and each.kernel == kernel.name]
        groups = _alike([each for each in launches if each.sizes])
        for group in groups if len(groups) > 1 else ():
            name = fresh_name(f"{kernel.name}_{_innermost(group[0])}", set(kernels))
            heaviest = max(group, key=lambda each: math.prod(size for _, size in each.sizes))
            text = re.sub(rf"\b{kernel.name}(?=\s*\()", name, kernel.text, count=1)
            kernels[name] = Kernel(name, with_workload(text, dict(heaviest.sizes)))
            moved |= {id(each): replace(each, kernel=name) for each in group}
    steps = tuple(moved.get(id(step), step) for step in program.steps)
    used = {each.kernel for each in (*program.setup, *steps) if isinstance(each, Launch)}
    return replace(program, kernels={name: each for name, each in kernels.items() if name in used}, steps=steps)


def _alike(launches: Sequence[Launch]) -> list[list[Launch]]:
    groups: list[list[Launch]] = []
    for launch in sorted(launches, key=_innermost, reverse=True):
        if groups and _SPREAD * _innermost(launch) >= min(_innermost(groups[-1][0]), _SPREAD * _AMPLE):
            groups[-1].append(launch)
        else:
            groups.append([launch])
    return groups


def _innermost(launch: Launch) -> int:
    return launch.sizes[-1][1]


CHANGE = SplitBySize()
