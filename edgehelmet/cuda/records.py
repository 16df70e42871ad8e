"""The structs of kernels/common.cuh, as NumPy types."""

import numpy as np

from edgehelmet.heads import STRIDES

JOB = np.dtype(
    [
        ("frame", "u8"),
        ("pitch", "i8"),
        *((name, "i4") for name in ("frame_height", "frame_width", "top", "left", "height", "width")),
        ("min_logit", "f4"),
        ("max_iou", "f4"),
        ("candidates", "i4"),
        ("unused", "i4"),
    ]
)
LEVEL = np.dtype(
    [("boxes", "u8"), ("classes", "u8"), *((name, "i4") for name in ("height", "width", "stride", "first_cell"))]
)
HEADS = np.dtype([("levels", LEVEL, len(STRIDES)), ("classes", "i4"), ("cells", "i4")])
CANDIDATE = np.dtype([("box", "f4", 4), ("key", "u8"), ("logit", "f4"), ("class_id", "i4")])
KEY_BYTES = CONTENDER_BYTES = 8
