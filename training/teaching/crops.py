"""Varied crops of the labelled pictures, with their features, which are computed once, and each kind's targets."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from synthgen.common.drawing import resize
from synthgen.common.label_maps import measure
from training.common.geometry import Window
from training.counter.taught import TaughtKind
from training.detecting.center_view import CenterView
from training.detecting.detections import Detections, box_overlaps
from training.detecting.finder import MAX_ZOOM, Finder
from training.learning import augment
from training.learning.detector_crops import Crop
from training.learning.detector_targets import GEOMETRY, cell_targets, geometry
from training.networks.detector import CELL, Detector
from training.networks.masks import Masks
from training.teaching.lessons import Lesson, around

SIDE = 224
_ZOOM_SPREAD = 0.25  # of its log
_ANYWHERE_SHARE = 0.3  # of crops that are not placed on an object, so that the background is seen too
_REGRADED_SHARE = 0.3
_FITS_BOX = 0.65  # the detector's own mask stands in for a missing one if its box overlaps the labelled one this much
_FITS_GUESS = 0.3  # or the box that was estimated for a point


@dataclass(frozen=True)
class TaughtCrop:
    view: CenterView  # it keeps its features
    # By kind: the maps of `cell_targets`, with `geometry` for each cell, and `known`, the pixels that labels speak of.
    targets: dict[str, dict[str, np.ndarray]]


@dataclass(frozen=True)
class _Cut:
    """A window of a picture as a square crop: scaled, padded where the picture ends, and perhaps mirrored."""

    window: Window
    size: tuple[int, int]  # width and height before padding
    flips: tuple[bool, bool]  # of x and of y

    def pixels(self, image: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.window
        part = resize(image[top:bottom, left:right], self.size[0], bottom - top)  # an axis at a time, or one may alias
        return self._placed(resize(part, *self.size), "median")

    def values(self, values: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.window
        part = values[top:bottom, left:right].astype(np.float32)
        return self._placed(cv2.resize(part, self.size, interpolation=cv2.INTER_NEAREST_EXACT), "constant").astype(int)

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        low, high = np.array(self.window[:2]), np.array(self.window[2:])
        corners = (boxes.reshape(-1, 2, 2) - low) * self.size / (high - low)
        return np.sort(np.where(self.flips, SIDE - corners, corners), 1).reshape(-1, 4)

    def _placed(self, part: np.ndarray, padding: str) -> np.ndarray:
        widths = [(0, SIDE - self.size[1]), (0, SIDE - self.size[0]), (0, 0)][: part.ndim]
        whole = np.pad(part, widths, padding)  # type: ignore[call-overload]
        return np.ascontiguousarray(np.flip(whole, tuple(1 - axis for axis in (0, 1) if self.flips[axis])))


def make_crops(
    model: Detector,
    lessons: list[Lesson],
    kinds: list[TaughtKind],
    stretch: float,
    number: int,
    rng: np.random.Generator,
) -> Iterator[TaughtCrop]:
    """The kinds take turns to set a crop's zoom and place. It then serves every kind of that zoom."""
    plan: dict[Lesson, list[tuple[TaughtKind, bool]]] = defaultdict(list)
    usable = [lesson for lesson in lessons if lesson.held != (0, 0, *lesson.picture.frame[::-1])]
    for turn in range(number):
        kind, anywhere = kinds[turn % len(kinds)], turn >= len(kinds) and rng.random() < _ANYWHERE_SHARE
        fitting = [
            lesson
            for lesson in usable
            if (kind.name in lesson.picture.known_kinds if anywhere else len(lesson.taught(kind.name)))
        ]
        plan[fitting[rng.integers(len(fitting))]].append((kind, anywhere))
    for lesson, turns in plan.items():  # so that each picture is read once, and one at a time
        image, labels, complete = Finder(model, lesson.picture.load()).image, lesson.picture.labels(), lesson.complete()
        open_area = np.ones_like(complete)
        if lesson.held:
            left, top, right, bottom = lesson.held
            open_area[top:bottom, left:right] = False
        for kind, anywhere in turns:
            if anywhere and (complete & open_area).any():
                middle = np.array(divmod(rng.choice(np.flatnonzero(complete & open_area)), image.shape[1])[::-1])
            else:
                objects = lesson.taught(kind.name)
                middle = lesson.picture.points[rng.choice(objects)] if len(objects) else np.zeros(2)
            cut = _choose_cut(lesson, middle, min(kind.zoom / lesson.magnification, MAX_ZOOM), stretch, rng)
            view = CenterView(model, _varied(cut.pixels(image), rng), 1, (0, 0, SIDE, SIDE))
            view.features  # noqa: B018  (computed now, so that the progress shown is true)
            names = [one.name for one in kinds if one.zoom == kind.zoom and one.name in lesson.picture.known_kinds]
            areas = cut.values(labels), cut.values(complete) > 0, cut.values(open_area) > 0
            yield TaughtCrop(view, {name: _targets(view, lesson, name, cut, *areas) for name in names})


