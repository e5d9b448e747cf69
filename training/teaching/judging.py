"""Counting the held-out parts as `repeats count` would, and comparing with their labels."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from training.common.geometry import Window
from training.counter.calibration import Calibration
from training.counter.recognizing import find_magnification, recognize
from training.counter.result import DEFAULT_SENSITIVITY
from training.counter.taught import TaughtKind
from training.detecting.detections import Detections
from training.detecting.finder import MAX_ZOOM, Finder
from training.networks.detector import Detector
from training.teaching.lessons import Lesson, around, within

_MOST_PIXELS = 900**2  # of the network's, over all pictures. Of more, only the middle of the held-out parts is judged
_MARGIN = 32  # of the network's pixels that are shown around a part, so that it cuts no object
_LEAST_REACH = 3  # pixels from a label's middle
_MOST_SIZE_RATIO = 2.5


@dataclass(frozen=True)
class Mistakes:
    """Of one kind, or of all."""

    labelled: int = 0
    missed: int = 0
    false: int = 0

    @property
    def total(self) -> int:
        return self.missed + self.false

    @property
    def error(self) -> float:
        """Missed and false objects, as a share of the labelled ones."""
        return self.total / max(self.labelled, 1)

    def __add__(self, other: "Mistakes") -> "Mistakes":
        return Mistakes(self.labelled + other.labelled, self.missed + other.missed, self.false + other.false)


@dataclass(frozen=True)
class _Part:
    lesson: Lesson
    judged: Window
    origin: np.ndarray  # x, y in the picture of what `finder` sees
    finder: Finder
    complete: np.ndarray  # bool, over what `finder` sees


class Judge:
    """Keeps its views of the held-out parts, so that judging again costs little."""

    def __init__(
        self, model: Detector, calibration: Calibration, lessons: list[Lesson], zoom: float, stretch: float
    ) -> None:
        """`zoom` is the greatest of the kinds'."""
        held = [lesson for lesson in lessons if lesson.held]
        self._calibration = calibration
        self._parts = [_part(model, lesson, zoom, stretch, _MOST_PIXELS / len(held)) for lesson in held]

    def __call__(self, kinds: list[TaughtKind]) -> dict[str, Mistakes]:
        mistakes = {kind.name: Mistakes() for kind in kinds}
        for part in self._parts:
            candidates = recognize(part.finder, kinds, find_magnification(part.finder, kinds), self._calibration)
            found = candidates.found[candidates.chosen(1 - DEFAULT_SENSITIVITY)]
            for number, kind in enumerate(kinds):
                if kind.name in part.lesson.picture.known_kinds:
                    mistakes[kind.name] += _compare(part, kind.name, found[found.kinds == number])
        return mistakes


def _part(model: Detector, lesson: Lesson, zoom: float, stretch: float, most_pixels: float) -> _Part:
    assert lesson.held
    zoom = min(zoom / lesson.magnification, MAX_ZOOM)
    extent, points = np.subtract(lesson.held[2:], lesson.held[:2]), lesson.picture.points[lesson.is_held]
    shorter = min(extent.min(), math.sqrt(most_pixels) / zoom)
    middle = points[np.linalg.norm(points - np.median(points, 0), axis=1).argmin()]
    judged = around(middle, np.minimum(extent, most_pixels / zoom**2 / max(shorter, 1)), lesson.held)
    whole = Finder(model, lesson.picture.load())
    low, high = np.array(judged[:2]), np.array(judged[2:])
    margin = _MARGIN / zoom * stretch ** np.array([0.5, -0.5])
    left, top, right, bottom = around((low + high) / 2, high - low + 2 * margin, whole.whole)
    finder = Finder(model, whole.image[top:bottom, left:right].copy(), stretch=stretch)
    return _Part(lesson, judged, np.array([left, top]), finder, lesson.complete()[top:bottom, left:right].copy())


def _compare(part: _Part, name: str, found: Detections) -> Mistakes:
    """A found object answers one label if its centre is in the box and it is of about that size."""
    lesson, centers = part.lesson, found.centers + part.origin
    left, top = part.origin.tolist()
    height, width = part.complete.shape
    seen = lesson.of_kind(name) & (lesson.boxes[:, 2:] > part.origin).all(1)
    seen &= (lesson.boxes[:, :2] < (left + width, top + height)).all(1)
    boxes, is_estimate = lesson.boxes[seen], np.isnan(lesson.picture.boxes[seen, :1])
    sides = boxes[:, 2:] - boxes[:, :2]
    gaps = np.abs((boxes[:, :2] + sides / 2)[:, None] - centers)
    ratios = np.sqrt(found.sides.prod(1) / sides.prod(1)[:, None])
    allowed = (gaps <= np.maximum(sides / 2, _LEAST_REACH)[:, None]).all(2)
    allowed &= is_estimate | (np.abs(np.log(ratios)) < math.log(_MOST_SIZE_RATIO))
    labels, answers = linear_sum_assignment(allowed, maximize=True)
    labels, answers = labels[allowed[labels, answers]], answers[allowed[labels, answers]]

    asked = within(lesson.picture.points[seen], part.judged)
    columns, rows = found.centers.astype(int).clip(0, [width - 1, height - 1]).T
    answerable = within(centers, part.judged) & part.complete[rows, columns]
    return Mistakes(int(asked.sum()), int(np.delete(asked, labels).sum()), int(np.delete(answerable, answers).sum()))
