"""From a tensor's values to the magnitude that becomes 127."""

import numpy as np
from numpy.typing import NDArray

from edgehelmet.graph.qdq import INT8_MAX

CLIPPING_WEIGHT = 4  # rounding errors cancel in the next sum; clipping errors add up, and lower the scores
_BINS = 0x7F80  # the upper halves of all finite positive floats
_MAGNITUDES = ((np.arange(_BINS, dtype=np.uint32) << 16) | 0x8000).view(np.float32).astype(np.float64)


class Histogram:
    """Counts magnitudes by their leading 16 bits. Those bins are 0.4% wide at any scale, so one pass is enough."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, values: NDArray[np.float32]) -> None:
        self._counts += np.bincount((values.reshape(-1).view(np.uint32) >> 16) & 0x7FFF, minlength=_BINS)[:_BINS]

    def least_error_range(self) -> float:
        """The range at which rounding and clipping together do the least harm."""
        used = np.flatnonzero(self._counts)
        magnitudes, counts = _MAGNITUDES[used], self._counts[used]
        ranges = magnitudes.max(initial=1e-4) * np.geomspace(1 / 16, 1, 97)
        clipping = (magnitudes - ranges[:, None]).clip(0) ** 2 @ counts
        rounding = counts.sum() * (ranges / INT8_MAX) ** 2 / 12
        return float(ranges[(CLIPPING_WEIGHT * clipping + rounding).argmin()])
