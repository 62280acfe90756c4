"""Writing nodes into a graph, and the kind of change that computes some of its tensors in another way."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from modelblaster.engine.model.changes.change import GraphChange, Site
from modelblaster.engine.model.graph import Argument, Graph, Node, Ref, Role, Shape, Source, Tensor

Operand: TypeAlias = Ref | float


class Editor:
    """New nodes for the place of `node`. Arithmetic on numbers is done at once."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node = graph, node
        self.nodes: list[Node] = []
        self.literals: list[Source] = []
        self.tensors: dict[str, Tensor] = {}
        self.replaced = {node.name}  # the nodes whose work the new ones do

    def shape(self, x: Operand) -> Shape:
        return (self.tensors.get(x.name) or self.graph.tensors[x.name]).shape if isinstance(x, Ref) else ()

    def maker(self, x: Argument) -> Node | None:
        return self.graph.makers.get(x.name) if isinstance(x, Ref) else None

    def is_constant(self, x: Argument) -> bool:
        return x.name in self.graph.constants if isinstance(x, Ref) else isinstance(x, int | float | None)

    def is_private(self) -> bool:
        """Whether the replaced nodes can go, as nothing else uses them."""
        inner = self.replaced - {self.node.name}
        users = {user.name for name in inner for user in self.graph.users[name]}
        return users <= self.replaced and inner.isdisjoint(self.graph.kept)

    def add(self, op: str, shape: Sequence[int], args: dict[str, Argument], keywords: tuple[str, ...] = ()) -> Ref:
        """`args` are all those of the schema, in order."""
        name = self._named(op.partition(".")[0], shape)
        node = replace(self.node, op=f"aten.{op}", args=args, results=(name,), group=name, keywords=keywords)
        self.nodes.append(replace(node, origin=node.kind))
        return Ref(name)

    def like(self, node: Node, shape: Sequence[int], **changed: Argument) -> Ref:
        made = self.add(node.op.removeprefix("aten."), shape, {**node.args, **changed}, node.keywords)
        self.nodes[-1] = replace(self.nodes[-1], origin=node.origin, module=node.module)
        return made

    def literal(self, rows: Sequence[Sequence[float]]) -> Ref:
        name = self._named("table", (len(rows), len(rows[0])))
        self.literals.append(Source(name, Role.LITERAL, name, tuple(each for row in rows for each in row)))
        return Ref(name)

    def _named(self, stem: str, shape: Sequence[int]) -> str:
        names = (f"{self.node.name}_{stem.strip('_')}{number or ''}" for number in count())
        name = next(each for each in names if each not in self.graph.tensors and each not in self.tensors)
        self.tensors[name] = Tensor(tuple(shape), self.graph.tensors[self.node.name].dtype)
        return name

    def _binary(self, op: str, x: Operand, y: Operand, **rest: Argument) -> Ref:
        x, y = (x, y) if isinstance(x, Ref) else (y, x)
        rank = max(len(self.shape(x)), len(self.shape(y)))
        shapes = ((1,) * (rank - len(self.shape(each))) + self.shape(each) for each in (x, y))
        return self.add(
            op, [max(each) for each in zip(*shapes, strict=True)], {"self": x, "other": y, **rest}, (*rest,)
        )

    def times(self, x: Operand, y: Operand) -> Operand:
        if not isinstance(x, Ref) and not isinstance(y, Ref):
            return x * y
        return 0 if 0 in (x, y) else y if x == 1 else x if y == 1 else self._binary("mul.Tensor", x, y)

    def plus(self, x: Operand, y: Operand) -> Operand:
        if not isinstance(x, Ref) and not isinstance(y, Ref):
            return x + y
        return y if x == 0 else x if y == 0 else self._binary("add.Tensor", x, y, alpha=1)

    def unary(self, op: str, x: Operand) -> Ref:
        return self.add(f"{op}.default", self.shape(x), {"self": x})

    def view(self, x: Operand, shape: Sequence[int]) -> Ref:
        if isinstance(x, Ref) and self.shape(x) == tuple(shape):
            return x
        return self.add("reshape.default", shape, {"self": x, "shape": tuple(shape)})

    def permute(self, x: Operand, *order: int) -> Ref:
        return self.add("permute.default", [self.shape(x)[dim] for dim in order], {"self": x, "dims": order})

    def expand(self, x: Operand, shape: Sequence[int]) -> Ref:
        return self.add("expand.default", shape, {"self": x, "size": tuple(shape), "implicit": False}, ("implicit",))

    def total(self, x: Operand, dims: Sequence[int], of: Shape = ()) -> Operand:
        """Over `dims` of a tensor of the shape `of`, which `x` is broadcast to. The dimensions stay."""
        of = of or self.shape(x)
        own = (1,) * (len(of) - len(self.shape(x))) + self.shape(x)
        if varying := tuple(dim for dim in dims if own[dim] > 1):
            shape = [1 if dim in dims else extent for dim, extent in enumerate(own)]
            args: dict[str, Argument] = {"self": self.view(x, own), "dim": varying, "keepdim": True, "dtype": None}
            x = self.add("sum.dim_IntList", shape, args, ("dtype",))
        return self.times(x, math.prod(of[dim] for dim in dims if own[dim] == 1))

    def product(self, a: Operand, b: Operand) -> Ref:
        op = "mm.default" if len(self.shape(a)) == 2 else "bmm.default"
        return self.add(op, (*self.shape(a)[:-1], self.shape(b)[-1]), {"self": a, "mat2": b})


class Substitution(GraphChange):
    """At each site, one tensor is computed in another way. It keeps its name, so sites do not disturb one another."""

    dtypes: tuple[str, ...] = ("float32", "float64")  # in narrower types, weights that are worked out lose digits

    @abstractmethod
    def substitute(self, edit: Editor, node: Node) -> Operand | None:
        """What to use for the node's result, or None if the change does not apply there."""

    def find(self, graph: Graph) -> Sequence[Site]:
        edits = (self._edit(graph, node) for node in graph.nodes if node.name not in graph.constants)
        found = [Site(edit.node.name, frozenset(edit.replaced)) for edit in edits if edit]
        inner = {name for site in found for name in site.nodes - {site.name}}
        return [site for site in found if site.name not in inner]

    def rewrite(self, graph: Graph, sites: Sequence[Site]) -> Graph:
        edits = {site.name: edit for site in sites if (edit := self._edit(graph, graph.makers[site.name]))}
        nodes = [new for node in graph.nodes for new in (edits[node.name].nodes if node.name in edits else [node])]
        needed, kept = set(graph.kept), []
        for node in reversed(nodes):
            if node.is_random or not needed.isdisjoint(node.results):
                needed.update(node.operands)
                kept.append(node)
        literals = (each for edit in edits.values() for each in edit.literals if each.name in needed)
        tensors = {name: tensor for edit in edits.values() for name, tensor in edit.tensors.items()}
        sources = (*graph.sources, *literals)
        return replace(graph, sources=sources, nodes=tuple(reversed(kept)), tensors={**graph.tensors, **tensors})

    def _edit(self, graph: Graph, node: Node) -> Editor | None:
        tensor = graph.tensors[node.name]
        if tensor.dtype not in self.dtypes or sum(map(bool, node.results)) > 1 or not node.results[0]:
            return None
        result = self.substitute(edit := Editor(graph, node), node)
        if result is None or not edit.is_private():
            return None
        edit.add("reshape.default", tensor.shape, {"self": result, "shape": tensor.shape})
        edit.nodes[-1] = replace(edit.nodes[-1], results=(node.name,), origin=node.origin)
        return edit
