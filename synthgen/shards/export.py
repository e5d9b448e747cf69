"""Shards as plain image files with COCO or YOLO labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml
from tqdm import tqdm

from synthgen.common.coco import encode_labels_as_rle
from synthgen.common.errors import InputError
from synthgen.common.files import atomic, require_empty, write_atomic
from synthgen.common.label_maps import decode_labels, measure
from synthgen.shards.dataset import Dataset
from synthgen.shards.manifest import read_manifest

Item = tuple[Path, dict[str, Any], bytes]  # the image as written, its record, and its mask


def export_dataset(folder: Path, form: str, out: Path, overwrite: bool = False, progress: bool = False) -> int:
    """Export every split, with one class for each `shape`. Returns the number of images."""
    splits = read_manifest(folder).splits
    if out.resolve() == folder.resolve():
        raise InputError(f"--out {out}: is the dataset itself; choose another folder")
    for name, split in splits.items():
        if split.written != split.samples:
            raise InputError(f"{folder}: split {name} is unfinished; the command that made it resumes it")
    require_empty(out, overwrite)
    names = sorted({name for split in splits.values() for name in split.tally.shapes})
    classes = {name: index for index, name in enumerate(names)}
    for name in splits:
        dataset = Dataset(folder, name)
        if form == "coco":
            items = _copy_images(dataset, _fresh(out / name, name), progress)
            _write_coco(items, classes, _fresh(out / "annotations", name) / f"instances_{name}.json")
        else:
            items = _copy_images(dataset, _fresh(out / "images" / name, name), progress)
            _write_yolo(items, classes, _fresh(out / "labels" / name, name))
    if form == "yolo":
        # Trainers insist on both keys.
        train, val = (
            next((name for name in (*wanted, *splits) if name in splits), "")
            for wanted in (["train"], ["val", "validation", "test"])
        )
        paths = {name: f"images/{name}" for name in splits} | {"train": f"images/{train}", "val": f"images/{val}"}
        write_atomic(out / "data.yaml", yaml.safe_dump(paths | {"nc": len(names), "names": names}, sort_keys=False))
    return sum(split.written for split in splits.values())


def _fresh(folder: Path, split: str) -> Path:
    """`folder`, without the files of an earlier export of this split."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.glob(f"{split}_{'[0-9]' * 9}.*"):
        path.unlink()
    return folder


def _copy_images(dataset: Dataset, folder: Path, progress: bool) -> Iterator[Item]:
    extension = dataset.manifest.recipe.image_extension
    for index in tqdm(range(len(dataset)), desc=dataset.split, unit="image", disable=None if progress else True):
        key, members = dataset.members(index)
        path = folder / f"{Path(key).name}.{extension}"
        path.write_bytes(members[extension])
        yield path, msgspec.json.decode(members["json"]), members["mask.png"]


def _write_coco(items: Iterable[Item], classes: dict[str, int], path: Path) -> None:
    """Annotations are written as they come, so that memory does not grow with their number."""
    images, number = [], 0
    with atomic(path) as file:
        file.write(b'{"annotations":[')
        for image_id, (image, record, mask) in enumerate(items, 1):
            height, width, objects = record["height"], record["width"], record["objects"]
            images.append({"id": image_id, "file_name": image.name, "width": width, "height": height})
            labels = decode_labels(mask)
            areas = measure(labels, len(objects["bbox"]))[1:, 4].tolist()
            for index, outline in enumerate(encode_labels_as_rle(labels, len(areas))):
                number += 1
                annotation = {
                    "id": number,
                    "image_id": image_id,
                    "category_id": classes[objects["shape"][index]] + 1,
                    "iscrowd": 0,
                    "area": areas[index],
                    "segmentation": outline,
                    **{name: objects[name][index] for name in ("bbox", "group", "visibility", "source", "license")},
                }
                file.write(b"," * (number > 1) + msgspec.json.encode(annotation))
        categories = [{"id": index + 1, "name": name} for name, index in classes.items()]
        rest = {"images": images, "categories": categories, "info": {"description": "synthgen"}, "licenses": []}
        file.write(b"]," + msgspec.json.encode(rest)[1:])


def _write_yolo(items: Iterable[Item], classes: dict[str, int], folder: Path) -> None:
    for image, record, _ in items:
        width, height, objects = record["width"], record["height"], record["objects"]
        rows = (
            f"{classes[shape]} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"
            for shape, (x, y, w, h) in zip(objects["shape"], objects["bbox"], strict=True)
        )
        (folder / f"{image.stem}.txt").write_text("".join(rows))
