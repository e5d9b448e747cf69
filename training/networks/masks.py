"""Measurements of the masks in a label map, and the mean of a feature map over each."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.compiling import compiled

TRAITS = 22


@compiled
def _sums(labels: np.ndarray, image: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count + 1, 10))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x]:
                row, u, v = sums[labels[y, x]], x + 0.5, y + 0.5
                red, green, blue = float(image[y, x, 0]), float(image[y, x, 1]), float(image[y, x, 2])
                power = red * red + green * green + blue * blue
                for column, value in enumerate((1.0, u, v, u * u, u * v, v * v, red, green, blue, power)):
                    row[column] += value
    return sums[1:]


class Masks:
    """The objects 1..count of an (H, W) label map. Images of a batch are stacked one below the other."""

    def __init__(self, labels: np.ndarray, image: np.ndarray, count: int) -> None:
        sums = _sums(np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(image), count)
        self._labels, self._weights = labels, {}  # type: np.ndarray, dict[int, sparse.csr_array]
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

    def pool(self, maps: Tensor) -> Tensor:
        """(N, C) means of (B, C, h, w) maps. Cells that a mask only grazes count for little."""
        table = maps.permute(0, 2, 3, 1).flatten(0, 2)
        stride = self._labels.shape[1] // maps.shape[3]
        if stride not in self._weights:
            rows, columns = np.nonzero(self._labels[1::2, 1::2])
            owners = self._labels[1::2, 1::2][rows, columns] - 1
            cells = rows // (stride // 2) * maps.shape[3] + columns // (stride // 2)
            shape = len(self.area), len(table)
            weights = sparse.csr_array((np.ones(len(cells), np.float32), (owners, cells)), shape).power(2)
            weights.data /= np.repeat(weights.sum(1), np.diff(weights.indptr))
            self._weights[stride] = weights
        weights = self._weights[stride]
        cells, starts, shares = (
            torch.as_tensor(array, device=maps.device) for array in (weights.indices, weights.indptr[:-1], weights.data)
        )
        return F.embedding_bag(cells, table, starts, mode="sum", per_sample_weights=shares.to(table.dtype)).float()
