"""Measurements of the masks in a label map, and the mean of a feature map over each."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

TRAITS = 22
_STRIDES = 8, 16  # of the maps that are pooled


def _sums(labels: np.ndarray, image: np.ndarray, count: int) -> np.ndarray:
    """(count, 10) over each object's pixels: 1, x, y, their three products, red, green, blue, and their squares' sum.

    Numba would do it faster, but starting Numba adds a sixth to a cold `repeats count`.
    """
    places = np.flatnonzero(labels > 0)
    owners = labels.take(places).astype(np.intp) - 1
    y, x = np.add(np.divmod(places, labels.shape[1]), 0.5)
    red, green, blue = image.reshape(-1, 3).take(places, axis=0).T.astype(float)
    terms = None, x, y, x * x, x * y, y * y, red, green, blue, red * red + green * green + blue * blue
    return np.column_stack([np.bincount(owners, term, count) for term in terms]).astype(float)


class Masks:
    """The objects 1..count of an (H, W) label map. Images of a batch are stacked one below the other."""

    def __init__(self, labels: np.ndarray, image: np.ndarray, count: int) -> None:
        sums = _sums(labels, image, count)
        self._labels = labels
        self.area = sums[:, 0]
        means = sums / np.maximum(sums[:, :1], 1)
        self.center, self.color = means[:, 1:3], means[:, 6:9]
        spread = means[:, [3, 4, 4, 5]].reshape(-1, 2, 2) - self.center[:, :, None] * self.center[:, None]
        self.covariance = spread + np.eye(2) / 12
        self._contrast = np.sqrt((means[:, 9] - (self.color**2).sum(1)).clip(0))

    @property
    def traits(self) -> np.ndarray:
        """(N, TRAITS) numbers of order 1 for what pooled features blur: exact colour, size and elongation."""
        minor, major = np.log(np.linalg.eigvalsh(self.covariance).clip(0.05).T / 64) / 2
        size = np.log(self.area.clip(1) / 800) / 2
        color = self.color / 255
        chroma = (color - color.mean(1, keepdims=True)) / (color.mean(1, keepdims=True) + 0.15)
        geometry = [size, minor, major, major - minor, 4 * (2 * size - minor - major), 2 * np.sin(3 * major)]
        waves = [np.sin(6 * color), np.cos(6 * color), np.log(color + 0.05) + 1]
        columns = [6 * color - 3, 3 * chroma, *waves, 2 * np.stack(geometry, 1), np.log(self._contrast / 40 + 0.1)]
        return np.column_stack(columns).astype(np.float32)

    def pooling(self) -> "Pooling":
        rows, columns = np.nonzero(self._labels[1::2, 1::2])
        owners = self._labels[1::2, 1::2][rows, columns].astype(np.int64) - 1
        height, width = self._labels.shape
        shares = []
        for stride in _STRIDES:
            total = (height // stride) * (width // stride)
            cells = rows // (stride // 2) * (width // stride) + columns // (stride // 2)
            pairs, pixels = np.unique(owners * total + cells, return_counts=True)
            mask, cell = np.divmod(pairs, total)
            weight = pixels**2.0  # so that a cell which a mask only grazes counts for little
            weight /= np.bincount(mask, weight)[mask]
            shares.append([torch.from_numpy(mask), torch.from_numpy(cell), torch.from_numpy(weight.astype(np.float32))])
        return Pooling(width, shares, torch.from_numpy(self.traits))


@dataclass(frozen=True)
class Pooling:
    """How to average feature maps over N masks."""

    width: int  # of the label map
    shares: list[list[Tensor]]  # for each of _STRIDES: parallel tensors of mask, cell and weight
    traits: Tensor  # (N, TRAITS)

    def to(self, device: torch.device) -> "Pooling":
        return Pooling(
            self.width, [[part.to(device) for part in parts] for parts in self.shares], self.traits.to(device)
        )

    def mean(self, maps: Tensor) -> Tensor:
        """(N, C) from (B, C, h, w)."""
        mask, cell, weight = self.shares[_STRIDES.index(self.width // maps.shape[3])]
        values = maps.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cell) * weight[:, None]
        return values.new_zeros(len(self.traits), maps.shape[1]).index_add_(0, mask, values)


def diameters(areas: np.ndarray) -> np.ndarray:
    """Of discs with these areas. It is the counter's measure of size, which suits thin and hollow objects too."""
    return np.sqrt(areas * (4 / np.pi))
