"""COCO JSON: annotations/instances_SPLIT.json, or SPLIT/_annotations.coco.json as Roboflow exports it."""

import re
from collections import defaultdict
from pathlib import Path

import pydantic

from edgehelmet.data.labels import (
    UNSPLIT,
    LabelledSet,
    Labels,
    OnFault,
    inside,
    one_file,
    read_bytes,
    split_name,
    visible,
)
from edgehelmet.errors import DataError, first_problem

MAX_COCO_BYTES = 1_000_000_000
_SPLIT = re.compile(r"(?<![a-z])(trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])")


class _Image(pydantic.BaseModel):
    id: int | str
    file_name: str
    width: float = 0
    height: float = 0


class _Annotation(pydantic.BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[pydantic.FiniteFloat, pydantic.FiniteFloat, pydantic.FiniteFloat, pydantic.FiniteFloat]
    iscrowd: bool = False


class _Category(pydantic.BaseModel):
    id: int | str
    name: str


class _Coco(pydantic.BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def find_coco(root: Path) -> list[Path]:
    for pattern in ("annotations/instances*.json", "annotations/*.json", "*/*coco.json", "*.json"):
        if found := visible(root.glob(pattern)):
            return found
    return []


def read_coco(files: list[Path], on_fault: OnFault) -> LabelledSet:
    splits: dict[str, list[Labels]] = defaultdict(list)
    for path in files:
        named = _SPLIT.search(path.stem.lower()) or _SPLIT.fullmatch(path.parent.name.lower())
        splits[split_name(named[1]) if named else UNSPLIT] += _read_file(path, on_fault)
    # Only names in use count: Roboflow lists the project itself as a category.
    return LabelledSet.of(dict(splits))


def _read_file(path: Path, on_fault: OnFault) -> list[Labels]:
    try:
        coco = _Coco.model_validate_json(read_bytes(path, MAX_COCO_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except pydantic.ValidationError as error:
        raise DataError(f"{path} is not a COCO annotation file: {first_problem(error)}") from None
    names = {str(category.id): category.name for category in coco.categories}
    labelled: dict[str, Labels | None] = dict.fromkeys(str(image.id) for image in coco.images)
    if len(labelled) < len(coco.images):
        raise DataError(f"{path}: two images share an id, so their boxes cannot be told apart")
    for image in coco.images:
        with one_file(on_fault):
            size = (image.width, image.height) if image.width * image.height else None
            labelled[str(image.id)] = Labels(_find_image(path, image.file_name), [], [], size)
    for index, box in enumerate(coco.annotations):
        if str(box.image_id) not in labelled or str(box.category_id) not in names:
            on_fault(DataError(f"{path}: annotation {index} names an image or category that the file does not list"))
        elif not box.iscrowd and (labels := labelled[str(box.image_id)]):
            x, y, width, height = box.bbox
            labels.names.append(names[str(box.category_id)])
            labels.xyxy.append([x, y, x + width, y + height])
    return list(filter(None, labelled.values()))


def _find_image(path: Path, file_name: str) -> Path:
    root = path.parent.parent if path.parent.name == "annotations" else path.parent
    split = path.stem.removeprefix("instances_")
    for folder in (root / split, root / "images" / split, root / "images", root):
        if (image := inside(folder, file_name, path)).is_file():
            return image
    raise DataError(f"{path}: image {file_name!r} is not in {root}, nor in its folders {split} and images")
