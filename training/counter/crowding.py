"""Parting objects that overlap so far that they make one peak."""

from dataclasses import replace

import numpy as np

from training.counter.detections import PATCH, PATCH_REACH, Detections, windows

_DOUBTFUL, _SURE = 0.25, 0.75  # a detection with a mass of n plus this may hold, or does hold, n + 1 objects
_OVERSHOOT = 1.05  # of the density, on soft and glowing objects
_MOST = 6


def split_crowded(found: Detections, mass: np.ndarray) -> Detections:
    """Cut each detection whose density adds up to several objects into that many equal slices of its mask."""
    excess = (mass[:, None] - np.arange(1, _MOST)).ravel()
    # The density's total is more exact than its share in one mask, so the total decides the doubtful cases.
    extra = np.clip(round(mass.sum() / _OVERSHOOT) - len(mass), (excess > _SURE).sum(), (excess > _DOUBTFUL).sum())
    parts = 1 + np.bincount(np.argsort(-excess)[:extra] // (_MOST - 1), minlength=len(mass))
    parts[(found.masks > 0).sum((1, 2)) < 4 * parts] = 1
    pieces = [found[parts == 1]]
    for index in np.flatnonzero(parts > 1):
        pieces.append(_slices(found[np.full(parts[index], index)]))
    return Detections.join(pieces)


def _slices(copies: Detections) -> Detections:
    window, count = windows(copies.boxes)[0], len(copies)
    step = (window[2:] - window[:2]) / PATCH
    points = window[:2] + (np.indices((PATCH, PATCH))[::-1].transpose(1, 2, 0) + 0.5) * step
    inside = points[copies.masks[0] > 0]
    along = inside @ np.linalg.eigh(np.cov(inside.T))[1][:, 1]
    slices = [inside[part] for part in np.array_split(np.argsort(along), count)]
    centers = np.array([part.mean(0) for part in slices])
    # Each is a whole object that shares pixels with the others, so its box is wider than its slice.
    least = np.sqrt(copies.sides[0].prod() / count) / 2
    half = np.array([np.maximum(np.ptp(part, axis=0) / 2 + step, least) for part in slices])
    along_patch = ((np.arange(PATCH) + 0.5) / PATCH * 2 - 1) * PATCH_REACH
    offsets = np.stack(np.meshgrid(along_patch, along_patch), 2) * half[:, None, None]
    column, row = np.moveaxis(
        ((centers[:, None, None] + offsets - window[:2]) / step).astype(int).clip(0, PATCH - 1), 3, 0
    )
    nearness = 1.6 - np.linalg.norm(offsets, axis=3) / half.max()
    masks = np.minimum(copies.masks[0][row, column], nearness).astype(np.float32)
    return replace(copies, centers=centers, boxes=np.hstack([centers - half, centers + half]), masks=masks)
