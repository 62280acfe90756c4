"""A build's steps, as the report lists them."""

from collections.abc import Iterable, Mapping

from modelblaster.engine.model.graph import Graph, Node
from modelblaster.engine.model.loop.builds import Build
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.results import Partition
from modelblaster.engine.model.output.folder import kernel_file
from modelblaster.engine.model.program import Call, Implementation, Step


def partitions(build: Build, kernels: Kernels, broken: Mapping[str, str]) -> tuple[Partition, ...]:
    program, profile = build.lowered.program, kernels.profile(build)

    def partition(step: Step, seconds: float, *, is_setup: bool) -> Partition:
        ops, modules = _named(nodes := build.lowered.nodes(step))
        share = seconds / sum(profile) if seconds else None
        if isinstance(step, Call):
            kind = Implementation.FALLBACK if nodes[0].name in broken else step.implementation
            reason = broken.get(nodes[0].name, step.reason)
            return Partition(ops, kind, modules, seconds=seconds or None, share=share, reason=reason, is_setup=is_setup)
        slot = kernels.slot(build.lowered, step.kernel)
        version = slot.latest(build.versions[step.kernel])
        return Partition(
            ops or ("copy",),
            Implementation.GENERATED,
            modules,
            step.kernel,
            kernel_file(step.kernel, program.language),
            seconds or None,
            share,
            version.tuning,
            tuple(technique for technique, _ in version.steps),
            slot.had_episode,
            slot.reason,
            is_setup,
        )

    setup = [partition(step, 0.0, is_setup=True) for step in program.setup]
    return (*setup, *(partition(*pair, is_setup=False) for pair in zip(program.steps, profile, strict=True)))


def left_to_pytorch(graph: Graph | None, implementation: Implementation, reason: str) -> tuple[Partition, ...]:
    """Of the original itself, an operation each."""
    groups: dict[str, list[Node]] = {}
    for node in graph.nodes if graph else ():
        groups.setdefault(node.group or node.name, []).append(node)
    named = [_named(nodes) for nodes in groups.values()] if graph else [(("forward",), ())]
    return tuple(Partition(ops, implementation, modules, reason=reason) for ops, modules in named)


def _named(nodes: Iterable[Node]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The operations as the user wrote them, and the modules that they are in."""
    written = {node.group or node.name: node for node in nodes}.values()
    return tuple(node.origin or node.kind for node in written), tuple(
        dict.fromkeys(n.module for n in written if n.module)
    )
