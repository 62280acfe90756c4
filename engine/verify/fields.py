"""A buffer of structs with several types in them is tried as one array for each field."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelblaster.engine.ir.records import Layout, Leaf
from modelblaster.engine.verify.trial import Array
from modelblaster.targets.scalars import STORAGE


def buffers_of(arrays: Sequence[Array], wide: bool) -> list[Array]:
    """What is allocated: the fields of one buffer come together as its bytes."""
    return [whole(each, wide) for each in arrays if not each.leaf]


def whole(array: Array, wide: bool) -> Array:
    if array.record is None or array.leaf is None:
        return array
    return replace(array, scalar="u8", count=array.records * array.record.layout(wide).size, leaf=None)


def joined(fields: Iterable[tuple[Array, NDArray[Any]]], wide: bool) -> NDArray[np.uint8]:
    """The padding is zeros."""
    fields = list(fields)
    raw = np.zeros(whole(fields[0][0], wide).count, np.uint8)
    for array, stored in fields:
        view = _view(raw, *_place(array, wide))
        view[...] = stored.reshape(view.shape)
    return raw


def field_in(raw: NDArray[np.uint8], array: Array, wide: bool = False) -> NDArray[Any]:
    """`raw` holds whole structs."""
    return np.ascontiguousarray(_view(raw, *_place(array, wide))).reshape(-1)


def span_of(array: Array, wide: bool, start: int, count: int) -> tuple[int, int, int]:
    """The first byte and the size of the structs that hold some of a field's values, and how many precede those."""
    layout, leaf = _place(array, wide)
    first, skipped = divmod(start, leaf.length or 1)
    return first * layout.size, -(-(skipped + count) // (leaf.length or 1)) * layout.size, skipped


def _place(array: Array, wide: bool) -> tuple[Layout, Leaf]:
    assert array.record is not None
    assert array.leaf is not None
    layout = array.record.layout(wide)
    return layout, layout.leaves[array.leaf]


def _view(raw: NDArray[np.uint8], layout: Layout, leaf: Leaf) -> NDArray[Any]:
    shape, dtype = (raw.size // layout.size, leaf.length or 1), STORAGE[leaf.type.scalar]
    return np.ndarray(shape, dtype, np.ascontiguousarray(raw), leaf.offset, (layout.size, leaf.width))
