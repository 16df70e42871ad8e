"""The main job: from a model to a model folder, verified engines and a report."""

import logging
from collections.abc import Sequence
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
from edgehelmet.quantize.folder import write_calibrated
from edgehelmet.runtime.detector import Detector
from edgehelmet.runtime.engines import ENGINE_FAULTS, Engine, remember_int8_speed, usable_backends
from edgehelmet.spec import PRECISIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Contender:
    detector: Detector
    engine: Engine


def deploy(
    model: str | None,
    dataset: Dataset | None,
    footage: Sequence[Path],
    max_drop: float | None,
    split: str | None,
    backend: str,
    out: Path,
    overwrite: bool,
    command: str,
) -> Report:
    next(usable_backends(backend, "auto"))  # a wrong name fails before any work is done
    split, samples = dataset.held_out(split) if dataset else (None, [])
    folder = _write_model_folder(model, dataset, footage, max_drop, out, overwrite)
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
    default, why_not_int8 = _choose_default(folder, contenders, results)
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
        default=default,
        why_not_int8=why_not_int8,
        search=folder.calibration.search if folder.calibration else None,
        not_run=not_run,
    )
    detector = contenders[default].detector
    examples = [draw(frame, detector(frame), detector.class_names) for frame in frames[::3]]
    report.write(out, [np.asarray(cv2.resize(each, None, fx=0.5, fy=0.5), np.uint8) for each in examples])
    return report


def _write_model_folder(
    model: str | None,
    dataset: Dataset | None,
    footage: Sequence[Path],
    max_drop: float | None,
    out: Path,
    overwrite: bool,
) -> ModelFolder:
    for name in (REPORT_JSON, REPORT_HTML):
        if (out / name).exists() and not (out / MANIFEST).exists() and not overwrite:
            raise UserError(f"{out} holds a {name} that is not ours. Choose another --out, or add --overwrite.")
    can_calibrate = footage or (dataset and dataset.has("train"))
    if max_drop is not None and not can_calibrate:
        raise UserError("--max-drop needs images to calibrate on: --data with a train split, or --footage")
    folder = locate_model(model, dataset)
    if not can_calibrate:
        return folder.copy_to(out, overwrite)
    return write_calibrated(folder, dataset, footage, max_drop, out, overwrite)


def _choose_default(folder: ModelFolder, contenders: list[_Contender], results: list[Result]) -> tuple[int, str | None]:
    """The place of the engine to deploy, and why that is not INT8. `auto` is told of an INT8 that is no faster."""
    order = sorted(range(len(results)), key=lambda index: results[index].latency.p50_ms)
    in_float = [index for index in order if results[index].precision != "int8"]
    if len(in_float) in (0, len(order)):
        return order[0], None
    (int8,) = set(order) - set(in_float)
    backend = contenders[int8].engine.backend
    # `auto` steps down within a backend, so only that backend's float engines are its rivals.
    is_faster = next(index for index in order if results[index].backend == backend.name) == int8
    remember_int8_speed(folder, backend, is_faster)
    if folder.calibration and folder.calibration.misses_budget:
        return in_float[0], "INT8 misses its accuracy budget."
    if not is_faster:
        return in_float[0], "INT8 is no faster on this machine, so the float engine is the default here."
    return order[0], None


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
