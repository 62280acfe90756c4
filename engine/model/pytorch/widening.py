"""Runs a model in float64, whatever types its code names, with the random numbers that it draws in its own type."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_RANDOM_FOR_DROPOUT = ("attention", "rnn", "lstm", "gru")


def wide(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


class Widening(TorchDispatchMode):
    def __init__(self, own: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._own = own

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func._opname, dict(kwargs or {})
        if name == "_assert_tensor_metadata":
            return None
        if func is torch.ops.aten.view.dtype:
            raise NotImplementedError("the model reads the bits of its numbers")
        if torch.Tag.nondeterministic_seeded in func.tags and not any(each in name for each in _RANDOM_FOR_DROPOUT):
            return self._draw(func, args, kwargs)
        if getattr(kwargs.get("dtype"), "is_floating_point", False):
            kwargs["dtype"] = torch.float64
        args, kwargs = pytree.tree_map_only(torch.Tensor, wide, (args, kwargs))
        return pytree.tree_map_only(torch.Tensor, wide, func(*args, **kwargs))

    def _draw(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """The same seed gives other numbers in another type."""
        if kwargs.get("dtype") is torch.float64:
            kwargs["dtype"] = self._own
        narrow = pytree.tree_map_only(torch.Tensor, self._narrow, args)
        result = func(*narrow, **kwargs)
        if func._opname == "native_dropout" and args[2] is not False and args[1] < 1:
            return wide(args[0]) * result[1] / (1 - args[1]), result[1]
        if func._opname.endswith("_"):
            return args[0].copy_(result)
        return pytree.tree_map_only(torch.Tensor, wide, result)

    def _narrow(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self._own) if tensor.dtype is torch.float64 else tensor
