"""Each kind as the starting network knows it: by a few of its labelled objects."""

from dataclasses import replace

import numpy as np

from training.counter.taught import TaughtKind
from training.detecting.center_view import CenterView
from training.detecting.detections import Detections
from training.detecting.finder import MAX_ZOOM, Finder
from training.networks.detector import Detector
from training.networks.masks import diameters
from training.networks.matcher import Template
from training.teaching.lessons import Lesson, around, sizes_of, within

_PLACES, _PER_PLACE = 4, 2  # exemplars are taken from so many places, and so many from each
_SURROUNDINGS = 192  # in the network's pixels
_THIN = 1.3  # objects are shown as if no box were more than this many times as wide as a disc of the mask's area


def show_kinds(
    model: Detector, lessons: list[Lesson], names: list[str], stretch: float, rng: np.random.Generator
) -> list[TaughtKind]:
    kinds: list[TaughtKind] = []
    for name in names:
        sizes = sizes_of(lessons, name)
        size, showing = float(np.median(sizes)), [lesson for lesson in lessons if len(lesson.taught(name))]
        chosen = [showing[index] for index in np.resize(rng.permutation(len(showing)), _PLACES)]
        finders = {lesson: Finder(model, lesson.picture.load(), stretch=stretch) for lesson in chosen}
        zoom = finders[chosen[0]].zoom_for(size * _fullness(chosen[0], name), [kind.zoom for kind in kinds])
        templates, exemplars = [], []
        for lesson, finder in finders.items():
            left = _typical(lesson, name, size, rng)
            for _ in range(chosen.count(lesson)):
                if len(left):
                    view, near = _place(finder, lesson, left, min(zoom / lesson.magnification, MAX_ZOOM))
                    boxes, left = lesson.boxes[near], left[~np.isin(left, near)]
                    templates.append(view.template(boxes))
                    seen = view.describe(view.inside(boxes), finder.descriptor)
                    exemplars.append(replace(seen, boxes=seen.boxes / lesson.magnification))
        kinds.append(
            TaughtKind(name, Template.join(templates), Detections.join(exemplars), size, float(sizes.max()), zoom)
        )
    return kinds


def _fullness(lesson: Lesson, name: str) -> float:
    """Under 1 for thin or hollow objects, which need more zoom than their boxes suggest."""
    masked = np.flatnonzero(lesson.of_kind(name) & lesson.picture.has_mask)
    if not len(masked):
        return 1
    areas = np.bincount(lesson.picture.labels().ravel(), minlength=len(lesson.boxes) + 1)[masked + 1]
    ratios = diameters(areas) / lesson.magnification / lesson.sizes[masked]
    return float(np.clip(_THIN * np.median(ratios), 0.3, 1))


def _typical(lesson: Lesson, name: str, size: float, rng: np.random.Generator) -> np.ndarray:
    """Indices of the half of a kind's objects that is nearest to its usual size, in random order."""
    members = lesson.taught(name)
    oddness = np.abs(np.log(lesson.sizes[members] / size))
    return rng.permutation(members[np.argsort(oddness)[: max(len(members) // 2, _PER_PLACE)]])


def _place(finder: Finder, lesson: Lesson, objects: np.ndarray, zoom: float) -> tuple[CenterView, np.ndarray]:
    """A view around the first of `objects`, and the indices of the exemplars in it."""
    boxes = lesson.boxes[objects]
    extent = _SURROUNDINGS / zoom * finder.stretch ** np.array([0.5, -0.5])
    extent = np.maximum(extent, 1.5 * (boxes[0, 2:] - boxes[0, :2]))
    window = around((boxes[0, :2] + boxes[0, 2:]) / 2, extent, finder.whole)
    shows = within(boxes[:, :2], window) & within(boxes[:, 2:], window)
    shows[0] = True
    return CenterView(finder.model, finder.image, zoom, window, finder.stretch), objects[shows][:_PER_PLACE]
