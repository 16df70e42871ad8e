"""The main job: from a model to a model folder, verified engines and a report."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgehelmet.backends.registry import AUTO_ORDER, open_backend
from edgehelmet.benchmark.report import REPORT_HTML, REPORT_JSON, Machine, NotRun, Report, Result
from edgehelmet.benchmark.timing import FRAME_HEIGHT, FRAME_WIDTH, full_hd_frames, race
from edgehelmet.benchmark.turns import time_turn
from edgehelmet.data import Dataset
from edgehelmet.drawing import draw
from edgehelmet.errors import BackendUnavailable, Incomplete, UserError
from edgehelmet.evaluation.evaluate import evaluate
from edgehelmet.folder import GRAPH, MANIFEST, ModelFolder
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
    next(usable_backends(backend, "auto"))  # a wrong name fails before any work is done
    split, samples = dataset.held_out(split) if dataset else (None, [])
    folder = _write_model_folder(model, dataset, out, overwrite)
    contenders, not_run = _open_contenders(folder, backend)

    frames = full_hd_frames(samples)
    latencies = race([partial(time_turn, contender.detector, frames) for contender in contenders])
    # A set's five shapes would cost a Jetson an hour of builds.
    builds_slowly = any(contender.engine.backend.builds_slowly for contender in contenders)
    one_shape = f"{folder.manifest.size}x{folder.manifest.size}" if builds_slowly else None
    results = []
    for contender, latency in zip(contenders, latencies, strict=True):
        engine = contender.engine
        accuracy = None
        if dataset:
            accuracy = evaluate(
                folder, engine.spec.precision, engine.backend.name, samples, one_shape, dataset.class_map
            )
        results.append(Result.of(engine, latency, accuracy))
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
    wanted = [("pytorch", "fp32"), ("pytorch", "fp16"), *((backend, precision) for precision in PRECISIONS)]
    for name, precision in track(dict.fromkeys(wanted), "Building and verifying engines"):
        try:
            for candidate in usable_backends(name, precision):
                try:
                    detector = Detector(folder, precision, candidate.name)
                    contenders.append(_Contender(detector, detector.prepare(FRAME_HEIGHT, FRAME_WIDTH)))
                    break
                except ENGINE_FAULTS as error:
                    log.warning("%s", error)
                    not_run.append(NotRun(what=f"{candidate.name} {precision.upper()}", why=str(error)))
        except (BackendUnavailable, Incomplete) as error:
            not_run.append(NotRun(what=f"{name} {precision.upper()}".removeprefix("auto "), why=str(error)))
    if not any(backend == "pytorch" or each.engine.backend.name != "pytorch" for each in contenders):
        raise UserError(f"No engine could be made. {not_run[-1].why}")
    return contenders, not_run + (_absent_backends() if backend == "auto" else [])


def _absent_backends() -> list[NotRun]:
    absent = []
    for name in AUTO_ORDER:
        try:
            open_backend(name)
        except BackendUnavailable as error:
            absent.append(NotRun(what=name, why=str(error)))
    return absent
