"""Which operations are taken apart before they are lowered, and into what."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from modelblaster.engine.model.graph import RECURRENT

aten = torch.ops.aten

# Whole, these are far faster in cuDNN and PyTorch's own kernels than their parts are.
_LIBRARY_ONLY = ("scaled_dot_product_attention", *RECURRENT)


def decompositions(has_libraries: bool) -> dict[Any, Callable[..., Any]]:
    table = torch.export.default_decompositions().materialize() | _AS_PRODUCTS
    whole = _LIBRARY_ONLY if has_libraries else ()
    return {op: how for op, how in table.items() if getattr(op, "_opname", "") not in whole}


def _addmv(bias: Tensor, matrix: Tensor, vector: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(bias.unsqueeze(-1), matrix, vector.unsqueeze(1), beta=beta, alpha=alpha).squeeze(1)


def _addbmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    halfway = torch.nn.functional.linear(b, weight.flatten(0, 1)).view(*b.shape[:-1], *weight.shape[:2])
    product = (halfway * a.unsqueeze(-2)).sum(-1)
    return product if bias is None else product + bias


_AS_PRODUCTS: dict[Any, Callable[..., Any]] = {
    aten.addmv.default: _addmv,
    aten.addbmm.default: _addbmm,
    aten.bilinear.default: _bilinear,
}
