"""Turning clicks on objects into boxes around them."""

from pathlib import Path

import numpy as np

from synthgen.common.errors import InputError
from training.common.inputs import Exemplars, named_boxes
from training.detecting import survey
from training.detecting.detections import Detections
from training.detecting.finder import Finder, box_size
from training.networks.loading import load_detector

_LEAST_SCORE = 0.05
_SIZE_SPREAD = 0.5  # of the log of the sizes within a kind


def exemplar_boxes(exemplars: Exemplars, image: np.ndarray, weights: str | Path | None) -> dict[str, np.ndarray]:
    """(E, 4) x0, y0, x1, y1 boxes by kind. Only a click needs the detector, to find its box."""
    table = named_boxes(exemplars, image)
    for name, boxes in table.items():
        if (is_click := (boxes[:, :2] == boxes[:, 2:]).all(1)).any():
            table[name] = _boxed(Finder(load_detector(weights), image), boxes, is_click)
    return table


def _boxed(finder: Finder, exemplars: np.ndarray, is_click: np.ndarray) -> np.ndarray:
    """A click may mean a nucleus or its cell. The choice is the size at which all the clicks are on clear objects."""
    points = exemplars[is_click, :2]
    options = [_objects_at(finder, point) for point in points]
    if not is_click.all():
        size = box_size(exemplars[~is_click])
    elif len(sizes := Detections.join(options).sizes):
        size = max(sizes, key=lambda size: sum(_suitability(found, size).max(initial=0) for found in options))
    else:
        raise InputError(f"click {points[0, 0]:g},{points[0, 1]:g}: no object is seen there; draw a box around it")
    boxes = exemplars.copy()
    for row, point, found in zip(np.flatnonzero(is_click), points, options, strict=True):
        suitability = _suitability(found, size)
        is_seen = suitability.max(initial=0) > _LEAST_SCORE
        boxes[row] = found.boxes[suitability.argmax()] if is_seen else np.append(point - size / 2, point + size / 2)
    return boxes.clip(0, finder.whole[2:] * 2)


def _objects_at(finder: Finder, point: np.ndarray) -> Detections:
    """What covers a point, at each zoom of a survey."""
    parts = []
    for zoom in survey.zooms(finder):
        window = finder.around(np.tile(point, 2), survey.PROBE / zoom / 2)
        found = finder.view(zoom, window).proposals(_LEAST_SCORE)
        parts.append(found[found.claims_at(point) > 0])
    return Detections.join(parts)


def _suitability(found: Detections, size: float) -> np.ndarray:
    return found.scores * np.exp(-0.5 * (np.log(found.sizes / size) / _SIZE_SPREAD) ** 2)
