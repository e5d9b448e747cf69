"""A dataset's contact sheet."""

import numpy as np

from synthgen.common.drawing import outline_groups, resize, sheet
from synthgen.common.errors import InputError
from synthgen.render.sample import Sample
from synthgen.shards.dataset import Dataset
from synthgen.sources.catalog import is_open

_SHOWN = 8
_SEARCHED = 200  # samples among which those with open licences are looked for
_COLUMNS, _SIDE = 4, 320
SHEET_WIDTHS = (644, 1292)  # in pixels, of one sample and of more


def may_be_shown(sample: Sample) -> bool:
    return all(map(is_open, sample.licenses))


def choose_samples(dataset: Dataset) -> list[Sample]:
    """The first samples whose licences allow republishing them; simply the first, if there is none."""
    if not len(dataset):
        raise InputError(f"{dataset.folder}: holds no {dataset.split} samples yet")
    chosen = []
    for index in range(min(len(dataset), _SEARCHED)):
        record = dataset.record(index)
        if all(map(is_open, {record["background"]["license"], *record["objects"]["license"]})):
            chosen.append(dataset[index])
            if len(chosen) == _SHOWN:
                break
    return chosen or [dataset[index] for index in range(min(len(dataset), _SHOWN))]


def draw_preview(samples: list[Sample]) -> np.ndarray:
    """Each image, and beside it the same with its groups outlined."""
    tiles = []
    for sample in samples:
        labelled = outline_groups(sample.image, sample.labels, sample.objects["group"])
        tiles += [resize(picture, _SIDE, _SIDE) for picture in (sample.image, labelled)]
    return sheet(tiles, _COLUMNS, _SIDE)
