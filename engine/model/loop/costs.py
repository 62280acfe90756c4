"""What a step must cost on a device, and what experience of other kernels says that it will. Both are estimates."""

import math
from collections.abc import Iterable

from modelblaster.engine.model.graph import Graph, Node
from modelblaster.engine.model.loop.builds import Lowered
from modelblaster.engine.model.program import Call, Step
from modelblaster.kb.outcome import Scope
from modelblaster.kb.recall import Precedent, shared_depth
from modelblaster.targets.device import Device, DeviceKind, Roofline

USUAL_SHARE = 0.6  # of the nearer limit, which PyTorch's kernels reach, and ours where there is no experience
CACHE_GAIN = 3.0  # in bandwidth, for data that stays in the last cache
_LEAST_STEP = {DeviceKind.CPU: 25e-6, DeviceKind.GPU: 3e-6}  # seconds that a profile shows for an empty kernel
_VIEWS = frozenset({"view", "permute", "expand", "squeeze", "unsqueeze", "slice", "select", "clone", "alias"})
_FAR = 1.5  # the logarithm of a ratio of intensities that makes two kernels unlike
_BYTES = {"float64": 8, "int64": 8, "float16": 2, "bfloat16": 2, "int16": 2, "bool": 1, "uint8": 1, "int8": 1}


class Costs:
    def __init__(self, device: Device, limits: Roofline, scope: Scope, precedents: Iterable[Precedent] = ()) -> None:
        self.device, self.limits = device, limits
        self._overhead = max(limits.launch_seconds, 0.0 if device.estimated else _LEAST_STEP[device.kind])
        near = (past for past in precedents if shared_depth(past.scope, scope) and past.metrics.get("intensity"))
        self._reached = [
            (math.log(past.metrics["intensity"]), share, shared_depth(past.scope, scope))
            for past in near
            if past.metrics["intensity"] > 0 and (share := _share_reached(past)) > 0
        ]

    def floor(self, step: Step, lowered: Lowered) -> float:
        """The seconds that the device's limits allow."""
        return self._overhead + max(self._needs(step, lowered))

    def expected(self, step: Step, lowered: Lowered) -> float:
        """Once it is tuned, if it comes as near the limits as the winners of like episodes have."""
        memory, arithmetic = self._needs(step, lowered)
        share = USUAL_SHARE if isinstance(step, Call) or not memory else self._share(arithmetic / memory)
        return self._overhead + max(memory, arithmetic) / share

    def _needs(self, step: Step, lowered: Lowered) -> tuple[float, float]:
        moved = bytes_of(step, lowered)
        bandwidth = self.limits.bandwidth * (CACHE_GAIN if moved < self.device.cache / 2 else 1)
        return moved / bandwidth, operations_of(step, lowered) / self.limits.flops

    def _share(self, intensity: float) -> float:
        here = math.log(max(intensity, 1e-3))
        weighed = [(share, depth * math.exp(-(((there - here) / _FAR) ** 2))) for there, share, depth in self._reached]
        weighed.append((USUAL_SHARE, 1.0))
        return sum(share * weight for share, weight in weighed) / sum(weight for _, weight in weighed)


def _share_reached(past: Precedent) -> float:
    share = max(past.metrics.get("bandwidth_share", 0.0), past.metrics.get("flops_share", 0.0))
    return min(share * past.speedups.get(past.winner, 1.0), 1.0)


def bytes_of(step: Step, lowered: Lowered) -> int:
    nodes = [node for node in lowered.nodes(step) if node.kind != "cat" or isinstance(step, Call)]
    names = [name for node in nodes if _is_first(step, node, lowered) for name in node.operands]
    names += (name for node in nodes for name in node.results if name)
    tensors = [lowered.plan.graph.tensors[name] for name in names]
    if isinstance(step, Call):
        return sum(each.size * _BYTES.get(each.dtype, 4) for each in tensors)
    # A launch may take only a part of a storage.
    most = max(math.prod(max(size, 1) for _, size in step.sizes), *(each.size for each in tensors), 1)
    storages = (lowered.program.storages[name] for name in dict.fromkeys((*step.reads, *step.writes)))
    return sum(min(each.size, most) * _BYTES.get(each.dtype, 4) for each in storages)


def operations_of(step: Step, lowered: Lowered) -> int:
    own = (node for node in lowered.nodes(step) if _is_first(step, node, lowered))
    return sum(_operations(node, lowered.plan.graph) for node in own)


def _is_first(step: Step, node: Node, lowered: Lowered) -> bool:
    return lowered.first_steps.get(node.name, step) is step


def _operations(node: Node, graph: Graph) -> int:
    result, operands = graph.tensors[node.name], [graph.tensors[name] for name in node.operands]
    if node.kind == "convolution":
        points = operands[0] if node.args.get("transposed") else result
        return 2 * points.size * math.prod(operands[1].shape[1:])
    if node.kind in ("mm", "bmm", "addmm", "baddbmm"):
        return 2 * result.size * operands[-2].shape[-1]
    return 0 if node.kind in _VIEWS else max(each.size for each in (result, *operands))
