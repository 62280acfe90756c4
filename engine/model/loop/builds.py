"""From a plan to the text of every kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.model.changes.change import Plan, node_of
from modelblaster.engine.model.graph import Node
from modelblaster.engine.model.loop.results import Version
from modelblaster.engine.model.program import Call, Kernel, Launch, Program, Step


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

    def nodes(self, step: Step) -> tuple[Node, ...]:
        return (node_of(step, self.plan.graph),) if isinstance(step, Call) else step.nodes

    @cached_property
    def first_steps(self) -> dict[str, Step]:
        """Of each node. A later one may add the bias to a product that the first has done."""
        return {node.name: step for step in reversed(self.program.steps) for node in self.nodes(step)}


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
