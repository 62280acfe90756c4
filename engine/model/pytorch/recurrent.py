"""Stand-ins for recurrent layers that stay whole. To learn their shapes, torch.export would trace every time step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from modelblaster.engine.model.graph import RECURRENT

_NAMESPACE = "modelblaster"
_LIBRARY: Any = torch.library.Library(_NAMESPACE, "FRAGMENT")  # type: ignore[no-untyped-call]


class KeptWhole(TorchFunctionMode):
    """A packed sequence takes another overload, and is left as it is."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _STAND_INS and not kwargs and isinstance(args[3], bool):
            return _STAND_INS[func](*args)
        return func(*args, **(kwargs or {}))


def aten_name(op: torch._ops.OpOverload) -> str:
    return f"aten.{op._opname}.input" if op in _STAND_INS.values() else str(op)


def _shapes(x: Tensor, state: Tensor | Sequence[Tensor], *settings: Any) -> tuple[Tensor, ...]:
    """The output has cuDNN's strides, on which a `view` of it depends."""
    *_, is_bidirectional, is_batch_first = settings
    states = [state] if isinstance(state, Tensor) else state
    width = states[0].shape[-1] * (2 if is_bidirectional else 1)
    steps = x.transpose(0, 1) if is_batch_first else x
    output = x.new_empty((*steps.shape[:2], width))
    return output.transpose(0, 1) if is_batch_first else output, *(each.new_empty(each.shape) for each in states)


def _stand_in(name: str) -> Any:
    real = getattr(torch.ops.aten, name).input
    _LIBRARY.define(str(real._schema).removeprefix("aten::"), tags=real.tags)
    _LIBRARY.impl(f"{name}.input", _shapes, "Meta")
    return getattr(getattr(torch.ops, _NAMESPACE), name).input


_STAND_INS = {getattr(torch, name): _stand_in(name) for name in RECURRENT}
