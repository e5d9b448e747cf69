"""A closeup of part of a photo, and what the segmenter outlines in it.

Masks here are (GRID, GRID) bool, on the segmenter's grid over it. Boxes are x0, y0, x1, y1 in the photo's pixels.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from synthgen.common.drawing import resize
from training.networks.segmenter import SIDE, Outlines, load_segmenter

GRID = SIDE // 4
_MARGIN = 0.14  # of a box's longer side, shown around it
_LEAST_QUALITY, _LEAST_STABILITY = 0.7, 0.8  # lower ones keep more faint objects, and more patches of ground
_SHADES = 1, 0.8, 0.6, 0.45, 0.3, 0.15  # the ground's colours also count when they are this much darker, as in a shadow


class Outline(NamedTuple):
    logits: np.ndarray  # (GRID, GRID) float32, above 0 inside
    mask: np.ndarray  # without specks
    quality: float  # the IoU with the true outline that the segmenter expects

    @property
    def is_sharp(self) -> bool:
        """An outline of ground or of a shadow is ragged: its area changes much with the threshold."""
        is_stable = (self.logits > 1).sum() > _LEAST_STABILITY * (self.logits > -1).sum()
        return bool(is_stable and self.quality >= _LEAST_QUALITY)

    @property
    def is_enclosed(self) -> bool:
        return bool(self.mask.any()) and not touches_border(self.mask)


class Closeup:
    """A square around a box, which may reach past the photo's edge."""

    def __init__(self, photo: np.ndarray, box: np.ndarray) -> None:
        self.photo = photo
        self.side = max(math.ceil((box[2:] - box[:2]).max() * (1 + 2 * _MARGIN)), 16)
        self.corner = np.rint((box[:2] + box[2:] - self.side) / 2).astype(int)
        (left, top), (height, width) = self.corner.tolist(), photo.shape[:2]
        inside = photo[max(top, 0) : top + self.side, max(left, 0) : left + self.side]
        pads = -top, top + self.side - height, -left, left + self.side - width
        square = cv2.copyMakeBorder(inside, *(max(pad, 0) for pad in pads), cv2.BORDER_REPLICATE)
        self.pixels = resize(square, SIDE, SIDE)
        self.colors = resize(self.pixels, GRID, GRID)

    @cached_property
    def _features(self) -> list[Tensor]:
        return load_segmenter().encode(self.pixels)

    def at_cells(self, cells: np.ndarray) -> list[Outline]:
        """What each of (N, 2) x, y on the grid may belong to."""
        return _listed(load_segmenter().at_points(self._features, (cells + 0.5) * SIDE / GRID))

    def in_boxes(self, boxes: list[np.ndarray]) -> list[Outline]:
        corners = (np.array(boxes) - np.tile(self.corner, 2)) * SIDE / self.side
        return _listed(load_segmenter().in_boxes(self._features, corners))

    def box_of(self, mask: np.ndarray) -> np.ndarray:
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return np.array([left, top, left + width, top + height]) * self.side / GRID + np.tile(self.corner, 2)

    def sample(self, whole: np.ndarray) -> np.ndarray:
        """A float32 map of any size that spans the photo, on the grid. Past the photo it is 0."""
        zoom = np.divide(whole.shape[::-1], self.photo.shape[1::-1])
        steps = (np.arange(GRID) + 0.5) * self.side / GRID
        x, y = np.meshgrid(*((steps + start) * factor - 0.5 for start, factor in zip(self.corner, zoom, strict=True)))
        return cv2.remap(whole, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR)

    def distance_from(self, ground: np.ndarray, shades: Sequence[float] = _SHADES) -> np.ndarray:
        """(GRID, GRID) levels by which each cell's colour differs from the nearest of the `ground`, lit or shaded."""
        samples = self.colors[ground][::23].astype(np.float32)
        shaded = np.vstack([samples * shade for shade in shades])
        distances, _ = cv2.batchDistance(self.colors.reshape(-1, 3).astype(np.float32), shaded, cv2.CV_32F, K=3)
        return distances.mean(1).reshape(GRID, GRID)


def _listed(outlines: Outlines) -> list[Outline]:
    return [Outline(logits, main_pieces(logits > 0), float(quality)) for logits, quality in zip(*outlines, strict=True)]


def main_pieces(mask: np.ndarray) -> np.ndarray:
    """Without specks: pieces under a tenth of the largest."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    is_main = np.append(False, stats[1:, 4] >= 0.1 * stats[1:, 4].max(initial=0))
    return is_main[labels]


def pieces_of(mask: np.ndarray) -> list[np.ndarray]:
    """Its connected pieces, the largest first."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return sorted((labels == number for number in range(1, count)), key=np.count_nonzero, reverse=True)


def touches_border(mask: np.ndarray) -> bool:
    return bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())


def union(masks: list[np.ndarray]) -> np.ndarray:
    return np.any([np.zeros((GRID, GRID), bool), *masks], axis=0)


def widened(mask: np.ndarray, cells: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(bool)


def shared(first: np.ndarray, second: np.ndarray) -> int:
    return int(np.count_nonzero(first & second))


def box_iou(first: np.ndarray, second: np.ndarray) -> float:
    overlap = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return float(overlap / ((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - overlap))
