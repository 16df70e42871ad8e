"""The one definition of decoding. cuda/kernels/decode.cu and nms.cu are its only twin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgehelmet.detections import Detections
from edgehelmet.folder import Manifest
from edgehelmet.heads import ANCHORS, BINS, MAX_LOG_SIZE, NMS_IOU, Layout
from edgehelmet.runtime.letterbox import Placement

_BIN_MOMENTS = np.stack([np.arange(BINS), np.ones(BINS)], axis=1).astype(np.float32)
_SIDE_SIGNS = np.array([-1, -1, 1, 1], np.float32)


@dataclass(frozen=True)
class Thresholds:
    conf: float
    iou: float = NMS_IOU
    per_class: bool = False

    @classmethod
    def of(cls, manifest: Manifest, conf: float) -> "Thresholds":
        return cls(conf, manifest.nms_iou, manifest.nms_per_class)

    @property
    def logit(self) -> float:
        """Scores are compared as logits, so that only survivors need a sigmoid."""
        conf = min(max(self.conf, 1e-30), 1 - 1e-16)
        return math.log(conf / (1 - conf))


# Boxes [K, 4] in the network's pixels, and the logits of their scores for each class [classes, K].
_Candidates = tuple[NDArray[np.float32], NDArray[np.float32]]


def decode(
    outputs: Sequence[NDArray[np.float32]], layout: Layout, place: Placement, thresholds: Thresholds
) -> Detections:
    """Boxes from one image's head tensors [C, H, W], in the order of edgehelmet.heads. Each has its best class."""
    xyxy, logits = candidates(outputs, layout, thresholds.logit)
    best, class_ids = logits.max(axis=0), logits.argmax(axis=0).astype(np.int32)
    kept = _suppress(xyxy, best, class_ids, thresholds)
    return to_detections(xyxy[kept], best[kept], class_ids[kept], place)


def candidates(outputs: Sequence[NDArray[np.float32]], layout: Layout, min_logit: float) -> _Candidates:
    """Before NMS: by level, then anchor, row and column."""
    return (_anchored if layout.anchors else _anchor_free)(outputs, layout, min_logit)


def _anchor_free(outputs: Sequence[NDArray[np.float32]], layout: Layout, min_logit: float) -> _Candidates:
    box_logits, class_logits, cells = [], [], []
    for stride, boxes, classes in zip(layout.strides, outputs[::2], outputs[1::2], strict=True):
        rows, columns = np.divmod(np.flatnonzero(classes.max(axis=0) > min_logit), classes.shape[2])
        box_logits.append(boxes.transpose(1, 2, 0)[rows, columns])
        class_logits.append(classes[:, rows, columns])
        cells.append(np.array([columns, rows, columns, rows, np.full(len(rows), stride)], np.float32))
    cell = np.concatenate(cells, axis=1).T
    xyxy = (cell[:, :4] + 0.5 + _SIDE_SIGNS * _distances(np.concatenate(box_logits))) * cell[:, 4:]
    return xyxy, np.concatenate(class_logits, axis=1)


def _anchored(outputs: Sequence[NDArray[np.float32]], layout: Layout, min_logit: float) -> _Candidates:
    assert layout.anchors is not None
    box_logits, class_logits, cells, anchor_ids = [], [], [], []
    for level, (stride, boxes, classes) in enumerate(zip(layout.strides, outputs[::2], outputs[1::2], strict=True)):
        by_anchor = classes.reshape(ANCHORS, -1, *classes.shape[1:])
        # No score is higher than its objectness.
        anchors, rows, columns = np.unravel_index(np.flatnonzero(by_anchor[:, 0] > min_logit), by_anchor[:, 0].shape)
        box_logits.append(boxes.reshape(ANCHORS, 4, *boxes.shape[1:])[anchors, :, rows, columns])
        class_logits.append(by_anchor[anchors, :, rows, columns])
        cells.append(np.array([columns, rows, np.full(len(rows), stride)], np.float32).T)
        anchor_ids.append(ANCHORS * level + anchors)
    raw, cell = np.concatenate(box_logits), np.concatenate(cells)
    centres = (cell[:, :2] + 0.5 + np.tanh(raw[:, :2] / 2) * (layout.anchors.reach / 2)) * cell[:, 2:]
    sizes = np.array(layout.anchors.sizes, np.float32)[np.concatenate(anchor_ids)]
    if layout.anchors.growth == "exp":
        halves = sizes / 2 * np.exp(raw[:, 2:].clip(-MAX_LOG_SIZE, MAX_LOG_SIZE))
    else:
        halves = sizes / 2 * np.square(1 + np.tanh(raw[:, 2:] / 2))

    # The logit of sigmoid(objectness) * sigmoid(class), from the odds against each.
    odds = np.exp(-np.concatenate(class_logits).T.clip(-40, 40))
    logits = -np.log(odds[0] + odds[1:] + odds[0] * odds[1:])
    passed = logits.max(axis=0) > min_logit
    return np.hstack([centres - halves, centres + halves])[passed], logits[:, passed]


def to_detections(
    xyxy: NDArray[np.float32], logits: NDArray[np.float32], class_ids: NDArray[np.int32], place: Placement
) -> Detections:
    """From what NMS kept, in the network's pixels."""
    xyxy = place.to_frame(xyxy)
    on_frame = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])
    return Detections(xyxy[on_frame], 1 / (1 + np.exp(-logits[on_frame])), class_ids[on_frame])


def _distances(box_logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of each side's distribution."""
    # The clip keeps exp finite, at a fraction of the cost of subtracting each row's maximum.
    moments = np.exp(box_logits.reshape(-1, BINS).clip(-80, 80)) @ _BIN_MOMENTS
    return np.asarray(moments[:, 0] / moments[:, 1], np.float32).reshape(-1, 4)


def _suppress(
    xyxy: NDArray[np.float32], logits: NDArray[np.float32], class_ids: NDArray[np.int32], thresholds: Thresholds
) -> NDArray[np.intp]:
    """Indices that greedy NMS keeps, best first; of equal scores the earlier cell wins. There is no cap."""
    order = np.argsort(-logits, kind="stable")
    xywh = xyxy[order]
    xywh[:, 2:] -= xywh[:, :2]
    groups = class_ids[order] * thresholds.per_class
    kept = np.zeros(len(order), bool)
    for group in set(groups.tolist()):
        members = np.flatnonzero(groups == group)
        # Its own sort is stable.
        chosen = cv2.dnn.NMSBoxes(xywh[members].tolist(), [1.0] * len(members), 0.0, thresholds.iou)
        kept[members[np.asarray(chosen, np.intp)]] = True
    return order[kept]
