"""The objects that a fit starts from: those of a count, or of the user's masks."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from skimage.measure import label as connected_parts

from synthgen.common.errors import InputError, Keyword
from synthgen.common.label_maps import measure
from synthgen.common.reading import read_raster
from training.common.inputs import UNNAMED, Picture
from training.counter.result import Count
from training.scene.resemblance import traits

MaskPictures = Picture | Mapping[str, Picture]
_MOST_OBJECTS = 10_000  # grouping more would take gigabytes
_SPECK, _MOST_SPECKS = 3, 0.7  # pixels, and a share of all pieces: a picture with more such pieces is no mask
_GROUP_DISTANCE = 1.6  # between the traits of two groups; less makes a prototype for each small difference


@dataclass(frozen=True, eq=False)
class Objects:
    labels: np.ndarray  # (H, W) int32: i + 1 on object i, of which each has at least one pixel
    kinds: np.ndarray  # (N,) index into `names`
    names: list[str]  # each has at least one object
    scores: np.ndarray  # (N,) 0 to 1

    @classmethod
    def counted(cls, found: Count) -> "Objects":
        names = [name for name, number in found.counts.items() if number]
        kinds = np.array([names.index(group) for group in found.groups], int)
        return cls(np.ascontiguousarray(found.labels, np.int32), kinds, names, found.scores)

    @classmethod
    def masked(cls, masks: MaskPictures, image: np.ndarray) -> "Objects":
        """From one label picture, whose objects are then grouped by their looks, or from one for each kind's name."""
        by_name = masks if isinstance(masks, Mapping) else {UNNAMED: masks}
        labels, kind_of_label = np.zeros(image.shape[:2], np.int32), [0]
        for kind, picture in enumerate(by_name.values()):
            own = _read_labels(picture, *image.shape[:2])
            labels = np.where(own > 0, own + len(kind_of_label) - 1, labels)
            kind_of_label += [kind] * int(own.max())
        shown, labels = _renumbered(labels)
        if isinstance(masks, Mapping):
            used, kinds = np.unique(np.array(kind_of_label)[shown], return_inverse=True)
            names = [list(masks)[kind] for kind in used]
        else:
            kinds = _groups(labels, image)
            names = [f"group {number + 1}" for number in range(kinds.max() + 1)]
        return cls(labels, kinds, names, np.ones(len(kinds)))

    def first_kind(self) -> "Objects":
        kept = np.append(False, self.kinds == 0)
        labels = (kept * kept.cumsum()).astype(np.int32)[self.labels]
        return Objects(labels, self.kinds[kept[1:]], self.names[:1], self.scores[kept[1:]])

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(N, 4) x0, y0, x1, y1."""
        return measure(self.labels, len(self))[1:, :4].astype(float)

    @property
    def sizes(self) -> np.ndarray:
        """(N,) pixels across: the root of each box's area."""
        return np.sqrt((self.boxes[:, 2:] - self.boxes[:, :2]).prod(1))

    def labels_at(self, height: int, width: int) -> np.ndarray:
        """Resized. An object that would vanish keeps the pixel at the middle of its box."""
        labels = cv2.resize(self.labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        lost = np.flatnonzero(measure(labels, len(self))[1:, 4] == 0)
        middles = (self.boxes[lost, :2] + self.boxes[lost, 2:]) / 2 / self.labels.shape[::-1] * (width, height)
        labels[middles[:, 1].astype(int), middles[:, 0].astype(int)] = lost + 1
        return labels


class MaskMoments(NamedTuple):
    area: np.ndarray  # (N,) pixels
    center: np.ndarray  # (N, 2)
    covariance: np.ndarray  # (N, 2, 2)
    color: np.ndarray  # (N, 3) mean, 0-255


def mask_moments(labels: np.ndarray, image: np.ndarray, count: int) -> MaskMoments:
    """Of the objects 1 to `count` of an (H, W) label map."""
    rows, columns = np.nonzero(labels)
    owner, x, y = labels[rows, columns] - 1, columns + 0.5, rows + 0.5
    area = np.bincount(owner, minlength=count).clip(1)
    values = x, y, x * x, x * y, x * y, y * y, *image[rows, columns].T
    means = np.column_stack([np.bincount(owner, each, count) for each in values]) / area[:, None]
    center, products, color = np.split(means, [2, 6], axis=1)
    pixel = np.eye(2) / 12  # a pixel's own spread
    return MaskMoments(area, center, products.reshape(-1, 2, 2) - center[:, :, None] * center[:, None] + pixel, color)


def _read_labels(picture: Picture, height: int, width: int) -> np.ndarray:
    """(H, W) int32, from 1 without gaps. Each value or colour but black is an object; with only one, each blob is."""
    name = (str(picture),) if isinstance(picture, str | os.PathLike) else (Keyword("masks"),)
    if isinstance(picture, str | os.PathLike | Image.Image):
        raster = read_raster(picture if isinstance(picture, Image.Image) else Path(picture))
        values = raster.values[..., raster.color_bands]
        if raster.alpha_band is not None and not (opacity := raster.values[..., [raster.alpha_band]]).all():
            values = (values + 1.0) * (opacity > opacity.max() / 2)  # painted on a transparent layer, in any colour
        if not isinstance(picture, Image.Image) and Path(picture).suffix.lower() in (".jpg", ".jpeg"):
            raise InputError(*name, ": is a JPEG, which does not keep a mask's values; save it as PNG or TIFF")
    else:
        values = np.atleast_3d(picture)
    if values.shape[:2] != (height, width) or values.shape[2:] not in ((1,), (3,)):
        raise InputError(*name, f": is {values.shape[1]}x{values.shape[0]}, and the picture is {width}x{height}")
    whole = np.nan_to_num(values).astype(np.int64)
    if (whole != values).any() or whole.min() < 0:
        raise InputError(*name, ": must hold whole numbers: 0 for the ground, and another for each object")
    packed = whole[..., 0]
    for band in range(1, whole.shape[2]):
        packed = packed + (whole[..., band] << 17 * band)
    used, labels = _renumbered(packed)
    if len(used) == 1:
        if np.mean([labels[0].mean(), labels[-1].mean(), labels[:, 0].mean(), labels[:, -1].mean()]) > 0.9:
            raise InputError(*name, ": its ground is not black; invert it, so that the objects are white")
        labels = connected_parts(labels).astype(np.int32)
    if not len(used):
        raise InputError(*name, ": marks no object")
    pieces = np.bincount(connected_parts(labels).ravel())[1:]
    if (pieces <= _SPECK).mean() > _MOST_SPECKS:
        raise InputError(*name, ": is not a mask: its values are scattered, as in a photo or along soft edges")
    if labels.max() > _MOST_OBJECTS:
        raise InputError(*name, f": marks {labels.max()} objects, and the limit is {_MOST_OBJECTS}")
    return labels


def _renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values other than 0 that occur, and the labels with those numbered from 1."""
    inside, numbered = labels > 0, np.zeros(labels.shape, np.int32)
    used, numbers = np.unique(labels[inside], return_inverse=True)
    numbered[inside] = numbers + 1
    return used, numbered


def _groups(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """(N,) each object's group, the largest first."""
    from sklearn.cluster import AgglomerativeClustering

    area, _, covariance, color = mask_moments(labels, image, int(labels.max()))
    if len(area) == 1:
        return np.zeros(1, int)
    described = traits(color, area, covariance)
    described[:, 3:] /= 2  # a mask's size and shape say less, since a part of its object may be hidden
    groups = AgglomerativeClustering(None, linkage="average", distance_threshold=_GROUP_DISTANCE).fit_predict(described)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
