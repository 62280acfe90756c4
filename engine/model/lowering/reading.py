"""Goes through a graph's nodes, making each a formula or a call of PyTorch."""

from dataclasses import replace
from typing import Any

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.model.graph import Argument, Graph, Node, Ref, Role
from modelblaster.engine.model.lowering.memory import Memory
from modelblaster.engine.model.lowering.ops import (
    gathers,
    norms,
    pointwise,
    pooling,
    products,
    reductions,
    resampling,
    shapes,
)
from modelblaster.engine.model.lowering.ops.table import LOWERINGS, Site
from modelblaster.engine.model.lowering.spelling import has_type
from modelblaster.engine.model.lowering.terms import Kind, Load, is_float, walk
from modelblaster.engine.model.lowering.values import UnsupportedError, Value, working_type
from modelblaster.engine.model.program import Call, Implementation, Strategy, View, dense_strides
from modelblaster.targets.language import Language

_REGISTERED = gathers, norms, pointwise, pooling, products, reductions, resampling, shapes
_WEIGHTS = ("weight", "bias", "running_mean", "running_var")


class Reading:
    def __init__(self, graph: Graph, language: Language, strategy: Strategy) -> None:
        self.graph, self.language, self.strategy = graph, language, strategy
        self.memory = Memory(is_gpu=language is Language.CUDA)
        self.memory.taken.update(graph.tensors)
        self.values: dict[str, Value] = {}
        self.nodes: dict[Value, Node | None] = {}  # that each tensor is a result or a part of
        self.constants: set[Value] = set()
        self.calls: dict[Value, Call] = {}  # by first result
        self.views: dict[str, View] = {}
        self._given: set[str] = set()  # the storages that outputs are in
        for source in graph.sources:
            stem = source.path.rpartition(".")[2]
            hint = stem if stem in _WEIGHTS else "" if source.role is Role.INPUT else "weights"
            self._in_memory(source.name, hint)
        for node in graph.nodes:
            self._read(node)
        self.outputs = tuple(self._output(each) for each in graph.outputs)
        self.updates = tuple((source, self._output(Ref(value)).name) for source, value in graph.updates)

    def _in_memory(self, name: str, hint: str = "", order: tuple[int, ...] | None = None, like: str = "") -> Value:
        tensor = self.graph.tensors[like or name]
        value = self.values[name] = Value(tensor.shape, tensor.dtype, hint=hint)
        self.memory.place(value, name, order)
        self.nodes[value] = None
        if (like or name) in self.graph.constants:
            self.constants.add(value)
        return value

    def _read(self, node: Node) -> None:
        if node.name in self.strategy.library:
            results = self._library(node)
        else:
            try:
                results = self._lowered(node)
            except UnsupportedError as error:
                results = self._call(Call(node, Implementation.FALLBACK, str(error)))
        for name, value in zip(node.results, results, strict=False):
            if name and value:
                self.values[name] = value
                self.memory.names.setdefault(value, name)
                self._adopt(value, node)
        for name in filter(None, node.results):
            self._settle(name, node)

    def _lowered(self, node: Node) -> list[Value | None]:
        lowering = LOWERINGS.get(node.op.removeprefix("aten.")) or LOWERINGS.get(node.kind)
        if lowering is None:
            raise UnsupportedError("it draws from PyTorch's random numbers" if node.is_random else "it has no lowering")
        made = [self.graph.tensors[name] for name in node.results if name]
        for tensor in (*made, *(self.graph.tensors[name] for name in node.operands if node.kind != "cat")):
            if not has_type(self.language, tensor.dtype) or not tensor.size:
                raise UnsupportedError(f"{tensor.dtype} is not generated here" if tensor.size else "a tensor is empty")
        site = Site(self.memory, made[0], tuple(map(bool, node.results)), node.name in self.graph.kept)
        found = lowering(site, *map(self._argument, node.args.values()))
        return [found] if isinstance(found, Value) else list(found)

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(self._argument, argument))
        return self.values[argument.name] if isinstance(argument, Ref) else argument

    def _adopt(self, value: Value, node: Node | None) -> None:
        if value not in self.nodes:
            for operand in value.operands:
                self._adopt(operand, node)
            self.nodes[value] = node
            if self.constants.issuperset(value.operands):
                self.constants.add(value)

    def _settle(self, name: str, node: Node) -> None:
        memory, value, users = self.memory, self.values[name], self.graph.users[name]
        is_whole = not self.strategy.fuse and any(each.group != node.group or not node.group for each in users)
        is_folded = self.strategy.fold and value in self.constants and self._leaves_constants(users, value)
        wraps = not is_float(value.dtype) and working_type(value.dtype) != value.dtype  # but only as it is stored
        if is_whole or is_folded or wraps or name in self.strategy.stored:
            memory.hold(value)
        elif not value.is_view:
            memory.settle(value)
        if is_folded and self.language is Language.RVV and any(each.args.get("mat2") == Ref(name) for each in users):
            self.values[name] = self._dense(value, tuple(range(value.rank)))  # so that a product's loads are in a row

    def _leaves_constants(self, users: list[Node], value: Value) -> bool:
        is_used = any(each.name not in self.graph.constants for each in users)
        return is_used and any(isinstance(term, Load) for term in walk([self.memory.term(value)]))

    def _library(self, node: Node) -> list[Value | None]:
        if node.kind != "convolution":
            return self._call(Call(node, Implementation.LIBRARY))
        rank = len(self.graph.tensors[node.name].shape)
        order = (0, *range(2, rank), 1) if node.name in self.strategy.channels_last else tuple(range(rank))
        if not (self.strategy.fuse and (bias := node.args["bias"])):
            return self._call(Call(node, Implementation.LIBRARY), order)
        # PyTorch would add the bias in a kernel of its own.
        bare = replace(
            node, args={**node.args, "bias": None}, results=(fresh_name(f"{node.name}_sum", self.memory.taken),)
        )
        (result,) = self._call(Call(bare, Implementation.LIBRARY), order, like=node.name)
        assert result
        return [products.with_bias(result, self.values[bias.name])]

    def _call(self, call: Call, order: tuple[int, ...] | None = None, like: str = "") -> list[Value | None]:
        def given(argument: Argument) -> Argument:
            if not isinstance(argument, Ref):
                return tuple(map(given, argument)) if isinstance(argument, tuple) else argument
            value = self.values[argument.name]
            if order and len(order) == value.rank:
                value = self._dense(value, order)
            elif call.implementation is Implementation.FALLBACK or not self.memory.view(self.memory.hold(value)):
                value = self._dense(value, tuple(range(value.rank)))
            return self._shown(argument.name, value)

        node = replace(call.node, args={name: given(each) for name, each in call.node.args.items()})
        results = [self._in_memory(name, order=order, like=like) if name else None for name in node.results]
        self.calls[next(filter(None, results))] = replace(call, node=node)
        return results

    def _dense(self, value: Value, order: tuple[int, ...]) -> Value:
        """The tensor or a copy of it, in memory in that order."""
        if not value.size:  # only PyTorch makes such a tensor, and a kernel would write one element of it
            return value
        if self.memory.view(value) is None:
            # A window would read across memory once for each of its elements, where a transpose does so once.
            has_window = any(each.kind is Kind.WINDOW for each in self.memory.term(value).folds)
            self.memory.store(value, None if has_window else order)
        view, wanted = self.memory.view(value), dense_strides(value.shape, order)
        if view and all(a == b or n == 1 for a, b, n in zip(view.strides, wanted, value.shape, strict=True)):
            return value
        return self._copied(value, order)

    def _copied(self, value: Value, order: tuple[int, ...]) -> Value:
        self._adopt(copy := self.memory.copy(value), None)
        self.memory.store(copy, order)
        return copy

    def _shown(self, name: str, value: Value) -> Ref:
        view = self.memory.view(value)
        assert view
        if self.views.get(name, view) != view or (name != view.storage and name in self.memory.hints):
            name = view.storage if self.views.get(view.storage, view) == view else fresh_name(name, self.memory.taken)
        self.memory.taken.add(name)
        self.views[name] = view
        return Ref(name)

    def _output(self, leaf: Any) -> Any:
        """Contiguous, and in a storage that no source or other output is in."""
        if not isinstance(leaf, Ref):
            return leaf
        order = tuple(range(self.values[leaf.name].rank))
        view = self.memory.view(value := self._dense(self.values[leaf.name], order))
        assert view
        is_taken = view.storage in self._given or any(each.name == view.storage for each in self.graph.sources)
        if is_taken and value.size:
            value = self._copied(value, order)
        shown = self._shown(leaf.name, value)
        self._given.add(self.views[shown.name].storage)
        return shown
