"""What goes into `forward` and what comes out, taken apart into tensors and described as Python text."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from types import ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from modelblaster.engine.model.problem import NotExportableError

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [each for each in pytree.tree_leaves((self.args, self.kwargs)) if isinstance(each, torch.Tensor)]

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Call":
        return Call(*pytree.tree_map_only(torch.Tensor, change, (self.args, self.kwargs)))

    def holding(self, tensors: Sequence[torch.Tensor]) -> "Call":
        remaining = iter(tensors)
        return self.map(lambda _: next(remaining))


def literal(value: Any) -> str | None:
    """Text that evaluates to the value, with nothing but `torch` in scope."""
    if isinstance(value, torch.dtype):
        return str(value)
    if isinstance(value, float) and value in (float("inf"), float("-inf")):
        return f'float("{value}")'
    if isinstance(value, torch.Tensor | torch.nn.Module):
        return None
    try:
        return repr(value) if ast.literal_eval(repr(value)) == value else None
    except (ValueError, SyntaxError):
        return None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """One that can be written out again: without annotations, and taking anything if a default is not a literal."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return _ANYTHING
    if any(each.default is not each.empty and literal(each.default) != repr(each.default) for each in parameters):
        return _ANYTHING
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def passing_on(signature: inspect.Signature) -> str:
    forms = {"VAR_POSITIONAL": "*{0}", "VAR_KEYWORD": "**{0}", "KEYWORD_ONLY": "{0}={0}"}
    return ", ".join(forms.get(each.kind.name, "{0}").format(each.name) for each in signature.parameters.values())


def parts_of(signature: inspect.Signature, call: Call) -> Iterator[tuple[str, torch.Tensor | str]]:
    """The expression of each tensor with the tensor, and that of everything else with its literal."""
    bound = signature.bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        yield from _parts(name, value)


def _parts(path: str, value: Any) -> Iterator[tuple[str, torch.Tensor | str]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif (text := literal(value)) is not None:
        yield path, text
    elif isinstance(value, list | tuple):
        yield f"len({path})", str(len(value))
        for at, each in enumerate(value):
            yield from _parts(f"{path}[{at}]", each)
    elif isinstance(value, dict) and literal(list(value)):
        yield f"list({path})", repr(list(value))
        for key, each in value.items():
            yield from _parts(f"{path}[{key!r}]", each)
    else:
        raise NotExportableError(f"the input `{path}` is a {type(value).__name__}, not a tensor, a literal or a list")


def leaves_of(value: Any, path: str = "output") -> dict[str, Any]:
    """By their expressions: "output[1]['logits']"."""
    children = _children(value)
    if children is None:
        return {path: value}
    spell = "{}.{}" if is_dataclass(value) else "{}[{!r}]"
    return {
        name: leaf for key, each in children.items() for name, leaf in leaves_of(each, spell.format(path, key)).items()
    }


def template_of(result: Any, original: ModuleType) -> str:
    """Python that builds it again from its leaves, `{0}`, `{1}` and so on."""
    numbers = iter(range(len(leaves_of(result))))

    def spell(value: Any) -> str:
        if (children := _children(value)) is None:
            if not isinstance(value, torch.Tensor | bool | int | float | str | None):
                raise NotExportableError(f"`forward` returns an instance of {type(value).__name__}, not tensors")
            return f"{{{next(numbers)}}}"
        parts = {key: spell(each) for key, each in children.items()}
        listed = ", ".join(parts.values())
        if is_dataclass(value):
            return f"{_name(type(value), original)}({', '.join(f'{key}={each}' for key, each in parts.items())})"
        if hasattr(value, "_fields"):
            return f"{_name(type(value), original)}({listed})"
        if isinstance(value, dict):
            keys = [repr(key).replace("{", "{{").replace("}", "}}") for key in parts]
            plain = "{{" + ", ".join(map(": ".join, zip(keys, parts.values(), strict=True))) + "}}"
        else:
            plain = f"[{listed}]" if isinstance(value, list) else f"({listed}{',' * (len(parts) == 1)})"
        return plain if type(value) in (dict, list, tuple) else f"{_name(type(value), original)}({plain})"

    return spell(result)


def _children(value: Any) -> Mapping[Any, Any] | None:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def _name(kind: type, original: ModuleType) -> str:
    if name := next((name for name, each in vars(original).items() if each is kind), None):
        return f"original.{name}"
    if kind.__module__.partition(".")[0] == "torch":
        return f"{kind.__module__}.{kind.__name__}"
    if kind.__module__ == original.__name__ or "<locals>" in kind.__qualname__:
        raise NotExportableError(f"`forward` returns a {kind.__name__}, whose class cannot be imported")
    return f"__import__({kind.__module__!r}, fromlist=['']).{kind.__qualname__}"
