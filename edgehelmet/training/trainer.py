"""The training loop. A run has a budget in minutes, saves its state as it goes, and resumes from it."""

import copy
import logging
import time
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic
import torch
from torch import Tensor

from edgehelmet.data import Dataset, Sample
from edgehelmet.detections import Detections
from edgehelmet.errors import UserError
from edgehelmet.evaluation.accuracy import EVAL_CONF, score
from edgehelmet.evaluation.threshold import best_threshold
from edgehelmet.files import sha256
from edgehelmet.folder import Provenance
from edgehelmet.images import read_image
from edgehelmet.models.checkpoint import CheckpointInfo, load_checkpoint, read_tensors, save_checkpoint, write_tensors
from edgehelmet.models.ec_yolov8 import PRESETS, ECYOLOv8
from edgehelmet.runtime.decode import Thresholds, decode
from edgehelmet.runtime.letterbox import letterbox_into, network_input
from edgehelmet.shapes import bucket
from edgehelmet.training.assign import Targets
from edgehelmet.training.augment import Augmenter, Picture
from edgehelmet.training.iou import BOX_LOSSES
from edgehelmet.training.loss import detection_loss
from edgehelmet.training.optimizer import Optimizer

log = logging.getLogger(__name__)

WARMUP_STEPS = 100
DECAY_SHARE = 0.7  # the rate falls linearly over this last share of the budget
WHOLE_FRAME_SHARE = 0.1
EMA_DECAY = 0.997
SAVE_SECONDS = 60
LONGEST_STEP_SECONDS = 5  # a longer step means that the process was suspended, which costs no budget


class Recipe(pydantic.BaseModel, frozen=True):
    architecture: str = "ec-yolov8n"
    box_loss: str = "eiou"
    minutes: float = 60
    batch: int = 16
    crop: int = 320
    size: int = 640
    seed: int = 0


class Progress(pydantic.BaseModel):
    format_version: Literal[1] = 1
    run: Provenance = {}  # what a resumed run must have in common with the saved one
    steps: int = 0
    seconds: float = 0


