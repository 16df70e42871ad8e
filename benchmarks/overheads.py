"""What lies outside the network, with few heads and in a crowd, and what CARAFE and ECA cost. Prints a JSON record.

python -m benchmarks.overheads SHWD
"""

import statistics
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks.record import print_record
from edgehelmet import Detector
from edgehelmet.benchmark.timing import FRAME_HEIGHT, FRAME_WIDTH, full_hd_frames, time_stages
from edgehelmet.data import Dataset
from edgehelmet.images import read_image
from edgehelmet.models.presets import PRESETS, build_network
from edgehelmet.pruning.speed import Stopwatch
from edgehelmet.runtime.decode import Thresholds

CROWD = 150


def main(data: Path) -> None:
    samples = Dataset([data]).split("test")
    crowded = sorted((each for each in samples if len(each.xyxy) >= CROWD - 15), key=lambda each: len(each.xyxy))[:12]
    scenes = {
        "across the set": full_hd_frames(samples),
        "crowds": [np.asarray(cv2.resize(read_image(e.path), (FRAME_WIDTH, FRAME_HEIGHT)), np.uint8) for e in crowded],
    }
    stages = {}
    for model in ("edge", "ec-yolov8n"):
        detector = Detector(model)
        pipeline = detector.prepare(FRAME_HEIGHT, FRAME_WIDTH).pipeline
        for name, frames in scenes.items():
            (times,) = time_stages([pipeline], frames, Thresholds.of(detector.model.manifest, detector.conf))
            heads = statistics.median(len(detector(frame)) for frame in frames)
            stages[f"{model}, {name}"] = {"heads": heads} | {stage: each.p50_ms for stage, each in times.items()}
    stopwatch = Stopwatch(build_network(PRESETS["yolov8n"]), 640, rounds=60)
    plain, ours = stopwatch.beside_original(build_network(PRESETS["ec-yolov8n"]))
    print_record(p50_ms=stages, carafe_and_eca={"engine": str(stopwatch), "yolov8n_ms": plain, "ec-yolov8n_ms": ours})


if __name__ == "__main__":
    typer.run(main)
