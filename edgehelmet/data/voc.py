"""Pascal VOC, in Annotations/ and JPEGImages/ as SHWD has it, or with each XML file beside its image."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from edgehelmet.data.labels import UNSPLIT, LabelledSet, Labels, numbers, read_bytes, read_lines, split_name, visible
from edgehelmet.errors import DataError
from edgehelmet.images import is_image

_XML = "*.[xX][mM][lL]"


def is_voc(root: Path) -> bool:
    return any(root.glob(_XML)) or any(root.glob(f"*/{_XML}"))


def read_voc(root: Path) -> LabelledSet:
    if not (root / "JPEGImages").is_dir():
        folders = (
            {UNSPLIT: root}
            if any(root.glob(_XML))
            else {split_name(each.name): each for each in visible(root.iterdir())}
        )
        pairs = {split: _read_pairs(folder, folder) for split, folder in folders.items() if any(folder.glob(_XML))}
        return LabelledSet.of({split: list(labelled.values()) for split, labelled in pairs.items()})

    labelled = _read_pairs(root / "Annotations", root / "JPEGImages")
    # hat_train.txt and its like list classes, not splits.
    listings = [path for path in visible((root / "ImageSets" / "Main").glob("*.txt")) if "_" not in path.stem]
    splits = {split_name(listing.stem): _read_listing(listing, labelled) for listing in listings}
    return LabelledSet.of(splits or {UNSPLIT: list(labelled.values())})


def _read_pairs(annotations: Path, pictures: Path) -> dict[str, Labels]:
    """Paired by stem: <filename> is wrong in over half of SHWD's files."""
    images: dict[str, Path] = {}
    for image in filter(is_image, pictures.iterdir()):
        if (twin := images.setdefault(image.stem, image)) is not image:
            raise DataError(
                f"{image} and {twin.name} share a name, so it is unclear which one is labelled. Remove one."
            )
    paired = [path for path in visible(annotations.glob(_XML)) if path.stem in images]
    if not paired:
        raise DataError(f"No XML file in {annotations} has an image of the same name in {pictures}")
    return {path.stem: _read_annotation(path, images[path.stem]) for path in paired}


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
