"""COCO annotation files: reading them as annotation tools write them, and building their records."""

import codecs
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import msgspec
import numpy as np
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

from synthgen.common.errors import InputError
from synthgen.common.rasters.planes import Plane
from synthgen.common.rasters.raster import MAX_PIXELS
from synthgen.common.reading import read_rgb

Id = int | str
Rle = dict[str, Any]  # "size" is height, width; "counts" holds the compressed run lengths
Frame = tuple[int, int]  # the height and width, in pixels, that an image's annotations refer to

_LAYOUTS = ("annotations/instances*.json", "_annotations.coco.json", "*/_annotations.coco.json")
_LOOSE_LAYOUTS = ("annotations/*.json", "*.json")
_COCO_CROWD_IDS = range(9 * 10**11, 10**12)
# Both limits trade a crowd taken for one object against a large or partly hidden object that is left out.
_CROWD_PIECES = 3
_CROWD_BOX_RATIO = 4  # in area, to the largest single object of the category in the image


class CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None
    license: Id | None = None
    flickr_url: str | None = None
    coco_url: str | None = None
    # Not part of COCO: x0, y0, x1, y1 boxes by category name, for evaluation.
    exemplars: dict[str, list[tuple[float, float, float, float]]] | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    id: Id | None = None
    bbox: list[float | None] | None = None
    area: float | None = None
    iscrowd: bool | int | None = None
    keypoints: Any = None  # x, y and visibility of each
    point: Any = None  # not part of COCO: x, y of an object that was labelled by a click
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # parsed on use: polygons are most of a large file

    @property
    def has_outline(self) -> bool:
        return any(character in b"123456789" for character in memoryview(self.segmentation))

    @property
    def has_rle(self) -> bool:
        return memoryview(self.segmentation)[:1] == b"{"


class Named(msgspec.Struct, gc=False):
    id: Id
    name: str | int | None = None
    url: str | None = None


class CocoFile(msgspec.Struct):
    images: list[CocoImage]
    annotations: list[Annotation]
    categories: list[Named] | None = None
    licenses: list[Named] | None = None

    def category_names(self) -> dict[str, str]:
        """By id, for each category in use. One without a name goes by its id."""
        typed = {str(item.id): str(item.name).strip() for item in self.categories or () if item.name is not None}
        names = {id: name for id, name in typed.items() if name}
        return {str(item.category_id): str(item.category_id) for item in self.annotations} | names


def annotation_files(root: Path) -> list[Path]:
    """The instance annotation files of a native or Roboflow-style folder, or `root` itself if it is a file."""
    if not root.exists():
        raise InputError(f"{root}: no such folder")
    if files := json_files(root):
        return files
    raise InputError(f"{root}: no COCO annotations (looked for {', '.join(_LAYOUTS + _LOOSE_LAYOUTS)})")


def subsets(root: Path) -> list[Path]:
    """The subfolders that are each a COCO data set, if `root` is not one itself."""
    if not root.is_dir() or json_files(root):
        return []
    folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
    return [folder for folder in folders if json_files(folder)]


def json_files(root: Path) -> list[Path]:
    """As `annotation_files`, but perhaps none."""
    if root.is_file():
        return [root]
    for pattern in _LAYOUTS + _LOOSE_LAYOUTS:
        if files := sorted(path for path in root.glob(pattern) if not path.name.startswith(".")):
            return files
    return []


def read_coco(path: Path) -> CocoFile:
    """A file's content, in which `iscrowd` is left only on real crowds."""
    try:
        content = _parse(path.read_bytes())
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{path}: not a COCO instances file in UTF-8: {error}") from None
    names: dict[str, str] = {}
    for image in content.images:
        if names.setdefault(str(image.id), image.file_name) != image.file_name:
            raise InputError(f"{path}: {names[str(image.id)]} and {image.file_name} have the same id, {image.id}")
    _unflag_single_objects(content)
    return content


