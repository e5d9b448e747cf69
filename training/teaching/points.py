"""Boxes for objects that are labelled with a point alone, from what the detector sees around the points."""

import numpy as np
from scipy.spatial import KDTree

from training.detecting.finder import MAX_ZOOM, Finder
from training.labelled.pictures import LabelledPicture
from training.networks.detector import Detector
from training.teaching.lessons import around, within

_PROBE = 256  # in the network's pixels
_STEP = 2.0  # between zooms
_LEAST_SCORE = 0.15
_OFF_CENTRE = 0.35  # of an object's sides: a point further from its middle means something else, such as a part of it
_SPACING_SHARE = 0.5  # of the way to the next point: the size of objects that the detector does not see
_MOST_PROBED = 6  # pictures for each kind; the others take the median of those


def boxes_for(model: Detector, pictures: list[LabelledPicture]) -> list[np.ndarray]:
    """(N, 4) for each picture: the labelled boxes and, around each lone point, one of its kind's usual sides."""
    probed: dict[str, list[np.ndarray]] = {}
    result = []
    for picture in pictures:
        boxes, kinds = picture.boxes.copy(), np.array(picture.kinds, object)
        lone = np.isnan(boxes[:, 0])
        for name in dict.fromkeys(kinds[lone]):
            boxed, earlier = boxes[(kinds == name) & ~lone], probed.setdefault(name, [])
            if len(boxed):
                sides = np.median(boxed[:, 2:] - boxed[:, :2], 0)
            elif len(earlier) < _MOST_PROBED:
                sides = _seen_sides(Finder(model, picture.load()), picture.points[kinds == name])
                earlier.append(sides)
            else:
                sides = np.median(earlier, 0)
            points = picture.points[(kinds == name) & lone]
            boxes[(kinds == name) & lone] = np.hstack([points - sides / 2, points + sides / 2])
        result.append(boxes)
    return result


def _seen_sides(finder: Finder, points: np.ndarray) -> np.ndarray:
    """Width and height of the objects at (N, 2) points, at the zoom where they are seen best, one to a point."""
    longest = max(finder.image.shape[:2])
    spacing = float(np.median(KDTree(points).query(points, [2])[0].clip(4, longest / 4)))
    middle = points[np.linalg.norm(points - np.median(points, 0), axis=1).argmin()]
    best, sides = 0.0, np.full(2, _SPACING_SHARE * spacing)
    zoom = min(finder.shown_size / spacing / _STEP, MAX_ZOOM)
    while zoom <= MAX_ZOOM:
        window = around(middle, np.full(2, _PROBE / zoom), finder.whole)
        found, shown = finder.view(zoom, window).proposals(_LEAST_SCORE), points[within(points, window)]
        zoom *= _STEP
        if not len(found):
            continue
        offsets = np.abs(shown[:, None] - found.centers) / found.sides
        claims = np.stack([found.claims_at(point) > 0 for point in shown])
        is_own = (offsets < _OFF_CENTRE).all(2) & ((claims | (offsets < _OFF_CENTRE).all(2)).sum(0) == 1)
        scores = is_own * found.scores
        if (merit := scores.max(1).sum() / (len(shown) + 1)) > best:
            best, sides = merit, np.median(found.sides[scores.argmax(1)[scores.any(1)]], 0)
    return sides
