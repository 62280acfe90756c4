"""Fusion can cost more than it saves: a loop may compute its operand many times, or no longer fit a schedule."""

from collections.abc import Sequence

from modelblaster.engine.model.changes.change import Change, Context, Plan, Site
from modelblaster.engine.model.graph import Node
from modelblaster.engine.model.program import Launch


class Unfuse(Change):
    name = "unfuse"
    summary = "a tensor goes through memory, and its kernel becomes two"

    def sites(self, context: Context) -> Sequence[Site]:
        graph, library, sites = context.plan.graph, context.plan.strategy.library, {}
        for step in (each for each in context.program.steps if isinstance(each, Launch)):
            for node in step.nodes:
                users = [each for each in graph.users[node.name] if each in step.nodes]
                if users and node.name not in (*context.program.storages, *context.plan.strategy.stored):
                    is_seam = any(_rereads(each) for each in (node, *users) if each.name not in library)
                    is_seam |= node.name not in library and any("_norm" in each.origin for each in users)
                    sites[node.name] = Site(node.name, frozenset(each.name for each in step.nodes), is_seam)
        return list(sites.values()) if context.plan.strategy.fuse else []

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return context.plan.with_strategy(stored=context.plan.strategy.stored.union(site.name for site in sites))


def _rereads(node: Node) -> bool:
    """Whether it reads each element of an operand several times."""
    return node.kind in ("convolution", "mm", "bmm", "addmm", "baddbmm") or "pool" in node.kind


CHANGE = Unfuse()
