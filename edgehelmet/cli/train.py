"""The training command."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from edgehelmet.cli import options
from edgehelmet.errors import UserError, needs_extra


def train(
    data: options.Data,
    class_map: options.ClassMap = None,
    val: Annotated[
        list[Path] | None, typer.Option(help="Validate on this set's val split. [default: those of --data]")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Such as ec-yolov8s, yolov8n, rsse-yolov3 or rsse-yolov3n. [default: by recipe]")
    ] = None,
    init: Annotated[str | None, typer.Option(help="Fine-tune this bundled model, model folder or checkpoint.")] = None,
    recipe: Annotated[str, typer.Option(help="default, or a paper's: ec-yolov8 or rsse-yolov3.")] = "default",
    minutes: Annotated[float | None, typer.Option(help="A time budget. [default: 60]")] = None,
    epochs: Annotated[float | None, typer.Option(help="A budget in epochs. [default for the papers: 200]")] = None,
    box_loss: Annotated[
        str | None, typer.Option(help="eiou, ciou, diou, giou, siou, efficient-iou or mse. [default: the model's own]")
    ] = None,
    size: Annotated[int | None, typer.Option(help="The input's long side. [default: 640; 608 for YOLOv3]")] = None,
    batch: Annotated[int | None, typer.Option(help="Pictures for each step, over all processes.")] = None,
    seed: int | None = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change any other setting of the recipe.")
    ] = None,
    cache_gb: Annotated[
        float | None, typer.Option(min=0, help="Memory for decoded images. [default: a quarter of it, up to 16]")
    ] = None,
    out: options.Out = Path("runs/train"),
) -> None:
    """Train a model. The same command resumes a stopped run."""
    if architecture and init:
        raise UserError("--init keeps that model's architecture, so leave --architecture out")
    with needs_extra("train", "Training"):
        from edgehelmet.locate import DEFAULT_MODEL, locate_checkpoint
        from edgehelmet.training.recipe import recipe_named
        from edgehelmet.training.trainer import Trainer

    named = {"minutes": minutes, "epochs": epochs, "box_loss": box_loss, "size": size, "batch": batch, "seed": seed}
    changes = {name: value for name, value in named.items() if value is not None}
    chosen = recipe_named(recipe).changed(
        options.named_values(settings, "--set", "NAME=VALUE, such as mosaic=0.5") | changes
    )
    is_leader = os.environ.get("RANK", "0") == "0"
    if not is_leader:
        logging.getLogger("edgehelmet").setLevel(logging.ERROR)
    trainer = Trainer(
        options.open_dataset(data, class_map),
        locate_checkpoint(init)
        if init
        else architecture or ("rsse-yolov3" if recipe == "rsse-yolov3" else DEFAULT_MODEL),
        chosen,
        out,
        options.open_dataset(val, class_map) if val else None,
        cache_gb,
    )
    trainer.run()
    if is_leader:
        print(trainer.checkpoint)
