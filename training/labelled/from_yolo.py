"""YOLO's text files: boxes, outlines, rotated boxes and poses."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pycocotools import mask as coco_mask

from synthgen.common.errors import InputError
from synthgen.common.reading import image_files, read_raster, read_rgb
from training.labelled.from_coco import outlined
from training.labelled.pairing import Naming, Pair, pairs
from training.labelled.pictures import Frame, LabelledPicture, Mark, Reading, labelled_picture

_NAMING = Naming("labels", "")
_NAME_FILES = ("classes.txt", "labels/classes.txt", "*.names", "*/classes.txt", "*/*.labels", "*.labels")
_OVERSHOOT = 0.5  # shares of the picture by which an object may leave it; more means that the numbers are pixels
_Rows = list[tuple[int, list[float]]]  # each line's number and numbers


def yolo_pairs(root: Path) -> list[Pair]:
    """The text files that have a picture of their name, or lie among the labels."""
    texts = [
        path for path in sorted(root.rglob("*.txt")) if not any(part[0] == "." for part in path.relative_to(root).parts)
    ]
    found = pairs(root, texts, image_files(root), _NAMING) if texts else []
    return [
        pair
        for pair in found
        if pair.picture or (_NAMING.holds(pair.labels.relative_to(root)) and pair.labels.name != "classes.txt")
    ]


def read_yolo(root: Path, reading: Reading) -> Iterator[LabelledPicture]:
    found = yolo_pairs(root)
    if not found:
        return
    if lost := [pair.labels for pair in found if pair.picture is None]:
        if len(lost) == len(found):
            raise InputError(f"{lost[0]}: looks like YOLO labels, but no picture has its name")
        reading.notes.append(f"{root}: {len(lost)} label files have no picture, such as {lost[0].name}")
    settings = _settings(root)
    names = _names(root, settings)
    rows = {pair: _rows(pair.labels) for pair in found if pair.picture}
    lengths = {len(numbers) for lines in rows.values() for _, numbers in lines}
    for (path, file, _), lines in rows.items():
        assert path
        height, width = read_raster(path, reading.channel, reading.z).values.shape[:2]
        marks = []
        for line, numbers in lines:
            try:
                kind = _kind(numbers[0], names)
                shares = numbers[1:5] if "kpt_shape" in settings else numbers[1:]
                marks.append(_mark(kind, shares, (height, width), are_rotated_boxes=lengths <= {9, 10}))
            except InputError as error:
                raise InputError(f"{file}: line {line} {error}") from None
        yield labelled_picture(path, (height, width), partial(read_rgb, path, reading.channel, reading.z), marks, file)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not in UTF-8; save it as that") from None


def _settings(root: Path) -> dict[str, Any]:
    """The content of the YAML file that names the classes, if there is one."""
    for path in sorted([*root.glob("[!.]*.yaml"), *root.glob("[!.]*.yml")]):
        try:
            content = yaml.load(_text(path), yaml.BaseLoader)  # all as text, so that a class may be called `no`
        except yaml.YAMLError as error:
            raise InputError(f"{path}: is not YAML: {' '.join(str(error).split())}") from None
        if isinstance(content, dict) and "names" in content:
            if not isinstance(content["names"], list | dict):
                raise InputError(f"{path}: `names` must be a list, or a table by number")
            return content
    return {}


def _names(root: Path, settings: dict[str, Any]) -> dict[str, str]:
    """By class number, as text. Empty if no file names the classes."""
    names = settings.get("names")
    if names is None:
        files = (path for pattern in _NAME_FILES for path in sorted(root.glob(pattern)) if path.name[0] != ".")
        file = next(files, None)
        names = [line for line in _text(file).splitlines() if line.strip()] if file else []
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(number): str(name).strip() or str(number) for number, name in numbered}


def _rows(file: Path) -> _Rows:
    rows = []
    for number, line in enumerate(_text(file).splitlines(), 1):
        try:
            numbers = [float(word) for word in line.partition("#")[0].split()]
        except ValueError:
            raise InputError(f"{file}: line {number} is not numbers parted by spaces: {line[:40]!r}") from None
        if numbers:
            rows.append((number, numbers))
    return rows


def _kind(number: float, names: dict[str, str]) -> str:
    if not (number.is_integer() and number >= 0):
        raise InputError(f"begins with {number:g}, which is no class number")
    if names and str(int(number)) not in names:
        raise InputError(f"has the class {number:g}, but only {len(names)} classes are named, from 0")
    return names.get(str(int(number)), f"class {number:g}")


def _mark(kind: str, shares: list[float], frame: Frame, are_rotated_boxes: bool) -> Mark:
    """From the numbers after the class. An odd one at the end is a detector's confidence."""
    height, width = frame
    if len(shares) < 4:
        raise InputError("has too few numbers: expected a class, then x, y, width and height, or an outline's points")
    points = np.reshape(shares[: len(shares) // 2 * 2], (-1, 2))
    if not (np.abs(points - 0.5) <= 0.5 + _OVERSHOOT).all():
        raise InputError("has a coordinate that is not a share of the picture's side, from 0 to 1")
    points = points * (width, height)
    if len(points) == 2:
        center, sides = points[0], np.abs(points[1])
        return (
            Mark(kind, box=[*(center - sides / 2), *(center + sides / 2)])
            if sides.all()
            else Mark(kind, center.tolist())
        )
    if not are_rotated_boxes:  # which are not the objects' outlines
        rle = coco_mask.merge(coco_mask.frPyObjects([points.ravel().tolist()], height, width))
        if coco_mask.area(rle):
            return outlined(kind, rle)
    box = [*points.min(0), *points.max(0)]
    return Mark(kind, box=box) if np.ptp(points, axis=0).all() else Mark(kind, points.mean(0).tolist())
