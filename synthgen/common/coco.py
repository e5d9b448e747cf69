"""Reading COCO annotation files as they occur in the wild."""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from synthgen.common.errors import InputError

Id = int | str


class CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    width: int
    height: int
    license: Id | None = None
    flickr_url: str | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    id: Id = ""
    bbox: list[float] = []
    area: float | None = None
    iscrowd: bool | int = 0
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # parsed on use: polygons are most of a large file


class Named(msgspec.Struct, gc=False):
    id: Id
    name: str = ""
    url: str | None = None


class CocoFile(msgspec.Struct):
    images: list[CocoImage]
    annotations: list[Annotation]
    categories: list[Named] = []
    licenses: list[Named] | None = None


def annotation_files(root: Path) -> list[Path]:
    """The instance annotation files of a native or Roboflow-style folder, or `root` itself if it is a file."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    patterns = ["annotations/instances*.json", "_annotations.coco.json", "*/_annotations.coco.json"]
    for pattern in [*patterns, "annotations/*.json", "*.json"]:
        if files := sorted(path for path in root.glob(pattern) if not path.name.startswith(".")):
            return files
    raise InputError(f"{root}: no COCO annotations (looked for {', '.join(patterns)})")


def read_coco(path: Path) -> CocoFile:
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=CocoFile, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a COCO instances file in UTF-8: {error}") from None


def image_folders(annotations: Path) -> list[Path]:
    """Where the images of an annotation file may lie, the likeliest first."""
    beside, split = annotations.parent, annotations.stem.removeprefix("instances_")
    roots = [beside.parent, beside] if beside.name == "annotations" else [beside]
    folders = (root / sub for root in roots for sub in (split, f"images/{split}", "images", "data", "."))
    return [folder for folder in folders if folder.is_dir()]


def located_images(annotations: Path, coco: CocoFile) -> Iterator[tuple[CocoImage, Path]]:
    """The images that are on disk, with their paths."""
    folders = image_folders(annotations)
    for image in coco.images:
        name = PureWindowsPath(image.file_name)  # accepts either kind of slash
        candidates = (folder / relative for relative in (name.as_posix(), name.name) for folder in folders)
        if path := next(filter(Path.is_file, candidates), None):
            yield image, path


def to_rle(segmentation: Any, height: int, width: int) -> dict[str, Any] | None:
    """One compressed RLE from polygons or either form of RLE; None if it outlines nothing."""
    if isinstance(segmentation, dict):
        if isinstance(segmentation["counts"], list):
            return coco_mask.frPyObjects(segmentation, *segmentation["size"])
        return segmentation
    if segmentation and not isinstance(segmentation[0], list):
        segmentation = [segmentation]
    # pycocotools takes four numbers for a box, and raises on an empty list.
    polygons = [polygon[: len(polygon) // 2 * 2] for polygon in segmentation or () if len(polygon) >= 6]
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width)) if polygons else None


def annotation(
    id: int,
    image_id: int,
    category_id: int,
    bbox: Sequence[float],
    area: float,
    segmentation: dict[str, Any],
    **extra: Any,
) -> dict[str, Any]:
    """The COCO record of one object. `bbox` is x, y, width, height and `area` the mask's, all in pixels."""
    return {
        "id": id,
        "image_id": image_id,
        "category_id": category_id,
        "iscrowd": 0,
        "bbox": list(bbox),
        "area": area,
        "segmentation": segmentation,
        **extra,
    }


def encode_labels_as_rle(labels: np.ndarray, count: int) -> list[dict[str, Any]]:
    """The RLE of each of the objects 1..count, from one pass over a label map."""
    size, columns = list(labels.shape), cv2.transpose(labels.astype(np.int32, copy=False)).ravel()
    edges = np.concatenate([[0], np.flatnonzero(columns[1:] != columns[:-1]) + 1, [labels.size]])
    owners = columns[edges[:-1]]
    runs = np.column_stack([edges[:-1], edges[1:]])[np.argsort(owners, kind="stable")]
    plain = []
    for own in np.split(runs, np.bincount(owners, minlength=count + 1).cumsum())[1 : count + 1]:
        lengths = np.diff(np.concatenate([[0], own.ravel(), [labels.size]])).tolist()
        plain.append({"size": size, "counts": lengths if lengths[-1] else lengths[:-1]})
    packed = coco_mask.frPyObjects(plain, *size) if plain else []
    return [{"size": size, "counts": rle["counts"].decode()} for rle in packed]
