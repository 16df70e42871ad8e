"""Frames from images, folders and videos."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from edgehelmet.errors import DataError
from edgehelmet.images import MAX_PIXELS, Image, is_image, read_image

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ts", ".mts", ".mpg", ".mpeg"}
)
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class SourceFrame:
    path: Path
    index: int
    image: Image
    fps: float | None = None  # None for a still


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")


def _media_files(folder: Path) -> list[Path]:
    """The images and videos in and below a folder."""
    files = sorted(path for path in folder.rglob("*") if (is_image(path) or is_video(path)) and path.is_file())
    if not files:
        raise DataError(f"{folder} holds no images or videos")
    return files


def read_frames(sources: Iterable[Path], on_error: Callable[[DataError], None] | None = None) -> Iterator[SourceFrame]:
    """With `on_error`, a file that cannot be read goes there and the rest are still done."""
    for source in sources:
        try:
            if source.is_dir():
                yield from read_frames(_media_files(source), on_error)
            elif is_video(source):
                yield from _read_video(source)
            else:
                yield SourceFrame(source, 0, read_image(source))
        except DataError as error:
            if on_error is None:
                raise
            on_error(error)


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Decode the next item on a thread while the caller works on this one."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, iterator, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, iterator, None)
            yield item


def _read_video(path: Path) -> Iterator[SourceFrame]:
    if not path.is_file():
        raise DataError(f"{path}: No such file or directory")
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)  # absolute, so that no name reads as a protocol
    try:
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise DataError(f"{path} has more than {MAX_PIXELS:,} pixels a frame")
        fps, stated = capture.get(cv2.CAP_PROP_FPS) or 25, capture.get(cv2.CAP_PROP_FRAME_COUNT)
        index, seconds = 0, 0.0
        while (read := capture.read())[0]:
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield SourceFrame(path, index, np.asarray(read[1], np.uint8), fps)
            index += 1
        if index == 0:
            raise DataError(f"{path} is damaged, or no video that FFmpeg can decode")
        # The stated count is only an estimate where the frame rate varies, so the clock has to agree.
        if max(index / fps, seconds) < 0.98 * stated / fps - 1:
            raise DataError(f"{path} breaks off after {index} of its {stated:.0f} frames")
    finally:
        capture.release()