def _choose_cut(lesson: Lesson, middle: np.ndarray, zoom: float, stretch: float, rng: np.random.Generator) -> _Cut:
    scale = zoom * math.exp(rng.normal(0, _ZOOM_SPREAD)) * stretch ** np.array([-0.5, 0.5])
    scale *= np.exp(rng.normal(0, 0.06, 2))
    height, width = lesson.picture.frame
    window = around(middle + rng.uniform(-0.35, 0.35, 2) * SIDE / scale, SIDE / scale, (0, 0, width, height))
    across, down = np.rint(np.subtract(window[2:], window[:2]) * scale).clip(1, SIDE).astype(int).tolist()
    return _Cut(window, (across, down), (rng.random() < 0.5, rng.random() < 0.3))


def _varied(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mostly a slight change of exposure and tint, since colour may be what tells the kinds apart."""
    gamma, gains = math.exp(rng.normal(0, 0.15)), np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.03, 3))
    tones = 255 * np.linspace(0, 1, 256)[:, None] ** gamma * gains
    pixels = cv2.LUT(pixels, tones.clip(0, 255).astype(np.uint8)[None])
    return augment.degrade(rng, augment.relight(rng, pixels), 16) if rng.random() < _REGRADED_SHARE else pixels


def _targets(
    view: CenterView,
    lesson: Lesson,
    name: str,
    cut: _Cut,
    all_labels: np.ndarray,
    complete: np.ndarray,
    open_area: np.ndarray,
) -> dict[str, np.ndarray]:
    """The last three arguments are (SIDE, SIDE) maps of the crop; `open_area` is what is not held out."""
    whole = cut.boxes(lesson.boxes)
    shown = whole.clip(0, SIDE)
    extents = shown[:, 2:] - shown[:, :2]
    members = np.flatnonzero(lesson.of_kind(name) & (extents >= 1).all(1))
    renumbered = np.zeros(len(whole) + 1, np.int32)
    renumbered[members + 1] = np.arange(1, len(members) + 1)
    labels = renumbered[all_labels]
    if len(unmasked := members[~lesson.picture.has_mask[members]]):
        guessed = _guessed_masks(view, shown[unmasked], np.isnan(lesson.picture.boxes[unmasked, 0]))
        labels = np.where(labels > 0, labels, renumbered[np.append(0, unmasked + 1)][guessed])

    visibility = extents[members].prod(1) / (whole[members, 2:] - whole[members, :2]).prod(1)
    boxes = measure(labels, len(members))[1:, :4].astype(float)
    crop = Crop(view.pixels, labels, Masks(labels, view.pixels, len(members)), boxes, visibility)
    is_held = lesson.is_held[members]
    targets = cell_targets(crop, ~is_held)
    known = (complete & open_area & ~np.append(False, is_held)[labels]) | targets["cover"]
    targets["ignored"] |= ~known[CELL // 2 :: CELL, CELL // 2 :: CELL]
    geometries = np.vstack([np.ones((1, GEOMETRY), np.float32), geometry(crop)])
    return targets | {"known": known, "geometry": geometries[targets["owner"]]}


def _guessed_masks(view: CenterView, boxes: np.ndarray, estimated: np.ndarray) -> np.ndarray:
    """(SIDE, SIDE) labels for (N, 4) boxes: the detector's own masks where they fit, and ellipses elsewhere."""
    seen = view.inside(boxes)
    fits = box_overlaps(seen.boxes, boxes) > np.where(estimated, _FITS_GUESS, _FITS_BOX)
    fits &= (seen.masks > 0).mean((1, 2)) > 0.05
    both = Detections.join([seen, Detections.ellipses(boxes)])
    return both[np.arange(len(boxes)) + len(boxes) * ~fits].paint(SIDE, SIDE)
