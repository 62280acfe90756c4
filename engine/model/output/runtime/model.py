"""What `ModelNew` adds to the original's class."""

import functools
import inspect
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from modelblaster.engine.model.output.runtime.binding import Binding, import_back_end
from modelblaster.engine.model.output.runtime.guard import why_not_values
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.structure import describe

__all__ = ["Accelerated", "Plan"]

_CONSTRUCTED = "_constructed_otherwise"  # an attribute, so that copies of the model inherit it
_OPTIONAL = ("profile", "refresh", "save_tensors")
_LOG = logging.getLogger("modelblaster")


class Accelerated(nn.Module):
    __slots__ = ("_binding",)  # outside `__dict__`, so that no copy or pickle takes it along
    _plan: ClassVar[Plan]
    _structure: ClassVar[dict[str, str]]
    _has_warned: ClassVar[bool] = False
    _binding: Binding | None

    def __init_subclass__(cls, plan: Plan | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if plan:
            cls._plan, cls._structure = plan, plan.structure
            plan.back_end = import_back_end(plan.device["language"])
            for name in _OPTIONAL:  # the original's own members keep their names
                if name in plan.structure:
                    setattr(cls, name, _Member(name))
                elif hasattr(_original(cls), name):
                    setattr(cls, name, inspect.getattr_static(_original(cls), name))
            cls.__init__ = _checking(cls.__init__, plan)  # type: ignore[method-assign]

    @classmethod
    def around(cls, module: nn.Module) -> Any:
        """The same for a module that is already there. The two share their weights and submodules."""

        class ModelNew(Accelerated, type(module), plan=cls._plan):  # type: ignore[misc]
            _structure = {}  # noqa: RUF012

            @functools.wraps(type(module).forward)
            def forward(self, *args: Any, **kwargs: Any) -> Any:
                if self.why_fallback(*args, **kwargs):
                    return super().forward(*args, **kwargs)
                return self._run_steps(*args, **kwargs)

        ModelNew._structure = cls._structure or describe(module)
        twin: Any = object.__new__(ModelNew)
        own = {
            name: each.copy()
            for name, each in vars(module).items()
            if name in vars(nn.Module()) and hasattr(each, "copy")
        }
        vars(twin).update(vars(module) | own)
        vars(twin).pop("_compiled_call_impl", None)
        return twin

    def why_fallback(self, /, *args: Any, **kwargs: Any) -> str | None:
        """Why a call with these arguments runs the original's `forward`, or None if it runs the kernels."""
        if torch.compiler.is_compiling():
            return "the model is being compiled or exported"
        try:
            tensors, values = self._plan.flatten(*args, **kwargs)
        except (TypeError, LookupError, AttributeError) as error:
            return self._falling_back(f"the arguments are not laid out as those that were verified ({error})")
        if values and (reason := why_not_values(values, self._plan.values)):
            return self._falling_back(reason)
        binding = self._bound()
        if binding is None or not binding.is_current():
            if reason := self._why_never():
                return self._falling_back(reason)
            binding = Binding(self._plan, self, self._structure)
            object.__setattr__(self, "_binding", binding)
        return self._falling_back(reason) if (reason := binding.why_not(tensors)) else None

    def refresh(self) -> None:
        """Drops all that is kept between calls. Call it after editing a weight through `.data` or numpy."""
        object.__setattr__(self, "_binding", None)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[float]:
        """The seconds that each step takes. The model and the arguments are left as they are."""
        binding, tensors = self._insisting(args, kwargs)
        return list(binding.lend(tensors, lambda runner, inputs: runner.profile(inputs)))

    def save_tensors(self, directory: str | Path, /, *args: Any, **kwargs: Any) -> None:
        """Writes the weights and these inputs as the files that the C program for RISC-V reads."""
        binding, tensors = self._insisting(args, kwargs)
        binding.lend(tensors, lambda runner, inputs: runner.save(Path(directory), inputs))

    _profile = profile  # which no member of the original's hides

    def _run_steps(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors, binding = self._plan.flatten(*args, **kwargs)[0], self._binding
        if binding is None:  # another thread has refreshed it
            binding, tensors = self._insisting(args, kwargs)
        return self._plan.nest(*binding.call(tensors))

    def _insisting(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Binding, tuple[Any, ...]]:
        if reason := self.why_fallback(*args, **kwargs):
            raise ValueError(f"this call does not run the kernels: {reason}")
        assert self._binding
        return self._binding, self._plan.flatten(*args, **kwargs)[0]

    def _bound(self) -> Binding | None:
        try:
            binding: Binding | None = object.__getattribute__(self, "_binding")
        except AttributeError:
            return None
        return binding

    def _why_never(self) -> str | None:
        if self._plan.is_stale:
            return "the code in original/ has been edited since it was verified"
        *subclasses, _ = (
            each for each in type(self).__mro__ if issubclass(each, Accelerated) and each is not Accelerated
        )
        original = _original(type(self))
        for name in (name for each in subclasses for name in vars(each)):
            if name != "forward" and hasattr(original, name) and not hasattr(nn.Module, name) and name[:2] != "__":
                return f"a subclass overrides `{name}`"
        return vars(self).get(_CONSTRUCTED)

    def _falling_back(self, reason: str) -> str:
        self._touch()
        if not self._has_warned:
            type(self)._has_warned = True
            _LOG.warning("%s runs the original forward: %s. This is said only once.", type(self).__name__, reason)
        return reason

    # An edit through `.data` leaves no trace on a GPU, so whatever hands out the weights has the set-up run again.

    def _touch(self) -> None:
        if not torch.compiler.is_compiling() and (binding := self._bound()):
            binding.is_touched = True

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        self._touch()
        return found

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        self._touch()
        return super().named_modules(*args, **kwargs)

    def named_children(self) -> Any:
        self._touch()
        return super().named_children()

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._touch()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._touch()
        super()._load_from_state_dict(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        Accelerated.refresh(self)  # so that `.cpu()` frees the device's memory
        return super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]


class _Member:
    """Hides a method, so that a submodule or a weight of its name is found."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: nn.Module | None, _: object = None) -> Any:
        return self if model is None else model.__getattr__(self._name)


def _original(kind: type) -> type:
    return kind.__mro__[kind.__mro__.index(Accelerated) + 1]


def _checking(initialise: Any, plan: Plan) -> Any:
    """Arguments can end up where no look at the attributes finds them, as in a closure."""

    @functools.wraps(initialise)
    def __init__(self: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        reason = None
        with suppress(TypeError):  # which the constructor is about to raise in better words
            bound = inspect.signature(initialise).bind(self, *args, **kwargs)
            bound.apply_defaults()
            reason = why_not_values(list(map(bound.arguments.get, plan.constructor)), plan.constructor)
        initialise(self, *args, **kwargs)
        if reason:
            vars(self)[_CONSTRUCTED] = f"the constructor's {reason}"

    return __init__
