"""Parting objects that overlap so far that they make one peak. Such a one is heavy, large and weak for its kind."""

from dataclasses import replace

import numpy as np

from training.counter.calibration import Calibration, Cues, log_odds, logit
from training.detecting.detections import PATCH, Detections, mask_points, windows

_MOST_PARTS = 5
_LEAST_EXPECTED = 0.2  # hidden objects in one detection. Less would add up many slight chances into false splits
_LEAST_SAMPLES = 4  # of a mask, for each part
_RESOLVED_SIZE = 29  # pixels across; in smaller objects, the crease between two may be lost
_REACH = 1.6  # of a part's mask from its centre, in half sides of its box


def crowding_cues(found: Detections, peaks: np.ndarray) -> Cues:
    """Of the counted objects of one kind. `peaks` are their scores before they were verified."""
    log_areas = np.log(found.areas)
    # The spread is measured among the smaller ones, which are single.
    small, middling = np.quantile(log_areas, [0.1, 0.6])
    return {
        "bias": np.ones(len(found)),
        "mass": np.log(found.masses.clip(0.3)),
        "peak": logit(peaks),
        "area": ((log_areas - np.median(log_areas)) / (middling - small + 0.05)).clip(-1, 4),
        "tininess": np.log(_RESOLVED_SIZE / np.median(found.sizes)).clip(0),
    }


def parts_of(found: Detections, peaks: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(N,) how many objects each detection holds.

    A total is more exact than its share in one mask, so the total says how many objects are hidden, and they go to the
    detections in which the most are expected.
    """
    likely = np.flatnonzero(found.scores > 0.5)
    if not len(likely):
        return np.ones(len(found), int)
    counted = found[likely]
    # The mean of a Poisson count, from the log-odds that it is not zero.
    expected = np.logaddexp(0, log_odds(crowding_cues(counted, peaks[likely]), calibration.crowding))
    is_roomy = np.count_nonzero(counted.masks > 0, axis=(1, 2)) >= _LEAST_SAMPLES * _MOST_PARTS
    expected = np.where(is_roomy & (expected > _LEAST_EXPECTED), expected, 0)
    others = np.arange(1, _MOST_PARTS)
    claims = expected[:, None] / others * (counted.masses[:, None] > others)  # to a second part, a third, and so on
    hidden = min(int(calibration.crowding_gain * expected.sum()), np.count_nonzero(claims))
    strongest = np.argsort(-claims, axis=None, kind="stable")[:hidden]
    return 1 + np.bincount(likely[strongest // (_MOST_PARTS - 1)], minlength=len(found))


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