def _parse(text: bytes) -> CocoFile:
    decoder = msgspec.json.Decoder(CocoFile, strict=False)
    try:
        return decoder.decode(text.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # Tools in Python write NaN, which is not JSON. Python's own, slower parser takes it, and it becomes null.
        return decoder.decode(msgspec.json.encode(json.loads(text)))


def _unflag_single_objects(content: CocoFile) -> None:
    """CVAT and supervision set `iscrowd` on every run-length mask, since COCO uses that form only for crowds."""
    masks = [item for item in content.annotations if item.has_rle]
    if not masks or not all(item.iscrowd for item in masks):
        return  # whoever wrote the file chose the flag mask by mask
    from_coco = {str(image.id) for image in content.images if "cocodataset.org" in (image.coco_url or "")}
    doubtful = [item for item in masks if str(item.image_id) not in from_coco and not _has_crowd_id(item)]
    if not doubtful:
        return
    largest_box: dict[tuple[str, str], float] = defaultdict(float)
    for item in content.annotations:
        if not item.iscrowd and (box := stated_box(item)):
            place = str(item.image_id), str(item.category_id)
            largest_box[place] = max(largest_box[place], (box[2] - box[0]) * (box[3] - box[1]))
    for item in doubtful:
        rle = outline(item, (0, 0))
        item.iscrowd = rle is not None and _looks_crowded(rle, largest_box[str(item.image_id), str(item.category_id)])


def _has_crowd_id(item: Annotation) -> bool:
    return isinstance(item.id, int) and item.id in _COCO_CROWD_IDS


def _looks_crowded(rle: Rle, largest_single_box: float) -> bool:
    """Whether a mask spans far more than the outlined objects beside it, or is in several pieces of like size."""
    x, y, width, height = coco_mask.toBbox(rle).astype(int)
    if largest_single_box and width * height > _CROWD_BOX_RATIO * largest_single_box:
        return True
    mask = np.ascontiguousarray(coco_mask.decode(rle)[y : y + height, x : x + width])
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    return int((areas >= areas.max() / 4).sum()) >= _CROWD_PIECES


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


def frame_of(image: CocoImage, path: Path, channel: int | None = None, z: Plane = None) -> Frame:
    """The size that the record states, or else that of the picture as displayed."""
    if image.height and image.width and min(image.height, image.width) > 0:
        return image.height, image.width
    height, width = read_rgb(path, channel, z).shape[:2]
    return height, width


def read_annotated(
    path: Path, frame: Frame, use_profile: bool = True, channel: int | None = None, z: Plane = None
) -> np.ndarray:
    """(H, W, 3) uint8: the picture in the orientation that `frame` describes, as displayed or else as stored."""
    rgb = read_rgb(path, channel, z, use_profile=use_profile)
    if rgb.shape[:2] != frame and rgb.shape[:2] == frame[::-1]:
        with Image.open(path) as stored:
            if stored.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                rgb = np.array(stored.convert("RGB"))
    if rgb.shape[:2] != frame:
        raise InputError(f"{path}: is {rgb.shape[1]}x{rgb.shape[0]} but its annotations say {frame[1]}x{frame[0]}")
    return rgb


def outline(item: Annotation, frame: Frame) -> Rle | None:
    """An annotation's mask, from polygons in `frame` or either form of RLE. None if it is empty or damaged.

    Everything is checked first, because pycocotools hangs or crashes on what it cannot use.
    """
    try:
        segmentation = msgspec.json.decode(item.segmentation)
        rle = _from_runs(segmentation) if item.has_rle else _from_polygons(segmentation or [], frame)
    except (TypeError, ValueError, KeyError, OverflowError, msgspec.DecodeError):
        return None
    return rle if coco_mask.area(rle) else None


def _from_runs(segmentation: dict[str, Any]) -> Rle:
    height, width = (int(float(side)) for side in segmentation["size"])
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError("not the size of a picture")
    rle = {"size": [height, width], "counts": segmentation["counts"]}
    if isinstance(rle["counts"], str):
        x, _, box_width, _ = coco_mask.toBbox(rle)
        if x + box_width > width:
            raise ValueError("the runs overflow the picture")
        return rle
    runs = np.array(rle["counts"], float)
    if not (runs >= 0).all() or runs.sum() != height * width:
        raise ValueError("the runs do not fill the picture")
    return coco_mask.frPyObjects(rle | {"counts": runs.astype(int).tolist()}, height, width)


def _from_polygons(segmentation: list[Any], frame: Frame) -> Rle:
    if segmentation and np.shape(segmentation[0]) in ((), (2,)) and np.shape(segmentation[-1]) in ((), (2,)):
        segmentation = [segmentation]  # one polygon, as bare numbers or x, y pairs
    polygons = []
    for part in segmentation:
        numbers = np.array(part, float).ravel()
        if not (np.abs(numbers) <= 10 * max(frame)).all():
            raise ValueError("a coordinate is missing, or far outside the picture")
        if len(numbers) >= 6:  # pycocotools would take four numbers for a box
            polygons.append(numbers[: len(numbers) // 2 * 2].tolist())
    if not polygons or frame[0] * frame[1] > MAX_PIXELS:
        raise ValueError("no polygon that can be drawn")
    return coco_mask.merge(coco_mask.frPyObjects(polygons, *frame))


def paint_labels(items: Sequence[Annotation], frame: Frame) -> np.ndarray:
    """An (H, W) label map in which annotation i is i + 1. Where masks overlap, the later one wins."""
    labels = np.zeros(frame, np.int32)
    for label, item in enumerate(items, 1):
        rle = outline(item, frame)
        if rle and tuple(rle["size"]) == frame:
            x, y, width, height = coco_mask.toBbox(rle).astype(int)
            window = np.s_[y : y + height, x : x + width]
            labels[window][coco_mask.decode(rle)[window] > 0] = label
    return labels


def corners(bboxes: Sequence[Sequence[float]]) -> np.ndarray:
    """(N, 4) x0, y0, x1, y1 from COCO's x, y, width, height."""
    boxes = np.reshape(bboxes, (-1, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def box_of(item: Annotation, frame: Frame) -> list[float] | None:
    """x0, y0, x1, y1 in pixels: the annotation's own box, or else that of its mask."""
    if box := stated_box(item):
        return box
    if rle := outline(item, frame):
        x, y, width, height = coco_mask.toBbox(rle).tolist()
        return [x, y, x + width, y + height]
    return None


def stated_box(item: Annotation) -> list[float] | None:
    numbers = [value for value in item.bbox or () if value is not None and math.isfinite(value)]
    if len(numbers) != 4 or not any(numbers):
        return None
    x, y, width, height = numbers  # a box dragged up or left has a negative side
    return [min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)]


def annotation(
    id: int,
    image_id: int,
    category_id: int,
    bbox: Sequence[float],
    area: float,
    segmentation: dict[str, Any] | list[list[int]],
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


def encode_labels_as_rle(labels: np.ndarray, count: int) -> list[Rle]:
    """The RLE of each of the objects 1..count, from one pass over an (H, W) label map."""
    size = list(labels.shape)
    by_column = cv2.transpose(labels.astype(np.int32, copy=False)).ravel()
    changes = np.flatnonzero(by_column[1:] != by_column[:-1]) + 1
    starts, stops = np.append(0, changes), np.append(changes, labels.size)
    owners = by_column[starts]
    runs = np.column_stack([starts, stops])[np.argsort(owners, kind="stable")]
    runs_by_label = np.split(runs, np.bincount(owners, minlength=count + 1).cumsum())
    plain = []
    for own in runs_by_label[1 : count + 1]:
        lengths = np.diff(np.concatenate([[0], own.ravel(), [labels.size]])).tolist()
        plain.append({"size": size, "counts": lengths if lengths[-1] else lengths[:-1]})
    packed = coco_mask.frPyObjects(plain, *size) if plain else []
    return [{"size": size, "counts": rle["counts"].decode()} for rle in packed]
