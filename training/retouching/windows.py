"""Rectangles of a picture, which may reach beyond its edge, and small operations on masks."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np


class Window(NamedTuple):
    """In whole pixels. `right` and `bottom` are outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, picture: np.ndarray) -> "Window":
        return cls(0, 0, picture.shape[1], picture.shape[0])

    @classmethod
    def around(cls, mask: np.ndarray) -> "Window":
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        return cls(left, top, left + width, top + height)

    @classmethod
    def holding(cls, windows: Iterable["Window"]) -> "Window":
        lefts, tops, rights, bottoms = zip(*windows, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def empty(self) -> bool:
        return min(self.shape) <= 0

    @property
    def slices(self) -> tuple[slice, slice]:
        """Only for a window that lies within its picture."""
        return np.s_[self.top : self.bottom, self.left : self.right]

    def grown(self, margin: int) -> "Window":
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def shifted(self, dx: int, dy: int) -> "Window":
        return Window(self.left + dx, self.top + dy, self.right + dx, self.bottom + dy)

    def mapped(self, matrix: np.ndarray) -> "Window":
        """The window that holds this one after a (3, 3) affine map."""
        left, top, right, bottom = self
        corners = matrix[:2] @ [[left, right, left, right], [top, top, bottom, bottom], [1, 1, 1, 1]]
        return Window(*(int(edge) for edge in (*np.floor(corners.min(1)), *np.ceil(corners.max(1)))))

    def __and__(self, other: "Window") -> "Window":
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Window(left, top, max(min(self.right, other.right), left), max(min(self.bottom, other.bottom), top))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The slices of this window in the pixels of one that holds it."""
        return self.shifted(-outer.left, -outer.top).slices

    def cut(self, picture: np.ndarray, at: "Window | None" = None, outside: float = 0) -> np.ndarray:
        """A copy of this part of a picture, which itself lies `at` some window or at the origin."""
        at = at or Window.of(picture)
        part = np.full((*self.shape, *picture.shape[2:]), outside, picture.dtype)
        shared = self & at
        if not shared.empty:
            part[shared.within(self)] = picture[shared.within(at)]
        return part


def distance_to(mask: np.ndarray) -> np.ndarray:
    """(H, W) float32 pixels to the nearest true one of a bool mask."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def widened(mask: np.ndarray, pixels: float) -> np.ndarray:
    return distance_to(mask) <= pixels


def joined_to(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of a bool mask that hold a seed."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[parts[seeds & mask]] = True
    return seeded[parts]


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of float32 values. A wide one is made at a lower resolution, in the time of a narrow one."""
    if sigma < 6:
        return cv2.GaussianBlur(values, (0, 0), sigma)
    height, width = values.shape[:2]
    small = max(round(3 * width / sigma), 1), max(round(3 * height / sigma), 1)
    return cv2.resize(
        cv2.GaussianBlur(cv2.resize(values, small, interpolation=cv2.INTER_AREA), (0, 0), 3), (width, height)
    )
