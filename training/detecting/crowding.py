"""Parting objects that overlap so far that they make one peak. The density map still counts them apart."""

from dataclasses import replace

import numpy as np

from training.detecting.detections import PATCH, Detections, mask_points, windows

_MOST_PARTS = 5
_SINGLES = 0.25  # at least this share of the detections hold one object
_TOLERANCE = 0.12
_LEAST_EXCESS = 0.2  # less would part objects that are only large
_LEAST_SAMPLES = 4  # of a mask, for each part
_REACH = 1.6  # of a part's mask from its centre, in half sides of its box


def parts_of(found: Detections, gain: float) -> np.ndarray:
    """(N,) how many objects each detection holds. `gain` is the number of hidden objects to a unit of excess mass.

    A total is more exact than its share in one mask, so the total excess says how many objects are hidden, and they go
    to the detections whose mass most exceeds a whole number.
    """
    likely = found.scores > 0.5
    # The lighter detections are single objects. Where the density misjudges even those, it cannot be trusted.
    if not likely.any() or abs(np.quantile(found.masses[likely], _SINGLES) - 1) > _TOLERANCE:
        return np.ones(len(found), int)
    roomy = np.count_nonzero(found.masks > 0, axis=(1, 2)) >= _LEAST_SAMPLES * _MOST_PARTS
    excess = np.where((likely & roomy)[:, None], found.masses[:, None] - np.arange(1, _MOST_PARTS), 0).ravel()
    heavy = np.flatnonzero(excess > _LEAST_EXCESS)
    hidden = int(gain * excess[heavy].clip(max=1).sum())
    heaviest = heavy[np.argsort(-excess[heavy], kind="stable")[:hidden]]
    return 1 + np.bincount(heaviest // (_MOST_PARTS - 1), minlength=len(found))


def split(found: Detections, parts: np.ndarray) -> Detections:
    """Detection i as `parts[i]` objects, in the same order."""
    copies = found[np.repeat(np.arange(len(found)), parts)]
    centers, boxes, masks = copies.centers, copies.boxes, copies.masks
    for index, end in zip(np.flatnonzero(parts > 1), np.cumsum(parts)[parts > 1], strict=True):
        rows = np.s_[end - parts[index] : end]
        centers[rows], boxes[rows], masks[rows] = _slices(found[[index]], parts[index])
    return replace(copies, centers=centers, boxes=boxes, masks=masks)


def _slices(one: Detections, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres, boxes and masks of `count` equal slices across the long axis of one detection's mask."""
    window, mask = windows(one.boxes)[0], one.masks[0]
    step = (window[2:] - window[:2]) / PATCH
    inside = mask_points(one.boxes)[0][mask > 0]
    long_axis = np.linalg.eigh(np.cov(inside.T))[1][:, 1]
    slices = [inside[part] for part in np.array_split(np.argsort(inside @ long_axis), count)]
    centers = np.array([points.mean(0) for points in slices])

    # Each is a whole object that shares pixels with the others, so its box is wider than its slice.
    least_half_side = np.sqrt(one.sides.prod() / count) / 2
    halves = np.array([np.maximum(np.ptp(points, axis=0) / 2 + step, least_half_side) for points in slices])
    boxes = np.hstack([centers - halves, centers + halves])

    points = mask_points(boxes)
    columns, rows = np.moveaxis(((points - window[:2]) / step).astype(int).clip(0, PATCH - 1), 3, 0)
    nearness = _REACH - np.linalg.norm(points - centers[:, None, None], axis=3) / halves.max()
    return centers, boxes, np.minimum(mask[rows, columns], nearness)
