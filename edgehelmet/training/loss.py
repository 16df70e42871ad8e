"""EC-YOLOv8's loss: binary cross-entropy for classes, an IoU loss and distribution focal loss for boxes."""

import torch
from torch import Tensor
from torch.nn import functional

from edgehelmet.heads import BINS, STRIDES
from edgehelmet.training.assign import Targets, assign
from edgehelmet.training.iou import BoxLoss, BoxPairs

BOX_GAIN, CLASS_GAIN, DFL_GAIN = 7.5, 1.0, 1.5


def detection_loss(outputs: list[Tensor], targets: Targets, box_loss: BoxLoss) -> Tensor:
    """The weighted box, class and DFL terms, as [3]."""
    box_logits, logits = (torch.cat([level.flatten(2).mT for level in outputs[first::2]], 1) for first in (0, 1))
    logits = logits.float()
    anchors, strides = _cells(outputs[::2])
    assignment = assign(logits, _boxes(box_logits.detach().float(), anchors, strides), anchors, targets)

    image_ids, cell_ids = targets.image_ids[assignment.box_ids], assignment.cell_ids
    wanted = torch.zeros_like(logits)
    wanted[image_ids, cell_ids, targets.class_ids[assignment.box_ids]] = assignment.quality
    class_loss = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")

    true, anchors, strides = targets.xyxy[assignment.box_ids], anchors[cell_ids], strides[cell_ids]
    box_logits = box_logits[image_ids, cell_ids].float()
    overlap_loss = box_loss(BoxPairs(_boxes(box_logits, anchors, strides), true, anchors)) @ assignment.quality
    distances = torch.cat([anchors - true[:, :2], true[:, 2:] - anchors], 1) / strides
    dfl = distribution_focal_loss(box_logits, distances) @ assignment.quality
    return torch.stack([BOX_GAIN * overlap_loss, CLASS_GAIN * class_loss, DFL_GAIN * dfl]) / wanted.sum().clamp(min=1)


def distribution_focal_loss(box_logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins around each true distance [P, 4], averaged over the sides."""
    bins = torch.arange(BINS, device=distances.device)
    wanted = (1 - (distances.clamp(0, BINS - 1)[..., None] - bins).abs()).clamp(min=0)
    return -(wanted * torch.unflatten(box_logits, -1, (4, BINS)).log_softmax(-1)).sum(-1).mean(-1)


def _cells(levels: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The centres [cells, 2] and strides [cells, 1] of all cells."""
    anchors, strides = [], []
    for stride, level in zip(STRIDES, levels, strict=True):
        rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
        anchors.append(torch.cartesian_prod(rows, columns).flip(1) * stride)
        strides.append(torch.full_like(anchors[-1][:, :1], stride))
    return torch.cat(anchors), torch.cat(strides)


def _boxes(box_logits: Tensor, anchors: Tensor, strides: Tensor) -> Tensor:
    bins = torch.arange(BINS, dtype=torch.float32, device=anchors.device)
    distances = (torch.unflatten(box_logits, -1, (4, BINS)).softmax(-1) @ bins) * strides
    return torch.cat([anchors - distances[..., :2], anchors + distances[..., 2:]], -1)
