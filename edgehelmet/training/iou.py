"""Overlap of paired xyxy boxes [P, 4], and the box loss built on it."""

import torch
from torch import Tensor

EPSILON = 1e-7


def _area(xyxy: Tensor) -> Tensor:
    return (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=0).prod(1)


def centre(xyxy: Tensor) -> Tensor:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def iou_and_union(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    overlap = _area(torch.cat([predicted[:, :2].maximum(true[:, :2]), predicted[:, 2:].minimum(true[:, 2:])], 1))
    union = _area(predicted) + _area(true) - overlap + EPSILON
    return overlap / union, union


def eiou_loss(predicted: Tensor, true: Tensor, anchors: Tensor) -> Tensor:
    """The paper's 1 - GIoU + (1 - cos θ), which is not Efficient-IoU.

    θ lies between the vectors from the anchor point to the two centres. Both get a third coordinate, a quarter of
    the true box's diagonal, so that neither can vanish and take the gradient to infinity.
    """
    iou, union = iou_and_union(predicted, true)
    hull = _area(torch.cat([predicted[:, :2].minimum(true[:, :2]), predicted[:, 2:].maximum(true[:, 2:])], 1)) + EPSILON
    lift = (true[:, 2:] - true[:, :2]).norm(dim=1, keepdim=True) / 4 + EPSILON
    to_predicted, to_true = (torch.cat([centre(box) - anchors, lift], 1) for box in (predicted, true))
    cosine = torch.cosine_similarity(to_predicted, to_true)
    return 1 - (iou - (hull - union) / hull) + (1 - cosine)
