"""Finding how large the repeated things are, with no exemplar."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from synthgen.common.drawing import shrink_to
from training.common.geometry import Window
from training.counter.detections import Detections
from training.counter.view import View
from training.counter.views import make_view
from training.networks.loading import Model

_FIRST_SIDE = 256  # the coarsest level holds about this many pixels squared
_PROBE = 288  # side of a probe, where a level is too large to look at whole
_PROBES = 2
MAX_ZOOM = 4.5
_FLOOR, _BEST = 0.25, 8
_CLEAR, _RESOLVED, _DEPTH_COST = 0.75, 24, 0.035


@dataclass(frozen=True)
class Level:
    zoom: float
    confidence: float
    size: float  # of the things seen, in the image's pixels
    view: View | None  # if it showed the whole image


def confidence(found: Detections) -> float:
    """The mean of the best few scores. It peaks at the zoom where the network sees whole objects clearly."""
    return float(np.sort(np.append(found.scores, [_FLOOR] * _BEST))[-_BEST:].mean())


def typical_size(found: Detections) -> float:
    """The median size, in which sure and large detections count for more."""
    order = np.argsort(found.sizes)
    weight = np.cumsum(((found.scores - _FLOOR) ** 2 * found.sizes)[order])
    return float(found.sizes[order][np.searchsorted(weight, weight[-1] / 2)]) if len(found) else 0.0


def find_size(model: Model, image: np.ndarray) -> tuple[float, list[View]]:
    """The size of the repeated things in pixels (0 if nothing shows), and the whole views made on the way."""
    seen: list[Level] = []
    for level in levels(model, image):
        seen.append(level)
        # Going on from clear, well resolved objects would only find their parts.
        if level.confidence > _CLEAR and level.size * level.zoom > _RESOLVED:
            break
    best = max(seen, key=lambda level: level.confidence - _DEPTH_COST * math.log2(level.zoom))
    return best.size, [level.view for level in seen if level.view]


def levels(model: Model, image: np.ndarray) -> Iterator[Level]:
    """Unprompted detections at zooms that double, from the coarsest."""
    height, width = image.shape[:2]
    zoom = min(_FIRST_SIDE / math.sqrt(height * width), MAX_ZOOM)
    while zoom <= MAX_ZOOM:
        whole = height * width * zoom**2 <= 1.01 * (2 * _FIRST_SIDE) ** 2
        probes = [(0, 0, width, height)] if whole else _busiest(image, round(_PROBE / zoom))
        views = [make_view(model, image, zoom, probe) for probe in probes]
        found = Detections.join([view.glance(_FLOOR) for view in views])
        yield Level(zoom, confidence(found), typical_size(found), views[0] if whole else None)
        zoom *= 2


def _busiest(image: np.ndarray, side: int) -> list[Window]:
    """Squares apart from each other that hold the most detail of the size that objects would have in them."""
    small = shrink_to(image, max(round(max(image.shape[:2]) * 96 / side), 16)).astype(np.float32)
    step = max(image.shape[:2]) / max(small.shape[:2])
    detail = np.sqrt(np.abs(cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 4)).sum(2))
    tall, wide = (max(min(round(side / step), limit), 1) for limit in detail.shape)
    table = cv2.integral(detail)
    totals = table[tall:, wide:] + table[:-tall, :-wide] - table[tall:, :-wide] - table[:-tall, wide:]
    chosen: list[Window] = []
    while len(chosen) < _PROBES and totals.max() > -1:
        row, column = divmod(int(totals.argmax()), totals.shape[1])
        totals[max(row - tall + 1, 0) : row + tall, max(column - wide + 1, 0) : column + wide] = -1
        left, top = int(column * step), int(row * step)
        chosen.append((left, top, min(left + side, image.shape[1]), min(top + side, image.shape[0])))
    return chosen
