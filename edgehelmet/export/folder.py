"""Writing a checkpoint's model folder, and checking its graphs against PyTorch."""

import copy
import itertools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgehelmet import __version__
from edgehelmet.backends.onnxruntime import OnnxRuntimeNetwork
from edgehelmet.backends.pytorch import TorchHostNetwork
from edgehelmet.data import Dataset
from edgehelmet.errors import ModelError
from edgehelmet.export.onnx_graph import to_onnx
from edgehelmet.files import sha256
from edgehelmet.folder import CHECKPOINT, GRAPH, REFERENCE, Manifest, ModelFolder, write_folder
from edgehelmet.graph.edit import serialize
from edgehelmet.graph.lower import cpu_graph
from edgehelmet.graph.precision import pack_weights
from edgehelmet.images import Image, read_image
from edgehelmet.models.checkpoint import load_checkpoint
from edgehelmet.runtime.decode import Thresholds
from edgehelmet.runtime.letterbox import letterbox
from edgehelmet.runtime.pipeline import HostPipeline
from edgehelmet.runtime.reference import Reference, head_error
from edgehelmet.runtime.verify import CONFIDENT, TOLERANCES
from edgehelmet.scenes import draw_site
from edgehelmet.shapes import Shape
from edgehelmet.spec import EngineSpec

log = logging.getLogger(__name__)

REFERENCE_SHAPE = Shape(320, 320)
_TRIES = 48
_CHECKS = (
    EngineSpec("fp32", Shape(384, 640)),
    EngineSpec("fp32", Shape(224, 160), 3),
    EngineSpec("fp16", Shape(256, 352), 2),
)


def export_folder(checkpoint: Path, out: Path, dataset: Dataset | None) -> ModelFolder:
    """`out` is in the cache, and is overwritten."""
    model, info = load_checkpoint(checkpoint)
    network = TorchHostNetwork(copy.deepcopy(model))
    pictures = list(itertools.islice(_pictures(dataset), _TRIES))
    reference = _choose_reference(network, pictures, info.architecture.class_names, dataset)

    log.info("Exporting %s to ONNX", checkpoint)
    graph = to_onnx(model)
    pack_weights(graph)
    files = {GRAPH: serialize(graph), CHECKPOINT: checkpoint.read_bytes(), REFERENCE: reference.to_bytes()}
    manifest = Manifest(
        name=info.architecture.name,
        class_names=info.architecture.class_names,
        size=info.size,
        conf=info.conf,
        sha256={name: sha256(content) for name, content in files.items()},
        provenance=info.provenance | {"edgehelmet": __version__, "reference": str(dataset or "drawn")},
    )
    with tempfile.TemporaryDirectory() as scratch:
        unchecked = write_folder(Path(scratch), manifest, files, overwrite=False)
        _check_against_pytorch(unchecked, network, pictures)
        return unchecked.copy_to(out, overwrite=True)


def _pictures(dataset: Dataset | None) -> Iterator[Image]:
    """Mosaics of crops around the set's heads, of each class in turn; or drawn sites."""
    if dataset is None:
        yield from (draw_site(*REFERENCE_SHAPE, seed) for seed in itertools.count())
        return
    rng, samples, half = np.random.default_rng(0), dataset.training_split(), REFERENCE_SHAPE.height // 2
    classes = sorted({int(class_id) for sample in samples for class_id in sample.class_ids})
    by_class = itertools.cycle([(each, [sample for sample in samples if each in sample.class_ids]) for each in classes])
    while classes:
        tiles = []
        for class_id, holders in itertools.islice(by_class, 4):
            sample = holders[rng.integers(len(holders))]
            box = rng.choice(sample.xyxy[sample.class_ids == class_id])
            reach = max(2 * (box[2:] - box[:2]).max(), half / 2)
            left, top = ((box[:2] + box[2:]) / 2 - reach).clip(0).astype(int)
            tiles.append(
                letterbox(
                    read_image(sample.path)[top : top + int(2 * reach), left : left + int(2 * reach)], Shape(half, half)
                )
            )
        yield np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def _choose_reference(
    network: TorchHostNetwork, pictures: list[Image], class_names: tuple[str, ...], dataset: Dataset | None
) -> Reference:
    """The picture with the most of the weakest class. One in which the model saw nothing would pass a blind engine."""
    pipeline = HostPipeline(network, REFERENCE_SHAPE, 1)

    def weakest_class(picture: Image) -> float:
        found = pipeline([picture], Thresholds(CONFIDENT))[0]
        return float(np.bincount(found.class_ids, found.scores, len(class_names)).min())

    best = max(pictures, key=weakest_class, default=None)
    if best is None or not weakest_class(best):
        raise ModelError(
            f"The model does not find each of {', '.join(class_names)} in {dataset or 'drawn pictures'}, so no engine "
            f"could be checked against it. {'Train it longer.' if dataset else 'Pass --data with your own.'}"
        )
    return Reference(best[None], network(best[None]))


def _check_against_pytorch(model: ModelFolder, network: TorchHostNetwork, pictures: list[Image]) -> None:
    for spec in _CHECKS:
        canvases = np.stack([letterbox(picture, spec.shape) for picture in pictures[: spec.batch]])
        error = head_error(OnnxRuntimeNetwork(cpu_graph(model, spec))(canvases), network(canvases))
        if error > TOLERANCES[spec.precision].heads:
            raise ModelError(f"The exported graph is {error:.1%} off PyTorch as {spec}")
