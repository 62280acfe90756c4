"""The weights and inputs that a model is tried on."""

from dataclasses import dataclass, replace

import torch
from torch import nn

from modelblaster.engine.model.pytorch.subject import State


@dataclass(frozen=True)
class Weights:
    name: str
    is_balanced: bool = False  # matrices keep the variance of what they are given, so early layers show in the output
    is_signed: bool = False  # gains may be negative
    scale: float = 1

    def draw(self, own: State, stored: set[str]) -> State:
        """`stored` is what a `state_dict` holds. The rest is part of the model's definition."""
        if self is OWN_WEIGHTS:
            return dict(own)
        drawn = {path: self._like(each) for path, each in own.items() if path in stored and is_variable(each)}
        return own | {path: like(own[path], each) for path, each in drawn.items()}

    def _like(self, tensor: torch.Tensor) -> torch.Tensor:
        values = tensor.float()
        noise = torch.randn_like(values)
        low, high = map(float, values.aminmax())
        if low == high == 0:
            return noise.mul_(0.2)
        if not isinstance(tensor, nn.Parameter) and low != high and not values.frac().any():
            return values  # a mask, or a table of positions
        if not isinstance(tensor, nn.Parameter) or not -1e30 < low <= high < 1e30:
            return noise.mul_(0.3).exp_().mul_(values)  # a variance stays positive
        if low > 0 or low == high:
            signs = torch.where(torch.rand_like(noise) < 0.25, -1, 1) if self.is_signed else 1
            return noise.mul_(0.3).exp_().mul_(values * signs * self.scale)
        if self.is_balanced and (fan_in := tensor[0].numel()) > 1 < len(tensor):
            return noise.mul_(self.scale * (2 / fan_in) ** 0.5)
        return noise.mul_(values.std()).add_(values.mean()).mul_(self.scale)


@dataclass(frozen=True)
class Inputs:
    name: str
    is_signed: bool = False  # normal, and else as `get_inputs` draws them
    scale: float = 1
    shift: float = 0
    is_tied: bool = False

    def unsigned(self) -> "Inputs":
        return replace(self, is_signed=False)

    def apply(self, tensor: torch.Tensor) -> None:
        """Integers and masks stay as `get_inputs` made them, and so stay valid."""
        if not is_variable(tensor):
            return
        power = 0.5 if tensor.element_size() < 4 else 1  # 16 bits have less room
        if self.is_signed:
            tensor.normal_()
        if self.scale != 1:
            tensor.mul_(self.scale**power)
        if self.shift:
            tensor.add_(self.shift / abs(self.shift) ** (1 - power))
        if self.is_tied:
            tensor.round_()


OWN_WEIGHTS = Weights("own")
OWN = Inputs("the model's own")
SIGNED = Inputs("signed", is_signed=True)
TIED = Inputs("tied", is_signed=True, scale=2, is_tied=True)
_BALANCED, _FRESH = Weights("fresh signed", is_balanced=True, is_signed=True), Weights("fresh")
_FAINT, _STRONG = Weights("small", is_balanced=True, scale=1 / 16), Weights("large", is_balanced=True, scale=8)
_SMALL, _LARGE = Inputs("small", is_signed=True, scale=1e-3), Inputs("large", is_signed=True, scale=100)
_SHIFTED, _NEGATIVE = Inputs("shifted", shift=100), Inputs("negative", shift=-100)

Trial = tuple[Weights, Inputs]

QUICK: Trial = _BALANCED, SIGNED
# Those in a row with the same weights follow one another without a load, and so are a second and a third call.
THOROUGH: tuple[Trial, ...] = (
    (OWN_WEIGHTS, OWN),
    *((_BALANCED, each) for each in (SIGNED, OWN, _SMALL)),
    *((_FRESH, each) for each in (_LARGE, _SHIFTED)),
)
# For as long as the output has been saturated, or has not followed the input.
RESCUES: tuple[Trial, ...] = (
    *((_FRESH, each) for each in (SIGNED, OWN, _SMALL)),
    *((_FAINT, each) for each in (SIGNED, OWN, _SMALL, _LARGE)),
    *((_STRONG, each) for each in (SIGNED, _NEGATIVE, _SHIFTED, _LARGE, Inputs("huge", is_signed=True, scale=1e4))),
)


def is_variable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel() > 0


def like(model: torch.Tensor, values: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """The values in the place of a tensor of the model: a parameter for a parameter."""
    values = values.to(dtype or model.dtype)
    return nn.Parameter(values, requires_grad=False) if isinstance(model, nn.Parameter) else values


def nudged(tensor: torch.Tensor, ulps: float, least_ulp: float) -> torch.Tensor:
    """As rounding might have left it. Whole numbers are masks, labels and ties, which no rounding touches."""
    if not is_variable(tensor):
        return tensor
    step = ulps * max(torch.finfo(tensor.dtype).eps, least_ulp)
    factors = torch.randn_like(tensor).mul_(step).add_(1).masked_fill_(tensor.frac() == 0, 1)
    return like(tensor, factors.mul_(tensor))
