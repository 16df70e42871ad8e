import math

import pytest

torch = pytest.importorskip("torch")

from edgehelmet.heads import output_shapes
from edgehelmet.training.assign import CELLS_PER_BOX, Targets, assign
from edgehelmet.training.iou import BOX_LOSSES, BoxPairs
from edgehelmet.training.loss import detection_loss, distribution_focal_loss


def rows(*values):
    return torch.tensor(values, dtype=torch.float32).reshape(len(values), -1)


# A 4x2 box at (2, 2) against a 4x3 box at the origin: overlap 2, union 18, hull 6x4, centres (2, 1.5) apart.
IOU, DISTANCE = 2 / 18, 6.25 / 52
ASPECT = 4 / math.pi**2 * (math.atan(4 / 3) - math.atan(4 / 2)) ** 2
GAMMA = 2 - (1 - 2 * math.sin(math.asin(1.5 / 2.5) - math.pi / 4) ** 2)
BY_HAND = {
    "giou": 1 - IOU + 6 / 24,
    "diou": 1 - IOU + DISTANCE,
    "ciou": 1 - IOU + DISTANCE + ASPECT**2 / (1 - IOU + ASPECT),
    "siou": 1 - IOU + (2 - math.exp(-GAMMA / 9) - math.exp(-GAMMA * 2.25 / 16) + (1 - math.exp(-1 / 3)) ** 4) / 2,
    "efficient-iou": 1 - IOU + DISTANCE + 1 / 16,
    "eiou": 1 - IOU + 6 / 24 + 1 - 1.25 / math.hypot(2, 1.5, 1.25),  # the anchor is the true centre; the lift is 5/4
}


def box_loss(name, predicted):
    return BOX_LOSSES[name](BoxPairs(predicted, rows([0, 0, 4, 3]), rows([2, 1.5])))


@pytest.mark.parametrize("name", BOX_LOSSES)
def test_box_losses_by_hand(name):
    assert box_loss(name, rows([2, 2, 6, 4])).item() == pytest.approx(BY_HAND[name], abs=1e-5)


@pytest.mark.parametrize("name", BOX_LOSSES)
@pytest.mark.parametrize("predicted", [[0, 0, 4, 3], [2, 1.5, 2, 1.5], [0, 1, 4, 4], [900, 900, 901, 901]])
def test_box_losses_have_finite_gradients_and_are_zero_only_when_perfect(name, predicted):
    box = rows(predicted).requires_grad_()
    loss = box_loss(name, box)
    loss.backward()
    assert box.grad.isfinite().all()
    assert (loss.item() < 1e-5) == (predicted == [0, 0, 4, 3])


def test_dfl_is_least_on_the_two_bins_around_the_distance():
    logits = torch.full((4, 16), -50.0)
    logits[:, 2], logits[:, 3] = math.log(0.75), math.log(0.25)
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert distribution_focal_loss(logits.reshape(1, 64), torch.full((1, 4), 2.25)).item() == pytest.approx(entropy)


def test_assignment():
    anchors = torch.cartesian_prod(torch.arange(8.0), torch.arange(8.0)) * 8 + 4
    predicted = torch.cat([anchors - 20, anchors + 20], 1).expand(2, -1, -1)
    targets = Targets(
        torch.tensor([0, 0, 1]), rows([0, 0, 40, 40], [8, 8, 48, 48], [31, 31, 33, 33]), torch.tensor([0, 1, 1])
    )
    result = assign(torch.zeros(2, 64, 2), predicted, anchors, targets)
    cells = list(zip(targets.image_ids[result.box_ids].tolist(), result.cell_ids.tolist(), strict=True))
    assert len(set(cells)) == len(cells), "a cell learns one box"
    assert 0 < result.box_ids.bincount().min() <= result.box_ids.bincount().max() <= CELLS_PER_BOX
    perfect = result.quality > 0.999
    assert sorted(anchors[result.cell_ids[perfect]].tolist()) == [[20, 20], [28, 28]]


def test_a_batch_with_no_boxes_only_lowers_scores():
    outputs = [torch.zeros(shape, requires_grad=True) for shape in output_shapes(2, 2, 64, 64)]
    none = torch.zeros(0, dtype=torch.long)
    terms = detection_loss(outputs, Targets(none, torch.zeros(0, 4), none), BOX_LOSSES["eiou"])
    terms.sum().backward()
    assert terms.tolist() == pytest.approx([0, 2 * 2 * 84 * math.log(2), 0])
    assert (outputs[1].grad > 0).all()
