"""Candidate positions for each spatial pattern, on the ground plane."""

import math
from typing import NamedTuple

import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng

ALIGNED = ("square", "hex", "brick", "rows", "rings", "stack")
_TRIES = 12  # candidates an object, for patterns that throw darts


class Region(NamedTuple):
    x: float
    y: float
    half_width: float
    half_height: float
    is_ellipse: float = 0.0

    @property
    def area(self) -> float:
        return self.half_width * self.half_height * (math.pi if self.is_ellipse else 4)

    def holds(self, points: np.ndarray) -> np.ndarray:
        relative = np.abs(points - self[:2]) / self[2:4]
        return (np.hypot(*relative.T) if self.is_ellipse else np.maximum(*relative.T)) <= 1

    def split(self, shares: np.ndarray, along_x: bool) -> list["Region"]:
        """Strips side by side, with areas in proportion to `shares`."""
        halves = shares / shares.sum()
        middles = 2 * np.cumsum(halves) - halves - 1
        x, y, width, height, is_ellipse = self
        return [
            Region(x + middle * width, y, half * width, height, is_ellipse)
            if along_x
            else Region(x, y + middle * height, width, half * height, is_ellipse)
            for middle, half in zip(middles.tolist(), halves.tolist(), strict=True)
        ]


def rotations(degrees: np.ndarray) -> np.ndarray:
    """(..., 2, 2) matrices that turn counter-clockwise on a picture, whose y axis points down."""
    radians = np.radians(degrees)
    matrices = np.empty((*np.shape(degrees), 2, 2))
    matrices[..., 0, 0] = matrices[..., 1, 1] = np.cos(radians)
    matrices[..., 0, 1] = np.sin(radians)
    matrices[..., 1, 0] = -matrices[..., 0, 1]
    return matrices


def aligned(rng: Rng, pattern: str, region: Region, pitch: np.ndarray, angle: float, count: int) -> np.ndarray:
    """At most `count` slots of a regular pattern, `pitch` apart and turned by `angle` degrees."""
    if pattern == "stack":
        return _stack(region, pitch[1], angle, count)
    # No slot further out than this can be among the `count` most central.
    radius = min(math.hypot(region.half_width, region.half_height), 4 * math.sqrt(count) * pitch.max())
    points = _rings(rng, radius, pitch.max()) if pattern == "rings" else _lattice(rng, pattern, radius, pitch)
    rank = np.hypot(*points.T) if pattern == "rings" else np.maximum(*np.abs(points).T)
    points = points @ rotations(np.array(angle)).T + region[:2]
    order = np.argsort(rank.round(6), kind="stable")
    return points[order[region.holds(points[order])][:count]]


def _stack(region: Region, pitch: float, angle: float, count: int) -> np.ndarray:
    """One column through the middle of the region."""
    offsets = (np.arange(count) - (count - 1) / 2) * pitch
    points = offsets[:, None] * rotations(np.array(angle))[:, 1] + region[:2]
    return points[region.holds(points)]


def _lattice(rng: Rng, pattern: str, radius: float, pitch: np.ndarray) -> np.ndarray:
    step_x, step_y = pitch
    if pattern == "hex":
        step_y *= math.sqrt(3) / 2
    elif pattern == "rows":
        step_y *= draws.uniform(rng, (1.1, 1.8))
    columns, rows = (np.arange(-int(radius / step) - 1, int(radius / step) + 2) for step in (step_x, step_y))
    shift = rng.random(len(rows)) if pattern == "rows" else rows % 2 * (0.0 if pattern == "square" else 0.5)
    points = np.empty((len(rows), len(columns), 2))
    points[..., 0] = (columns + shift[:, None] + rng.random() - 0.5) * step_x
    points[..., 1] = (rows[:, None] + rng.random() - 0.5) * step_y
    return points.reshape(-1, 2)


def _rings(rng: Rng, radius: float, pitch: float) -> np.ndarray:
    first = draws.uniform(rng, (1.0, 1.6))
    rings = []
    for ring in np.arange(first, max(radius / pitch, first + 0.5)):
        slots = int(2 * math.pi * ring)
        angles = (np.arange(slots) + rng.random()) * 2 * math.pi / slots
        rings.append(np.stack([np.cos(angles), np.sin(angles)], 1) * ring * pitch)
    return np.concatenate(rings)


def scattered(rng: Rng, pattern: str, region: Region, pitch: float, count: int) -> np.ndarray:
    """More random candidates than `count` objects need, so that collisions can be thrown away."""
    points = rng.uniform(-1, 1, (_TRIES * count + 32, 2)) * region[2:4] + region[:2]
    if pattern == "clusters":
        clusters = draws.integer(rng, (2, 3 + count // 12))
        spread = 0.45 * pitch * math.sqrt(count / clusters)
        return points[rng.integers(clusters, size=len(points))] + rng.normal(0, spread, points.shape)
    if pattern in ("pack", "pile"):
        points[0] = region[:2]  # a heap grows from the middle
    return points


def tilt(perspective: float) -> np.ndarray:
    """The homography from the ground plane to the image. The bottom edge is nearest to the camera."""
    squash = 1 / (1 + 0.6 * perspective)
    centred = np.array([[1, 0, 0], [0, squash, 0], [0, -1.1 * perspective * squash, 1]])
    return np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]) @ centred @ np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def project(homography: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mapped points, the magnification at each, and the (N, 2, 2) local linear map there."""
    magnification = 1 / (points @ homography[2, :2] + homography[2, 2])
    mapped = (points @ homography[:2, :2].T + homography[:2, 2]) * magnification[:, None]
    local = (homography[:2, :2] - mapped[:, :, None] * homography[2, :2]) * magnification[:, None, None]
    return mapped, magnification, local
