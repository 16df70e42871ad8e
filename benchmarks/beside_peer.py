"""Time and score edgehelmet beside Ultralytics, in turns, on the same frames. Prints a JSON record.

python benchmarks/beside_peer.py --peer-python PEER_VENV/bin/python --weights yolov8n.pt --data SHWD
"""

import json
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from peer import Peer, write_yolo_set

from edgehelmet import Detections, Detector
from edgehelmet.benchmark.report import Machine
from edgehelmet.benchmark.timing import FRAME_HEIGHT, FRAME_WIDTH, full_hd_frames, race
from edgehelmet.benchmark.turns import time_turn
from edgehelmet.data import Dataset, Sample
from edgehelmet.evaluation.accuracy import EVAL_CONF, Accuracy, score
from edgehelmet.evaluation.evaluate import class_mapper, evaluate
from edgehelmet.quantize.sample import choose_samples

CALIBRATION_IMAGES = 304
PEER_CONF = 0.25  # its default


@dataclass(frozen=True)
class Variant:
    name: str
    imgsz: tuple[int, int]
    export: dict[str, Any] | None
    scored: bool = False


VARIANTS = (
    Variant("PyTorch FP32", (640, 640), None),
    Variant("ONNX Runtime FP32", (640, 640), {"format": "onnx"}),
    Variant("OpenVINO INT8, stock", (640, 640), {"format": "openvino", "int8": True}, scored=True),
    Variant("OpenVINO INT8, 384x640", (384, 640), {"format": "openvino", "int8": True}),
)


def prepare(peer: Peer, weights: Path, variant: Variant, calibration: Path) -> str:
    """In a folder of its own, since the peer exports beside the weights."""
    copy = str(shutil.copy(weights, tempfile.mkdtemp(dir=calibration.parents[1])))
    if variant.export is None:
        return copy
    data = {"data": str(calibration)} if variant.export.get("int8") else {}
    return str(peer.ask("export", copy, {**variant.export, **data, "imgsz": variant.imgsz}))


def score_peer(peer: Peer, path: str, variant: Variant, samples: list[Sample]) -> Accuracy:
    answers = peer.ask("detect", path, variant.imgsz, EVAL_CONF, [str(sample.path) for sample in samples])
    tables = [np.array(rows, np.float32).reshape(-1, 6) for rows in answers]
    in_our_classes = class_mapper(peer.ask("class_names", path), {}, path)
    found = [in_our_classes(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))) for rows in tables]
    return score(samples, found, PEER_CONF)


def main(
    peer_python: Annotated[Path, typer.Option(help="A Python that has ultralytics, onnxruntime, openvino and nncf.")],
    weights: Annotated[Path, typer.Option(help="An Ultralytics YOLOv8n for the same two classes.")],
    data: Annotated[Path, typer.Option(help="A set with a train and a test split.")],
) -> None:
    dataset, detector = Dataset([data]), Detector()
    samples, calibration = dataset.split("test"), choose_samples(dataset.split("train"), CALIBRATION_IMAGES, 0)
    frames, engine = full_hd_frames(samples), detector.prepare(FRAME_HEIGHT, FRAME_WIDTH)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(frames_file := f"{scratch}/frames.npy", np.stack(frames))
        description = write_yolo_set(calibration, Path(scratch, "calibration"))
        with Peer(peer_python, Path(scratch)) as peer:
            version = peer.ask("version")
            paths = [prepare(peer, weights, variant, description) for variant in VARIANTS]
            turns = [
                partial(peer.ask, "time_frames", path, variant.imgsz, detector.conf, frames_file)
                for variant, path in zip(VARIANTS, paths, strict=True)
            ]
            ours, *theirs = race([partial(time_turn, detector, frames), *turns])
            peers = [
                {
                    "name": variant.name,
                    "latency": latency.model_dump(),
                    "our_speedup": latency.p50_ms / ours.p50_ms,
                    "accuracy": score_peer(peer, path, variant, samples).model_dump() if variant.scored else None,
                }
                for variant, path, latency in zip(VARIANTS, paths, theirs, strict=True)
            ]
    accuracy = evaluate(detector.model, engine.spec.precision, engine.backend.name, samples)
    record = {
        "format_version": 1,
        "machine": Machine().model_dump(mode="json"),
        "data": str(dataset),
        "edgehelmet": {"engine": str(engine), "latency": ours.model_dump(), "accuracy": accuracy.model_dump()},
        "ultralytics": {"version": version, "variants": peers},
    }
    print(json.dumps(record, indent=1))


if __name__ == "__main__":
    typer.run(main)
