import shutil

import cv2
import numpy as np
import pytest

from edgehelmet import Detector
from edgehelmet.data import Dataset
from edgehelmet.errors import DataError
from edgehelmet.quantize.calibrate import calibrate, choose_samples
from edgehelmet.quantize.ranges import Histogram
from tests.conftest import ROOT


@pytest.mark.parametrize("scale", [1e-3, 1, 500])
def test_a_range_covers_the_bulk_and_not_a_stray_value(scale):
    histogram = Histogram()
    for seed in range(4):
        histogram.add(np.random.default_rng(seed).uniform(-scale, scale, 10**6).astype(np.float32))
    assert histogram.least_error_range() == pytest.approx(scale, rel=0.03)
    histogram.add(np.float32([3 * scale]))
    assert scale <= histogram.least_error_range() < 2 * scale


def test_a_fresh_calibration_gives_a_working_engine(model, drawn_set, site, tmp_path):
    calibration = calibrate(model, Dataset([drawn_set]))
    assert calibration.provenance["images"] == 18, "the train split, and only that"
    folder = model.copy_to(tmp_path, calibrated=False).with_calibration(calibration)
    assert np.bincount(Detector(folder, "int8")(site).class_ids).tolist() == [8, 7]


def test_blank_images_do_not_count(model, drawn_set, tmp_path):
    shutil.copytree(drawn_set, tmp_path / "set")
    for path in sorted((tmp_path / "set/train").glob("*.png"))[1:]:
        cv2.imwrite(str(path), np.zeros((36, 64, 3), np.uint8))
    with pytest.raises(DataError, match=r"gives 1$"):
        calibrate(model, Dataset([tmp_path / "set"]))


def test_the_bundled_calibration_follows_its_recipe(model, shwd):
    recipe = model.calibration.provenance
    chosen = choose_samples(shwd.split("train"), recipe["images"], recipe["seed"])
    assert sorted(sample.path.stem for sample in chosen) == (ROOT / "calibration/images.txt").read_text().split()
    assert sum(0 in sample.class_ids for sample in chosen) > len(chosen) / 2
