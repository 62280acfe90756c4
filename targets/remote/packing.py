"""The project's plain values as JSON and raw bytes, so that they can cross to another Python.

A value becomes a table whose last row is the whole. A row is a kind and its cells, and a cell is a JSON scalar or
`[n]`, the row that is n above. Equal parts share a row.
"""

import dataclasses
import importlib
import sys
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache, reduce
from pathlib import Path, PurePath
from typing import Any, NamedTuple

_LONG = 256  # characters from which a text is sent as a change to an earlier one
_REMEMBERED = 64
_CONTAINERS: Mapping[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset, "set": set}

Table = list[list[Any]]


class Handle(NamedTuple):
    """Stands for something that the far end holds."""

    number: int


class Packer:
    """It remembers long texts, so one `Unpacker` must be given all that it makes, in order."""

    def __init__(self) -> None:
        self._texts: deque[str] = deque(maxlen=_REMEMBERED)

    def pack(self, value: object) -> tuple[Table, bytes]:
        self._table: Table = []
        self._raw = bytearray()
        self._rows: dict[str, int] = {}
        self._seen: dict[int, tuple[object, int]] = {}
        texts = self._texts.copy()
        try:
            self._row(["tuple", self._cell(value)])
        except BaseException:
            self._texts = texts
            raise
        return self._table, bytes(self._raw)

    def _cell(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float) or (kind is str and len(value) < _LONG):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._row(self._parts(value))
        return [self._seen[id(value)][1]]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, Enum):
            return [_name(kind), value.value]
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, bytes | memoryview):
            start = len(self._raw)
            self._raw += value
            return ["bytes", start, len(self._raw)]
        if isinstance(value, PurePath):
            return ["path", str(value)]
        if isinstance(value, Mapping):
            return ["dict", *(self._cell(each) for pair in value.items() for each in pair)]
        if kind.__name__ in _CONTAINERS or isinstance(value, tuple):
            return [kind.__name__ if kind.__name__ in _CONTAINERS else _name(kind), *map(self._cell, value)]
        if dataclasses.is_dataclass(kind):
            given = ((name, getattr(value, name), default) for name, default in _fields(kind))
            return [_name(kind), *(c for name, it, usual in given if it is not usual for c in (name, self._cell(it)))]
        if hasattr(value, "item"):  # one of numpy's numbers
            return ["same", value.item()]
        if callable(value):
            return ["function", _name(value)]
        raise TypeError(f"a {kind.__name__} cannot be sent to another machine")

    def _text(self, text: str) -> list[Any]:
        """A candidate's file differs from the last one's in one place."""
        if text in self._texts:
            return ["again", self._texts.index(text)]
        options = ((*_shared_ends(text, each), at) for at, each in enumerate(self._texts))
        head, tail, base = max(options, key=lambda each: each[0] + each[1], default=(0, 0, None))
        self._texts.append(text)
        return ["text", base, head, tail, text[head : len(text) - tail], len(self._table)]

    def _row(self, parts: list[Any]) -> int:
        at = len(self._table)
        key = str(at) if parts[0] == "again" else repr(parts)  # what an index means changes as texts are added
        if key not in self._rows:
            self._rows[key] = at
            self._table.append([[at - each[0]] if isinstance(each, list) else each for each in parts])
        return self._rows[key]


class Unpacker:
    def __init__(self, held: Callable[[int], object] | None = None) -> None:
        """Only the far end has `held`, and only it takes functions and paths: it obeys us, and we do not obey it."""
        self._held = held
        self._texts: deque[str] = deque(maxlen=_REMEMBERED)

    def unpack(self, table: Table, raw: bytes) -> Any:
        values: list[Any] = []
        for kind, *cells in table:
            values.append(self._value(kind, [values[-c[0]] if isinstance(c, list) else c for c in cells], raw))
        return values[-1][0]

    def _value(self, kind: str, cells: list[Any], raw: bytes) -> Any:
        match kind, cells:
            case "again", [index]:
                return self._texts[index]
            case "text", [base, head, tail, middle, _]:
                old = "" if base is None else self._texts[base]
                self._texts.append(old[:head] + middle + old[len(old) - tail :])
                return self._texts[-1]
            case "bytes", [start, end]:
                return raw[start:end]
            case "dict", _:
                return dict(zip(cells[::2], cells[1::2], strict=True))
            case "same", [value]:
                return value
            case "path", [text] if self._held:
                return Path(text)
            case "function", [name] if self._held:
                return self._find(name)
        return _CONTAINERS[kind](cells) if kind in _CONTAINERS else self._instance(self._find(kind), cells)

    def _instance(self, kind: type, cells: list[Any]) -> Any:
        if kind is Handle and self._held:
            return self._held(*cells)
        if dataclasses.is_dataclass(kind):
            return kind(**dict(zip(cells[::2], cells[1::2], strict=True)))
        if issubclass(kind, Enum | tuple):
            return kind(*cells)
        raise TypeError(f"{kind} is not a plain value")

    def _find(self, name: str) -> Any:
        module, _, inside = name.partition(":")
        module = f"modelblaster.{module}"
        found = importlib.import_module(module) if self._held else sys.modules[module]
        return reduce(getattr, inside.split(".") if self._held else [inside], found)


def _name(thing: Any) -> str:
    package, _, module = thing.__module__.partition(".")
    if package != "modelblaster":
        raise TypeError(f"{thing.__qualname__} cannot be sent to another machine")
    return f"{module}:{thing.__qualname__}"


@cache
def _fields(kind: Any) -> list[tuple[str, object]]:
    return [(each.name, each.default) for each in dataclasses.fields(kind) if each.init]


def _shared_ends(text: str, other: str) -> tuple[int, int]:
    """By bisection, as comparing slices is far quicker than comparing characters."""
    most = min(len(text), len(other))
    head = bisect_left(range(1, most + 1), True, key=lambda size: text[:size] != other[:size])
    return head, bisect_left(range(1, most - head + 1), True, key=lambda size: text[-size:] != other[-size:])
