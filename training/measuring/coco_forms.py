"""Many pictures' objects as COCO, in the forms that pycocotools, CVAT and Label Studio take."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import msgspec
from pycocotools import mask as coco_mask

from synthgen.common import coco
from synthgen.common.errors import InputError
from training.measuring.records import Record, Records


class TrueIds:
    """The ids that a user's own COCO file gives to pictures and categories. Results are judged by these."""

    def __init__(self, path: Path) -> None:
        self.path, content = path, coco.read_coco(path)
        self._images = {PureWindowsPath(image.file_name).as_posix(): image.id for image in content.images}
        # The file and the results may name a picture from different folders.
        uses = Counter(PureWindowsPath(name).name for name in self._images)
        self._by_base_name = {
            base: id for name, id in self._images.items() if uses[base := PureWindowsPath(name).name] == 1
        }
        ids = {str(item.category_id): item.category_id for item in content.annotations}
        ids |= {str(category.id): category.id for category in content.categories or ()}
        self._categories = {name: ids[id] for id, name in content.category_names().items()}

    def image(self, name: str) -> coco.Id:
        id = self._images.get(name, self._by_base_name.get(PureWindowsPath(name).name))
        if id is None:
            raise InputError(f"{self.path}: does not list the picture {name}")
        return id

    def category(self, group: str) -> coco.Id:
        """If the file has only one category, every group is of it."""
        if len(self._categories) == 1:
            return next(iter(self._categories.values()))
        if group not in self._categories:
            raise InputError(f"{self.path}: has no category {group!r}; name the examples after its categories")
        return self._categories[group]


def write_coco(file: IO[bytes], records: Records, polygons: bool = False) -> None:
    """A whole COCO file, with run-length masks and boxes, or else with just one polygon an object."""
    images: list[dict[str, Any]] = []
    categories: dict[str, int] = {}
    file.write(b'{"info":{},"annotations":')
    annotations = _annotations(records, images, categories, polygons)
    if polygons:
        annotations = ({key: value for key, value in item.items() if key != "bbox"} for item in annotations)
    _write_list(file, annotations)
    named = [{"id": id, "name": name} for name, id in categories.items()]
    file.write(b"," + msgspec.json.encode({"images": images, "categories": named}).removeprefix(b"{"))


def write_label_studio(file: IO[bytes], records: Records) -> None:
    """Its converter takes no masks, and makes an object of each polygon and of each box."""
    write_coco(file, records, polygons=True)


def write_cvat(file: IO[bytes], records: Records) -> None:
    """The archive of its format "COCO 1.0". The folder for pictures must be there, though it may be empty."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.mkdir("images/default")
        entry = zipfile.ZipInfo("annotations/instances_default.json")
        entry.compress_type = zipfile.ZIP_DEFLATED
        with archive.open(entry, "w", force_zip64=True) as annotations:
            write_coco(annotations, records)


def write_results(file: IO[bytes], records: Records, ids: TrueIds | None = None) -> None:
    """The bare list that `COCO.loadRes` takes, with the ids of `write_coco` or else the user's own."""
    images: list[dict[str, Any]] = []
    categories: dict[str, int] = {}

    def results() -> Iterator[dict[str, Any]]:
        for item in _annotations(records, images, categories):
            if ids:
                item["image_id"] = ids.image(images[-1]["file_name"])
                item["category_id"] = ids.category(list(categories)[item["category_id"] - 1])
            yield {key: item[key] for key in ("image_id", "category_id", "bbox", "segmentation", "score", "by_user")}

    _write_list(file, results())


def _annotations(
    records: Records, images: list[dict[str, Any]], categories: dict[str, int], polygons: bool = False
) -> Iterator[dict[str, Any]]:
    """Each object's annotation. `images` and the `categories`' ids are filled in on the way."""
    number = 0
    for record in records():
        size = {"width": record.width, "height": record.height}
        images.append({"id": len(images) + 1, "file_name": record.printable_name, **size})
        for index, group in enumerate(record.objects["group"]):
            number += 1
            category = categories.setdefault(group, len(categories) + 1)
            yield coco.annotation(number, len(images), category, **_fields(record, index, polygons))


def _fields(record: Record, index: int, polygons: bool) -> dict[str, Any]:
    x0, y0, x1, y1, score, by_user = (
        record.objects[key][index] for key in ("x0", "y0", "x1", "y1", "score", "by_user")
    )
    return {
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": int(coco_mask.area(record.masks[index])),
        "segmentation": [record.polygons[index]] if polygons else record.masks[index],
        "score": round(score, 4),
        "by_user": by_user,
    }


def _write_list(file: IO[bytes], items: Iterable[object]) -> None:
    file.write(b"[")
    for index, item in enumerate(items):
        file.write((b"," if index else b"") + msgspec.json.encode(item))
    file.write(b"]")
