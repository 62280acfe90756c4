"""Finding which of many parts spoils a whole."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

_Part = TypeVar("_Part")


async def first_culprit(parts: Sequence[_Part], fails: Callable[[Sequence[_Part]], Awaitable[bool]]) -> _Part | None:
    """Given that it fails with all the parts. None if it fails with none of them too."""
    passing, failing = -1, len(parts)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        passing, failing = (passing, middle) if await fails(parts[:middle]) else (middle, failing)
    return parts[failing - 1] if failing else None


def named_in(reason: str, kernels: Iterable[str]) -> str | None:
    """The kernel whose file a compiler's error names."""
    return next((name for name in kernels if re.search(rf"\b{name}\.(cu|cl|c)\b", reason)), None)
