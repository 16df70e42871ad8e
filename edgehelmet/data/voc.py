"""Pascal VOC, as SHWD has it: Annotations/, JPEGImages/ and ImageSets/Main/."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from edgehelmet.data.labels import UNSPLIT, LabelledSet, Labels, numbers, read_bytes, read_lines, split_name, visible
from edgehelmet.errors import DataError
from edgehelmet.images import is_image


def is_voc(root: Path) -> bool:
    return (root / "Annotations").is_dir() and (root / "JPEGImages").is_dir()


def read_voc(root: Path) -> LabelledSet:
    # Paired by stem: <filename> is wrong in over half of SHWD's files.
    images = {path.stem: path for path in (root / "JPEGImages").iterdir() if is_image(path)}
    annotations = visible((root / "Annotations").glob("*.[xX][mM][lL]"))
    labelled = {path.stem: _read_annotation(path, images[path.stem]) for path in annotations if path.stem in images}

    splits: dict[str, list[Labels]] = {}
    for listing in visible((root / "ImageSets" / "Main").glob("*.txt")):
        if "_" not in listing.stem:  # hat_train.txt and its like list classes, not splits
            splits[split_name(listing.stem)] = _read_listing(listing, labelled)
    names = {name for labels in labelled.values() for name in labels.names}
    return LabelledSet(names, splits or {UNSPLIT: list(labelled.values())})


def _read_listing(path: Path, labelled: dict[str, Labels]) -> list[Labels]:
    listed = {}
    for number, line in read_lines(path):
        stem = line if line in labelled else PureWindowsPath(line).stem
        if stem not in labelled:
            raise DataError(f"{path}, line {number}: {line!r} needs both an image in JPEGImages and an XML file")
        listed[stem] = labelled[stem]
    return list(listed.values())


def _read_annotation(path: Path, image: Path) -> Labels:
    try:
        annotation = ElementTree.fromstring(read_bytes(path))
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} is not readable XML: {error}") from None
    names, xyxy = [], []
    for box in annotation.findall("object"):
        names.append(box.findtext("name", "").strip())
        corners = box.find("bndbox")
        if corners is None:
            raise DataError(f"{path}: object {len(names)} has no <bndbox>")
        xyxy.append(numbers(map(corners.findtext, ("xmin", "ymin", "xmax", "ymax")), f"{path}, object {len(names)}"))
    width, height = numbers((annotation.findtext(f"size/{side}") or 0 for side in ("width", "height")), str(path))
    return Labels(image, names, xyxy, (width, height) if width > 0 and height > 0 else None)
