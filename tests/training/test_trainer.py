import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from edgehelmet.data import Dataset, Sample
from edgehelmet.errors import UserError
from edgehelmet.models.checkpoint import load_checkpoint
from edgehelmet.training.augment import Augmenter
from edgehelmet.training.trainer import Recipe, Trainer

QUICK = Recipe(batch=4, crop=96, size=160, minutes=0.01)


def test_boxes_follow_the_pixels(tmp_path):
    image = np.zeros((300, 400, 3), np.uint8)
    image[90:150, 100:180] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    augmenter = Augmenter([Sample(tmp_path / "a.png", 400, 300, np.float32([[100, 90, 180, 150]]), np.int32([1]))], 640)
    rng = np.random.default_rng(0)
    checked = 0
    for picture in augmenter.crops(30, 320, rng) + augmenter.frames(640 * 480 * 4, rng):
        for x1, y1, x2, y2 in picture.xyxy.round().astype(int):
            assert picture.image[y1 + 2 : y2 - 2, x1 + 2 : x2 - 2].min() > 140
            checked += 1
    assert checked > 30


def test_it_learns_and_resumes_exactly(drawn_set, tmp_path):
    dataset = Dataset([drawn_set])
    trainer = Trainer(dataset, QUICK, tmp_path)
    losses = [trainer.step(0.1).sum() for _ in range(60)]
    assert sum(losses[-10:]) < 0.8 * sum(losses[:10])
    trainer.save_state()
    resumed = Trainer(dataset, QUICK, tmp_path)
    for done in (0.2, 0.95, 0.96):
        torch.testing.assert_close(resumed.step(done), trainer.step(done))


def test_a_run_ends_in_a_checkpoint_and_is_not_overwritten(drawn_set, tmp_path):
    Trainer(Dataset([drawn_set]), QUICK, tmp_path).run()
    _, info = load_checkpoint(tmp_path / "model.safetensors")
    assert info.provenance["steps"] > 0
    assert "val_map50" in info.provenance
    with pytest.raises(UserError, match="finished run"):
        Trainer(Dataset([drawn_set]), QUICK, tmp_path)


def test_another_run_is_not_resumed(drawn_set, tmp_path):
    Trainer(Dataset([drawn_set]), QUICK, tmp_path).save_state()
    with pytest.raises(UserError, match="another run"):
        Trainer(Dataset([drawn_set]), QUICK.model_copy(update={"seed": 1}), tmp_path)
