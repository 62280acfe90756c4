"""A depthwise-separable convolution block with a small classifier, for inference. Model-written."""

import torch
from torch import nn

batch, channels, side, classes = 8, 32, 48, 10


class Model(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU6(),
            nn.Conv2d(channels, 2 * channels, 1, bias=False),
            nn.BatchNorm2d(2 * channels),
            nn.Hardswish(),
            nn.MaxPool2d(2),
        )
        self.head = nn.Linear(2 * channels, classes)
        self.eval()

    def forward(self, images):
        return self.head(self.features(images).mean(dim=(2, 3))).log_softmax(dim=1)


def get_inputs():
    return [torch.randn(batch, channels, side, side)]


def get_init_inputs():
    return [channels, classes]
