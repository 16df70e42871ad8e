"""Efficient channel attention."""

import math

from torch import Tensor, nn


class ECA(nn.Module):
    """Gate each channel by a 1D convolution over its neighbours' global means."""

    def __init__(self, channels: int, gamma: int = 2, b: int = 1) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + b) / gamma) | 1
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        channels = features.shape[1]
        means = features.mean((2, 3)).reshape(-1, 1, channels)
        gate: Tensor = self.conv(means).sigmoid().reshape(-1, channels, 1, 1)
        return features * gate
