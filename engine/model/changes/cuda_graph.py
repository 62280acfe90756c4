"""A CUDA graph replays all the launches at once, where the host cannot issue them as fast as the GPU runs them."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.model.changes.change import WHOLE, Change, Context, Plan, Site
from modelblaster.targets.language import Language

MANY_STEPS = 30  # beside which copying the input and the output costs little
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
        return len(context.program.steps) >= MANY_STEPS

    def saving(self, context: Context) -> float:
        return max(context.wall - sum(context.seconds), 0.0) + GAP * len(context.seconds)


CHANGE = CudaGraph()
