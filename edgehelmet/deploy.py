"""The main job: from a model to a model folder, verified engines and a report."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgehelmet.backends.registry import AUTO_ORDER
from edgehelmet.benchmark.report import REPORT_HTML, REPORT_JSON, Machine, NotRun, Report, Result
from edgehelmet.benchmark.timing import FRAME_HEIGHT, FRAME_WIDTH, full_hd_frames, race
from edgehelmet.benchmark.turns import time_turn
from edgehelmet.data import Dataset
from edgehelmet.drawing import draw
from edgehelmet.errors import BackendUnavailable, UserError
from edgehelmet.evaluation.evaluate import evaluate
from edgehelmet.folder import CHECKPOINT, GRAPH, MANIFEST, ModelFolder
from edgehelmet.locate import locate_model
from edgehelmet.progress import track
from edgehelmet.quantize.calibrate import calibrate
from edgehelmet.runtime.detector import Detector
from edgehelmet.runtime.engines import ENGINE_FAULTS, Engine, usable_backends
from edgehelmet.spec import PRECISIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Contender:
    detector: Detector
    engine: Engine


def deploy(
    model: str | None,
    dataset: Dataset | None,
    split: str | None,
    backend: str,
    out: Path,
    overwrite: bool,
    command: str,
) -> Report:
    next(usable_backends(backend, "auto"))
    split = (split or dataset.held_out_split()) if dataset else None
    samples = dataset.split(split) if dataset and split else []
    folder = _write_model_folder(model, dataset, out, overwrite)
    contenders, not_run = _open_contenders(folder, backend)

    frames = full_hd_frames(samples)
    latencies = race([partial(time_turn, contender.detector, frames) for contender in contenders])
    # A set's five shapes would cost a Jetson an hour of builds.
    one_shape = (
        f"{folder.manifest.size}x{folder.manifest.size}"
        if any(each.engine.backend.builds_slowly for each in contenders)
        else None
    )
    results = [
        Result(
            backend=engine.backend.name,
            backend_version=engine.backend.version,
            hardware=engine.backend.hardware,
            on_gpu=engine.backend.on_gpu,
            precision=engine.spec.precision,
            carafe=engine.spec.carafe,
            latency=latency,
            accuracy=evaluate(folder, engine.spec.precision, engine.backend.name, samples, one_shape)
            if samples
            else None,
        )
        for engine, latency in zip((contender.engine for contender in contenders), latencies, strict=True)
    ]
    report = Report(
        command=command,
        machine=Machine(),
        model=folder.manifest.name,
        graph_sha256=folder.manifest.sha256[GRAPH],
        input_shape=str(contenders[0].engine.spec.shape),
        frames_generated=not samples,
        data=str(dataset) if dataset else None,
        split=split,
        accuracy_shape=one_shape,
        results=results,
        not_run=not_run,
    )
    fastest = contenders[results.index(report.fastest)].detector
    examples = [draw(frame, fastest(frame), fastest.class_names) for frame in frames[::3]]
    report.write(out, [np.asarray(cv2.resize(each, None, fx=0.5, fy=0.5), np.uint8) for each in examples])
    return report


def _write_model_folder(model: str | None, dataset: Dataset | None, out: Path, overwrite: bool) -> ModelFolder:
    for name in (REPORT_JSON, REPORT_HTML):
        if (out / name).exists() and not (out / MANIFEST).exists() and not overwrite:
            raise UserError(f"{out} holds a {name} that is not ours. Choose another --out, or add --overwrite.")
    folder = locate_model(model, dataset).copy_to(out, overwrite)
    if folder.calibration is None and dataset and dataset.has("train"):
        return folder.with_calibration(calibrate(folder, dataset))
    return folder


def _open_contenders(folder: ModelFolder, backend: str) -> tuple[list[_Contender], list[NotRun]]:
    """PyTorch, and each precision on the best backend that runs it."""
    contenders, not_run = [], []
    wanted = dict.fromkeys(
        [("pytorch", "fp32"), ("pytorch", "fp16"), *((backend, precision) for precision in PRECISIONS)]
    )
    for name, precision in track(wanted, "Building and verifying engines"):
        try:
            if name == "pytorch" and not folder.has(CHECKPOINT):
                raise BackendUnavailable(f"The model folder has no {CHECKPOINT}")
            if precision == "int8" and folder.calibration is None:
                raise BackendUnavailable("The model has no calibration: pass --data with a train split")
            detector = Detector(folder, precision, name)
            contenders.append(_Contender(detector, detector.prepare(FRAME_HEIGHT, FRAME_WIDTH)))
        except (BackendUnavailable, *ENGINE_FAULTS) as error:
            not_run.append(NotRun(what=f"{name} {precision.upper()}".removeprefix("auto "), why=str(error)))
            log.log(logging.DEBUG if isinstance(error, BackendUnavailable) else logging.WARNING, "%s", error)
    used = {contender.engine.backend.name for contender in contenders}
    if not used - ({"pytorch"} - {backend}):
        raise UserError(f"No engine could be made. {not_run[-1].why}")
    for name in AUTO_ORDER if backend == "auto" else ():
        try:
            next(usable_backends(name, "auto"))
        except BackendUnavailable as error:
            not_run.append(NotRun(what=name, why=str(error)))
    return contenders, not_run
