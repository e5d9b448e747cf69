"""A synthgen dataset, in which each object's `shape` is its kind."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from synthgen.common.coco import corners
from synthgen.render.sample import Sample
from synthgen.shards.dataset import Dataset
from synthgen.shards.tars import sample_key
from training.labelled.pictures import LabelledPicture


def read_shards(root: Path) -> Iterator[LabelledPicture]:
    """Of `train`, or else of the first split. The others are left for judging the result."""
    dataset = Dataset(root)
    for index in range(len(dataset)):
        record = dataset.record(index)
        boxes = corners(record["objects"]["bbox"]).astype(float)
        yield LabelledPicture(
            f"{root / sample_key(dataset.split, index)}",
            (record["height"], record["width"]),
            partial(_image, dataset, index),
            record["objects"]["shape"],
            (boxes[:, :2] + boxes[:, 2:]) / 2,
            boxes,
            np.ones(len(boxes), bool),
            partial(_labels, dataset, index),
        )


@lru_cache(1)
def _sample(dataset: Dataset, index: int) -> Sample:
    return dataset[index]


def _image(dataset: Dataset, index: int) -> np.ndarray:
    return _sample(dataset, index).image


def _labels(dataset: Dataset, index: int) -> np.ndarray:
    return _sample(dataset, index).labels
