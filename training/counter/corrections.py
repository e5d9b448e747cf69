"""Spreading a user's corrections to the objects that look alike."""

from dataclasses import replace

import numpy as np

from training.counter.calibration import logit, sigmoid
from training.counter.candidates import Candidates, Mark
from training.detecting.detections import Detections

_NEIGHBOURS = 5
_MARGIN = 2.0  # the log-odds that a corrected object should have had, for or against
_SHARPNESS = 2.0  # more spreads a correction to fewer objects
_NOISE = 1.0  # less trusts a single correction more


def learn(candidates: Candidates) -> Candidates:
    """With new scores for the open candidates, by Gaussian process regression of the verifier's errors.

    It starts from the verifier's own scores each time, so learning twice changes nothing more.
    """
    found, marks = candidates.found, candidates.marks
    before = logit(candidates.verified)
    after = before.copy()
    taught = np.isin(marks, [Mark.ADDED, Mark.REMOVED]) & candidates.looks.any(1)
    for kind in np.unique(found.kinds[taught]):
        members, lessons = found.kinds == kind, np.flatnonzero(taught & (found.kinds == kind))
        signs = np.where(marks[lessons] == Mark.ADDED, 1, -1)
        errors = signs * (_MARGIN - signs * before[lessons]).clip(0, 3 * _MARGIN)
        among = _kernel(candidates, lessons, lessons) + _NOISE * np.eye(len(lessons))
        after[members] += _kernel(candidates, members, lessons) @ np.linalg.solve(among, errors)
    scores = np.where((marks == Mark.OPEN) & (after != before), sigmoid(after), candidates.verified)
    return replace(candidates, found=replace(found, scores=np.where(marks == Mark.ADDED, 1.0, scores)))


def _kernel(candidates: Candidates, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Likeness, from 0 to 1."""
    cosines = candidates.looks[rows].astype(np.float32) @ candidates.looks[columns].astype(np.float32).T
    return np.exp(_SHARPNESS * (cosines - 1))


def size_near(found: Detections, pixel: np.ndarray) -> float | None:
    """The usual size of the objects nearest to a pixel, since size often varies across a picture."""
    nearest = np.argsort(np.linalg.norm(found.centers - pixel, axis=1))[:_NEIGHBOURS]
    return float(np.median(found[nearest].sizes)) if len(found) else None
