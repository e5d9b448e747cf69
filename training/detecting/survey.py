"""A quick look at a picture at every zoom, to learn at what sizes things repeat."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from synthgen.common.drawing import shrink_to
from training.common.geometry import Window
from training.detecting.detections import Detections
from training.detecting.finder import MAX_ZOOM, Finder

# Lengths are in the network's pixels.
_FIRST_SIDE = 208  # the coarsest level holds about this many pixels squared
_MOST_WHOLE_SIDE = 480  # a larger level is sampled by probes
PROBE = 224
_STEP = 2.2  # between the zooms of levels
_LEAST_SCORE = 0.2
_MOST_HINTS = 300


@dataclass(frozen=True)
class Level:
    """What one zoom showed."""

    found: Detections  # unprompted, in the picture's pixels

    @cached_property
    def size(self) -> float:
        """The median size of what was found, in which sure and large objects count for more."""
        sizes = self.found.sizes
        order = np.argsort(sizes)
        weights = np.cumsum((self.found.scores**4 * sizes)[order])
        return float(sizes[order][np.searchsorted(weights, weights[-1] / 2)])


def zooms(finder: Finder) -> Iterator[float]:
    """From one that shows the whole picture in a probe."""
    zoom = min(_FIRST_SIDE / math.sqrt(finder.image[..., 0].size), MAX_ZOOM)
    while zoom <= MAX_ZOOM:
        yield zoom
        zoom *= _STEP


def levels(finder: Finder) -> Iterator[Level]:
    """Those at which anything shows, from the coarsest."""
    height, width = finder.image.shape[:2]
    found = Detections.empty()
    for zoom in zooms(finder):
        if height * width * zoom**2 <= _MOST_WHOLE_SIDE**2:
            windows = [finder.whole]
        else:
            side = round(PROBE / zoom)
            small = found[found.sizes * zoom < _STEP * finder.shown_size]
            windows = [busiest(finder.image, side), *_around_most(finder, small, side)]
        found = Detections.join([finder.view(zoom, window).proposals(_LEAST_SCORE) for window in windows])
        if len(found):
            yield Level(found)


def _around_most(finder: Finder, hints: Detections, side: int) -> list[Window]:
    """The square that holds the most hints. Faint objects have little detail beside the rim of their dish."""
    hints = hints[np.argsort(-hints.scores, kind="stable")[:_MOST_HINTS]]
    if not len(hints):
        return []
    near = np.abs(hints.centers[:, None] - hints.centers).max(2) < side / 2
    middle = hints.centers[(near @ hints.scores).argmax()]
    return [finder.around(np.tile(middle, 2), side / 2)]


def busiest(image: np.ndarray, side: int) -> Window:
    """The square that holds the most detail of the size that objects would have in it."""
    small = shrink_to(image, max(round(max(image.shape[:2]) * 64 / side), 16)).astype(np.float32)
    step = max(image.shape[:2]) / max(small.shape[:2])
    detail = np.sqrt(np.abs(cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 4)).sum(2))
    tall, wide = (max(min(round(side / step), limit), 1) for limit in detail.shape)
    table = cv2.integral(detail)
    totals = table[tall:, wide:] + table[:-tall, :-wide] - table[tall:, :-wide] - table[:-tall, wide:]
    row, column = divmod(int(totals.argmax()), totals.shape[1])
    left, top = int(column * step), int(row * step)
    return left, top, min(left + side, image.shape[1]), min(top + side, image.shape[0])
