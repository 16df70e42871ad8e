"""Task-aligned assignment: each box is learned by the cells that already score and locate it best."""

from dataclasses import dataclass

import torch
from torch import Tensor

from edgehelmet.heads import STRIDES
from edgehelmet.training.iou import centre, iou_and_union

CELLS_PER_BOX = 10
SCORE_POWER, IOU_POWER = 0.5, 6.0


@dataclass(frozen=True)
class Targets:
    """The labelled boxes of a batch, in one flat list."""

    image_ids: Tensor
    xyxy: Tensor
    class_ids: Tensor


@dataclass(frozen=True)
class Assignment:
    """Cell `cell_ids[i]` learns box `box_ids[i]`, towards the score `quality[i]`."""

    box_ids: Tensor
    cell_ids: Tensor
    quality: Tensor


@torch.no_grad()
def assign(logits: Tensor, xyxy: Tensor, anchors: Tensor, targets: Targets) -> Assignment:
    """From class logits [N, cells, classes], predicted boxes [N, cells, 4] and cell centres [cells, 2].

    Works on the list of (box, cell inside it) pairs: a crowd makes the dense table a hundred times larger.
    """
    middle = centre(targets.xyxy)
    reach = (targets.xyxy[:, 2:] - middle).clamp(min=STRIDES[0] / 2 + 0.01)  # the smallest head still gets a cell
    inside = ((anchors[:, 0] - middle[:, :1]).abs() < reach[:, :1]) & (
        (anchors[:, 1] - middle[:, 1:]).abs() < reach[:, 1:]
    )
    box_ids, cell_ids = inside.nonzero(as_tuple=True)
    image_ids = targets.image_ids[box_ids]
    iou, _ = iou_and_union(xyxy[image_ids, cell_ids], targets.xyxy[box_ids])
    alignment = logits[image_ids, cell_ids, targets.class_ids[box_ids]].sigmoid() ** SCORE_POWER * iou**IOU_POWER

    pairs = (_rank_within(box_ids, alignment) < CELLS_PER_BOX).nonzero()[:, 0]
    pairs = pairs[_rank_within((image_ids * len(anchors) + cell_ids)[pairs], iou[pairs]) == 0]  # one box for a cell
    box_ids, iou, alignment = box_ids[pairs], iou[pairs], alignment[pairs]

    def best_of_box(values: Tensor) -> Tensor:
        return values.new_zeros(len(middle)).scatter_reduce(0, box_ids, values, "amax")[box_ids]

    return Assignment(box_ids, cell_ids[pairs], alignment / best_of_box(alignment).clamp(min=1e-30) * best_of_box(iou))


def _rank_within(groups: Tensor, values: Tensor) -> Tensor:
    """Each value's place in its group, 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    grouped, regroup = groups[order].sort(stable=True)
    ranks = torch.empty_like(order)
    ranks[order[regroup]] = torch.arange(len(order), device=order.device) - torch.searchsorted(grouped, grouped)
    return ranks
