"""Scoring a detector on a labelled set, through the very path that it runs in use."""

from collections.abc import Sequence

from edgehelmet.data import Sample
from edgehelmet.detections import CLASS_NAMES
from edgehelmet.errors import ModelError
from edgehelmet.evaluation.accuracy import EVAL_CONF, Accuracy, score
from edgehelmet.folder import ModelFolder
from edgehelmet.progress import track
from edgehelmet.runtime.detector import Detector


def evaluate(
    model: ModelFolder, precision: str, backend: str, samples: Sequence[Sample], shape: str | None = None
) -> Accuracy:
    if model.manifest.class_names != CLASS_NAMES:
        raise ModelError(
            f"{model.manifest.name} has the classes {model.manifest.class_names}, and sets are read as {CLASS_NAMES}"
        )
    stream = Detector(model, precision, backend, EVAL_CONF, shape).stream(*(sample.path for sample in samples))
    return score(
        samples,
        [found for _, found in track(stream, f"Evaluating {backend} {precision}", len(samples))],
        model.manifest.conf,
    )
