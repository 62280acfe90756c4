"""Where our kernel stays far from the device's limits, PyTorch's own may do better."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import Change, Context, Plan, Site
from modelblaster.engine.model.program import Launch


class UseLibrary(Change):
    name = "use-library"
    summary = "PyTorch's own operations take the place of a generated kernel"

    def sites(self, context: Context) -> Sequence[Site]:
        launches = (step for step in context.program.steps if isinstance(step, Launch) and step.nodes)
        sites = {each.writes[0]: frozenset(node.name for node in each.nodes) for each in launches}
        return [Site(name, nodes) for name, nodes in sites.items() if context.has_library]

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return context.plan.with_strategy(library=context.plan.strategy.library.union(*(each.nodes for each in sites)))


CHANGE = UseLibrary()
