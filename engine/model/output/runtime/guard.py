"""Says why a call is not one that the kernels were verified for. It runs before every call, so it must be quick."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules import module as modules

from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.structure import spell_tensor

_PLAIN_TENSORS = (torch.Tensor, nn.Parameter)
_C: Any = torch._C


def why_not_now(device_type: str) -> str | None:
    if torch.is_autocast_enabled(device_type):
        return "autocast is on"
    if _C._get_tracing_state() or _C._len_torch_dispatch_stack() or _C._are_functorch_transforms_active():
        return "the model is being traced or transformed"
    if forward_ad._current_level >= 0:
        return "forward-mode gradients are wanted"
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        return "there are hooks on all modules"
    return None


def why_not_tensor(name: str, tensor: Any, device: torch.device) -> str | None:
    if type(tensor) not in _PLAIN_TENSORS or tensor.layout is not torch.strided or tensor.is_nested:
        return f"`{name}` is not a plain dense tensor"
    if tensor.device != device:
        return f"`{name}` is on {tensor.device}, and the kernels take tensors on {device}"
    return None


def why_not_inputs(plan: Plan, tensors: Sequence[Any], device: torch.device) -> str | None:
    for tensor, (name, (shape, dtype)) in zip(tensors, plan.inputs.items(), strict=True):
        if reason := why_not_tensor(name, tensor, device):
            return reason
        if tensor.shape != shape or tensor.dtype is not dtype:
            return f"`{name}` is {spell_tensor(tensor.shape, tensor.dtype)}, not {spell_tensor(shape, dtype)}"
    return None


def why_not_values(given: Sequence[object], verified: Mapping[str, object]) -> str | None:
    for value, (name, wanted) in zip(given, verified.items(), strict=True):
        if not _is_same(value, wanted):
            shown = "a tensor" if isinstance(value, torch.Tensor) else f"{value!r:.80}"
            return f"`{name}` is {shown}, not {wanted!r}"
    return None


def why_not_changeable(plan: Plan, inputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor]) -> str | None:
    """The graph takes an input that it changes to be apart from all else."""
    memory = [each.untyped_storage().data_ptr() for each in (*inputs, *weights)]
    for name, own in zip(plan.inputs, memory, strict=False):
        if name in plan.updated_inputs and memory.count(own) > 1:
            return f"`{name}`, which the model changes, shares its memory with another tensor"
    return None


def why_not_modes(model: nn.Module, verified: Sequence[bool] | None) -> str | None:
    for (name, module), training in zip(model.named_modules(), verified or (), strict=False):
        if module.training != training:
            which, (now, then) = f"`{name}`" if name else "the model", ("train", "eval")[:: -1 if training else 1]
            return f"{which} is in {now} mode, and was verified in {then} mode"
    return None


def _is_same(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list | tuple):
        return isinstance(value, list | tuple) and len(value) == len(wanted) and all(map(_is_same, value, wanted))
    if isinstance(wanted, dict):
        return isinstance(value, dict) and _is_same(list(value.items()), list(wanted.items()))
    if isinstance(wanted, float):  # tells zeros apart, and takes NaN for itself
        return isinstance(value, float) and value.hex() == wanted.hex()
    return isinstance(value, type(wanted)) and isinstance(value, bool) == isinstance(wanted, bool) and value == wanted
