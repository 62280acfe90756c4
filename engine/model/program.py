"""A way to run a graph: kernels and calls of PyTorch, in order, over blocks of memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from modelblaster.engine.model.graph import Argument, Node, Shape, Source
from modelblaster.targets.language import Language


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """`order` lists the dimensions from the slowest to the fastest: (0, 2, 3, 1) is channels-last."""
    order = range(len(shape)) if order is None else order
    return tuple(math.prod(shape[each] for each in order[order.index(dim) + 1 :]) for dim in range(len(shape)))


@dataclass(frozen=True)
class Storage:
    """Memory that holds a tensor without gaps. Kernels take the whole of it, as a flat array."""

    shape: Shape
    dtype: str
    order: tuple[int, ...]  # as in `dense_strides`. A source is contiguous

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class View:
    """A tensor of the graph, as `as_strided` would take it from a storage."""

    storage: str
    shape: Shape
    strides: Shape
    offset: int = 0


@dataclass(frozen=True)
class Kernel:
    """A file with one kernel, whose parameters are its buffers and then its sizes.

    Its `@launch` line says how to launch it. An episode may add `NAME_fast` to the file, with a line of its own.
    """

    name: str
    text: str


class Implementation(StrEnum):
    GENERATED = "generated"
    LIBRARY = "library"  # PyTorch by choice, as for cuBLAS and cuDNN
    FALLBACK = "fallback"  # PyTorch, because it cannot be lowered


@dataclass(frozen=True)
class Launch:
    kernel: str
    reads: tuple[str, ...]  # storages, in the order of the parameters
    writes: tuple[str, ...]  # those that follow. Several launches may each fill a part of one
    sizes: tuple[tuple[str, int], ...]
    nodes: tuple[Node, ...]  # all that it computes, or helps to


@dataclass(frozen=True)
class Call:
    """Its operands are in `Program.views`. Each result is the storage of that name, and must be given its order."""

    node: Node
    implementation: Implementation
    reason: str = ""  # of a fallback


Step: TypeAlias = Launch | Call


@dataclass(frozen=True)
class Program:
    language: Language
    sources: tuple[Source, ...]  # each is the storage of its name, and no step writes to it
    storages: Mapping[str, Storage]
    views: Mapping[str, View]  # of the tensors that calls, outputs and updates name
    kernels: Mapping[str, Kernel]
    setup: tuple[Step, ...]  # what depends on weights alone, to be run again only when they change
    steps: tuple[Step, ...]
    outputs: tuple[Argument, ...]
    updates: tuple[tuple[str, str], ...]  # after the last step, each source takes the value of that tensor


@dataclass(frozen=True)
class Strategy:
    """The choices in going from a graph to a program. The defaults give the plain lowering."""

    fuse: bool = False
    fold: bool = False  # what depends on weights alone goes into the set-up
    library: frozenset[str] = frozenset()  # the nodes that are left to PyTorch
    channels_last: frozenset[str] = frozenset()  # the library convolutions that take and give that layout
    stored: frozenset[str] = frozenset()  # tensors that go through memory, though they could be fused away
