"""What a change to a model is given, and what it gives back. None is trusted: the loop checks and times each."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from modelblaster.engine.model.graph import Graph, Node
from modelblaster.engine.model.lowering.lower import library_nodes
from modelblaster.engine.model.program import Call, Implementation, Program, Step, Strategy
from modelblaster.engine.precision import Precision
from modelblaster.targets.device import Device


@dataclass(frozen=True)
class Plan:
    """All that decides what a model's folder holds, but for the schedules of its kernels."""

    graph: Graph
    strategy: Strategy = field(default_factory=Strategy)
    reuse_buffers: bool = False
    cuda_graph: bool = False
    autotune: bool = False

    def with_strategy(self, **choices: bool | frozenset[str]) -> "Plan":
        return replace(self, strategy=replace(self.strategy, **choices))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Site:
    """A place where a change applies. Any subset of a change's sites can be applied together."""

    name: str  # the same in every plan that has it, such as a node's name
    nodes: frozenset[str] = frozenset()  # those that it replaces or affects. With none, it is the whole model
    is_likely: bool = True  # else it is tried only if a language model asks for it


WHOLE = Site("model")


@dataclass(frozen=True)
class Context:
    plan: Plan
    program: Program  # the plan, lowered
    device: Device
    precision: Precision = Precision.STRICT
    has_library: bool = False  # whether PyTorch's own operations run on the device
    seconds: Sequence[float] = ()  # of each of the program's steps, once they are timed
    wall: float = 0.0  # of a whole call, if it is known

    def timed(self) -> Iterator[tuple[Step, float]]:
        return zip(self.program.steps, self.seconds, strict=False)

    def left_to_library(self) -> list[Node]:
        """Those that are left to PyTorch by choice, and run on every call."""
        calls = (step for step in self.program.steps if isinstance(step, Call))
        return [node_of(each, self.plan.graph) for each in calls if each.implementation is Implementation.LIBRARY]


def node_of(call: Call, graph: Graph) -> Node:
    """The graph's own. A call may take copies of its operands, and one that leaves out a bias gives NAME_sum."""
    return graph.makers.get(call.node.name) or graph.makers[call.node.name.rpartition("_sum")[0]]


class Change(ABC):
    name: str  # its file's name, with hyphens
    version: int = 1  # raise it when the change behaves differently: what is known of the last one then lapses
    summary: str  # for the user: what it does, in a phrase
    is_collapse: bool = False  # it removes work by algebra, so its gain says nothing of kernels
    is_opening: bool = False  # it so nearly always pays that the search starts with it
    assumptions: tuple[str, ...] = ()

    @abstractmethod
    def sites(self, context: Context) -> Sequence[Site]:
        """Empty where it does not apply, and where it has been applied."""

    @abstractmethod
    def apply(self, context: Context, sites: Sequence[Site]) -> Plan: ...

    def opens(self, context: Context) -> bool:
        """`context` has the first program, and no times."""
        return self.is_opening

    def shows_in(self, before: Program, after: Program) -> bool:
        """Whether it made a difference, given the programs before and after all of the opening."""
        return len(after.steps) > 1

    def saving(self, context: Context) -> float | None:
        """The seconds that it should save. None leaves that to a forecast of the steps that it changes."""
        return None


class GraphChange(Change):
    """A rewrite of the graph alone. A result that keeps its meaning should keep its name."""

    @abstractmethod
    def find(self, graph: Graph) -> Sequence[Site]: ...

    @abstractmethod
    def rewrite(self, graph: Graph, sites: Sequence[Site]) -> Graph: ...

    def sites(self, context: Context) -> Sequence[Site]:
        return self.find(context.plan.graph)

    def apply(self, context: Context, sites: Sequence[Site]) -> Plan:
        old, strategy = context.plan.graph, context.plan.strategy
        graph = self.rewrite(old, sites)
        library = {
            node.name for node in graph.nodes if node.name in strategy.library and _is_as_in(old, graph, node.name)
        }
        if context.has_library:
            library |= set(library_nodes(graph)) - (set(library_nodes(old)) - strategy.library)
        convolutions = {name for name in library if graph.makers[name].kind == "convolution"}
        return replace(context.plan, graph=graph).with_strategy(
            library=frozenset(library),
            channels_last=frozenset(convolutions if strategy.channels_last else ()),
            stored=strategy.stored.intersection(graph.makers),
        )


def _is_as_in(old: Graph, new: Graph, name: str) -> bool:
    return old.makers[name].op == new.makers[name].op
