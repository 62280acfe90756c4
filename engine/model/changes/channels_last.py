"""cuDNN's fastest convolutions take channels last, and otherwise transpose their input and output on every call.

It is tried for all of them at once, as a layout pays only if neighbours share it. PyTorch remembers one algorithm for
each shape and layout, whoever asked first, so autotuning can have an effect only in a layout that eager has not used.
"""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site, node_of
from modelblaster.engine.model.graph import Node
from modelblaster.engine.model.program import Call

SHARE = 0.3  # of the convolutions' time, as a guess
MOST_TUNED = 12  # shapes; cuDNN spends up to a second on each, at the first call of every process


class ChannelsLast(Change):
    name = "channels-last"
    summary = "library convolutions take and give channels last"

    def sites(self, context: Context) -> Sequence[Site]:
        return [WHOLE] if _convolutions(context) and not context.plan.strategy.channels_last else []

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        nodes = _convolutions(context)
        shapes = {tuple(context.plan.graph.tensors[each].shape for each in node.operands[:2]) for node in nodes}
        plan = replace(context.plan, autotune=len(shapes) <= MOST_TUNED)
        return plan.with_strategy(channels_last=frozenset(node.name for node in nodes))

    def saving(self, context: Context) -> float:
        nodes, graph = _convolutions(context), context.plan.graph
        return SHARE * sum(
            time for step, time in context.timed() if isinstance(step, Call) and node_of(step, graph) in nodes
        )


def _convolutions(context: Context) -> list[Node]:
    nodes = (node for node in context.left_to_library() if node.kind == "convolution" and context.has_library)
    return [node for node in nodes if len(context.plan.graph.tensors[node.name].shape) in (4, 5)]


CHANGE = ChannelsLast()
