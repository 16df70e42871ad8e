"""The peer's side of beside_peer.py. It runs in Ultralytics' environment, and answers JSON line by line."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import ultralytics

sys.path.append(str(Path(__file__).parents[1]))  # so that both sides are timed by the same code
from edgehelmet.benchmark.turns import time_turn


@cache
def load(path: str) -> Any:
    return ultralytics.YOLO(path, task="detect")


def export(weights: str, options: dict[str, Any]) -> str:
    return str(ultralytics.YOLO(weights).export(**options))


def time_frames(path: str, imgsz: list[int], conf: float, frames: str) -> list[float]:
    return time_turn(
        lambda frame: load(path).predict(frame, imgsz=imgsz, conf=conf, verbose=False), list(np.load(frames))
    )


def detect(path: str, imgsz: list[int], conf: float, images: list[str]) -> list[list[list[float]]]:
    """Rows of x1, y1, x2, y2, score and class, for each image."""
    return [load(path).predict(image, imgsz=imgsz, conf=conf, verbose=False)[0].boxes.data.tolist() for image in images]


def describe(weights: str) -> dict[str, Any]:
    return {"version": ultralytics.__version__, "names": list(load(weights).names.values())}


if __name__ == "__main__":
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(f"\nanswer {json.dumps(globals()[name](*arguments))}", flush=True)  # among Ultralytics' own lines
