"""The files that `repeats count --out` writes. docs/count.md describes them."""

import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from synthgen.common.coco import encode_labels_as_rle
from synthgen.common.drawing import save_picture
from synthgen.common.errors import InputError
from synthgen.common.files import require_absent, write_atomic
from synthgen.common.label_maps import encode_labels, measure
from synthgen.common.reading import SUFFIXES, image_files
from training.common.tables import csv_text
from training.counter.result import Count
from training.networks.masks import Masks

OBJECT_COLUMNS = ["image", "id", "group", "x", "y", "area", "diameter", "touches_edge", "score", "x0", "y0", "x1", "y1"]
_OVERLAY, _MASK = ".overlay.jpg", ".mask.png"
_TABLES = "counts.csv", "objects.csv", "coco.json"


def gather(inputs: list[Path]) -> dict[Path, str]:
    """Each picture among files and folders, once, with the shortest relative name that tells it from the others."""
    found: dict[str, Path] = {}
    for given in inputs:
        paths = [path for path in image_files(given) if not _is_result(path)] if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given}: holds no pictures ({' '.join(sorted(SUFFIXES))})")
        for path in paths:
            found.setdefault(os.path.normpath(path.absolute()), path)
    root = os.path.commonpath([Path(place).parent for place in found])
    return {path: Path(place).relative_to(root).as_posix() for place, path in found.items()}


def _is_result(path: Path) -> bool:
    return path.name.endswith((_OVERLAY, _MASK)) and Path(path.stem).with_suffix("").suffix.lower() in SUFFIXES


def object_rows(name: str, found: Count, pixel_size: float = 1.0) -> list[list[object]]:
    """A row of `OBJECT_COLUMNS` for each object. Centre, area and diameter are in units of `pixel_size`."""
    masks = Masks(found.labels, found.image, found.total)
    area = masks.area * pixel_size**2
    touches = ((found.boxes[:, :2] == 0) | (found.boxes[:, 2:] == found.labels.shape[::-1])).any(1)
    columns = *(masks.center * pixel_size).T, area, 2 * np.sqrt(area / np.pi), touches, found.scores, *found.boxes.T
    rows = zip(found.groups, *(column.tolist() for column in columns), strict=True)
    return [[name, number, *row] for number, row in enumerate(rows, 1)]


class ResultFolder:
    """Pictures are written image by image, and the tables of all of them by `close`."""

    def __init__(self, folder: Path, pictures: dict[Path, str], pixel_size: float, overwrite: bool) -> None:
        self.folder, self.pixel_size = folder, pixel_size
        inputs = {path.resolve() for path in pictures}
        for name in [*_TABLES, *(name + ending for name in pictures.values() for ending in (_OVERLAY, _MASK))]:
            if (folder / name).resolve() in inputs:
                raise InputError(f"{folder / name}: is an input, and a result would replace it; choose another --out")
            require_absent(folder / name, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        self._counts: list[list[object]] = []
        self._objects: list[list[object]] = []
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._categories: dict[str, int] = {}

    def add(self, name: str, found: Count) -> None:
        save_picture(self.folder / (name + _OVERLAY), found.overlay())
        write_atomic(self.folder / (name + _MASK), encode_labels(found.labels))
        self._counts += [[name, found.total, *group] for group in found.counts.items()] or [[name, 0, "", 0]]
        self._objects += object_rows(name, found, self.pixel_size)
        height, width = found.labels.shape
        printable = name.encode(errors="replace").decode()
        self._images.append({"id": len(self._images) + 1, "file_name": printable, "width": width, "height": height})
        masks, areas = encode_labels_as_rle(found.labels, found.total), measure(found.labels, found.total)[1:, 4]
        objects = zip(found.groups, found.boxes.tolist(), found.scores.tolist(), areas.tolist(), masks, strict=True)
        for group, (x0, y0, x1, y1), score, area, mask in objects:
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": len(self._images),
                    "category_id": self._categories.setdefault(group, len(self._categories) + 1),
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": area,
                    "iscrowd": 0,
                    "score": round(score, 4),
                    "segmentation": mask,
                }
            )

    def close(self) -> None:
        if not self._images:
            return
        categories = [{"id": number, "name": name} for name, number in self._categories.items()]
        coco = {"info": {}, "images": self._images, "annotations": self._annotations, "categories": categories}
        contents = (
            csv_text(["image", "total", "group", "count"], self._counts),
            csv_text(OBJECT_COLUMNS, self._objects),
            msgspec.json.encode(coco),
        )
        for name, content in zip(_TABLES, contents, strict=True):
            write_atomic(self.folder / name, content)
