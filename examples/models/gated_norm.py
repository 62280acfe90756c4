"""RMS normalisation and a SiLU gate: several passes over memory in PyTorch, and one when fused. Model-written."""

import torch
from torch import nn

rows, width = 128, 1024


class Model(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x, gate):
        scale = torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + self.eps)
        return x * scale * (1 + self.gain) * nn.functional.silu(gate)


def get_inputs():
    return [torch.randn(rows, width), torch.randn(rows, width)]


def get_init_inputs():
    return [width]
