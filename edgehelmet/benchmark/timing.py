"""Timing contenders side by side."""

from collections.abc import Callable, Sequence

import numpy as np
import PIL.Image
import PIL.ImageOps
import pydantic

from edgehelmet.data import Sample
from edgehelmet.images import Image, read_image
from edgehelmet.progress import track
from edgehelmet.scenes import draw_site

FRAME_HEIGHT, FRAME_WIDTH = 1080, 1920
FRAMES = 12
ROUNDS = 10


class Latency(pydantic.BaseModel):
    """From a decoded frame in host memory to boxes, one frame at a time."""

    p50_ms: float
    p90_ms: float
    p99_ms: float
    fps: float
    frames: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Latency":
        p50, p90, p99 = 1000 * np.percentile(seconds, [50, 90, 99])
        return cls(p50_ms=p50, p90_ms=p90, p99_ms=p99, fps=len(seconds) / sum(seconds), frames=len(seconds))


def full_hd_frames(samples: Sequence[Sample]) -> list[Image]:
    """Samples from all over the set, scaled and cropped to fill a frame. Drawn sites if there are none."""
    if not samples:
        return [draw_site(FRAME_HEIGHT, FRAME_WIDTH, seed) for seed in range(FRAMES)]
    frames = []
    for index in np.linspace(0, len(samples) - 1, FRAMES).astype(int):
        image = PIL.Image.fromarray(read_image(samples[index].path))
        frames.append(np.array(PIL.ImageOps.fit(image, (FRAME_WIDTH, FRAME_HEIGHT))))
    return frames


def race(turns: Sequence[Callable[[], list[float]]], rounds: int = ROUNDS) -> list[Latency]:
    """The contenders take turns, so that a machine whose speed drifts favours none."""
    seconds: list[list[float]] = [[] for _ in turns]
    for _ in track(range(rounds), "Timing"):
        for turn, times in zip(turns, seconds, strict=True):
            times += turn()
    return [Latency.of(times) for times in seconds]
