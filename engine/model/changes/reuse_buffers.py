"""Tensors whose lives do not overlap share memory, which is then allocated once and likelier to be in a cache."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site

SHARE = 0.05  # of the time, as a guess: no profile of steps shows it


class ReuseBuffers(Change):
    name = "reuse-buffers"
    summary = "intermediate tensors share memory"
    is_opening = True

    def sites(self, context: Context) -> Sequence[Site]:
        return [] if context.plan.reuse_buffers else [WHOLE]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return replace(context.plan, reuse_buffers=True)

    def saving(self, context: Context) -> float:
        return 0.0 if context.device.estimated or len(context.seconds) < 2 else SHARE * sum(context.seconds)


CHANGE = ReuseBuffers()
