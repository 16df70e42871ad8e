"""The operating threshold: the score above which a box counts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgehelmet.boxes import pairwise_iou
from edgehelmet.data import Sample
from edgehelmet.detections import Detections

_CANDIDATES = np.arange(10, 81) / 100


def best_threshold(samples: Sequence[Sample], found: Sequence[Detections]) -> float:
    """The threshold with the best F1 at IoU 0.5, averaged over the classes."""
    found = [detections.above(_CANDIDATES[0]) for detections in found]
    hits = np.concatenate([_hits(sample, detections) for sample, detections in zip(samples, found, strict=True)])
    passes = np.concatenate([detections.scores for detections in found]) > _CANDIDATES[:, None]
    guessed = np.concatenate([detections.class_ids for detections in found])
    f1 = np.zeros(len(_CANDIDATES))
    for class_id, labelled in enumerate(np.bincount(np.concatenate([sample.class_ids for sample in samples]))):
        claims = passes & (guessed == class_id)
        f1 += 2 * (claims & hits).sum(axis=1) / np.maximum(claims.sum(axis=1) + labelled, 1)
    return float(_CANDIDATES[f1.argmax()])


def _hits(sample: Sample, detections: Detections) -> NDArray[np.bool_]:
    overlaps = pairwise_iou(detections.xyxy, sample.xyxy) * (detections.class_ids[:, None] == sample.class_ids)
    hits = np.zeros(len(detections), bool)
    for index, row in enumerate(overlaps):
        if row.max(initial=0) >= 0.5:
            hits[index] = True
            overlaps[:, row.argmax()] = 0
    return hits
