"""Time and score edgehelmet beside Ultralytics, in turns, on the same frames. Prints a JSON record.

python benchmarks/beside_peer.py --peer-python PEER_VENV/bin/python --weights yolov8n.pt --data SHWD
"""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from edgehelmet import Detections, Detector
from edgehelmet.benchmark.report import Machine
from edgehelmet.benchmark.timing import FRAME_HEIGHT, FRAME_WIDTH, full_hd_frames, race
from edgehelmet.benchmark.turns import time_turn
from edgehelmet.data import Dataset, Sample
from edgehelmet.data.classes import map_classes
from edgehelmet.evaluation.accuracy import EVAL_CONF, Accuracy, score
from edgehelmet.evaluation.evaluate import evaluate
from edgehelmet.quantize.calibrate import choose_samples

OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}
CALIBRATION_IMAGES = 304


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


class Peer:
    def __init__(self, python: Path, weights: Path, scratch: Path) -> None:
        command = [python.absolute(), Path(__file__).with_name("peer_worker.py").absolute()]
        environment = os.environ | OFFLINE | {"YOLO_CONFIG_DIR": str(scratch)}
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=scratch, env=environment
        )
        self._weights, self._scratch = weights.absolute(), scratch
        self.facts = self.ask("describe", str(self._weights))

    def ask(self, name: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([name, arguments]), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        raise SystemExit("The peer ended; its own message is above.")

    def prepare(self, variant: Variant, calibration: list[Sample]) -> str:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        weights = str(shutil.copy(self._weights, folder))
        if variant.export is None:
            return weights
        (folder / "images").mkdir()
        for sample in calibration:
            shutil.copy(sample.path, folder / "images")
        description = folder / "data.yaml"
        description.write_text(
            json.dumps({"path": str(folder), "train": "images", "val": "images", "names": self.facts["names"]})
        )
        data = {"data": str(description)} if variant.export.get("int8") else {}
        return str(self.ask("export", weights, {**variant.export, **data, "imgsz": variant.imgsz}))

    def score(self, path: str, variant: Variant, samples: list[Sample]) -> Accuracy:
        ours = np.array(list(map_classes(self.facts["names"], {}, self._weights).values()), np.int32)
        answers = self.ask("detect", path, variant.imgsz, EVAL_CONF, [str(sample.path) for sample in samples])
        tables = [np.array(rows, np.float32).reshape(-1, 6) for rows in answers]
        return score(samples, [Detections(rows[:, :4], rows[:, 4], ours[rows[:, 5].astype(int)]) for rows in tables])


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
        peer = Peer(peer_python, weights, Path(scratch))
        with peer.process:
            paths = [peer.prepare(variant, calibration) for variant in VARIANTS]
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
                    "accuracy": peer.score(path, variant, samples).model_dump() if variant.scored else None,
                }
                for variant, path, latency in zip(VARIANTS, paths, theirs, strict=True)
            ]
    accuracy = evaluate(detector.model, engine.spec.precision, engine.backend.name, samples)
    record = {
        "format_version": 1,
        "machine": Machine().model_dump(mode="json"),
        "data": str(dataset),
        "edgehelmet": {"engine": str(engine), "latency": ours.model_dump(), "accuracy": accuracy.model_dump()},
        "ultralytics": {"version": peer.facts["version"], "variants": peers},
    }
    print(json.dumps(record, indent=1))


if __name__ == "__main__":
    typer.run(main)
