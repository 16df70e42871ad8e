"""Measuring a model's activations on a sample of training images."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from edgehelmet.backends.onnxruntime import open_session
from edgehelmet.data import Dataset, Sample
from edgehelmet.errors import DataError
from edgehelmet.folder import GRAPH, REFERENCE, Calibration, ModelFolder
from edgehelmet.graph.carafe import lower_to_ops
from edgehelmet.graph.edit import serialize
from edgehelmet.graph.lower import load_graph
from edgehelmet.graph.qdq import scale_groups
from edgehelmet.heads import INPUT_NAME
from edgehelmet.images import Image, read_image
from edgehelmet.progress import track
from edgehelmet.quantize.ranges import Histogram
from edgehelmet.runtime.letterbox import letterbox, network_input
from edgehelmet.runtime.reference import Reference
from edgehelmet.shapes import Shape, bucket

DEFAULT_IMAGES = 256
MIN_IMAGES = 16
CROWD = 10
_BLANK_DEVIATION = 3


def choose_samples(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Take from each kind of scene in turn. Most of SHWD is classrooms, which would swamp a random sample."""
    kinds = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(samples)):
        kinds[frozenset(samples[index].class_ids), len(samples[index].class_ids) >= CROWD].append(samples[index])
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*kinds.values()))
    return list(itertools.islice(filter(None, in_turns), count))


def calibrate(model: ModelFolder, dataset: Dataset, images: int = DEFAULT_IMAGES, seed: int = 0) -> Calibration:
    """Memory does not grow with the number of images."""
    samples = choose_samples(dataset.training_split(), images, seed)
    _require_enough(len(samples), dataset)
    on_data, used = _measure(model, _canvases(samples, model.manifest.size))
    _require_enough(used, dataset)
    # A site whose heads are all small would otherwise clip, and miss, a worker who steps up to the camera.
    on_reference, _ = _measure(model, Reference.from_bytes(model.read(REFERENCE)).frames)
    return Calibration(
        graph_sha256=model.manifest.sha256[GRAPH],
        provenance={"data": str(dataset), "images": used, "seed": seed},
        ranges={name: round(max(on_data[name], on_reference[name]), 6) for name in sorted(on_data)},
    )


def _measure(model: ModelFolder, canvases: Iterable[Image]) -> tuple[dict[str, float], int]:
    """The range of each tensor, and how many canvases there were."""
    histograms: dict[str, Histogram] = {}
    for group in scale_groups(load_graph(model)):
        histograms |= dict.fromkeys((str(value.name) for value in group), Histogram())
    histograms.pop(INPUT_NAME, None)

    used = 0
    for shape, alike in itertools.groupby(canvases, lambda canvas: Shape(*canvas.shape[:2])):
        session = open_session(_exposing(model, shape, list(histograms)))
        for canvas in alike:
            used += 1
            tensors = session.run(None, {INPUT_NAME: network_input(canvas[None])})
            for histogram, tensor in zip(histograms.values(), tensors, strict=True):
                histogram.add(tensor)
    return {name: histogram.least_error_range() for name, histogram in histograms.items()} | {INPUT_NAME: 1.0}, used


def _canvases(samples: list[Sample], size: int) -> Iterator[Image]:
    """Prepared exactly as for inference, one shape after the other, without the blank ones."""
    shapes = {sample: bucket(sample.height, sample.width, size) for sample in samples}
    for sample in track(sorted(samples, key=shapes.__getitem__), "Calibrating"):
        image = read_image(sample.path)
        if image[::4, ::4].std(axis=(0, 1)).max() >= _BLANK_DEVIATION:
            yield letterbox(image, shapes[sample])


def _exposing(model: ModelFolder, shape: Shape, names: list[str]) -> bytes:
    graph = load_graph(model)
    lower_to_ops(graph, shape)
    values = ir.convenience.create_value_mapping(graph.graph)
    graph.graph.outputs.clear()
    for name in names:
        values[name].type, values[name].shape = ir.TensorType(ir.DataType.FLOAT), None
        graph.graph.outputs.append(values[name])
    return serialize(graph)


def _require_enough(count: int, dataset: Dataset) -> None:
    if count < MIN_IMAGES:
        raise DataError(f"Calibration needs {MIN_IMAGES} images that are not blank, and {dataset} gives {count}")
