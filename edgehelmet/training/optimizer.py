"""Muon for the hidden convolutions and AdamW for the rest."""

import torch
from torch import Tensor, nn

from edgehelmet.models.blocks import ConvUnit

MUON_RATE, ADAMW_RATE = 0.008, 0.003
MUON_DECAY = 0.04


class Optimizer:
    """Takes a model that is already channels-last and on its device."""

    def __init__(self, model: nn.Module) -> None:
        hidden = [
            unit.conv.weight for unit in model.modules() if isinstance(unit, ConvUnit) and unit.conv.in_channels > 3
        ]
        rest = [parameter for parameter in model.parameters() if all(parameter is not weight for weight in hidden)]
        # torch's Muon takes matrices only, so it gets views that share the kernels' memory.
        self._matrices = {weight: _as_matrix(weight.detach()) for weight in hidden}
        self._optimizers = {
            "muon": torch.optim.Muon(self._matrices.values(), MUON_RATE, MUON_DECAY),
            "adamw": torch.optim.AdamW(rest, ADAMW_RATE, (0.9, 0.99), weight_decay=0, fused=True),
        }

    def step(self, rate_factor: float) -> None:
        for weight, matrix in self._matrices.items():
            assert weight.grad is not None
            matrix.grad = _as_matrix(weight.grad)
        for optimizer in self._optimizers.values():
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate_factor
            optimizer.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{index}.{key}": tensor
            for name, optimizer in self._optimizers.items()
            for index, state in optimizer.state_dict()["state"].items()
            for key, tensor in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        saved = {name: optimizer.state_dict() for name, optimizer in self._optimizers.items()}
        for path, tensor in tensors.items():
            name, index, key = path.split(".")
            like = self._optimizers[name].param_groups[0]["params"][int(index)]
            # Fused AdamW walks raw memory, so its moments must be laid out as their parameter is.
            laid_out = torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
            saved[name]["state"].setdefault(int(index), {})[key] = laid_out
        for name, optimizer in self._optimizers.items():
            optimizer.load_state_dict(saved[name])


def _as_matrix(kernels: Tensor) -> Tensor:
    return kernels.permute(0, 2, 3, 1).view(len(kernels), -1)
