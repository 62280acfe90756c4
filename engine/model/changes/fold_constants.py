"""What depends on the weights alone is computed once, and again only when they change."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site
from modelblaster.engine.model.program import Program


class FoldConstants(Change):
    name = "fold-constants"
    summary = "what depends on weights alone is computed once"
    is_opening = True

    def sites(self, context: Context) -> Sequence[Site]:
        return [] if context.plan.strategy.fold else [WHOLE]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return context.plan.with_strategy(fold=True)

    def shows_in(self, before: Program, after: Program) -> bool:
        return bool(after.setup)


CHANGE = FoldConstants()
