"""One labelled picture, whatever form its labels came in."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synthgen.common.errors import InputError
from synthgen.common.rasters.planes import Plane

# These two names mark areas, not objects: where nothing is to be learnt, and where every object is labelled.
IGNORE, COMPLETE = "ignore", "complete"
Frame = tuple[int, int]  # height, width
Patch = tuple[np.ndarray, int, int]  # an (h, w) bool mask, and the x and y of its top left corner
_UNKNOWN = (np.nan,) * 4


class Reading(NamedTuple):
    """How a source's pictures are to be read, and where to say what was passed over."""

    channel: int | None
    z: Plane
    notes: list[str]


class Mark(NamedTuple):
    """One label as a file gives it, in pixels. It has a point, a box, or both."""

    kind: str
    point: Sequence[float] | None = None  # x, y
    box: Sequence[float] | None = None  # x0, y0, x1, y1
    mask: Callable[[], Patch] | None = None


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    """N objects in an (H, W) picture. What is large is given by a call, so that thousands of these fit in memory."""

    name: str  # for messages
    frame: Frame
    load: Callable[[], np.ndarray]  # gives (H, W, 3) uint8, as the counter sees it
    kinds: list[str]  # each object's
    points: np.ndarray  # (N, 2) x, y: the labelled point, or else the middle of the box
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1, inside the picture; NaN where there is only a point
    has_mask: np.ndarray  # (N,) bool
    labels: Callable[[], np.ndarray]  # gives (H, W) int32, in which object i is i + 1 if it has a mask
    # Gives (H, W) bool: where whatever is not labelled is background. None if that holds for the whole picture.
    complete: Callable[[], np.ndarray] | None = None
    # The kinds that its source labels. Objects of other sources' kinds may be in it without a label.
    known_kinds: frozenset[str] = field(default_factory=frozenset)
    path: Path | None = None  # None for a picture in a shard


def labelled_picture(
    path: Path, frame: Frame, load: Callable[[], np.ndarray], marks: Sequence[Mark], label_file: Path
) -> LabelledPicture:
    """Check a picture's marks, and part its objects from the areas that say how far it is labelled."""
    height, width = frame
    points, boxes = np.zeros((len(marks), 2)), np.zeros((len(marks), 4))
    for index, mark in enumerate(marks):
        box = np.array(_UNKNOWN if mark.box is None else mark.box, float)
        boxes[index] = box.clip(0, [width, height, width, height])
        points[index] = boxes[index].reshape(2, 2).mean(0) if mark.point is None else mark.point
        is_inside = ((points[index] >= 0) & (points[index] <= (width, height))).all()
        if not is_inside or (boxes[index, 2:] <= boxes[index, :2]).any():
            place = ",".join(f"{value:g}" for value in (points[index] if mark.box is None else box))
            raise InputError(f"{label_file}: the {mark.kind!r} at {place} lies outside {path.name} ({width}x{height})")
        if mark.box is None and mark.kind.lower() in (IGNORE, COMPLETE):
            raise InputError(f"{label_file}: {mark.kind!r} marks an area, and needs a box or an outline, not a point")

    roles = np.array([mark.kind.lower() for mark in marks], object)
    is_object = (roles != IGNORE) & (roles != COMPLETE)
    objects = [mark for mark, kept in zip(marks, is_object, strict=True) if kept]
    areas = [
        (roles[index], marks[index].mask or partial(_filled, boxes[index]))
        for index in np.flatnonzero(~is_object).tolist()
    ]
    return LabelledPicture(
        str(path),
        frame,
        load,
        [unicodedata.normalize("NFC", mark.kind) for mark in objects],  # macOS spells folders' accents otherwise
        points[is_object],
        boxes[is_object],
        np.array([mark.mask is not None for mark in objects], bool),
        partial(_painted, frame, [mark.mask for mark in objects]),
        partial(_complete_area, frame, areas) if areas else None,
        path=path,
    )


def _filled(box: np.ndarray) -> Patch:
    left, top, right, bottom = np.rint(box).astype(int).tolist()
    return np.ones((bottom - top, right - left), bool), left, top


def _paint(canvas: np.ndarray, patch: Patch, value: int) -> None:
    mask, left, top = patch
    canvas[top : top + mask.shape[0], left : left + mask.shape[1]][mask] = value


def _painted(frame: Frame, masks: list[Callable[[], Patch] | None]) -> np.ndarray:
    """Where masks overlap the smaller one wins, so that no object is wholly hidden."""
    labels = np.zeros(frame, np.int32)
    patches = {label: mask() for label, mask in enumerate(masks, 1) if mask}
    for label in sorted(patches, key=lambda label: -patches[label][0].sum()):
        _paint(labels, patches[label], label)
    return labels


def _complete_area(frame: Frame, areas: list[tuple[str, Callable[[], Patch]]]) -> np.ndarray:
    complete = np.full(frame, all(role == IGNORE for role, _ in areas))
    for role, mask in sorted(areas, key=lambda area: area[0] == IGNORE):
        _paint(complete, mask(), role == COMPLETE)
    return complete
