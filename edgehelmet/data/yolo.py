"""YOLO text labels, described by a data.yaml."""

from pathlib import Path, PureWindowsPath

import pydantic
import yaml

from edgehelmet.data.labels import LabelledSet, Labels, numbers, read_bytes, read_lines, visible
from edgehelmet.errors import DataError, first_problem
from edgehelmet.images import is_image

YAML_SUFFIXES = (".yaml", ".yml")


class _Description(pydantic.BaseModel, coerce_numbers_to_str=True):
    names: dict[int, str] | list[str]
    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = pydantic.Field(None, validation_alias=pydantic.AliasChoices("val", "valid"))
    test: str | list[str] | None = None


def read_yolo(path: Path) -> LabelledSet:
    try:
        description = _Description.model_validate(yaml.safe_load(read_bytes(path)))
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path} is not readable YAML: {error}") from None
    except pydantic.ValidationError as error:
        raise DataError(f"{path} does not describe a YOLO set: {first_problem(error)}") from None
    names = description.names if isinstance(description.names, dict) else dict(enumerate(description.names))

    splits = {}
    for split in ("train", "val", "test"):
        entries = getattr(description, split) or []
        places = [
            _locate(path.parent, description.path, e) for e in ([entries] if isinstance(entries, str) else entries)
        ]
        if not any(places):
            continue  # exports name splits that they do not hold
        if None in places:
            raise DataError(f"{path}: {entries[places.index(None)]!r} of split {split} is not in {path.parent}")
        images = dict.fromkeys(image for place in places if place for image in _images(place, path.parent))
        if images and not any(_label_path(image).exists() for image in images):
            raise DataError(
                f"{path}: split {split} has no label file at all. Expected: {_label_path(next(iter(images)))}"
            )
        splits[split] = [_read_labels(image, names) for image in images]
    if not splits:
        raise DataError(f"{path}: none of its splits is in {path.parent}. The file has to lie in the set's own folder.")
    return LabelledSet(set(names.values()), splits)


def _locate(root: Path, base: str | None, entry: str) -> Path | None:
    """The longest tail of the path that exists in `root`.

    Sets travel with paths of the machine that made them, and Roboflow writes ../train for ./train.
    """
    whole = PureWindowsPath(base or "", entry)
    parts = [part for part in whole.parts if part not in ("..", whole.anchor)]
    tails = [root.joinpath(*parts[start:]) for start in range(len(parts))] or [root]
    if len(PureWindowsPath(entry).parts) > 1:
        tails = tails[:-1] or tails  # a bare "images" could be another split's
    return next((tail for tail in tails if tail.exists()), None)


def _images(place: Path, root: Path) -> list[Path]:
    if place.is_dir():
        return visible(filter(is_image, place.rglob("*")))
    images = []
    for number, line in read_lines(place):
        image = _locate(place.parent, None, line) or _locate(root, None, line)
        if image is None:
            raise DataError(f"{place}, line {number}: {line!r} is not in {root}")
        images.append(image)
    return images


def _label_path(image: Path) -> Path:
    for folder in image.parents:
        if folder.name == "images" and folder.with_name("labels").is_dir():
            return folder.with_name("labels") / image.relative_to(folder).with_suffix(".txt")
    return image.with_suffix(".txt")


def _read_labels(image: Path, names: dict[int, str]) -> Labels:
    path = _label_path(image)
    found, xyxy = [], []
    for number, line in read_lines(path) if path.exists() else []:  # no file means a background picture
        where = f"{path}, line {number}"
        class_id, *values = numbers(line.split(), where)
        if class_id not in names:
            raise DataError(f"{where}: class {class_id:g} is not among the names in the set's YAML file")
        if len(values) == 4:
            x, y, width, height = values
            xyxy.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        elif len(values) >= 6 and len(values) % 2 == 0:  # a polygon
            xyxy.append([min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])])
        else:
            raise DataError(f"{where}: expected 'class x y width height', found {line[:80]!r}")
        if max(values) > 1.5:
            raise DataError(f"{where}: coordinates must be shares of the image, from 0 to 1, not pixels")
        found.append(names[int(class_id)])
    return Labels(image, found, xyxy, None, relative=True)
