"""The RSSE block, which stands in for a stack of eight residual units."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgehelmet.models.blocks import Foldable
from edgehelmet.models.darknet import LeakyUnit

_SWISH_IS_ONE = 1.2785


class ScaleAndShift(nn.Module):
    """A trained batch norm. The gate's max pooling lies behind it, so no convolution can take it in."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_var is not None and norm.running_mean is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        self.scale, self.shift = (
            nn.Parameter(values[None, :, None, None], requires_grad=False)
            for values in (scale, norm.bias - norm.running_mean * scale)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.scale + self.shift


class RSSE(Foldable):
    """A 3x3 convolution, plus a skip that is normalized and gated by Swish of its channels' maxima."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolve = LeakyUnit(channels, channels, 3)
        self.norm: nn.Module = nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)
        self.gate = nn.Linear(channels, channels)  # a 1x1 convolution of one pixel
        # The maxima are all large and positive, and Swish is unbounded: undamped, one step swings the gate.
        self.damping = 4 / channels
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, _SWISH_IS_ONE)

    def forward(self, features: Tensor) -> Tensor:
        skip: Tensor = self.norm(features)
        gate = functional.silu(functional.linear(skip.amax((2, 3)), self.gate.weight * self.damping, self.gate.bias))
        convolved: Tensor = self.convolve(features)
        return convolved + skip * gate[:, :, None, None]

    def fold_norm(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            self.norm = ScaleAndShift(self.norm)
