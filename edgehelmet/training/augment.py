"""Training pictures: crops near the scale of inference, since shrinking whole images loses the small heads."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgehelmet.boxes import box_area
from edgehelmet.data import Sample
from edgehelmet.heads import PAD
from edgehelmet.images import Image, read_image
from edgehelmet.runtime.letterbox import Placement
from edgehelmet.shapes import Shape, bucket

CACHE_BYTES = 6_000_000_000
MIN_VISIBLE = 0.3  # a box cut down to less than this share is no longer labelled


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image
    xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int32]


class Augmenter:
    def __init__(self, samples: Iterable[Sample], size: int) -> None:
        self._samples = list(samples)
        self._size = size
        self._cache: dict[int, Picture] = {}
        self._cached_bytes = 0
        self._buckets = np.array([bucket(sample.height, sample.width, size) for sample in self._samples])
        self._odds = _class_balanced_odds(self._samples)

    def crops(self, count: int, side: int, rng: np.random.Generator) -> list[Picture]:
        """Square crops, about half of them mosaics of four images."""
        pictures = []
        for _ in range(count):
            x, y = rng.integers(side // 4, 3 * side // 4, 2).tolist()
            quarters = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
            canvas = np.empty((side, side, 3), np.uint8)
            boxes, class_ids = [], []
            for left, top, right, bottom in quarters if rng.random() < 0.6 else [(0, 0, side, side)]:
                tile = self._crop(Shape(bottom - top, right - left), rng)
                canvas[top:bottom, left:right] = tile.image
                boxes.append(tile.xyxy + np.array([left, top] * 2, np.float32))
                class_ids.append(tile.class_ids)
            pictures.append(Picture(canvas, np.concatenate(boxes), np.concatenate(class_ids)))
        return pictures

    def frames(self, pixels: int, rng: np.random.Generator) -> list[Picture]:
        """Whole images of one shape, `pixels` in all. ECA pools over the frame, so it has to see some."""
        shape = Shape(*self._buckets[rng.choice(len(self._samples), p=self._odds)].tolist())
        odds = self._odds * (self._buckets == shape).all(axis=1)
        if odds.sum() < 0.25:  # batch norm needs every kind of scene, and a rare shape holds only some
            odds = self._odds
        pictures = []
        for index in rng.choice(len(odds), max(2, round(pixels / np.prod(shape))), p=odds / odds.sum()):
            source = self._source(index)
            size = np.array(source.image.shape[1::-1])
            scale = np.exp(rng.uniform(-0.2, 0.15)) * np.ones(2)
            pictures.append(_view(source, shape, size / 2 + rng.uniform(-16, 16, 2), scale, rng))
        return pictures

    def _crop(self, shape: Shape, rng: np.random.Generator) -> Picture:
        source = self._source(rng.choice(len(self._samples), p=self._odds))
        size = np.array(source.image.shape[1::-1])
        scale = np.exp(rng.uniform(-0.45, 0.35) + rng.uniform(-0.07, 0.07, 2))
        centre = rng.random(2) * size
        if len(source.xyxy) and rng.random() < 0.8:
            box = source.xyxy[rng.integers(len(source.xyxy))]
            if (box[2:] - box[:2]).min() > 28 and rng.random() < 0.35:
                scale *= rng.uniform(0.35, 0.7)  # helmets are mostly photographed close, and met far away
            centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.35, 0.35, 2) * shape[::-1] / scale
        reach = np.minimum(np.array(shape[::-1]) * 0.45 / scale, size / 2)  # leaves a little padding in view
        return _view(source, shape, centre.clip(reach, size - reach), scale, rng)

    def _source(self, index: int) -> Picture:
        """The sample at the size of inference."""
        if index in self._cache:
            return self._cache[index]
        sample = self._samples[index]
        place = Placement.fit(sample.height, sample.width, Shape(self._size, self._size))
        shrinks = place.width < sample.width
        image = cv2.resize(
            read_image(sample.path),
            (place.width, place.height),
            interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR,
        )
        scale = np.array([place.width / sample.width, place.height / sample.height] * 2, np.float32)
        picture = Picture(np.asarray(image, np.uint8), sample.xyxy * scale, sample.class_ids)
        if self._cached_bytes < CACHE_BYTES:
            self._cache[index] = picture
            self._cached_bytes += image.nbytes
        return picture


def _class_balanced_odds(samples: list[Sample]) -> NDArray[np.float64]:
    """Draw an image more often the rarer its rarest class is."""
    counts = np.bincount(np.concatenate([sample.class_ids for sample in samples]), minlength=1)
    rarity = (max(counts.max(), 1) / np.maximum(counts, 1)) ** 0.25
    odds = np.array([rarity[sample.class_ids].max(initial=1) for sample in samples])
    return np.asarray(odds / odds.sum())


def _view(
    source: Picture, shape: Shape, centre: NDArray[np.float64], scale: NDArray[np.float64], rng: np.random.Generator
) -> Picture:
    """`source` scaled about `centre` into `shape`, perhaps mirrored, in other light."""
    scale = scale * [rng.choice([-1, 1]), 1]
    shift = np.array(shape[::-1]) / 2 - centre * scale
    pixel_shift = shift + (scale - 1) / 2  # OpenCV counts from pixel centres, boxes from pixel edges
    matrix = np.array([[scale[0], 0, pixel_shift[0]], [0, scale[1], pixel_shift[1]]])
    # Nearest stands in for the aliasing that bilinear leaves on a large frame.
    flags = cv2.INTER_NEAREST if rng.random() < 0.2 else cv2.INTER_LINEAR
    image = cv2.warpAffine(source.image, matrix, shape[::-1], flags=flags, borderValue=(PAD,) * 3)

    whole = np.sort(source.xyxy.reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4).astype(np.float32)
    seen = whole.clip(0, np.array(shape[::-1] * 2, np.float32))
    kept = (box_area(seen) > MIN_VISIBLE * box_area(whole)) & (seen[:, 2:] - seen[:, :2] >= 2).all(axis=1)
    return Picture(_relight(np.asarray(image, np.uint8), rng), seen[kept], source.class_ids[kept])


def _relight(image: Image, rng: np.random.Generator) -> Image:
    if rng.random() < 0.25:
        return image
    hue, saturation, value = rng.uniform(-1, 1, 3) * [4, 0.6, 0.4]
    levels = np.arange(256)
    table = np.stack([(levels + hue) % 180, levels * (1 + saturation), levels * (1 + value)], axis=1)
    shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None])
    return np.asarray(cv2.cvtColor(shifted, cv2.COLOR_HSV2BGR), np.uint8)
