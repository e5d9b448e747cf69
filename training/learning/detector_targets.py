"""What the default detector's head should say at each cell of a crop."""

import math

import cv2
import numpy as np

from synthgen.common.compiling import compiled
from training.learning.detector_crops import Crop
from training.networks.detector import CELL, UNIT

GEOMETRY = 7  # columns of `geometry`
_MIDDLES = np.s_[CELL // 2 :: CELL, CELL // 2 :: CELL]  # the pixel that stands for each cell
_EDGE_WEIGHT = 0.3  # of a cell at an object's edge in the box loss, beside 1.3 at its centre


def geometry(crop: Crop) -> np.ndarray:
    """(N, GEOMETRY) in UNITs: each object's centroid, log sides, its box's middle less the centroid, and its size."""
    sides = (crop.boxes[:, 2:] - crop.boxes[:, :2]).clip(1) / UNIT
    centers = crop.masks.center / UNIT
    shift = crop.boxes[:, :2] / UNIT + sides / 2 - centers
    return np.column_stack([centers, np.log(sides), shift, np.sqrt(sides.prod(1))]).astype(np.float32)


def cell_targets(crop: Crop, wanted: np.ndarray) -> dict[str, np.ndarray]:
    """Maps for the (N,) `wanted` objects. `cover` has a value a pixel, and the others a value a cell.

    heat: 1 at centres. density: sums to 1 an object. ignored: barely visible objects. owner: the label of the object
    whose geometry the cell should give, or 0. weight: of the cell in that loss. cover: which pixels are object.
    """
    counted = wanted & crop.counted
    # The bump follows the mask's shape; the second term keeps a long thin one from becoming a ridge.
    precision = np.linalg.inv(0.4 * crop.masks.covariance + 3 * np.eye(2))
    precision += np.eye(2) / (0.25 * crop.masks.area + 16)[:, None, None]
    heat, nearest, density = bumps(crop.masks.center, precision, counted, len(crop.labels) // CELL)

    labels = np.where(counted, np.arange(1, len(counted) + 1), 0).astype(np.float32)
    labels = np.append(np.float32(0), labels).take(crop.labels)
    inside, beside = labels[_MIDDLES], cv2.dilate(labels, np.ones((7, 7), np.uint8))[_MIDDLES]
    owner = np.where(heat > 0.5, nearest, np.where(inside > 0, inside, beside)).astype(np.int32)
    # Every object weighs the same, and a crowded crop counts for more only by the square root.
    weight = (_EDGE_WEIGHT + heat) * (owner > 0)
    weight /= np.bincount(owner.ravel(), weight.ravel()).clip(1e-6)[owner] * math.sqrt(30 * (counted.sum() + 3))
    return {
        "heat": heat,
        "density": density,
        "ignored": np.append(False, wanted & ~counted).take(crop.labels[_MIDDLES]) & (heat < 0.2),
        "owner": owner,
        "weight": weight.astype(np.float32),
        "cover": np.append(False, wanted).take(crop.labels),
    }


@compiled
def bumps(centers: np.ndarray, precision: np.ndarray, wanted: np.ndarray, cells: int) -> tuple[np.ndarray, ...]:
    """At each cell: the highest of the wanted objects' Gaussians, that object's label, and their sum at unit mass.

    Each Gaussian is scaled to reach 1 at its best cell, or small objects would be taught lower scores.
    """
    heat, nearest = np.zeros((cells, cells), np.float32), np.zeros((cells, cells), np.int64)
    density = np.zeros((cells, cells), np.float32)
    for index in np.flatnonzero(wanted):
        xx, xy, yy = precision[index, 0, 0], precision[index, 0, 1], precision[index, 1, 1]
        x, y = centers[index, 0] / CELL, centers[index, 1] / CELL
        reach = 3.5 * math.sqrt(max(xx, yy) / (xx * yy - xy * xy)) / CELL + 1
        top, left = max(int(y - reach), 0), max(int(x - reach), 0)
        bump = np.empty((min(int(y + reach) + 1, cells) - top, min(int(x + reach) + 1, cells) - left))
        for row, column in np.ndindex(bump.shape):
            dx, dy = (left + column + 0.5 - x) * CELL, (top + row + 0.5 - y) * CELL
            bump[row, column] = math.exp(-0.5 * (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy))
        highest, mass = bump.max(), bump.sum()
        for row, column in np.ndindex(bump.shape):
            cell = top + row, left + column
            density[cell] += bump[row, column] / mass
            if bump[row, column] / highest > heat[cell]:
                heat[cell], nearest[cell] = bump[row, column] / highest, index + 1
    return heat, nearest, density
