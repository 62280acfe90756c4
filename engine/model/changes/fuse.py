"""Fusion saves a trip through memory, and a launch, for each tensor that is no longer stored."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site
from modelblaster.engine.model.program import Launch, Program


class Fuse(Change):
    name = "fuse"
    summary = "elementwise chains, epilogues and norms share kernels"
    is_opening = True

    def sites(self, context: Context) -> Sequence[Site]:
        return [] if context.plan.strategy.fuse else [WHOLE]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return context.plan.with_strategy(fuse=True)

    def shows_in(self, before: Program, after: Program) -> bool:
        return _parts(before) != _parts(after)


def _parts(program: Program) -> set[tuple[str, ...]]:
    launches = (step for step in (*program.setup, *program.steps) if isinstance(step, Launch))
    return {tuple(node.name for node in each.nodes) for each in launches if each.nodes}


CHANGE = Fuse()
