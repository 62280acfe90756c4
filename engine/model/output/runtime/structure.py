"""All about a module that an export takes for granted: its classes, plain attributes, hooks and weights' shapes."""

import hashlib
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from operator import attrgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.memory_format, slice, range, np.generic)
_BOOKKEEPING = {*vars(nn.Module()), "_compiled_call_impl"}
_LIBRARY = "torch."
_DEEPEST = 4  # objects within objects, such as settings
_LONGEST = 80
_TRAITS = attrgetter("shape", "dtype", "device", "layout", "requires_grad")


def describe(model: nn.Module) -> dict[str, str]:
    return Structure(model).found


class Structure:
    """A description by path, and a quick way to tell that it still holds."""

    def __init__(self, model: nn.Module, replaceable: Iterable[object] = ()) -> None:
        """Any tensor of its kind may take the place of one that is `replaceable`."""
        self._replaceable = set(map(id, replaceable))
        self._kind, self._registered = type(model), set(map(id, model.modules()))
        self._default = torch.get_default_dtype()  # of the tensors that `forward` makes
        self.found = {"torch.get_default_dtype()": str(self._default)}
        self._seen: dict[int, str] = {id(model): "the model"}
        self._live: list[Any] = []
        self._copies: list[Any] = []
        self._constants: list[tuple[torch.Tensor, int]] = []  # with their versions
        self._harmless: dict[str, type] = {}  # attributes of PyTorch's own modules, which its versions add to
        self._module(model, "")

    @property
    def constants(self) -> list[torch.Tensor]:
        return [each for each, _ in self._constants]

    def is_current(self) -> bool:
        """One comparison in C, which takes an object that is still the same one for equal."""
        if self._constants and any(each._version != version for each, version in self._constants):
            return False
        try:
            return self._copies == self._live and torch.get_default_dtype() is self._default
        except (RuntimeError, ValueError, TypeError):  # a tensor or an array was replaced
            return False

    def difference(self, verified: Mapping[str, str]) -> str | None:
        for path in {**verified, **self.found}:
            now, then = self.found.get(path), verified.get(path)
            if now == then or (then is None and path in self._harmless and self._is_harmless(path)):
                continue
            if path.endswith("_hooks"):
                return f"`{path.rpartition('.')[0]}` has other hooks than it was verified with"
            return f"`{path}` is {now or 'missing'}, and was {then or 'missing'} when it was verified"
        return None

    def _is_harmless(self, path: str) -> bool:
        return not hasattr(self._harmless[path], path.rpartition(".")[2])

    def _module(self, module: nn.Module, prefix: str) -> None:
        state = vars(module)
        self._watch(state)
        depth = int(id(module) not in self._registered)  # as a layer in a plain list, which the export has frozen
        if depth:
            self.found[f"{prefix}training"] = str(module.training)
        for members in (state["_parameters"], state["_buffers"], state["_modules"]):
            self._watch(members)
            for name, member in members.items():
                self._visit(member, prefix + name, depth)
        for hooks in ("_forward_pre_hooks", "_forward_hooks") if prefix else ():  # the model's own run anyway
            self._watch(state[hooks])
            if state[hooks]:
                self.found[prefix + hooks] = ", ".join(map(_name, state[hooks].values()))
        for name in state:
            if name not in _BOOKKEEPING:
                self._visit(state[name], prefix + name, depth)
                if prefix and type(module).__module__.startswith(_LIBRARY):
                    self._harmless[prefix + name] = type(module)

    def _visit(self, value: Any, path: str, depth: int) -> None:
        if (text := _literal(value)) is not None:
            self.found[path] = text if len(text) <= _LONGEST else f"{text[:40]}... ({_digest(text.encode())})"
        elif id(value) in self._seen and isinstance(value, torch.Tensor | nn.Module):
            self.found[path] = f"the same as {self._seen[id(value)]}"
        elif isinstance(value, torch.Tensor):
            self._seen[id(value)] = path
            self.found[path] = "not initialised" if is_lazy(value) else spell_tensor(value.shape, value.dtype)
            if depth:  # no attribute leads to it, so the export has taken its values for constants
                self.found[path] += f" ({_digest(_contents(value))})"
                self._constants += [] if value.is_inference() else [(value, value._version)]
        elif isinstance(value, nn.Module):
            self._seen[id(value)], self.found[path] = path, _name(type(value))
            self._module(value, f"{path}.")
        elif isinstance(value, np.ndarray):
            self.found[path] = f"an array {value.dtype}{list(value.shape)} ({_digest(value.tobytes())})"
        else:
            self.found[path] = _name(value)
            for key, member in self._members(value).items() if depth < _DEEPEST else ():
                self._visit(member, f"{path}.{key}", depth + 1)

    def _members(self, value: Any) -> Mapping[Any, Any]:
        if isinstance(value, list | deque | dict | set):
            self._watch(value)
        match value:
            case list() | tuple() | deque():
                return dict(enumerate(value))
            case set() | frozenset():
                return dict(enumerate(sorted(value, key=repr)))
            case dict():
                return {_literal(key) or _name(key): each for key, each in value.items()}
            case partial():
                return {"func": value.func, "args": value.args, "keywords": value.keywords}
            case FunctionType() if not (value.__module__ or "").startswith(_LIBRARY):
                return {"defaults": value.__defaults__, **_captured(value, self._kind)}
            case type() | ModuleType() | FunctionType() | MethodType():
                return {}
        if is_dataclass(value) and not hasattr(value, "__dict__"):  # it has slots
            return {each.name: getattr(value, each.name, None) for each in fields(value)}
        if not isinstance(state := getattr(value, "__dict__", None), dict) or _is_foreign(value):
            return {}
        self._watch(state)
        return state

    def _watch(self, container: Any) -> None:
        self._live.append(container)
        if isinstance(container, dict):
            self._copies.append({key: self._pinned(each) for key, each in container.items()})
        elif isinstance(container, set):
            self._copies.append(set(container))
        else:
            self._copies.append((deque if isinstance(container, deque) else list)(map(self._pinned, container)))

    def _pinned(self, value: object) -> object:
        """A tensor of one element would pass for any other of its value."""
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in self._replaceable:
            return _Alike(value)
        return _Same(value) if is_lazy(value) or value.numel() == 1 else value


