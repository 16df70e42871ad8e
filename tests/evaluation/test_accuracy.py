import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgehelmet import Detector
from edgehelmet.data import Sample
from edgehelmet.detections import Detections
from edgehelmet.errors import DataError
from edgehelmet.evaluation.accuracy import score
from edgehelmet.evaluation.evaluate import evaluate
from edgehelmet.evaluation.threshold import best_threshold


def by_pycocotools(samples, found):
    def entries(image_id, xyxy, class_ids, scores):
        for (x1, y1, x2, y2), class_id, conf in zip(xyxy.tolist(), class_ids.tolist(), scores, strict=True):
            box = [x1, y1, x2 - x1, y2 - y1]
            yield {
                "image_id": image_id,
                "category_id": class_id,
                "bbox": box,
                "area": box[2] * box[3],
                "score": float(conf),
            }

    truths = [each for index, s in enumerate(samples) for each in entries(index, s.xyxy, s.class_ids, s.class_ids)]
    guesses = [
        each for index, d in enumerate(found) for each in list(entries(index, d.xyxy, d.class_ids, d.scores))[:300]
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(samples))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [each | {"id": number, "iscrowd": 0} for number, each in enumerate(truths, 1)],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(guesses), "bbox")
    evaluation.params.maxDets = [300]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]
    return precision[0][precision[0] >= 0].mean(), precision[precision >= 0].mean()


def crowd(rng, heads):
    corners = np.stack(np.divmod(np.arange(heads), 20), axis=1) * 30
    return Sample(
        None, 640, 640, np.hstack([corners, corners + 20]).astype(np.float32), rng.integers(0, 2, heads, np.int32)
    )


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    samples, found = [crowd(rng, heads) for heads in (0, 3, 40, 162)], []
    for sample in samples:
        xyxy = np.vstack([sample.xyxy, sample.xyxy, [[0, 0, 9, 9]]]).astype(np.float32)
        class_ids = np.concatenate([sample.class_ids, rng.integers(0, 2, len(sample.xyxy) + 1)]).astype(np.int32)
        found.append(
            Detections(
                xyxy + rng.normal(0, 1.5, xyxy.shape).astype("f"), -np.sort(-rng.random(len(xyxy), "f")), class_ids
            )
        )
    accuracy = score(samples, found)
    assert (accuracy.map50, accuracy.map50_95) == pytest.approx(by_pycocotools(samples, found), abs=1e-9)


def test_eval_agrees_with_pycocotools_on_real_images(model, shwd):
    samples, detector = shwd.split("val")[::10], Detector(conf=0.001)
    accuracy = evaluate(model, "auto", "auto", samples)
    assert (accuracy.map50, accuracy.map50_95) == pytest.approx(
        by_pycocotools(samples, [detector(s.path) for s in samples]), abs=1e-9
    )


def test_a_perfect_answer_on_a_crowd_of_one_class_scores_one():
    sample = crowd(np.random.default_rng(0), 162)
    sample.class_ids[:] = 1
    accuracy = score([sample], [Detections(sample.xyxy, np.ones(162, "f"), sample.class_ids)])
    assert (accuracy.map50_95, list(accuracy.classes)) == (pytest.approx(1), ["no_helmet"])


def test_nothing_found_scores_zero_and_nothing_labelled_is_an_error():
    rng, nothing = np.random.default_rng(0), Detections(np.zeros((0, 4), "f"), np.zeros(0, "f"), np.zeros(0, np.int32))
    assert score([crowd(rng, 4)], [nothing]).map50 == 0
    with pytest.raises(DataError, match="nothing to score"):
        score([crowd(rng, 0)], [nothing])


def test_the_threshold_parts_hits_from_repeats():
    sample = crowd(np.random.default_rng(0), 10)
    found = Detections(
        np.tile(sample.xyxy, (2, 1)), np.repeat(np.float32([0.5, 0.435]), 10), np.tile(sample.class_ids, 2)
    )
    assert best_threshold([sample], [found]) == 0.44


def test_the_bundled_model_is_accurate_and_int8_keeps_that(model, shwd):
    samples = shwd.split("val")
    in_float, in_int8 = (evaluate(model, precision, "auto", samples) for precision in ("fp32", "int8"))
    assert in_float.map50 > 0.8
    assert in_int8.map50_95 > in_float.map50_95 - 0.015
