import math

import pytest

torch = pytest.importorskip("torch")

from edgehelmet.heads import output_shapes
from edgehelmet.training.assign import CELLS_PER_BOX, Targets, assign
from edgehelmet.training.iou import eiou_loss
from edgehelmet.training.loss import detection_loss, distribution_focal_loss


def rows(*values):
    return torch.tensor(values, dtype=torch.float32).reshape(len(values), -1)


def test_eiou_by_hand():
    # Overlap 4, union 20, hull 24. The lift is 5/4, so the vectors are (2, 1, 1.25) and (0, 0, 1.25).
    giou, cosine = 4 / 20 - 4 / 24, 1.25 / math.hypot(2, 1, 1.25)
    assert eiou_loss(rows([2, 1, 6, 4]), rows([0, 0, 4, 3]), rows([2, 1.5])).item() == pytest.approx(
        2 - giou - cosine, abs=1e-5
    )


@pytest.mark.parametrize("predicted", [[0, 0, 4, 3], [2, 1.5, 2, 1.5], [900, 900, 901, 901]])
def test_eiou_has_finite_gradients_and_is_zero_only_when_perfect(predicted):
    box = rows(predicted).requires_grad_()
    loss = eiou_loss(box, rows([0, 0, 4, 3]), rows([2, 1.5]))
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
    terms = detection_loss(outputs, Targets(none, torch.zeros(0, 4), none))
    terms.sum().backward()
    assert terms.tolist() == pytest.approx([0, 2 * 2 * 84 * math.log(2), 0])
    assert (outputs[1].grad > 0).all()
