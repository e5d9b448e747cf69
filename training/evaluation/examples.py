"""Labelled images from each supported data set, in its native layout."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from PIL import Image

from synthgen.common import coco
from synthgen.common.errors import InputError
from synthgen.common.reading import read_rgb
from synthgen.render.sample import Sample
from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator
from synthgen.shards.manifest import read_manifest
from synthgen.shards.tars import sample_key
from training.labelled.dot_maps import read_dots
from training.labelled.from_pictures import picture_pairs

T = TypeVar("T")
EXEMPLARS = 3  # boxes of each kind, where the data set leaves the choice to us


@dataclass(frozen=True)
class TrueObjects:
    """The labelled objects of one kind in one image. Places are in pixels, and NaN where a label has lost its own."""

    count: int
    points: np.ndarray | None = None  # (count, 2) x, y
    exemplars: list[list[float]] = field(default_factory=list)  # x0, y0, x1, y1
    boxes: np.ndarray | None = None  # (count, 4) x0, y0, x1, y1
    masks: Callable[[], np.ndarray] | None = None  # gives an (H, W) label map, in which object i is i + 1


@dataclass(frozen=True)
class Example:
    """One labelled image."""

    name: str
    load: Callable[[], np.ndarray]  # gives (H, W, 3) uint8
    kinds: dict[str, TrueObjects]
    sample: Callable[[], Sample] | None = None  # of a synthetic image, which also labels what does not repeat
    subset: str = ""  # its data set, in a folder of several

    @property
    def total(self) -> int:
        """The true number of objects, of all kinds together."""
        return sum(kind.count for kind in self.kinds.values())

    @property
    def points(self) -> np.ndarray:
        """(N, 2) x, y of the objects of all kinds whose places are known."""
        points = np.vstack(
            [np.zeros((0, 2)), *(kind.points for kind in self.kinds.values() if kind.points is not None)]
        )
        return points[np.isfinite(points).all(1)]

    @property
    def truth(self) -> Sample | None:
        return self.sample() if self.sample else None

    def exemplars(self) -> dict[str, list[list[float]]]:
        return {name: kind.exemplars for name, kind in self.kinds.items() if kind.exemplars}


def _file(path: Path, kinds: dict[str, TrueObjects]) -> Example:
    return Example(path.name, lambda: read_rgb(path), kinds)


def dot_maps(root: Path, split: str | None = None) -> Iterator[Example]:
    """`NNNcell.png` beside `NNNdots.png`, `X.png` beside `X_dots.png`, or `images/X.png` and `dots/X[_gt].png`."""
    pictures, pairs, _ = picture_pairs(root)
    maps = {pair.picture: pair.labels for pair in pairs}
    for path in pictures:
        if (partner := maps.get(path)) is None:
            raise InputError(f"{path}: has no dot map (such as {path.stem}_dots.png or dots/{path.stem}.png)")
        points = read_dots(partner)
        yield _file(path, {"objects": TrueObjects(len(points), points)})


class _FscLabels(msgspec.Struct):
    points: list[tuple[float, float]]
    box_examples_coordinates: list[list[tuple[float, float]]]


def _read_json(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def fsc147(root: Path, split: str | None = None) -> Iterator[Example]:
    labels = _read_json(root / "annotation_FSC147_384.json", dict[str, _FscLabels])
    splits = _read_json(root / "Train_Test_Val_FSC_147.json", dict[str, list[str]])
    rows = (root / "ImageClasses_FSC147.txt").read_text(encoding="utf-8-sig").splitlines()
    classes = dict(row.strip().split(None, 1) for row in rows if len(row.split()) > 1)
    for name in splits.get(split or "test", []):
        if name not in labels:
            raise InputError(f"{root / 'annotation_FSC147_384.json'}: has no labels for {name}")
        points, corners = labels[name].points, labels[name].box_examples_coordinates[:EXEMPLARS]
        boxes = [[*np.min(box, 0).tolist(), *np.max(box, 0).tolist()] for box in corners]
        kind = TrueObjects(len(points), np.reshape(points, (-1, 2)), boxes)
        yield _file(root / "images_384_VarV2" / name, {classes.get(name, "objects"): kind})


def fsc147_pairs(root: Path, split: str | None = None) -> Iterator[Example]:
    """Pairs of images of different classes, side by side. No image is used twice."""
    examples = list(fsc147(root, split))
    waiting = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    while waiting:
        left = waiting.pop()
        if right := next((other for other in waiting if other.kinds.keys() != left.kinds.keys()), None):
            waiting = [other for other in waiting if other is not right]
            yield _side_by_side(left, right)


def _side_by_side(left: Example, right: Example) -> Example:
    first, second = left.load(), right.load()
    canvas = Image.new("RGB", (first.shape[1] + second.shape[1], max(len(first), len(second))))
    canvas.paste(Image.fromarray(first))
    canvas.paste(Image.fromarray(second), (first.shape[1], 0))
    shift = np.array([first.shape[1], 0])
    moved = {
        name: TrueObjects(kind.count, kind.points + shift, (kind.exemplars + np.tile(shift, 2)).tolist())
        for name, kind in right.kinds.items()
    }
    return Example(f"{left.name}+{right.name}", lambda: np.array(canvas), left.kinds | moved)


def _from_boxes(boxes: np.ndarray, preference: np.ndarray) -> TrueObjects:
    """From (N, 4) x0, y0, x1, y1 boxes. Those lowest in `preference` become the exemplars."""
    sides = boxes[:, 2:] - boxes[:, :2]
    usable = [index for index in np.argsort(preference, kind="stable") if sides[index].min() >= 2]
    return TrueObjects(len(boxes), boxes[:, :2] + sides / 2, boxes[usable[:EXEMPLARS]].tolist(), boxes)


def coco_sets(root: Path, split: str | None = None) -> Iterator[Example]:
    """A COCO data set, or a folder of them."""
    if folders := coco.subsets(root):
        for folder in folders:
            for example in _coco_set(folder, split):
                yield replace(example, name=f"{folder.name}/{example.name}", subset=folder.name)
    else:
        yield from _coco_set(root, split)


def _coco_set(root: Path, split: str | None) -> Iterator[Example]:
    """Each category of an image is a kind, and its first boxes are the exemplars.

    An image record with `exemplars` of its own is judged on only the kinds that they name.
    """
    for file in coco.annotation_files(root):
        if split and split not in f"{file.parent.name}/{file.name}":
            continue
        content = coco.read_coco(file)
        names = content.category_names()
        by_image: dict[str, dict[str, list[coco.Annotation]]] = defaultdict(dict)
        for item in content.annotations:
            if not item.iscrowd:
                by_image[str(item.image_id)].setdefault(names[str(item.category_id)], []).append(item)
        for image, path in coco.located_images(file, content):
            frame = coco.frame_of(image, path)
            kinds = {name: _coco_kind(items, frame) for name, items in by_image[str(image.id)].items()}
            if image.exemplars:
                if unknown := image.exemplars.keys() - names.values():
                    raise InputError(f"{file}: {image.file_name} has exemplars of {min(unknown)!r}, not a category")
                kinds = {
                    name: replace(kinds.get(name) or _coco_kind([], frame), exemplars=[list(box) for box in boxes])
                    for name, boxes in image.exemplars.items()
                }
            yield Example(path.name, partial(coco.read_annotated, path, frame), kinds)


def _coco_kind(items: list[coco.Annotation], frame: coco.Frame) -> TrueObjects:
    boxes = np.reshape([coco.box_of(item, frame) or [np.nan] * 4 for item in items], (-1, 4))
    kind = _from_boxes(boxes, np.arange(len(boxes)))
    all_outlined = items and all(item.has_outline for item in items)
    return replace(kind, masks=partial(coco.paint_labels, items, frame)) if all_outlined else kind


def _synthetic(samples: Dataset | Generator, index: int, objects: dict[str, list[Any]]) -> Example:
    """Each group of two or more objects is a kind, and its most visible members are the exemplars."""
    boxes = coco.corners(objects["bbox"])
    groups, visibility = np.array(objects["group"]), np.array(objects["visibility"])
    sample = partial(_sample, samples, index)
    kinds = {}
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        if len(members) > 1:
            kind = _from_boxes(boxes[members], -visibility[members])
            kinds[f"group {group}"] = replace(kind, masks=partial(_member_labels, sample, members))
    return Example(sample_key(samples.split, index), lambda: sample().image, kinds, sample)


def _member_labels(sample: Callable[[], Sample], members: np.ndarray) -> np.ndarray:
    new_labels = np.zeros(len(sample()) + 1, np.int32)
    new_labels[members + 1] = np.arange(1, len(members) + 1)
    return new_labels[sample().labels]


@lru_cache(1)
def _sample(samples: Dataset | Generator, index: int) -> Sample:
    return samples[index]


def generated(generator: Generator, count: int) -> list[Example]:
    return [_synthetic(generator, index, generator[index].objects) for index in range(count)]


def shards(root: Path, split: str | None = None) -> Iterator[Example]:
    dataset = Dataset(root, split or ("test" if "test" in read_manifest(root).splits else None))
    return (_synthetic(dataset, index, dataset.record(index)["objects"]) for index in range(len(dataset)))


def coins() -> Iterator[Example]:
    """scikit-image's photo of Greek coins from Pompeii, in four rows of six."""
    from skimage import data

    yield Example("coins", lambda: np.repeat(data.coins()[..., None], 3, 2), {"coins": TrueObjects(24)})


