"""COCO's 101-point average precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pydantic
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from edgehelmet.data import Sample
from edgehelmet.detections import CLASS_NAMES, Detections
from edgehelmet.errors import DataError

EVAL_CONF = 0.001
MAX_BOXES = 300


class ClassAccuracy(pydantic.BaseModel):
    boxes: int
    ap50: float
    ap50_95: float


class Accuracy(pydantic.BaseModel):
    images: int
    map50: float
    map50_95: float
    classes: dict[str, ClassAccuracy]  # those that have a labelled box

    def __str__(self) -> str:
        return f"mAP50 {100 * self.map50:.1f}, mAP50-95 {100 * self.map50_95:.1f}"


def score(samples: Sequence[Sample], found: Sequence[Detections]) -> Accuracy:
    """Score what was found at EVAL_CONF in each sample."""
    truths, guesses = [], []
    for image_id, (sample, detections) in enumerate(zip(samples, found, strict=True)):
        truths += _annotations(image_id, sample.xyxy, sample.class_ids, np.ones(len(sample.xyxy), np.float32))
        guesses += _annotations(image_id, detections.xyxy, detections.class_ids, detections.scores)[:MAX_BOXES]
    if not truths:
        raise DataError(f"None of the {len(samples)} images has a labelled head, so there is nothing to score")

    evaluation = COCOeval_faster(_coco(len(samples), truths), _coco(len(samples), guesses), "bbox")
    evaluation.params.maxDets = [MAX_BOXES]
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e12]], ["all"]
    evaluation.evaluate()
    evaluation.accumulate()
    average = evaluation.eval["precision"][..., 0, 0].mean(axis=1)  # [IoU threshold, class]

    counts = np.bincount([truth["category_id"] for truth in truths], minlength=len(CLASS_NAMES))
    classes = {
        name: ClassAccuracy(boxes=counts[index], ap50=average[0, index], ap50_95=average[:, index].mean())
        for index, name in enumerate(CLASS_NAMES)
        if counts[index]
    }
    labelled = average[:, counts > 0]
    return Accuracy(images=len(samples), map50=labelled[0].mean(), map50_95=labelled.mean(), classes=classes)


def _annotations(
    image_id: int, xyxy: NDArray[np.float32], class_ids: NDArray[np.int32], scores: NDArray[np.float32]
) -> list[dict[str, Any]]:
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]).tolist()
    return [
        {
            "image_id": image_id,
            "category_id": class_id,
            "bbox": box,
            "area": box[2] * box[3],
            "score": conf,
            "iscrowd": 0,
        }
        for box, class_id, conf in zip(xywh, class_ids.tolist(), scores.tolist(), strict=True)
    ]


def _coco(images: int, annotations: list[dict[str, Any]]) -> COCO:
    for number, annotation in enumerate(annotations, 1):
        annotation["id"] = number
    return COCO(
        {
            "images": [{"id": image_id} for image_id in range(images)],
            "categories": [{"id": index, "name": name} for index, name in enumerate(CLASS_NAMES)],
            "annotations": annotations,
        }
    )
