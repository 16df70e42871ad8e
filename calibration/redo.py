"""Calibrate the bundled models again, and list the images that they saw: python calibration/redo.py SHWD"""

from pathlib import Path

import typer

from edgehelmet.data import Dataset
from edgehelmet.locate import bundled_names, locate_model
from edgehelmet.quantize.calibrate import DEFAULT_IMAGES, calibrate, choose_samples

SEED = 0


def main(shwd: Path) -> None:
    dataset = Dataset([shwd])
    for model in map(locate_model, bundled_names()):
        model.with_calibration(calibrate(model, dataset, DEFAULT_IMAGES, SEED), overwrite=True)
    stems = sorted(sample.path.stem for sample in choose_samples(dataset.training_split(), DEFAULT_IMAGES, SEED))
    Path(__file__).with_name("images.txt").write_text("".join(f"{stem}\n" for stem in stems))


if __name__ == "__main__":
    typer.run(main)
