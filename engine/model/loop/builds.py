"""From a plan to the text of every kernel."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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


class Entrant(NamedTuple):
    kernel: str
    version: Version


@dataclass(frozen=True)
class Build:
    lowered: Lowered
    versions: Mapping[str, Version]  # by kernel
    rivals: tuple[Entrant, ...] = ()  # only to be profiled: each also runs, just before the kernel's own version

    def __hash__(self) -> int:
        return hash((self.lowered, frozenset(self.versions.items()), self.rivals))

    def files(self) -> dict[str, Entrant]:
        own = {name: Entrant(name, version) for name, version in self.versions.items()}
        return own | {f"{each.kernel}_rival{at}": each for at, each in enumerate(self.rivals)}

    def lineup(self) -> Iterator[tuple[Step, str]]:
        """Each step that is run, with its file. The own version also goes ahead of rivals, to warm the caches."""
        files, seen = self.files(), set()
        for step in self.lowered.program.steps:
            if isinstance(step, Launch) and (step.kernel, step.sizes) not in seen:
                seen.add((step.kernel, step.sizes))
                alike = [name for name, each in files.items() if each.kernel == step.kernel]
                yield from ((step, name) for name in alike if len(alike) > 1)
            yield step, step.kernel if isinstance(step, Launch) else ""

    @property
    def program(self) -> Program:
        kernels = {
            name: Kernel(name, re.sub(rf"\b{kernel}(?=(_fast|Fast)?\b)", name, version.text))
            for name, (kernel, version) in self.files().items()
        }
        steps = (replace(step, kernel=name) if isinstance(step, Launch) else step for step, name in self.lineup())
        return replace(self.lowered.program, kernels=kernels, steps=tuple(steps))

    def with_versions(self, versions: Mapping[str, Version]) -> "Build":
        return replace(self, versions={**self.versions, **versions})
