"""The Python interface."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from edgehelmet.detections import Detections
from edgehelmet.errors import DataError, UserError
from edgehelmet.folder import ModelFolder
from edgehelmet.frames import Frame, frame_size
from edgehelmet.images import read_image
from edgehelmet.locate import locate_model
from edgehelmet.runtime.decode import Thresholds
from edgehelmet.runtime.engines import Engine, choose_engine, usable_backends, usable_precisions
from edgehelmet.runtime.sources import SourceFrame, read_ahead, read_frames
from edgehelmet.shapes import Shape, bucket

log = logging.getLogger(__name__)


class Detector:
    """Finds helmets and bare heads. Threads may share one, and then take turns.

    The first frame of each aspect ratio loads an engine, and builds it if none is cached. `prepare` does so earlier.
    With `shape`, such as "384x640", one engine takes every frame.
    """

    def __init__(
        self,
        model: str | Path | ModelFolder | None = None,
        precision: str = "auto",
        backend: str = "auto",
        conf: float | None = None,
        shape: str | None = None,
    ) -> None:
        self.model = model if isinstance(model, ModelFolder) else locate_model(model)
        self.class_names = self.model.manifest.class_names
        self.conf = self.model.manifest.conf if conf is None else conf
        if not 0 <= self.conf <= 1:
            raise UserError(f"The confidence threshold lies between 0 and 1, not at {conf}")
        usable_precisions(self.model, next(usable_backends(backend, precision)), precision)  # fails now, not at a frame
        self._shape = Shape.parse(shape) if shape else None
        self._wanted = backend, precision
        self._engines: dict[Shape, Engine] = {}
        self._lock = threading.RLock()

    def __call__(self, frame: Frame | str | os.PathLike[str]) -> Detections:
        """From BGR bytes [H, W, 3] in host or GPU memory, or from an image file."""
        if isinstance(frame, str | os.PathLike):
            frame = read_image(Path(frame))
        with self._lock:
            return self.prepare(*frame_size(frame)).pipeline([frame], Thresholds.of(self.model.manifest, self.conf))[0]

    def stream(
        self, *sources: str | os.PathLike[str], on_error: Callable[[DataError], None] | None = None
    ) -> Iterator[tuple[SourceFrame, Detections]]:
        """Every frame of these images, videos and folders. Without `on_error`, an unreadable file raises."""
        for frame in read_ahead(read_frames(map(Path, sources), on_error)):
            yield frame, self(frame.image)

    def prepare(self, height: int, width: int) -> Engine:
        """The engine for frames of this size."""
        shape = self._shape or bucket(height, width, self.model.manifest.size)
        with self._lock:
            if shape not in self._engines:
                engine = choose_engine(self.model, *self._wanted, shape)
                if str(engine) not in map(str, self._engines.values()):
                    log.info("Using %s", engine)
                self._engines[shape] = engine
            return self._engines[shape]
