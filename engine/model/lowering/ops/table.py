"""How an operation's formula is registered, and called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from modelblaster.engine.model.graph import Tensor
from modelblaster.engine.model.lowering.memory import Memory
from modelblaster.engine.model.lowering.values import Value


@dataclass(frozen=True)
class Site:
    memory: Memory
    result: Tensor  # the first that is used
    used: tuple[bool, ...]  # each of its results
    is_kept: bool = False  # the model returns it, so it will have to be contiguous


Lowered: TypeAlias = Value | Sequence[Value | None]
Lowering = TypeVar("Lowering", bound=Callable[..., Lowered])

LOWERINGS: dict[str, Callable[..., Lowered]] = {}


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """A name is an operation's, or one overload's. The function takes a `Site` and the schema's arguments in order."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def per_dim(values: Any, rank: int) -> tuple[int, ...]:
    """ATen lets one number stand for every dimension."""
    listed = (values,) if isinstance(values, int) else tuple(values)
    return listed * rank if len(listed) == 1 else listed
