"""Between masks and `Outline`s, and finding the object at a pixel without a label map of the whole picture."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from synthgen.common.polygons import edge_rings
from training.annotations.documents import Outline, Pixel

_DRAWING_ERROR = 0.6  # pixels
_SMALLEST_SIMPLIFIED = 6  # pixels across


def outline_of(mask: np.ndarray, corner: np.ndarray, kind: str, score: float, candidate: int = -1) -> Outline:
    """From an (h, w) bool mask that is not empty, and the x, y of its top left corner."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    mask = np.ascontiguousarray(mask[y : y + height, x : x + width])
    left, top = int(corner[0]) + x, int(corner[1]) + y
    rows, columns = np.nonzero(mask)
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = divmod(int(depth.argmax()), width)
    rings = [piece[0].astype(np.float32) for piece in edge_rings(mask, every_corner=True)]
    if min(width, height) >= _SMALLEST_SIMPLIFIED:  # the middles of the pixels' edges have no stairs
        rings = [cv2.approxPolyDP((ring + np.roll(ring, 1, 0)) / 2, _DRAWING_ERROR, True)[:, 0] for ring in rings]
    return Outline(
        kind=kind,
        score=round(float(score), 4),
        box=(left, top, left + width, top + height),
        mask=run_lengths.encode(np.asfortranarray(mask, np.uint8))["counts"].decode(),
        anchor=(left + column, top + row),
        center=(left + float(columns.mean()) + 0.5, top + float(rows.mean()) + 0.5),
        size=round(2 * math.sqrt(len(rows) / math.pi), 2),
        rings=[(ring + np.array([left, top])).ravel().tolist() for ring in rings],
        candidate=candidate,
    )


def mask_of(outline: Outline) -> np.ndarray:
    """(h, w) bool, over its box."""
    left, top, right, bottom = outline.box
    encoded = {"size": [bottom - top, right - left], "counts": outline.mask.encode()}
    return run_lengths.decode(encoded).astype(bool)


def covers(outline: Outline, pixel: Pixel) -> bool:
    (x, y), (left, top, right, bottom) = pixel, outline.box
    return left <= x < right and top <= y < bottom and bool(mask_of(outline)[y - top, x - left])


class Locator:
    """Finds objects that do not overlap by their pixels, and remembers the answers."""

    def __init__(self, objects: list[Outline]) -> None:
        self.objects = objects
        self.boxes = np.array([outline.box for outline in objects], int).reshape(-1, 4)
        self._known: dict[Pixel, int | None] = {outline.anchor: index for index, outline in enumerate(objects)}

    def index_at(self, pixel: Pixel) -> int | None:
        if pixel not in self._known:
            near = self.touching((*pixel, pixel[0] + 1, pixel[1] + 1))
            self._known[pixel] = next((index for index in near if covers(self.objects[index], pixel)), None)
        return self._known[pixel]

    def touching(self, box: Sequence[int]) -> list[int]:
        """The objects whose boxes overlap x0, y0, x1, y1."""
        left, top, right, bottom = self.boxes.T
        return np.flatnonzero((left < box[2]) & (top < box[3]) & (right > box[0]) & (bottom > box[1])).tolist()
