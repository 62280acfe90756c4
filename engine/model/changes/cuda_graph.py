"""A CUDA graph replays all the launches at once, where the host cannot issue them as fast as the GPU runs them."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site
from modelblaster.engine.model.graph import RECURRENT, refs_in
from modelblaster.engine.model.program import Program
from modelblaster.targets.language import Language

MANY_STEPS = 30  # beside which copying the input and the output costs little
HOST = 3e-5  # seconds that the host may take to issue a step
COPYING = 3e-12  # seconds for an element
GAP = 1.5e-6  # seconds between two kernels of a stream, which a profile counts as theirs


class CudaGraph(Change):
    name = "cuda-graph"
    summary = "the launches are replayed as one CUDA graph"

    def sites(self, context: Context) -> Sequence[Site]:
        applies = context.device.language is Language.CUDA and context.program.steps
        return [WHOLE] if applies and not context.plan.cuda_graph else []

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        return replace(context.plan, cuda_graph=True)

    def opens(self, context: Context) -> bool:
        """A recurrent layer is one step, but launches for each of its time steps."""
        is_recurrent = any(node.kind in RECURRENT for node in context.left_to_library())
        return is_recurrent or len(context.program.steps) >= MANY_STEPS

    def shows_in(self, before: Program, after: Program) -> bool:
        return True

    def saving(self, context: Context) -> float:
        """Its outputs have to be copied, so a model of a few long steps only loses."""
        graph = context.plan.graph
        copying = sum(graph.tensors[name].size for name in refs_in(graph.outputs)) * COPYING
        return (
            min(context.wall - sum(context.seconds), HOST * (len(context.seconds) + 2))
            + GAP * len(context.seconds)
            - copying
        )


CHANGE = CudaGraph()
