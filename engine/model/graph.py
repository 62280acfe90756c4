"""An exported model as plain values: ATen operations on tensors of known shapes, none of which changes its operands."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int, ...]

RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")  # the kinds of node that are a whole recurrent layer


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str  # as torch names it: "float32", "int64", "bool"

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Ref:
    """An argument that is a tensor of the graph."""

    name: str


@dataclass(frozen=True)
class Symbol:
    """An argument such as `torch.float32`, without the prefix. "device" stands for the model's own."""

    name: str


Argument: TypeAlias = Ref | Symbol | bool | int | float | str | tuple["Argument", ...] | None


class Role(StrEnum):
    INPUT = "input"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    ATTRIBUTE = "attribute"  # a tensor that the module holds outside its state_dict
    LITERAL = "literal"  # one that `forward` writes out


@dataclass(frozen=True)
class Source:
    """A tensor that the graph is given."""

    name: str
    role: Role
    path: str  # of an input, its Python expression in `forward`: "x", "states[0]"; else "layers.0.weight"
    values: tuple[float, ...] = ()  # of a literal, flattened


@dataclass(frozen=True)
class Node:
    op: str  # under `torch.ops`: "aten.convolution.default"
    args: Mapping[str, Any]  # every `Argument` of its schema, by name and in order
    results: tuple[str | None, ...]  # None for one that nothing uses
    origin: str = ""  # the operation that the user wrote, such as "mish", of which this may be a part
    group: str = ""  # shared by the parts of one such operation
    module: str = ""  # where it was called: "layers.0"
    keywords: tuple[str, ...] = ()  # the arguments that cannot be passed by position
    is_random: bool = False

    @property
    def name(self) -> str:
        return next(filter(None, self.results))

    @property
    def kind(self) -> str:
        """Without its namespace and overload: "convolution". Other namespaces than ATen's are kept."""
        return self.op.removeprefix("aten.").rpartition(".")[0]

    @property
    def operands(self) -> list[str]:
        return list(refs_in(tuple(self.args.values())))


@dataclass(frozen=True)
class Graph:
    sources: tuple[Source, ...]
    nodes: tuple[Node, ...]  # each after those whose results it uses
    tensors: Mapping[str, Tensor]
    outputs: tuple[Argument, ...]  # the leaves of what `forward` returns
    updates: tuple[tuple[str, str], ...] = ()  # each source that the model changes, and its new value

    @cached_property
    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.results if name}

    @cached_property
    def users(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {name: [] for name in self.tensors}
        for node in self.nodes:
            for name in dict.fromkeys(node.operands):
                found[name].append(node)
        return found

    @cached_property
    def kept(self) -> tuple[str, ...]:
        """The tensors that outlive a call."""
        return tuple(dict.fromkeys([*refs_in(self.outputs), *(value for _, value in self.updates)]))

    @cached_property
    def constants(self) -> frozenset[str]:
        """The tensors that stay the same from call to call, until the weights are changed."""
        updated = {source for source, _ in self.updates}
        found = {each.name for each in self.sources if each.role is not Role.INPUT and each.name not in updated}
        for node in self.nodes:
            if not node.is_random and found.issuperset(node.operands):
                found.update(filter(None, node.results))
        return frozenset(found)


def refs_in(argument: Argument) -> Iterator[str]:
    if isinstance(argument, Ref):
        yield argument.name
    elif isinstance(argument, tuple):
        for each in argument:
            yield from refs_in(each)
