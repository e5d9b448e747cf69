"""Labelled pictures as teaching uses them: with a box for every object, a magnification, and a held-out part."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from training.common.geometry import Window
from training.labelled.pictures import LabelledPicture

_HELD_SHARE = 0.25
_ENOUGH_PICTURES = 5  # to hold out whole ones. Fewer differ too much for any to be spared
_MOST_HELD_PICTURES = 8
_LEAST_OBJECTS = 4  # in a picture that gives up a strip
_TELLING_OBJECTS = 3  # fewer say more about their own sizes than about a picture's magnification


@dataclass(frozen=True, eq=False)
class Lesson:
    picture: LabelledPicture
    boxes: np.ndarray  # (N, 4), estimated where only a point was labelled
    magnification: float = 1  # beside the usual one of the labelled pictures
    held: Window | None = None  # nothing in it is learnt from

    @property
    def sizes(self) -> np.ndarray:
        """(N,) the boxes' sides, as they would be at the usual magnification."""
        return np.sqrt((self.boxes[:, 2:] - self.boxes[:, :2]).prod(1)) / self.magnification

    @property
    def is_held(self) -> np.ndarray:
        """(N,) bool."""
        return within(self.picture.points, self.held) if self.held else np.zeros(len(self.boxes), bool)

    def of_kind(self, name: str) -> np.ndarray:
        """(N,) bool."""
        return np.array([kind == name for kind in self.picture.kinds], bool)

    def taught(self, name: str) -> np.ndarray:
        """Indices of the objects of a kind that are not held out."""
        return np.flatnonzero(self.of_kind(name) & ~self.is_held)

    def complete(self) -> np.ndarray:
        """(H, W) bool: where whatever is not labelled is background."""
        return self.picture.complete() if self.picture.complete else np.ones(self.picture.frame, bool)


def within(points: np.ndarray, window: Window) -> np.ndarray:
    """(N,) bool for (N, 2) points."""
    return np.all((points >= np.array(window[:2])) & (points <= np.array(window[2:])), axis=1)


def around(point: np.ndarray, extent: np.ndarray, bounds: Window) -> Window:
    """A window of about this width and height, as near to centred on `point` as `bounds` allow."""
    low, high = np.array(bounds[:2]), np.array(bounds[2:])
    extent = np.minimum(np.maximum(np.rint(extent), 1), high - low)
    corner = np.rint(point - extent / 2).clip(low, high - extent)
    left, top, right, bottom = np.concatenate([corner, corner + extent]).astype(int).tolist()
    return left, top, right, bottom


def sizes_of(lessons: list[Lesson], name: str) -> np.ndarray:
    return np.concatenate([lesson.sizes[lesson.of_kind(name)] for lesson in lessons])


def with_magnifications(lessons: list[Lesson], names: list[str]) -> list[Lesson]:
    usual = {}
    for name in names:  # each picture has one say, or a crowded one would set the size
        own = [lesson.sizes[lesson.of_kind(name)] for lesson in lessons]
        usual[name] = np.exp(np.mean([np.log(np.median(sizes)) for sizes in own if len(sizes)]))
    return [
        replace(lesson, magnification=float(np.median(lesson.sizes / [usual[kind] for kind in lesson.picture.kinds])))
        if len(lesson.boxes) >= _TELLING_OBJECTS
        else lesson
        for lesson in lessons
    ]


def with_held_out(lessons: list[Lesson], rng: np.random.Generator) -> list[Lesson]:
    """Hold out some whole pictures or, of few, a strip of each. Every kind keeps at least half of its objects."""
    totals = Counter(kind for lesson in lessons for kind in lesson.picture.kinds)
    spare = Counter({kind: total // 2 for kind, total in totals.items()})
    # Only these can show false hits.
    judging = [index for index, lesson in enumerate(lessons) if not lesson.picture.complete or lesson.complete().any()]
    by_strips = len(judging) < _ENOUGH_PICTURES
    wanted = len(judging) if by_strips else min(round(_HELD_SHARE * len(judging)), _MOST_HELD_PICTURES)
    result = list(lessons)
    for index in rng.permutation(judging).tolist():
        height, width = lessons[index].picture.frame
        for window in _strips(lessons[index]) if by_strips else [(0, 0, width, height)]:
            lesson = replace(lessons[index], held=window)
            taken = Counter(kind for kind, held in zip(lesson.picture.kinds, lesson.is_held, strict=True) if held)
            if wanted and taken and taken <= spare:
                result[index], spare, wanted = lesson, spare - taken, wanted - 1
                break
    return result


def _strips(lesson: Lesson) -> Iterator[Window]:
    """Along each side of the picture, a strip with a quarter of its objects; first across their longest spread."""
    points, (height, width) = lesson.picture.points, lesson.picture.frame
    if len(points) < _LEAST_OBJECTS:
        return
    count = round(_HELD_SHARE * len(points))
    for axis in np.argsort(-points.std(0)).tolist():
        places = np.sort(points[:, axis])
        for side, cut in ((axis, places[-count - 1 :][:2].mean()), (axis + 2, places[count - 1 :][:2].mean())):
            edges = [0, 0, width, height]
            edges[side] = round(cut)
            yield edges[0], edges[1], edges[2], edges[3]
