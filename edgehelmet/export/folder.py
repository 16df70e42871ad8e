"""Writing a checkpoint's model folder, and checking its graphs against PyTorch."""

import copy
import logging
import tempfile
from pathlib import Path

import numpy as np

from edgehelmet import __version__
from edgehelmet.backends.onnxruntime import OnnxRuntimeNetwork
from edgehelmet.backends.pytorch import TorchHostNetwork
from edgehelmet.data import Dataset
from edgehelmet.errors import ModelError
from edgehelmet.export.onnx_graph import to_onnx
from edgehelmet.export.reference_picture import candidate_pictures, choose_reference
from edgehelmet.files import sha256
from edgehelmet.folder import CHECKPOINT, GRAPH, REFERENCE, Manifest, ModelFolder, write_folder
from edgehelmet.graph.edit import serialize
from edgehelmet.graph.lower import cpu_graph
from edgehelmet.graph.precision import pack_weights
from edgehelmet.images import Image
from edgehelmet.models.checkpoint import load_checkpoint
from edgehelmet.runtime.letterbox import letterbox
from edgehelmet.runtime.reference import head_error
from edgehelmet.runtime.verify import TOLERANCES
from edgehelmet.shapes import Shape
from edgehelmet.spec import EngineSpec

log = logging.getLogger(__name__)

_CHECKS = (
    EngineSpec("fp32", Shape(384, 640)),
    EngineSpec("fp32", Shape(224, 160), 3),
    EngineSpec("fp16", Shape(256, 352), 2),
)


def export_folder(checkpoint: Path, out: Path, dataset: Dataset | None) -> ModelFolder:
    """`out` is in the cache, and is overwritten."""
    model, info = load_checkpoint(checkpoint)
    network = TorchHostNetwork(copy.deepcopy(model))
    pictures = candidate_pictures(dataset)
    reference = choose_reference(network, model.layout, pictures, info.architecture.class_names, dataset)

    log.info("Exporting %s to ONNX", checkpoint)
    graph = to_onnx(model)
    pack_weights(graph)
    files = {GRAPH: serialize(graph), CHECKPOINT: checkpoint.read_bytes(), REFERENCE: reference.to_bytes()}
    manifest = Manifest(
        name=info.architecture.name,
        class_names=info.architecture.class_names,
        size=info.size,
        conf=info.conf,
        anchors=model.layout.anchors,
        sha256={name: sha256(content) for name, content in files.items()},
        provenance=info.provenance | {"edgehelmet": __version__, "reference": str(dataset or "drawn")},
    )
    with tempfile.TemporaryDirectory() as scratch:
        unchecked = write_folder(Path(scratch), manifest, files, overwrite=False)
        _check_against_pytorch(unchecked, network, pictures)
        return unchecked.copy_to(out, overwrite=True)


def _check_against_pytorch(model: ModelFolder, network: TorchHostNetwork, pictures: list[Image]) -> None:
    for spec in _CHECKS:
        canvases = np.stack([letterbox(picture, spec.shape) for picture in pictures[: spec.batch]])
        error = head_error(OnnxRuntimeNetwork(cpu_graph(model, spec))(canvases), network(canvases))
        if error > TOLERANCES[spec.precision].heads:
            raise ModelError(f"The exported graph is {error:.1%} off PyTorch as {spec}")
