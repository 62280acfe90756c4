"""From a plan to the text of every kernel."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.model.changes.change import Plan
from modelblaster.engine.model.graph import Node
from modelblaster.engine.model.loop.journal import our_fault
from modelblaster.engine.model.loop.results import Version
from modelblaster.engine.model.lowering.lower import lower
from modelblaster.engine.model.program import Call, Kernel, Launch, Program, Step
from modelblaster.targets.language import Language


class RefusedError(Exception):
    """A plan or a kernel cannot be built, fails to run, or is wrong. The message is one line."""


@dataclass(frozen=True, eq=False)
class Lowered:
    plan: Plan
    program: Program  # its kernels are drafts

    @cached_property
    def launches(self) -> dict[str, list[Launch]]:
        """Of each kernel that runs on every call."""
        found: dict[str, list[Launch]] = {}
        for step in self.program.steps:
            if isinstance(step, Launch):
                found.setdefault(step.kernel, []).append(step)
        return found


@dataclass(frozen=True)
class Build:
    lowered: Lowered
    versions: Mapping[str, Version]  # by kernel

    def __hash__(self) -> int:
        return hash((self.lowered, frozenset(self.versions.items())))

    @property
    def program(self) -> Program:
        return replace(self.lowered.program, kernels={name: Kernel(name, v.text) for name, v in self.versions.items()})

    def with_versions(self, versions: Mapping[str, Version]) -> "Build":
        return replace(self, versions={**self.versions, **versions})


async def lowered(plan: Plan, language: Language, last: Lowered | None = None) -> Lowered:
    """Raises `RefusedError`. The program of `last` serves again if it can."""
    if last and last.plan.graph is plan.graph and last.plan.strategy == plan.strategy:
        return Lowered(plan, last.program)
    try:
        return Lowered(plan, await asyncio.to_thread(lower, plan.graph, language, plan.strategy))
    except Exception as error:
        raise RefusedError(f"the lowering met {our_fault(error)}") from None


def nodes_of(step: Step) -> tuple[Node, ...]:
    return (step.node,) if isinstance(step, Call) else step.nodes
