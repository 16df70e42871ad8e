"""Geometry of xyxy boxes."""

import numpy as np
from numpy.typing import NDArray


def box_area(xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def pairwise_iou(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """IoU of each of `first` [A, 4] with each of `second` [B, 4], as [A, B]."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    overlap = (high - low).clip(0).prod(axis=2)
    union = box_area(first)[:, None] + box_area(second) - overlap
    return np.asarray(overlap / np.maximum(union, 1e-9), np.float32)
