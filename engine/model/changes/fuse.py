"""Fusion saves a trip through memory, and a launch, for each tensor that is no longer stored."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site


class Fuse(Change):
    name = "fuse"
    summary = "elementwise chains, epilogues and norms share kernels"
    is_opening = True

    def sites(self, context: Context) -> Sequence[Site]:
        return [] if context.plan.strategy.fuse else [WHOLE]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return context.plan.with_strategy(fuse=True)


CHANGE = Fuse()