READERS = {
    "cells": dot_maps,
    "dots": dot_maps,
    "single-image": dot_maps,
    "fsc147": fsc147,
    "fsc147-pairs": fsc147_pairs,
    "coco": coco_sets,
    "synthgen": shards,
}


def read(
    name: str, root: Path, split: str | None = None, names: Path | None = None, limit: int | None = None
) -> list[Example]:
    """A data set's examples: those listed in the file `names`, and of them `limit` from each subset."""
    if name not in READERS:
        raise InputError(f"{name}: not a data set layout; choose from {', '.join(READERS)}")
    found = list(READERS[name](root, split))
    if names is not None:
        lines = names.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        listed = {line.strip() for line in lines} - {""}
        if not listed:
            raise InputError(f"{names}: lists no images")
        if unknown := listed - {example.name for example in found}:
            raise InputError(f"{names}: lists {min(unknown)!r}, which is not among the images of {root}")
        found = [example for example in found if example.name in listed]
    if not found:
        raise InputError(f"{root}: holds no labelled {name} images" + f" of split {split}" * bool(split))
    subsets = itertools.groupby(found, key=lambda example: example.subset)
    return [example for _, members in subsets for example in _evenly_spaced(list(members), limit)]


def _evenly_spaced(examples: list[Example], limit: int | None) -> list[Example]:
    count = min(limit or len(examples), len(examples))
    return [examples[index * len(examples) // count] for index in range(count)]
