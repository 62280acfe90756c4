"""Graphs and interfaces as JSON, in which they leave the worker."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from modelblaster.engine.model.graph import Graph, Node, Ref, Role, Source, Symbol, Tensor
from modelblaster.engine.model.problem import Interface

_CLASSES: Mapping[str, type] = {each.__name__: each for each in (Graph, Node, Ref, Source, Symbol, Tensor, Interface)}


def encode(value: Any) -> Any:
    if is_dataclass(value):
        return {type(value).__name__: [encode(getattr(value, each.name)) for each in fields(value)]}
    if isinstance(value, Role):
        return {"Role": value}
    if isinstance(value, Mapping):
        return {"dict": {key: encode(each) for key, each in value.items()}}
    return [encode(each) for each in value] if isinstance(value, tuple) else value


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "dict":
        return {key: decode(each) for key, each in content.items()}
    return Role(content) if kind == "Role" else _CLASSES[kind](*decode(content))
