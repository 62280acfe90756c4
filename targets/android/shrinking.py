"""Most of what is written to a buffer is drawn from a seed or repeats, and need not cross the cable."""

from modelblaster.targets.protocol import Message

_PERIODS = (64, 251)  # what the patterns in guard bands repeat after


def in_pieces(write: Message, payload: memoryview) -> tuple[Message, bytes]:
    """The same write as pieces, each `size` bytes from a `recipe`, or from the next `sent` bytes over and over."""
    drawn = write.get("drawn", {"at": payload.nbytes, "size": 0})
    before, after = bytes(payload[: drawn["at"]]), bytes(payload[drawn["at"] + drawn["size"] :])
    head, tail = _shortest(before), _shortest(after)
    pieces = [{"size": len(before), "sent": len(head)}, drawn, {"size": len(after), "sent": len(tail)}]
    message = {"op": "write pieces", "id": write["id"], "start": write["start"]}
    return message | {"pieces": [each for each in pieces if each["size"]]}, head + tail


def _shortest(data: bytes) -> bytes:
    return next((data[:period] for period in _PERIODS if data[period:] == data[:-period]), data)
