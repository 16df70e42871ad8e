"""YOLOv3's building blocks."""

from torch import Tensor, nn
from torch.nn import functional

from edgehelmet.models.blocks import ConvUnit


class LeakyUnit(ConvUnit):
    """Convolution, batch norm, leaky ReLU: the paper's CBL."""

    def activate(self, features: Tensor) -> Tensor:
        return functional.leaky_relu(features, 0.1, inplace=True)


class ResidualUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = LeakyUnit(channels, channels // 2)
        self.widen = LeakyUnit(channels // 2, channels, 3)

    def forward(self, features: Tensor) -> Tensor:
        refined: Tensor = self.widen(self.narrow(features))
        return features + refined


def residual_stack(channels: int, units: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualUnit(channels) for _ in range(units)))


def five_convolutions(inputs: int, width: int) -> nn.Sequential:
    """YOLOv3's CBL x 5."""
    pairs = [(LeakyUnit(width, 2 * width, 3), LeakyUnit(2 * width, width)) for _ in range(2)]
    return nn.Sequential(LeakyUnit(inputs, width), *pairs[0], *pairs[1])


def res2(inputs: int, width: int) -> nn.Sequential:
    """The paper's stand-in for CBL x 5. It is two Darknet units, and no Res2Net."""
    return nn.Sequential(LeakyUnit(inputs, width), residual_stack(width, 2))
