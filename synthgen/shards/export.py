"""Shards as plain image files with COCO or YOLO labels."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import yaml
from tqdm import tqdm

from synthgen.common import coco
from synthgen.common.errors import OUT, InputError, Keyword
from synthgen.common.files import atomic
from synthgen.common.folders import OutputFolder, ResultKind, begins_with, output_folder
from synthgen.common.label_maps import decode_labels, measure
from synthgen.common.polygons import edge_polygons, rotated_box, single_polygon
from synthgen.shards.dataset import Dataset
from synthgen.shards.manifest import Manifest, read_manifest

_EVALUATION_SPLITS = ("val", "validation", "test")
# Just short of a pixel's centre, so that readers which round and readers which truncate land on the same pixel.
_INTO_PIXEL = 0.49


def _export_files(folder: Path) -> Iterator[str]:
    sample_folders = []
    if begins_with(folder / "data.yaml", rb"(\S+: images/\w+\r?\n)+nc: \d+\r?\nnames:"):
        yield "data.yaml"
        sample_folders += [*folder.glob("images/*"), *folder.glob("labels/*")]
    for path in folder.glob("annotations/instances_*.json"):
        if begins_with(path, rb'\{"annotations":\[(\]|\{"id":1,"image_id":\d+,"category_id":\d+,"iscrowd":0,)'):
            yield f"annotations/{path.name}"
            sample_folders.append(folder / path.stem.removeprefix("instances_"))
    for samples in sample_folders:
        for path in samples.glob("*"):
            if re.fullmatch(r"[a-z0-9_]+_\d{9}\.(jpg|png|txt)", path.name):
                yield path.relative_to(folder).as_posix()


_EXPORT = ResultKind("export", _export_files, index=("data.yaml", "annotations/*"))


class Exported(NamedTuple):
    images: int
    held_out: int  # images of the only split that became `val`
    unlabelled: int  # objects that the filters took out


class _Part(NamedTuple):
    """The samples that make one split of the export."""

    split: str
    indices: range


@dataclass
class _Image:
    file_name: str
    record: dict[str, Any]
    mask_png: bytes
    kept: list[int]  # the objects that get a label

    @cached_property
    def labels(self) -> np.ndarray:
        return decode_labels(self.mask_png)

    def window(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """An object's mask within its box, and the x, y of that box's corner."""
        x, y, width, height = self.record["objects"]["bbox"][index]
        return self.labels[y : y + height, x : x + width] == index + 1, np.array([x, y])


def export_dataset(
    folder: Path,
    form: str,
    out: Path,
    *,
    polygons: bool = False,
    min_visibility: float = 0.0,
    min_size: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Exported:
    """Export every split as "coco", "yolo", "yolo-seg" or "yolo-obb", with one class for each `shape`."""
    if not 0 <= min_visibility <= 1:
        raise InputError(Keyword("min_visibility"), f" {min_visibility}: must be between 0 and 1")
    if polygons and form != "coco":
        raise InputError(Keyword("polygons"), ": is for the format coco; YOLO's polygons are the format yolo-seg")
    manifest = read_manifest(folder)
    if out.resolve() == folder.resolve():
        raise InputError(f"{out}: is the dataset itself; choose another ", OUT)
    parts = {name: _Part(name, range(split.written)) for name, split in manifest.splits.items()}
    with output_folder(out, _EXPORT) as output:
        output.require_empty(overwrite)
        _require_sound(folder, manifest)
        held_out = 0
        if form != "coco" and len(parts) == 1:
            parts = _hold_out(folder, *parts.values())
            held_out = len(parts["val"].indices)
        names = manifest.shapes
        writer = _Writer(output, names, min_visibility, min_size, progress)
        for name, part in parts.items():
            dataset = Dataset(folder, part.split)
            if form == "coco":
                writer.write_coco(writer.copy_images(dataset, part.indices, name), name, polygons)
            else:
                writer.write_yolo(writer.copy_images(dataset, part.indices, f"images/{name}"), name, form)
        if form != "coco":
            output.stage_all({"data.yaml": _yolo_index(list(parts), names)})
        output.replace()
    return Exported(sum(len(part.indices) for part in parts.values()), held_out, writer.unlabelled)


def _require_sound(folder: Path, manifest: Manifest) -> None:
    for name, split in manifest.splits.items():
        if split.written != split.samples:
            raise InputError(f"{folder}: split {name} is unfinished; the command that made it resumes it")
        for shard in split.shards:
            if fault := shard.fault(folder):
                raise InputError(f"{folder / shard.name}: {fault}; the command that made the dataset restores it")


def _hold_out(folder: Path, only: _Part) -> dict[str, _Part]:
    """YOLO trainers insist on `val`, and must not be handed their training images as that."""
    if len(only.indices) < 2:
        raise InputError(f"{folder}: has one image, and a YOLO export needs one to train on and one to validate on")
    kept = len(only.indices) - max(len(only.indices) // 10, 1)
    name = "train" if only.split in _EVALUATION_SPLITS else only.split
    return {name: _Part(only.split, only.indices[:kept]), "val": _Part(only.split, only.indices[kept:])}


def _yolo_index(splits: list[str], names: list[str]) -> bytes:
    train = min(splits, key=lambda name: (name != "train", name in _EVALUATION_SPLITS, name == "val"))
    val = next(name for name in (*_EVALUATION_SPLITS, *splits) if name in splits and name != train)
    folders = {name: name for name in _EVALUATION_SPLITS if name in splits and name != train}
    folders |= {name: name for name in splits if name not in (*_EVALUATION_SPLITS, "nc", "names", "path", "download")}
    paths = {key: f"images/{name}" for key, name in (folders | {"train": train, "val": val}).items()}
    return yaml.safe_dump(paths | {"nc": len(names), "names": names}, sort_keys=False).encode()


class _Writer:
    def __init__(
        self, output: OutputFolder, names: list[str], min_visibility: float, min_size: int, progress: bool
    ) -> None:
        self.output, self.classes = output, {name: number for number, name in enumerate(names)}
        self.min_visibility, self.min_size, self.progress = min_visibility, min_size, progress
        self.unlabelled = 0

    def copy_images(self, dataset: Dataset, indices: range, subfolder: str) -> Iterator[_Image]:
        extension = dataset.manifest.recipe.image_extension
        for index in tqdm(indices, desc=subfolder, unit="image", disable=None if self.progress else True):
            key, members = dataset.members(index)
            file_name = f"{Path(key).name}.{extension}"
            self.output.stage(f"{subfolder}/{file_name}").write_bytes(members[extension])
            record = msgspec.json.decode(members["json"])
            boxes, visibility = record["objects"]["bbox"], record["objects"]["visibility"]
            kept = [
                number
                for number, box in enumerate(boxes)
                if visibility[number] >= self.min_visibility and max(box[2:]) >= self.min_size
            ]
            self.unlabelled += len(boxes) - len(kept)
            yield _Image(file_name, record, members["mask.png"], kept)

    def write_coco(self, images: Iterable[_Image], split: str, polygons: bool) -> None:
        """Annotations are written as they come, so that memory does not grow with their number."""
        listed, number = [], 0
        with atomic(self.output.stage(f"annotations/instances_{split}.json")) as file:
            file.write(b'{"annotations":[')
            for image_id, image in enumerate(images, 1):
                size = {side: image.record[side] for side in ("width", "height")}
                listed.append({"id": image_id, "file_name": image.file_name, **size})
                objects = image.record["objects"]
                areas = measure(image.labels, len(objects["bbox"]))[1:, 4].tolist()
                runs = [] if polygons else coco.encode_labels_as_rle(image.labels, len(areas))
                for index in image.kept:
                    number += 1
                    category, box = self.classes[objects["shape"][index]] + 1, objects["bbox"][index]
                    mask = _coco_polygons(image, index) if polygons else runs[index]
                    extra = {name: objects[name][index] for name in ("group", "visibility", "source", "license")}
                    annotation = coco.annotation(number, image_id, category, box, areas[index], mask, **extra)
                    file.write((b"," if number > 1 else b"") + msgspec.json.encode(annotation))
            categories = [{"id": index + 1, "name": name} for name, index in self.classes.items()]
            rest = {"images": listed, "categories": categories, "info": {"description": "synthgen"}, "licenses": []}
            file.write(b"]," + msgspec.json.encode(rest).removeprefix(b"{"))

    def write_yolo(self, images: Iterable[_Image], split: str, form: str) -> None:
        for image in images:
            size, rows = (image.record["width"], image.record["height"]), []
            for index in image.kept:
                shares = (_yolo_points(image, index, form) / size).ravel().tolist()
                number = self.classes[image.record["objects"]["shape"][index]]
                rows.append(f"{number} {' '.join(f'{share:.6f}' for share in shares)}\n")
            self.output.stage(f"labels/{split}/{Path(image.file_name).stem}.txt").write_text("".join(rows))


def _coco_polygons(image: _Image, index: int) -> list[list[int]]:
    mask, corner = image.window(index)
    return [(polygon + corner).ravel().tolist() for polygon in edge_polygons(mask)]


def _yolo_points(image: _Image, index: int, form: str) -> np.ndarray:
    """(N, 2) in pixels: a box's centre and sides, a polygon, or a rotated box's corners."""
    if form == "yolo":
        x, y, width, height = image.record["objects"]["bbox"][index]
        return np.array([[x + width / 2, y + height / 2], [width, height]])
    mask, corner = image.window(index)
    if form == "yolo-seg":
        return single_polygon(mask) + corner + _INTO_PIXEL
    return rotated_box(np.concatenate(edge_polygons(mask)) + corner, image.record["width"], image.record["height"])
