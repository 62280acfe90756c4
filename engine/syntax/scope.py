"""What the names in sight stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Alias, Expr, Literal, Name, OpaqueExpr
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.limits import MAX_TREE_DEPTH
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.items import Item
from modelblaster.engine.syntax.keywords import KERNEL
from modelblaster.engine.syntax.pointers import HALF_ACCESS
from modelblaster.engine.syntax.tree import MisreadError

_MAX_NAMESAKES = 32

Meaning = Expr | Type
# Reads a call to one of the file's functions, from its name, its template arguments and its arguments.
CallReader = Callable[["Scope", str, Sequence[Meaning], tuple[Expr, ...]], Expr | None]


class Variable(NamedTuple):
    """A `__constant__` or `__device__` variable."""

    element: Name  # its name, with the type of an element if it is an array
    length: int | None
    is_initialised: bool
    initial: float | None


@dataclass
class File:
    """The declarations at the top level of a file."""

    code: Code
    read_call: CallReader = lambda scope, name, template_args, args: None
    meanings: dict[str, list[tuple[Item, Meaning]]] = field(default_factory=dict)
    functions: dict[str, list[Item]] = field(default_factory=dict)  # definitions and prototypes
    fields: dict[str, dict[str, Type]] = field(default_factory=dict)  # by each name of a struct
    variables: dict[Item, list[Variable]] = field(default_factory=dict)
    undefined: dict[Item, dict[str, None]] = field(default_factory=dict)  # names that each uses, and nothing defines
    packed: set[str] = field(default_factory=set)  # vector typedefs that may be less aligned than their size
    arrays: dict[str, tuple[Type, tuple[Expr, ...]]] = field(default_factory=dict)  # typedefs, with their extents
    depth: int = 0

    @cached_property
    def passes_arrays(self) -> bool:
        """Whether a kernel takes a pointer to arrays. If none does, such a parameter is for a thread's or a block's."""
        marks = KERNEL[self.code.language]
        items = (each for own in self.functions.values() for each in own if each.params and each.head & marks)
        lists = (self.code.words[each.params : each.body or each.last] for each in items)
        return any(self.arrays.keys() & own or {("]", "["), (")", "[")} & {*pairwise(own)} for own in lists)

    @cached_property
    def half_is_storage(self) -> bool:
        """Whether this is OpenCL that reaches halves by `vload_half` and its like, and cannot compute with them."""
        code = self.code
        if any(each.active and each.name == "pragma" and "cl_khr_fp16" in each.words for each in code.directives):
            return False
        return any(HALF_ACCESS.fullmatch(word) for word in code.words if word.startswith(("vload", "vstore")))

    def descend(self, levels: int = 1) -> None:
        if self.depth + levels > MAX_TREE_DEPTH:
            raise MisreadError
        self.depth += levels


class Scope:
    """The names seen from one point inside `item`. As a container, it holds those that are types."""

    def __init__(self, file: File, item: Item) -> None:
        self.file = file
        self.item = item
        self.frames: list[dict[str, Meaning]] = [{}]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and isinstance(self.find(name), Type)

    def bind(self, name: str, meaning: Meaning) -> None:
        self.frames[-1][name] = meaning

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.frames.append({})
        try:
            yield
        finally:
            self.frames.pop()

    def local(self, name: str) -> Meaning | None:
        for frame in reversed(self.frames):
            if name in frame:
                return frame[name]
        return None

    def is_type_parameter(self, name: str | None) -> bool:
        """Of the template that is being read."""
        return isinstance(self.frames[0].get(name or ""), Type) and self.local(name or "") is self.frames[0][name or ""]

    def field(self, path: str) -> Meaning | None:
        """What a `p.rows` stands for, if it has been bound and no local hides `p`."""
        holder = path.partition(".")[0]
        return None if any(holder in frame for frame in self.frames[1:]) else self.frames[0].get(path)

    def find(self, name: str) -> Meaning | None:
        """`name` may have its namespaces before it."""
        if (meaning := self.local(name)) is not None:
            return meaning
        owner, _, bare = name.rpartition("::")
        if owner and isinstance(enum := self.find(owner), Type) and bare in (values := dict(enum.enumerators)):
            return Alias(bare, Literal(values[bare], of=enum.element))
        if declared := self.file.meanings.get(bare):
            if len(declared) > _MAX_NAMESAKES:
                return OpaqueExpr(name)
            visible = self.visible(name, [item for item, _ in declared if item.first <= self.item.first])
            if len({item.namespaces for item in visible}) == 1:
                return next(meaning for item, meaning in reversed(declared) if item in visible)
            if visible:
                return OpaqueExpr(name)  # which of them is meant depends on `using` directives
        of = builtin_types(self.file.code.language).get(name.removeprefix("cuda::").removeprefix("std::"))
        return replace(of, as_float=True) if of and of == Type(Scalar.F16) and self.file.half_is_storage else of

    def visible(self, name: str, items: Sequence[Item]) -> list[Item]:
        """Those of the items that `name` picks: the nearest, or else any that a `using` may have brought in."""
        path = tuple(filter(None, name.split("::")[:-1]))
        here = () if name.startswith("::") else self.item.namespaces
        for outer in range(len(here), -1, -1):
            if nearest := [item for item in items if item.namespaces == here[:outer] + path]:
                return nearest
        return [item for item in items if not path or item.namespaces[-len(path) :] == path]
