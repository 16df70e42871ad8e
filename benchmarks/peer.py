"""Ultralytics, offline, in a process and an environment of its own."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from edgehelmet.data import Sample
from edgehelmet.detections import CLASS_NAMES

OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}


class Peer:
    def __init__(self, python: Path, scratch: Path) -> None:
        command = [python.absolute(), Path(__file__).with_name("peer_worker.py").absolute()]
        environment = os.environ | OFFLINE | {"YOLO_CONFIG_DIR": str(scratch)}
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=scratch, env=environment
        )

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def ask(self, name: str, *arguments: Any) -> Any:
        """Call a function of peer_worker.py."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        raise SystemExit("The peer ended; its own message is above.")


def write_yolo_set(samples: list[Sample], folder: Path) -> Path:
    """Gives its data.yaml. These are copies, since the peer writes beside its images and over those it mends."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for number, sample in enumerate(samples):
        (folder / "images" / f"{number}{sample.path.suffix}").write_bytes(sample.path.read_bytes())
        low, high = np.hsplit(sample.xyxy / ([sample.width, sample.height] * 2), 2)
        np.savetxt(
            folder / "labels" / f"{number}.txt", np.column_stack([sample.class_ids, (low + high) / 2, high - low]), "%g"
        )
    description = folder / "data.yaml"
    description.write_text(json.dumps({"path": str(folder), "train": "images", "val": "images", "names": CLASS_NAMES}))
    return description
