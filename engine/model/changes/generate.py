"""A generated kernel can take its neighbours in, which often beats cuDNN where channels are few or not mixed."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import Change, Context, Plan, Site
from modelblaster.engine.model.lowering.lower import library_nodes


class Generate(Change):
    name = "generate"
    summary = "a generated kernel takes the place of a library call"

    def sites(self, context: Context) -> Sequence[Site]:
        heavy = library_nodes(context.plan.graph) if context.has_library else ()
        names = (node.name for node in context.left_to_library())
        return [Site(name, frozenset({name})) for name in names if name in heavy]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        names, strategy = {site.name for site in sites}, context.plan.strategy
        return context.plan.with_strategy(
            library=strategy.library - names, channels_last=strategy.channels_last - names
        )


CHANGE = Generate()
