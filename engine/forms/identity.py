"""A cache key for what is too large to hash, or cannot be."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Keyed(Generic[T]):
    """Equal where the keys are. A key may hold the `id` of a part of `value`, which this keeps alive."""

    key: Hashable
    value: T = field(compare=False)