class _Same:
    """Equal to one object alone."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return other is self._value


class _Alike:
    """Equal to any tensor that differs only in its values."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._type, self._traits = type(tensor), _TRAITS(tensor)

    def __eq__(self, other: object) -> bool:
        return type(other) is self._type and _TRAITS(other) == self._traits


def spell_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


def _literal(value: object) -> str | None:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, tuple):
        parts = list(map(_literal, value))
        return None if None in parts else f"({', '.join(map(str, parts))})"
    if isinstance(value, _PLAIN):
        return repr(value.item() if isinstance(value, np.generic) else value)
    return None


def _name(value: Any) -> str:
    """Without the name of the user's module, which depends on how that was loaded."""
    named = value if isinstance(getattr(value, "__qualname__", None), str) else type(value)
    library = _LIBRARY if (getattr(named, "__module__", None) or "").startswith(_LIBRARY) else ""
    code = getattr(value, "__code__", None) if not library else None
    numbers = [each for each in code.co_consts if type(each) in (int, float)] if code else []
    return library + named.__qualname__ + (f" using {[*code.co_names, *numbers]}" if code else "")


def _captured(function: FunctionType, model: type) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet set
            # A copy of the model shares its functions, which go on naming the first one.
            if not issubclass(model, type(cell.cell_contents)):
                found[name] = cell.cell_contents
    return found


def _is_foreign(value: object) -> bool:
    """Loggers, traced graphs and the like differ from one process to the next, and decide nothing."""
    is_foreign = type(value).__module__.partition(".")[0] in ("torch", "logging", "threading", "sympy")
    return is_foreign and not isinstance(value, torch.distributions.Distribution)


def _contents(tensor: torch.Tensor) -> bytes:
    with suppress(RuntimeError, ValueError):  # it has none, or they are not dense
        return bytes(tensor.detach().cpu().reshape(-1).clone().view(torch.uint8).numpy())
    return b""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