class Trainer:
    def __init__(self, dataset: Dataset, recipe: Recipe, out: Path, init: Path | None = None) -> None:
        for chosen, known in ((recipe.architecture, PRESETS), (recipe.box_loss, BOX_LOSSES)):
            if chosen not in known:
                raise UserError(f"There is no {chosen!r}. Choose from: {', '.join(known)}")
        self._recipe = recipe
        self._state_path, self.checkpoint = out / "state.safetensors", out / "model.safetensors"
        if self.checkpoint.exists():
            raise UserError(f"{out} holds a finished run. Choose another --out, and go on from it with --init.")
        self._augmenter = Augmenter(dataset.training_split(), recipe.size)
        self._validation = dataset.split("val") if dataset.has("val") else []

        torch.manual_seed(recipe.seed)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model = load_checkpoint(init)[0] if init else ECYOLOv8(PRESETS[recipe.architecture])
        self._model.train().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._average = copy.deepcopy(self._model).eval().requires_grad_(False)
        self._averaged = [
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self._average, self._model)
        ]
        self._optimizer = Optimizer(self._model)
        start = sha256(init.read_bytes()) if init else "scratch"
        run = recipe.model_dump(exclude={"minutes"}) | {"architecture": self._model.architecture.name}
        self.progress = Progress(run={"data": str(dataset), "init": start, **run})
        if self._state_path.exists():
            self._resume()

    def run(self) -> None:
        budget = self._recipe.minutes * 60
        losses, saved_at = [], self.progress.seconds
        while self.progress.seconds < budget:
            started = time.monotonic()
            losses.append(self.step(self.progress.seconds / budget))
            self.progress.seconds += min(time.monotonic() - started, LONGEST_STEP_SECONDS)
            if self.progress.seconds - saved_at >= SAVE_SECONDS:
                saved_at = self.progress.seconds
                self.save_state()
                log.info(
                    "%.0f of %g min, step %d: box %.3f, class %.3f, DFL %.3f",
                    *(saved_at / 60, self._recipe.minutes, self.progress.steps, *torch.stack(losses).mean(0).tolist()),
                )
                losses.clear()
        self.save_state()
        self._finish()

    def step(self, done: float) -> Tensor:
        """Learn from one batch, with the share `done` of the budget spent. Gives the loss terms."""
        recipe, steps = self._recipe, self.progress.steps
        rng = np.random.default_rng([recipe.seed, steps])
        if done < 1 - WHOLE_FRAME_SHARE:
            pictures = self._augmenter.crops(recipe.batch, recipe.crop, rng)
        else:
            pictures = self._augmenter.frames(recipe.batch * recipe.crop**2 * 3 // 2, rng)
        images, targets = self._to_device(pictures)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=_has_bfloat16(self._device)):
            outputs = self._model(images)
        terms = detection_loss(outputs, targets, BOX_LOSSES[recipe.box_loss])
        self._model.zero_grad()
        terms.sum().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._model.parameters(), 10, error_if_nonfinite=True, foreach=True)
        self._optimizer.step(min((steps + 1) / WARMUP_STEPS, 1, 0.01 + (1 - done) / DECAY_SHARE))
        torch._foreach_lerp_(self._averaged[0], self._averaged[1], max(1 - EMA_DECAY, 9 / (steps + 10)))
        self.progress.steps += 1
        return terms.detach()

    def _to_device(self, pictures: list[Picture]) -> tuple[Tensor, Targets]:
        images = torch.from_numpy(network_input(np.stack([picture.image for picture in pictures])))
        columns = (
            np.repeat(np.arange(len(pictures)), [len(picture.xyxy) for picture in pictures]),
            np.concatenate([picture.xyxy for picture in pictures]),
            np.concatenate([picture.class_ids for picture in pictures]).astype(np.int64),
        )
        targets = Targets(*(torch.from_numpy(column).to(self._device) for column in columns))
        return images.to(self._device, memory_format=torch.channels_last), targets

    def _parts(self) -> dict[str, dict[str, Tensor]]:
        return {
            "model": self._model.state_dict(),
            "average": self._average.state_dict(),
            "optimizer": self._optimizer.tensors(),
        }

    def save_state(self) -> None:
        tensors = {f"{part}/{name}": tensor for part, named in self._parts().items() for name, tensor in named.items()}
        write_tensors(self._state_path, tensors, self.progress)

    def _resume(self) -> None:
        tensors, metadata = read_tensors(self._state_path)
        saved = Progress.model_validate_json(metadata)
        if saved.run != self.progress.run:
            raise UserError(
                f"{self._state_path} is from another run ({saved.run}). Repeat its command, or choose another --out."
            )
        parts: dict[str, dict[str, Tensor]] = {part: {} for part in self._parts()}
        for path, tensor in tensors.items():
            part, name = path.split("/")
            parts[part][name] = tensor
        self._model.load_state_dict(parts["model"])
        self._average.load_state_dict(parts["average"])
        self._optimizer.restore(parts["optimizer"])
        self.progress = saved
        log.info("Resuming %s at step %d", self._state_path, self.progress.steps)

    def _finish(self) -> None:
        info = CheckpointInfo(architecture=self._average.architecture, size=self._recipe.size)
        info.provenance = self.progress.run | {"steps": self.progress.steps, "minutes": self._recipe.minutes}
        if any(len(sample.xyxy) for sample in self._validation):
            found = [self._detect(sample) for sample in self._validation]
            accuracy = score(self._validation, found)
            info.conf = best_threshold(self._validation, found)
            info.provenance |= {"val_map50": accuracy.map50, "val_map50_95": accuracy.map50_95}
            log.info("val: %s, threshold %.2f", accuracy, info.conf)
        save_checkpoint(self.checkpoint, self._average, info)

    def _detect(self, sample: Sample) -> Detections:
        canvas = np.empty((*bucket(sample.height, sample.width, self._recipe.size), 3), np.uint8)
        place = letterbox_into(canvas, read_image(sample.path))
        outputs = self._average(torch.from_numpy(network_input(canvas[None])).to(self._device))
        return decode([output[0].cpu().numpy() for output in outputs], place, Thresholds(EVAL_CONF))


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than FP32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()
