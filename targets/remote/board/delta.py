"""One program as a change to another."""

import numpy as np

_BLOCK = 1024
_ANCHOR = 24  # bytes that are sought to find where a block has moved to
_CLOSE = 0.75  # the share of equal bytes at which no better place is sought


def delta(old: bytes, new: bytes) -> tuple[list[tuple[int, int, int]], bytes]:
    """The (start, size, start in `old`) to copy over zeros, and what to XOR with the result.

    Code that has moved differs only in some addresses, so the second is mostly zeros, which ssh compresses.
    """
    before, difference = np.frombuffer(old, np.uint8), np.frombuffer(new, np.uint8).copy()
    copies: list[tuple[int, int, int]] = []
    source = 0
    for start in range(0, len(new) if old else 0, _BLOCK):
        block = difference[start : start + _BLOCK]

        def likeness(at: int, block: np.ndarray = block) -> float:
            return float(np.mean(before[at : at + block.size] == block)) if 0 <= at <= len(old) - block.size else 0.0

        if likeness(source) < _CLOSE:
            anchors = range(0, block.size - _ANCHOR, _BLOCK // 4)
            source = max(
                [source, *(old.find(new[start + at : start + at + _ANCHOR]) - at for at in anchors)], key=likeness
            )
        if likeness(source) > 1 - _CLOSE:
            block ^= before[source : source + block.size]
            first, size, origin = copies[-1] if copies else (0, 0, -1)
            if (first + size, origin + size) == (start, source):
                copies[-1] = first, size + block.size, origin
            else:
                copies.append((start, block.size, source))
        source += block.size
    return copies, difference.tobytes()
